//! Writes one snapshot while commands go on.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Store;
use super::folder::Base;
use crate::disk::DiskError;
use crate::log::{LogError, Registry};
use crate::snapshot::{Compressor, SnapshotWriter, Summary};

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
            if store.save_ends_segment(&engine.config) {
                store.log.end_segment();
                engine.journal.mark();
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
