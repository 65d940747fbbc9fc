//! Gives memory that the data no longer needs back to the system.
//!
//! The allocator does that only in the course of allocating, and only with pages that are wholly
//! free. This runs as a task, because pages belong to the threads that run the commands.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Server;
use crate::engine::SaveKind;
use crate::keyspace::Compaction;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Buffers and the program itself explain this much.
const BASE_BYTES: usize = 32 << 20;
/// Compaction works for a slice, and then leaves the engine to clients for nine times as long.
const SLICE: Duration = Duration::from_micros(500);
const REST_FACTOR: u32 = 9;

#[derive(Clone, Copy, Default)]
struct Usage {
    data_bytes: usize,
    /// Resident beyond the data.
    spare_bytes: usize,
}

impl Usage {
    /// `None` while a load, a save or a script makes the measure meaningless.
    fn of(server: &Server) -> Option<Self> {
        let store = &server.store;
        if !store.is_loaded() || store.saving(SaveKind::Snapshot) || store.saving(SaveKind::Rewrite)
        {
            return None;
        }
        let data_bytes = store.with_engine_unless_busy(|engine| engine.keyspace.used_bytes())?;
        Some(Self { data_bytes, spare_bytes: resident_bytes().saturating_sub(data_bytes) })
    }

    fn is_wasteful(self) -> bool {
        self.spare_bytes > self.data_bytes / 2 + BASE_BYTES
    }

    /// What one pass has left, such as clients' buffers, the next would leave too.
    fn has_worsened_since(self, before: Self) -> bool {
        self.spare_bytes > before.spare_bytes + self.data_bytes / 8 + BASE_BYTES / 2
    }
}

pub fn resident_bytes() -> usize {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem)
}

pub async fn drop_unused_buffers(server: Arc<Server>) {
    loop {
        sleep(CHECK_INTERVAL).await;
        server.buffers.drop_unused();
    }
}

/// Not for an embedded store, since it takes all of the process's memory for the server's.
pub async fn return_unused(server: Arc<Server>) {
    let mut settled = Usage::default();
    loop {
        sleep(CHECK_INTERVAL).await;
        if Usage::of(&server).is_some_and(Usage::is_wasteful) {
            release_free_pages();
        }
        let Some(usage) = Usage::of(&server) else { continue };
        if usage.is_wasteful() && usage.has_worsened_since(settled) {
            compact(&server).await;
            release_free_pages();
            settled = Usage::of(&server).unwrap_or(usage);
        }
        settled.spare_bytes = settled.spare_bytes.min(usage.spare_bytes);
    }
}

async fn compact(server: &Server) {
    let (mut pass, mut started) = (Compaction::default(), Instant::now());
    while server.store.with_engine_unless_busy(|engine| engine.keyspace.compact(&mut pass))
        == Some(true)
    {
        if started.elapsed() >= SLICE {
            sleep(started.elapsed().min(10 * SLICE) * REST_FACTOR).await;
            started = Instant::now();
        }
    }
}

/// Only the thread that owns a page can find it free, and after a large deletion that takes long.
/// So this thread first hands its clients to another.
fn release_free_pages() {
    const MIN_SIZE: mimalloc::sys::mi_option_t = mimalloc::sys::mi_option_arena_purge_min_size;
    tokio::task::block_in_place(|| {
        let usual_kb = mimalloc::option_get(MIN_SIZE);
        // Otherwise only whole huge pages go back, and a few survivors can keep every one of those.
        mimalloc::option_set(MIN_SIZE, 64);
        mimalloc::collect(true);
        mimalloc::option_set(MIN_SIZE, usual_kb);
    });
}
