//! Works out the index of a snapshot that has lost its footer, from the headers of its blocks.

use std::collections::BTreeMap;

use super::{BLOCK_HEADER_BYTES, Footer, Header, Run, Snapshot, Summary, block_checksum};
use crate::disk::envelope::{self, Metadata};
use crate::disk::{Mapped, ReadError};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::log::StreamPlace;

impl Snapshot {
    /// The result is good only for `salvage`: all that the footer alone held is lost. It comes with
    /// the byte at which the blocks broke off, unless they reach the footer.
    pub fn reindex(file: Mapped) -> Result<(Self, Option<usize>), ReadError> {
        let (mut runs, mut at) = (BTreeMap::new(), envelope::seal(&Header).len());
        while let &[checksum, _, stored, [r0, r1, r2, r3, db @ ..], keys] =
            file.read(at, BLOCK_HEADER_BYTES)?.as_chunks::<8>().0
        {
            let block = file
                .read(at, BLOCK_HEADER_BYTES.saturating_add(u64::from_le_bytes(stored) as usize))?;
            if block_checksum(at as u64, &block[8..]) != checksum {
                break;
            }
            let run = Run {
                db: u32::from_le_bytes(db),
                partition: 0,
                keys: u64::from_le_bytes(keys),
                blocks: Vec::new(),
            };
            runs.entry([r0, r1, r2, r3]).or_insert(run).blocks.push(at as u64);
            at += block.len();
        }
        let breaks_off = file.read(at, Footer::MAGIC.len())? != Footer::MAGIC;
        let summary = Summary::of(
            &Keyspace::new(0, KeyHasher::new(0)),
            [0; 16],
            0,
            0,
            StreamPlace::unrelated(),
            0,
        );
        Ok((Self { summary, runs: runs.into_values().collect(), file }, breaks_off.then_some(at)))
    }
}
