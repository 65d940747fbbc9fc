//! One database's keys. Every change to an entry passes `edit` or `remove`, which capture it first.

use super::capture::TableCapture;
use super::entry::Entry;
use super::hash::{KeyHash, KeyHasher, PARTITIONS};
use super::partition::{Footprint, Partition, Totals};
use super::segment::{PREFETCH_AHEAD, Segment};
use super::usage::Stamp;

#[derive(Default)]
pub struct Table {
    /// Empty until the first key arrives, so that an unused database costs nothing.
    pub(super) partitions: Vec<Partition>,
    /// The sum of the partitions', kept up so that the memory limit is cheap to check.
    pub(super) footprint: Footprint,
    pub(super) epoch: bool,
    /// Travels with the table through a swap or a flush.
    pub(super) capture: Option<Box<TableCapture>>,
}

/// Where an entry is, until the next insertion or removal.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub partition: usize,
    pub segment: usize,
    pub slot: usize,
}

impl Table {
    /// The segment for `hash`, and the place of its first slot.
    #[inline(always)]
    pub fn segment_of(&self, hash: KeyHash) -> Option<(Place, &Segment)> {
        let partition = self.partitions.get(hash.partition())?;
        let segment = partition.segment_index(hash);
        Some((
            Place { partition: hash.partition(), segment, slot: 0 },
            &partition.segments[segment],
        ))
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<(Place, &Entry)> {
        let (first, segment) = self.segment_of(hash)?;
        let slot = segment.find(hash.tag(), key).ok()?;
        Some((Place { slot, ..first }, segment.get(slot)?))
    }

    /// What is at `place` now, which may be any place at all.
    #[inline(always)]
    pub fn get(&self, place: Place) -> Option<&Entry> {
        self.partitions.get(place.partition)?.segments.get(place.segment)?.get(place.slot)
    }

    #[inline]
    pub fn segment_at(&self, place: Place) -> &Segment {
        &self.partitions[place.partition].segments[place.segment]
    }

    /// Adds an entry whose key is not here yet, and returns its slot.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, mut entry: Entry, hasher: &KeyHasher) -> usize {
        entry.set_epoch(self.epoch);
        self.change(hash.partition(), |partition| partition.insert(hash, entry, hasher))
    }

    #[inline(always)]
    pub fn edit<R>(&mut self, place: Place, edit: impl FnOnce(&mut Entry) -> R) -> R {
        self.capture_before_write(place);
        self.change(place.partition, |partition| partition.edit(place.segment, place.slot, edit))
    }

    pub fn remove(&mut self, place: Place) -> Entry {
        self.capture_before_write(place);
        self.change(place.partition, |partition| partition.remove(place.segment, place.slot))
    }

    /// Changes a partition, keeping the footprint true.
    #[inline]
    pub fn change<R>(&mut self, index: usize, change: impl FnOnce(&mut Partition) -> R) -> R {
        if self.partitions.is_empty() {
            self.create_partitions();
        }
        let partition = &mut self.partitions[index];
        let before = partition.footprint();
        let result = change(partition);
        self.footprint.adjust(before, partition.footprint());
        result
    }

    #[cold]
    fn create_partitions(&mut self) {
        self.partitions.resize_with(PARTITIONS, || Partition::new(0));
        for partition in &self.partitions {
            self.footprint.adjust(Footprint::default(), partition.footprint());
        }
    }

    /// Takes out the entries of each partition.
    pub fn drain(&mut self) -> Vec<Vec<Entry>> {
        self.footprint = Footprint::default();
        let entries = |partition: Partition| {
            partition.segments.into_iter().flat_map(Segment::into_entries).collect()
        };
        std::mem::take(&mut self.partitions).into_iter().map(entries).collect()
    }

    pub fn totals(&self) -> Totals {
        self.partitions.iter().fold(Totals::default(), |sum, partition| Totals {
            keys: sum.keys + partition.totals.keys,
            keys_with_deadline: sum.keys_with_deadline + partition.totals.keys_with_deadline,
            deadline_sum_ms: sum.deadline_sum_ms + partition.totals.deadline_sum_ms,
            entry_bytes: sum.entry_bytes + partition.totals.entry_bytes,
        })
    }

    #[inline]
    pub fn bytes(&self, has_stamps: bool) -> usize {
        let slot_bytes = size_of::<Entry>() + usize::from(has_stamps) * size_of::<Stamp>();
        size_of::<Self>() + self.footprint.slots * slot_bytes + self.footprint.other_bytes
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor, or 0 at the end.
    ///
    /// A key's cursor position never goes down: a split keeps its tag and can only move it to a
    /// later segment. So a key that stays is never missed, though it may come twice.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(&'a Entry)) -> u64 {
        let mut visited = 0;
        let mut next = KeyHash::from_cursor(cursor);
        while let Some(position) = next {
            let Some((_, segment)) = self.segment_of(position) else { break };
            let entries = segment.iter_from(position.tag());
            let mut upcoming = entries.clone().take(count.saturating_sub(visited));
            upcoming.by_ref().take(PREFETCH_AHEAD).for_each(Entry::prefetch_key);
            let mut last_tag = None;
            for entry in entries {
                if visited >= count && last_tag != Some(entry.tag()) {
                    return position.with_tag(entry.tag()).cursor();
                }
                upcoming.next().inspect(|entry| entry.prefetch_key());
                last_tag = Some(entry.tag());
                visited += 1;
                visit(entry);
            }
            next = position.next_segment(segment.depth);
        }
        0
    }

    /// The entry at `index` in an order that is fixed while the table is unchanged.
    pub fn nth(&self, mut index: usize) -> Option<&Entry> {
        let mut holds = |len: usize| index.checked_sub(len).map(|rest| index = rest).is_none();
        let partition = self.partitions.iter().find(|partition| holds(partition.totals.keys))?;
        let segment = partition.segments.iter().find(|segment| holds(segment.len()))?;
        segment.iter_from(0).nth(index)
    }

    #[inline]
    fn capture_before_write(&mut self, place: Place) {
        #[cfg(test)]
        if super::SKIPS_CAPTURE.get() {
            return;
        }
        if let Some(capture) = &mut self.capture
            && let Some(entry) =
                self.partitions[place.partition].segments[place.segment].get_mut(place.slot)
            && entry.epoch() != self.epoch
        {
            capture.copy(place.partition, entry);
        }
    }
}
