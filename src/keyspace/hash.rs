//! Where a key belongs.
//!
//! The partition comes from a hash that is the same in every process, so that a snapshot's
//! partitions load in parallel. The place within it comes from a hash keyed per process, so that
//! a client who learns one order cannot build collisions that last.

use std::hash::{BuildHasher, Hasher};

const PARTITION_BITS: u32 = 6;
pub const PARTITIONS: usize = 1 << PARTITION_BITS;
/// How many bits may pick a segment within a partition.
pub const MAX_DEPTH: u32 = 26;
const TAG_BITS: u32 = 16;
const PLACEMENT_BITS: u32 = MAX_DEPTH + TAG_BITS;

#[derive(Clone)]
pub struct KeyHasher {
    partition_seed: u64,
    placement: ahash::RandomState,
}

/// A partition, a position in it and a tag, in 48 bits. SCAN goes through keys in this order.
#[derive(Clone, Copy)]
pub struct KeyHash(u64);

impl KeyHasher {
    pub fn new(partition_seed: u64) -> Self {
        // A simulation's seed must decide the order of keys.
        #[cfg(test)]
        let placement = ahash::RandomState::with_seeds(fastrand::u64(..), 1, 2, 3);
        #[cfg(not(test))]
        let placement = ahash::RandomState::new();
        Self { partition_seed, placement }
    }

    pub fn partition_seed(&self) -> u64 {
        self.partition_seed
    }

    #[inline(always)]
    pub fn partition(&self, key: &[u8]) -> usize {
        (xxhash_rust::xxh3::xxh3_64_with_seed(key, self.partition_seed) >> (64 - PARTITION_BITS))
            as usize
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash((self.partition(key) as u64) << PLACEMENT_BITS | self.placement(key).0)
    }

    /// The hash without its partition.
    #[inline(always)]
    pub(super) fn placement(&self, key: &[u8]) -> KeyHash {
        let mut keyed = self.placement.build_hasher();
        keyed.write(key);
        KeyHash(keyed.finish() >> (64 - PLACEMENT_BITS))
    }
}

impl KeyHash {
    /// `None` past the last partition.
    pub fn from_cursor(cursor: u64) -> Option<Self> {
        (cursor >> (PARTITION_BITS + PLACEMENT_BITS) == 0).then_some(Self(cursor))
    }

    pub fn cursor(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn partition(self) -> usize {
        (self.0 >> PLACEMENT_BITS) as usize % PARTITIONS
    }

    /// The first `depth` bits of the position.
    #[inline]
    pub fn prefix(self, depth: u32) -> usize {
        ((self.0 >> TAG_BITS) as usize % (1 << MAX_DEPTH)) >> (MAX_DEPTH - depth)
    }

    #[inline]
    pub fn tag(self) -> u16 {
        self.0 as u16
    }

    pub fn with_tag(self, tag: u16) -> Self {
        Self(self.0 >> TAG_BITS << TAG_BITS | u64::from(tag))
    }

    /// The start of the segment after this one, which has `depth`.
    pub fn next_segment(self, depth: u32) -> Option<Self> {
        let span_bits = MAX_DEPTH - depth + TAG_BITS;
        Self::from_cursor(((self.0 >> span_bits) + 1) << span_bits)
    }
}
