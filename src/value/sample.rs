//! Fair random picks from a collection, in time that follows the number of picks where it can.

use std::hash::Hash;

use ahash::AHashSet;
use fastrand::Rng;
use smallvec::{SmallVec, smallvec};

/// How many elements to pick, and whether one may come up twice.
#[derive(Clone, Copy, Debug)]
pub enum Draw {
    Distinct(usize),
    Repeating(usize),
}

impl Draw {
    /// The number of picks that a collection of `len` elements gives.
    pub fn size(self, len: usize) -> usize {
        match self {
            Self::Distinct(count) => count.min(len),
            Self::Repeating(_) if len == 0 => 0,
            Self::Repeating(count) => count,
        }
    }

    /// Picks by walking `all` the `len` elements once.
    pub fn by_walking<T: Clone>(
        self,
        len: usize,
        mut all: impl Iterator<Item = T>,
        rng: &mut Rng,
        mut emit: impl FnMut(T),
    ) {
        match (self, self.size(len)) {
            (_, 0) => {}
            (_, 1) => all.nth(rng.usize(..len)).into_iter().for_each(emit),
            (Self::Repeating(_), count) => {
                let all: Vec<T> = all.collect();
                (0..count).for_each(|_| emit(all[rng.usize(..len)].clone()));
            }
            (Self::Distinct(_), count) => {
                let mut passed = 0;
                for_each_chosen(count, len, rng, |index| {
                    all.nth(index - passed).into_iter().for_each(&mut emit);
                    passed = index + 1;
                });
            }
        }
    }

    /// Picks by calling `pick`, which gives any element, unless a walk is quicker.
    pub fn by_picking<T: Clone + Eq + Hash>(
        self,
        len: usize,
        all: impl Iterator<Item = T>,
        mut pick: impl FnMut(&mut Rng) -> Option<T>,
        rng: &mut Rng,
        emit: impl FnMut(T),
    ) {
        /// Roughly how many steps of a walk cost as much as one pick.
        const STEPS_PER_PICK: usize = 8;
        let count = self.size(len);
        if count > len / STEPS_PER_PICK {
            return self.by_walking(len, all, rng, emit);
        }
        let may_repeat = count == 1 || matches!(self, Self::Repeating(_));
        let mut seen = (!may_repeat).then(|| AHashSet::with_capacity(count));
        std::iter::repeat_with(|| pick(rng))
            .flatten()
            .filter(|element| seen.as_mut().is_none_or(|seen| seen.insert(element.clone())))
            .take(count)
            .for_each(emit);
    }
}

/// Visits `count` different numbers below `len`, in rising order. This is Robert Floyd's method.
fn for_each_chosen(count: usize, len: usize, rng: &mut Rng, mut visit: impl FnMut(usize)) {
    let mut words: SmallVec<[u64; 8]> = smallvec![0; len.div_ceil(64)];
    for highest in len - count..len {
        let drawn = rng.usize(..=highest);
        let chosen = if words[drawn / 64] >> (drawn % 64) & 1 == 0 { drawn } else { highest };
        words[chosen / 64] |= 1 << (chosen % 64);
    }
    for (index, &(mut word)) in words.iter().enumerate() {
        while word != 0 {
            visit(index * 64 + word.trailing_zeros() as usize);
            word &= word - 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: usize = 70;

    #[test]
    fn every_kind_of_draw_has_its_size_and_favours_no_element() {
        let mut rng = Rng::with_seed(1);
        for count in [1, 4, 20, 80] {
            for draw in [Draw::Distinct(count), Draw::Repeating(count)] {
                let mut tally = [0; LEN];
                for _ in 0..LEN * 500 / draw.size(LEN) {
                    let mut picks = Vec::new();
                    let pick = |rng: &mut Rng| Some(rng.usize(..LEN));
                    draw.by_picking(LEN, 0..LEN, pick, &mut rng, |element| picks.push(element));
                    assert_eq!(picks.len(), draw.size(LEN), "{draw:?}");
                    if let Draw::Distinct(_) = draw {
                        assert_eq!(AHashSet::from_iter(&picks).len(), picks.len(), "{draw:?}");
                    }
                    picks.into_iter().for_each(|element| tally[element] += 1);
                }
                assert!(tally.iter().all(|n| (400..600).contains(n)), "{draw:?}: {tally:?}");
            }
        }
    }
}
