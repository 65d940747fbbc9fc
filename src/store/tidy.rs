//! Makes the folder agree with what recovery has read. A crash at any step leaves the same data.

use super::folder::Folder;
use super::recovery::Recovered;
use crate::disk::{DRAFT_PREFIX, Disk, DiskError};
use crate::log::{SPARE_NAME, segment_name};
use crate::snapshot::snapshot_name;

impl Recovered {
    /// Removes what was unfinished and sets aside what was not used, saying so.
    pub(super) fn tidy(&self, folder: &Folder) -> Result<(), DiskError> {
        let (disk, names) = (&folder.disk, folder.disk.list()?);
        let is_unfinished = |name: &&String| name.starts_with(DRAFT_PREFIX) || *name == SPARE_NAME;
        names.iter().filter(is_unfinished).try_for_each(|name| disk.remove(name))?;
        self.keep_torn_tail(disk)?;
        if self.damaged_snapshots.is_empty() && self.stranded_segments.is_empty() {
            return self.record_base(folder);
        }
        folder.update_control(|control| {
            control.snapshot = self.base;
            control.segment = self.last_segment;
        })?;
        self.set_unused_aside(disk, &names)
    }

    /// A crash can come between a snapshot and its record. Its data is about to be served, so from
    /// now on its removal must show.
    fn record_base(&self, folder: &Folder) -> Result<(), DiskError> {
        if folder.control().snapshot == self.base {
            return Ok(());
        }
        match folder.update_control(|control| control.snapshot = self.base) {
            Err(error) if error.is_full() => Ok(()),
            recorded => recorded,
        }
    }

    fn keep_torn_tail(&self, disk: &Disk) -> Result<(), DiskError> {
        let Some(end) = self.log_end.filter(|_| !self.torn_tail.is_empty()) else { return Ok(()) };
        let name = segment_name(end.generation);
        let aside = format!("{name}.torn-at-{}", end.byte);
        let kept = match disk.publish(&aside, &self.torn_tail) {
            Err(error) if error.is_full() => name.clone(),
            published => published.map(|_| aside)?,
        };
        let (path, bytes, at) = (disk.path(&name), self.torn_tail.len(), end.byte);
        tracing::warn!(
            "{}: a crash cut a write short. Its {bytes} bytes from byte {at} are left out, and kept in {kept}",
            path.display()
        );
        Ok(())
    }

    fn set_unused_aside(&self, disk: &Disk, names: &[String]) -> Result<(), DiskError> {
        for (generation, error) in &self.damaged_snapshots {
            tracing::warn!("{error}. All data was recovered from older files");
            let name = snapshot_name(*generation);
            if names.contains(&name) {
                disk.rename(&name, &format!("{name}.damaged"))?;
            }
        }
        for name in self.stranded_segments.iter().rev().copied().map(segment_name) {
            tracing::warn!(
                "{name} is set aside: the server stopped while `appendonly` was being turned on"
            );
            disk.rename(&name, &format!("{name}.stranded"))?;
            // Each must be gone before the one that it names as its predecessor.
            disk.sync()?;
        }
        disk.sync()
    }
}
