//! The paged form of a string.
//!
//! - A page stores only a prefix of its bytes and the rest read as zeros, so a gap costs nothing
//!   and a short last page is small.
//! - Stored bytes past the string's end are zeros, so growing is only a change of length.
//! - Pages sit in shared groups, so the first write after a clone copies one group and one page.

use std::iter;

use triomphe::Arc;

use crate::value::{Malformed, Parts, varint};

/// With its reference count, a page fills a 64 KB allocation exactly. Stored in snapshots.
pub const PAGE_BYTES: usize = (64 << 10) - 8;
const GROUP_PAGES: usize = 128;

/// Bounds the table of groups, however high `proto-max-bulk-len` is set.
pub const MAX_BYTES: usize = 64 << 30;

pub(super) static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

type Page = Option<Arc<[u8]>>;

#[derive(Clone, Default)]
pub struct PagedString {
    len: usize,
    groups: Vec<Option<Arc<Vec<Page>>>>,
    /// The memory of the groups and their pages.
    held_bytes: usize,
}

impl PagedString {
    /// `fill` gets each page's offset, and the page as zeros.
    pub(super) fn filled(len: usize, mut fill: impl FnMut(usize, &mut [u8])) -> Self {
        let mut string = Self { len, ..Self::default() };
        for start in (0..len).step_by(PAGE_BYTES) {
            let zeros = &ZEROS[..PAGE_BYTES.min(len - start)];
            let mut new = Arc::<[u8]>::from(zeros);
            fill(start, Arc::get_mut(&mut new).expect("a new page is not shared"));
            if *new != *zeros {
                let (page, held_bytes) = string.page_mut(start / PAGE_BYTES);
                *held_bytes += size_of::<usize>() + new.len();
                *page = Some(new);
            }
        }
        string
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn allocated_bytes(&self) -> usize {
        self.held_bytes + self.groups.capacity() * size_of::<usize>()
    }

    pub(super) fn grow(&mut self, len: usize) {
        self.len = self.len.max(len);
    }

    /// Some bytes from `offset` on, at least one. Past the end they are zeros.
    pub(super) fn run_at(&self, offset: usize) -> &[u8] {
        let within = offset % PAGE_BYTES;
        let stored = self.stored(offset / PAGE_BYTES).get(within..);
        stored.filter(|run| !run.is_empty()).unwrap_or(&ZEROS[within..])
    }

    /// The page that `offset` lies in, unless it is all zeros.
    pub(super) fn page_at(&self, offset: usize) -> Option<&Arc<[u8]>> {
        let index = offset / PAGE_BYTES;
        self.groups.get(index / GROUP_PAGES)?.as_ref()?.get(index % GROUP_PAGES)?.as_ref()
    }

    fn stored(&self, index: usize) -> &[u8] {
        self.page_at(index * PAGE_BYTES).map_or(&[], |page| page)
    }

    pub(super) fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        self.grow(offset + bytes.len());
        while !bytes.is_empty() {
            let (index, within) = (offset / PAGE_BYTES, offset % PAGE_BYTES);
            let (piece, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - within));
            if within < self.stored(index).len() || piece != &ZEROS[..piece.len()] {
                self.write_in_page(index, within, piece);
            }
            (offset, bytes) = (offset + piece.len(), rest);
        }
    }

    fn write_in_page(&mut self, index: usize, within: usize, piece: &[u8]) {
        let end = within + piece.len();
        let (page, held_bytes) = self.page_mut(index);
        if let Some(target) =
            page.as_mut().and_then(Arc::get_mut).and_then(|p| p.get_mut(within..end))
        {
            return target.copy_from_slice(piece);
        }
        let old = page.as_deref().unwrap_or_default();
        let new = if within == 0 && end >= old.len() {
            Arc::from(piece)
        } else {
            // Room to spare keeps a run of appends linear.
            let size = if end <= old.len() { old.len() } else { (end + end / 4).min(PAGE_BYTES) };
            let mut new = Arc::<[u8]>::from(&ZEROS[..size]);
            let target = Arc::get_mut(&mut new).expect("a new page is not shared");
            target[..old.len()].copy_from_slice(old);
            target[within..end].copy_from_slice(piece);
            new
        };
        *held_bytes += new.len() - old.len() + if old.is_empty() { size_of::<usize>() } else { 0 };
        *page = Some(new);
    }

    /// The slot of a page, in a group that no clone shares, and the count to keep up to date.
    fn page_mut(&mut self, index: usize) -> (&mut Page, &mut usize) {
        let (group_index, slot) = (index / GROUP_PAGES, index % GROUP_PAGES);
        if self.groups.len() <= group_index {
            self.groups.resize(group_index + 1, None);
        }
        let group = Arc::make_mut(self.groups[group_index].get_or_insert_with(|| {
            self.held_bytes += size_of::<(usize, Vec<Page>)>();
            Arc::default()
        }));
        if let Some(missing @ 1..) = (slot + 1).checked_sub(group.len()) {
            group.reserve_exact(missing);
            group.extend(iter::repeat_n(None, missing));
            self.held_bytes += missing * size_of::<Page>();
        }
        (&mut group[slot], &mut self.held_bytes)
    }

    /// Emits the length, then a part for each page. No part is empty, so a gap is one zero.
    pub(super) fn save(&self, emit: &mut dyn FnMut(&[u8])) {
        let mut header = Vec::new();
        varint::put(&mut header, self.len as u64);
        emit(&header);
        for start in (0..self.len).step_by(PAGE_BYTES) {
            let stored = self.stored(start / PAGE_BYTES);
            emit(if stored.is_empty() {
                &[0]
            } else {
                &stored[..stored.len().min(self.len - start)]
            });
        }
    }

    pub(super) fn load(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        let mut header = parts.next_part()?.unwrap_or_default();
        let len = varint::take(&mut header)
            .filter(|&len| header.is_empty() && len <= MAX_BYTES as u64)
            .ok_or(Malformed("a string has no valid length"))? as usize;
        let mut string = Self { len, ..Self::default() };
        for start in (0..len).step_by(PAGE_BYTES) {
            let page = parts.next_part()?.ok_or(Malformed("a string lacks a page"))?;
            if page.len() > PAGE_BYTES.min(len - start) {
                return Err(Malformed("a page of a string is too long"));
            }
            string.write(start, page);
        }
        match parts.next_part()? {
            None => Ok(string),
            Some(_) => Err(Malformed("a string has more pages than its length needs")),
        }
    }
}
