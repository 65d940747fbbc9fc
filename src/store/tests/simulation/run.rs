//! What the machines of one seed share.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;

use super::data::Streamed;
use crate::disk::DRAFT_PREFIX;
use crate::disk::sim::{SimDisk, Skipped};
use crate::keyspace::SKIPS_CAPTURE;
use crate::log::SEGMENT_PREFIX;
use crate::store::Store;

const CRASHES_PER_SEED: u64 = 20;
/// The last crash may come with a few more: of the other machine, and during recovery.
const MAX_STARTS: usize = CRASHES_PER_SEED as usize + 10;

/// How often each thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

/// A safeguard to remove, to show that the simulation can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutation {
    LogSync,
    SyncBeforeRename,
    FolderSync,
    CaptureBeforeWrite,
    ReplyGate,
    ReplyGateForReads,
}

impl Mutation {
    pub const ALL: [Self; 6] = [
        Self::LogSync,
        Self::SyncBeforeRename,
        Self::FolderSync,
        Self::CaptureBeforeWrite,
        Self::ReplyGate,
        Self::ReplyGateForReads,
    ];
}

pub struct Run {
    pub mutation: Option<Mutation>,
    /// A log's writer borrows its store, so each store lives as long as the run.
    stores: Vec<OnceCell<Store>>,
    starts: Cell<usize>,
    pub streamed: RefCell<Streamed>,
    tally: RefCell<Tally>,
    pub is_traced: bool,
}

impl Run {
    pub fn new(mutation: Option<Mutation>, is_traced: bool) -> Self {
        SKIPS_CAPTURE.set(mutation == Some(Mutation::CaptureBeforeWrite));
        Self {
            mutation,
            stores: (0..MAX_STARTS).map(|_| OnceCell::new()).collect(),
            starts: 0.into(),
            streamed: RefCell::default(),
            tally: Tally::from([("crashes", 0)]).into(),
            is_traced,
        }
    }

    pub fn new_disk(&self) -> SimDisk {
        let disk = SimDisk::default();
        match self.mutation {
            Some(Mutation::LogSync) => disk.skip_syncs(Skipped::Files(SEGMENT_PREFIX)),
            Some(Mutation::SyncBeforeRename) => disk.skip_syncs(Skipped::Files(DRAFT_PREFIX)),
            Some(Mutation::FolderSync) => disk.skip_syncs(Skipped::Folder),
            _ => {}
        }
        disk
    }

    pub fn keep(&self, store: Store) -> &Store {
        self.stores[self.starts.replace(self.starts.get() + 1)].get_or_init(|| store)
    }

    pub fn is_over(&self) -> bool {
        self.tally.borrow()["crashes"] >= CRASHES_PER_SEED
    }

    pub fn count(&self, event: &'static str) {
        self.add(event, 1);
    }

    pub fn add(&self, event: &'static str, count: u64) {
        if count > 0 {
            self.trace(format_args!("    {event} +{count}"));
            *self.tally.borrow_mut().entry(event).or_default() += count;
        }
    }

    pub fn trace(&self, line: Arguments) {
        if self.is_traced {
            println!("{line}");
        }
    }

    pub fn into_tally(self) -> Tally {
        self.tally.into_inner()
    }
}

pub fn one_in(odds: u32) -> bool {
    fastrand::u32(..odds) == 0
}

pub fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

/// Keeps later choices the same however many `work` makes, which may depend on the number of cores.
pub fn apart<R>(work: impl FnOnce() -> R) -> R {
    let (seed, result) = (fastrand::u64(..), work());
    fastrand::seed(seed);
    result
}
