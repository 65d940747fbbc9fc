//! Turns a snapshot into a real RDB, for `dump.rdb` and for replicas that are not Perdure.

use std::error::Error;
use std::io::Write;
use std::sync::atomic::AtomicU64;

use super::Store;
use crate::disk::{Draft, ReadError};
use crate::interop::{Dialect, Needs, RdbWriter};
use crate::snapshot::{Record, Snapshot};

pub struct RdbOptions {
    /// Picks the dialect from what the data needs.
    pub dialect: Box<dyn Fn(Needs) -> Dialect + Send>,
    pub keys: bool,
    pub functions: bool,
    /// Say where in the stream the data stands.
    pub for_replica: bool,
}

impl Store {
    pub fn newest_snapshot(&self) -> Result<Snapshot, ReadError> {
        self.folder.open_snapshot(self.folder.control().snapshot.generation)
    }

    pub fn draft_rdb(
        &self,
        snapshot: &Snapshot,
        options: &RdbOptions,
    ) -> Result<Draft, Box<dyn Error>> {
        let draft = self.folder.disk.draft()?;
        self.write_rdb(snapshot, options, draft.file.appender())?;
        Ok(draft)
    }

    /// Reads the snapshot twice, since the RDB's version comes first and depends on all the data.
    pub fn write_rdb(
        &self,
        snapshot: &Snapshot,
        options: &RdbOptions,
        out: impl Write,
    ) -> Result<(), Box<dyn Error>> {
        let summary = &snapshot.summary;
        let libraries = || summary.libraries.iter().filter(|_| options.functions);
        let mut needs = libraries().fold(Needs::NOTHING, |_, _| Needs::FUNCTIONS);
        let mut counts = vec![(0, 0); snapshot.databases()];
        self.visit(snapshot, options, |db, record| {
            needs |= Needs::of(record.value());
            counts[db].0 += 1;
            counts[db].1 += u64::from(record.deadline_ms.is_some());
            Ok(())
        })?;
        let dialect = (options.dialect)(needs);
        dialect.check(needs)?;
        let mut writer = RdbWriter::new(out, dialect)?;
        writer.aux(b"ctime", (summary.time_ms / 1000).to_string().as_bytes())?;
        if options.for_replica {
            writer.aux(b"repl-stream-db", summary.stream.db.to_string().as_bytes())?;
            writer.aux(b"repl-id", summary.stream.lineage.id.to_string().as_bytes())?;
            writer.aux(b"repl-offset", summary.stream.repl_offset.to_string().as_bytes())?;
        }
        libraries().try_for_each(|(_, code)| writer.function(code))?;
        self.visit(snapshot, options, |db, record| {
            if let (keys @ 1.., with_deadlines) = std::mem::take(&mut counts[db]) {
                writer.size_hint(db, keys, with_deadlines)?;
            }
            Ok(writer.key(db, record.key, record.deadline_ms, record.value())?)
        })?;
        Ok(writer.finish().map(drop)?)
    }

    fn visit(
        &self,
        snapshot: &Snapshot,
        options: &RdbOptions,
        mut visit: impl FnMut(usize, &Record) -> Result<(), Box<dyn Error>>,
    ) -> Result<(), Box<dyn Error>> {
        if !options.keys {
            return Ok(());
        }
        snapshot.for_each(&AtomicU64::default(), |db, record| {
            if self.threads.is_stopping() {
                return Err("the server is stopping".into());
            }
            visit(db, &record)
        })
    }
}
