//! Makes B's keys what A's are now, where they were found to differ.
//!
//! Nothing is deleted from a database that is empty in A, unless an option names it. So a wrong
//! or empty A cannot wipe B.

use ahash::AHashMap;

use super::Options;
use super::findings::{Findings, Name, Status};
use super::side::Side;
use crate::transfer::{
    Item, Key, LiveServer, Location, Progress, Server, Sink, TransferError, Uncarried, counted,
};

/// A file is read through once for each batch, so its batches are large.
const FILE_BATCH_BYTES: usize = 48 << 20;
const SERVER_BATCH_BYTES: usize = 1 << 20;
/// About what a name takes in a batch, beside its own bytes.
const NAME_OVERHEAD_BYTES: usize = 80;

pub struct Fixer<'a> {
    target: &'a Server,
    options: &'a Options,
    /// Whether A has turned out to hold each.
    batch: AHashMap<Name, bool>,
    batch_bytes: usize,
    spared: u64,
    first_uncarried: Option<Uncarried>,
}

impl<'a> Fixer<'a> {
    pub fn new(a: &Location, b: &'a Location, options: &'a Options) -> Result<Self, TransferError> {
        let refusal =
            |problem| Err(TransferError::Refused(format!("--fix cannot change {b}: {problem}.")));
        let target = match b.server() {
            None => return refusal("it is no server. Name the one to be changed second"),
            Some(it) if it.is_cluster => return refusal("it is a cluster. Verify without --fix"),
            Some(it) if a.server().is_some_and(|source| source.is_replicated_with(it)) => {
                return refusal("it is A itself, or one is a replica of the other");
            }
            Some(target) => target,
        };
        let batch = AHashMap::new();
        Ok(Self { target, options, batch, batch_bytes: 0, spared: 0, first_uncarried: None })
    }

    /// Returns what its user should know.
    pub fn fix(
        mut self,
        a: &mut Side,
        findings: &Findings,
        progress: &Progress,
    ) -> Result<Vec<String>, TransferError> {
        let max_bytes = if a.is_live() { SERVER_BATCH_BYTES } else { FILE_BATCH_BYTES };
        for found in findings.iter() {
            let (name, finding) = found?;
            if finding.status != Status::Skipped {
                self.batch_bytes += name.as_bytes().len() + NAME_OVERHEAD_BYTES;
                self.batch.insert(name, false);
            }
            if self.batch_bytes >= max_bytes {
                self.fix_batch(a, progress)?;
            }
        }
        self.fix_batch(a, progress)?;
        let mut notes =
            Vec::from_iter(self.first_uncarried.map(|item| {
                format!("{item}. With --skip-unsupported, such items are no difference.")
            }));
        if self.spared > 0 {
            notes.push(format!(
                "{} that only B has stayed, since A is empty there. \
                 Are A and B swapped? If not, name the database with --db to delete its keys.",
                counted(self.spared, "item")
            ));
        }
        Ok(notes)
    }

    fn fix_batch(&mut self, a: &mut Side, progress: &Progress) -> Result<(), TransferError> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let (mut batch, db_map) = (std::mem::take(&mut self.batch), &self.options.db_map);
        let names: Vec<_> = batch.keys().filter(|_| a.is_live()).cloned().collect();
        let (mut server, now_ms) = (LiveServer::connect(&self.target.url)?, self.target.now_ms());
        server.fence.clone_from(&self.options.fence);
        server.watch_fence()?;
        let mut upload = server.upload(true);
        a.visit(&names.iter().collect::<Vec<_>>(), progress, &mut |name, item| {
            let Some(in_a) = batch.get_mut(name) else { return Ok(()) };
            let item = match item {
                Item::Key(key) if key.has_expired(now_ms) => return Ok(()),
                Item::Key(key) => Item::Key(Key { db: db_map.target(key.db), ..key }),
                other => other,
            };
            *in_a = true;
            match upload.put(item) {
                Err(TransferError::Uncarried(item)) => _ = self.first_uncarried.get_or_insert(item),
                put => put?,
            }
            Ok(())
        })?;
        for (name, _) in batch.iter().filter(|(_, in_a)| !**in_a && !self.options.ignores_extra) {
            match name.parts() {
                (db, _) if !self.may_delete_from(db, a) => self.spared += 1,
                (Some(db), key) => upload.delete(db_map.target(db), key)?,
                (None, library) => upload.delete_library(&String::from_utf8_lossy(library))?,
            }
        }
        self.batch_bytes = 0;
        upload.finish().map(drop)
    }

    /// Libraries have no database.
    fn may_delete_from(&self, db: Option<usize>, a: &Side) -> bool {
        let Options { filter, db_map, .. } = self.options;
        db.map_or(!a.databases.is_empty(), |db| {
            a.databases.contains(&db) || filter.databases.contains(&db) || db_map.target(db) != db
        })
    }
}
