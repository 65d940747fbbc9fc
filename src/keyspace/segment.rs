//! A small hash table: the unit in which the keyspace grows, shrinks and is swept.
//!
//! - Entries are sorted by tag. Each lies at its tag's home slot or after it, with no gap between.
//! - So a miss ends early, resizing reads no key, and SCAN can resume at a tag.

use std::cell::{Cell, OnceCell};

use super::entry::Entry;
use super::usage::{Stamp, UNUSED};
use crate::value::{is_same, prefetch};

/// Room after the last home slot, since probing does not wrap around.
const TAIL_SLOTS: usize = 16;

pub const PREFETCH_AHEAD: usize = 16;

/// Aligned so that finding a slot reads one cache line of it.
#[repr(align(64))]
pub struct Segment {
    slots: Box<[Option<Entry>]>,
    /// One for each slot, once they are asked for. They move with the entries.
    stamps: OnceCell<Box<[Cell<Stamp>]>>,
    /// Stands for every key's stamp until then.
    pub shared_stamp: Cell<Stamp>,
    /// No deadline in the segment is earlier. It may be too early after a deletion.
    pub earliest_ms: u64,
    homes: u32,
    len: u32,
    /// How many bits of position its keys have in common.
    pub depth: u32,
}

impl Segment {
    pub fn new(depth: u32, expected_len: usize) -> Self {
        let mut segment = Self {
            slots: Box::default(),
            stamps: OnceCell::new(),
            shared_stamp: Cell::new(UNUSED),
            earliest_ms: u64::MAX,
            homes: 0,
            len: 0,
            depth,
        };
        segment.fill([], expected_len);
        segment
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn stamps(&self) -> &[Cell<Stamp>] {
        self.stamps.get_or_init(|| vec![self.shared_stamp.clone(); self.slots.len()].into())
    }

    /// The key's slot, or the slot where it would go.
    #[inline]
    pub fn find(&self, tag: u16, key: &[u8]) -> Result<usize, usize> {
        let mut slot = self.seek(tag);
        while let Some(entry) = self.get(slot).filter(|entry| entry.tag() == tag) {
            if is_same(entry.key(), key) {
                return Ok(slot);
            }
            slot += 1;
        }
        Err(slot)
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Option<&Entry> {
        self.slots.get(slot)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: usize) -> Option<&mut Entry> {
        self.slots.get_mut(slot)?.as_mut()
    }

    #[inline]
    pub fn prefetch_slot(&self, tag: u16) {
        let home = self.slots.as_ptr().wrapping_add(self.home(tag));
        prefetch(home);
        prefetch(home.wrapping_add(4));
        if let Some(stamps) = self.stamps.get() {
            prefetch(stamps.as_ptr().wrapping_add(self.home(tag)));
        }
    }

    /// Returns the slot of the first entry with this tag.
    #[inline]
    pub fn prefetch_entry(&self, tag: u16) -> Option<usize> {
        let slot = self.seek(tag);
        let entry = self.get(slot).filter(|entry| entry.tag() == tag);
        match entry {
            Some(entry) => entry.prefetch(),
            // Adding the key would shift the entries that follow.
            None => prefetch(self.slots.as_ptr().wrapping_add(slot + 12)),
        }
        entry.map(|_| slot)
    }

    /// Adds an entry whose key is not here yet, and returns its slot.
    #[inline]
    pub fn insert(&mut self, entry: Entry) -> usize {
        if self.len * 100 >= self.homes * 85 {
            self.resize(self.len() + 1);
        }
        // The last slot is empty, so this ends.
        let slot = self.seek(entry.tag());
        let (mut end, mut moving) = (slot, Some(entry));
        while moving.is_some() {
            std::mem::swap(&mut self.slots[end], &mut moving);
            end += 1;
        }
        if let Some(stamps) = self.stamps.get_mut() {
            stamps[slot..end].rotate_right(1);
        }
        if end == self.slots.len() {
            self.add_last_slot();
        }
        self.len += 1;
        slot
    }

    pub fn remove(&mut self, mut slot: usize) -> Entry {
        let entry = self.slots[slot].take().expect("the slot was found");
        while self.get(slot + 1).is_some_and(|next| self.home(next.tag()) <= slot) {
            self.slots.swap(slot, slot + 1);
            if let Some(stamps) = self.stamps.get_mut() {
                stamps.swap(slot, slot + 1);
            }
            slot += 1;
        }
        self.len -= 1;
        if self.len * 4 < self.homes && self.homes > 16 {
            self.resize(self.len());
        }
        entry
    }

    /// The entries with this tag or a later one.
    pub fn iter_from(&self, tag: u16) -> impl Iterator<Item = &Entry> + Clone {
        self.slots[self.seek(tag)..].iter().flatten()
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.slots.into_iter().flatten()
    }

    /// Visits the entries that `wanted` picks by their marks, loading them ahead of their turn,
    /// until `visit` returns false. Returns whether it reached the end.
    #[inline]
    pub fn visit(
        &mut self,
        wanted: impl Fn(&Entry) -> bool,
        mut visit: impl FnMut(&mut Entry) -> bool,
    ) -> bool {
        for slot in 0..self.slots.len() {
            if let Some(upcoming) = self.get(slot + PREFETCH_AHEAD).filter(|entry| wanted(entry)) {
                upcoming.prefetch();
            }
            if let Some(entry) = self.get_mut(slot).filter(|entry| wanted(entry))
                && !visit(entry)
            {
                return false;
            }
        }
        true
    }

    /// Moves the entries that `moves` picks into a new segment; both are one level deeper.
    pub fn split(&mut self, moves: impl Fn(&Entry) -> bool) -> Self {
        let entries: Vec<_> = self.drain().collect();
        let verdict = |(index, (entry, _)): (usize, &(Entry, Stamp))| {
            entries.get(index + PREFETCH_AHEAD).inspect(|upcoming| upcoming.0.prefetch_key());
            moves(entry)
        };
        let verdicts: Vec<bool> = entries.iter().enumerate().map(verdict).collect();
        // Indexing by the verdict spares a branch that would be mispredicted half the time.
        let mut halves = [(); 2].map(|()| Vec::with_capacity(entries.len()));
        entries
            .into_iter()
            .zip(verdicts)
            .for_each(|(entry, moves)| halves[usize::from(moves)].push(entry));
        let [kept, moved] = halves.map(|half| (half.len(), half));
        self.depth += 1;
        self.fill(kept.1, kept.0);
        let mut sibling = Self {
            earliest_ms: self.earliest_ms,
            stamps: self.stamps.clone(),
            shared_stamp: self.shared_stamp.clone(),
            ..Self::new(self.depth, 0)
        };
        sibling.fill(moved.1, moved.0);
        sibling
    }

    #[inline]
    fn home(&self, tag: u16) -> usize {
        (usize::from(tag) * self.homes as usize) >> 16
    }

    /// The first slot from the tag's home that is empty or holds a tag at least as large.
    #[inline]
    fn seek(&self, tag: u16) -> usize {
        let mut slot = self.home(tag);
        while self.get(slot).is_some_and(|entry| entry.tag() < tag) {
            slot += 1;
        }
        slot
    }

    /// Takes out all entries, in order and with their stamps. `fill` must follow.
    fn drain(&mut self) -> impl Iterator<Item = (Entry, Stamp)> + use<> {
        let stamps = self.stamps.get_mut().map(std::mem::take).unwrap_or_default();
        let stamp = move |slot: usize| stamps.get(slot).map_or(UNUSED, Cell::get);
        let slots = std::mem::take(&mut self.slots).into_iter().enumerate();
        slots.filter_map(move |(slot, entry)| Some((entry?, stamp(slot))))
    }

    #[cold]
    fn add_last_slot(&mut self) {
        self.slots = std::mem::take(&mut self.slots).into_iter().chain([None]).collect();
        if let Some(stamps) = self.stamps.get_mut() {
            *stamps = stamps.iter().cloned().chain([Cell::new(UNUSED)]).collect();
        }
    }

    fn resize(&mut self, expected_len: usize) {
        let entries = self.drain();
        self.fill(entries, expected_len);
    }

    /// Leaves the segment two thirds full once it holds `expected_len` entries, its last slot empty.
    fn fill(&mut self, sorted: impl IntoIterator<Item = (Entry, Stamp)>, expected_len: usize) {
        self.homes = if expected_len == 0 { 0 } else { expected_len as u32 * 3 / 2 + 4 };
        let size = self.homes as usize + TAIL_SLOTS.min(self.homes as usize / 4);
        let mut slots: Vec<_> = std::iter::repeat_with(|| None).take(size).collect();
        let (mut next, mut len) = (0, 0);
        let mut stamps = self.stamps.take().map(|_| Vec::with_capacity(size));
        for (entry, stamp) in sorted {
            let slot = self.home(entry.tag()).max(next);
            slots[slot] = Some(entry);
            if let Some(stamps) = &mut stamps {
                stamps.resize(slot + 1, Cell::new(stamp));
            }
            (next, len) = (slot + 1, len + 1);
            if next == slots.len() {
                slots.push(None);
            }
        }
        if let Some(mut stamps) = stamps {
            stamps.resize(slots.len(), Cell::new(UNUSED));
            self.stamps = OnceCell::from(stamps.into_boxed_slice());
        }
        (self.slots, self.len) = (slots.into(), len);
    }
}
