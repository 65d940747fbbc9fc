//! Checks a snapshot and loads it, one partition to a thread.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{BLOCK_HEADER_BYTES, Footer, Header, Run, Summary, block_checksum};
use crate::disk::{Mapped, ReadError, envelope};
use crate::keyspace::{
    Contents, KeyHasher, Keyspace, PARTITIONS, PartitionLoader, RECORD_HAS_DEADLINE,
    RECORD_IS_PAGED, RECORD_KIND,
};
use crate::value::{Kind, Malformed, Parts, ValueRef, varint};

/// LZ4 cannot expand its input by more than this, which bounds what a file can make us allocate.
const MAX_EXPANSION: usize = 255;
const TRUNCATED: Malformed = Malformed("a record is cut short");

pub struct Snapshot {
    pub summary: Summary,
    pub(super) runs: Vec<Run>,
    pub file: Mapped,
}

/// One key.
pub struct Record<'a> {
    pub key: &'a [u8],
    pub contents: Contents<'a>,
    pub deadline_ms: Option<u64>,
}

/// The keys of one run from its first damage on.
pub struct LostKeys {
    pub db: usize,
    pub keys: u64,
    pub cause: ReadError,
}

impl Record<'_> {
    pub fn value(&self) -> ValueRef<'_> {
        match &self.contents {
            Contents::Packed(kind, bytes) => ValueRef::Packed(*kind, bytes),
            Contents::Paged(paged) => ValueRef::Paged(paged),
        }
    }
}

impl Snapshot {
    /// Whether a file that begins with these bytes is meant as a snapshot.
    pub fn is_announced_by(start: &[u8]) -> bool {
        start.starts_with(&<Header as envelope::Metadata>::MAGIC)
    }

    pub fn open(file: Mapped) -> Result<Self, ReadError> {
        envelope::open::<Header>(file.read(0, 64)?).map_err(|unreadable| {
            ReadError::in_envelope(&file.path, 0, "the header", unreadable)
        })?;
        Self::open_by_footer(file)
    }

    /// For saving a file whose header is damaged, which holds nothing that the footer does not.
    pub fn open_by_footer(file: Mapped) -> Result<Self, ReadError> {
        let pointer_at = file.len().saturating_sub(8);
        let footer_at = file.read(pointer_at, 8)?.try_into().map_or(0, u64::from_le_bytes) as usize;
        let Footer { summary, runs } =
            envelope::open(file.read(footer_at, usize::MAX)?).map_err(|unreadable| {
                ReadError::in_envelope(
                    &file.path,
                    footer_at.min(pointer_at),
                    "the footer",
                    unreadable,
                )
            })?;
        let keys = runs.iter().fold(0u64, |keys, run| keys.saturating_add(run.keys));
        let mut blocks: Vec<_> = runs.iter().flat_map(|run| &run.blocks).collect();
        blocks.sort_unstable();
        if keys > (file.len() * MAX_EXPANSION / 3) as u64
            || runs.iter().any(|run| usize::from(run.partition) >= PARTITIONS)
            || blocks.windows(2).any(|pair| pair[0] == pair[1])
        {
            return Err(ReadError::damaged(&file.path, footer_at, "the index is impossible"));
        }
        Ok(Self { summary, runs, file })
    }

    /// Lets the file, which is `draft`, be published with another summary after the one it has.
    pub fn into_writer(self, draft: crate::disk::Draft) -> super::SnapshotWriter {
        super::SnapshotWriter::resume(draft, self.file.len() as u64, self.runs)
    }

    pub fn file_bytes(&self) -> u64 {
        self.file.len() as u64
    }

    /// How many databases a keyspace needs to hold this.
    pub fn databases(&self) -> usize {
        self.runs.iter().map(|run| run.db as usize + 1).max().unwrap_or(0)
    }

    /// Adds the bytes of the file that it has read to `progress`.
    pub fn load(&self, databases: usize, progress: &AtomicU64) -> Result<Keyspace, ReadError> {
        assert!(databases >= self.databases(), "the caller checks this");
        let mut keyspace = Keyspace::new(databases, KeyHasher::new(self.summary.partition_seed));
        keyspace.set_libraries(self.summary.libraries.clone());
        let (hasher, keyspace) = (keyspace.hasher().clone(), Mutex::new(keyspace));
        self.load_partitions(&hasher, progress, |loaded| keyspace.lock().install(loaded))?;
        Ok(keyspace.into_inner())
    }

    /// Fails exactly where `load` would, but holds only one partition to a thread.
    pub fn verify(&self, progress: &AtomicU64) -> Result<(), ReadError> {
        self.load_partitions(&KeyHasher::new(self.summary.partition_seed), progress, drop)
    }

    fn load_partitions(
        &self,
        hasher: &KeyHasher,
        progress: &AtomicU64,
        take: impl Fn(PartitionLoader) + Sync,
    ) -> Result<(), ReadError> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for run in &self.runs {
            partitions.entry((run.db as usize, usize::from(run.partition))).or_default().push(run);
        }
        let threads =
            std::thread::available_parallelism().map_or(1, usize::from).min(self.file.len() >> 20);
        let work = Mutex::new((partitions, Ok(())));
        let load_partitions = || {
            let mut reader = RunReader::new(self, progress);
            loop {
                let Some(((db, partition), runs)) = work.lock().0.pop_first() else { return };
                let keys = runs.iter().map(|run| run.keys as usize).sum();
                let mut loader = PartitionLoader::new(db, partition, keys, hasher.clone());
                let mut add =
                    |record: Record| loader.add(record.key, record.contents, record.deadline_ms);
                match runs.into_iter().try_for_each(|run| reader.read(run, &mut add)) {
                    Ok(()) => take(loader),
                    Err(error) => return *work.lock() = (BTreeMap::new(), Err(error)),
                }
            }
        };
        std::thread::scope(|scope| {
            (1..threads).for_each(|_| drop(scope.spawn(load_partitions)));
            load_partitions();
        });
        work.into_inner().1
    }

    /// Hands `visit` each key with its database, lowest database first, holding one block and one
    /// value at a time. Adds the bytes of the file that it has read to `progress`.
    pub fn for_each<E: From<ReadError>>(
        &self,
        progress: &AtomicU64,
        mut visit: impl FnMut(usize, Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut runs: Vec<_> = self.runs.iter().collect();
        runs.sort_by_key(|run| (run.db, run.blocks.first()));
        let (mut reader, mut stop) = (RunReader::new(self, progress), None);
        for run in runs {
            let read = reader.read(run, &mut |record| {
                visit(run.db as usize, record).map_err(|error| (stop = Some(error), TRUNCATED).1)
            });
            read.map_err(|damage| stop.take().unwrap_or_else(|| damage.into()))?;
        }
        Ok(())
    }

    /// Checks every block and record, and hands `visit` the keys in no order. Returns their number.
    pub fn visit_in_parallel(
        &self,
        progress: &AtomicU64,
        visit: impl Fn(Record) + Sync,
    ) -> Result<u64, ReadError> {
        let runs = Mutex::new(self.runs.iter());
        let work = || {
            let (mut reader, mut add) = (RunReader::new(self, progress), |record: Record| {
                visit(record);
                Ok(())
            });
            std::iter::from_fn(|| runs.lock().next()).try_for_each(|run| reader.read(run, &mut add))
        };
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            threads.into_iter().try_for_each(|it| it.join().expect("it does not panic"))
        })?;
        Ok(self.runs.iter().map(|run| run.keys).sum())
    }

    /// Hands `visit` every key that can be read, and tells of each run that is damaged.
    pub fn salvage(
        &self,
        progress: &AtomicU64,
        mut visit: impl FnMut(usize, Record),
    ) -> Vec<LostKeys> {
        let salvage_run = |run: &Run| {
            let (db, mut keys) = (run.db as usize, run.keys);
            let read = RunReader::new(self, progress).read(run, &mut |record| {
                keys -= 1;
                visit(db, record);
                Ok(())
            });
            read.err().map(|cause| LostKeys { db, keys, cause })
        };
        self.runs.iter().filter_map(salvage_run).collect()
    }
}

/// Reads the records of a run, block by block.
struct RunReader<'a> {
    snapshot: &'a Snapshot,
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
    fn new(snapshot: &'a Snapshot, progress: &'a AtomicU64) -> Self {
        let (buffer, unread) = (Vec::new(), 0..0);
        Self {
            snapshot,
            progress,
            blocks: &[],
            block_at: 0,
            buffer,
            unread,
            parts_ended: true,
            failure: None,
        }
    }

    fn read(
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
        let file = &self.snapshot.file;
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

    fn damaged(&self, problem: impl std::fmt::Display) -> ReadError {
        ReadError::damaged(&self.snapshot.file.path, self.block_at, problem)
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
