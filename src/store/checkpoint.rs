//! Writes one snapshot while commands go on, and drops the files that it makes needless.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Store;
use super::folder::{Base, generations};
use crate::disk::{DiskError, ReadError};
use crate::log::{LogError, Registry, SEGMENT_PREFIX, segment_name};
use crate::snapshot::{Compressor, SNAPSHOT_PREFIX, SnapshotWriter, Summary, snapshot_name};

pub struct Checkpoint<'a> {
    store: &'a Store,
    writer: SnapshotWriter,
    summary: Summary,
    changes: u64,
    /// The log must be synced through here before the snapshot is published.
    pub logged_end: u64,
    is_abandoned: AtomicBool,
    failure: Mutex<Option<DiskError>>,
}

/// A published snapshot.
#[derive(Clone, Copy)]
pub struct Saved {
    pub base: Base,
    pub file_bytes: u64,
    /// How many of the changes since the start it holds.
    pub changes: u64,
}

/// One thread's buffers.
#[derive(Default)]
pub struct Worker {
    records: Vec<u8>,
    compressor: Compressor,
}

impl<'a> Checkpoint<'a> {
    /// Fixes the snapshot's position. `step` must then be called until it returns false.
    pub fn begin(store: &'a Store) -> Result<Self, DiskError> {
        let writer = SnapshotWriter::create(&store.folder.disk)?;
        Ok(store.with_engine(|engine| {
            engine.keyspace.start_capture();
            // A log that was off starts again here, where this snapshot will give it a base.
            engine.journal.logging = store.wants_log(&engine.config);
            let (keyspace, journal, folder) =
                (&engine.keyspace, &mut engine.journal, &store.folder);
            let summary = Summary::of(
                keyspace,
                folder.folder_id(),
                folder.next_generation(),
                journal.offset(),
                journal.place(),
                keyspace.now_ms(),
            );
            if store.replication.needs_log.load(Relaxed) {
                // A replica's feed starts in a segment of this history, so there must be one.
                journal.mark();
            }
            let (changes, logged_end) =
                (engine.keyspace.stats.changes, engine.journal.logged_end());
            Self {
                store,
                writer,
                summary,
                changes,
                logged_end,
                is_abandoned: false.into(),
                failure: Mutex::new(None),
            }
        }))
    }

    /// Captures and writes one piece. Returns false when there are no more.
    pub fn step(&self, worker: &mut Worker) -> bool {
        let buffer = std::mem::take(&mut worker.records);
        let Some(mut piece) = self.store.with_engine(|engine| engine.keyspace.next_piece(buffer))
        else {
            return false;
        };
        if !self.is_abandoned.load(Relaxed)
            && let Err(error) = self.writer.write(&mut piece, &mut worker.compressor)
        {
            self.failure.lock().get_or_insert(error);
            self.abandon();
        }
        worker.records = piece.records;
        true
    }

    /// The remaining steps write nothing, and `finish` fails.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    /// Publishes the snapshot. The log must have been written through `logged_end`.
    pub fn finish(mut self) -> Result<Saved, LogError> {
        if self.is_abandoned.into_inner() {
            return Err(self
                .failure
                .into_inner()
                .map_or(LogError::Stopped("it was cancelled".into()), LogError::Disk));
        }
        let Store { log, folder, .. } = self.store;
        log.sync()?;
        let Summary { generation, offset, .. } = self.summary;
        let base = Base {
            generation,
            offset,
            logged: log.synced().is_some_and(|end| end.offset >= offset),
        };
        self.summary.logged = base.logged;
        let published = self.writer.publish(self.summary).and_then(|file_bytes| {
            folder.update_control(|control| control.snapshot = base)?;
            Ok(Saved { base, file_bytes, changes: self.changes })
        });
        Ok(published.inspect_err(|error| self.store.stop_if_final(error))?)
    }
}

impl Store {
    /// Removes what recovery would not need even if it had to fall back on `kept`.
    pub(super) fn drop_files_before(&self, kept: Base) -> Result<(), ReadError> {
        let disk = &self.folder.disk;
        let needed = self.folder.segments_after(kept, self.folder.control().segment)?;
        let first_needed =
            needed.first().map_or(kept.generation, |segment| segment.header.generation);
        drop(needed);
        let first_needed = self.first_for_replicas(first_needed);
        let names = disk.list()?;
        for (prefix, first_kept, name) in [
            (SNAPSHOT_PREFIX, kept.generation, snapshot_name as fn(u64) -> String),
            (SEGMENT_PREFIX, first_needed, segment_name),
        ] {
            let older = generations(&names, prefix)
                .into_iter()
                .take_while(|&generation| generation < first_kept);
            older.into_iter().try_for_each(|generation| disk.remove(&name(generation)))?;
        }
        Ok(())
    }
}
