//! The paged form of a list.
//!
//! A page holds at most `PAGE_BYTES`, or else a single element. Such a page is only ever added
//! or removed whole, so a huge element is never moved or copied for a neighbour's sake.

use super::End;
use crate::value::paged::deque::{Deque, Page, Place};
use crate::value::paged::strip::{Records, Strip, framed_size};
use crate::value::{Malformed, listpack_size};

const PAGE_BYTES: usize = 4096;

/// Up to this size a page is worth moving, to give it room or to join it to its neighbour.
const ROOMY_BYTES: usize = PAGE_BYTES * 3 / 4;

#[derive(Clone)]
pub(super) struct ListPage {
    pub(super) strip: Strip,
    listpack_bytes: usize,
}

impl Page for ListPage {
    fn items(&self) -> usize {
        self.strip.len()
    }

    fn heap_bytes(&self) -> usize {
        self.strip.heap_bytes()
    }
}

impl ListPage {
    fn new(strip: Strip) -> Self {
        Self { listpack_bytes: strip.records().map(listpack_size::of_element).sum(), strip }
    }

    fn of(element: &[u8]) -> Self {
        let mut strip = Strip::trusted(Vec::with_capacity(framed_size(element.len())), 0);
        strip.push(End::Back, element);
        Self::new(strip)
    }

    #[inline]
    fn takes(&self, end: End, size: usize) -> bool {
        let limit = if self.strip.room(end) >= size { PAGE_BYTES } else { ROOMY_BYTES };
        self.strip.used_bytes() + size <= limit
    }

    /// Makes room for `size` bytes and as much again as the page holds, so that moves are rare.
    fn grow(&mut self, end: End, size: usize) {
        let needed = self.strip.used_bytes() + size;
        let spare = (needed * 2).next_power_of_two().clamp(256, PAGE_BYTES) - needed;
        let far = self.strip.room(end.opposite()).min(spare / 2);
        match end {
            End::Front => self.strip.set_room(size + spare - far, far),
            End::Back => self.strip.set_room(far, size + spare - far),
        }
    }
}

#[derive(Clone, Default)]
pub struct PagedList {
    pub(super) pages: Deque<ListPage>,
    /// Whether Redis would have turned this list into a quicklist.
    pub(super) is_quicklist: bool,
    listpack_bytes: usize,
}

impl PagedList {
    /// `framed_bytes` is the room that all the elements take.
    pub(super) fn from_elements<'a>(
        elements: impl Iterator<Item = &'a [u8]>,
        mut framed_bytes: usize,
    ) -> Self {
        let (mut list, mut elements) = (Self::default(), elements.peekable());
        while let Some(first) = elements.peek() {
            let room = framed_bytes.min(PAGE_BYTES).max(framed_size(first.len()));
            let mut page = ListPage::new(Strip::trusted(Vec::with_capacity(room), 0));
            while let Some(element) =
                elements.next_if(|it| page.strip.used_bytes() + framed_size(it.len()) <= room)
            {
                page.strip.push(End::Back, element);
                page.listpack_bytes += listpack_size::of_element(element);
            }
            if page.strip.wastes_one_part_in(8) {
                page.strip.set_room(0, 0);
            }
            framed_bytes -= page.strip.used_bytes();
            list.listpack_bytes += page.listpack_bytes;
            list.pages.push(End::Back, page);
        }
        list
    }

    pub(super) fn listpack_bytes(&self) -> usize {
        listpack_size::EMPTY + self.listpack_bytes
    }

    pub(super) fn append_page(&mut self, records: Records<'_>) -> Result<(), Malformed> {
        if records.len() > 1 && records.bytes().len() > PAGE_BYTES {
            return Err(Malformed("a list page is too long"));
        }
        if records.len() > 0 {
            let page = ListPage::new(records.into());
            self.listpack_bytes += page.listpack_bytes;
            self.pages.push(End::Back, page);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, element: &[u8]) {
        let (size, weight) = (framed_size(element.len()), listpack_size::of_element(element));
        self.listpack_bytes += weight;
        if let Some(place) = self.pages.end(end) {
            if self.pages.get(place).takes(end, size) {
                return self.pages.edit(place, |page| {
                    if page.strip.room(end) < size {
                        page.grow(end, size);
                    }
                    page.strip.push(end, element);
                    page.listpack_bytes += weight;
                });
            }
            self.shed_room(place, 8);
        }
        self.pages.push(end, ListPage::of(element));
    }

    #[inline]
    pub(super) fn discard(&mut self, end: End, mut count: usize) {
        while count > 0
            && let Some(place) = self.pages.end(end)
        {
            let items = self.pages.get(place).items();
            if count < items {
                self.listpack_bytes -= self.pages.edit(place, |page| {
                    let mut weight = 0;
                    page.strip.pop(end, count, |it| weight += listpack_size::of_element(it));
                    page.listpack_bytes -= weight;
                    weight
                });
                return;
            }
            self.remove_page(place);
            count -= items;
        }
    }

    /// Takes off as many as is quick of the `count` elements at one end.
    pub(super) fn split_off(&mut self, end: End, count: usize) -> Option<Deque<ListPage>> {
        let taken = self.pages.split_off(end, |items, _| items <= count)?;
        self.listpack_bytes -= taken.pages().map(|page| page.listpack_bytes).sum::<usize>();
        Some(taken)
    }

    pub(super) fn replace(&mut self, index: usize, element: &[u8]) {
        let (place, offset) = self.pages.locate(index).expect("the element exists");
        let strip = &self.pages.get(place).strip;
        if strip.len() > 1 && framed_size(element.len()) <= PAGE_BYTES {
            let (weight, mut old_weight) = (listpack_size::of_element(element), 0);
            let is_done = self.pages.edit(place, |page| {
                let used_bytes = page.strip.used_bytes() + framed_size(element.len());
                let is_done = page.strip.replace_if(offset, element, |old| {
                    old_weight = listpack_size::of_element(old);
                    used_bytes - framed_size(old.len()) <= PAGE_BYTES
                });
                if is_done {
                    page.listpack_bytes = page.listpack_bytes + weight - old_weight;
                }
                is_done
            });
            if is_done {
                self.listpack_bytes = self.listpack_bytes + weight - old_weight;
                return self.shed_room(place, 2);
            }
        }
        self.remove(index, 1, |_| true);
        self.insert(index, element);
    }

    pub(super) fn insert(&mut self, index: usize, element: &[u8]) {
        let Some((place, offset)) = self.pages.locate(index) else {
            return self.push(End::Back, element);
        };
        let weight = listpack_size::of_element(element);
        self.listpack_bytes += weight;
        if self.pages.get(place).strip.used_bytes() + framed_size(element.len()) <= PAGE_BYTES {
            return self.pages.edit(place, |page| {
                page.strip.insert(offset, element);
                page.listpack_bytes += weight;
            });
        }
        if offset > 0 {
            self.split(place, offset);
        }
        let (behind, _) = self.pages.locate(index).expect("splitting keeps every element");
        self.pages.insert(behind, End::Front, ListPage::of(element));
        self.join_neighbours(index);
    }

    pub(super) fn remove(
        &mut self,
        mut index: usize,
        limit: usize,
        is_unwanted: impl Fn(&[u8]) -> bool,
    ) -> usize {
        let mut removed = 0;
        while removed < limit
            && let Some((place, offset)) = self.pages.locate(index)
        {
            let page = self.pages.get(place);
            let items = page.items();
            let unwanted = page.strip.records().slice(offset..items).filter(|it| is_unwanted(it));
            let (count, weight) = unwanted
                .take(limit - removed)
                .fold((0, 0), |(count, sum), it| (count + 1, sum + listpack_size::of_element(it)));
            if count == items {
                self.remove_page(place);
            } else if count > 0 {
                self.listpack_bytes -= weight;
                self.pages.edit(place, |page| {
                    page.strip.remove(offset, count, &is_unwanted);
                    page.listpack_bytes -= weight;
                });
                self.shed_room(place, 2);
            }
            if count > 0 {
                self.join_neighbours(index - offset);
            }
            removed += count;
            index += items - offset - count;
        }
        removed
    }

    fn remove_page(&mut self, place: Place) {
        self.listpack_bytes -= self.pages.get(place).listpack_bytes;
        self.pages.remove(place);
    }

    /// Frees a page's spare room if that is more than one part in `parts`.
    fn shed_room(&mut self, place: Place, parts: usize) {
        if self.pages.get(place).strip.wastes_one_part_in(parts) {
            self.pages.edit(place, |page| page.strip.set_room(0, 0));
        }
    }

    fn split(&mut self, place: Place, offset: usize) {
        let back = self.pages.edit(place, |page| {
            let records = page.strip.records();
            let back = ListPage::new(records.clone().slice(offset..records.len()).into());
            page.strip = records.slice(0..offset).into();
            page.listpack_bytes -= back.listpack_bytes;
            back
        });
        self.pages.insert(place, End::Back, back);
    }

    /// Joins the page that holds `index` to the pages beside it, where they are small.
    fn join_neighbours(&mut self, index: usize) {
        for side in [End::Front, End::Back] {
            let Some((place, _)) = self.pages.locate(index) else { return };
            let Some(other) = self.pages.beside(place, side) else { continue };
            let (front, back) = if side == End::Front { (other, place) } else { (place, other) };
            let used_bytes = |place| self.pages.get(place).strip.used_bytes();
            if used_bytes(front) + used_bytes(back) <= ROOMY_BYTES {
                let moved = self.pages.get(back).clone();
                self.pages.edit(front, |page| {
                    page.strip.append(moved.strip.records());
                    page.listpack_bytes += moved.listpack_bytes;
                });
                self.pages.remove(back);
            }
        }
    }
}
