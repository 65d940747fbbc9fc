//! What the target does not get.
//!
//! Of a key that is left out, only a hash stays in memory. Its name waits in a file for the report.

use std::collections::BTreeSet;

use ahash::AHashSet;
use serde::{Serialize, Serializer};

use super::status::Migrated;
use crate::interop::{Dialect, Unfit};
use crate::transfer::{Item, Shown, Spill, Subject, TransferError, Uncarried};
use crate::value::Kind;

/// Keys by their database in the source and their name, of which it keeps a hash.
#[derive(Default)]
pub struct KeySet(AHashSet<u64>);

#[derive(Default)]
pub struct Losses {
    keys: KeySet,
    /// For each key that has ever been among `keys`.
    reasons: Spill,
    pub libraries: Vec<Uncarried>,
    /// The names of replicated commands, such as a module's, that were not passed on.
    pub commands: BTreeSet<Vec<u8>>,
    /// The kinds of bookkeeping that the target has no place for.
    dropped: Vec<Unfit>,
}

impl KeySet {
    /// Tells whether it is new.
    pub fn insert(&mut self, db: usize, name: &[u8]) -> bool {
        let hash = self.hash(db, name);
        self.0.insert(hash)
    }

    #[inline]
    pub fn contains(&self, db: usize, name: &[u8]) -> bool {
        !self.0.is_empty() && self.0.contains(&self.hash(db, name))
    }

    /// Tells whether it was there.
    #[inline]
    pub fn remove(&mut self, db: usize, name: &[u8]) -> bool {
        let hash = (!self.0.is_empty()).then(|| self.hash(db, name));
        hash.is_some_and(|hash| self.0.remove(&hash))
    }

    fn hash(&self, db: usize, name: &[u8]) -> u64 {
        self.0.hasher().hash_one((db, name))
    }
}

impl Losses {
    pub fn skip(&mut self, item: Uncarried) -> Result<(), TransferError> {
        match &item.subject {
            Subject::Key { db, name } if self.keys.insert(*db, name) => self
                .reasons
                .push(&[&db.to_be_bytes(), &name[..]].concat(), item.reason.as_bytes())?,
            Subject::Key { .. } => {}
            Subject::Library(_) => self.libraries.push(item),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.keys.0.is_empty() && self.libraries.is_empty() && self.commands.is_empty()
    }

    #[inline]
    pub fn has(&self, db: usize, name: &[u8]) -> bool {
        self.keys.contains(db, name)
    }

    /// Tells whether the key had been left out.
    #[inline]
    pub fn forget(&mut self, db: usize, name: &[u8]) -> bool {
        self.keys.remove(db, name)
    }

    /// The database, the name and the reason of each key that is left out.
    pub fn keys(&self) -> impl Iterator<Item = Result<(usize, Vec<u8>, String), TransferError>> {
        let left_out = |[key, reason]: [Vec<u8>; 2]| {
            let (db, name) = key.split_first_chunk()?;
            let db = usize::from_be_bytes(*db);
            self.has(db, name).then(|| (db, name.into(), String::from_utf8_lossy(&reason).into()))
        };
        self.reasons.sorted(Ord::cmp).filter_map(move |record| record.map(left_out).transpose())
    }

    /// For an item that is carried to a server of this dialect.
    #[inline]
    pub fn note_carried(&mut self, item: Item<'_>, dialect: Dialect) {
        if matches!(item, Item::Key(key) if key.value.kind() == Kind::Stream)
            && let Some(unfit) = dialect.drops(item.needs()).filter(|it| !self.dropped.contains(it))
        {
            self.dropped.push(unfit);
        }
    }

    /// A line for each command, library and key.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let command = |name: &Vec<u8>| format!("the command {}, which names no keys", Shown(name));
        let keys = self.keys().map(|key| match key {
            Ok((db, name, reason)) => {
                Uncarried { subject: Subject::Key { db, name }, reason }.to_string()
            }
            Err(error) => format!("more keys ({error})"),
        });
        let libraries = self.libraries.iter().map(Uncarried::to_string);
        self.commands.iter().map(command).chain(libraries).chain(keys)
    }

    pub fn tell(self, done: &mut Migrated) {
        done.notes
            .extend(self.dropped.iter().map(|unfit| format!("{unfit}, so streams go without.")));
        done.skipped = self;
    }
}

impl Serialize for Losses {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.lines())
    }
}
