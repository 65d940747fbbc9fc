//! Notices that a file which recovery needs was removed under the running server.
//!
//! Writes to a removed log still succeed, and would be acknowledged though no start could find them.

use std::io;

use super::folder::CONTROL_NAME;
use super::{Pause, Store};
use crate::disk::DiskError;
use crate::log::segment_name;
use crate::snapshot::snapshot_name;

impl Store {
    /// Refuses or admits writes by what it finds, and returns the reason for refusing them.
    pub fn check_for_removals(&self) -> Option<String> {
        // Without a log, no write is promised to be on disk, and the next save shows any trouble.
        let is_promised = self.is_loaded() && self.log_has_base();
        let missing = is_promised.then(|| self.first_missing_file().ok()?).flatten();
        let reason = missing.map(|name| {
            format!(
                "{} is gone, so a restart would lose data. Put it back, or copy the data out with \
                 `perdure convert redis://HOST:PORT NEW_FOLDER`",
                self.folder.disk.path(&name).display()
            )
        });
        let previous = std::mem::replace(&mut *self.removal.lock(), reason.clone());
        if let (None, Some(reason)) = (previous, &reason) {
            tracing::error!("{reason}");
        }
        self.note_pause(Pause::MissingFile, reason.is_some());
        reason
    }

    fn first_missing_file(&self) -> Result<Option<String>, DiskError> {
        // Retention removes nothing meanwhile, and the listing comes last, so it lacks no new file.
        let retention = self.retention.lock();
        let (base, newest) = (self.saves.lock().last.base, self.folder.control().segment);
        let mut names = match self.folder.disk.list() {
            Err(error) if error.source.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names?,
        };
        names.sort_unstable();
        let segments = retention.segments_after(base).chain(newest);
        let segments = segments.filter(|&generation| base.logged || generation > base.generation);
        let snapshot = (base.generation > 0).then(|| snapshot_name(base.generation));
        let mut needed =
            [CONTROL_NAME.into()].into_iter().chain(snapshot).chain(segments.map(segment_name));
        Ok(needed.find(|name| names.binary_search(name).is_err()))
    }
}
