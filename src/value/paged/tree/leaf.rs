//! A run of elements in one shared page.
//!
//! - Slots grow up from the page's start: a length byte, then the key's `key_width` high bytes.
//!   The other bytes of every key are zero, as they mostly are in whole-number scores.
//! - The elements' bytes grow down from the page's end, in the slots' order.
//! - Eight bytes can be read at every key.
//! - An element longer than `MAX_SMALL_BYTES` is alone in a page of its exact size, so no
//!   operation on another element copies it.

use std::cmp::Ordering;
use std::ops::Range;

use triomphe::Arc;

use super::Element;
use crate::value::paged::{COUNTER_BYTES, new_page, page_between, page_capacity, touch, unshare};

const MAX_SMALL_BYTES: usize = 254;
const LARGE: u8 = 255;
const MAX_ELEMENTS: usize = 64;
const MAX_DATA_BYTES: usize = 768;
const KEY_BYTES: usize = size_of::<u64>();

#[derive(Clone)]
pub struct Leaf {
    page: Arc<[u8]>,
    /// Zero for a large element.
    data_bytes: u16,
    len: u8,
    key_width: u8,
}

pub fn is_large(bytes: &[u8]) -> bool {
    bytes.len() > MAX_SMALL_BYTES
}

/// Whether that many small elements belong in one leaf.
pub fn fits(len: usize, data_bytes: usize) -> bool {
    len <= MAX_ELEMENTS && data_bytes <= MAX_DATA_BYTES
}

fn key_width(key: u64) -> usize {
    KEY_BYTES - (key | 1 << 63).trailing_zeros() as usize / 8
}

fn page_bytes(used_bytes: usize) -> usize {
    page_capacity(used_bytes + KEY_BYTES)
}

impl Leaf {
    pub fn single((key, bytes): Element) -> Self {
        if !is_large(bytes) {
            return Self::of_small([(key, bytes)].into_iter());
        }
        let page = new_page(1 + KEY_BYTES + bytes.len(), |page| {
            page[0] = LARGE;
            page[1..=KEY_BYTES].copy_from_slice(&key.to_be_bytes());
            page[1 + KEY_BYTES..].copy_from_slice(bytes);
        });
        Self { page, data_bytes: 0, len: 1, key_width: KEY_BYTES as u8 }
    }

    /// Packs at least one small element, given in order.
    pub fn of_small<'a>(elements: impl Iterator<Item = Element<'a>> + Clone) -> Self {
        let (len, data_bytes, key_bits) =
            elements.clone().fold((0, 0, 0), |(len, sum, bits), (key, bytes)| {
                (len + 1, sum + bytes.len(), bits | key)
            });
        let width = key_width(key_bits);
        let page = new_page(page_bytes(len * (1 + width) + data_bytes), |page| {
            let (mut slot, mut end) = (0, page.len());
            for (key, bytes) in elements {
                page[slot] = bytes.len() as u8;
                page[slot + 1..][..KEY_BYTES].copy_from_slice(&key.to_be_bytes());
                page[end - bytes.len()..end].copy_from_slice(bytes);
                slot += 1 + width;
                end -= bytes.len();
            }
        });
        Self { page, data_bytes: data_bytes as u16, len: len as u8, key_width: width as u8 }
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn heap_bytes(&self) -> usize {
        COUNTER_BYTES + self.page.len()
    }

    pub fn holds_large(&self) -> bool {
        self.data_bytes == 0 && self.page[0] == LARGE
    }

    pub fn is_overfull(&self) -> bool {
        !fits(self.len(), self.data_bytes.into())
    }

    pub fn has_room(&self, bytes: &[u8]) -> bool {
        fits(self.len() + 1, usize::from(self.data_bytes) + bytes.len())
    }

    pub fn is_sparse(&self) -> bool {
        fits(self.len() * 4, usize::from(self.data_bytes) * 4)
    }

    pub fn can_merge(&self, other: &Self) -> bool {
        fits(self.len() + other.len(), (self.data_bytes + other.data_bytes).into())
            && !self.holds_large()
            && !other.holds_large()
    }

    fn stride(&self) -> usize {
        1 + usize::from(self.key_width)
    }

    fn slots_bytes(&self) -> usize {
        self.len() * self.stride()
    }

    #[inline]
    fn key(&self, index: usize) -> u64 {
        let window = self.page[index * self.stride() + 1..].first_chunk().expect("keys are padded");
        u64::from_be_bytes(*window) & u64::MAX << (64 - 8 * u32::from(self.key_width))
    }

    #[inline]
    fn element_bytes(&self, index: usize) -> usize {
        match self.page[index * self.stride()] {
            LARGE => self.page.len() - self.stride(),
            len => len.into(),
        }
    }

    #[inline]
    fn bytes_of(&self, indexes: Range<usize>) -> usize {
        if indexes.len() == 1 {
            return self.element_bytes(indexes.start);
        }
        let slots = &self.page[indexes.start * self.stride()..indexes.end * self.stride()];
        let (mut at, mut sum) = (0, 0);
        while let Some(&len) = slots.get(at) {
            (at, sum) = (at + self.stride(), sum + usize::from(len));
        }
        sum
    }

    /// The size of the elements before `index`, added up from the nearer end.
    #[inline]
    fn bytes_before(&self, index: usize) -> usize {
        if index <= self.len() / 2 || self.len == 1 {
            self.bytes_of(0..index)
        } else {
            usize::from(self.data_bytes) - self.bytes_of(index..self.len())
        }
    }

    #[inline]
    pub fn touch(&self) {
        touch(&self.page[..self.page.len().min(2 * MAX_DATA_BYTES)]);
    }

    /// The element's index, or the one it would get.
    #[inline]
    pub fn search(&self, (key, bytes): Element) -> Result<usize, usize> {
        self.touch();
        let (mut low, mut high) = (0, self.len());
        let mut remaining = high;
        while remaining > 1 {
            let half = remaining / 2;
            low = std::hint::select_unpredictable(self.key(low + half - 1) < key, low + half, low);
            remaining -= half;
        }
        match self.key(low).cmp(&key) {
            Ordering::Less => return Err(low + 1),
            Ordering::Greater => return Err(low),
            Ordering::Equal => {}
        }
        // Most keys are unique, so the first element with this key is tried before bisecting.
        let mut low_end = self.page.len() - self.bytes_before(low);
        let mut probe = low;
        while low < high {
            let end = low_end - self.bytes_of(low..probe);
            let start = end - self.element_bytes(probe);
            match (self.key(probe), &self.page[start..end]).cmp(&(key, bytes)) {
                Ordering::Less => (low, low_end) = (probe + 1, start),
                Ordering::Greater => high = probe,
                Ordering::Equal => return Ok(probe),
            }
            probe = low.midpoint(high);
        }
        Err(low)
    }

    pub fn elements(&self, indexes: Range<usize>) -> Elements<'_> {
        let end = self.page.len() - self.bytes_before(indexes.start);
        let start = match indexes.len() {
            ..8 => end - self.bytes_of(indexes.clone()),
            _ => self.page.len() - self.bytes_before(indexes.end),
        };
        let data = &self.page[start..end];
        Elements { leaf: Some(self), indexes, data }
    }

    pub fn all(&self) -> Elements<'_> {
        self.elements(0..self.len())
    }

    pub fn get(&self, index: usize) -> Element<'_> {
        (self.key(index), self.elements(index..index + 1).data)
    }

    pub fn tail_mut(&mut self, (key, head): Element) -> Option<&mut [u8]> {
        let (Ok(index) | Err(index)) = self.search((key, head));
        if index == self.len() || self.key(index) != key {
            return None;
        }
        let end = self.page.len() - self.bytes_before(index);
        let start = end - self.element_bytes(index);
        let is_found = self.page[start..end].starts_with(head);
        is_found.then(|| &mut unshare(&mut self.page)[start + head.len()..end])
    }

    /// A leaf of some of this one's elements.
    pub fn part(&self, indexes: Range<usize>) -> Self {
        if indexes.len() == self.len() {
            self.clone()
        } else {
            Self::of_small(self.elements(indexes))
        }
    }

    /// Where to cut an overfull leaf so that both sides fit.
    pub fn middle(&self) -> usize {
        if usize::from(self.data_bytes) <= MAX_DATA_BYTES {
            return self.len() / 2;
        }
        let mut before = 0;
        let crossing = (0..self.len()).position(|index| {
            before += self.element_bytes(index);
            before * 2 >= self.data_bytes.into()
        });
        crossing.map_or(1, |index| index + 1)
    }

    /// Adds a small element to a leaf of small ones, which may leave it overfull.
    pub fn insert(&mut self, index: usize, (key, bytes): Element) {
        if key_width(key) > self.key_width.into() {
            let (before, after) = (self.elements(0..index), self.elements(index..self.len()));
            *self = Self::of_small(before.chain([(key, bytes)]).chain(after));
            return;
        }
        let (stride, slots_end) = (self.stride(), self.slots_bytes());
        let data_bytes = usize::from(self.data_bytes);
        let used_bytes = slots_end + stride + data_bytes + bytes.len();
        if used_bytes + KEY_BYTES > self.page.len() {
            self.move_to_page(page_bytes(used_bytes));
        }
        let (data_start, slot) = (self.page.len() - data_bytes, index * stride);
        let end = self.page.len() - self.bytes_before(index);
        let page = unshare(&mut self.page);
        page.copy_within(slot..slots_end, slot + stride);
        page[slot] = bytes.len() as u8;
        page[slot + 1..slot + stride].copy_from_slice(&key.to_be_bytes()[..stride - 1]);
        page.copy_within(data_start..end, data_start - bytes.len());
        page[end - bytes.len()..end].copy_from_slice(bytes);
        self.len += 1;
        self.data_bytes += bytes.len() as u16;
    }

    /// Removes some of the elements, but not all.
    pub fn remove(&mut self, indexes: Range<usize>) {
        let (stride, slots_end) = (self.stride(), self.slots_bytes());
        let data_start = self.page.len() - usize::from(self.data_bytes);
        let removed_start = self.page.len() - self.bytes_before(indexes.end);
        let removed_bytes = self.bytes_of(indexes.clone());
        let page = unshare(&mut self.page);
        page.copy_within(indexes.end * stride..slots_end, indexes.start * stride);
        page.copy_within(data_start..removed_start, data_start + removed_bytes);
        self.len -= indexes.len() as u8;
        self.data_bytes -= removed_bytes as u16;
        let used_bytes = self.slots_bytes() + usize::from(self.data_bytes);
        if page_bytes(used_bytes + used_bytes / 4) < self.page.len() {
            self.move_to_page(page_bytes(used_bytes));
        }
    }

    fn move_to_page(&mut self, bytes: usize) {
        let data = &self.page[self.page.len() - usize::from(self.data_bytes)..];
        self.page = page_between(&self.page[..self.slots_bytes()], data, bytes);
    }
}

/// Consecutive elements of one leaf.
#[derive(Clone, Default)]
pub struct Elements<'a> {
    leaf: Option<&'a Leaf>,
    indexes: Range<usize>,
    data: &'a [u8],
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        let (leaf, index) = (self.leaf?, self.indexes.next()?);
        let start = self.data.len() - leaf.element_bytes(index);
        Some((leaf.key(index), self.data.split_off(start..)?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indexes.size_hint()
    }
}

impl DoubleEndedIterator for Elements<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (leaf, index) = (self.leaf?, self.indexes.next_back()?);
        Some((leaf.key(index), self.data.split_off(..leaf.element_bytes(index))?))
    }
}

impl ExactSizeIterator for Elements<'_> {}
