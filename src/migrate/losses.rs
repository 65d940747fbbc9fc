//! What the target does not get.
//!
//! Of a key that is left out, only a hash stays in memory. Its name waits in a file for the report.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::hash_sets::KeySet;
use super::status::Migrated;
use crate::interop::{Dialect, Unfit};
use crate::transfer::{Item, Shown, Spill, Subject, TransferError, Uncarried};
use crate::value::Kind;

#[derive(Default)]
pub struct Losses {
    keys: KeySet,
    /// The first reason of each key that has ever been among `keys`, and which those are.
    reasons: Spill,
    has_reason: KeySet,
    pub libraries: Vec<Uncarried>,
    /// The names of replicated commands, such as a module's, that were not passed on.
    pub commands: BTreeSet<Vec<u8>>,
    /// The kinds of bookkeeping that the target has no place for.
    dropped: Vec<Unfit>,
}

impl Losses {
    pub fn skip(&mut self, item: Uncarried) -> Result<(), TransferError> {
        match &item.subject {
            Subject::Key { db, name } => {
                self.keys.insert(*db, name);
                if self.has_reason.insert(*db, name) {
                    let key = [&db.to_be_bytes(), &name[..]].concat();
                    self.reasons.push(&key, item.reason.as_bytes())?;
                }
            }
            Subject::Library(_) => self.libraries.push(item),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.libraries.is_empty() && self.commands.is_empty()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_skipped_again_and_again_is_recorded_once() {
        let mut losses = Losses::default();
        for _ in 0..3 {
            losses.forget(0, b"key");
            let subject = Subject::Key { db: 0, name: b"key".into() };
            losses.skip(Uncarried { subject, reason: "odd".into() }).unwrap();
        }
        let mut repeats = Vec::new();
        let note = |_: &[u8], _: &[u8], is_repeat| {
            repeats.push(is_repeat);
            Ok(())
        };
        losses.reasons.visit(note).unwrap();
        assert_eq!((repeats, losses.lines().count()), (vec![false], 1));
    }
}
