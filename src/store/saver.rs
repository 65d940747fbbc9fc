//! Carries out a requested save: its checkpoint, what waits for that, and the report.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::MutexGuard;
use tokio::sync::oneshot;

use super::checkpoint::{Checkpoint, Saved, Worker};
use super::retention::Limits;
use super::saves::{SaveResult, Waiters};
use super::{Pause, Store};
use crate::config::Config;
use crate::disk::DiskError;
use crate::log::LogError;

const MAX_THREADS: usize = 4;

/// A save that has begun. Its checkpoint must be walked to the end before `Store::end_save`.
pub struct Save<'a> {
    pub checkpoint: Result<Checkpoint<'a>, DiskError>,
    waiters: Vec<oneshot::Sender<SaveResult>>,
    _turn: MutexGuard<'a, ()>,
}

impl Store {
    /// Writes snapshots as they are asked for, until the store stops.
    pub(super) fn run_saves(&self) {
        let mut saves = self.saves.lock();
        while !self.threads.is_stopping() {
            if !saves.requested.any() {
                self.threads.wake_saver.wait(&mut saves);
                continue;
            }
            MutexGuard::unlocked(&mut saves, || {
                if self.save_ends_segment(&self.engine.lock().config) {
                    self.log.wait_for_spare();
                }
                let save = self.begin_save();
                save.checkpoint.iter().for_each(|checkpoint| self.walk(checkpoint));
                drop(self.end_save(save));
            });
        }
    }

    /// Without history, the segment in use would keep deleted data until it is full. And if a file
    /// is missing, it may be that segment.
    pub(super) fn save_ends_segment(&self, config: &Config) -> bool {
        !Limits::of(config).allow_history() || self.pauses.has(Pause::MissingFile)
    }

    /// Takes up what has been requested, and fixes the snapshot's position.
    pub(super) fn begin_save(&self) -> Save<'_> {
        let _turn = self.snapshot_turn.lock();
        let Waiters { for_start, for_end } = self.saves.lock().begin();
        let checkpoint = Checkpoint::begin(self);
        drop(for_start);
        Save { checkpoint, waiters: for_end, _turn }
    }

    /// Publishes the snapshot, removes the files that it makes needless, and tells those who wait.
    pub(super) fn end_save(&self, save: Save) -> SaveResult {
        let outcome = save.checkpoint.map_err(LogError::from).and_then(|it| self.publish(it));
        let result = outcome.as_ref().copied().map_err(LogError::to_string);
        let mut saves = self.saves.lock();
        saves.end(result.clone(), (self.clock)());
        self.note_pause(Pause::FailedSave, outcome.is_err());
        let took = saves.started.elapsed();
        drop(saves);
        match outcome {
            Ok(saved) => {
                tracing::info!("Saved a snapshot of {} bytes in {took:.2?}", saved.file_bytes);
                self.drop_older_files(false);
            }
            Err(error) => {
                tracing::warn!("The snapshot was not saved: {error}");
                if matches!(error, LogError::Disk(error) if error.is_full()) {
                    self.drop_older_files(true);
                }
            }
        }
        let result = result.map(drop);
        save.waiters.into_iter().for_each(|waiter| drop(waiter.send(result.clone())));
        result
    }

    pub(super) fn stop_if_final(&self, error: &DiskError) {
        if error.is_final {
            self.log.fail(error);
        }
    }

    fn walk(&self, checkpoint: &Checkpoint) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spare_cores = cores.saturating_sub(self.engine.lock().config.io_threads).max(1);
        let is_done = AtomicBool::new(false);
        let work = |index: usize| {
            let mut worker = Worker::default();
            while !is_done.load(Relaxed) {
                if self.threads.is_stopping() {
                    checkpoint.abandon();
                }
                // A thread that shares a core with busy clients delays them by whole time slices.
                if index >= spare_cores && self.threads.are_clients_busy.load(Relaxed) {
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
    }

    fn publish(&self, checkpoint: Checkpoint) -> Result<Saved, LogError> {
        self.log.wait_until_written(checkpoint.logged_end)?;
        let saved = checkpoint.finish()?;
        self.finish_import().inspect_err(|error| self.stop_if_final(error))?;
        self.refresh_rdb_copy(saved);
        Ok(saved)
    }
}
