//! `maxmemory-clients`: bounds the sum of clients' unread output and waiting input.
//!
//! The sum is not kept up to date, which would cost every connection a shared counter. It is taken
//! afresh twice a second, and whenever an eighth of the limit has been produced. So it can pass the
//! limit by that much, by the newest reply of each I/O thread, and by what has just been received.

use super::Record;
use super::mail::Records;
use crate::engine::Engine;

/// Keeps a tiny limit from making every batch look at every client.
const MIN_STEP_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Budget {
    max_bytes: usize,
    /// Output since the sum was last taken.
    new_bytes: usize,
    pub evictions: u64,
}

impl Engine {
    /// By default the largest reply that is allowed fits twice.
    #[inline]
    pub(super) fn renew_output_budget(&mut self) {
        let given = self.config.maxmemory_clients.bytes(self.config.memory.max_bytes);
        self.clients.records.budget.max_bytes =
            if given > 0 { given } else { self.max_transient_bytes().saturating_mul(2) };
    }
}

impl Records {
    #[inline]
    pub fn note_output(&mut self, bytes: usize) {
        self.budget.new_bytes += bytes;
        if self.budget.new_bytes > MIN_STEP_BYTES.max(self.budget.max_bytes / 8) {
            self.evict_over_budget();
        }
    }

    /// Closes the clients that hold the most, until the rest fit.
    #[cold]
    pub fn evict_over_budget(&mut self) {
        self.budget.new_bytes = 0;
        let open = || self.by_id.values().filter(|record| !record.bell.is_closed());
        let mut total_bytes: usize = open().map(Record::held_bytes).sum();
        if total_bytes <= self.budget.max_bytes {
            return;
        }
        let evictable = open().filter(|record| !record.has_no_evict);
        let mut holders: Vec<_> =
            evictable.map(|record| (record.held_bytes(), record.id)).collect();
        holders.sort_unstable();
        while total_bytes > self.budget.max_bytes
            && let Some((bytes @ 1.., id)) = holders.pop()
        {
            let why = "which held the most when all clients together passed maxmemory-clients. \
                Have them read sooner or send less at a time";
            self.close_for(id, why);
            self.budget.evictions += 1;
            total_bytes = total_bytes.saturating_sub(bytes);
        }
    }
}
