//! Notices that a file which recovery needs was removed or replaced under the running server.
//!
//! Writes to a removed log still succeed, and would be acknowledged though no start could find them.

use std::io;
use std::path::PathBuf;

use super::{Pause, Store};
use crate::disk::{DiskError, File};
use crate::log::segment_name;
use crate::snapshot::snapshot_name;

impl Store {
    /// Refuses or admits writes by what it finds, and returns the reason for refusing them.
    pub fn check_for_removals(&self) -> Option<String> {
        // Without a log, no write is promised to be on disk, and the next save shows any trouble.
        let is_promised = self.is_loaded() && self.log_has_base();
        let Ok(missing) = is_promised.then(|| self.first_missing_file()).transpose() else {
            return self.removal.lock().clone();
        };
        let reason = missing.flatten().map(|path| {
            format!(
                "{} was removed or replaced, so a restart would lose data. Send SAVE, and if that \
                 does not help, copy the data out with `perdure convert redis://HOST:PORT NEW_FOLDER`",
                path.display()
            )
        });
        let previous = std::mem::replace(&mut *self.removal.lock(), reason.clone());
        if let (None, Some(reason)) = (previous, &reason) {
            tracing::error!("{reason}");
        }
        self.note_pause(Pause::MissingFile, reason.is_some());
        reason
    }

    fn first_missing_file(&self) -> Result<Option<PathBuf>, DiskError> {
        // Retention removes nothing meanwhile, and the listing comes last, so it lacks no new file.
        let retention = self.retention.lock();
        let base = self.saves.lock().last.base;
        let is_needed = |generation: &u64| base.logged || *generation > base.generation;
        let tail = self.log.tail_file().filter(|(_, generation)| is_needed(generation));
        let open_files = [Some(self.folder.control_file()), tail.map(|(file, _)| file)];
        if let Some(path) = open_files.iter().flatten().find_map(File::displaced_from) {
            return Ok(Some(path));
        }
        let mut names = match self.folder.disk.list() {
            Err(error) if error.source.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names?,
        };
        names.sort_unstable();
        let segments = retention.segments_after(base).filter(is_needed);
        let snapshot = (base.generation > 0).then(|| snapshot_name(base.generation));
        let mut needed = snapshot.into_iter().chain(segments.map(segment_name));
        let missing = needed.find(|name| names.binary_search(name).is_err());
        Ok(missing.map(|name| self.folder.disk.path(&name)))
    }
}
