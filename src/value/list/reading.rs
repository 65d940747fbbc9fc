//! Reading a list, from either end.

use std::iter;

use super::{End, ListView, PagedList, packed_records};
use crate::value::names::is_same;
use crate::value::paged::strip::Records;

impl<'a> ListView<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(packed) => packed_records(packed).len(),
            Self::Paged(paged) => paged.pages.items(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.iter_from(End::Front, index).next()
    }

    /// The element at one end.
    #[inline]
    pub fn peek(self, end: End) -> Option<&'a [u8]> {
        end.next_of(&mut match self {
            Self::Packed(packed) => packed_records(packed),
            Self::Paged(paged) => paged.pages.get(paged.pages.end(end)?).strip.records(),
        })
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        self.iter_from(End::Front, 0)
    }

    /// The elements from one end to the other, without the first `skip`.
    #[inline]
    pub fn iter_from(self, end: End, skip: usize) -> impl Iterator<Item = &'a [u8]> {
        self.runs_from(end, skip)
            .flat_map(move |mut run| iter::from_fn(move || end.next_of(&mut run)))
    }

    /// The indexes of the copies of `element` among the `limit` elements nearest to one end.
    pub fn positions(self, element: &[u8], from: End, limit: usize) -> impl Iterator<Item = usize> {
        let (mut runs, mut run, mut steps) = (self.runs_from(from, 0), Records::default(), 0);
        iter::from_fn(move || {
            while steps < limit {
                let len = run.len();
                let is_found = match from {
                    End::Front => run.any(|it| is_same(it, element)),
                    End::Back => run.rfind(|it| is_same(it, element)).is_some(),
                };
                steps += len - run.len();
                if is_found {
                    let index = if from == End::Front { steps - 1 } else { self.len() - steps };
                    return (steps <= limit).then_some(index);
                }
                run = runs.next()?;
            }
            None
        })
    }

    /// As `iter_from`, a page at a time.
    fn runs_from(self, end: End, skip: usize) -> impl Iterator<Item = Records<'a>> {
        let from = |records: Records<'a>, index: usize| match end {
            End::Front => records.clone().slice(index..records.len()),
            End::Back => records.slice(0..index + 1),
        };
        let len = self.len();
        let index = (skip < len).then(|| if end == End::Front { skip } else { len - 1 - skip });
        let (mut first, mut later_pages) = (None, None);
        match (self, index) {
            (Self::Packed(packed), Some(index)) => {
                first = Some(from(packed_records(packed), index))
            }
            (Self::Paged(PagedList { pages, .. }), Some(index)) => {
                let (place, index) = pages.locate(index).expect("the index is below the length");
                first = Some(from(pages.get(place).strip.records(), index));
                later_pages = Some(pages.walk(pages.beside(place, end.opposite()), end.opposite()));
            }
            (_, None) => {}
        }
        iter::from_fn(move || {
            first.take().or_else(|| Some(later_pages.as_mut()?.next()?.strip.records()))
        })
    }
}
