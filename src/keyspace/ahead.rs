//! Loads what a batch's lookups will read, and remembers where it found the keys.
//!
//! A hint is trusted only if its slot holds the key, so one that is out of date does no harm.

use std::cell::Cell;

use smallvec::SmallVec;

use super::Keyspace;
use super::entry::Entry;
use super::hash::KeyHash;
use super::table::Place;
use crate::value::{ValueRef, is_same};

/// As many as are loaded at a time.
pub const MAX_PREFETCHED_KEYS: usize = 64;
const HINTS: usize = 4 * MAX_PREFETCHED_KEYS;

/// By the address of a key's bytes in its request, which is quicker to look up than the bytes.
pub(super) struct Hints([Cell<Hint>; HINTS]);

#[derive(Clone, Copy, Default)]
struct Hint {
    address: u16,
    partition: u8,
    slot: u16,
    segment: u16,
}

impl Default for Hints {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Cell::default()))
    }
}

impl Hints {
    #[inline]
    fn cell(&self, key: &[u8]) -> (&Cell<Hint>, u16) {
        let address = key.as_ptr().addr();
        (&self.0[(address / 16 + address / (16 * HINTS)) % HINTS], address as u16)
    }

    #[inline]
    fn set(&self, key: &[u8], Place { partition, segment, slot }: Place) {
        let (cell, address) = self.cell(key);
        let (partition, segment, slot) = (partition as u8, segment as u16, slot as u16);
        cell.set(Hint { address, partition, segment, slot });
    }

    #[inline]
    fn get(&self, key: &[u8]) -> Option<Place> {
        let (cell, address) = self.cell(key);
        let Hint { partition, segment, slot, .. } = cell.get();
        let place =
            Place { partition: partition.into(), segment: segment.into(), slot: slot.into() };
        (cell.get().address == address).then_some(place)
    }
}

impl Keyspace {
    /// Loads what looking up these keys will touch, so that their cache misses overlap.
    #[inline]
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let mut targets = SmallVec::<[_; MAX_PREFETCHED_KEYS]>::new();
        for key in keys.take(MAX_PREFETCHED_KEYS) {
            let hash = self.hasher.hash(key);
            let Some((place, segment)) = self.table().segment_of(hash) else { return };
            segment.prefetch_slot(hash.tag());
            targets.push((key, place, segment, hash.tag()));
        }
        for &(key, place, segment, tag) in &targets {
            if let Some(slot) = segment.prefetch_entry(tag) {
                self.hints.set(key, Place { slot, ..place });
            }
        }
    }

    /// The key's value even if it has expired, for loading ahead. This counts as no read.
    #[inline]
    pub fn stored(&self, key: &[u8]) -> Option<ValueRef<'_>> {
        self.find(key).ok().map(|(_, entry)| entry.value())
    }

    /// The key's entry even if it has expired, or else the hash that adding one takes.
    #[inline(always)]
    pub(super) fn find(&self, key: &[u8]) -> Result<(Place, &Entry), KeyHash> {
        if let Some(place) = self.hints.get(key)
            && let Some(entry) = self.table().get(place)
            && is_same(entry.key(), key)
        {
            return Ok((place, entry));
        }
        let hash = self.hasher.hash(key);
        self.table().find(hash, key).ok_or(hash)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use crate::keyspace::{Expiry, KeyHasher, Keyspace};
    use crate::value::{Kind, ValueRef};

    #[test]
    fn lookups_are_right_whatever_has_happened_since_the_prefetch() {
        let mut random = fastrand::Rng::with_seed(5);
        let (mut keyspace, mut model) = (Keyspace::new(2, KeyHasher::new(1)), HashMap::new());
        // One buffer serves every batch, as a connection's does.
        let mut keys = [[0; 16]; 24];
        for round in 0..3000u32 {
            for key in keys.iter_mut().skip(random.usize(..12)) {
                key[..2].copy_from_slice(&random.u16(..900).to_le_bytes());
            }
            if random.bool() {
                keyspace.prefetch(keys.iter().map(|key| &key[..]));
            }
            for key in &keys {
                let db = usize::from(random.u8(..10) == 0);
                keyspace.select(db);
                let found = keyspace.lookup(key).map(|entry| match entry.value() {
                    ValueRef::Packed(_, bytes) => bytes.to_vec(),
                    ValueRef::Paged(_) => panic!("only short strings were stored"),
                });
                assert_eq!(found.as_ref(), model.get(&(db, *key)), "round {round}");
                if random.u8(..3) == 0 {
                    assert_eq!(keyspace.remove(key), model.remove(&(db, *key)).is_some());
                } else {
                    let value = [&key[..], &round.to_le_bytes()].concat();
                    keyspace.set_packed(key, Kind::String, &value, Expiry::Clear);
                    model.insert((db, *key), value);
                }
            }
        }
    }
}
