//! Compresses the log while the disk is slower than that would be.

use std::time::{Duration, Instant};

/// LZ4 takes about 2 ns a byte and saves about half, so it pays on a disk that needs more than this.
const SLOW_NS_PER_BYTE: u128 = 5;
/// The time for a smaller group says more about the disk's latency than about its bandwidth.
const LARGE_GROUP_BYTES: usize = if cfg!(test) { 3000 } else { 512 << 10 };
/// A quick disk has slow moments too.
const MIN_SLOW_GROUPS: u32 = 8;
/// A larger payload is stored as it is, since the buffer for compressing it would stay allocated.
const MAX_PAYLOAD_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Compression {
    buffer: Vec<u8>,
    /// Large groups that were slow since the last quick one.
    slow_groups: u32,
    is_on: bool,
    stored_bytes: usize,
    time_spent: Duration,
}

impl Compression {
    pub fn start_group(&mut self, payload_bytes: usize) {
        // A simulation must not depend on real time.
        self.is_on = (cfg!(test) || self.is_disk_slow()) && payload_bytes >= LARGE_GROUP_BYTES;
        (self.stored_bytes, self.time_spent) = (0, Duration::ZERO);
    }

    /// What to store for a frame: `payload` itself, or something shorter.
    pub fn apply<'a>(&'a mut self, payload: &'a [u8]) -> &'a [u8] {
        let mut stored = payload;
        if self.is_on && payload.len() <= MAX_PAYLOAD_BYTES {
            let (started, buffer) = (Instant::now(), &mut self.buffer);
            let room = lz4_flex::block::get_maximum_output_size(payload.len());
            buffer.resize(buffer.len().max(room), 0);
            if let Ok(len) = lz4_flex::compress_into(payload, buffer)
                && len < payload.len()
            {
                stored = &buffer[..len];
            }
            self.time_spent += started.elapsed();
        }
        self.stored_bytes += stored.len();
        stored
    }

    pub fn end_group(&mut self, took: Duration) {
        let disk_ns = took.saturating_sub(self.time_spent).as_nanos();
        if disk_ns < self.stored_bytes as u128 * SLOW_NS_PER_BYTE {
            self.slow_groups = 0;
        } else if self.stored_bytes >= LARGE_GROUP_BYTES {
            self.slow_groups = self.slow_groups.saturating_add(1);
        }
    }

    fn is_disk_slow(&self) -> bool {
        self.slow_groups >= MIN_SLOW_GROUPS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_large_slow_groups_shows_a_slow_disk() {
        let mut compression = Compression::default();
        let mut write = |bytes, ns_per_byte: u64| {
            compression.start_group(0);
            compression.apply(&vec![0; bytes]);
            compression.end_group(Duration::from_nanos(bytes as u64 * ns_per_byte));
            compression.is_disk_slow()
        };
        assert!(!(0..100).any(|_| write(LARGE_GROUP_BYTES - 1, 100)));
        assert_eq!((1..100).find(|_| write(LARGE_GROUP_BYTES, 10)), Some(MIN_SLOW_GROUPS));
        assert!(!write(LARGE_GROUP_BYTES, 1));
    }
}
