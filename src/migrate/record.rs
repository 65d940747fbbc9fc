//! What a migration keeps in its target, in database 0 unless it says otherwise.
//!
//! Every batch stores the record together with its writes, so the two never disagree.

use serde::{Deserialize, Serialize};

use super::deadlines::Kinds;
use crate::log::{HistoryId, Position};
use crate::transfer::{LiveServer, Scan, TransferError};

pub const RECORD_KEY: &[u8] = b"perdure-tmp-migrate";
/// A set of the keys that must be copied again.
pub const STALE_KEY: &[u8] = b"perdure-tmp-migrate-stale";
/// A set of the keys that were left out.
pub const SKIPPED_KEY: &[u8] = b"perdure-tmp-migrate-skipped";
/// In a merge, a set of the keys that had expired in the source's snapshot.
pub const EXPIRED_KEY: &[u8] = b"perdure-tmp-migrate-expired";
/// In each database of a merge, a set of the names that came from the source.
pub const OWN_KEY: &[u8] = b"perdure-tmp-migrate-own";
/// In any database, a large value that is not whole yet.
pub const SCRATCH_KEY: &[u8] = b"perdure-tmp-migrate-value";
/// Removes what is known of one snapshot and the stream after it.
pub const UNLINK_SETS: &[&[u8]] = &[b"UNLINK", STALE_KEY, SKIPPED_KEY, EXPIRED_KEY];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The source and the options that decide what is copied. Only the same job goes on from here.
    pub job: String,
    /// Names the process that wrote it.
    pub run: String,
    /// One for each of the source's primaries. There are none until the copy is whole.
    pub places: Vec<Place>,
    /// How a cluster's slots were shared out.
    pub layout: u64,
    /// The kinds of deadline that have been written, and so may be held back.
    pub deadlines: Kinds,
    /// How many keys the target had evicted when the copy began.
    pub evicted_keys: u64,
    /// The names of the libraries that the job may delete.
    pub libraries: Vec<String>,
}

/// How far the target has followed one stream.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub history: [u8; 20],
    /// All before it has been applied, or has left its keys in the set of stale ones.
    pub offset: u64,
    /// The database that the stream has selected there.
    pub db: usize,
    /// Commands from `offset` to here may have been applied, or have failed, with nobody left to
    /// see it. They are not run again: their keys are copied.
    pub doubt_until: u64,
}

impl Place {
    pub fn new(position: Position, db: usize) -> Self {
        Self { history: position.history.0, offset: position.repl_offset, db, doubt_until: 0 }
    }

    pub fn position(self) -> Position {
        Position { history: HistoryId(self.history), repl_offset: self.offset }
    }
}

/// A key of the source, as the sets name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub db: usize,
    pub name: Vec<u8>,
    pub part: Part,
}

/// What the target may have wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Whole,
    Deadline,
}

impl Member {
    pub fn encode(db: usize, name: &[u8], part: Part) -> Vec<u8> {
        let mark = if part == Part::Whole { ':' } else { '@' };
        [format!("{db}{mark}").as_bytes(), name].concat()
    }

    /// Hands `visit` the members of `set`, a page at a time.
    pub fn visit_all(
        server: &mut LiveServer,
        set: &[u8],
        mut visit: impl FnMut(&mut LiveServer, Vec<Self>),
    ) -> Result<(), TransferError> {
        let mut scan = Scan::default();
        while let Some(page) = scan.next(server.reader(0)?, &[b"SSCAN", set])? {
            visit(server, page.iter().filter_map(|bytes| Self::decode(bytes)).collect());
        }
        Ok(())
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (db, rest) = bytes.split_at(bytes.iter().position(|it| b":@".contains(it))?);
        let part = if rest[0] == b':' { Part::Whole } else { Part::Deadline };
        Some(Self { db: str::from_utf8(db).ok()?.parse().ok()?, name: rest[1..].into(), part })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_of_a_migration_passes_for_data() {
        let keys = [RECORD_KEY, STALE_KEY, SKIPPED_KEY, EXPIRED_KEY, OWN_KEY, SCRATCH_KEY];
        assert!(keys.into_iter().all(crate::transfer::is_bookkeeping));
    }

    #[test]
    fn a_member_keeps_any_name() {
        for (name, part) in
            [(&b""[..], Part::Whole), (b"@:\xff", Part::Whole), (b":", Part::Deadline)]
        {
            let member = Member::decode(&Member::encode(12, name, part));
            assert_eq!(member, Some(Member { db: 12, name: name.into(), part }));
        }
    }
}
