//! What a start does about Redis's files in the data folder.
//!
//! | It finds | It does |
//! |---|---|
//! | An AOF that is still open for writing | Refuses |
//! | Redis's files, and nothing was ever written here | Imports them |
//! | Data of its own, and files that it imported but has not moved yet | Moves them aside |
//! | Data of its own, and any other file that it did not write last | Refuses |
//!
//! The originals are the data until the first snapshot is durable: they stay where they are, reads
//! are served, and writes wait. So a crash at any step leads to the first row or the second.

mod aof;
mod found;
mod loader;
mod rdb;

use std::path::PathBuf;

use bincode::{Decode, Encode};
use found::Found;
pub use found::Mark;
pub use loader::{LoadError, Loader, Skipped, Unloadable};

use super::folder::{Base, CONTROL_NAME};
use super::recovery::{Recovered, RecoveryError};
use super::{Pause, Store};
use crate::config::Config;
use crate::disk::{Disk, DiskError};
use crate::log::SEGMENT_PREFIX;
use crate::snapshot::SNAPSHOT_PREFIX;

/// Where data begins that did not come from the log. At 0, recovery would take the empty state for
/// a valid fallback.
pub const FIRST_OFFSET: u64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "cannot import {0}. Redis's files were left as they are. Put that right, save what is left with `perdure check FILE --repair NEW_FOLDER`, or move them out of the folder to start with no data."
    )]
    Load(#[from] LoadError),
    #[error(
        "{} is not the data that this folder holds: Perdure has its own files here, and neither wrote that one last nor is importing it. Nothing was changed. \
         To load it in place of the present data, move {CONTROL_NAME}, {SNAPSHOT_PREFIX}* and {SEGMENT_PREFIX}* out of the folder. \
         To keep the present data, move {name} out of the folder.",
        path.display()
    )]
    Foreign { path: PathBuf, name: String },
    #[error("{} holds both an RDB and an append-only file, and only `appendonly` tells which of them Redis was using. Nothing was changed. \
         Give `--appendonly yes` to load the append-only file, or move that out of the folder to load the RDB.", .0.display())]
    Ambiguous(PathBuf),
    #[error("{} is open for writing, so Redis is still running, and its later writes would be left behind. Nothing was changed. \
         Stop it with `redis-cli shutdown`, or move its data while it runs with `perdure migrate`.", .0.display())]
    InUse(PathBuf),
}

/// What the control file keeps of an import.
#[derive(Clone, Default, Encode, Decode)]
pub struct Originals {
    marks: Vec<Mark>,
    are_moved: bool,
}

impl Store {
    /// Returns whether it put Redis's data in `recovered`. That needs a snapshot before any write.
    pub(super) fn import_or_refuse(
        &self,
        recovered: &mut Recovered,
        config: &Config,
    ) -> Result<bool, RecoveryError> {
        let (disk, control) = (&self.folder.disk, self.folder.control());
        let found = Found::in_folder(disk, config)?;
        if let Some(name) = found.file_in_use(disk)? {
            return Err(ImportError::InUse(disk.path(&name)).into());
        }
        let foreign: Vec<_> = found.marks().filter(|mark| !control.rdb_copy.is(mark)).collect();
        if recovered.base == Base::EMPTY && recovered.offset == 0 && !foreign.is_empty() {
            if config.appendonly_is_implied && found.rdb.is_some() && found.marks().count() > 1 {
                return Err(ImportError::Ambiguous(disk.root().into()).into());
            }
            let loaded = Loader::new(config).load_found(
                disk,
                &found,
                (self.clock)(),
                &self.startup.progress,
            );
            recovered.keyspace = loaded.map_err(ImportError::Load)?;
            (recovered.offset, recovered.stream) =
                (FIRST_OFFSET, crate::log::StreamPlace::unrelated());
            self.folder.update_control(|control| {
                let marks = found.marks().cloned().collect();
                control.originals = Originals { marks, are_moved: false };
                control.rdb_copy.is_expected = found.rdb.is_some();
            })?;
            return Ok(true);
        }
        // An original that comes back after the data has changed is somebody's restore.
        let Originals { marks, are_moved } = control.originals;
        let is_settled = are_moved && recovered.offset != FIRST_OFFSET;
        if let Some(mark) = foreign.iter().find(|mark| is_settled || !marks.contains(mark)) {
            let (path, name) = (disk.path(&mark.name), mark.name.clone());
            return Err(ImportError::Foreign { path, name }.into());
        }
        if !foreign.is_empty() || !(are_moved || marks.is_empty() || recovered.offset == 0) {
            // From here on, the loss of the snapshot must not pass for an empty folder.
            self.folder.update_control(|control| control.snapshot = recovered.base)?;
            self.move_originals_aside(config)?;
        }
        Ok(false)
    }

    /// Lets writes in. To be called once a snapshot is durable.
    pub(super) fn finish_import(&self) -> Result<(), DiskError> {
        if self.pauses.has(Pause::Import) {
            let config = self.engine.lock().config.clone();
            self.move_originals_aside(&config)?;
            self.note_pause(Pause::Import, false);
        }
        Ok(())
    }

    /// One that has changed since it was read stays, so that the next start refuses.
    fn move_originals_aside(&self, config: &Config) -> Result<(), DiskError> {
        let (disk, originals) = (&self.folder.disk, self.folder.control().originals.marks);
        let mut are_moved = true;
        for mark @ Mark { name, .. } in Found::in_folder(disk, config)?.marks() {
            if !originals.contains(mark) {
                tracing::warn!("{name} has changed since it was imported. Is Redis still running?");
                continue;
            }
            match move_aside(disk, name, "imported") {
                Ok(aside) => tracing::info!("{name} is kept as {aside}"),
                Err(error) => {
                    tracing::warn!("The imported {name} stays where it is: {error}");
                    are_moved = false;
                }
            }
        }
        disk.sync()?;
        self.folder.update_control(|control| control.originals.are_moved = are_moved)
    }
}

/// Gives a file or folder a name that is not taken, and returns it.
pub fn move_aside(disk: &Disk, name: &str, suffix: &str) -> Result<String, DiskError> {
    let taken = disk.list()?;
    let numbered = (2..).map(|number| format!("{name}.{suffix}-{number}"));
    let mut choices = [format!("{name}.{suffix}")].into_iter().chain(numbered);
    let aside = choices.find(|choice| !taken.contains(choice)).expect("the choices never end");
    disk.rename(name, &aside).map(|()| aside)
}
