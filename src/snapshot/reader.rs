//! Checks a snapshot and loads it, one partition to a thread.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::run_reader::{RunReader, TRUNCATED};
use super::{Footer, Header, Run, Summary};
use crate::disk::lz4::MAX_EXPANSION;
use crate::disk::{Mapped, ReadError, envelope};
use crate::keyspace::{Contents, KeyHasher, Keyspace, PARTITIONS, PartitionLoader};
use crate::value::ValueRef;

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
        Ok(Self { summary, runs, file: file.copied_if_small() })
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
            let mut reader = RunReader::new(&self.file, progress);
            loop {
                let Some(((db, partition), runs)) = work.lock().0.pop_first() else { return };
                let keys = runs.iter().map(|run| run.keys as usize).sum();
                let mut loader = PartitionLoader::new(db, partition, keys, hasher.clone());
                let mut add =
                    |record: Record| loader.add(record.key, record.contents, record.deadline_ms);
                let read = runs.into_iter().try_for_each(|run| reader.read(run, &mut add));
                match read.and_then(|()| loader.finish().map_err(|it| reader.damaged(it))) {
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
        let (mut reader, mut stop) = (RunReader::new(&self.file, progress), None);
        for run in runs {
            let read = reader.read(run, &mut |record| {
                visit(run.db as usize, record).map_err(|error| (stop = Some(error), TRUNCATED).1)
            });
            read.map_err(|damage| stop.take().unwrap_or_else(|| damage.into()))?;
            self.file.unload();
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
            let (mut reader, mut add) = (RunReader::new(&self.file, progress), |record: Record| {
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
            let read = RunReader::new(&self.file, progress).read(run, &mut |record| {
                keys -= 1;
                visit(db, record);
                Ok(())
            });
            read.err().map(|cause| LostKeys { db, keys, cause })
        };
        self.runs.iter().filter_map(salvage_run).collect()
    }
}
