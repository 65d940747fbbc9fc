//! An engine joined to its data folder: recovery, the log, snapshots and their retention.
//!
//! Locks are taken in this order: the engine's, the saves', the log's. No file is touched while
//! any of them is held.

mod admission;
mod checkpoint;
mod coverage;
mod create;
mod feed;
pub mod folder;
mod forecast;
mod import;
mod lock;
mod panics;
mod rdb_copy;
mod rdb_export;
pub mod recovery;
mod removals;
mod replica;
mod retention;
mod saver;
mod saves;
mod startup;
mod status;
#[cfg(test)]
mod tests;
mod threads;
mod tidy;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use admission::Pause;
pub use create::publish_first_snapshot;
pub use feed::{Feed, FeedError, TIME_MARK};
pub use import::{LoadError, Loader, Skipped, Unloadable};
use parking_lot::{Mutex, MutexGuard};
pub use rdb_export::RdbOptions;
pub use recovery::RecoveryError;
pub use replica::SyncError;
use tokio::sync::Notify;

use crate::config::Config;
use crate::disk::Disk;
use crate::engine::{Admission, Engine};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::log::{Log, LogError};

/// Past this, writers wait for a snapshot to take the copies that their writes have caused.
const MAX_CAPTURE_BYTES: usize = if cfg!(test) { 64 << 10 } else { 16 << 20 };

/// Unix time in milliseconds.
pub type Clock = Box<dyn Fn() -> u64 + Send + Sync>;

pub struct Store {
    engine: Mutex<Engine>,
    pub log: Log,
    /// Notified when more is acknowledged or congestion eases. It has room for one listener.
    pub progress: Arc<Notify>,
    pub replication: replica::Replication,
    /// A script has held the engine past `busy-reply-threshold`, and still does.
    pub has_busy_script: AtomicBool,
    folder: folder::Folder,
    clock: Clock,
    startup: startup::Startup,
    pauses: admission::Pauses,
    coverage: coverage::Coverage,
    /// Held while a snapshot is written or a full sync is put in place.
    snapshot_turn: Mutex<()>,
    saves: Mutex<saves::Saves>,
    /// Why `Pause::MissingFile` is in force.
    removal: Mutex<Option<String>>,
    /// Held while older files are removed. It comes before the saves' lock.
    retention: Mutex<retention::Retention>,
    rdb_copy: Mutex<Option<rdb_copy::RdbCopy>>,
    threads: threads::Threads,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    #[error(
        "the log has failed: {0}. No acknowledged write is lost under `appendfsync always`. Check the disk, then start again."
    )]
    Log(#[from] LogError),
}

impl Store {
    /// The store answers `-LOADING` until it has recovered.
    pub fn open(disk: Disk, config: Config, clock: Clock) -> Result<Self, RecoveryError> {
        let progress = Arc::new(Notify::new());
        let log = Log::new(disk.clone(), config.log_fsync(), progress.clone());
        let retention = Mutex::new(retention::Retention::new(&config));
        let mut engine = Engine::new(Keyspace::new(config.databases, KeyHasher::new(0)), config);
        engine.admission = Admission::Loading;
        Ok(Self {
            engine: Mutex::new(engine),
            log,
            progress,
            replication: Default::default(),
            has_busy_script: false.into(),
            folder: folder::Folder::open(disk)?,
            saves: Mutex::new(saves::Saves::new(clock())),
            clock,
            startup: Default::default(),
            pauses: Default::default(),
            coverage: Default::default(),
            snapshot_turn: Mutex::new(()),
            removal: Mutex::default(),
            retention,
            rdb_copy: Mutex::new(None),
            threads: Default::default(),
        })
    }

    /// Runs `work` alone with the engine, at one moment in time, and queues what it did for the log.
    #[inline]
    pub fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        self.work_with(self.lock_engine(), work)
    }

    #[inline]
    pub fn with_engine_unless_busy<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> Option<R> {
        Some(self.work_with(self.lock_engine_unless_busy()?, work))
    }

    #[inline]
    fn work_with<R>(
        &self,
        mut guard: MutexGuard<Engine>,
        work: impl FnOnce(&mut Engine) -> R,
    ) -> R {
        let engine = &mut *guard;
        let (now_ms, acknowledged) = ((self.clock)(), self.log.acknowledged());
        engine.keyspace.set_time(now_ms, true);
        let has_pending = engine.journal.logging || engine.journal.logged_end() > acknowledged;
        engine.keyspace.pending.durable = if has_pending { acknowledged } else { u64::MAX };
        // The journal also moves on outside any unit, when it marks a place for replicas.
        engine.keyspace.pending.stamp = engine.journal.offset() + 1;
        if !matches!(engine.admission, Admission::Loading) {
            engine.admission = self.admission(engine);
        }

        let result = panics::or_abort(|| work(engine));

        let (logging, end) = (engine.journal.logging, engine.journal.offset());
        engine.journal.drain(now_ms, |stamp, lineage, units| match logging {
            true => self.log.append(stamp, lineage, units),
            false => self.coverage.unlogged_end.store(end, Relaxed),
        });
        engine.journal.logging &= self.wants_log(&engine.config);
        self.coverage.is_logging.store(engine.journal.logging, Relaxed);
        let congested = engine.keyspace.capture_backlog_bytes() > MAX_CAPTURE_BYTES;
        self.note_pause(Pause::CaptureBacklog, congested);
        engine.note_release();
        if !engine.keyspace.garbage.is_empty() {
            let garbage = std::mem::take(&mut engine.keyspace.garbage);
            drop(guard);
            self.threads.collect(garbage);
        }
        result
    }
}
