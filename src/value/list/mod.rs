//! The list type.
//!
//! A packed list is one strip of elements and their count. It is always a listpack to `OBJECT
//! ENCODING`; a paged list remembers which name Redis would give it.

mod pages;
mod reading;
#[cfg(test)]
mod tests;

use std::mem;
use std::ops::Range;

use super::names::is_same;
use super::paged::deque::Deque;
pub use super::paged::deque::End;
use super::paged::strip::{Records, Strip, framed_size};
use super::{Layout, Malformed, Owned, Parts, View, listpack_size};
use crate::config::Encodings;
pub use pages::PagedList;

pub type List = Owned<PagedList>;
pub type ListView<'a> = View<'a, PagedList>;

/// Every write copies a packed list twice, so it stays short.
const MAX_PACKED_BYTES: usize = 1024;

/// What `list-max-listpack-size` lets Redis keep in one listpack.
struct ListpackLimit {
    bytes: usize,
    elements: usize,
}

impl ListpackLimit {
    #[inline]
    fn new(encodings: &Encodings) -> Self {
        match encodings.list_max_listpack_size {
            level @ ..0 => Self { bytes: 2048 << -level.max(-5), elements: usize::MAX },
            elements => Self { bytes: 8192, elements: elements.max(1) as usize },
        }
    }
}

#[inline]
fn packed_records(packed: &[u8]) -> Records<'_> {
    match packed.split_last_chunk() {
        Some((records, count)) => Records::trusted(records, u16::from_le_bytes(*count).into()),
        None => Records::default(),
    }
}

#[inline]
fn edit_packed<R>(packed: &mut Vec<u8>, change: impl FnOnce(&mut Strip) -> R) -> R {
    let records = packed_records(packed);
    let (len, used_bytes) = (records.len(), records.bytes().len());
    packed.truncate(used_bytes);
    let mut strip = Strip::trusted(mem::take(packed), len);
    let result = change(&mut strip);
    let len = strip.len() as u16;
    *packed = strip.into_bytes();
    if len > 0 {
        packed.extend(len.to_le_bytes());
    }
    result
}

impl List {
    /// `bytes` is empty, and lends its memory to a packed list.
    pub fn from_elements<'a>(
        elements: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        mut bytes: Vec<u8>,
        encodings: &Encodings,
    ) -> Self {
        let limit = ListpackLimit::new(encodings);
        let too_many = elements.len() > limit.elements;
        let framed_bytes: usize = elements.clone().map(|it| framed_size(it.len())).sum();
        if !too_many && framed_bytes + size_of::<u16>() <= MAX_PACKED_BYTES {
            edit_packed(&mut bytes, |strip| elements.for_each(|it| strip.push(End::Back, it)));
            return Self::Packed(bytes);
        }
        // Redis decides before it adds an element, by the length of its text.
        let last = elements.clone().last().unwrap_or_default();
        let mut paged = Box::new(PagedList::from_elements(elements, framed_bytes));
        let decisive_bytes = paged.listpack_bytes() - listpack_size::of_element(last) + last.len();
        paged.is_quicklist = too_many || decisive_bytes > limit.bytes;
        Self::Paged(paged)
    }

    /// Adds each element in turn at one end.
    #[inline]
    pub fn push(&mut self, end: End, elements: &[&[u8]], encodings: &Encodings) {
        self.prepare_for(elements, encodings);
        match self {
            Self::Packed(packed) => {
                edit_packed(packed, |strip| elements.iter().for_each(|it| strip.push(end, it)));
            }
            Self::Paged(paged) => elements.iter().for_each(|it| paged.push(end, it)),
        }
    }

    /// Puts an element before the one at `index`, or last if `index` is the length.
    pub fn insert(&mut self, index: usize, element: &[u8], encodings: &Encodings) {
        self.prepare_for(&[element], encodings);
        match self {
            Self::Packed(packed) => edit_packed(packed, |strip| strip.insert(index, element)),
            Self::Paged(paged) => paged.insert(index, element),
        }
    }

    /// Replaces the element at `index`, which must exist.
    pub fn set(&mut self, index: usize, element: &[u8], encodings: &Encodings) {
        self.prepare_for(&[element], encodings);
        match self {
            Self::Packed(packed) => {
                _ = edit_packed(packed, |strip| strip.replace_if(index, element, |_| true))
            }
            Self::Paged(paged) => paged.replace(index, element),
        }
        self.settle(encodings);
    }

    /// Keeps only the elements in `kept`. If many go, most are returned to be freed elsewhere.
    pub fn trim(&mut self, kept: Range<usize>, encodings: &Encodings) -> Option<impl Send + use<>> {
        let cuts = [(End::Back, self.view().len() - kept.end), (End::Front, kept.start)];
        let garbage = cuts.map(|(end, count)| {
            let Self::Paged(paged) = self else {
                self.cut(end, count);
                return None;
            };
            let taken = paged.split_off(end, count);
            paged.discard(end, count - taken.as_ref().map_or(0, Deque::items));
            taken
        });
        self.settle(encodings);
        garbage.iter().any(Option::is_some).then_some(garbage)
    }

    /// Removes up to `count` elements at one end.
    #[inline]
    pub fn discard(&mut self, end: End, count: usize, encodings: &Encodings) {
        self.cut(end, count);
        self.settle(encodings);
    }

    /// Replaces the element at the end `from` with `element` at the end `to`.
    pub fn rotate(&mut self, from: End, to: End, element: &[u8], encodings: &Encodings) {
        self.cut(from, 1);
        self.push(to, &[element], encodings);
        self.settle(encodings);
    }

    /// Removes the `limit` copies of `element` that are nearest to one end, and tells how many.
    pub fn remove(
        &mut self,
        element: &[u8],
        end: End,
        limit: usize,
        encodings: &Encodings,
    ) -> usize {
        let first_index = match end {
            End::Front => 0,
            End::Back => {
                let farthest = self.view().positions(element, end, usize::MAX).take(limit).last();
                let Some(index) = farthest else { return 0 };
                index
            }
        };
        let pick = |it: &[u8]| is_same(it, element);
        let removed = match self {
            Self::Packed(packed) => edit_packed(packed, |it| it.remove(first_index, limit, pick)),
            Self::Paged(paged) => paged.remove(first_index, limit, pick),
        };
        if removed > 0 {
            self.settle(encodings);
        }
        removed
    }

    #[inline]
    fn cut(&mut self, end: End, count: usize) {
        match self {
            Self::Packed(packed) => edit_packed(packed, |strip| strip.pop(end, count, |_| ())),
            Self::Paged(paged) => paged.discard(end, count),
        }
    }

    /// Takes the form, and the encoding's name, that the list needs with `added` in it.
    #[inline]
    fn prepare_for(&mut self, added: &[&[u8]], encodings: &Encodings) {
        if matches!(self, Self::Paged(paged) if paged.is_quicklist) {
            return;
        }
        let limit = ListpackLimit::new(encodings);
        let too_many = self.view().len() + added.len() > limit.elements;
        if let Self::Packed(packed) = self {
            let added_bytes: usize = added.iter().map(|it| framed_size(it.len())).sum();
            if !too_many && packed.len() + added_bytes <= MAX_PACKED_BYTES {
                return;
            }
            let mut paged = Box::<PagedList>::default();
            paged.append_page(packed_records(packed)).expect("a packed list fits in a page");
            *self = Self::Paged(paged);
        }
        if let Self::Paged(paged) = self {
            let added_bytes: usize = added.iter().map(|it| it.len()).sum();
            paged.is_quicklist = too_many || paged.listpack_bytes() + added_bytes > limit.bytes;
        }
    }

    /// Goes back to the smaller name and form at half of their limits, so as not to flap.
    #[inline]
    fn settle(&mut self, encodings: &Encodings) {
        let Self::Paged(paged) = self else { return };
        let limit = ListpackLimit::new(encodings);
        let bytes = if limit.elements == usize::MAX { limit.bytes / 2 } else { limit.bytes };
        if paged.listpack_bytes() <= bytes && paged.pages.items() <= limit.elements / 2 {
            paged.is_quicklist = false;
        }
        if !paged.is_quicklist && paged.listpack_bytes() <= MAX_PACKED_BYTES / 2 {
            self.pack_if_short();
        }
    }

    fn pack_if_short(&mut self) {
        let Self::Paged(paged) = self else { return };
        let strips = || paged.pages.pages().map(|page| &page.strip);
        if strips().map(Strip::used_bytes).sum::<usize>() <= MAX_PACKED_BYTES / 2 {
            let mut packed = Vec::new();
            edit_packed(&mut packed, |all| strips().for_each(|it| all.append(it.records())));
            *self = Self::Packed(packed);
        }
    }
}

impl Layout for PagedList {
    fn encoding(list: ListView<'_>) -> &'static str {
        match list {
            View::Paged(paged) if paged.is_quicklist => "quicklist",
            _ => "listpack",
        }
    }

    #[inline]
    fn is_vacant(list: ListView<'_>) -> bool {
        list.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.pages.heap_bytes()
    }

    fn check_packed(packed: &[u8]) -> Result<(), Malformed> {
        let records = packed_records(packed);
        if packed.len() > MAX_PACKED_BYTES + size_of::<u16>() {
            return Err(Malformed("a packed list is too long"));
        }
        let counted = Records::checked(records.bytes())?.len();
        if counted != records.len() || (counted == 0 && !packed.is_empty()) {
            return Err(Malformed("a list's count is wrong"));
        }
        Ok(())
    }

    fn write_parts(&self, emit: &mut dyn FnMut(&[u8])) {
        emit(&[self.is_quicklist.into()]);
        self.pages.pages().for_each(|page| emit(page.strip.records().bytes()));
    }

    fn read_parts(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        let mut list = Self::default();
        let Some(&[flag @ (0 | 1)]) = parts.next_part()? else {
            return Err(Malformed("a list's header is unknown"));
        };
        list.is_quicklist = flag == 1;
        while let Some(part) = parts.next_part()? {
            list.append_page(Records::checked(part)?)?;
        }
        Ok(list)
    }
}
