//! Builds a hash from all its fields at once, in time that grows only with their number.

use super::packed::{self, Header};
use super::{Entry, Hash, PagedHash};
use crate::config::Encodings;
use crate::value::paged::table::Builder;
use crate::value::{Malformed, packing};

const REPEATED_FIELD: Malformed = Malformed("a hash holds a field twice");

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
        if packing::has_repeat(entries.clone().map(|entry| entry.field)) {
            return Err(REPEATED_FIELD);
        }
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
    let (mut hash, mut values) = (Box::<PagedHash>::default(), Builder::default());
    for Entry { field, value, deadline_ms } in entries {
        values.push(field, value);
        if deadline_ms.is_some() {
            hash.set_deadline(field, deadline_ms);
        }
    }
    (hash.header, hash.values) = (header, values.finish().ok_or(REPEATED_FIELD)?);
    Ok(Hash::Paged(hash))
}
