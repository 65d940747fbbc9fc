//! When, or how often, each key is used.
//!
//! Entries have no room for this, so it lies beside the slots of a segment, and only once a policy
//! or a client has asked for it. Until then a segment has one stamp for all its keys, which can
//! only make a key look less idle than it is.

use std::cell::Cell;

use super::Keyspace;
use super::hash::KeyHash;
use super::segment::Segment;
use crate::config::{MemoryLimit, Victim};

/// A time in ticks; or under an LFU policy, a time in minutes above a logarithmic count.
pub type Stamp = u32;

/// The key has not been used since it was loaded.
pub const UNUSED: Stamp = 0;

/// Stamps tell times apart for about a year.
const TICK_MS: u64 = 16;
const COUNT_BITS: u32 = u8::BITS;
/// Gives a new key time to be used again before it is evicted.
const FIRST_COUNT: u8 = 5;

#[derive(Default)]
pub struct Usage {
    pub(super) limit: MemoryLimit,
    victim: Option<Victim>,
    /// Whether each key has a stamp of its own. It never turns off again.
    pub(super) is_per_key: bool,
    /// What `UNUSED` stands for.
    loaded_ms: u64,
    /// The running command's reads are not uses.
    pub ignores_reads: bool,
    random: Cell<u64>,
}

impl Usage {
    pub(super) fn idle_ms(&self, stamp: Stamp, now_ms: u64) -> u64 {
        if stamp == UNUSED {
            return now_ms.saturating_sub(self.loaded_ms);
        }
        // The clock may have been set back.
        ticks(now_ms).wrapping_sub(stamp).cast_signed().max(0) as u64 * TICK_MS
    }

    pub(super) fn count(&self, stamp: Stamp, now_ms: u64) -> u8 {
        let stamp = if stamp == UNUSED { counted(FIRST_COUNT, self.loaded_ms) } else { stamp };
        let minutes = counted(u8::MAX, now_ms).wrapping_sub(stamp) >> COUNT_BITS;
        let decay = minutes.checked_div(self.limit.lfu_decay_minutes).unwrap_or(0);
        (stamp as u8).saturating_sub(decay.try_into().unwrap_or(u8::MAX))
    }

    pub(super) fn random(&self) -> u32 {
        let mut random = fastrand::Rng::with_seed(self.random.get());
        let number = random.u32(..);
        self.random.set(random.get_seed());
        number
    }

    /// The higher the count, the less likely a use raises it.
    fn after_use(&self, stamp: Stamp, now_ms: u64) -> Stamp {
        let count = self.count(stamp, now_ms);
        let odds =
            u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(self.limit.lfu_log_factor) + 1;
        let rises = u64::from(self.random()).saturating_mul(odds) <= u32::MAX.into();
        counted(count.saturating_add(rises.into()), now_ms)
    }
}

impl Keyspace {
    #[inline]
    pub fn set_memory_limit(&mut self, limit: MemoryLimit) {
        let usage = &mut self.usage;
        (usage.limit, usage.victim) = (limit, limit.policy.victim());
        usage.is_per_key |=
            !matches!(usage.victim, None | Some(Victim::Random | Victim::SoonestToExpire));
    }

    /// Keys that have not been used count as idle from now.
    pub fn start_idle_time(&mut self, now_ms: u64) {
        self.usage.loaded_ms = now_ms;
    }

    /// Whether stamps hold frequencies, and so no idle times.
    #[inline]
    pub fn counts_uses(&self) -> bool {
        self.usage.victim == Some(Victim::LeastFrequentlyUsed)
    }

    pub fn idle_ms(&mut self, key: &[u8]) -> Option<u64> {
        self.usage.is_per_key = true;
        Some(self.usage.idle_ms(self.stamp_of(key)?.get(), self.now_ms))
    }

    pub fn frequency(&self, key: &[u8]) -> Option<u8> {
        Some(self.usage.count(self.stamp_of(key)?.get(), self.now_ms))
    }

    /// Has no effect under an LFU policy.
    pub fn set_idle_ms(&mut self, key: &[u8], idle_ms: u64) {
        const MAX_IDLE_MS: u64 = 365 * 86_400_000;
        self.usage.is_per_key = true;
        if let Some(stamp) = self.stamp_of(key).filter(|_| !self.counts_uses()) {
            stamp.set(ticks(self.now_ms.saturating_sub(idle_ms.min(MAX_IDLE_MS))));
        }
    }

    /// Has no effect except under an LFU policy.
    pub fn set_frequency(&mut self, key: &[u8], count: u8) {
        if self.counts_uses()
            && let Some(stamp) = self.stamp_of(key)
        {
            stamp.set(counted(count, self.now_ms));
        }
    }

    /// Notes that a command has looked at the key in `slot`.
    #[inline(always)]
    pub(super) fn note_use(&self, segment: &Segment, slot: usize) {
        if !self.usage.is_per_key {
            return segment.shared_stamp.set(ticks(self.now_ms));
        }
        let stamp = &segment.stamps()[slot];
        match self.usage.victim {
            Some(Victim::LeastRecentlyModified) => {}
            Some(Victim::LeastFrequentlyUsed) => {
                stamp.set(self.usage.after_use(stamp.get(), self.now_ms));
            }
            _ => stamp.set(ticks(self.now_ms)),
        }
    }

    #[inline]
    pub(super) fn note_creation(&self, hash: KeyHash, slot: usize) {
        let Some((_, segment)) = self.table().segment_of(hash) else { return };
        let stamp =
            if self.usage.is_per_key { &segment.stamps()[slot] } else { &segment.shared_stamp };
        let now_ms = self.now_ms;
        stamp.set(if self.counts_uses() { counted(FIRST_COUNT, now_ms) } else { ticks(now_ms) });
    }

    #[inline]
    pub(super) fn note_change(&self, key: &[u8]) {
        if self.usage.victim == Some(Victim::LeastRecentlyModified)
            && let Some(stamp) = self.stamp_of(key)
        {
            stamp.set(ticks(self.now_ms));
        }
    }

    fn stamp_of(&self, key: &[u8]) -> Option<&Cell<Stamp>> {
        let (place, _) = self.find(key).ok()?;
        Some(&self.table().segment_at(place).stamps()[place.slot])
    }
}

#[inline]
fn ticks(time_ms: u64) -> Stamp {
    (time_ms / TICK_MS) as Stamp
}

#[inline]
fn counted(count: u8, time_ms: u64) -> Stamp {
    ((time_ms / 60_000) as Stamp) << COUNT_BITS | Stamp::from(count)
}
