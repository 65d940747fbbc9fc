//! Builds a hash from all its fields at once, in time that grows only with their number.

use super::packed::{self, Header};
use super::paged::{Builder, REPEATED_FIELD};
use super::{Entry, Hash};
use crate::config::Encodings;
use crate::value::{Malformed, names, packing};

impl Hash {
    /// `bytes` is empty, and lends its memory to a packed hash.
    pub fn from_entries<'a>(
        entries: impl ExactSizeIterator<Item = Entry<'a>> + Clone,
        mut bytes: Vec<u8>,
        limits: &Encodings,
    ) -> Result<Self, Malformed> {
        let (mut size, mut longest, mut is_timed) = (0, 0, false);
        for Entry { field, value, deadline_ms } in entries.clone() {
            size += 1 + field.len() + value.len();
            longest = longest.max(field.len().max(value.len()));
            is_timed |= deadline_ms.is_some();
        }
        let is_compact = entries.len() <= limits.hash_max_listpack_entries
            && longest <= limits.hash_max_listpack_value;
        let flag_if = |flag, condition| if condition { flag } else { 0 };
        let header =
            Header(flag_if(Header::HASHTABLE, !is_compact) | flag_if(Header::TIMED, is_timed));
        if !packing::fits(size, is_compact) {
            return paged(header, entries);
        }
        if names::has_repeat(entries.clone().map(|entry| entry.field)) {
            return Err(REPEATED_FIELD);
        }
        bytes.reserve(1 + size + entries.len());
        bytes.push(header.0);
        let put = |entry| packed::put(&mut bytes, header, entry);
        if is_timed {
            let mut sorted: Vec<_> = entries.collect();
            sorted.sort_by_key(|entry| entry.deadline_ms.unwrap_or(u64::MAX));
            sorted.into_iter().for_each(put);
        } else {
            entries.for_each(put);
        }
        Ok(Self::Packed(bytes))
    }
}

fn paged<'a>(header: Header, entries: impl Iterator<Item = Entry<'a>>) -> Result<Hash, Malformed> {
    let mut builder = Builder::default();
    entries.for_each(|entry| builder.push(entry));
    Ok(Hash::Paged(Box::new(builder.finish(header)?)))
}
