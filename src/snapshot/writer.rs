//! Compresses captured pieces into a file. Any number of threads may do so at once.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{BLOCK_HEADER_BYTES, Footer, Header, Run, Summary, block_checksum, snapshot_name};
use crate::disk::{Disk, DiskError, Draft, envelope};
use crate::keyspace::Piece;
use crate::value::varint;

const BLOCK_BYTES: usize = if cfg!(test) { 200 } else { 256 << 10 };
/// The disk is kept busy in steps of this size, so that the last sync is short and the log's
/// syncs never queue behind much.
const WRITEBACK_BYTES: u64 = 2 << 20;

pub struct SnapshotWriter {
    draft: Draft,
    index: Mutex<Index>,
    last_run: AtomicU32,
}

struct Index {
    len: u64,
    writeback_at: u64,
    runs: Vec<Run>,
}

/// One thread's buffers.
#[derive(Default)]
pub struct Compressor {
    block: Vec<u8>,
}

impl SnapshotWriter {
    pub fn create(disk: &Disk) -> Result<Self, DiskError> {
        let (draft, header) = (disk.draft()?, envelope::seal(&Header));
        draft.file.write_at(&header, 0)?;
        Ok(Self::resume(draft, header.len() as u64, Vec::new()))
    }

    pub(super) fn resume(draft: Draft, len: u64, runs: Vec<Run>) -> Self {
        Self { draft, last_run: 0.into(), index: Mutex::new(Index { len, writeback_at: 0, runs }) }
    }

    /// Leaves the piece's buffer empty, for use in another.
    pub fn write(&self, piece: &mut Piece, compressor: &mut Compressor) -> Result<(), DiskError> {
        if piece.keys == 0 {
            return Ok(());
        }
        // Each block says which run it is of, so that a repair can do without the index.
        let number = self.last_run.fetch_add(1, Relaxed);
        let label = [u64::from(number) | (piece.db as u64) << 32, piece.keys].map(u64::to_le_bytes);
        let mut blocks = Ok(Vec::new());
        let mut end_block = |records: &mut Vec<u8>| {
            if let Ok(starts) = &mut blocks {
                match self.write_block(records, label, compressor) {
                    Ok(at) => starts.push(at),
                    Err(error) => blocks = Err(error),
                }
            }
            records.clear();
        };
        let records = &mut piece.records;
        for (head, value) in piece.paged.drain(..) {
            records.extend_from_slice(&head);
            value.write_parts(&mut |part| {
                // An empty part would read as the end of the value.
                assert!(!part.is_empty(), "a data type wrote an empty part");
                varint::put_bytes(records, part);
                if records.len() >= BLOCK_BYTES {
                    end_block(records);
                }
            });
            records.push(0);
        }
        end_block(records);
        let run = Run {
            db: piece.db as u32,
            partition: piece.partition as u8,
            keys: piece.keys,
            blocks: blocks?,
        };
        self.index.lock().runs.push(run);
        Ok(())
    }

    /// Gives the file its name, durably, and returns its size.
    pub fn publish(self, summary: Summary) -> Result<u64, DiskError> {
        let (Index { len, runs, .. }, name) =
            (self.index.into_inner(), snapshot_name(summary.generation));
        let mut footer = envelope::seal(&Footer { summary, runs });
        footer.extend(len.to_le_bytes());
        self.draft.file.write_at(&footer, len)?;
        self.draft.publish(&name)?;
        Ok(len + footer.len() as u64)
    }

    fn write_block(
        &self,
        records: &[u8],
        label: [[u8; 8]; 2],
        compressor: &mut Compressor,
    ) -> Result<u64, DiskError> {
        let block = &mut compressor.block;
        let most = BLOCK_HEADER_BYTES + lz4_flex::block::get_maximum_output_size(records.len());
        block.resize(block.len().max(most), 0);
        let stored = lz4_flex::block::compress_into(records, &mut block[BLOCK_HEADER_BYTES..]);
        let stored = stored.expect("the buffer has the largest size that can be needed");
        let block = &mut block[..BLOCK_HEADER_BYTES + stored];
        block[8..16].copy_from_slice(&(records.len() as u64).to_le_bytes());
        block[16..24].copy_from_slice(&(stored as u64).to_le_bytes());
        block[24..BLOCK_HEADER_BYTES].copy_from_slice(label.as_flattened());

        let mut index = self.index.lock();
        let at = index.len;
        index.len += block.len() as u64;
        // This stays a step behind, where other threads have finished their blocks.
        let writeback_at = index.writeback_at;
        let writeback_due = at >= writeback_at + 2 * WRITEBACK_BYTES;
        if writeback_due {
            index.writeback_at += WRITEBACK_BYTES;
        }
        drop(index);

        let checksum = block_checksum(at, &block[8..]);
        block[..8].copy_from_slice(&checksum);
        self.draft.file.write_at(block, at)?;
        if writeback_due {
            self.draft.file.handle.start_writeback(writeback_at, WRITEBACK_BYTES);
        }
        Ok(at)
    }
}
