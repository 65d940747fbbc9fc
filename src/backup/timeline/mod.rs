//! The moments that a data folder or a repository can be restored to. Nothing here changes either.
//!
//! - A *span* is a base and the log that follows it without a break, with any later bases on the way.
//! - Offsets are a folder's own, or a repository's replication offsets. They rise along a branch.
//! - A moment is a cut between two units, so it never splits a transaction.

mod folder;
mod history;
mod moment;
mod replay;
mod repository;
mod restore;
mod walk;

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU64;

pub use history::History;
pub use moment::{Mark, Moment, Wanted, parse_time};
pub use repository::{ServerRange, gaps_ms, server_ranges};
pub use restore::{Restore, Target};

use crate::config::Family;
use crate::disk::{DiskError, Draft, ReadError};
use crate::keyspace::Keyspace;
use crate::log::{Frame, HistoryId};
use crate::repository::{Key, Repository, RepositoryError};
use crate::snapshot::Snapshot;
use crate::transfer::{Progress, TransferError, timestamp};

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error(transparent)]
    Repository(RepositoryError),
    #[error(transparent)]
    Transfer(#[from] TransferError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}")]
    Refused(String),
}

/// Damage is the same error in a repository as in a folder.
impl From<RepositoryError> for RestoreError {
    fn from(error: RepositoryError) -> Self {
        match error {
            RepositoryError::Unreadable(damage) => Self::Unreadable(damage),
            error => Self::Repository(error),
        }
    }
}

type Result<T, E = RestoreError> = std::result::Result<T, E>;

pub struct Timeline {
    /// As messages name it.
    name: String,
    archive: Box<dyn Archive>,
    /// The newest history first. Each has its spans oldest first, its ancestors' included.
    branches: Vec<Vec<Span>>,
    faults: Vec<Fault>,
}

struct Span {
    /// In order of offset, and never empty.
    bases: Vec<Base>,
    pieces: Vec<Piece>,
    /// The last moment that it covers.
    last_ms: u64,
    /// The address that its newest base came from, in a repository that has bases from several.
    server: Option<String>,
}

/// `index` is the archive's, here and in a piece.
#[derive(Clone, Copy)]
struct Base {
    index: usize,
    history: HistoryId,
    offset: u64,
    time_ms: u64,
}

/// The part of a segment or a log object that a span uses.
#[derive(Clone)]
struct Piece {
    index: usize,
    history: HistoryId,
    offsets: Range<u64>,
    /// No frame in it is earlier, and none later.
    first_ms: u64,
    last_ms: u64,
    /// Its times are those of receipt, and a backup may not have been connected just before them.
    is_timed_late: bool,
}

/// A damaged or missing file.
struct Fault {
    text: String,
    /// With it, the last moment that can be restored may not be the last that was stored.
    hides_end: bool,
}

/// The files behind a timeline.
trait Archive {
    /// The frames of a segment or log object, in batches, until `visit` returns false.
    fn read(&self, piece: &Piece, visit: &mut dyn FnMut(&[Frame]) -> Result<bool>) -> Result<()>;
    fn load(&self, base: &Base, progress: &Progress) -> Result<(Keyspace, Family)>;
    /// `None` if the base is no snapshot of ours.
    fn snapshot(&self, base: &Base, progress: &Progress) -> Result<Option<Snapshot>>;
    /// Copies the base's file. Returns false, having written nothing, if it is no snapshot of ours.
    fn copy(&self, base: &Base, to: &Draft, copied_bytes: &AtomicU64) -> Result<bool>;
    fn stored_bytes(&self, base: &Base) -> u64;
    /// The file, as messages name it.
    fn name_of(&self, piece: &Piece) -> String;
}

impl Timeline {
    /// `place` is a data folder, whose server may be running, or a repository.
    pub fn open(place: &Path, key: Option<Key>, progress: &Progress) -> Result<Self> {
        if Repository::is_at(place) {
            return repository::open(Repository::open(place, key)?);
        }
        if !place.is_dir() {
            let advice = match place.is_file() {
                true => {
                    "A file holds only one moment. Give it to `perdure convert`, without --at or --before"
                }
                false => "Name a server's `dir`, or the place that `perdure backup` filled",
            };
            let problem =
                format!("{} is neither a data folder nor a repository. {advice}.", place.display());
            return Err(RestoreError::Refused(problem));
        }
        folder::open(place, progress)
    }

    /// An error that says what can be restored instead.
    fn refusal(&self, problem: impl std::fmt::Display) -> RestoreError {
        const MAX_SHOWN: usize = 20;
        let mut ranges: Vec<_> =
            self.branches.iter().flatten().map(|it| (it.first_ms(), it.last_ms)).collect();
        ranges.sort_unstable();
        ranges.dedup();
        let shown = ranges[ranges.len().saturating_sub(MAX_SHOWN)..].iter();
        let shown: Vec<_> =
            shown.map(|&(from, to)| format!("{} to {}", timestamp(from), timestamp(to))).collect();
        let covered = match ranges.len() {
            0 => "nothing".into(),
            1..=MAX_SHOWN => shown.join(", "),
            _ => format!("{}, and earlier ranges", shown.join(", ")),
        };
        let faults: String = self.faults.iter().map(|it| format!(" {}.", it.text)).collect();
        RestoreError::Refused(format!("{problem}. {} covers {covered}.{faults}", self.name))
    }
}

impl Span {
    /// Adds the ways out to an error that says that `piece` is damaged.
    fn with_remedy(&self, piece: &Piece, error: RestoreError) -> RestoreError {
        let RestoreError::Unreadable(damage) = &error else {
            return error;
        };
        let before_ms = piece.first_ms.saturating_sub(1).max(self.first_ms());
        RestoreError::Refused(format!(
            "{damage}. Put back an intact copy of that file, or name a moment before it, such as --at {}",
            timestamp(before_ms)
        ))
    }

    /// Groups bases into spans. `follow` gives the unbroken log after one.
    fn all(mut bases: Vec<Base>, mut follow: impl FnMut(&Base) -> Vec<Piece>) -> Vec<Self> {
        bases.sort_by_key(|it| it.offset);
        let mut spans = Vec::<Self>::new();
        for base in bases {
            match spans.last_mut().filter(|span| base.offset <= span.end()) {
                Some(span) => span.bases.push(base),
                None => spans.push(Self {
                    bases: vec![base],
                    pieces: follow(&base),
                    last_ms: 0,
                    server: None,
                }),
            }
        }
        spans.iter_mut().for_each(|span| span.last_ms = span.last_stored_ms());
        spans
    }

    fn first_ms(&self) -> u64 {
        self.bases[0].time_ms
    }

    /// The latest time that its files hold.
    fn last_stored_ms(&self) -> u64 {
        let bases = self.bases.iter().map(|it| it.time_ms);
        self.pieces.iter().map(|it| it.last_ms).chain(bases).fold(0, u64::max)
    }

    fn first_mark(&self) -> Mark {
        Mark::new(self.bases[0].history, self.bases[0].offset)
    }

    fn last_mark(&self) -> Mark {
        self.pieces.last().map_or(self.first_mark(), |it| Mark::new(it.history, it.offsets.end))
    }

    fn end(&self) -> u64 {
        self.last_mark().offset
    }
}
