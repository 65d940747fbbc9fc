//! Waiting for the engine, which a script can hold for as long as it likes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::MutexGuard;

use super::Store;
use crate::engine::Engine;

/// How soon a waiting thread notices that a script has become busy.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

impl Store {
    /// An I/O thread that must wait for a busy script first passes its other tasks on.
    #[inline]
    pub(super) fn lock_engine(&self) -> MutexGuard<'_, Engine> {
        self.lock_engine_unless_busy()
            .unwrap_or_else(|| tokio::task::block_in_place(|| self.engine.lock()))
    }

    #[inline]
    pub(super) fn lock_engine_unless_busy(&self) -> Option<MutexGuard<'_, Engine>> {
        let mut guard = self.engine.try_lock();
        while guard.is_none() && !self.has_busy_script.load(Relaxed) {
            guard = self.engine.try_lock_for(CHECK_INTERVAL);
        }
        guard
    }
}
