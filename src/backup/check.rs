//! Verifies every object of a repository, and that none is missing between them.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::DecimalBytes;
use serde::Serialize;

use super::event::Uncovered;
use super::timeline::{self, ServerRange};
use crate::config::Encodings;
use crate::disk::ReadError;
use crate::interop::{self, Event, RdbReader, Record};
use crate::report::Damage;
use crate::repository::{
    Base, BaseFormat, Catalog, Repository, RepositoryError, note_damage, sequence_of,
};
use crate::transfer::{Item, Key, Progress, RepeatFinder, Repeats, counted, timestamp};

#[derive(Serialize)]
pub struct Check {
    source: String,
    format: &'static str,
    pub intact: bool,
    bases: u64,
    log_objects: u64,
    bytes: u64,
    /// The last moment that the newest base and its log claim to cover.
    until_ms: Option<u64>,
    gaps: Vec<Uncovered>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    servers: Vec<ServerRange>,
    damage: Vec<Damage>,
    /// The moment of the newest base, if there is damage and all of it is older than that.
    intact_from_ms: Option<u64>,
}

impl Check {
    pub fn of(repository: &Repository, progress: &Progress) -> Result<Self, RepositoryError> {
        let mut catalog = repository.catalog()?;
        let sizes = catalog
            .bases
            .iter()
            .map(Base::bytes)
            .chain(catalog.logs.iter().map(|it| it.stored_bytes));
        let bytes = sizes.fold(0, u64::saturating_add);
        progress.total_bytes.store(bytes, Relaxed);
        let mut faults = std::mem::take(&mut catalog.faults);
        faults.extend(repository.marker_fault());
        for base in &catalog.bases {
            let lost =
                base.part_names().chain(base.previous.clone()).filter(|name| catalog.lacks(name));
            faults.extend(lost.map(|name| repository.missing(&name)));
            note_damage(verify_base(repository, base, &progress.loaded_bytes), &mut faults)?;
        }
        faults.extend(verify_logs(repository, &catalog, &progress.loaded_bytes)?);
        if !faults.is_empty() {
            // What was pruned or merged while this ran is not lost.
            let now = repository.catalog()?;
            faults.retain(|fault| match fault {
                ReadError::Missing { path } => {
                    now.lacks(&path.file_name().unwrap_or_default().to_string_lossy())
                }
                _ => true,
            });
        }
        let newest = catalog.newest_chain();
        let intact_from_ms = newest.as_ref().and_then(|chain| {
            let floor = chain.floor();
            let is_older = |fault| sequence_in(fault).is_some_and(|sequence| sequence < floor);
            (!faults.is_empty() && faults.iter().all(is_older)).then_some(chain.base.time_ms)
        });
        let damage = Damage::list(faults)?;
        if damage.is_empty() && catalog.bases.is_empty() {
            return Err(RepositoryError::Refused(format!(
                "{repository} holds no complete backup. Take one with `perdure backup`."
            )));
        }
        Ok(Self {
            source: repository.to_string(),
            format: "repository",
            intact: damage.is_empty(),
            bases: catalog.bases.len() as u64,
            log_objects: catalog.logs.len() as u64,
            bytes,
            until_ms: newest.map(|chain| chain.last_ms()),
            gaps: gaps_in(&catalog),
            servers: timeline::server_ranges(&catalog),
            damage,
            intact_from_ms,
        })
    }
}

/// That of the object which is damaged or missing.
fn sequence_in(fault: &ReadError) -> Option<u64> {
    let (ReadError::Damaged { path, .. } | ReadError::Missing { path }) = fault else {
        return None;
    };
    sequence_of(path.file_name()?.to_str()?)
}

/// Those that a base records, and any others that `history` would show.
fn gaps_in(catalog: &Catalog) -> Vec<Uncovered> {
    let mut gaps: Vec<_> = catalog.bases.iter().skip(1).filter_map(Uncovered::before).collect();
    gaps.extend(
        timeline::gaps_ms(catalog).map(|it| Uncovered { from_ms: it.start, to_ms: it.end }),
    );
    gaps.sort_by_key(|gap| gap.to_ms);
    gaps.dedup_by_key(|gap| gap.to_ms);
    gaps
}

/// Reads every key, as a restore would.
pub(super) fn verify_base(
    repository: &Repository,
    base: &Base,
    progress: &AtomicU64,
) -> Result<(), RepositoryError> {
    if base.format == BaseFormat::Snapshot {
        return Ok(repository.open_snapshot(base, progress)?.verify(&AtomicU64::default())?);
    }
    let path = repository.path(&base.name);
    let damaged = |it: interop::ReadError| ReadError::damaged(&path, it.offset as usize, it.cause);
    let file = repository.fetch_base(base, progress)?;
    let mut reader = RdbReader::new(file, &Encodings::default()).map_err(damaged)?;
    let mut finder = RepeatFinder::start();
    while let Some(event) = reader.next_event().map_err(damaged)? {
        if let Event::Key(Record { db, key: name, value, deadline_ms, .. }) = event {
            finder.note(Item::Key(Key { db, name, value, deadline_ms }));
        }
    }
    let repeats = finder.finish().map_err(|error| RepositoryError::Refused(error.to_string()))?;
    repeats.map_or(Ok(()), |Repeats { example, .. }| {
        Err(ReadError::damaged(&path, 0, format_args!("it has {example} twice")).into())
    })
}

/// Each object names the one that it continues, so a chain is whole if all of those are there.
fn verify_logs(
    repository: &Repository,
    catalog: &Catalog,
    progress: &AtomicU64,
) -> Result<Vec<ReadError>, RepositoryError> {
    let mut faults = Vec::new();
    for (log, read) in repository.read_logs(&catalog.logs) {
        let lost = note_damage(read, &mut faults)?.filter(|it| catalog.lacks(&it.previous));
        faults.extend(lost.map(|contents| repository.missing(&contents.previous)));
        progress.fetch_add(log.stored_bytes, Relaxed);
    }
    Ok(faults)
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (bases, logs) = (counted(self.bases, "base"), counted(self.log_objects, "log object"));
        let (state, bytes) =
            (if self.intact { "intact" } else { "damaged" }, DecimalBytes(self.bytes));
        writeln!(out, "{} (repository) is {state}: {bases} and {logs}, {bytes}.", self.source)?;
        self.damage.iter().try_for_each(|damage| writeln!(out, "  {damage}"))?;
        self.gaps.iter().try_for_each(|gap| gap.fmt(out))?;
        for ServerRange { from_ms, to_ms, server } in &self.servers {
            writeln!(out, "From {server}: {} to {}.", timestamp(*from_ms), timestamp(*to_ms))?;
        }
        match (self.until_ms.map(timestamp), self.intact_from_ms.map(timestamp)) {
            (Some(until), _) if self.intact => writeln!(out, "The backup reaches {until}."),
            (Some(until), Some(from)) => writeln!(
                out,
                "The newest backup, from {from} to {until}, is intact. The damage is older, and goes \
                 once perdure prune keeps no earlier moment. With --keep 0s{} that is now.",
                if self.servers.is_empty() { "" } else { " --drop-displaced" }
            ),
            _ => writeln!(
                out,
                "Run perdure backup --full, so that later moments depend on none of these."
            ),
        }
    }
}
