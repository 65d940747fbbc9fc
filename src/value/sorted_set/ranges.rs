//! Turns ranges of scores and of members into ranges of ranks.

use std::ops::{Bound, Range};

use super::score::Score;
use super::{SortedSetView, packed};

/// One end of a range of members.
#[derive(Clone, Copy)]
pub enum LexBound<'a> {
    BeforeAll,
    Included(&'a [u8]),
    Excluded(&'a [u8]),
    AfterAll,
}

impl LexBound<'_> {
    fn admits_as_min(self, member: &[u8]) -> bool {
        match self {
            Self::BeforeAll => true,
            Self::Included(min) => member >= min,
            Self::Excluded(min) => member > min,
            Self::AfterAll => false,
        }
    }

    fn admits_as_max(self, member: &[u8]) -> bool {
        match self {
            Self::BeforeAll => false,
            Self::Included(max) => member <= max,
            Self::Excluded(max) => member < max,
            Self::AfterAll => true,
        }
    }
}

impl SortedSetView<'_> {
    pub fn ranks_by_score(self, min: Bound<f64>, max: Bound<f64>) -> Range<usize> {
        let below = |score| self.lower_bound(Score::new(score), b"");
        let up_to = |score| self.lower_bound(Score(Score::new(score).0 + 1), b"");
        let start = match min {
            Bound::Included(score) => below(score),
            Bound::Excluded(score) => up_to(score),
            Bound::Unbounded => 0,
        };
        let end = match max {
            Bound::Included(score) => up_to(score),
            Bound::Excluded(score) => below(score),
            Bound::Unbounded => self.len(),
        };
        start..end.max(start)
    }

    /// Meant for members that are in the order of their bytes, as they are if all scores are
    /// equal. If not, the result still depends only on the elements, so that it replays alike.
    pub fn ranks_by_member(self, min: LexBound, max: LexBound, reverse: bool) -> Range<usize> {
        if self.len() <= packed::MAX_LEN {
            return self.walk_to_members(min, max, reverse);
        }
        let start = self.bisect_members(min, |member| !min.admits_as_min(member));
        start..self.bisect_members(max, |member| max.admits_as_max(member)).max(start)
    }

    /// The first run of members in the range, which is what Redis finds in a small set.
    fn walk_to_members(self, min: LexBound, max: LexBound, reverse: bool) -> Range<usize> {
        let members = || self.iter().map(|(member, _)| member);
        let (over_min, under_max) = (|m| min.admits_as_min(m), |m| max.admits_as_max(m));
        if !members().next().is_some_and(under_max) || !members().next_back().is_some_and(over_min)
        {
            return 0..0;
        }
        if reverse {
            let end = members().rposition(under_max).map_or(0, |rank| rank + 1);
            members().take(end).rposition(|member| !over_min(member)).map_or(0, |rank| rank + 1)
                ..end
        } else {
            let start = members().position(over_min).unwrap_or(0);
            start..start + members().skip(start).take_while(|&member| under_max(member)).count()
        }
    }

    /// The first rank whose member is not `before` the bound.
    fn bisect_members(self, bound: LexBound, before: impl Fn(&[u8]) -> bool) -> usize {
        let limit = match bound {
            LexBound::BeforeAll => return 0,
            LexBound::AfterAll => return self.len(),
            LexBound::Included(limit) | LexBound::Excluded(limit) => limit,
        };
        let (mut low, mut high) = (0, self.len());
        if let (Some((_, lowest)), Some((_, highest))) = (self.get(0), self.get(high - 1))
            && lowest == highest
        {
            low = self.lower_bound(Score::new(lowest), limit);
            high = high.min(low + 1);
        }
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle) {
                Some((member, _)) if before(member) => low = middle + 1,
                _ => high = middle,
            }
        }
        low
    }
}
