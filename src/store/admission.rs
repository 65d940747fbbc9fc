//! When writes wait, and when commands are refused.
//!
//! A writer waits before it takes the engine's lock, so that reads go on. Whatever makes it wait
//! also refuses it under the lock, unless running it would only use some more memory.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use crate::config::Config;
use crate::engine::{Access, Admission, Engine, Error};
use crate::log::Room;

/// What stands in the way of writes, beside the log.
#[derive(Clone, Copy)]
pub enum Pause {
    Shutdown = 1,
    FullSync = 2,
    /// A snapshot has yet to take the copies that writes have caused.
    CaptureBacklog = 4,
    /// Imported data has no snapshot yet.
    Import = 8,
    /// The last save failed. It matters only to writes that no log protects.
    FailedSave = 16,
    /// A file that recovery needs was removed.
    MissingFile = 32,
}

/// A bit for each `Pause` in force.
#[derive(Default)]
pub struct Pauses(AtomicU8);

impl Pauses {
    #[inline]
    pub fn has(&self, pause: Pause) -> bool {
        self.0.load(Relaxed) & pause as u8 != 0
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

impl Store {
    /// Whether writers should wait before they take the lock.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.log.is_congested() || !self.pauses.is_empty() && self.is_paused()
    }

    /// Whether a primary's stream may be applied now.
    pub fn can_follow(&self) -> bool {
        !self.is_congested()
            && !self.pauses.has(Pause::MissingFile)
            && (matches!(self.log.room(), Room::Plenty) || !self.coverage.is_logging())
    }

    /// While writes are paused, a snapshot holds all there is.
    pub fn pause(&self, pause: Pause, paused: bool) {
        // Whoever holds the lock now may have been admitted already.
        self.with_engine(|_| self.note_pause(pause, paused));
    }

    #[inline]
    pub(super) fn note_pause(&self, pause: Pause, paused: bool) {
        if self.pauses.has(pause) != paused {
            match paused {
                true => self.pauses.0.fetch_or(pause as u8, Relaxed),
                false => self.pauses.0.fetch_and(!(pause as u8), Relaxed),
            };
            self.progress.notify_one();
        }
    }

    #[inline]
    pub(super) fn admission(&self, engine: &Engine) -> Admission {
        if let Some(admission) = self.admission_by_role(engine) {
            return admission;
        }
        match self.log.room() {
            Room::Plenty if self.pauses.is_empty() => Admission::All,
            room => self.admission_in_trouble(engine, room),
        }
    }

    /// While an import's snapshot fails, writers are refused and do not wait for it.
    fn is_paused(&self) -> bool {
        let has = |pause| self.pauses.has(pause);
        [Pause::Shutdown, Pause::FullSync, Pause::CaptureBacklog].into_iter().any(has)
            || has(Pause::Import) && !has(Pause::FailedSave)
    }

    /// `None` if the server's role refuses nothing.
    #[inline]
    fn admission_by_role(&self, engine: &Engine) -> Option<Admission> {
        let config = &engine.config;
        if !engine.journal.is_replica() {
            let lacks_replicas = config.min_replicas_max_lag_seconds > 0
                && self.replication.good_replicas.load(Relaxed) < config.min_replicas_to_write;
            const NO_REPLICAS: Error = Error::new("NOREPLICAS Not enough good replicas to write.");
            return lacks_replicas.then_some(Admission::UpTo(Access::Read, NO_REPLICAS));
        }
        if !config.replica_serve_stale_data && !self.replication.link_is_up.load(Relaxed) {
            return Some(Admission::Stale);
        }
        config.replica_read_only.then_some(Admission::READ_ONLY)
    }

    #[cold]
    fn admission_in_trouble(&self, engine: &Engine, room: Room) -> Admission {
        let refusal = |doing: &str, reason: String| {
            Error::formatted(format_args!(
                "MISCONF Errors {doing}: {reason}. Writes are refused until that passes."
            ))
        };
        let (has, logging) = (|pause| self.pauses.has(pause), engine.journal.logging);
        let save_failure = || self.saves.lock().failure.as_ref().map(|it| it.reason.clone());
        let error = match room {
            _ if has(Pause::Shutdown) => Error::new("ERR the server is shutting down"),
            _ if has(Pause::FullSync) => Error::LOADING,
            _ if has(Pause::Import) => save_failure()
                .map_or(Error::LOADING, |reason| refusal("saving the imported data", reason)),
            _ if let Some(reason) = self.removal.lock().clone() => {
                refusal("keeping the data on disk", reason)
            }
            Room::None(reason) if logging => refusal("writing to the log", reason),
            _ if has(Pause::FailedSave)
                && self.relies_on_saves(&engine.config)
                && let Some(reason) = save_failure() =>
            {
                refusal("writing a snapshot", reason)
            }
            Room::OnlyDeletes(reason) if logging => {
                return Admission::UpTo(Access::Delete, refusal("writing to the log", reason));
            }
            _ => return Admission::All,
        };
        Admission::UpTo(Access::Read, error)
    }

    fn relies_on_saves(&self, config: &Config) -> bool {
        match config.appendonly {
            true => !self.log_has_base(),
            false => config.stop_writes_on_bgsave_error && !config.save.is_empty(),
        }
    }
}
