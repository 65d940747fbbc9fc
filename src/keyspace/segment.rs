//! A small hash table: the unit in which the keyspace grows, shrinks and is swept.
//!
//! - Entries are sorted by tag. Each lies at its tag's home slot or after it, with no gap between.
//! - So a miss ends early, resizing reads no key, and SCAN can resume at a tag.

use super::entry::{Entry, prefetch};

/// Room after the last home slot, since probing does not wrap around.
const TAIL_SLOTS: usize = 16;

pub struct Segment {
    slots: Box<[Option<Entry>]>,
    /// No deadline in the segment is earlier. It may be too early after a deletion.
    pub earliest_ms: u64,
    homes: u32,
    len: u32,
    /// How many bits of position its keys have in common.
    pub depth: u32,
}

impl Segment {
    pub fn new(depth: u32, expected_len: usize) -> Self {
        let mut segment =
            Self { slots: Box::default(), earliest_ms: u64::MAX, homes: 0, len: 0, depth };
        segment.rebuild(Vec::new(), expected_len);
        segment
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    /// The key's slot, or the slot where it would go.
    #[inline]
    pub fn find(&self, tag: u16, key: &[u8]) -> Result<usize, usize> {
        let mut slot = self.seek(tag);
        while let Some(entry) = self.get(slot).filter(|entry| entry.tag() == tag) {
            if entry.key() == key {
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
    }

    #[inline]
    pub fn prefetch_entry(&self, tag: u16) {
        if let Some(entry) = self.get(self.seek(tag)).filter(|entry| entry.tag() == tag) {
            entry.prefetch();
        }
    }

    /// Adds an entry whose key is not here yet.
    #[inline]
    pub fn insert(&mut self, entry: Entry) {
        let slot = self.seek(entry.tag());
        let crowded = self.len * 100 >= self.homes * 85;
        let gap = self.slots[slot..].iter().position(Option::is_none).filter(|_| !crowded);
        let Some(gap) = gap else {
            let mut entries = self.drain();
            entries.insert(entries.partition_point(|other| other.tag() < entry.tag()), entry);
            return self.refill(entries);
        };
        let mut moving = Some(entry);
        self.slots[slot..=slot + gap].iter_mut().for_each(|slot| std::mem::swap(slot, &mut moving));
        self.len += 1;
    }

    pub fn remove(&mut self, mut slot: usize) -> Entry {
        let entry = self.slots[slot].take().expect("the slot was found");
        while self.get(slot + 1).is_some_and(|next| self.home(next.tag()) <= slot) {
            self.slots.swap(slot, slot + 1);
            slot += 1;
        }
        self.len -= 1;
        if self.len * 4 < self.homes && self.homes > 16 {
            let entries = self.drain();
            self.refill(entries);
        }
        entry
    }

    /// The entries with this tag or a later one.
    pub fn iter_from(&self, tag: u16) -> impl Iterator<Item = &Entry> + Clone {
        self.slots[self.seek(tag)..].iter().flatten()
    }

    /// Visits the entries that `wanted` picks by their marks, loading them ahead of their turn,
    /// until `visit` returns false. Returns whether it reached the end.
    #[inline]
    pub fn visit(
        &mut self,
        wanted: impl Fn(&Entry) -> bool,
        mut visit: impl FnMut(&mut Entry) -> bool,
    ) -> bool {
        const AHEAD: usize = 16;
        for slot in 0..self.slots.len() {
            if let Some(upcoming) = self.get(slot + AHEAD).filter(|entry| wanted(entry)) {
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
        self.iter_from(0).for_each(Entry::prefetch);
        let (moved, kept) = self.drain().into_iter().partition(moves);
        self.depth += 1;
        self.refill(kept);
        let mut sibling = Self { earliest_ms: self.earliest_ms, ..Self::new(self.depth, 0) };
        sibling.refill(moved);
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

    fn drain(&mut self) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.len() + 1);
        entries.extend(std::mem::take(&mut self.slots).into_iter().flatten());
        entries
    }

    fn refill(&mut self, sorted: Vec<Entry>) {
        let len = sorted.len();
        self.rebuild(sorted, len);
    }

    /// Leaves the segment two thirds full once it holds `expected_len` entries.
    fn rebuild(&mut self, sorted: Vec<Entry>, expected_len: usize) {
        self.len = sorted.len() as u32;
        self.homes = if expected_len == 0 { 0 } else { expected_len as u32 * 3 / 2 + 4 };
        let size = self.homes as usize + TAIL_SLOTS.min(self.homes as usize / 4);
        let mut slots = Vec::with_capacity(size);
        for entry in sorted {
            slots.resize_with(slots.len().max(self.home(entry.tag())), || None);
            slots.push(Some(entry));
        }
        slots.resize_with(slots.len().max(size), || None);
        self.slots = slots.into();
    }
}
