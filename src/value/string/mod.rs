//! The string type, which also holds counters, bitmaps and HyperLogLogs.
//!
//! A packed string is exactly its bytes. Strings only grow, so a paged one never turns back.

mod bits;
mod lcs;
mod operators;
mod pages;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub use lcs::{Match, longest_common_subsequence};
pub use operators::BitOperator;
pub use pages::{MAX_BYTES, PagedString};
use triomphe::Arc;

use super::{Layout, Malformed, Owned, Parts, View};
use crate::resp::number::parse_i64;

pub type Str = Owned<PagedString>;
pub type StrView<'a> = View<'a, PagedString>;

/// A longer string is paged.
pub const MAX_PACKED_BYTES: usize = 8 << 10;
const MAX_EMBSTR_BYTES: usize = 44;

impl<'a> StrView<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Paged(paged) => paged.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The bytes of `range` that the string has, in non-empty runs.
    pub fn runs(self, range: Range<usize>) -> impl Iterator<Item = &'a [u8]> {
        let mut range = range.start..range.end.min(self.len());
        std::iter::from_fn(move || {
            if range.is_empty() {
                return None;
            }
            let run = match self {
                Self::Packed(bytes) => &bytes[range.start..],
                Self::Paged(paged) => paged.run_at(range.start),
            };
            let run = &run[..run.len().min(range.len())];
            range.start += run.len();
            Some(run)
        })
    }

    /// All its runs, each with the page that starts with it, if one does.
    pub fn runs_with_pages(self) -> impl Iterator<Item = (&'a [u8], Option<&'a Arc<[u8]>>)> {
        self.runs(0..self.len()).scan(0, move |offset, run| {
            let start = std::mem::replace(offset, *offset + run.len());
            let page = if let Self::Paged(paged) = self { paged.page_at(start) } else { None };
            Some((run, page.filter(|page| std::ptr::eq(&page[..run.len().min(page.len())], run))))
        })
    }

    /// All the bytes in one piece. They are copied only if they span pages.
    pub fn to_bytes(self) -> Cow<'a, [u8]> {
        match self.runs(0..self.len()).next().unwrap_or_default() {
            whole if whole.len() == self.len() => Cow::Borrowed(whole),
            _ => Cow::Owned(self.runs(0..self.len()).collect::<Vec<_>>().concat()),
        }
    }

    /// Fills `out` with the bytes from `offset` on, and with zeros past the end.
    pub fn read(self, offset: usize, mut out: &mut [u8]) {
        for run in self.runs(offset..offset + out.len()) {
            let target;
            (target, out) = out.split_at_mut(run.len());
            target.copy_from_slice(run);
        }
        out.fill(0);
    }

    pub fn equals(self, mut other: &[u8]) -> bool {
        self.len() == other.len()
            && self.runs(0..self.len()).all(|run| other.split_off(..run.len()) == Some(run))
    }

    /// The bytes, unless there are too many to be a number.
    #[inline]
    pub fn number_text(self) -> Option<&'a [u8]> {
        match self {
            Self::Packed(bytes) => Some(bytes),
            Self::Paged(_) => None,
        }
    }
}

impl Str {
    /// Overwrites from `offset` on, padding with zeros up to there. The end is at most `MAX_BYTES`.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.grow(offset + bytes.len());
        match self {
            Self::Packed(packed) => packed[offset..][..bytes.len()].copy_from_slice(bytes),
            Self::Paged(paged) => paged.write(offset, bytes),
        }
    }

    /// Pads with zeros to `len` bytes, if the string is shorter.
    pub fn grow(&mut self, len: usize) {
        match self {
            Self::Packed(packed) if len <= packed.len() => {}
            Self::Packed(packed) if len <= MAX_PACKED_BYTES => packed.resize(len, 0),
            Self::Packed(packed) => {
                let mut paged = Box::<PagedString>::default();
                paged.write(0, packed);
                paged.grow(len);
                *self = Self::Paged(paged);
            }
            Self::Paged(paged) => paged.grow(len),
        }
    }
}

impl From<&[u8]> for Str {
    fn from(bytes: &[u8]) -> Self {
        let mut string = Self::default();
        string.write(0, bytes);
        string
    }
}

impl Layout for PagedString {
    fn encoding(value: StrView<'_>) -> &'static str {
        match value {
            View::Packed(bytes) if parse_i64(bytes).is_some() => "int",
            View::Packed(bytes) if bytes.len() <= MAX_EMBSTR_BYTES => "embstr",
            _ => "raw",
        }
    }

    #[inline]
    fn is_vacant(_: StrView<'_>) -> bool {
        false
    }

    fn heap_bytes(&self) -> usize {
        self.allocated_bytes()
    }

    #[inline]
    fn check_packed(_: &[u8]) -> Result<(), Malformed> {
        Ok(())
    }

    fn write_parts(&self, emit: &mut dyn FnMut(&[u8])) {
        self.save(emit);
    }

    fn read_parts(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        Self::load(parts)
    }
}
