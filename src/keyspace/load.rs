//! Builds partitions apart from any keyspace, so that threads can load them without locks.

use std::collections::VecDeque;

use super::Keyspace;
use super::entry::{Contents, Entry};
use super::hash::{KeyHash, KeyHasher, PARTITIONS};
use super::partition::Partition;
use crate::value::Malformed;

/// How many entries wait while their slots are loaded, since a large partition outgrows the cache.
const MAX_WAITING: usize = 8;

pub struct PartitionLoader {
    db: usize,
    index: usize,
    partition: Partition,
    hasher: KeyHasher,
    waiting: VecDeque<(KeyHash, Entry)>,
}

impl PartitionLoader {
    pub fn new(db: usize, index: usize, expected_keys: usize, hasher: KeyHasher) -> Self {
        let (partition, waiting) = (Partition::new(expected_keys), VecDeque::new());
        Self { db, index, partition, hasher, waiting }
    }

    /// `finish` must follow the last.
    #[inline]
    pub fn add(
        &mut self,
        key: &[u8],
        contents: Contents,
        deadline_ms: Option<u64>,
    ) -> Result<(), Malformed> {
        let hash = self.hasher.hash(key);
        if hash.partition() != self.index {
            return Err(Malformed("a key is in the wrong partition"));
        }
        self.partition.segment(hash).prefetch_slot(hash.tag());
        self.waiting.push_back((hash, Entry::new(key, contents, deadline_ms)));
        self.insert_all_but(MAX_WAITING)
    }

    pub fn finish(&mut self) -> Result<(), Malformed> {
        self.insert_all_but(0)
    }

    #[inline]
    fn insert_all_but(&mut self, left_waiting: usize) -> Result<(), Malformed> {
        while self.waiting.len() > left_waiting
            && let Some((hash, entry)) = self.waiting.pop_front()
        {
            self.insert(hash, entry).map_err(|_| Malformed("a key is stored twice"))?;
        }
        Ok(())
    }

    /// Adds an entry of this partition, or hands it back if its key is here already.
    #[inline]
    pub(super) fn add_entry(&mut self, entry: Entry) -> Result<(), Entry> {
        self.insert(self.hasher.hash(entry.key()), entry)
    }

    #[inline]
    fn insert(&mut self, hash: KeyHash, entry: Entry) -> Result<(), Entry> {
        if self.partition.segment(hash).find(hash.tag(), entry.key()).is_ok() {
            return Err(entry);
        }
        self.partition.insert(hash, entry, &self.hasher);
        Ok(())
    }
}

impl Keyspace {
    /// Swaps some partitions of every database with `other`, which has the same hasher.
    pub fn exchange_partitions(&mut self, other: &mut Self, moves: impl Fn(usize) -> bool) {
        self.reach(other.tables.len() - 1);
        other.reach(self.tables.len() - 1);
        for (own, other) in self.tables.iter_mut().zip(&mut other.tables) {
            if own.partitions.is_empty() && other.partitions.is_empty() {
                continue;
            }
            for index in (0..PARTITIONS).filter(|&index| moves(index)) {
                own.change(index, |own| other.change(index, |other| std::mem::swap(own, other)));
            }
        }
    }

    /// Puts a loaded partition in its place, in a new keyspace with the loader's hasher.
    pub fn install(&mut self, loaded: PartitionLoader) {
        assert!(loaded.waiting.is_empty(), "the loader has finished");
        self.reach(loaded.db);
        self.tables[loaded.db].change(loaded.index, |partition| *partition = loaded.partition);
    }
}
