//! Sets that remember keys without their names.

use std::hash::Hash;

use ahash::AHashSet;

const SKETCH_BITS: u64 = 1 << 27;
/// Up to this many are listed, which spares a small job the clearing of all the bits.
const MAX_LISTED: usize = 1 << 14;

/// Keys by their database in the source and their name, of which it keeps a hash.
#[derive(Default)]
pub struct KeySet(AHashSet<u64>);

/// A set of bounded size that never forgets a member, but may take others for members too.
#[derive(Default)]
pub struct Sketch {
    /// The bits that are set, for as long as `words` is empty.
    listed: AHashSet<u64>,
    words: Vec<u64>,
}

impl KeySet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tells whether it is new.
    pub fn insert(&mut self, db: usize, name: &[u8]) -> bool {
        let hash = self.hash(db, name);
        self.0.insert(hash)
    }

    #[inline]
    pub fn contains(&self, db: usize, name: &[u8]) -> bool {
        !self.0.is_empty() && self.0.contains(&self.hash(db, name))
    }

    /// Tells whether it was there.
    #[inline]
    pub fn remove(&mut self, db: usize, name: &[u8]) -> bool {
        let hash = (!self.0.is_empty()).then(|| self.hash(db, name));
        hash.is_some_and(|hash| self.0.remove(&hash))
    }

    fn hash(&self, db: usize, name: &[u8]) -> u64 {
        self.0.hasher().hash_one((db, name))
    }
}

impl Sketch {
    #[inline]
    pub fn insert(&mut self, member: impl Hash) {
        let bit = self.bit_of(member);
        let set = |words: &mut [u64], bit: u64| words[bit as usize / 64] |= 1 << (bit % 64);
        if !self.words.is_empty() {
            set(&mut self.words, bit);
        } else if self.listed.insert(bit) && self.listed.len() > MAX_LISTED {
            self.words = vec![0; SKETCH_BITS as usize / 64];
            self.listed.drain().for_each(|bit| set(&mut self.words, bit));
        }
    }

    #[inline]
    pub fn may_contain(&self, member: impl Hash) -> bool {
        let bit = self.bit_of(member);
        match self.words.get(bit as usize / 64) {
            Some(word) => word >> (bit % 64) & 1 == 1,
            None => self.listed.contains(&bit),
        }
    }

    #[inline]
    fn bit_of(&self, member: impl Hash) -> u64 {
        self.listed.hasher().hash_one(member) % SKETCH_BITS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_keeps_every_member_as_it_grows_and_takes_few_others_for_one() {
        let mut sketch = Sketch::default();
        for members in [0..100, 100..2 * MAX_LISTED] {
            members.clone().for_each(|member| sketch.insert(member));
            assert!((0..members.end).all(|member| sketch.may_contain(member)));
            let others = members.end..members.end + 1000;
            assert!(others.filter(|&other| sketch.may_contain(other)).count() < 20);
        }
    }
}
