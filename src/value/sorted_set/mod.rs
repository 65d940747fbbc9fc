//! Sorted sets: distinct members, ordered by score and then by their bytes.
//!
//! No score is NaN, and -0 is stored as 0. `docs/formats/values.md` has the byte layouts.

mod packed;
mod paged;
mod ranges;
mod score;
#[cfg(test)]
mod tests;

use std::ops::Range;

use fastrand::Rng;
pub use paged::PagedSortedSet;
pub use ranges::LexBound;
use score::Score;

use super::paged::tree;
use super::sample::Draw;
use super::{Layout, Malformed, Owned, Parts, View, names};
use crate::config::Encodings;

pub type SortedSet = Owned<PagedSortedSet>;
pub type SortedSetView<'a> = View<'a, PagedSortedSet>;

/// A member and its score.
pub type Scored<'a> = (&'a [u8], f64);

const REPEATED_MEMBER: Malformed = Malformed("a sorted set has a member twice");

impl<'a> SortedSetView<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => packed::Elements::of(bytes).len(),
            Self::Paged(paged) => paged.order.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(bytes) => packed::Elements::of(bytes).find(member).map(|found| found.1),
            Self::Paged(paged) => paged.score(member),
        }
        .map(Score::value)
    }

    /// A member's rank, counted from the lowest score, and its score.
    #[inline]
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        let (rank, score) = match self {
            Self::Packed(bytes) => packed::Elements::of(bytes).find(member)?,
            Self::Paged(paged) => {
                let score = paged.score(member)?;
                (paged.order.rank(score.0, member)?, score)
            }
        };
        Some((rank, score.value()))
    }

    pub fn get(self, rank: usize) -> Option<Scored<'a>> {
        (rank < self.len()).then(|| self.range(rank..rank + 1).next())?
    }

    /// The elements at a range of existing ranks.
    pub fn range(self, ranks: Range<usize>) -> Iter<'a> {
        match self {
            Self::Packed(bytes) => Iter::Packed(packed::Elements::of(bytes).range(ranks)),
            Self::Paged(paged) => Iter::Paged(paged.order.range(ranks)),
        }
    }

    pub fn iter(self) -> Iter<'a> {
        self.range(0..self.len())
    }

    /// Visits about `count` elements and returns the next cursor. A set that is packed or reported
    /// as a listpack is visited whole and in order.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Scored<'a>)) -> u64 {
        match self {
            Self::Paged(paged) if paged.is_skiplist => {
                paged.scores.scan(cursor, count, |member, score| {
                    visit((member, Score::from_bytes(score).value()));
                })
            }
            _ => {
                self.iter().for_each(visit);
                0
            }
        }
    }

    pub fn sample(self, draw: Draw, rng: &mut Rng, mut emit: impl FnMut(Scored<'a>)) {
        let (len, element) = (self.len(), |rank| self.get(rank).into_iter().for_each(&mut emit));
        draw.by_picking(len, 0..len, |rng| Some(rng.usize(..len)), rng, element);
    }

    fn lower_bound(self, score: Score, member: &[u8]) -> usize {
        match self {
            Self::Packed(bytes) => packed::Elements::of(bytes).lower_bound(score, member),
            Self::Paged(paged) => paged.order.lower_bound(score.0, member),
        }
    }

    fn is_skiplist(self) -> bool {
        match self {
            Self::Packed(bytes) => packed::is_skiplist(bytes),
            Self::Paged(paged) => paged.is_skiplist,
        }
    }
}

impl SortedSet {
    /// Builds a set from elements in any order, whose scores are not NaN.
    pub fn from_elements(elements: Vec<Scored>, limits: &Encodings) -> Result<Self, Malformed> {
        let mut elements: Vec<_> =
            elements.into_iter().map(|(member, score)| (Score::new(score), member)).collect();
        // Comparing scores alone takes no branch. Only members with equal ones are compared.
        elements.sort_unstable_by_key(|&(score, _)| score.0);
        elements.chunk_by_mut(|a, b| a.0 == b.0).for_each(<[_]>::sort_unstable);
        let is_skiplist = elements.len() > limits.zset_max_listpack_entries
            || elements.iter().any(|(_, member)| member.len() > limits.zset_max_listpack_value);
        let sorted = elements.iter().copied();
        if let Some(bytes) = packed::from_sorted(sorted.clone(), is_skiplist) {
            let has_repeat = names::has_repeat(sorted.map(|(_, member)| member));
            return if has_repeat { Err(REPEATED_MEMBER) } else { Ok(Self::Packed(bytes)) };
        }
        Ok(Self::Paged(Box::new(PagedSortedSet::from_sorted(sorted, is_skiplist)?)))
    }

    /// Shows `decide` the member's score, if any, and stores the one it returns, if any, which must
    /// not be NaN. Tells whether the member was added.
    #[inline]
    pub fn upsert(
        &mut self,
        member: &[u8],
        limits: &Encodings,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> bool {
        let decide = |old: Option<Score>| decide(old.map(Score::value)).map(Score::new);
        let added = match self {
            Self::Paged(paged) => paged.upsert(member, decide),
            Self::Packed(bytes) => {
                let (rank, old) = packed::Elements::of(bytes).find(member).unzip();
                let Some(score) = decide(old) else { return false };
                let is_skiplist = packed::is_skiplist(bytes);
                if let Some(rank) = rank {
                    packed::remove(bytes, rank..rank + 1);
                }
                if rank.is_some() || packed::has_room(bytes, member) {
                    packed::insert(bytes, score, member, is_skiplist);
                } else {
                    let paged =
                        PagedSortedSet::from_sorted(packed::Elements::of(bytes), is_skiplist);
                    let mut paged =
                        Box::new(paged.expect("packed elements are distinct and sorted"));
                    paged.upsert(member, |_| Some(score));
                    *self = Self::Paged(paged);
                }
                rank.is_none()
            }
        };
        if added
            && (self.view().len() > limits.zset_max_listpack_entries
                || member.len() > limits.zset_max_listpack_value)
        {
            self.mark_skiplist();
        }
        added
    }

    /// Makes `OBJECT ENCODING` say `skiplist` from now on.
    pub fn mark_skiplist(&mut self) {
        match self {
            Self::Packed(bytes) => packed::mark_skiplist(bytes),
            Self::Paged(paged) => paged.is_skiplist = true,
        }
    }

    /// Tells whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let removed = match self {
            Self::Paged(paged) => paged.remove(member),
            Self::Packed(bytes) => {
                let found = packed::Elements::of(bytes).find(member);
                found.map(|(rank, _)| packed::remove(bytes, rank..rank + 1)).is_some()
            }
        };
        self.pack_if_small();
        removed
    }

    /// Removes a range of existing ranks.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        match self {
            _ if ranks.is_empty() => return,
            Self::Packed(bytes) => packed::remove(bytes, ranks),
            Self::Paged(paged) => paged.remove_range(ranks),
        }
        self.pack_if_small();
    }

    fn pack_if_small(&mut self) {
        if let Self::Paged(paged) = self
            && paged.should_pack()
            && let elements = paged.order.iter().map(|(score, member)| (Score(score), member))
            && let Some(bytes) = packed::from_sorted(elements, paged.is_skiplist)
        {
            *self = Self::Packed(bytes);
        }
    }
}

/// Elements in order, from either end.
#[derive(Clone)]
pub enum Iter<'a> {
    Packed(packed::Elements<'a>),
    Paged(tree::Iter<'a>),
}

impl<'a> Iterator for Iter<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        match self {
            Self::Packed(rest) => rest.next().map(|(score, member)| (member, score.value())),
            Self::Paged(rest) => rest.next().map(|(score, member)| (member, Score(score).value())),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::Packed(rest) => rest.size_hint(),
            Self::Paged(rest) => rest.size_hint(),
        }
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        match self {
            Self::Packed(rest) => rest.next_back().map(|(score, member)| (member, score.value())),
            Self::Paged(rest) => rest.next_back().map(|(key, member)| (member, Score(key).value())),
        }
    }
}

impl ExactSizeIterator for Iter<'_> {}

impl Layout for PagedSortedSet {
    fn encoding(value: View<'_, Self>) -> &'static str {
        if value.is_skiplist() { "skiplist" } else { "listpack" }
    }

    fn is_vacant(value: View<'_, Self>) -> bool {
        value.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.order.heap_bytes() + self.scores.heap_bytes()
    }

    fn check_packed(bytes: &[u8]) -> Result<(), Malformed> {
        packed::check(bytes)
    }

    fn write_parts(&self, emit: &mut dyn FnMut(&[u8])) {
        self.write(emit);
    }

    fn read_parts(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        Self::read(parts)
    }
}
