//! One of a table's partitions: a directory of segments that split as they fill (extendible hashing).
//!
//! Segments are only ever added, at the end, and a split moves keys only to the new one. So a walk
//! by index meets every key that stays. An emptied segment gives back its slots but keeps its place.

use super::entry::Entry;
use super::hash::{KeyHash, KeyHasher, MAX_DEPTH};
use super::segment::Segment;
use crate::value::{Kind, ValueRef};

/// A split reads every key of the segment, so this bounds the longest pause that growth causes.
const MAX_SEGMENT_LEN: usize = if cfg!(test) { 8 } else { 1024 };

pub struct Partition {
    directory: Vec<u32>,
    pub segments: Vec<Segment>,
    depth: u32,
    slot_count: usize,
    pub totals: Totals,
}

/// Memory in use. What a slot costs depends on whether it has a stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    pub slots: usize,
    pub other_bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub keys: usize,
    pub keys_with_deadline: usize,
    pub entry_bytes: usize,
    pub deadline_sum_ms: u128,
}

impl Partition {
    /// Sized so that `expected_keys` fit without a split.
    pub fn new(expected_keys: usize) -> Self {
        let count = expected_keys.div_ceil(MAX_SEGMENT_LEN * 7 / 8).next_power_of_two();
        let depth = count.ilog2();
        // Segments are built two thirds full; loaded data should be as dense as grown data.
        let segment = |_| Segment::new(depth, expected_keys / count * 7 / 8);
        let segments: Vec<_> = (0..count).map(segment).collect();
        Self {
            directory: (0..count as u32).collect(),
            slot_count: segments.iter().map(Segment::slot_count).sum(),
            segments,
            depth,
            totals: Totals::default(),
        }
    }

    #[inline]
    pub fn segment_index(&self, hash: KeyHash) -> usize {
        self.directory[hash.prefix(self.depth)] as usize
    }

    #[inline]
    pub fn segment(&self, hash: KeyHash) -> &Segment {
        &self.segments[self.segment_index(hash)]
    }

    /// Adds an entry whose key is not here yet, and returns its slot.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, mut entry: Entry, hasher: &KeyHasher) -> usize {
        let segment = self.segment(hash);
        if segment.len() >= MAX_SEGMENT_LEN && segment.depth < MAX_DEPTH {
            self.split(hash, hasher);
        }
        let index = self.segment_index(hash);
        let segment = &mut self.segments[index];
        entry.set_tag(hash.tag());
        segment.earliest_ms = segment.earliest_ms.min(self.totals.add(&mut entry));
        self.slot_count -= segment.slot_count();
        let slot = segment.insert(entry);
        self.slot_count += segment.slot_count();
        slot
    }

    /// Changes an entry, keeping the totals and the segment's earliest deadline true.
    #[inline]
    pub fn edit<R>(
        &mut self,
        segment: usize,
        slot: usize,
        edit: impl FnOnce(&mut Entry) -> R,
    ) -> R {
        let segment = &mut self.segments[segment];
        let entry = segment.get_mut(slot).expect("the slot was found");
        self.totals.subtract(entry);
        let result = edit(entry);
        let due_ms = self.totals.add(entry);
        segment.earliest_ms = segment.earliest_ms.min(due_ms);
        result
    }

    pub fn remove(&mut self, segment: usize, slot: usize) -> Entry {
        let segment = &mut self.segments[segment];
        self.slot_count -= segment.slot_count();
        let entry = segment.remove(slot);
        self.slot_count += segment.slot_count();
        self.totals.subtract(&entry);
        entry
    }

    #[inline]
    pub fn footprint(&self) -> Footprint {
        let own_bytes = size_of_val(&*self.directory) + size_of_val(&*self.segments);
        Footprint { slots: self.slot_count, other_bytes: own_bytes + self.totals.entry_bytes }
    }

    #[cold]
    fn split(&mut self, hash: KeyHash, hasher: &KeyHasher) {
        let index = self.segment_index(hash);
        let depth = self.segments[index].depth + 1;
        if depth > self.depth {
            self.directory = self.directory.iter().flat_map(|&index| [index; 2]).collect();
            self.depth = depth;
        }
        let upper = |entry: &Entry| hasher.placement(entry.key()).prefix(depth) % 2 == 1;
        self.slot_count -= self.segments[index].slot_count();
        let sibling = self.segments[index].split(upper);
        self.slot_count += self.segments[index].slot_count() + sibling.slot_count();
        let span = 1 << (self.depth - depth);
        let first = (hash.prefix(depth) | 1) * span;
        self.directory[first..first + span].fill(self.segments.len() as u32);
        self.segments.push(sibling);
    }
}

impl Footprint {
    /// Follows a change in one of the parts that this is the sum of.
    #[inline]
    pub fn adjust(&mut self, before: Self, after: Self) {
        self.slots = self.slots - before.slots + after.slots;
        self.other_bytes = self.other_bytes - before.other_bytes + after.other_bytes;
    }
}

impl Totals {
    /// 0 if no key has a deadline.
    pub fn average_deadline_ms(&self) -> u64 {
        (self.deadline_sum_ms / self.keys_with_deadline.max(1) as u128) as u64
    }

    /// Counts the entry and marks whether it is timed. Returns when it is next due.
    #[inline(always)]
    fn add(&mut self, entry: &mut Entry) -> u64 {
        self.keys += 1;
        if let Some(deadline_ms) = entry.deadline_ms() {
            self.keys_with_deadline += 1;
            self.deadline_sum_ms += u128::from(deadline_ms);
        }
        self.entry_bytes += entry.heap_bytes();
        let due_ms = due_ms(entry);
        entry.set_timed(due_ms != u64::MAX);
        due_ms
    }

    #[inline(always)]
    fn subtract(&mut self, entry: &Entry) {
        self.keys -= 1;
        if let Some(deadline_ms) = entry.deadline_ms() {
            self.keys_with_deadline -= 1;
            self.deadline_sum_ms -= u128::from(deadline_ms);
        }
        self.entry_bytes -= entry.heap_bytes();
    }
}

/// The earliest deadline of the key or any of its elements; `u64::MAX` if there is none.
#[inline(always)]
pub fn due_ms(entry: &Entry) -> u64 {
    let element_ms = match entry.value() {
        ValueRef::Packed(Kind::String, _) => u64::MAX,
        value => value.next_deadline_ms().unwrap_or(u64::MAX),
    };
    entry.deadline_ms().unwrap_or(u64::MAX).min(element_ms)
}
