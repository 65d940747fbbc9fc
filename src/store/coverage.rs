//! Whether the files hold every write, which they stop doing while the log is off.
//!
//! A log that is turned on starts at a snapshot's position, and protects nothing until that
//! snapshot is durable.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tokio::sync::oneshot;

use super::saves::SaveResult;
use super::{Pause, Store};
use crate::config::Config;
use crate::engine::SaveKind;

/// What the journal has done, for those who do not hold the engine's lock.
#[derive(Default)]
pub struct Coverage {
    pub is_logging: AtomicBool,
    /// Where the last write ends that was made while the log was off.
    pub unlogged_end: AtomicU64,
}

impl Coverage {
    pub fn is_logging(&self) -> bool {
        self.is_logging.load(Relaxed)
    }
}

impl Store {
    /// Takes up new settings. If they ask for a log that protects nothing yet, returns what to wait for.
    pub fn reconfigure(
        &self,
        old: &Config,
        new: &Config,
        names_appendonly: bool,
    ) -> Option<oneshot::Receiver<SaveResult>> {
        self.log.set_fsync(new.log_fsync());
        (names_appendonly && new.appendonly && !(old.appendonly && self.log_has_base()))
            .then(|| self.request_save(SaveKind::Rewrite))
    }

    /// Whether some writes are in neither the log nor a snapshot.
    pub fn has_unsaved_writes(&self) -> bool {
        self.coverage.unlogged_end.load(Relaxed) > self.saves.lock().last.base.offset
    }

    /// Whether the files would be out of date after a stop without a save, though nothing is lost.
    pub fn owes_save(&self) -> bool {
        let offset = self.engine.lock().journal.offset();
        self.is_loaded() && (self.pauses.has(Pause::Import) || self.rdb_copy_is_behind(offset))
    }

    /// Whether a write made now would be recovered from the log.
    pub(super) fn log_has_base(&self) -> bool {
        self.coverage.is_logging() && !self.has_unsaved_writes()
    }

    #[inline]
    pub(super) fn wants_log(&self, config: &Config) -> bool {
        config.appendonly || self.replication.needs_log.load(Relaxed)
    }
}
