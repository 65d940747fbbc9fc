//! Reads the records of a snapshot's run, block by block, and checks each.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{BLOCK_HEADER_BYTES, Record, Run, block_checksum};
use crate::disk::lz4::MAX_EXPANSION;
use crate::disk::{Mapped, ReadError};
use crate::keyspace::{Contents, RECORD_HAS_DEADLINE, RECORD_IS_PAGED, RECORD_KIND};
use crate::value::{Kind, Malformed, Parts, ValueRef, varint};

pub const TRUNCATED: Malformed = Malformed("a record is cut short");

pub struct RunReader<'a> {
    file: &'a Mapped,
    progress: &'a AtomicU64,
    blocks: &'a [u64],
    block_at: usize,
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// The last part of the paged value being read has been handed out.
    parts_ended: bool,
    /// What lies behind the `Malformed` that a data type was given.
    failure: Option<ReadError>,
}

impl<'a> RunReader<'a> {
    pub fn new(file: &'a Mapped, progress: &'a AtomicU64) -> Self {
        let (buffer, unread) = (Vec::new(), 0..0);
        Self {
            file,
            progress,
            blocks: &[],
            block_at: 0,
            buffer,
            unread,
            parts_ended: true,
            failure: None,
        }
    }

    pub(super) fn read(
        &mut self,
        run: &'a Run,
        add: &mut impl FnMut(Record) -> Result<(), Malformed>,
    ) -> Result<(), ReadError> {
        self.blocks = &run.blocks;
        let mut outcome = (0..run.keys).try_for_each(|_| self.read_record(add));
        if outcome.is_ok() && !(self.unread.is_empty() && self.blocks.is_empty()) {
            outcome = Err(Malformed("a run holds more than its index says"));
        }
        outcome.map_err(|problem| self.failure.take().unwrap_or_else(|| self.damaged(problem)))
    }

    #[inline]
    fn read_record(
        &mut self,
        add: &mut impl FnMut(Record) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.fill()?;
        let mut input = &self.buffer[self.unread.clone()];
        let flags = *input.split_off_first().ok_or(TRUNCATED)?;
        let kind = Kind::from_code(flags & RECORD_KIND)
            .filter(|_| flags & !(RECORD_KIND | RECORD_HAS_DEADLINE | RECORD_IS_PAGED) == 0)
            .ok_or(Malformed("a record has an unknown type"))?;
        let mut deadline_ms = None;
        if flags & RECORD_HAS_DEADLINE != 0 {
            let (deadline, rest) = input.split_first_chunk().ok_or(TRUNCATED)?;
            (deadline_ms, input) = (Some(u64::from_le_bytes(*deadline).min(i64::MAX as u64)), rest);
        }
        let mut take = || {
            varint::take_bytes(&mut input)
                .filter(|bytes| u32::try_from(bytes.len()).is_ok())
                .ok_or(TRUNCATED)
        };
        let key = take()?;
        const VACANT: Malformed = Malformed("a collection is empty");
        if flags & RECORD_IS_PAGED == 0 {
            let bytes = take()?;
            self.unread.start = self.unread.end - input.len();
            kind.check_packed(bytes)?;
            if ValueRef::Packed(kind, bytes).is_vacant() {
                return Err(VACANT);
            }
            return add(Record { key, contents: Contents::Packed(kind, bytes), deadline_ms });
        }
        let key = key.to_vec();
        (self.unread.start, self.parts_ended) = (self.unread.end - input.len(), false);
        let paged = kind.read_parts(self)?;
        if self.next_part()?.is_some() {
            return Err(Malformed("a value has parts to spare"));
        }
        if ValueRef::Paged(&paged).is_vacant() {
            return Err(VACANT);
        }
        add(Record { key: &key, contents: Contents::Paged(paged), deadline_ms })
    }

    /// Moves to the next block if this one is used up.
    #[inline]
    fn fill(&mut self) -> Result<(), Malformed> {
        if self.unread.is_empty() {
            self.block_at = *self.blocks.split_off_first().ok_or(TRUNCATED)? as usize;
            self.read_block().map_err(|error| (self.failure = Some(error), TRUNCATED).1)?;
        }
        Ok(())
    }

    fn read_block(&mut self) -> Result<(), ReadError> {
        let file = self.file;
        let &[checksum, raw, stored, _, _] =
            file.read(self.block_at, BLOCK_HEADER_BYTES)?.as_chunks().0
        else {
            return Err(self.damaged("a block lies outside the file"));
        };
        let (raw, stored) = (u64::from_le_bytes(raw) as usize, u64::from_le_bytes(stored) as usize);
        let block = file.read(self.block_at, BLOCK_HEADER_BYTES.saturating_add(stored))?;
        let body = &block[BLOCK_HEADER_BYTES..];
        if block_checksum(self.block_at as u64, &block[8..]) != checksum
            || raw > body.len() * MAX_EXPANSION
        {
            return Err(self.damaged("a block fails its checksum"));
        }
        self.buffer.resize(self.buffer.len().max(raw), 0);
        if lz4_flex::block::decompress_into(body, &mut self.buffer[..raw]).ok() != Some(raw) {
            return Err(self.damaged("a block does not decompress"));
        }
        self.unread = 0..raw;
        self.progress.fetch_add(block.len() as u64, Relaxed);
        Ok(())
    }

    pub(super) fn damaged(&self, problem: impl std::fmt::Display) -> ReadError {
        ReadError::damaged(&self.file.path, self.block_at, problem)
    }
}

impl Parts for RunReader<'_> {
    fn next_part(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if self.parts_ended {
            return Ok(None);
        }
        self.fill()?;
        let mut input = &self.buffer[self.unread.clone()];
        let part = varint::take_bytes(&mut input).ok_or(TRUNCATED)?;
        (self.unread.start, self.parts_ended) = (self.unread.end - input.len(), part.is_empty());
        Ok(Some(part).filter(|part| !part.is_empty()))
    }
}
