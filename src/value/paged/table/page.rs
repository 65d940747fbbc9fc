//! A page: the records of one bucket.
//!
//! Two bytes per record, a tag and a size, grow from the front of the allocation, and the records
//! grow from its back in the same order. A record of size zero is kept outside, in an allocation
//! of its own, so that work on its neighbours never copies or hashes it.

use std::ops::Range;

use triomphe::Arc;

use crate::value::paged::{COUNTER_BYTES, new_page, page_between, page_capacity, touch};

const SLOT_BYTES: usize = 2;

/// The parts of a key's hash: one picks the page, the other spares most comparisons within it.
#[derive(Clone, Copy)]
pub struct KeyHash {
    pub bucket: u32,
    pub tag: u8,
}

/// A record kept outside its page.
#[derive(Clone)]
pub struct Outsize {
    pub hash: KeyHash,
    bytes: Arc<[u8]>,
}

impl Outsize {
    pub fn new(hash: KeyHash, size: usize, fill: impl FnOnce(&mut [u8])) -> Self {
        Self { hash, bytes: new_page(size, fill) }
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + COUNTER_BYTES + self.bytes.len()
    }
}

#[derive(Clone, Default)]
struct Outside {
    /// In the order of their slots.
    records: Vec<Outsize>,
    heap_bytes: usize,
}

/// Where a record is, until its page changes.
#[derive(Clone, Copy)]
pub struct Place {
    slot: usize,
    /// The total size of the records in earlier slots.
    preceding_bytes: usize,
}

#[derive(Clone, Copy)]
pub enum Record<'a> {
    Inside(&'a [u8]),
    Outside(&'a Outsize),
}

impl<'a> Record<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Inside(bytes) => bytes,
            Self::Outside(outsize) => &outsize.bytes,
        }
    }
}

/// The size of a record as its slot holds it: zero if the record is kept outside.
#[inline]
pub fn slot_size(record_bytes: usize) -> u8 {
    u8::try_from(record_bytes).unwrap_or(0)
}

/// The room that a record takes in its page.
#[inline]
pub fn footprint(record_bytes: usize) -> usize {
    SLOT_BYTES + usize::from(slot_size(record_bytes))
}

#[derive(Clone, Default)]
pub struct Page {
    bytes: Option<Arc<[u8]>>,
    outside: Option<Arc<Outside>>,
    count: u32,
    record_bytes: u32,
}

impl Page {
    /// An empty page with room for records whose footprints add up to `room`.
    pub fn with_room(room: usize) -> Self {
        let bytes = (room > 0).then(|| new_page(page_capacity(room), |_| ()));
        Self { bytes, ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count as usize
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.len() * SLOT_BYTES + self.record_bytes as usize
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.as_ref().map_or(0, |bytes| COUNTER_BYTES + bytes.len())
            + self.outside.as_ref().map_or(0, |outside| outside.heap_bytes)
    }

    /// For a walk of all the records, which runs against the processor's own guess.
    #[inline]
    pub fn touch(&self) {
        touch(self.bytes());
    }

    /// The first record with this tag that `accept` takes.
    #[inline]
    pub fn find(&self, tag: u8, accept: impl Fn(&[u8]) -> bool) -> Option<(Place, &[u8])> {
        // Four slots are read at once, as the 16-bit lanes of a word. A page ends with a whole word.
        const LANES: u64 = 0x0001_0001_0001_0001;
        let sizes = |word: u64| ((word >> 8 & (LANES * 0xff)).wrapping_mul(LANES) >> 48) as usize;
        let words = &self.bytes().as_chunks().0[..self.len().div_ceil(4)];
        let mut bytes_before = 0;
        for (index, word) in words.iter().map(|&word| u64::from_le_bytes(word)).enumerate() {
            let differences = (word ^ (LANES * u64::from(tag))) & (LANES * 0xff);
            let mut matches = (LANES * 0x100 - differences) & (LANES * 0x100);
            while matches != 0 {
                let lane = matches.trailing_zeros() as usize / 16;
                let preceding_bytes = bytes_before + sizes(word & !(u64::MAX << (16 * lane)));
                let place = Place { slot: index * 4 + lane, preceding_bytes };
                let record = self.record(place, self.slots().get(place.slot)?[1]);
                if accept(record) {
                    return Some((place, record));
                }
                matches &= matches - 1;
            }
            bytes_before += sizes(word);
        }
        None
    }

    pub fn nth(&self, slot: usize) -> &[u8] {
        let slots = self.slots();
        let preceding_bytes = slots[..slot].iter().map(|&[_, size]| usize::from(size)).sum();
        self.record(Place { slot, preceding_bytes }, slots[slot][1])
    }

    /// Every record, with its tag.
    #[inline]
    pub fn records(&self) -> impl Iterator<Item = (u8, Record<'_>)> {
        let mut inside = self.bytes();
        let mut outside = self.outsizes().iter();
        self.slots().iter().map(move |&[tag, size]| {
            if size == 0 {
                return (tag, Record::Outside(outside.next().expect("each has a slot")));
            }
            let record;
            (inside, record) = inside.split_at(inside.len() - usize::from(size));
            (tag, Record::Inside(record))
        })
    }

    /// Whether two records are the `same`, which only those with equal tags can be.
    pub fn has_repeat(&self, same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
        let mut seen = [false; 256];
        self.slots().iter().enumerate().any(|(slot, &[tag, _])| {
            std::mem::replace(&mut seen[usize::from(tag)], true)
                && self
                    .find(tag, |other| same(self.nth(slot), other))
                    .is_some_and(|(first, _)| first.slot != slot)
        })
    }

    /// Adds a record of `size` bytes, which `fill` writes.
    #[inline]
    pub fn push_new(&mut self, hash: KeyHash, size: usize, fill: impl FnOnce(&mut [u8])) {
        match slot_size(size) {
            0 => self.push(hash.tag, Record::Outside(&Outsize::new(hash, size, fill))),
            size => fill(self.push_slot(hash.tag, size)),
        }
    }

    #[inline]
    pub fn push(&mut self, tag: u8, record: Record<'_>) {
        match record {
            Record::Inside(bytes) => {
                self.push_slot(tag, slot_size(bytes.len())).copy_from_slice(bytes);
            }
            Record::Outside(outsize) => {
                self.push_slot(tag, 0);
                let outside = Arc::make_mut(self.outside.get_or_insert_default());
                outside.heap_bytes += outsize.heap_bytes();
                outside.records.push(outsize.clone());
            }
        }
    }

    /// Replaces the record at `place` with one of `size` bytes, which `fill` writes.
    #[inline]
    pub fn replace(
        &mut self,
        place: Place,
        hash: KeyHash,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let old_size = self.slots()[place.slot][1];
        if old_size != 0 && old_size == slot_size(size) {
            let bytes = self.edit(self.used_bytes());
            let span = span(bytes.len(), place, old_size);
            fill(&mut bytes[span]);
        } else {
            self.remove(place);
            self.push_new(hash, size, fill);
        }
    }

    pub fn remove(&mut self, place: Place) {
        if self.count == 1 {
            *self = Self::default();
            return;
        }
        let size = self.slots()[place.slot][1];
        if size == 0 {
            self.remove_outsize(place);
        }
        let (slots_end, record_bytes) = (self.len() * SLOT_BYTES, self.record_bytes as usize);
        let bytes = self.edit(self.used_bytes());
        let later = bytes.len() - record_bytes..span(bytes.len(), place, size).start;
        bytes.copy_within(later.clone(), later.start + usize::from(size));
        bytes.copy_within((place.slot + 1) * SLOT_BYTES..slots_end, place.slot * SLOT_BYTES);
        self.count -= 1;
        self.record_bytes -= u32::from(size);
        // The margin keeps a page that hovers at one size from being copied back and forth.
        if page_capacity(self.used_bytes() + self.used_bytes() / 4) < self.bytes().len() {
            self.reallocate(self.used_bytes());
        }
    }

    fn remove_outsize(&mut self, place: Place) {
        let index = self.outsize_index(place);
        let outside = Arc::make_mut(self.outside.as_mut().expect("each has a slot"));
        outside.heap_bytes -= outside.records.remove(index).heap_bytes();
        if outside.records.is_empty() {
            self.outside = None;
        }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.bytes.as_deref().unwrap_or_default()
    }

    #[inline]
    fn slots(&self) -> &[[u8; SLOT_BYTES]] {
        &self.bytes().as_chunks().0[..self.len()]
    }

    fn outsizes(&self) -> &[Outsize] {
        self.outside.as_ref().map_or(&[], |outside| &outside.records)
    }

    fn outsize_index(&self, place: Place) -> usize {
        self.slots()[..place.slot].iter().filter(|&&[_, size]| size == 0).count()
    }

    #[inline]
    fn record(&self, place: Place, size: u8) -> &[u8] {
        match size {
            0 => &self.outsizes()[self.outsize_index(place)].bytes,
            _ => &self.bytes()[span(self.bytes().len(), place, size)],
        }
    }

    /// Adds a slot and returns the room for its record.
    #[inline]
    fn push_slot(&mut self, tag: u8, size: u8) -> &mut [u8] {
        let place = Place { slot: self.len(), preceding_bytes: self.record_bytes as usize };
        self.edit(self.used_bytes() + SLOT_BYTES + usize::from(size));
        self.count += 1;
        self.record_bytes += u32::from(size);
        let bytes = self.edit(0);
        bytes.as_chunks_mut().0[place.slot] = [tag, size];
        let span = span(bytes.len(), place, size);
        &mut bytes[span]
    }

    /// The allocation, unshared and at least `room` long.
    #[inline]
    fn edit(&mut self, room: usize) -> &mut [u8] {
        if !self.bytes.as_ref().is_some_and(|bytes| bytes.len() >= room && bytes.is_unique()) {
            self.reallocate(room);
        }
        self.bytes.as_mut().and_then(Arc::get_mut).expect("it has one owner")
    }

    fn reallocate(&mut self, room: usize) {
        let slots = self.slots().as_flattened();
        let records = &self.bytes()[self.bytes().len() - self.record_bytes as usize..];
        self.bytes = Some(page_between(slots, records, page_capacity(room)));
    }
}

/// The page that would hold a key, for loading it ahead of the lookup.
pub struct Probe<'a> {
    pub(super) page: &'a Page,
    pub(super) tag: u8,
}

impl Probe<'_> {
    #[inline]
    pub fn touch_slots(&self) {
        touch(self.page.slots().as_flattened());
    }

    #[inline]
    pub fn touch_record(&self) {
        if let Some((_, record)) = self.page.find(self.tag, |_| true) {
            touch(&record[..record.len().min(u8::MAX.into())]);
        }
    }
}

#[inline]
fn span(capacity: usize, place: Place, size: u8) -> Range<usize> {
    let end = capacity - place.preceding_bytes;
    end - usize::from(size)..end
}
