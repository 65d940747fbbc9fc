//! When snapshots are written: on request, at save points, as the log grows, and after a failure.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use tokio::sync::oneshot;

use super::Store;
use super::checkpoint::{Checkpoint, Saved, Worker};
use super::folder::Base;
use crate::config::Config;
use crate::disk::DiskError;
use crate::engine::{Engine, SaveKind};
use crate::log::LogError;

const RETRY_AFTER_MS: u64 = 2000;
const MAX_THREADS: usize = 4;

pub type SaveResult = Result<(), String>;

pub struct Saves {
    /// The next snapshot, and those who wait for it. BGSAVE and BGREWRITEAOF can share one.
    pub requested: Kinds,
    waiters: Vec<oneshot::Sender<SaveResult>>,
    /// Dropped once the next snapshot's position is fixed.
    start_waiters: Vec<oneshot::Sender<()>>,
    pub running: Kinds,
    pub started: Instant,
    pub last: Saved,
    /// When `last` was published, or else when the server started.
    pub last_ms: u64,
    pub failure: Option<Failure>,
    /// For each `SaveKind`: how many were published, and how long the last took.
    pub history: [(u64, Option<Duration>); 2],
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

    fn any(self) -> bool {
        self != Self::default()
    }
}

impl Saves {
    pub fn new(now_ms: u64) -> Self {
        Self {
            requested: Kinds::default(),
            waiters: Vec::new(),
            start_waiters: Vec::new(),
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
        saves.waiters.retain(|waiter| !waiter.is_closed());
        saves.waiters.push(sender);
        self.wake_saver.notify_one();
        receiver
    }

    /// Like `request_save`, but the result comes as soon as later writes cannot get into the snapshot.
    pub fn start_save(&self, kind: SaveKind) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.saves.lock().start_waiters.push(sender);
        self.request_save(kind);
        receiver
    }

    /// Whether some writes are in neither the log nor a snapshot.
    pub fn has_unsaved_writes(&self) -> bool {
        self.unlogged_end.load(Relaxed) > self.saves.lock().last.base.offset
    }

    /// Whether a write made now would be recovered from the log.
    pub fn log_has_base(&self) -> bool {
        self.is_logging.load(Relaxed) && !self.has_unsaved_writes()
    }

    /// Whether the files would be out of date after a stop without a save, though nothing is lost.
    pub fn owes_save(&self) -> bool {
        let offset = self.engine.lock().journal.offset();
        self.is_loaded() && (self.is_importing.load(Relaxed) || self.rdb_copy_is_behind(offset))
    }

    pub(super) fn request_due_save(&self, engine: &Engine) {
        let mut saves = self.saves.lock();
        if !saves.running.any() && !saves.requested.any() {
            let (changes, now_ms) = (engine.keyspace.stats.changes, engine.keyspace.now_ms());
            saves.requested =
                saves.due(&engine.config, changes, engine.journal.logged_end(), now_ms);
            if saves.requested.any() {
                self.wake_saver.notify_one();
            }
        }
    }

    /// After a failed save, writes are refused only if the log does not protect them.
    pub(super) fn save_refusal(&self, config: &Config) -> Option<String> {
        if !self.last_save_failed.load(Relaxed) {
            return None;
        }
        let unprotected = match config.appendonly {
            true => !self.log_has_base(),
            false => config.stop_writes_on_bgsave_error && !config.save.is_empty(),
        };
        self.saves
            .lock()
            .failure
            .as_ref()
            .filter(|_| unprotected)
            .map(|failure| failure.reason.clone())
    }

    /// Writes snapshots as they are asked for, until the store stops.
    pub(super) fn run_saves(&self) {
        let mut saves = self.saves.lock();
        while !self.is_stopping.load(Relaxed) {
            if !saves.requested.any() {
                self.wake_saver.wait(&mut saves);
                continue;
            }
            (saves.running, saves.started) = (std::mem::take(&mut saves.requested), Instant::now());
            let waiters = std::mem::take(&mut saves.waiters);
            MutexGuard::unlocked(&mut saves, || {
                let _turn = self.snapshot_turn.lock();
                let result = self.conclude_save(self.save());
                waiters.into_iter().for_each(|waiter| drop(waiter.send(result.clone())));
            });
        }
    }

    fn save(&self) -> Result<Saved, LogError> {
        let start_waiters = std::mem::take(&mut self.saves.lock().start_waiters);
        let checkpoint = Checkpoint::begin(self)?;
        drop(start_waiters);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spare_cores = cores.saturating_sub(self.engine.lock().config.io_threads).max(1);
        let is_done = AtomicBool::new(false);
        let work = |index: usize| {
            let mut worker = Worker::default();
            while !is_done.load(Relaxed) {
                if self.is_stopping.load(Relaxed) {
                    checkpoint.abandon();
                }
                // A thread that shares a core with busy clients delays them by whole time slices.
                if index >= spare_cores && self.is_busy.load(Relaxed) {
                    std::thread::sleep(Duration::from_millis(2));
                } else if !checkpoint.step(&mut worker) {
                    is_done.store(true, Relaxed);
                }
            }
        };
        std::thread::scope(|scope| {
            (1..cores.min(MAX_THREADS)).for_each(|index| drop(scope.spawn(move || work(index))));
            work(0);
        });
        self.log.wait_until_written(checkpoint.logged_end)?;
        self.follow_snapshot(checkpoint.finish()?)
    }

    /// Does what had to wait for a snapshot to be durable.
    pub(super) fn follow_snapshot(&self, saved: Saved) -> Result<Saved, LogError> {
        self.finish_import().inspect_err(|error| self.stop_if_final(error))?;
        self.refresh_rdb_copy(saved);
        Ok(saved)
    }

    pub(super) fn stop_if_final(&self, error: &DiskError) {
        if error.is_final {
            self.log.fail(error);
        }
    }

    /// Records how a save ended, and then removes the files that it has made needless.
    pub(super) fn conclude_save(&self, outcome: Result<Saved, LogError>) -> SaveResult {
        let mut saves = self.saves.lock();
        let (kinds, took, now_ms) =
            (std::mem::take(&mut saves.running), saves.started.elapsed(), (self.clock)());
        self.last_save_failed.store(outcome.is_err(), Relaxed);
        let saved = match outcome {
            Ok(saved) => saved,
            Err(error) => {
                saves.failure = Some(Failure { reason: error.to_string(), kinds, at_ms: now_ms });
                drop(saves);
                self.progress.notify_one();
                tracing::warn!("The snapshot was not saved: {error}");
                if matches!(&error, LogError::Disk(error) if error.is_full()) {
                    self.drop_older_files(true);
                }
                return Err(error.to_string());
            }
        };
        (saves.last, saves.last_ms, saves.failure) = (saved, now_ms, None);
        for (history, _) in saves.history.iter_mut().zip(kinds.0).filter(|(_, asked)| *asked) {
            *history = (history.0 + 1, Some(took));
        }
        drop(saves);
        tracing::info!("Saved a snapshot of {} bytes in {took:.2?}", saved.file_bytes);
        self.drop_older_files(false);
        Ok(())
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
