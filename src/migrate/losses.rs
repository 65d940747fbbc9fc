//! What the target does not get.

use std::collections::{BTreeMap, BTreeSet};

use super::status::Migrated;
use crate::interop::{Dialect, Unfit};
use crate::transfer::{Item, Shown, Subject, Uncarried};
use crate::value::Kind;

#[derive(Default)]
pub struct Losses {
    /// The reason for each name that is left out, by the source's databases.
    keys: BTreeMap<usize, BTreeMap<Vec<u8>, String>>,
    pub libraries: Vec<Uncarried>,
    /// The names of replicated commands, such as a module's, that were not passed on.
    pub commands: BTreeSet<Vec<u8>>,
    /// The kinds of bookkeeping that the target has no place for.
    dropped: Vec<Unfit>,
}

impl Losses {
    pub fn skip(&mut self, item: Uncarried) {
        match item.subject {
            Subject::Key { db, name } => {
                _ = self.keys.entry(db).or_default().insert(name, item.reason)
            }
            Subject::Library(_) => self.libraries.push(item),
        }
    }

    #[inline]
    pub fn has(&self, db: usize, name: &[u8]) -> bool {
        self.keys.get(&db).is_some_and(|names| names.contains_key(name))
    }

    /// Tells whether the key had been left out.
    #[inline]
    pub fn forget(&mut self, db: usize, name: &[u8]) -> bool {
        self.keys.get_mut(&db).is_some_and(|names| names.remove(name).is_some())
    }

    pub fn keys(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.keys.iter().flat_map(|(&db, names)| names.keys().map(move |name| (db, &name[..])))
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

    pub fn into_skipped(self) -> impl Iterator<Item = Uncarried> {
        let keys = self.keys.into_iter().flat_map(|(db, names)| {
            names
                .into_iter()
                .map(move |(name, reason)| Uncarried { subject: Subject::Key { db, name }, reason })
        });
        self.libraries.into_iter().chain(keys)
    }

    pub fn tell(self, done: &mut Migrated) {
        done.notes
            .extend(self.dropped.iter().map(|unfit| format!("{unfit}, so streams go without.")));
        let command = |name: &Vec<u8>| format!("the command {}, which names no keys", Shown(name));
        done.skipped.extend(self.commands.iter().map(command));
        done.skipped.extend(self.into_skipped().map(|item| item.to_string()));
    }
}
