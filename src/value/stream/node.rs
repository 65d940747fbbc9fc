//! A page of stream entries.
//!
//! - Entries whose field names equal those of the node's first entry store only their values.
//! - A node ends where Redis would end one, because approximate trimming reveals that. Redis keeps
//!   deleted entries in place, so `last_id`, `added` and `listpack_bytes` still count them.

use super::{End, Id};
use crate::config::Encodings;
use crate::value::names::is_same;
use crate::value::paged::deque::Page;
use crate::value::paged::strip::Strip;
use crate::value::{PART_BYTES, listpack_size, varint};

/// In place of an entry's field count: its names are the node's.
const SHARED_NAMES: u64 = 0;

#[derive(Clone)]
pub(super) struct Node {
    pub first_id: Id,
    pub last_id: Id,
    pub added: u64,
    pub listpack_bytes: u64,
    pub name_count: usize,
    pub names: Box<[u8]>,
    pub strip: Strip,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: Id,
    pub field_count: usize,
    shared_names: Option<&'a [u8]>,
    body: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn has_names_of(self, other: Self) -> bool {
        match (self.shared_names, other.shared_names) {
            (Some(own), Some(others)) => std::ptr::eq(own, others) || own == others,
            _ => {
                let names = |entry: Self| entry.fields().map(|(name, _)| name);
                self.field_count == other.field_count && names(self).eq(names(other))
            }
        }
    }

    /// Each field's name and value.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        Fields { shared_names: self.shared_names, body: self.body }
    }
}

struct Fields<'a> {
    shared_names: Option<&'a [u8]>,
    body: &'a [u8],
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let name = match &mut self.shared_names {
            Some(names) => varint::take_bytes(names)?,
            None => varint::take_bytes(&mut self.body)?,
        };
        Some((name, varint::take_bytes(&mut self.body)?))
    }
}

impl Page for Node {
    fn items(&self) -> usize {
        self.strip.len()
    }

    fn heap_bytes(&self) -> usize {
        self.names.len() + self.strip.heap_bytes()
    }
}

impl Node {
    /// A node of one entry. `fields` alternates names and values.
    pub fn new(id: Id, fields: &[&[u8]], expected_bytes: usize) -> Self {
        let mut names = Vec::new();
        let name_count = fields.len() / 2;
        let mut listpack_bytes = listpack_size::EMPTY + integer_size(name_count) + integer_size(0);
        for name in fields.iter().step_by(2) {
            varint::put_bytes(&mut names, name);
            listpack_bytes += listpack_size::of_element(name);
        }
        let mut node = Self {
            first_id: id,
            last_id: id,
            added: 0,
            listpack_bytes: listpack_bytes as u64,
            name_count,
            names: names.into(),
            strip: Strip::trusted(Vec::with_capacity(expected_bytes), 0),
        };
        node.push(id, fields);
        node
    }

    /// Whatever the settings, a node stays small enough to copy for a write.
    #[inline]
    pub fn takes(&self, fields: &[&[u8]], encodings: &Encodings) -> bool {
        let max_bytes = match encodings.stream_node_max_bytes {
            0 => PART_BYTES,
            bytes => bytes.min(PART_BYTES),
        };
        let max_entries = encodings.stream_node_max_entries as u64;
        let live = self.strip.len();
        let counters = integer_size(live) + integer_size(self.added as usize - live);
        let more_bytes = counters + fields.iter().map(|it| it.len()).sum::<usize>();
        self.listpack_bytes.saturating_add(more_bytes as u64) < max_bytes as u64
            && (max_entries == 0 || self.added < max_entries)
    }

    #[inline]
    pub fn push(&mut self, id: Id, fields: &[&[u8]]) {
        let (pairs, mut names) = (fields.as_chunks::<2>().0, &*self.names);
        let is_shared = pairs.len() == self.name_count
            && pairs.iter().all(|[it, _]| {
                varint::take_bytes(&mut names).is_some_and(|name| is_same(name, it))
            });
        let (own_names, overhead) = match is_shared {
            true => (SHARED_NAMES, integer_size(self.name_count + 3)),
            false => {
                (pairs.len() as u64, integer_size(pairs.len()) + integer_size(fields.len() + 4))
            }
        };
        let header = [id.ms - self.first_id.ms, id.seq, own_names];
        let mut len: usize = header.iter().map(|&number| varint::size(number)).sum();
        let mut listpack_bytes = overhead
            + integer_size(0)
            + listpack_size::of_integer(header[0] as i64)
            + listpack_size::of_integer(id.seq.wrapping_sub(self.first_id.seq) as i64);
        let first_stored = usize::from(is_shared);
        for pair in pairs {
            for string in &pair[first_stored..] {
                len += varint::size(string.len() as u64) + string.len();
                listpack_bytes += listpack_size::of_element(string);
            }
        }
        self.strip.push_with(len, |out| {
            header.iter().for_each(|&number| varint::put(out, number));
            for pair in pairs {
                pair[first_stored..].iter().for_each(|string| varint::put_bytes(out, string));
            }
        });
        self.listpack_bytes += listpack_bytes as u64;
        self.added += 1;
        self.last_id = id;
    }

    /// Ends the node for good, since the next one starts at `next_id`.
    pub fn seal_below(&mut self, next_id: Id) {
        self.last_id = self.last_id.min(next_id.previous().unwrap_or(Id::MIN));
        if self.strip.wastes_one_part_in(6) {
            self.strip.set_room(0, 0);
        }
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        self.strip.records().filter_map(|record| self.decode(record))
    }

    /// The entries without those that lie between one end and `id`.
    pub fn entries_from(&self, end: End, id: Id) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        let is_passed = |mut record: &[u8]| {
            take_id(&mut record, self.first_id.ms)
                .is_some_and(|it| if end == End::Front { it < id } else { it > id })
        };
        let mut records = self.strip.records();
        if if end == End::Front { self.first_id < id } else { self.last_id > id } {
            let mut ahead = records.clone();
            while end.next_of(&mut ahead).is_some_and(is_passed) {
                records = ahead.clone();
            }
        }
        records.filter_map(|record| self.decode(record))
    }

    /// Removes the first `count` entries that `is_unwanted` picks.
    pub fn remove(&mut self, count: usize, is_unwanted: impl Fn(Id) -> bool) {
        let base_ms = self.first_id.ms;
        self.strip.remove(0, count, |mut it| take_id(&mut it, base_ms).is_some_and(&is_unwanted));
        if self.strip.heap_bytes() > 4 * self.strip.used_bytes() + 256 {
            self.strip.set_room(0, 0);
        }
    }

    #[inline(always)]
    fn decode<'a>(&'a self, mut body: &'a [u8]) -> Option<Entry<'a>> {
        let id = take_id(&mut body, self.first_id.ms)?;
        let (field_count, shared_names) = match varint::take(&mut body)? {
            SHARED_NAMES => (self.name_count, Some(&*self.names)),
            count => (usize::try_from(count).ok()?, None),
        };
        Some(Entry { id, field_count, shared_names, body })
    }

    /// Whether a node from a file keeps every rule that the operations rely on.
    pub fn is_sound(&self) -> bool {
        let mut floor = Some(self.first_id);
        let is_sound = |record| {
            self.decode(record).is_some_and(|entry| {
                let is_in_order = floor.is_some_and(|it| (it..=self.last_id).contains(&entry.id));
                floor = entry.id.next();
                is_in_order && entry.fields().count() == entry.field_count
            })
        };
        self.name_count <= self.names.len()
            && (1..=self.added).contains(&(self.strip.len() as u64))
            && self.added <= self.listpack_bytes
            && self.strip.records().all(is_sound)
    }
}

#[inline(always)]
fn take_id(record: &mut &[u8], base_ms: u64) -> Option<Id> {
    Some(Id { ms: base_ms.checked_add(varint::take(record)?)?, seq: varint::take(record)? })
}

#[inline]
fn integer_size(count: usize) -> usize {
    listpack_size::of_integer(count as i64)
}
