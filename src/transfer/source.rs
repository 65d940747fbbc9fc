//! An opened source, which hands out its items.

use std::sync::atomic::Ordering::Relaxed;

use super::{Filter, Item, Key, Location, Progress, Sink, TransferError, aof, counted, jsonl, rdb};
use crate::config::Family;
use crate::disk::ReadError;
use crate::interop::{Dialect, Needs};
use crate::keyspace::{Keyspace, Libraries};
use crate::snapshot::Snapshot;

const NO_SNAPSHOT: &str = "A server is read key by key, so writes made meanwhile may be missing. \
                           `perdure backup` takes one exact moment.";

pub struct Source<'a> {
    location: &'a Location,
    data: Data,
    family: Family,
    pub notes: Vec<String>,
    /// Damage that does not keep a server from loading the rest.
    pub forgiven: Option<ReadError>,
}

pub(super) enum Data {
    Rdb,
    Jsonl,
    Snapshot(Snapshot),
    Loaded(Box<Keyspace>),
    Replayed(aof::Replayed),
    /// The part of the location's server that is wanted.
    Served(Box<Filter>),
}

impl<'a> Source<'a> {
    pub(super) fn new(
        location: &'a Location,
        mut data: Data,
        family: Family,
        mut notes: Vec<String>,
    ) -> Self {
        let mut forgiven = None;
        if let Data::Replayed(replayed) = &mut data {
            forgiven = replayed.torn_tail.take();
            if replayed.ignored_commands > 0 {
                let commands = counted(replayed.ignored_commands, "command");
                notes.push(format!("{commands} failed in replay, which servers ignore too."));
            }
        }
        Self { location, data, family, notes, forgiven }
    }

    /// Says that only what passes `filter` is wanted, which spares a server the rest. Other
    /// sources still hand out everything.
    pub fn narrowed(mut self, filter: &Filter) -> Self {
        if let Data::Served(wanted) = &mut self.data {
            **wanted = filter.clone();
        }
        self
    }

    /// What its user should know. It is complete after a read.
    pub fn into_warnings(self) -> Vec<String> {
        self.forgiven.iter().map(|damage| format!("{damage}.")).chain(self.notes).collect()
    }

    /// Can be called again, unless the location is a pipe.
    pub fn read(&mut self, progress: &Progress, sink: &mut dyn Sink) -> Result<(), TransferError> {
        let path = &self.location.path;
        match &mut self.data {
            Data::Rdb => {
                (self.family, self.notes) = rdb::read(self.location.reader(progress)?, path, sink)?;
                Ok(())
            }
            Data::Jsonl => jsonl::read(self.location.reader(progress)?, path, sink, None),
            Data::Loaded(keyspace) => read_keyspace(keyspace, sink),
            Data::Replayed(replayed) => replayed.read(sink),
            Data::Served(wanted) => {
                let server = self.location.server().expect("it was opened as one");
                let mut reader = server.reader()?;
                reader.read_all(wanted, progress, sink)?;
                self.notes = reader.notes();
                self.notes.push(NO_SNAPSHOT.into());
                if matches!(server.dialects.general, Dialect::Valkey8 | Dialect::Valkey9) {
                    self.family = Family::Valkey;
                }
                Ok(())
            }
            Data::Snapshot(snapshot) => {
                progress.total_bytes.fetch_add(snapshot.file_bytes(), Relaxed);
                read_libraries(&snapshot.summary.libraries, sink)?;
                snapshot.for_each(&progress.loaded_bytes, |db, record| {
                    let (name, deadline_ms) = (record.key, record.deadline_ms);
                    sink.put(Item::Key(Key { db, name, value: record.value(), deadline_ms }))
                })
            }
        }
    }

    /// Reads the source to find the dialect that the most servers load and that loses nothing.
    /// Where the families differ it is Redis's, except for a Valkey, its RDBs and its backups.
    pub fn widest_dialect(
        &mut self,
        filter: &Filter,
        progress: &Progress,
    ) -> Result<Dialect, TransferError> {
        let mut needs = Needs::NOTHING;
        self.read(progress, &mut |item: Item| {
            needs |= if filter.passes(item) { item.needs() } else { Needs::NOTHING };
            Ok(())
        })?;
        Ok(needs.widest(self.family))
    }
}

fn read_libraries(libraries: &Libraries, sink: &mut dyn Sink) -> Result<(), TransferError> {
    libraries.iter().try_for_each(|(_, code)| sink.put(Item::Library(code)))
}

pub(super) fn read_keyspace(
    keyspace: &mut Keyspace,
    sink: &mut dyn Sink,
) -> Result<(), TransferError> {
    const KEYS_PER_STEP: usize = 1024;
    keyspace.set_time(0, false);
    read_libraries(keyspace.libraries(), sink)?;
    for db in 0..keyspace.totals().count() {
        keyspace.select(db);
        let (mut cursor, mut entries) = (0, Vec::new());
        loop {
            cursor = keyspace.scan(cursor, KEYS_PER_STEP, |entry| entries.push(entry));
            for entry in entries.drain(..) {
                let (name, deadline_ms) = (entry.key(), entry.deadline_ms());
                sink.put(Item::Key(Key { db, name, value: entry.value(), deadline_ms }))?;
            }
            if cursor == 0 {
                break;
            }
        }
    }
    Ok(())
}
