//! The hash type, whose fields may have deadlines.
//!
//! - Reads hide expired fields. Writes treat every field as live: their caller removes the
//!   expired ones first, and logs that.
//! - The encoding that a hash reports follows Redis's rules and never goes back to a more compact
//!   one. Whether the hash is packed or paged depends on its size in bytes.

mod build;
mod fields;
mod packed;
mod paged;
#[cfg(test)]
mod tests;

pub use fields::Fields;
use packed::{Entries, Header};
pub use paged::PagedHash;
use smallvec::SmallVec;

use super::packing::{self, REPACK_BYTES};
use super::{Layout, Malformed, Owned, Parts, View};
use crate::config::Encodings;

/// The latest that Redis lets a field expire, in the year 4199.
pub const MAX_DEADLINE_MS: u64 = (1 << 46) - 1;

pub type Hash = Owned<PagedHash>;
pub type HashView<'a> = View<'a, PagedHash>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry<'a> {
    pub field: &'a [u8],
    pub value: &'a [u8],
    pub deadline_ms: Option<u64>,
}

impl Entry<'_> {
    #[inline]
    fn is_expired(self, now_ms: u64) -> bool {
        self.deadline_ms.is_some_and(|deadline_ms| deadline_ms < now_ms)
    }
}

/// What setting a field does to its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Keep,
    /// `None` leaves the field without one.
    Set(Option<u64>),
}

impl Expiry {
    #[inline]
    fn applied_to(self, old_ms: Option<u64>) -> Option<u64> {
        match self {
            Self::Keep => old_ms,
            Self::Set(deadline_ms) => deadline_ms,
        }
    }
}

impl HashView<'_> {
    #[inline]
    fn header(self) -> Header {
        match self {
            Self::Packed(bytes) => Header::of(bytes),
            Self::Paged(paged) => paged.header,
        }
    }
}

impl Hash {
    /// Every field, as a write sees them.
    #[inline]
    pub fn fields(&self) -> Fields<'_> {
        self.view().at(0)
    }

    /// Sets the fields and values of one command, and returns how many fields are new. As in
    /// Redis, their number alone can end the compact encoding.
    #[inline]
    pub fn set_all(&mut self, pairs: &[[&[u8]; 2]], expiry: Expiry, limits: &Encodings) -> usize {
        let entries = pairs.iter().map(|&[field, value]| Entry { field, value, deadline_ms: None });
        if pairs.len() >= packing::MIN_BUILT_AT_ONCE
            && matches!(self, Self::Packed(bytes) if bytes.is_empty())
            && expiry.applied_to(None).is_none()
            && let Ok(built) = Self::from_entries(entries, Vec::new(), limits)
        {
            *self = built;
            return pairs.len();
        }
        if pairs.len() > limits.hash_max_listpack_entries {
            self.raise(Header::HASHTABLE);
        }
        pairs.iter().filter(|[field, value]| self.set(field, value, expiry, limits)).count()
    }

    /// Tells whether the field is new.
    #[inline]
    pub fn set(&mut self, field: &[u8], value: &[u8], expiry: Expiry, limits: &Encodings) -> bool {
        if field.len().max(value.len()) > limits.hash_max_listpack_value {
            self.raise(Header::HASHTABLE);
        }
        if let Expiry::Set(Some(_)) = expiry {
            self.allow_deadlines();
        }
        let Some(len) = self.store(field, value, expiry) else { return false };
        if len > limits.hash_max_listpack_entries {
            self.raise(Header::HASHTABLE);
        }
        true
    }

    /// Tells whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match self {
            Self::Packed(bytes) => {
                let Ok((span, _)) = packed::locate(bytes, field) else { return false };
                bytes.drain(span);
                true
            }
            Self::Paged(paged) => {
                let removed = paged.remove(field);
                if paged.memory_bytes() <= REPACK_BYTES {
                    let header = paged.header;
                    self.repack(header);
                }
                removed
            }
        }
    }

    /// Gives a field a deadline or takes it away. A missing field stays missing.
    pub fn set_deadline(&mut self, field: &[u8], deadline_ms: Option<u64>) {
        self.allow_deadlines();
        match self {
            Self::Packed(bytes) => {
                let copy = |entry: Entry| SmallVec::<[u8; 64]>::from_slice(entry.value);
                if let Some(value) = Entries::of(bytes).get(field).map(copy) {
                    self.store(field, &value, Expiry::Set(deadline_ms));
                }
            }
            Self::Paged(paged) if paged.values.get(field).is_some() => {
                paged.set_deadline(field, deadline_ms);
            }
            Self::Paged(_) => {}
        }
    }

    /// Makes a listpack a `listpackex`, as any attempt to change a deadline does in Redis. Tells
    /// whether that changed the reported encoding.
    pub fn allow_deadlines(&mut self) -> bool {
        let header = self.view().header();
        match self {
            _ if header.has(Header::TIMED) => return false,
            Self::Packed(_) => self.repack(Header(header.0 | Header::TIMED)),
            Self::Paged(_) => self.raise(Header::TIMED),
        }
        !header.has(Header::HASHTABLE)
    }

    fn raise(&mut self, flag: u8) {
        match self {
            Self::Packed(bytes) if bytes.is_empty() => bytes.push(flag),
            Self::Packed(bytes) => bytes[0] |= flag,
            Self::Paged(paged) => paged.header.0 |= flag,
        }
    }

    /// Returns the number of fields if this one is new.
    #[inline]
    fn store(&mut self, field: &[u8], value: &[u8], expiry: Expiry) -> Option<usize> {
        let bytes = match self {
            Self::Packed(bytes) => bytes,
            Self::Paged(paged) => {
                return paged.set(field, value, expiry).then(|| paged.values.len());
            }
        };
        let mut entry = Entry { field, value, deadline_ms: expiry.applied_to(None) };
        let (span, keeps_place, new_len) = match packed::locate(bytes, field) {
            Ok((span, old)) => {
                entry.deadline_ms = expiry.applied_to(old.deadline_ms);
                let keeps_place =
                    expiry == Expiry::Keep || old.deadline_ms.or(entry.deadline_ms).is_none();
                if keeps_place && old.value.len() == value.len() {
                    bytes[span.end - value.len()..span.end].copy_from_slice(value);
                    return None;
                }
                (span, keeps_place, None)
            }
            Err(len) => (0..0, false, Some(len + 1)),
        };
        let size = bytes.len() - span.len() + field.len() + value.len();
        if !packing::fits(size, !Header::of(bytes).has(Header::HASHTABLE)) {
            self.unpack();
            return self.store(field, value, expiry);
        }
        if keeps_place {
            packed::replace(bytes, span, entry);
        } else {
            bytes.drain(span);
            packed::add(bytes, entry);
        }
        new_len
    }

    #[cold]
    fn unpack(&mut self) {
        let mut paged = Box::<PagedHash>::default();
        paged.header = self.view().header();
        for entry in self.fields().iter() {
            paged.set(entry.field, entry.value, Expiry::Set(entry.deadline_ms));
        }
        *self = Self::Paged(paged);
    }

    fn repack(&mut self, header: Header) {
        let mut bytes = vec![header.0];
        self.fields().iter().for_each(|entry| packed::add(&mut bytes, entry));
        *self = Self::Packed(bytes);
    }
}

/// The earliest deadline, and its field.
#[inline]
fn first_to_expire(hash: HashView<'_>) -> Option<(u64, &[u8])> {
    match hash {
        _ if !hash.header().has(Header::TIMED) => None,
        View::Packed(bytes) => {
            Entries::of(bytes).next().and_then(|entry| Some((entry.deadline_ms?, entry.field)))
        }
        View::Paged(paged) => paged.first_to_expire(),
    }
}

impl Layout for PagedHash {
    fn encoding(hash: HashView<'_>) -> &'static str {
        match hash.header() {
            header if header.has(Header::HASHTABLE) => "hashtable",
            header if header.has(Header::TIMED) => "listpackex",
            _ => "listpack",
        }
    }

    #[inline]
    fn is_vacant(hash: HashView<'_>) -> bool {
        match hash {
            View::Packed(bytes) => Entries::of(bytes).is_empty(),
            View::Paged(paged) => paged.values.is_empty(),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.memory_bytes()
    }

    fn check_packed(bytes: &[u8]) -> Result<(), Malformed> {
        packed::check(bytes)
    }

    fn write_parts(&self, emit: &mut dyn FnMut(&[u8])) {
        self.write(emit);
    }

    fn read_parts(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        Self::read(parts)
    }

    #[inline]
    fn next_deadline_ms(hash: HashView<'_>) -> Option<u64> {
        first_to_expire(hash).map(|(deadline_ms, _)| deadline_ms)
    }

    fn all_expired(hash: HashView<'_>, now_ms: u64) -> bool {
        hash.at(now_ms).is_empty()
    }

    fn remove_expired(hash: &mut Hash, now_ms: u64, limit: usize) -> Vec<Vec<u8>> {
        let remove_first = || {
            let (_, field) = first_to_expire(hash.view()).filter(|&(at_ms, _)| at_ms < now_ms)?;
            let field = field.to_vec();
            hash.remove(&field);
            Some(field)
        };
        std::iter::from_fn(remove_first).take(limit).collect()
    }
}
