//! Gives a new data folder its data, from outside any server.

use super::folder::{Base, Folder};
use super::import::FIRST_OFFSET;
use crate::disk::DiskError;
use crate::keyspace::{KeyHasher, Libraries};
use crate::log::{Lineage, Registry};
use crate::snapshot::{SnapshotWriter, Summary};

/// Makes the keys that `writer` was given, partitioned by `hasher`, the data of an empty folder as
/// of `now_ms`. All of it is durable on return. Returns the snapshot's generation.
pub fn publish_first_snapshot(
    folder: &Folder,
    writer: SnapshotWriter,
    hasher: &KeyHasher,
    libraries: Libraries,
    now_ms: u64,
) -> Result<u64, DiskError> {
    let base = Base { generation: folder.next_generation(), offset: FIRST_OFFSET, logged: false };
    writer.publish(Summary {
        folder: folder.folder_id(),
        generation: base.generation,
        lineage: Lineage::branch(None, base.offset),
        offset: base.offset,
        time_ms: now_ms,
        logged: base.logged,
        partition_seed: hasher.partition_seed(),
        libraries,
    })?;
    folder.update_control(|control| control.snapshot = base).map(|()| base.generation)
}
