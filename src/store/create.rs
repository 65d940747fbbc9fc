//! Makes a data folder out of data that is in memory.

use super::folder::{Base, Folder};
use super::import::FIRST_OFFSET;
use crate::disk::{Disk, ReadError};
use crate::keyspace::Keyspace;
use crate::log::{Lineage, Registry};
use crate::snapshot::{Compressor, SnapshotWriter, Summary};

/// Writes `keyspace`, as of `now_ms`, into an empty folder. All of it is durable on return.
pub fn create_folder(disk: Disk, keyspace: &mut Keyspace, now_ms: u64) -> Result<(), ReadError> {
    let folder = Folder::open(disk)?;
    let writer = SnapshotWriter::create(&folder.disk)?;
    let (mut buffer, mut compressor, mut written) = (Vec::new(), Compressor::default(), Ok(()));
    keyspace.start_capture();
    while let Some(mut piece) = keyspace.next_piece(buffer) {
        written = written.and_then(|()| writer.write(&mut piece, &mut compressor));
        buffer = piece.records;
    }
    written?;
    let base = Base { generation: folder.next_generation(), offset: FIRST_OFFSET, logged: false };
    writer.publish(Summary {
        folder: folder.folder_id(),
        generation: base.generation,
        lineage: Lineage::branch(None, base.offset),
        offset: base.offset,
        time_ms: now_ms,
        logged: base.logged,
        partition_seed: keyspace.hasher().partition_seed(),
        libraries: keyspace.libraries().clone(),
    })?;
    Ok(folder.update_control(|control| control.snapshot = base)?)
}
