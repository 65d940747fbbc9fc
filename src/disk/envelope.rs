//! Small metadata with a magic number, a version and a checksum.
//!
//! This wrapping is the same in every version, so a newer format can be told from damage.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};

const HEAD_BYTES: usize = 16;
const CRC_BYTES: usize = 8;
const ENCODING: Configuration<LittleEndian, Varint, Limit<{ 1 << 30 }>> =
    bincode::config::standard().with_limit();

pub trait Metadata: bincode::Encode + bincode::Decode<()> {
    const MAGIC: [u8; 8];
    const VERSION: u32;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    Newer { version: u32 },
}

/// CRC-64/XZ of the parts, one after the other.
#[inline]
pub fn checksum(parts: &[&[u8]]) -> u64 {
    if cfg!(fuzzing) {
        return 0;
    }
    let mut digest = crc64fast::Digest::new();
    parts.iter().for_each(|part| digest.write(part));
    digest.sum64()
}

pub fn seal<M: Metadata>(metadata: &M) -> Vec<u8> {
    let body = bincode::encode_to_vec(metadata, ENCODING).expect("a vector takes any value");
    let mut bytes =
        [&M::MAGIC[..], &M::VERSION.to_le_bytes(), &(body.len() as u32).to_le_bytes(), &body]
            .concat();
    bytes.extend(checksum(&[&bytes]).to_le_bytes());
    bytes
}

/// Reads the envelope at the front of `bytes`.
pub fn open<M: Metadata>(bytes: &[u8]) -> Result<M, Unreadable> {
    let (version, body) = unwrap(bytes, M::MAGIC).ok_or(Unreadable::Damaged)?;
    if version > M::VERSION {
        return Err(Unreadable::Newer { version });
    }
    bincode::decode_from_slice(body, ENCODING)
        .map(|(metadata, _)| metadata)
        .map_err(|_| Unreadable::Damaged)
}

fn unwrap(bytes: &[u8], magic: [u8; 8]) -> Option<(u32, &[u8])> {
    let (version, rest) = bytes.strip_prefix(&magic)?.split_first_chunk()?;
    let end = HEAD_BYTES + u32::from_le_bytes(*rest.first_chunk()?) as usize;
    let intact = bytes.get(end..end + CRC_BYTES)? == checksum(&[&bytes[..end]]).to_le_bytes();
    intact.then(|| (u32::from_le_bytes(*version), &bytes[HEAD_BYTES..end]))
}
