//! A Perdure data folder as a source. Reading never changes it, and is safe beside a running server.

mod remains;
mod salvage;
mod survey;

use std::path::Path;
use std::sync::atomic::AtomicU64;

pub use salvage::{LaterWrites, salvage, salvage_snapshot};
pub use survey::survey;

use super::source::Data;
use super::{Progress, TransferError, replay_config};
use crate::disk::{Disk, DiskError, ReadError, Writing};
use crate::log::{SEGMENT_PREFIX, segment_name};
use crate::snapshot::{SNAPSHOT_PREFIX, Snapshot, snapshot_name};
use crate::store::folder::{Base, CONTROL_NAME, Folder, generations};
use crate::store::recovery::{self, RecoveryError};

/// Those of a folder's files that make up a store.
fn store_files(names: &[String]) -> Vec<(String, Writing)> {
    let control = names.iter().filter(|name| *name == CONTROL_NAME);
    let mut files: Vec<_> = control.map(|name| (name.clone(), Writing::InPlace)).collect();
    let mut segments = generations(names, SEGMENT_PREFIX).into_iter().map(segment_name);
    files.extend(segments.next_back().map(|name| (name, Writing::Appending)));
    let snapshots = generations(names, SNAPSHOT_PREFIX).into_iter().map(snapshot_name);
    files.extend(segments.chain(snapshots).map(|name| (name, Writing::Finished)));
    files
}

pub fn observe(path: &Path) -> Result<Disk, DiskError> {
    Disk::observe(path, store_files)
}

/// Whether nothing was ever written here, as after an import that did not finish.
pub fn is_unused(disk: &Disk) -> bool {
    let is_unused = |folder: Folder| {
        let (names, control) = (disk.list()?, folder.control());
        let mut is_unused =
            control.snapshot == Base::EMPTY && generations(&names, SNAPSHOT_PREFIX).is_empty();
        for segment in folder.segments_after(Base::EMPTY, control.segment)? {
            is_unused &= segment.frames(None).next().is_none();
        }
        Ok(is_unused)
    };
    Folder::open(disk.clone()).and_then(is_unused).unwrap_or(false)
}

/// The data that a server would start with. `notes` gets what that server would warn of.
pub(super) fn open(
    disk: Disk,
    progress: &Progress,
    notes: &mut Vec<String>,
) -> Result<Data, TransferError> {
    let folder = Folder::open(disk)?;
    if let Ok(Some(snapshot)) = snapshot_of_everything(&folder) {
        return Ok(Data::Snapshot(snapshot));
    }
    let recovered =
        recovery::read(&folder, &replay_config(), progress).map_err(|error| match error {
            RecoveryError::Damaged(error) | RecoveryError::Newer(error) => error.into(),
            RecoveryError::Disk(error) => error.into(),
            error => TransferError::Refused(error.to_string()),
        })?;
    let damaged = recovered.damaged_snapshots.iter();
    notes.extend(damaged.map(|(_, error)| format!("{error}. Older files held all of its data.")));
    if let Some(end) = recovered.log_end.filter(|_| !recovered.torn_tail.is_empty()) {
        notes.push(format!(
            "{}: the write at byte {} is unfinished, after a crash or because the server is running. It is left out.",
            folder.disk.path(&segment_name(end.generation)).display(),
            end.byte
        ));
    }
    notes.extend(recovered.stranded_segments.iter().map(|&generation| {
        let path = folder.disk.path(&segment_name(generation));
        format!(
            "{} is left out: `appendonly` was being turned on, and no snapshot followed.",
            path.display()
        )
    }));
    Ok(Data::Loaded(Box::new(recovered.keyspace)))
}

/// The newest snapshot, if it is intact and the log holds nothing after it. It can be streamed,
/// while recovery needs all the data in memory.
fn snapshot_of_everything(folder: &Folder) -> Result<Option<Snapshot>, ReadError> {
    let (names, control) = (folder.disk.list()?, folder.control());
    if generations(&names, SNAPSHOT_PREFIX).pop() != Some(control.snapshot.generation) {
        return Ok(None);
    }
    let newest_segment = generations(&names, SEGMENT_PREFIX).pop().max(control.segment);
    for segment in folder.segments_after(control.snapshot, newest_segment)? {
        let mut frames = segment.frames(None);
        frames.by_ref().for_each(drop);
        if frames.end().offset != control.snapshot.offset || !frames.torn_tail()?.is_empty() {
            return Ok(None);
        }
    }
    let snapshot = folder.open_snapshot(control.snapshot.generation)?;
    snapshot.verify(&AtomicU64::default())?;
    Ok(Some(snapshot))
}
