//! Makes snapshots of data that did not come from the folder's own log.

use super::folder::{Base, Folder};
use super::import::FIRST_OFFSET;
use crate::disk::{Disk, DiskError};
use crate::keyspace::{KeyHasher, Keyspace, Libraries};
use crate::log::{Registry, StreamPlace};
use crate::snapshot::{Compressor, SnapshotWriter, Summary};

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
        stream: StreamPlace::unrelated(),
        local_deadlines: Default::default(),
        offset: base.offset,
        time_ms: now_ms,
        logged: base.logged,
        partition_seed: hasher.partition_seed(),
        libraries,
    })?;
    folder.update_control(|control| control.snapshot = base).map(|()| base.generation)
}

/// Writes the keys of a keyspace that no engine is using.
pub fn write_keyspace(disk: &Disk, keyspace: &mut Keyspace) -> Result<SnapshotWriter, DiskError> {
    let (writer, mut compressor, mut buffer) =
        (SnapshotWriter::create(disk)?, Compressor::default(), Vec::new());
    keyspace.start_capture();
    while let Some(mut piece) = keyspace.next_piece(buffer) {
        writer.write(&mut piece, &mut compressor)?;
        buffer = piece.records;
    }
    Ok(writer)
}
