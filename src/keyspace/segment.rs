//! A small hash table: the unit in which the keyspace grows, shrinks and is swept.
//!
//! - Entries are sorted by tag. Each lies at its tag's home slot or after it, with no gap between.
//! - So a miss ends early, resizing reads no key, and SCAN can resume at a tag.

use super::entry::{Entry, prefetch};

/// Room after the last home slot, since probing does not wrap around.
const TAIL_SLOTS: usize = 16;

const PREFETCH_AHEAD: usize = 16;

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
        segment.fill([], expected_len);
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
        if self.len * 100 >= self.homes * 85 || self.slots.last().is_none_or(Option::is_some) {
            self.resize(self.len() + 1);
        }
        // The last slot is empty, so this ends.
        let (mut slot, mut moving) = (self.seek(entry.tag()), Some(entry));
        while moving.is_some() {
            std::mem::swap(&mut self.slots[slot], &mut moving);
            slot += 1;
        }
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
            self.resize(self.len());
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
        let entries: Vec<_> = std::mem::take(&mut self.slots).into_iter().flatten().collect();
        let verdict = |(index, entry)| {
            entries
                .get(index + PREFETCH_AHEAD)
                .inspect(|upcoming: &&Entry| upcoming.prefetch_key());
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
        let mut sibling = Self { earliest_ms: self.earliest_ms, ..Self::new(self.depth, 0) };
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

    fn resize(&mut self, expected_len: usize) {
        let slots = std::mem::take(&mut self.slots);
        self.fill(slots.into_iter().flatten(), expected_len);
    }

    /// Leaves the segment two thirds full once it holds `expected_len` entries, its last slot empty.
    fn fill(&mut self, sorted: impl IntoIterator<Item = Entry>, expected_len: usize) {
        self.homes = if expected_len == 0 { 0 } else { expected_len as u32 * 3 / 2 + 4 };
        let size = self.homes as usize + TAIL_SLOTS.min(self.homes as usize / 4);
        let mut slots: Vec<_> = std::iter::repeat_with(|| None).take(size).collect();
        let (mut next, mut len) = (0, 0);
        for entry in sorted {
            let slot = self.home(entry.tag()).max(next);
            slots[slot] = Some(entry);
            (next, len) = (slot + 1, len + 1);
            if next == slots.len() {
                slots.push(None);
            }
        }
        (self.slots, self.len) = (slots.into(), len);
    }
}
