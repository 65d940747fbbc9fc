//! Copies the keyspace as it stood at one moment, in short slices, while writes go on.
//!
//! - Starting flips each table's epoch. An entry of the old epoch has not been copied yet, and is
//!   copied by the walk or just before its first change, whichever comes first.
//! - Captures never overlap, and each one walks to the end even if its output is thrown away:
//!   an entry left in the old epoch would look copied to the next.

use super::Keyspace;
use super::entry::Entry;
use super::hash::PARTITIONS;
use super::table::Table;
use crate::value::{Paged, ValueRef, varint};

/// Bounds the time that one slice holds the engine's lock.
const PIECE_BYTES: usize = if cfg!(test) { 100 } else { 128 << 10 };

/// In a record's first byte, beside the kind.
pub const RECORD_HAS_DEADLINE: u8 = 1 << 4;
pub const RECORD_IS_PAGED: u8 = 1 << 5;
pub const RECORD_KIND: u8 = 0b1111;

/// Some keys of one partition of one database.
#[derive(Default)]
pub struct Piece {
    pub db: usize,
    pub partition: usize,
    pub keys: u64,
    /// Whole records of packed values, as the snapshot stores them.
    pub records: Vec<u8>,
    /// The head of a record, and the value whose parts follow it.
    pub paged: Vec<(Vec<u8>, Paged)>,
    /// A rough measure of the work of sharing `paged`.
    paged_weight: usize,
}

pub struct TableCapture {
    /// The number the table had at the start.
    db: usize,
    pieces: Vec<Piece>,
    held_bytes: usize,
    next_partition: usize,
    next_segment: usize,
}

#[derive(Default)]
pub(super) struct Capture {
    /// Flushed tables that the walk has not finished.
    pub flushed: Vec<Table>,
}

impl Piece {
    pub fn new(db: usize, partition: usize) -> Self {
        Self { db, partition, ..Self::default() }
    }

    /// Adds a key from outside any keyspace, and returns how much memory that holds on to.
    pub fn push(&mut self, key: &[u8], value: ValueRef<'_>, deadline_ms: Option<u64>) -> usize {
        let before = self.weight();
        self.add(key, value, deadline_ms);
        let own_bytes = if let ValueRef::Paged(paged) = value { paged.heap_bytes() } else { 0 };
        self.weight() - before + own_bytes
    }

    #[inline]
    fn add(&mut self, key: &[u8], value: ValueRef<'_>, deadline_ms: Option<u64>) {
        self.keys += 1;
        match value {
            ValueRef::Packed(kind, bytes) => {
                put_head(&mut self.records, kind as u8, key, deadline_ms);
                varint::put_bytes(&mut self.records, bytes);
            }
            ValueRef::Paged(paged) => {
                let mut head = Vec::new();
                put_head(&mut head, paged.kind() as u8 | RECORD_IS_PAGED, key, deadline_ms);
                self.paged_weight += head.len() + paged.heap_bytes().min(PIECE_BYTES) / 4;
                self.paged.push((head, paged.clone()));
            }
        }
    }

    fn weight(&self) -> usize {
        self.records.len() + self.paged_weight
    }
}

impl TableCapture {
    #[inline]
    pub fn copy(&mut self, partition: usize, entry: &mut Entry) {
        entry.set_epoch(!entry.epoch());
        let piece = &mut self.pieces[partition];
        let before = piece.weight();
        piece.add(entry.key(), entry.value(), entry.deadline_ms());
        self.held_bytes += piece.weight() - before;
    }

    fn is_full(&self, partition: usize) -> bool {
        self.pieces[partition].weight() >= PIECE_BYTES
    }

    fn take(&mut self, partition: usize) -> Piece {
        let piece = std::mem::take(&mut self.pieces[partition]);
        self.held_bytes -= piece.weight();
        Piece { db: self.db, partition, ..piece }
    }
}

#[inline]
fn put_head(out: &mut Vec<u8>, flags: u8, key: &[u8], deadline_ms: Option<u64>) {
    match deadline_ms {
        Some(deadline_ms) => {
            out.push(flags | RECORD_HAS_DEADLINE);
            out.extend_from_slice(&deadline_ms.to_le_bytes());
        }
        None => out.push(flags),
    }
    varint::put_bytes(out, key);
}

impl Table {
    /// A piece that writes have filled ahead of the walk.
    fn take_full_piece(&mut self) -> Option<Piece> {
        let capture = self.capture.as_mut()?;
        let partition = (0..PARTITIONS).find(|&partition| capture.is_full(partition))?;
        Some(capture.take(partition))
    }

    /// Walks until a piece is full or a partition ends. The piece may be empty.
    fn walk(&mut self, mut buffer: Vec<u8>) -> Option<Piece> {
        let capture = self.capture.as_mut()?;
        let (partition, epoch) = (capture.next_partition, self.epoch);
        buffer.clear();
        buffer.reserve(PIECE_BYTES + PIECE_BYTES / 8);
        buffer.extend_from_slice(&capture.pieces[partition].records);
        capture.pieces[partition].records = buffer;
        while let Some(segment) = self.partitions[partition].segments.get_mut(capture.next_segment)
        {
            let copy = |entry: &mut Entry| {
                capture.copy(partition, entry);
                !capture.is_full(partition)
            };
            if !segment.visit(|entry| entry.epoch() != epoch, copy) {
                return Some(capture.take(partition));
            }
            capture.next_segment += 1;
        }
        let piece = capture.take(partition);
        (capture.next_partition, capture.next_segment) = (partition + 1, 0);
        if capture.next_partition == PARTITIONS {
            self.capture = None;
        }
        Some(piece)
    }
}

impl Keyspace {
    /// The caller must then call `next_piece` until it returns `None`.
    pub fn start_capture(&mut self) {
        assert!(self.capture.replace(Capture::default()).is_none(), "captures never overlap");
        for (db, table) in self.tables.iter_mut().enumerate() {
            if table.totals().keys > 0 {
                table.epoch = !table.epoch;
                let pieces = (0..PARTITIONS).map(|_| Piece::default()).collect();
                let capture =
                    TableCapture { db, pieces, held_bytes: 0, next_partition: 0, next_segment: 0 };
                table.capture = Some(Box::new(capture));
            }
        }
    }

    /// `buffer` is the `records` of an earlier piece, to be used again.
    pub fn next_piece(&mut self, buffer: Vec<u8>) -> Option<Piece> {
        let flushed = &mut self.capture.as_mut()?.flushed;
        if let Some(done) = flushed.pop_if(|table| table.capture.is_none()) {
            self.garbage.push(Box::new(done));
        }
        let tables = flushed.iter_mut().rev().chain(&mut self.tables);
        let mut unfinished: Vec<_> = tables.filter(|table| table.capture.is_some()).collect();
        let full = unfinished.iter_mut().find_map(|table| table.take_full_piece());
        let piece = full.or_else(|| unfinished.first_mut()?.walk(buffer));
        if piece.is_none() {
            self.garbage.push(Box::new(self.capture.take()));
        }
        piece
    }

    /// The memory that copies made ahead of the walk take up.
    #[inline]
    pub fn capture_backlog_bytes(&self) -> usize {
        let Some(capture) = &self.capture else { return 0 };
        let tables = capture.flushed.iter().chain(&self.tables);
        tables.filter_map(|table| Some(table.capture.as_ref()?.held_bytes)).sum()
    }
}
