//! The paged form of a hash.
//!
//! Deadlines are kept apart from values, so that a hash without any pays nothing for them and
//! changing one never copies a value.

use super::packed::{self, Entries, Header};
use super::{Entry, Expiry};
use crate::value::paged::table::{self, Map};
use crate::value::paged::tree::Tree;
use crate::value::{Malformed, Parts, packing};

pub const REPEATED_FIELD: Malformed = Malformed("a hash holds a field twice");

#[derive(Clone, Default)]
pub struct PagedHash {
    pub(super) header: Header,
    pub(in crate::value) values: Map,
    /// `None` unless a field has a deadline.
    deadlines: Option<Box<Deadlines>>,
}

/// Two indexes of the same deadlines.
#[derive(Clone, Default)]
struct Deadlines {
    by_field: Map,
    by_time: Tree,
}

impl PagedHash {
    #[inline]
    pub(super) fn deadline_ms(&self, field: &[u8]) -> Option<u64> {
        self.deadlines.as_ref()?.by_field.get(field).map(decode_deadline)
    }

    #[inline]
    pub(super) fn entry<'a>(&self, (field, value): (&'a [u8], &'a [u8])) -> Entry<'a> {
        Entry { field, value, deadline_ms: self.deadline_ms(field) }
    }

    /// The earliest deadline, and its field.
    #[inline]
    pub(super) fn first_to_expire(&self) -> Option<(u64, &[u8])> {
        self.deadlines.as_ref()?.by_time.first()
    }

    /// The number of fields whose deadline is before `now_ms`.
    #[inline]
    pub(super) fn count_expired(&self, now_ms: u64) -> usize {
        self.deadlines.as_ref().map_or(0, |deadlines| deadlines.by_time.lower_bound(now_ms, &[]))
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        let deadline_bytes = self.deadlines.as_ref().map_or(0, |deadlines| {
            size_of::<Deadlines>()
                + deadlines.by_field.heap_bytes()
                + deadlines.by_time.heap_bytes()
        });
        self.values.heap_bytes() + deadline_bytes
    }

    /// Tells whether the field is new.
    #[inline]
    pub(super) fn set(&mut self, field: &[u8], value: &[u8], expiry: Expiry) -> bool {
        if let Expiry::Set(deadline_ms) = expiry {
            self.set_deadline(field, deadline_ms);
        }
        self.values.insert(field, value)
    }

    /// Tells whether the field was there.
    pub(super) fn remove(&mut self, field: &[u8]) -> bool {
        self.set_deadline(field, None);
        self.values.remove(field)
    }

    #[inline]
    pub(super) fn set_deadline(&mut self, field: &[u8], deadline_ms: Option<u64>) {
        let old_ms = self.deadline_ms(field);
        if old_ms == deadline_ms {
            return;
        }
        let deadlines = self.deadlines.get_or_insert_default();
        if let Some(old_ms) = old_ms {
            deadlines.by_time.remove(old_ms, field);
        }
        if let Some(deadline_ms) = deadline_ms {
            deadlines.by_time.insert(deadline_ms, field);
            deadlines.by_field.insert(field, &deadline_ms.to_le_bytes());
        } else if deadlines.by_field.remove(field) && deadlines.by_field.is_empty() {
            self.deadlines = None;
        }
    }

    pub(super) fn write(&self, emit: &mut dyn FnMut(&[u8])) {
        let entries = self.values.iter().map(|pair| self.entry(pair));
        let put = |part: &mut _, entry| packed::put(part, self.header, entry);
        packing::write_parts(self.header.0, entries, put, emit);
    }

    pub(super) fn read(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        let mut builder = Builder::default();
        let header = packing::read_parts(parts, |header, entries| {
            Entries::new(Header(header).checked()?, entries).for_each_checked(|it| builder.push(it))
        })?;
        builder.finish(Header(header))
    }
}

#[derive(Default)]
pub struct Builder {
    hash: PagedHash,
    values: table::Builder<true>,
}

impl Builder {
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.values.push(entry.field, entry.value);
        if entry.deadline_ms.is_some() {
            self.hash.set_deadline(entry.field, entry.deadline_ms);
        }
    }

    pub fn finish(self, header: Header) -> Result<PagedHash, Malformed> {
        Ok(PagedHash { header, values: self.values.finish().ok_or(REPEATED_FIELD)?, ..self.hash })
    }
}

fn decode_deadline(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes.try_into().expect("`set_deadline` wrote it"))
}
