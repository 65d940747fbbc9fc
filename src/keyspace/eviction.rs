//! Picks the keys that go when memory is at its limit.
//!
//! A hand moves round all slots of all databases, and each eviction takes the least wanted of the
//! next few keys. Keys lie in hash order, so that is a fair sample, and it is read from adjacent
//! memory without touching the entries.

use super::entry::Entry;
use super::expiry::Expired;
use super::segment::Segment;
use super::table::Place;
use super::usage::Stamp;
use super::{Event, Keyspace};
use crate::config::Victim;

/// Redis remembers good candidates from earlier samples. Larger samples make up for that.
const KEYS_PER_SAMPLE: usize = 5;
/// Where few keys may be evicted, the search ends after this many slots if it has found one.
const PATIENCE_SLOTS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub(super) struct Hand {
    db: usize,
    place: Place,
}

impl Keyspace {
    /// The memory that `maxmemory` limits. What a snapshot in progress holds is no part of it.
    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.tables.iter().map(|table| table.bytes(self.usage.is_per_key)).sum()
    }

    /// Deletes one key and lists it in `expired`. Returns false if the policy allows none.
    pub fn evict(&mut self) -> bool {
        let Some(Hand { db, place }) = self.pick_victim() else { return false };
        let selected = std::mem::replace(&mut self.selected, db);
        let entry = self.table().segment_at(place).get(place.slot);
        let key: Box<[u8]> = entry.expect("the slot was picked").key().into();
        self.report(&key, Event::Evicted);
        self.delete_at(place);
        self.announce(self.hasher.hash(&key).tag(), &key);
        self.expired.push(Expired { db, key, fields: Vec::new() });
        self.stats.evicted_keys += 1;
        self.selected = selected;
        true
    }

    fn pick_victim(&mut self) -> Option<Hand> {
        let policy = self.usage.limit.policy;
        let (victim, takes_any) = (policy.victim()?, policy.takes_any_key());
        let mut wanted = self.usage.limit.samples * KEYS_PER_SAMPLE;
        let (mut hand, mut best, mut passed_slots, mut wraps) = (self.hand, None, 0, 0);
        while wanted > 0 && wraps < 2 && (best.is_none() || passed_slots < PATIENCE_SLOTS) {
            let Some(segment) = self.next_segment(&mut hand, takes_any) else {
                (hand, wraps) = (Hand::default(), wraps + 1);
                continue;
            };
            let stamps = if self.usage.is_per_key { segment.stamps() } else { &[] };
            while wanted > 0 && hand.place.slot < segment.slot_count() {
                let slot = hand.place.slot;
                if let Some(entry) = segment.get(slot)
                    && (takes_any || (entry.is_timed() && entry.deadline_ms().is_some()))
                {
                    let stamp = stamps.get(slot).unwrap_or(&segment.shared_stamp).get();
                    let rank = self.rank(victim, entry, stamp);
                    if best.is_none_or(|(highest, _)| rank > highest) {
                        entry.prefetch();
                        best = Some((rank, hand));
                    }
                    wanted -= 1;
                }
                (hand.place.slot, passed_slots) = (slot + 1, passed_slots + 1);
            }
        }
        self.hand = hand;
        best.map(|(_, hand)| hand)
    }

    /// Moves the hand on until it is in a segment that may hold a victim; `None` at the very end.
    fn next_segment(&self, hand: &mut Hand, takes_any: bool) -> Option<&Segment> {
        loop {
            let place = &mut hand.place;
            let Some(partition) = self.tables.get(hand.db)?.partitions.get(place.partition) else {
                *hand = Hand { db: hand.db + 1, place: Place::default() };
                continue;
            };
            let totals = &partition.totals;
            let candidates = if takes_any { totals.keys } else { totals.keys_with_deadline };
            match partition.segments.get(place.segment).filter(|_| candidates > 0) {
                None => *place = Place { partition: place.partition + 1, ..Place::default() },
                Some(segment)
                    if place.slot < segment.slot_count()
                        && (takes_any || segment.earliest_ms != u64::MAX) =>
                {
                    return Some(segment);
                }
                Some(_) => (place.segment, place.slot) = (place.segment + 1, 0),
            }
        }
    }

    /// The highest goes first.
    #[inline]
    fn rank(&self, victim: Victim, entry: &Entry, stamp: Stamp) -> u64 {
        match victim {
            Victim::LeastRecentlyUsed | Victim::LeastRecentlyModified => {
                self.usage.idle_ms(stamp, self.now_ms)
            }
            Victim::LeastFrequentlyUsed => (!self.usage.count(stamp, self.now_ms)).into(),
            Victim::SoonestToExpire => !entry.deadline_ms().unwrap_or(u64::MAX),
            Victim::Random => self.usage.random().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use crate::config::{MemoryLimit, Policy};
    use crate::keyspace::{Expiry, KeyHasher, Keyspace};
    use crate::value::Kind;

    const NOW_MS: u64 = 1 << 40;

    fn keyspace(policy: Policy) -> Keyspace {
        let mut keyspace = Keyspace::new(2, KeyHasher::new(1));
        keyspace.set_time(NOW_MS, true);
        keyspace.set_memory_limit(MemoryLimit { policy, ..MemoryLimit::default() });
        keyspace
    }

    fn set(keyspace: &mut Keyspace, key: u32, expiry: Expiry) {
        keyspace.set_packed(&key.to_be_bytes(), Kind::String, b"value", expiry);
    }

    #[test]
    fn stamps_and_sizes_stay_true_as_tables_grow_and_shrink() {
        let (mut keyspace, mut model) = (keyspace(Policy::AllKeysLru), BTreeMap::new());
        let (mut random, mut now_ms) = (fastrand::Rng::with_seed(7), NOW_MS);
        for step in 0..30_000 {
            now_ms += 16;
            keyspace.set_time(now_ms, true);
            let key = random.u32(..3000);
            if random.u32(..30_000) < step {
                assert_eq!(keyspace.remove(&key.to_be_bytes()), model.remove(&key).is_some());
            } else if random.bool() {
                set(&mut keyspace, key, Expiry::Clear);
                model.insert(key, now_ms);
            } else if keyspace.lookup(&key.to_be_bytes()).is_some() {
                model.insert(key, now_ms);
            }
            let other = random.u32(..3000);
            let expected_ms = model.get(&other).map(|used_ms| now_ms - used_ms);
            assert_eq!(keyspace.idle_ms(&other.to_be_bytes()), expected_ms, "step {step}");
        }
        for partition in &keyspace.tables[0].partitions {
            let slots: usize = partition.segments.iter().map(|it| it.slot_count()).sum();
            assert_eq!(partition.footprint().slots, slots);
        }
        let table = &keyspace.tables[0];
        let mut recounted = crate::keyspace::partition::Footprint::default();
        table.partitions.iter().for_each(|it| recounted.adjust(Default::default(), it.footprint()));
        assert_eq!(recounted, table.footprint);
    }

    #[test]
    fn each_policy_spares_the_keys_that_it_values() {
        use Policy::*;
        for policy in [AllKeysLru, VolatileLru, AllKeysLfu, VolatileLfu, AllKeysLrm, VolatileTtl] {
            let mut keyspace = keyspace(policy);
            let in_an_hour = Expiry::At(NOW_MS + 3_600_000);
            (0..2000).for_each(|key| set(&mut keyspace, key, in_an_hour));
            keyspace.set_time(NOW_MS + 1000, true);
            for key in 0..500_u32 {
                match policy {
                    AllKeysLrm | VolatileTtl => set(&mut keyspace, key, Expiry::At(NOW_MS << 1)),
                    _ => assert!(keyspace.lookup(&key.to_be_bytes()).is_some()),
                }
            }
            keyspace.set_time(NOW_MS + 2000, true);
            if let AllKeysLrm | VolatileTtl = policy {
                assert!((500..2000_u32).all(|key| keyspace.lookup(&key.to_be_bytes()).is_some()));
            }
            assert!((0..700).all(|_| keyspace.evict()));
            let kept = (0..500_u32).filter_map(|key| keyspace.peek(&key.to_be_bytes())).count();
            assert!(kept >= 495, "{policy:?} kept {kept}");
        }
    }

    #[test]
    fn a_volatile_policy_takes_every_key_with_a_deadline_and_no_other() {
        let mut keyspace = keyspace(Policy::VolatileRandom);
        for key in 0..3000 {
            keyspace.select(key as usize % 2);
            let expiry = if key % 75 == 0 { Expiry::At(NOW_MS + 1) } else { Expiry::Clear };
            set(&mut keyspace, key, expiry);
        }
        while keyspace.evict() {}
        let left: Vec<_> = keyspace.totals().map(|it| (it.keys, it.keys_with_deadline)).collect();
        assert_eq!((left, keyspace.expired.len()), (vec![(1480, 0); 2], 40));
    }
}
