//! A large sorted set: a tree for the order, and a table from each member to its score.
//!
//! The two always hold the same elements.

use std::ops::Range;

use super::score::Score;
use super::{REPEATED_MEMBER, packed};
use crate::value::paged::table::{self, Map};
use crate::value::paged::tree::{Descent, Tree, TreeBuilder};
use crate::value::{Malformed, Parts, packing, varint};

#[derive(Clone, Default)]
pub struct PagedSortedSet {
    pub(super) order: Tree,
    pub(in crate::value) scores: Map,
    pub(super) is_skiplist: bool,
    /// The members' total size, each too long to pack counting as more than a packed set holds.
    packing_cost: usize,
}

fn packing_cost(member: &[u8]) -> usize {
    if member.len() > packed::MAX_MEMBER_BYTES { packed::MAX_BYTES } else { member.len() }
}

impl PagedSortedSet {
    #[inline]
    pub(super) fn score(&self, member: &[u8]) -> Option<Score> {
        self.scores.get(member).map(Score::from_bytes)
    }

    #[inline]
    pub(in crate::value) fn descent_to<'a>(&'a self, member: &'a [u8]) -> Option<Descent<'a, 'a>> {
        self.order.descent(self.score(member)?.0, member)
    }

    /// Whether it is so far below the packed form's limits that it will not soon outgrow them.
    pub(super) fn should_pack(&self) -> bool {
        self.order.len() <= packed::MAX_LEN / 2 && self.packing_cost <= packed::MAX_BYTES / 2
    }

    #[inline]
    pub(super) fn upsert(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<Score>) -> Option<Score>,
    ) -> bool {
        let order = &mut self.order;
        let added = self.scores.upsert(member, |old| {
            let old = old.map(Score::from_bytes);
            let new = decide(old)?;
            if let Some(old) = old {
                order.remove(old.0, member);
            }
            order.insert(new.0, member);
            Some(new.to_bytes())
        });
        if added {
            self.packing_cost += packing_cost(member);
        }
        added
    }

    pub(super) fn remove(&mut self, member: &[u8]) -> bool {
        let Some(score) = self.scores.remove_with(member, Score::from_bytes) else { return false };
        self.packing_cost -= packing_cost(member);
        self.order.remove(score.0, member)
    }

    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        for (_, member) in self.order.range(ranks.clone()) {
            self.scores.remove(member);
            self.packing_cost -= packing_cost(member);
        }
        self.order.remove_range(ranks);
    }

    pub(super) fn write(&self, emit: &mut dyn FnMut(&[u8])) {
        let put = |part: &mut Vec<u8>, (score, member): (u64, &[u8])| {
            let width = Score(score).to_bytes().as_ref().len();
            part.push(width as u8);
            // A copy of fixed size is quicker, even with the surplus to drop.
            part.extend_from_slice(&score.to_be_bytes());
            part.truncate(part.len() + width - size_of::<u64>());
            varint::put_bytes(part, member);
        };
        packing::write_parts(self.is_skiplist.into(), self.order.iter(), put, emit);
    }

    pub(super) fn read(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        const CUT_SHORT: Malformed = Malformed("a sorted set's element is cut short");
        let mut builder = Builder::default();
        let mark = packing::read_parts(parts, |_, mut part| {
            while !part.is_empty() {
                let score = Score::from_stored(varint::take_bytes(&mut part).ok_or(CUT_SHORT)?)?;
                builder.push(score, varint::take_bytes(&mut part).ok_or(CUT_SHORT)?)?;
            }
            Ok(())
        })?;
        if mark > 1 {
            return Err(Malformed("a sorted set has no header"));
        }
        builder.finish(mark == 1)
    }

    pub(super) fn from_sorted<'a>(
        elements: impl Iterator<Item = (Score, &'a [u8])>,
        is_skiplist: bool,
    ) -> Result<Self, Malformed> {
        let mut builder = Builder::default();
        for (score, member) in elements {
            builder.push(score, member)?;
        }
        builder.finish(is_skiplist)
    }
}

#[derive(Default)]
struct Builder {
    order: TreeBuilder,
    scores: table::Builder<true>,
    packing_cost: usize,
}

impl Builder {
    #[inline]
    fn push(&mut self, score: Score, member: &[u8]) -> Result<(), Malformed> {
        self.scores.push(member, score.to_bytes().as_ref());
        self.packing_cost += packing_cost(member);
        self.order.push(score.0, member)
    }

    fn finish(self, is_skiplist: bool) -> Result<PagedSortedSet, Malformed> {
        Ok(PagedSortedSet {
            order: self.order.finish(),
            scores: self.scores.finish().ok_or(REPEATED_MEMBER)?,
            is_skiplist,
            packing_cost: self.packing_cost,
        })
    }
}
