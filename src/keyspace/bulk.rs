//! Builds a keyspace from keys that come in any order and in unknown numbers.
//!
//! Entries are first only sorted into their partitions. Each partition's table is then built at its
//! final size, while it fits in the processor's cache, and on any thread.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::hash::PARTITIONS;
use super::table::Table;
use super::{Contents, Entry, KeyHasher, Keyspace, PartitionLoader};

const KEYS_PER_THREAD: usize = if cfg!(test) { 2 } else { 1 << 16 };
const PREFETCH_AHEAD: usize = 16;

/// One thread's entries, on their way into a keyspace.
pub struct Staging {
    hasher: KeyHasher,
    /// By database, and then by partition once the database has a key.
    entries: Vec<Vec<Vec<Entry>>>,
}

#[derive(Debug)]
pub struct DuplicateKey(pub Vec<u8>);

impl Staging {
    pub fn new(keyspace: &Keyspace) -> Self {
        Self { hasher: keyspace.hasher.clone(), entries: Vec::new() }
    }

    /// `db` must be one of the keyspace's.
    #[inline]
    pub fn add(&mut self, db: usize, key: &[u8], contents: Contents, deadline_ms: Option<u64>) {
        if db >= self.entries.len() {
            self.entries.resize_with(db + 1, Vec::new);
        }
        let partitions = &mut self.entries[db];
        if partitions.is_empty() {
            partitions.resize_with(PARTITIONS, Vec::new);
        }
        partitions[self.hasher.hash(key).partition()].push(Entry::new(key, contents, deadline_ms));
    }
}

impl Keyspace {
    /// Takes in all that was staged for this keyspace, which must have no keys yet.
    pub fn filled_from(mut self, stagings: Vec<Staging>) -> Result<Self, DuplicateKey> {
        self.take_in(stagings, 1.0).map(|()| self)
    }

    /// Builds the tables again, with room for `growth` times their keys. Only while loading.
    pub fn reserve(&mut self, growth: f64) {
        self.rebuild(growth, |_| true);
    }

    /// Builds the tables again that are emptier than growing would leave them. Only while loading.
    pub fn shrink_to_fit(&mut self) {
        self.rebuild(1.0, |table| table.footprint.slots * 3 > table.totals().keys * 5);
    }

    fn rebuild(&mut self, growth: f64, is_chosen: impl Fn(&Table) -> bool) {
        let drain = |table: &mut Table| match is_chosen(table) {
            true => table.drain(),
            false => Vec::new(),
        };
        let entries = self.tables.iter_mut().map(drain).collect();
        let staging = Staging { hasher: self.hasher.clone(), entries };
        self.take_in(vec![staging], growth).expect("a table has no key twice");
    }

    fn take_in(&mut self, stagings: Vec<Staging>, growth: f64) -> Result<(), DuplicateKey> {
        let (mut jobs, mut keys) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for (db, partitions) in
            stagings.into_iter().flat_map(|it| it.entries.into_iter().enumerate())
        {
            for (index, entries) in partitions.into_iter().enumerate() {
                keys += entries.len();
                jobs.entry((db, index)).or_default().push(entries);
            }
        }
        let (hasher, jobs, built) = (self.hasher.clone(), Mutex::new(jobs), Mutex::new(Ok(self)));
        let build = || loop {
            let Some(((db, index), shares)) = jobs.lock().pop_first() else { return };
            let keys = (shares.iter().map(Vec::len).sum::<usize>() as f64 * growth) as usize;
            let mut loader = PartitionLoader::new(db, index, keys, hasher.clone());
            let filled = shares.into_iter().try_for_each(|entries| fill(&mut loader, entries));
            match (filled, &mut *built.lock()) {
                (Ok(()), Ok(keyspace)) => keyspace.install(loader),
                (Ok(()), Err(_)) => return,
                (Err(duplicate), built) => *built = Err(duplicate),
            }
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            (1..threads.min(keys / KEYS_PER_THREAD)).for_each(|_| drop(scope.spawn(build)));
            build();
        });
        built.into_inner().map(drop)
    }
}

fn fill(loader: &mut PartitionLoader, entries: Vec<Entry>) -> Result<(), DuplicateKey> {
    let mut entries = entries.into_iter();
    while let Some(entry) = entries.next() {
        if let Some(upcoming) = entries.as_slice().get(PREFETCH_AHEAD) {
            upcoming.prefetch();
        }
        loader.add_entry(entry).map_err(|entry| DuplicateKey(entry.key().into()))?;
    }
    Ok(())
}
