//! Takes a store from answering `-LOADING` to serving the folder's data.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::checkpoint::Saved;
use super::recovery::{self, Progress, RecoveryError};
use super::{Pause, Store, StoreError};
use crate::engine::{Journal, SaveKind};
use crate::log::Writer;

#[derive(Default)]
pub struct Startup {
    pub progress: Progress,
    is_over: AtomicBool,
}

impl Store {
    pub fn is_loaded(&self) -> bool {
        self.startup.is_over.load(Relaxed)
    }

    /// Loads the folder's data and starts admitting commands.
    pub(crate) fn recover(&self) -> Result<Writer<'_>, StoreError> {
        let config = self.engine.lock().config.clone();
        let mut recovered = recovery::read(&self.folder, &config, &self.startup.progress)?;
        let is_imported = self.import_or_refuse(&mut recovered, &config)?;
        recovered.tidy(&self.folder).map_err(RecoveryError::from)?;
        let mut journal =
            Journal::start(recovered.offset, recovered.stream, config.replicaof.is_some());
        journal.logging = config.appendonly;
        let mut writer = Writer::new(&self.log, &self.folder, recovered.log_end);
        if config.appendonly && !is_imported {
            writer.start(journal.next_stamp(), journal.lineage().clone())?;
        }
        self.saves.lock().last =
            Saved { base: recovered.base, file_bytes: recovered.base_bytes, changes: 0 };
        if !recovered.damaged_snapshots.is_empty() {
            self.request_save(SaveKind::Snapshot);
        }
        self.start_rdb_copy(&config).map_err(RecoveryError::from)?;
        if is_imported || self.rdb_copy_is_behind(recovered.offset) {
            let name = config.dbfilename.name();
            if !is_imported && self.folder.disk.holds(name).unwrap_or(false) {
                tracing::warn!(
                    "{name} is older than the data, so it is not loaded, and will be refreshed. To go back to its moment, run `perdure restore FOLDER NEW_FOLDER --at {}`",
                    self.last_save_ms()
                );
            }
            self.request_save(SaveKind::Rewrite);
        }
        self.with_engine(|engine| {
            self.note_pause(Pause::Import, is_imported);
            engine.install(recovered.keyspace, journal);
            self.startup.is_over.store(true, Relaxed);
        });
        self.progress.notify_one();
        Ok(writer)
    }
}
