//! Which writes a reply reveals, so that it can wait for just those to be durable.
//!
//! Writes are recorded by the tag of a key's hash, outside the entries, because a missing key reveals a deletion
//! too. Keys that share a bucket wait for each other, which is safe.

use std::cell::Cell;

const BUCKETS: usize = 1 << 14;

pub struct Pending {
    buckets: Box<[u64; BUCKETS]>,
    /// The stamp of the last flush or swap, which every read reveals.
    everything: u64,
    newest: u64,
    /// A log offset that is durable only once the writes now being made are.
    pub stamp: u64,
    /// Stamps up to here need no waiting.
    pub durable: u64,
    revealed: Cell<u64>,
}

impl Default for Pending {
    fn default() -> Self {
        let buckets = vec![0; BUCKETS].try_into().expect("the length is right");
        Self { buckets, everything: 0, newest: 0, stamp: 0, durable: 0, revealed: Cell::new(0) }
    }
}

impl Pending {
    #[inline]
    pub(super) fn write(&mut self, tag: u16) {
        self.buckets[bucket(tag)] = self.stamp;
        self.newest = self.stamp;
    }

    pub(super) fn write_everything(&mut self) {
        self.everything = self.stamp;
        self.newest = self.stamp;
    }

    #[inline]
    pub(super) fn read(&self, tag: u16) {
        if self.newest > self.durable {
            self.reveal(self.buckets[bucket(tag)].max(self.everything));
        }
    }

    /// For replies that depend on more keys than they name.
    #[inline]
    pub fn read_everything(&self) {
        self.reveal(self.newest);
    }

    /// The newest stamp revealed since the last call.
    #[inline]
    pub fn take_revealed(&mut self) -> u64 {
        self.revealed.take()
    }

    #[inline]
    fn reveal(&self, stamp: u64) {
        self.revealed.set(self.revealed.get().max(stamp));
    }
}

#[inline]
fn bucket(tag: u16) -> usize {
    usize::from(tag) % BUCKETS
}
