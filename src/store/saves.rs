//! When snapshots are written: on request, at save points, as the log grows, and after a failure.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Store;
use super::checkpoint::Saved;
use super::folder::Base;
use crate::config::Config;
use crate::engine::{Engine, SaveKind};

const RETRY_AFTER_MS: u64 = 2000;

pub type SaveResult = Result<(), String>;

pub struct Saves {
    /// The next snapshot, and those who wait for it. BGSAVE and BGREWRITEAOF can share one.
    pub requested: Kinds,
    waiters: Waiters,
    pub running: Kinds,
    pub started: Instant,
    pub last: Saved,
    /// When `last` was published, or else when the server started.
    pub last_ms: u64,
    pub failure: Option<Failure>,
    /// For each `SaveKind`: how many were published, and how long the last took.
    pub history: [(u64, Option<Duration>); 2],
}

#[derive(Default)]
pub struct Waiters {
    /// Dropped once the snapshot's position is fixed.
    pub for_start: Vec<oneshot::Sender<()>>,
    pub for_end: Vec<oneshot::Sender<SaveResult>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Kinds([bool; 2]);

pub struct Failure {
    pub reason: String,
    pub kinds: Kinds,
    at_ms: u64,
}

impl Kinds {
    pub fn has(self, kind: SaveKind) -> bool {
        self.0[kind as usize]
    }

    pub fn any(self) -> bool {
        self != Self::default()
    }
}

impl Saves {
    pub fn new(now_ms: u64) -> Self {
        Self {
            requested: Kinds::default(),
            waiters: Waiters::default(),
            running: Kinds::default(),
            started: Instant::now(),
            last: Saved { base: Base::EMPTY, file_bytes: 0, changes: 0 },
            last_ms: now_ms,
            failure: None,
            history: Default::default(),
        }
    }

    pub fn is_pending(&self, kind: SaveKind) -> bool {
        self.running.has(kind) || self.requested.has(kind)
    }

    /// The size of the newest snapshot and the log since, which is what Redis's AOF would hold.
    pub fn recovery_bytes(&self, log_offset: u64) -> u64 {
        self.last.file_bytes + log_offset.saturating_sub(self.last.base.offset)
    }

    /// Makes the requested snapshot the running one.
    pub fn begin(&mut self) -> Waiters {
        (self.running, self.started) = (std::mem::take(&mut self.requested), Instant::now());
        std::mem::take(&mut self.waiters)
    }

    /// Records how the running snapshot ended.
    pub fn end(&mut self, outcome: Result<Saved, String>, now_ms: u64) {
        let kinds = std::mem::take(&mut self.running);
        let saved = match outcome {
            Ok(saved) => saved,
            Err(reason) => return self.failure = Some(Failure { reason, kinds, at_ms: now_ms }),
        };
        (self.last, self.last_ms, self.failure) = (saved, now_ms, None);
        for (history, _) in self.history.iter_mut().zip(kinds.0).filter(|(_, asked)| *asked) {
            *history = (history.0 + 1, Some(self.started.elapsed()));
        }
    }

    fn due(&self, config: &Config, changes: u64, log_offset: u64, now_ms: u64) -> Kinds {
        if let Some(failure) = &self.failure {
            return if now_ms.abs_diff(failure.at_ms) >= RETRY_AFTER_MS {
                failure.kinds
            } else {
                Kinds::default()
            };
        }
        // A clock that is set back must not put off the next save by as much.
        let (changes, seconds) =
            (changes - self.last.changes, now_ms.abs_diff(self.last_ms) / 1000);
        let at_save_point = config
            .save
            .iter()
            .any(|point| changes >= point.changes.max(1) && seconds >= point.seconds);
        let (size, base) = (self.recovery_bytes(log_offset), self.last.file_bytes);
        // Only snapshots shorten the log that is kept for replicas alone, so those cannot be off.
        let percentage = match config.auto_aof_rewrite_percentage {
            0 if !config.appendonly => 100,
            percentage => percentage,
        };
        let has_grown = log_offset > 0
            && percentage > 0
            && size > config.auto_aof_rewrite_min_size.max(base)
            && (size - base).saturating_mul(100) >= base.saturating_mul(percentage);
        Kinds([at_save_point, has_grown])
    }
}

impl Store {
    /// Asks for a snapshot that holds every write made so far.
    pub fn request_save(&self, kind: SaveKind) -> oneshot::Receiver<SaveResult> {
        let (sender, receiver) = oneshot::channel();
        let mut saves = self.saves.lock();
        saves.requested.0[kind as usize] = true;
        saves.waiters.for_end.retain(|waiter| !waiter.is_closed());
        saves.waiters.for_end.push(sender);
        self.threads.wake_saver.notify_one();
        receiver
    }

    /// Like `request_save`, but the result comes as soon as later writes cannot get into the snapshot.
    pub fn start_save(&self, kind: SaveKind) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.saves.lock().waiters.for_start.push(sender);
        self.request_save(kind);
        receiver
    }

    pub(super) fn request_due_save(&self, engine: &Engine) {
        let mut saves = self.saves.lock();
        if !saves.running.any() && !saves.requested.any() {
            let (changes, now_ms) = (engine.keyspace.stats.changes, engine.keyspace.now_ms());
            saves.requested =
                saves.due(&engine.config, changes, engine.journal.logged_end(), now_ms);
            if saves.requested.any() {
                self.threads.wake_saver.notify_one();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_set_back_does_not_put_off_save_points() {
        const DAY_MS: u64 = 86_400_000;
        let (saves, config) = (Saves::new(2 * DAY_MS), Config::default());
        assert!(!saves.due(&config, 1, 0, 2 * DAY_MS).any());
        assert!(saves.due(&config, 1, 0, DAY_MS).any());
    }
}
