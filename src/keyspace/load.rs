//! Builds partitions apart from any keyspace, so that threads can load them without locks.

use super::Keyspace;
use super::entry::{Contents, Entry};
use super::hash::{KeyHasher, PARTITIONS};
use super::partition::Partition;
use crate::value::Malformed;

pub struct PartitionLoader {
    db: usize,
    index: usize,
    partition: Partition,
    hasher: KeyHasher,
}

impl PartitionLoader {
    pub fn new(db: usize, index: usize, expected_keys: usize, hasher: KeyHasher) -> Self {
        Self { db, index, partition: Partition::new(expected_keys), hasher }
    }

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
        let segment = self.partition.segment(hash);
        segment.prefetch_slot(hash.tag());
        let entry = Entry::new(key, contents, deadline_ms);
        if segment.find(hash.tag(), key).is_ok() {
            return Err(Malformed("a key is stored twice"));
        }
        self.partition.insert(hash, entry, &self.hasher);
        Ok(())
    }

    /// Adds an entry of this partition, or hands it back if its key is here already.
    #[inline]
    pub(super) fn add_entry(&mut self, entry: Entry) -> Result<(), Entry> {
        let hash = self.hasher.hash(entry.key());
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
        self.reach(loaded.db);
        self.tables[loaded.db].change(loaded.index, |partition| *partition = loaded.partition);
    }
}
