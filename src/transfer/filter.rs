//! Chooses part of a source, and the databases that its keys go to.

use super::{Item, TransferError};
use crate::resp::glob;
use crate::value::Kind;

/// A key passes if it matches one entry of each list that has any.
#[derive(Clone, Default)]
pub struct Filter {
    pub databases: Vec<usize>,
    pub globs: Vec<Vec<u8>>,
    pub kinds: Vec<Kind>,
}

impl Filter {
    pub fn passes_all(&self) -> bool {
        self.databases.is_empty() && self.globs.is_empty() && self.kinds.is_empty()
    }

    /// Function libraries belong to no database, and pass unless keys are chosen by name or type.
    #[inline]
    pub fn passes(&self, item: Item<'_>) -> bool {
        let (db, name, kind) = match item {
            Item::Key(key) => (key.db, key.name, Some(key.value.kind())),
            Item::Foreign { db, name, .. } => (db, name, None),
            Item::Library(_) => return self.globs.is_empty() && self.kinds.is_empty(),
        };
        (self.kinds.is_empty() || kind.is_some_and(|kind| self.kinds.contains(&kind)))
            && self.passes_name(db, name)
    }

    #[inline]
    pub fn passes_database(&self, db: usize) -> bool {
        self.databases.is_empty() || self.databases.contains(&db)
    }

    /// Whether a key passes, whatever its type.
    #[inline]
    pub fn passes_name(&self, db: usize, name: &[u8]) -> bool {
        self.passes_database(db)
            && (self.globs.is_empty() || self.globs.iter().any(|it| glob::matches(it, name)))
    }
}

/// The target's database for each of the source's. One that is not named keeps its number.
#[derive(Clone, Default)]
pub struct DbMap(Vec<(usize, usize)>);

impl DbMap {
    /// Each pair is a source's database and its target's.
    pub fn new(pairs: Vec<(usize, usize)>) -> Result<Self, TransferError> {
        for (index, &(from, to)) in pairs.iter().enumerate() {
            if let Some(other) = pairs[..index].iter().find(|it| it.0 == from || it.1 == to) {
                return Err(TransferError::Refused(format!(
                    "--map-db {}:{} and {from}:{to} clash. Name each database once on each side.",
                    other.0, other.1
                )));
            }
        }
        Ok(Self(pairs))
    }

    pub fn pairs(&self) -> &[(usize, usize)] {
        &self.0
    }

    #[inline]
    pub fn target(&self, db: usize) -> usize {
        self.0.iter().find(|(from, _)| *from == db).map_or(db, |&(_, to)| to)
    }

    /// `None` if no database goes to the target's `db`.
    #[inline]
    pub fn source(&self, db: usize) -> Option<usize> {
        let named = self.0.iter().find(|(_, to)| *to == db).map(|&(from, _)| from);
        named.or((self.target(db) == db).then_some(db))
    }

    /// Like `target`, for a database that holds keys: no other may be sent to the same place.
    #[inline]
    pub fn check(&self, db: usize) -> Result<usize, TransferError> {
        let target = self.target(db);
        match self.source(target) {
            Some(other) if other != db => Err(TransferError::Refused(format!(
                "databases {other} and {db} would both go to database {target}. \
                 Send {db} elsewhere with --map-db, or leave it out with --db."
            ))),
            _ => Ok(target),
        }
    }
}
