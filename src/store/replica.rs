//! What replication asks of the store: taking a full sync, or going on without one.
//!
//! The old data stays, in memory and on disk, until the new is whole, checked and durable.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::checkpoint::Saved;
use super::create::write_keyspace;
use super::folder::Base;
use super::import::{Loader, Unloadable};
use super::{Pause, Store};
use crate::config::{Address, Config};
use crate::disk::{DiskError, ReadError};
use crate::engine::Engine;
use crate::interop::RdbReader;
use crate::keyspace::Keyspace;
use crate::log::{HistoryId, Lineage, LogError, Position, Registry, StreamPlace};
use crate::snapshot::{Snapshot, SnapshotWriter, Summary};

/// While this file exists, the primary is known to have lost its data, whatever it holds by now.
const REFUSAL_NAME: &str = "primary-refused";
/// While this file exists, the server has not followed any primary since it was promoted.
const PROMOTION_NAME: &str = "promoted";
/// A Redis that comes back with less than one in this many of our keys has lost its data.
const MAX_SHRINKAGE: usize = 10;

/// What the server's replication tasks tell the store.
pub struct Replication {
    /// Replicas need a log, even with `appendonly no`.
    pub needs_log: AtomicBool,
    /// The log is kept from this replication offset on.
    pub log_floor: AtomicU64,
    pub good_replicas: AtomicUsize,
    pub link_is_up: AtomicBool,
}

impl Default for Replication {
    fn default() -> Self {
        Self {
            needs_log: false.into(),
            log_floor: u64::MAX.into(),
            good_replicas: 0.into(),
            link_is_up: false.into(),
        }
    }
}

/// A primary's data, loaded and written but not yet in use.
pub struct FullSync {
    keyspace: Keyspace,
    file: SnapshotWriter,
    place: StreamPlace,
}

#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error("the snapshot did not arrive whole: {0}")]
    Transfer(#[from] io::Error),
    #[error("the snapshot cannot be loaded: {0}")]
    Unloadable(#[from] Unloadable),
    #[error("the snapshot cannot be loaded: {0}")]
    Unreadable(#[from] ReadError),
    #[error("the snapshot is not at the position that the primary announced")]
    WrongPosition,
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(
        "the primary has come back without its data, and would wipe this replica's. Start it on its real folder, or promote this server with REPLICAOF NO ONE. To follow it anyway, send REPLICAOF again"
    )]
    PrimaryLostData,
    #[error(
        "this server was promoted, and a full sync would replace the writes that it has taken since. If it is still the primary, send REPLICAOF NO ONE and remove `replicaof` from its settings. If the other server has taken over, send REPLICAOF again"
    )]
    WasPromoted,
    #[error("this server no longer follows that primary")]
    Cancelled,
}

impl Store {
    /// Reads a snapshot of ours or an RDB, which is at `position`, to its end.
    pub fn receive_full_sync(
        &self,
        mut input: impl Read,
        position: Position,
    ) -> Result<FullSync, SyncError> {
        let config = self.engine.lock().config.clone();
        let mut magic = [0; 8];
        input.read_exact(&mut magic)?;
        let input = magic.chain(input);
        if Snapshot::is_announced_by(&magic) {
            self.receive_snapshot(input, position, &config)
        } else {
            self.receive_rdb(input, position, &config)
        }
    }

    /// Puts the new data in the place of the old. Unless `may_wipe`, it must look like the same data.
    pub fn adopt(
        &self,
        sync: FullSync,
        primary: &Address,
        may_wipe: bool,
    ) -> Result<(), SyncError> {
        let no_snapshot_runs = self.snapshot_turn.lock();
        self.pause(Pause::FullSync, true);
        let outcome = self.adopt_paused(sync, primary, may_wipe);
        self.with_engine(|engine| engine.role_is_held = false);
        self.pause(Pause::FullSync, false);
        self.with_engine(|engine| engine.settle_role());
        if let Err(error @ SyncError::PrimaryLostData) = &outcome
            && let Err(failure) =
                self.folder.disk.publish(REFUSAL_NAME, format!("{primary}: {error}\n").as_bytes())
        {
            self.stop_if_final(&failure);
            tracing::warn!("A restart will not remember this refusal: {failure}");
        }
        outcome?;
        self.note_following();
        let saved = self.saves.lock().last;
        self.refresh_rdb_copy(saved);
        self.drop_older_files(false);
        drop(no_snapshot_runs);
        Ok(())
    }

    fn adopt_paused(
        &self,
        sync: FullSync,
        primary: &Address,
        may_wipe: bool,
    ) -> Result<(), SyncError> {
        let was_refused = self.folder.disk.holds(REFUSAL_NAME)?;
        let was_promoted = self.folder.disk.holds(PROMOTION_NAME)?;
        let (offset, logged_end) = self.with_engine(|engine| {
            if engine.config.replicaof.as_ref() != Some(primary) || !engine.journal.is_replica() {
                return Err(SyncError::Cancelled);
            }
            if !may_wipe && was_promoted && sync.may_lack_own_writes(engine.journal.lineage()) {
                return Err(SyncError::WasPromoted);
            }
            if !may_wipe && sync.would_wipe(engine, was_refused) {
                return Err(SyncError::PrimaryLostData);
            }
            engine.role_is_held = true;
            // The gap in the offsets tells recovery that no older log leads to this snapshot.
            Ok((engine.journal.offset() + 1, engine.journal.logged_end()))
        })?;
        self.log.wait_until_written(logged_end)?;
        self.log.sync()?;
        let FullSync { keyspace, file, place, .. } = sync;
        let base = Base { generation: self.folder.next_generation(), offset, logged: false };
        let summary = Summary::of(
            &keyspace,
            self.folder.folder_id(),
            base.generation,
            offset,
            place.clone(),
            (self.clock)(),
        );
        // Once the file has its name a restart would load it, so memory must follow or the server stop.
        let file_bytes = file.publish(summary).inspect_err(|error| self.stop_if_final(error))?;
        self.folder
            .update_control(|control| control.snapshot = base)
            .inspect_err(|error| self.log.fail(error))?;
        self.with_engine(|engine| {
            engine.adopt(keyspace, offset, place, self.wants_log(&engine.config));
            let mut saves = self.saves.lock();
            saves.last_ms = engine.keyspace.now_ms();
            saves.last = Saved { base, file_bytes, changes: engine.keyspace.stats.changes };
        });
        Ok(())
    }

    fn receive_snapshot(
        &self,
        mut input: impl Read,
        position: Position,
        config: &Config,
    ) -> Result<FullSync, SyncError> {
        let draft = self.folder.disk.draft()?;
        let mut out = io::BufWriter::with_capacity(1 << 20, draft.file.appender());
        io::copy(&mut input, &mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        let snapshot = Snapshot::open(draft.map()?)?;
        let place = snapshot.summary.stream.clone();
        if (Position { history: place.lineage.id, repl_offset: place.repl_offset }) != position {
            return Err(SyncError::WrongPosition);
        }
        if snapshot.databases() > config.databases {
            return Err(Unloadable::Database(snapshot.databases() - 1).into());
        }
        let keyspace = snapshot.load(config.databases, &AtomicU64::default())?;
        Ok(FullSync { keyspace, file: snapshot.into_writer(draft), place })
    }

    fn receive_rdb(
        &self,
        mut input: impl Read,
        position: Position,
        config: &Config,
    ) -> Result<FullSync, SyncError> {
        let mut reader = RdbReader::new(&mut input, &config.encodings).map_err(Unloadable::Read)?;
        let (mut keyspace, db) =
            (Loader::new(config).load_rdb(&mut reader, 0)?, reader.stream_db());
        io::copy(&mut input, &mut io::sink())?;
        let file = write_keyspace(&self.folder.disk, &mut keyspace)?;
        let place = StreamPlace {
            lineage: Lineage::root(position.history),
            repl_offset: position.repl_offset,
            db,
        };
        Ok(FullSync { keyspace, file, place })
    }

    /// The primary goes on from the position that was `offered`, in the history `id`.
    pub fn continue_as(
        &self,
        id: HistoryId,
        offered: Position,
        primary: &Address,
    ) -> Result<(), SyncError> {
        self.with_engine(|engine| {
            if !engine.follows(primary) || engine.journal.position() != offered {
                return Err(SyncError::Cancelled);
            }
            if offered.history != id {
                engine.journal.branch(id);
            }
            Ok(())
        })?;
        self.note_following();
        Ok(())
    }

    /// Keeps a `replicaof` that is left in the settings from undoing a promotion at the next start.
    pub fn note_promotion(&self) {
        let text = b"This server was a replica, and has been promoted.\n";
        if let Err(failure) = self.folder.disk.publish(PROMOTION_NAME, text) {
            self.stop_if_final(&failure);
            tracing::warn!("A restart will not remember this promotion: {failure}");
        }
    }

    /// If this fails, a later primary is refused that need not be, which loses nothing.
    fn note_following(&self) {
        let _ = self.folder.disk.remove(REFUSAL_NAME);
        // It may have been promoted again during the sync.
        if self.with_engine(|engine| engine.config.replicaof.is_some()) {
            let _ = self.folder.disk.remove(PROMOTION_NAME);
        }
    }
}

impl FullSync {
    /// Without writes, `own` is still the history that was followed: a Redis's, which has no
    /// ancestors, or one that the primary knows. It also knows ours if it took over from us.
    fn may_lack_own_writes(&self, own: &Lineage) -> bool {
        !own.ancestors.is_empty() && !self.place.lineage.ids().any(|id| id == own.id)
    }

    fn would_wipe(&self, engine: &Engine, was_refused: bool) -> bool {
        let count = |keyspace: &Keyspace| keyspace.totals().map(|it| it.keys).sum::<usize>();
        let (offered_keys, own_keys) = (count(&self.keyspace), count(&engine.keyspace));
        let (StreamPlace { lineage, repl_offset, .. }, journal) = (&self.place, &engine.journal);
        let is_other_data = if offered_keys == 0 {
            // Only a primary that had all our writes can have deleted them.
            !lineage.continues(journal.position(), *repl_offset)
        } else {
            // A history without ancestors is a Redis's, which starts a new one at every restart.
            let may_be_restart = lineage.ancestors.is_empty()
                && !was_refused
                && offered_keys * MAX_SHRINKAGE >= own_keys;
            !may_be_restart && !lineage.is_related_to(journal.lineage())
        };
        is_other_data && own_keys > 0
    }
}
