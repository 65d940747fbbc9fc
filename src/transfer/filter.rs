//! Chooses part of a source.

use super::Item;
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
        (self.databases.is_empty() || self.databases.contains(&db))
            && (self.kinds.is_empty() || kind.is_some_and(|kind| self.kinds.contains(&kind)))
            && (self.globs.is_empty() || self.globs.iter().any(|it| glob::matches(it, name)))
    }
}
