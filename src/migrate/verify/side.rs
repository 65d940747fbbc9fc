//! One of the two sources: which of its items count, and their fingerprints.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Options;
use super::findings::{Name, encode};
use super::fingerprint::{Content, Fingerprint};
use crate::interop::Needs;
use crate::transfer::{
    Filter, Item, Key, KeyReader, LiveServer, Location, Progress, Source, Spill, TransferError,
    is_bookkeeping, library_name,
};

pub enum Role {
    /// With B, if what it cannot hold is to be skipped.
    A {
        target: Option<Box<LiveServer>>,
    },
    B,
}

pub struct Side<'a> {
    pub location: &'a Location,
    access: Access<'a>,
    lens: Lens<'a>,
    /// How many keys had not expired when it was read.
    pub keys: u64,
    /// The databases that held them, by A's numbers.
    pub databases: BTreeSet<usize>,
}

enum Access<'a> {
    Live(KeyReader<'a>),
    Stored(Box<Source<'a>>),
}

/// Turns a side's items into what can be compared with the other's.
struct Lens<'a> {
    role: Role,
    options: &'a Options,
    /// With this side's numbers for the databases.
    filter: Filter,
    keeps_counters: bool,
}

type Visit<'a> = &'a mut dyn FnMut(&Name, Item<'_>) -> Result<(), TransferError>;

impl<'a> Side<'a> {
    pub fn open(
        location: &'a Location,
        role: Role,
        options: &'a Options,
        progress: &Progress,
    ) -> Result<Self, TransferError> {
        let access = match location.server() {
            Some(server) => Access::Live(server.reader()?),
            None => Access::Stored(location.open(progress)?.into()),
        };
        let keeps_counters = location
            .server()
            .is_some_and(|it| it.dialects.for_streams.drops(Needs::STREAM_COUNTERS).is_none());
        let mut lens = Lens { role, options, filter: options.filter.clone(), keeps_counters };
        lens.filter.databases = options.filter.databases.iter().map(|&db| lens.own(db)).collect();
        Ok(Self { location, access, lens, keys: 0, databases: BTreeSet::new() })
    }

    pub fn is_live(&self) -> bool {
        matches!(self.access, Access::Live(_))
    }

    /// The fingerprints of all that counts, by name. It gives up once `is_pointless` is set.
    pub fn read_all(
        &mut self,
        progress: &Progress,
        is_pointless: &AtomicBool,
    ) -> Result<Spill, TransferError> {
        let now_ms = self.location.now_ms();
        let (mut prints, mut buffer, mut last_db) = (Spill::default(), Vec::new(), None);
        self.access.visit_all(&self.lens, progress, &mut |name, item| {
            if is_pointless.load(Ordering::Acquire) {
                return Err(TransferError::Refused("the other side has failed".into()));
            }
            let print = self.lens.fingerprint(item);
            if let (Some(db), _) = name.parts()
                && !print.has_expired(now_ms)
                && print.is_among(&self.lens.filter.kinds)
            {
                self.keys += 1;
                if last_db.replace(db) != Some(db) {
                    self.databases.insert(db);
                }
            }
            prints.push(name.as_bytes(), encode(&print, &mut buffer))
        })?;
        Ok(prints)
    }

    /// The present fingerprint of each name. `None` if this side cannot have changed.
    pub fn read_again(
        &mut self,
        names: &[&Name],
    ) -> Result<Option<Vec<Option<Fingerprint>>>, TransferError> {
        let Access::Live(reader) = &mut self.access else { return Ok(None) };
        let mut found = ahash::AHashMap::with_capacity(names.len());
        visit_named(reader, &self.lens, names, &mut |name, item| {
            found.insert(name.clone(), self.lens.fingerprint(item));
            Ok(())
        })?;
        Ok(Some(names.iter().map(|name| found.remove(name)).collect()))
    }

    /// Visits those of the named items that exist, and perhaps others.
    pub fn visit(
        &mut self,
        names: &[&Name],
        progress: &Progress,
        visit: Visit,
    ) -> Result<(), TransferError> {
        match &mut self.access {
            Access::Live(reader) => visit_named(reader, &self.lens, names, visit),
            stored => stored.visit_all(&self.lens, progress, visit),
        }
    }

    /// What its user should know.
    pub fn into_notes(self) -> Vec<String> {
        match self.access {
            Access::Live(reader) => reader.notes(),
            Access::Stored(source) => {
                source.into_warnings().iter().map(|it| format!("{}: {it}", self.location)).collect()
            }
        }
    }
}

impl Access<'_> {
    fn visit_all(
        &mut self,
        lens: &Lens,
        progress: &Progress,
        visit: Visit,
    ) -> Result<(), TransferError> {
        let mut name = Name::default();
        let sink = &mut |item: Item| lens.show(item, &mut name, visit);
        match self {
            Self::Live(reader) => reader.read_all(&lens.filter, progress, sink),
            Self::Stored(source) => source.read(progress, sink),
        }
    }
}

fn visit_named(
    reader: &mut KeyReader,
    lens: &Lens,
    names: &[&Name],
    visit: Visit,
) -> Result<(), TransferError> {
    let (mut by_db, mut name) = (BTreeMap::<_, Vec<_>>::new(), Name::default());
    names.iter().map(|it| it.parts()).for_each(|(db, key)| by_db.entry(db).or_default().push(key));
    let sink = &mut |item: Item| lens.show(item, &mut name, visit);
    by_db.into_iter().try_for_each(|(db, keys)| match db {
        Some(db) => reader.read_keys(lens.own(db), &keys, sink),
        None => reader.read_libraries(sink),
    })
}

impl Lens<'_> {
    /// This side's number for one of A's databases.
    fn own(&self, db: usize) -> usize {
        match self.role {
            Role::A { .. } => db,
            Role::B => self.options.db_map.target(db),
        }
    }

    /// Visits the item if it counts. `name` is scratch space.
    #[inline]
    fn show(&self, item: Item<'_>, name: &mut Name, visit: Visit) -> Result<(), TransferError> {
        match item {
            Item::Library(_) if !self.filter.passes(item) => return Ok(()),
            Item::Library(code) => {
                let title = library_name(code);
                name.set(None, title.as_ref().map_or(code, |title| title.as_bytes()));
            }
            Item::Key(Key { db, name: key, .. }) | Item::Foreign { db, name: key, .. } => {
                // Types are chosen later, since the other side may have the key as another.
                if is_bookkeeping(key) || !self.filter.passes_name(db, key) {
                    return Ok(());
                }
                let db_in_a = match self.role {
                    Role::A { .. } => self.options.db_map.check(db).map(|_| Some(db))?,
                    Role::B => self.options.db_map.source(db),
                };
                let Some(db_in_a) = db_in_a else { return Ok(()) };
                name.set(Some(db_in_a), key);
            }
        }
        visit(name, item)
    }

    #[inline]
    fn fingerprint(&self, item: Item<'_>) -> Fingerprint {
        let unsupported = |reason: String| {
            let is_in_a = matches!(self.role, Role::A { .. });
            let deadline_ms = if let Item::Key(key) = item { key.deadline_ms } else { None };
            Fingerprint { deadline_ms, content: Content::Unsupported { reason, is_in_a } }
        };
        if let Role::A { target: Some(target) } = &self.role
            && let Err(TransferError::Uncarried(unfit)) =
                target.check(item, self.options.db_map.target(item.db()))
        {
            return unsupported(unfit.reason);
        }
        match item {
            Item::Key(key) => Fingerprint::of(key, self.keeps_counters),
            Item::Library(code) => Fingerprint::of_library(code),
            Item::Foreign { reason, .. } => unsupported(reason.into()),
        }
    }
}
