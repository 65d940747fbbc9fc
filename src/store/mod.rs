//! An engine joined to its data folder: recovery, the log, snapshots and their retention.
//!
//! Locks are taken in this order: the engine's, the saves', the log's. No file is touched while
//! any of them is held.

mod checkpoint;
mod create;
mod feed;
pub mod folder;
mod import;
mod lock;
mod rdb_copy;
mod rdb_export;
pub mod recovery;
mod replica;
mod retention;
mod saves;
mod status;
#[cfg(test)]
mod tests;
mod threads;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, OnceLock, mpsc};

pub use create::publish_first_snapshot;
pub use feed::{Feed, FeedError, TIME_MARK};
pub use import::{LoadError, Loader, Skipped, Unloadable};
use parking_lot::{Condvar, Mutex, MutexGuard};
pub use rdb_export::RdbOptions;
pub use recovery::RecoveryError;
pub use replica::SyncError;
use tokio::sync::Notify;

use crate::config::Config;
use crate::disk::Disk;
use crate::engine::{Access, Admission, Engine, Error, Journal, SaveKind};
use crate::keyspace::{Garbage, KeyHasher, Keyspace};
use crate::log::{Log, LogError, Room, Writer};

/// Past this, writers wait for a snapshot to take the copies that their writes have caused.
const MAX_CAPTURE_BYTES: usize = if cfg!(test) { 64 << 10 } else { 16 << 20 };

/// Unix time in milliseconds.
pub type Clock = Box<dyn Fn() -> u64 + Send + Sync>;

pub struct Store {
    engine: Mutex<Engine>,
    pub log: Log,
    /// Notified when more is acknowledged or congestion eases. It has room for one listener.
    pub progress: Arc<Notify>,
    folder: folder::Folder,
    clock: Clock,
    is_loaded: AtomicBool,
    pub replication: replica::Replication,
    /// Held while a snapshot is written or a full sync is put in place.
    snapshot_turn: Mutex<()>,
    loading: recovery::Progress,
    saves: Mutex<saves::Saves>,
    /// Held while older files are removed. It comes before the saves' lock.
    retention: Mutex<retention::Retention>,
    wake_saver: Condvar,
    wake_ticker: Condvar,
    /// Where the last write ends that was made while the log was off.
    unlogged_end: AtomicU64,
    is_logging: AtomicBool,
    /// Imported data has no snapshot yet.
    is_importing: AtomicBool,
    rdb_copy: Mutex<Option<rdb_copy::RdbCopy>>,
    last_save_failed: AtomicBool,
    capture_is_congested: AtomicBool,
    /// A bit for each `Pause` in force.
    pauses: AtomicU8,
    /// Clients are sending commands at more than a trickle.
    is_busy: AtomicBool,
    is_stopping: AtomicBool,
    /// A script has held the engine past `busy-reply-threshold`, and still does.
    pub has_busy_script: AtomicBool,
    /// Without a thread to send it to, garbage is dropped once the lock is released.
    collector: OnceLock<mpsc::Sender<Vec<Garbage>>>,
    /// How many values and tables that thread has yet to free.
    pub pending_garbage: Arc<AtomicU64>,
}

/// Why writes wait.
#[derive(Clone, Copy)]
pub enum Pause {
    Shutdown = 1,
    FullSync = 2,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    #[error(
        "the log has failed: {0}. No acknowledged write is lost. Check the disk, then start again."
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
            folder: folder::Folder::open(disk)?,
            saves: Mutex::new(saves::Saves::new(clock())),
            clock,
            is_loaded: false.into(),
            replication: replica::Replication::default(),
            snapshot_turn: Mutex::new(()),
            loading: recovery::Progress::default(),
            retention,
            wake_saver: Condvar::new(),
            wake_ticker: Condvar::new(),
            unlogged_end: 0.into(),
            is_logging: false.into(),
            is_importing: false.into(),
            rdb_copy: Mutex::new(None),
            last_save_failed: false.into(),
            capture_is_congested: false.into(),
            pauses: 0.into(),
            is_busy: false.into(),
            is_stopping: false.into(),
            has_busy_script: false.into(),
            collector: OnceLock::new(),
            pending_garbage: Arc::default(),
        })
    }

    /// Loads the folder's data and starts admitting commands.
    pub(crate) fn recover(&self) -> Result<Writer<'_>, StoreError> {
        let config = self.engine.lock().config.clone();
        let mut recovered = recovery::read(&self.folder, &config, &self.loading)?;
        let is_imported = self.import_or_refuse(&mut recovered, &config)?;
        recovered.tidy(&self.folder).map_err(RecoveryError::from)?;
        let mut journal =
            Journal::start(recovered.offset, recovered.stream, config.replicaof.is_some());
        journal.logging = config.appendonly;
        let mut writer = Writer::new(&self.log, &self.folder, recovered.log_end);
        if config.appendonly && !is_imported {
            writer.start(journal.next_stamp(), journal.lineage().clone())?;
        }
        self.saves.lock().last = checkpoint::Saved {
            base: recovered.base,
            file_bytes: recovered.base_bytes,
            changes: 0,
        };
        if !recovered.damaged_snapshots.is_empty() {
            self.request_save(SaveKind::Snapshot);
        }
        self.start_rdb_copy(&config).map_err(RecoveryError::from)?;
        if is_imported || self.rdb_copy_is_behind(recovered.offset) {
            if !is_imported && self.folder.disk.holds(config.dbfilename.name()).unwrap_or(false) {
                tracing::warn!(
                    "{} is older than the data, so it is not loaded, and will be refreshed. To go back to such a file, start on a folder that holds nothing else",
                    config.dbfilename.name()
                );
            }
            self.request_save(SaveKind::Rewrite);
        }
        self.with_engine(|engine| {
            self.is_importing.store(is_imported, Relaxed);
            engine.install(recovered.keyspace, journal);
            self.is_loaded.store(true, Relaxed);
        });
        self.progress.notify_one();
        Ok(writer)
    }

    pub fn is_loaded(&self) -> bool {
        self.is_loaded.load(Relaxed)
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

        let result = work(engine);

        let (logging, end) = (engine.journal.logging, engine.journal.offset());
        engine.journal.drain(now_ms, |stamp, lineage, units| match logging {
            true => self.log.append(stamp, lineage, units),
            false => self.unlogged_end.store(end, Relaxed),
        });
        engine.journal.logging &= self.wants_log(&engine.config);
        self.is_logging.store(engine.journal.logging, Relaxed);
        let congested = engine.keyspace.capture_backlog_bytes() > MAX_CAPTURE_BYTES;
        if self.capture_is_congested.load(Relaxed) != congested {
            self.capture_is_congested.store(congested, Relaxed);
            self.progress.notify_one();
        }
        if !engine.keyspace.garbage.is_empty() {
            let garbage = std::mem::take(&mut engine.keyspace.garbage);
            drop(guard);
            if let Some(collector) = self.collector.get() {
                self.pending_garbage.fetch_add(garbage.len() as u64, Relaxed);
                let _ = collector.send(garbage);
            }
        }
        result
    }

    /// Whether writers should wait before they take the lock.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.log.is_congested()
            || self.capture_is_congested.load(Relaxed)
            || self.pauses.load(Relaxed) != 0
            || self.import_holds_writes()
    }

    /// Whether a primary's stream may be applied now.
    pub fn can_follow(&self) -> bool {
        !self.is_congested()
            && (matches!(self.log.room(), Room::Plenty) || !self.is_logging.load(Relaxed))
    }

    /// While writes are paused, a snapshot holds all there is.
    pub fn pause(&self, pause: Pause, paused: bool) {
        // Whoever holds the lock now may have been admitted already.
        self.with_engine(|_| {
            if paused {
                self.pauses.fetch_or(pause as u8, Relaxed)
            } else {
                self.pauses.fetch_and(!(pause as u8), Relaxed)
            }
        });
        self.progress.notify_one();
    }

    #[inline]
    fn admission(&self, engine: &Engine) -> Admission {
        let (config, logging) = (&engine.config, engine.journal.logging);
        let refuse = |allowed, what: &str, reason: String| {
            let text = format!(
                "MISCONF Errors writing {what}: {reason}. Writes are refused until that passes."
            );
            Admission::UpTo(allowed, Error::formatted(text))
        };
        if let Some(admission) = self.admission_by_role(engine) {
            return admission;
        }
        match self.pauses.load(Relaxed) {
            0 => {}
            only if only == Pause::FullSync as u8 => {
                return Admission::UpTo(Access::Read, Error::LOADING);
            }
            _ => {
                return Admission::UpTo(
                    Access::Read,
                    Error::new("ERR the server is shutting down"),
                );
            }
        }
        if self.is_importing.load(Relaxed) {
            return self.admission_while_importing();
        }
        match self.log.room() {
            Room::None(reason) if logging => refuse(Access::Read, "to the log", reason),
            Room::OnlyDeletes(reason) if logging => refuse(Access::Delete, "to the log", reason),
            _ => match self.save_refusal(config) {
                Some(reason) => refuse(Access::Read, "a snapshot", reason),
                None => Admission::All,
            },
        }
    }
}
