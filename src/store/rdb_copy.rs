//! Keeps a real RDB beside the snapshots, for those who copy `dump.rdb` after BGSAVE.
//!
//! - It is made from each published snapshot, so it costs the engine nothing.
//! - LASTSAVE and INFO describe it, not the snapshot, and one that is kept up no more is renamed.
//! - The control file knows it before it has its name, so no crash makes it look foreign.
//! - A file that somebody else put there is never overwritten.

use std::error::Error;

use bincode::{Decode, Encode};

use super::checkpoint::Saved;
use super::import::{Mark, move_aside};
use super::{RdbOptions, Store};
use crate::config::{Config, RdbName};
use crate::disk::DiskError;
use crate::engine::SaveKind;
use crate::interop::Needs;

/// What the control file keeps of the RDB.
#[derive(Clone, Default, Encode, Decode)]
pub struct WrittenRdb {
    /// The folder came with an RDB, so somebody may rely on there being one.
    pub is_expected: bool,
    /// The file that was written last, and its successor while that is being published.
    marks: Vec<Mark>,
    offset: u64,
    time_ms: u64,
}

/// The RDB as it now stands.
#[derive(Clone)]
pub struct RdbCopy {
    name: String,
    offset: u64,
    pub time_ms: u64,
    /// How many of the changes since the start it holds.
    pub changes: u64,
    /// Why the last refresh failed.
    pub failure: Option<String>,
}

impl WrittenRdb {
    pub fn is(&self, mark: &Mark) -> bool {
        self.marks.contains(mark)
    }
}

impl Store {
    pub(super) fn start_rdb_copy(&self, config: &Config) -> Result<(), DiskError> {
        let (disk, written) = (&self.folder.disk, self.folder.control().rdb_copy);
        let is_wanted = match config.dbfilename {
            RdbName::Unset => written.is_expected,
            RdbName::Given(_) => true,
            RdbName::Never => false,
        };
        let (name, mut offset, mut time_ms) = (config.dbfilename.name(), 0, (self.clock)());
        for mark in &written.marks {
            if Mark::find(disk, &mark.name)?.as_ref() != Some(mark) {
                continue;
            }
            if is_wanted && mark.name == name {
                (offset, time_ms) = (written.offset, written.time_ms);
            } else {
                let aside = move_aside(disk, &mark.name, "stale")?;
                disk.sync()?;
                tracing::warn!("{} is refreshed no more, so it is now called {aside}", mark.name);
            }
        }
        *self.rdb_copy.lock() = is_wanted.then(|| RdbCopy {
            name: name.into(),
            offset,
            time_ms,
            changes: 0,
            failure: None,
        });
        Ok(())
    }

    pub(super) fn rdb_copy_is_behind(&self, offset: u64) -> bool {
        self.rdb_copy.lock().as_ref().is_some_and(|copy| copy.offset != offset)
    }

    pub fn rdb_copy_failure(&self) -> Option<String> {
        self.rdb_copy.lock().as_ref()?.failure.clone()
    }

    /// A failure is reported, but stops no writes: the snapshot is safe.
    pub(super) fn refresh_rdb_copy(&self, saved: Saved) {
        let Some(mut copy) = self.rdb_copy.lock().clone() else { return };
        let outcome = self.publish_rdb(&copy.name, saved);
        copy.failure = outcome.err().map(|error| {
            error.downcast_ref().inspect(|error| self.stop_if_final(error));
            format!("the snapshot was saved, but {} was not refreshed: {error}", copy.name)
        });
        match &copy.failure {
            Some(failure) => tracing::warn!("{failure}"),
            None => {
                (copy.offset, copy.changes) = (saved.base.offset, saved.changes);
                // Whoever sent BGSAVE during a rewrite must not take this file for theirs.
                let saves = self.saves.lock();
                if saves.running.has(SaveKind::Snapshot) || !saves.requested.has(SaveKind::Snapshot)
                {
                    copy.time_ms = (self.clock)();
                }
            }
        }
        *self.rdb_copy.lock() = Some(copy);
    }

    fn publish_rdb(&self, name: &str, saved: Saved) -> Result<(), Box<dyn Error>> {
        let (folder, disk) = (&self.folder, &self.folder.disk);
        let snapshot = folder.open_snapshot(saved.base.generation)?;
        let family = self.engine.lock().config.dialect;
        let dialect = Box::new(move |needs: Needs| needs.widest(family));
        let draft = self.draft_rdb(
            &snapshot,
            &RdbOptions { dialect, keys: true, functions: true, for_replica: false },
        )?;
        let (new, old) = (Mark::of_file(disk, draft.name(), name)?, Mark::find(disk, name)?);
        let is_ours = old.as_ref().is_none_or(|old| folder.control().rdb_copy.is(old));
        if is_ours {
            draft.sync()?;
            folder.update_control(|control| {
                control.rdb_copy.marks = old.iter().chain([&new]).cloned().collect()
            })?;
        }
        // Somebody may have copied a file there during those syncs.
        if !is_ours || Mark::find(disk, name)? != old {
            return Err(
                "the file there is not Perdure's; move it away, or restart to learn how to load it"
                    .into(),
            );
        }
        draft.publish(name)?;
        let (offset, time_ms) = (saved.base.offset, snapshot.summary.time_ms);
        Ok(folder.update_control(|control| {
            control.rdb_copy = WrittenRdb { marks: vec![new], offset, time_ms, ..control.rdb_copy };
        })?)
    }
}
