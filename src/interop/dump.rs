//! The payloads of DUMP and FUNCTION DUMP: a body, the version that can read it, and a checksum.
//!
//! The writers append to `out`.

use crc_fast::CrcAlgorithm;

use super::encode::{Encoder, Output};
use super::frame::{skip_key_metadata, skip_value};
use super::wire::{self, Form, Input, opcode};
use super::{Decoder, Dialect, Needs, RawValue, Uncarried, Unfit, Version};
use crate::config::Family;
use crate::value::{Malformed, ValueRef};

const OLDEST_VERSION: u16 = 9;
const FIRST_VERSION_WITH_FUNCTIONS: u16 = 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayloadError {
    #[error("the payload's version or checksum is wrong")]
    Footer,
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Uncarried(#[from] Uncarried),
}

/// The payload of the lowest version that loses nothing, which there is for every value. `family`
/// decides only where no payload suits both.
#[inline]
pub fn write(out: &mut Vec<u8>, value: ValueRef<'_>, family: Family) {
    let needs = Needs::of(value);
    let encoder = Encoder::new(value, needs, needs.widest(family));
    write_encoded(out, &encoder.expect("the widest dialect holds the value"));
}

/// A payload for one kind of server, without the bookkeeping that it [drops](Dialect::drops).
pub fn write_for(out: &mut Vec<u8>, value: ValueRef<'_>, dialect: Dialect) -> Result<(), Unfit> {
    Encoder::new(value, Needs::of(value), dialect).map(|encoder| write_encoded(out, &encoder))
}

#[inline]
fn write_encoded(out: &mut Vec<u8>, encoder: &Encoder<'_>) {
    let start = out.len();
    out.push(encoder.type_byte);
    // Only a stream entry of over 4 GB fails. The reader then finds the payload cut short.
    _ = encoder.write(out);
    seal(out, start, encoder.version);
}

/// The payload of FUNCTION DUMP, from the source code of each library.
pub fn write_functions(out: &mut Vec<u8>, libraries: impl IntoIterator<Item: AsRef<[u8]>>) {
    let start = out.len();
    for code in libraries {
        out.push(opcode::FUNCTION);
        out.string(code.as_ref()).expect("a vector takes every write");
    }
    seal(out, start, FIRST_VERSION_WITH_FUNCTIONS);
}

#[inline]
fn checksum(bytes: &[u8]) -> u64 {
    crc_fast::checksum(CrcAlgorithm::Crc64Redis, bytes)
}

#[inline]
pub(super) fn seal(out: &mut Vec<u8>, start: usize, version: u16) {
    out.extend_from_slice(&version.to_le_bytes());
    out.extend_from_slice(&checksum(&out[start..]).to_le_bytes());
}

/// The body and the version of a payload whose footer is right.
#[inline]
fn open(payload: &[u8]) -> Option<(&[u8], Version)> {
    let (summed, &stored) = payload.split_last_chunk()?;
    let (body, &number) = summed.split_last_chunk()?;
    let version = Version::known(u16::from_le_bytes(number))?;
    // As in Redis 8, zero means that the writer had checksums turned off.
    (stored == [0; 8] || u64::from_le_bytes(stored) == checksum(summed)).then_some((body, version))
}

/// Whether a payload that `read` took is one that every server takes, as it is.
#[inline]
pub fn suits_all_servers(payload: &[u8]) -> bool {
    let is_oldest = |(summed, &sum): (&[u8], _)| {
        summed.ends_with(&OLDEST_VERSION.to_le_bytes()) && sum != [0; 8]
    };
    plain_body(payload).is_some() && payload.split_last_chunk().is_some_and(is_oldest)
}

/// Like `write`, for a `value` that `read` found in `payload`. It keeps any body that all servers
/// take, which is quicker, and shorter if that is compressed.
pub fn write_again(out: &mut Vec<u8>, payload: &[u8], value: ValueRef<'_>, family: Family) {
    let Some(body) = plain_body(payload) else { return write(out, value, family) };
    let start = out.len();
    out.extend_from_slice(body);
    seal(out, start, OLDEST_VERSION);
}

#[inline]
fn plain_body(payload: &[u8]) -> Option<&[u8]> {
    use wire::type_byte::*;
    let (body, _footer) = payload.split_last_chunk::<10>()?;
    matches!(body, [STRING | LIST | SET | HASH | SORTED_SET, ..]).then_some(body)
}

/// The value in a payload of either family, checked in full. It is never an empty collection.
#[inline]
pub fn read<'a>(payload: &'a [u8], decoder: &'a mut Decoder) -> Result<ValueRef<'a>, PayloadError> {
    let (mut bytes, version) = open(payload).ok_or(PayloadError::Footer)?;
    let mut byte = bytes.byte()?;
    if byte == opcode::DISPUTED && version.family == Family::Redis {
        if !skip_key_metadata(&mut bytes)? {
            return Err(Uncarried::Metadata.into());
        }
        byte = bytes.byte()?;
    }
    let form = Form::of(byte, version.family).ok_or(Malformed("the type is not known"))?;
    if matches!(form, Form::Module | Form::Array)
        && let Some(reason) = skip_value(&mut bytes, form)?
    {
        return Err(reason.into());
    }
    match decoder.value(RawValue { form, bytes })? {
        value if value.is_vacant() => Err(Malformed("the collection is empty").into()),
        value => Ok(value),
    }
}

/// The source code of each library in a payload of FUNCTION DUMP.
pub fn read_functions(payload: &[u8]) -> Result<Vec<Vec<u8>>, PayloadError> {
    let (mut body, _) = open(payload).ok_or(PayloadError::Footer)?;
    let mut libraries = Vec::new();
    while let Some(&byte) = body.split_off_first() {
        if byte != opcode::FUNCTION {
            return Err(Malformed("given type is not a function").into());
        }
        libraries.push(wire::text(&mut body)?.to_vec());
    }
    Ok(libraries)
}
