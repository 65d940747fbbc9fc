//! The databases: keys, values and deadlines.
//!
//! - Reads hide what has expired and change nothing; `expiry` deletes it afterwards.
//! - Every write goes through `write`, which does capture, WATCH, wake-ups and accounting.
//! - Time is passed in, and stands still for a command or a transaction.

mod ahead;
mod bulk;
mod capture;
mod changes;
mod compaction;
mod entry;
mod eviction;
mod expiry;
mod hash;
mod interest;
mod libraries;
mod load;
mod local;
mod partition;
mod pending;
mod segment;
mod table;
mod usage;
mod write;

use std::cell::{Cell, RefCell};

pub use ahead::MAX_PREFETCHED_KEYS;
pub use bulk::Staging;
pub use capture::{Piece, RECORD_HAS_DEADLINE, RECORD_IS_PAGED, RECORD_KIND};
pub use changes::{Change, Event};
pub use compaction::Compaction;
pub use entry::{Contents, Entry};
pub use expiry::{Expired, Sweep};
pub use hash::{KeyHasher, PARTITIONS};
pub use libraries::{Libraries, LibraryError};
pub use load::PartitionLoader;
pub use local::LocalDeadlines;
pub use partition::Totals;
pub use write::{Edit, Expiry, Item};

use self::hash::KeyHash;
use crate::value::{Layout, View};

#[cfg(test)]
thread_local! {
    /// Removes the copy before a write, to show that the simulation notices.
    pub static SKIPS_CAPTURE: Cell<bool> = const { Cell::new(false) };
}

/// The key holds a value of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// Something large, to be dropped off the serving path.
pub type Garbage = Box<dyn Send>;

pub struct Keyspace {
    /// Reaches the highest database that was used, since a tool allows for 65,536 of them.
    tables: Vec<table::Table>,
    databases: usize,
    libraries: Libraries,
    selected: usize,
    hasher: KeyHasher,
    hints: ahead::Hints,
    now_ms: u64,
    expiry_ms: u64,
    capture: Option<capture::Capture>,
    sweep: expiry::SweepCursor,
    hand: eviction::Hand,
    /// Keys in which a read met something expired.
    due: RefCell<Vec<(usize, Box<[u8]>)>>,
    /// Holds a packed value while it is edited.
    scratch: Vec<u8>,
    /// Deletions for time or for memory, which the engine has yet to log.
    pub expired: Vec<Expired>,
    pub garbage: Vec<Garbage>,
    pub pending: pending::Pending,
    pub changes: changes::Changes,
    pub interests: interest::Interests,
    pub local: local::Local,
    pub usage: usage::Usage,
    pub stats: Stats,
}

#[derive(Clone, Default)]
pub struct Stats {
    /// Changes that commands made, which leaves out expiry.
    pub changes: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
    pub hits: Cell<u64>,
    pub misses: Cell<u64>,
    /// As in Redis, the lookups of write commands are neither hits nor misses.
    pub counts_lookups: bool,
}

impl Keyspace {
    pub fn new(databases: usize, hasher: KeyHasher) -> Self {
        Self {
            tables: vec![table::Table::default()],
            databases,
            libraries: Libraries::default(),
            selected: 0,
            hasher,
            hints: ahead::Hints::default(),
            now_ms: 0,
            expiry_ms: 0,
            capture: None,
            sweep: expiry::SweepCursor::default(),
            hand: eviction::Hand::default(),
            usage: usage::Usage::default(),
            due: RefCell::default(),
            scratch: Vec::new(),
            expired: Vec::new(),
            garbage: Vec::new(),
            pending: pending::Pending::default(),
            changes: changes::Changes::default(),
            interests: interest::Interests::default(),
            local: local::Local::default(),
            stats: Stats::default(),
        }
    }

    pub fn databases(&self) -> usize {
        self.databases
    }

    /// Makes sure that `db` has a table.
    #[inline]
    fn reach(&mut self, db: usize) {
        if db >= self.tables.len() {
            self.add_tables(db + 1);
        }
    }

    #[cold]
    fn add_tables(&mut self, count: usize) {
        self.tables.resize_with(count.min(self.databases), Default::default);
    }

    pub fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    /// Picks the database that the other methods work on. `db` must be below `databases`.
    #[inline]
    pub fn select(&mut self, db: usize) {
        self.reach(db);
        self.selected = db;
    }

    #[inline]
    pub fn selected(&self) -> usize {
        self.selected
    }

    /// With `expires` false every key and field counts as live, as replay needs.
    pub fn set_time(&mut self, now_ms: u64, expires: bool) {
        self.now_ms = now_ms;
        self.expiry_ms = if expires { now_ms } else { 0 };
    }

    /// In replay, the time at which the command first ran.
    #[inline]
    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    /// Whatever has a deadline before this is expired. It is 0 in replay.
    #[inline]
    pub fn expiry_ms(&self) -> u64 {
        self.expiry_ms
    }

    /// Whether giving a key or field this deadline deletes it at once. Never so in replay.
    #[inline]
    pub fn is_past(&self, deadline_ms: u64) -> bool {
        self.expiry_ms > 0 && deadline_ms <= self.expiry_ms
    }

    /// The key's entry, of any type, unless it is missing or expired.
    #[inline]
    pub fn lookup(&self, key: &[u8]) -> Option<&Entry> {
        self.read(key, !self.usage.ignores_reads)
    }

    /// Like `lookup`, for a question about the key that is no use of its value.
    #[inline]
    pub fn peek(&self, key: &[u8]) -> Option<&Entry> {
        self.read(key, false)
    }

    #[inline]
    fn read(&self, key: &[u8], is_use: bool) -> Option<&Entry> {
        let found = self.find(key);
        self.pending.read(found.map_or_else(KeyHash::tag, |(_, entry)| entry.tag()));
        let found = found.ok().filter(|(_, entry)| self.is_visible(entry));
        if let Some((place, _)) = found.filter(|_| is_use) {
            self.note_use(self.table().segment_at(place), place.slot);
        }
        let entry = found.map(|(_, entry)| entry);
        let counter = if entry.is_some() { &self.stats.hits } else { &self.stats.misses };
        counter.set(counter.get() + u64::from(self.stats.counts_lookups));
        if entry.is_none() && self.stats.counts_lookups {
            self.report(key, Event::Missed);
        }
        entry
    }

    #[inline]
    pub fn get<L: Layout>(&self, key: &[u8]) -> Result<Option<View<'_, L>>, WrongType> {
        self.lookup(key).map(|entry| entry.value().view().ok_or(WrongType)).transpose()
    }

    /// How many elements the key holds, by `count`, which may have to walk a packed value.
    #[inline]
    pub fn count_elements<L: Layout>(
        &self,
        key: &[u8],
        count: impl FnOnce(View<'_, L>) -> usize,
    ) -> Result<usize, WrongType> {
        let Some(entry) = self.lookup(key) else { return Ok(0) };
        let view = entry.value().view().ok_or(WrongType)?;
        // With elements that expire, the count changes though the value does not.
        Ok(match entry.is_timed() && entry.value().next_deadline_ms().is_some() {
            true => count(view),
            false => entry.remembered_count(|| count(view)),
        })
    }

    /// Counts keys that have expired but are not deleted yet, as Redis does.
    pub fn len(&self) -> usize {
        self.pending.read_everything();
        self.table().totals().keys
    }

    /// Visits the live ones among about `count` keys, and returns the next cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(&'a Entry)) -> u64 {
        self.scan_where(cursor, count, |_| true, visit)
    }

    /// Like `scan`, and quicker over the keys whose names are not wanted.
    pub fn scan_where<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        is_wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&'a Entry),
    ) -> u64 {
        self.pending.read_everything();
        self.table().scan(cursor, count, |entry| {
            if is_wanted(entry.key()) && self.is_visible(entry) {
                visit(entry);
            }
        })
    }

    pub fn random_key(&self, random: &mut fastrand::Rng) -> Option<&[u8]> {
        let len = self.len();
        let picks = (0..len.min(100)).filter_map(|_| self.table().nth(random.usize(..len)));
        let mut live = picks.into_iter().find(|entry| self.is_visible(entry));
        // Nearly everything has expired, so look for what has not.
        let mut cursor = 0;
        while live.is_none() {
            cursor = self.table().scan(cursor, 64, |entry| {
                live = live.or(Some(entry).filter(|entry| !self.is_expired(entry)));
            });
            if cursor == 0 {
                break;
            }
        }
        live.map(Entry::key)
    }

    /// The totals of each database, up to the last that was used. They may count writes that are not durable yet.
    pub fn totals(&self) -> impl Iterator<Item = Totals> {
        self.tables.iter().map(table::Table::totals)
    }

    #[inline]
    fn table(&self) -> &table::Table {
        &self.tables[self.selected]
    }
}
