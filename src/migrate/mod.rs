//! Moves data into a running server while its source keeps taking writes, and verifies the result.
//!
//! - The source's data is never changed.
//! - All that a migration must remember is in its target, so a run can be killed at any moment.
//! - A command is passed on only where the target is sure to do what the source did. In every other
//!   case its keys are copied again.
//!
//! `docs/migration.md` explains it to its users.

mod claim;
mod copy;
mod cutover;
mod deadlines;
mod fitness;
mod hash_sets;
mod losses;
mod once;
mod record;
mod rights;
mod run;
mod status;
mod stream;
mod target;
pub mod verify;

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use fitness::unfinished_copy;
use run::Run;
use status::Meter;
pub use status::{Ending, Event, Migrated};

use crate::log::random_bytes;
use crate::transfer::{
    DbMap, Filter, Item, Location, ServerUrl, Shown, TransferError, is_bookkeeping,
};

pub struct Options {
    /// Chooses by database and name, not by type.
    pub filter: Filter,
    pub db_map: DbMap,
    pub existing: Existing,
    pub skips_unsupported: bool,
    pub keys_per_second: Option<u64>,
    /// Goes on until it is interrupted, through any outage.
    pub follows: bool,
    /// Ends with a cutover, after which the source's writes stay paused for this long.
    pub cutover: Option<Duration>,
    pub is_dry_run: bool,
}

/// What becomes of the data that a target holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    Replace,
    Merge,
}

struct Job<'a> {
    source: &'a Location,
    target: &'a ServerUrl,
    options: &'a Options,
    meter: &'a Meter<'a>,
    /// The token that tells this process's batches from those of any other.
    run: String,
    has_claimed: Cell<bool>,
}

/// Blocks, and so must not be called from an async task. A file must be `rereadable`.
pub fn migrate(
    source: &Location,
    target: &ServerUrl,
    options: &Options,
    listener: &dyn Fn(&Event),
    is_interrupted: &AtomicBool,
) -> Result<Migrated, TransferError> {
    if source.server().is_none() && options.needs_stream() {
        return Err(TransferError::Refused(format!(
            "{source} is no running server, so it cannot be followed. Leave out --follow and --cutover."
        )));
    }
    let (meter, token) = (&Meter::new(listener, is_interrupted), hex::encode(random_bytes::<8>()));
    let job = Job { source, target, options, meter, run: token, has_claimed: Cell::new(false) };
    let mut run = Run::default();
    match options.is_dry_run {
        true => job.dry_run(&mut run.done)?,
        false => job.run(&mut run).map_err(|error| job.with_evictions(error, &run))?,
    }
    let (source, target, commands) = (source.to_string(), target.to_string(), meter.commands());
    Ok(Migrated { source, target, commands, ..run.done })
}

impl Options {
    /// `--replace` would delete what a merge is meant to keep.
    fn way_to_start_anew(&self) -> String {
        let first = format!("delete the target's key {}", Shown(record::RECORD_KEY));
        match self.existing {
            Existing::Merge => format!("{first}, and run this command again"),
            _ => format!("{first} and give --replace, which deletes the target's data"),
        }
    }

    fn needs_stream(&self) -> bool {
        self.follows || self.cutover.is_some()
    }

    /// Whether the target may hold keys that are not the job's.
    fn spares_keys(&self) -> bool {
        self.existing == Existing::Merge
            || (self.existing == Existing::Replace
                && !(self.filter.passes_all() && self.db_map.pairs().is_empty()))
    }

    /// `None` if the job does not write to the target's database `db`.
    fn source_db(&self, db: usize) -> Option<usize> {
        self.db_map.source(db).filter(|&it| self.filter.passes_database(it))
    }

    #[inline]
    fn passes(&self, item: Item<'_>) -> bool {
        self.filter.passes(item) && !matches!(item, Item::Key(key) if is_bookkeeping(key.name))
    }
}

impl Job<'_> {
    /// The part of the command line that must be the same for a run to go on from another.
    fn description(&self) -> String {
        let Options { filter, db_map, existing, .. } = self.options;
        let mut options: Vec<_> = (filter.databases.iter().map(|db| format!(" --db {db}")))
            .chain(filter.globs.iter().map(|glob| format!(" --keys '{}'", glob.escape_ascii())))
            .chain(db_map.pairs().iter().map(|(from, to)| format!(" --map-db {from}:{to}")))
            .chain((*existing == Existing::Merge).then(|| " --merge".into()))
            .collect();
        options.sort();
        format!("{}{}", self.source, options.concat())
    }
}
