//! `perdure check`

use std::io;
use std::path::PathBuf;

use super::Outcome;
use super::key::KeyArg;
use super::tool::{FilterArgs, Printer, SourceArg, with_progress};
use crate::repository::Repository;
use crate::transfer::{Filter, Format, LaterWrites, Output, Passage};
use crate::{backup, report};

/// Verify every checksum and structure of a file, folder or repository, and save what damage has left
#[derive(clap::Args)]
#[command(
    after_help = "The source is never changed. The exit code is 0 if it is intact, 1 if it is
damaged, and 2 if it could not be checked. With --repair, 1 means that data was lost.

Examples:
  perdure check /var/lib/perdure
  perdure check dump.rdb --repair /var/lib/perdure-repaired"
)]
pub struct Check {
    #[command(flatten)]
    source: SourceArg,
    #[command(flatten)]
    key: KeyArg,
    /// Write what can be saved to this new data folder, and say what was lost
    #[arg(long, value_name = "NEW_FOLDER")]
    repair: Option<PathBuf>,
    /// Go on past a gap in Perdure's log. That saves more, but in a state the data never had
    #[arg(long, requires = "repair")]
    keep_later_writes: bool,
    /// Leave out and list the keys that Perdure has no type for, instead of stopping
    #[arg(long, requires = "repair")]
    skip_unsupported: bool,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Check {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.check())
    }

    fn check_repository(self) -> Outcome {
        if self.repair.is_some() {
            return Err(
                "a repository cannot be repaired. Restore an earlier moment, or take a new backup."
                    .into(),
            );
        }
        let repository = Repository::open(&self.source.path, self.key.read()?)?;
        let found = with_progress("Checking", |progress| backup::Check::of(&repository, progress))?;
        self.printer.finish(&found, found.intact)
    }

    fn check(self) -> Outcome {
        if Repository::is_at(&self.source.path) {
            return self.check_repository();
        }
        let (location, filter) = (self.source.locate()?, Filter::from(self.filter));
        let output = self
            .repair
            .map(|path| Output::create(&path, Format::Folder, None, false))
            .transpose()?;
        let location = if output.is_some() { location.rereadable()? } else { location };
        let mut found =
            with_progress("Checking", |progress| report::Check::of(&location, &filter, progress))?;
        if let Some(output) = output {
            let later_writes =
                if self.keep_later_writes { LaterWrites::Keep } else { LaterWrites::Drop };
            let mut passage = Passage::new(output, &filter, self.skip_unsupported);
            let lost = with_progress("Repairing", |progress| {
                location.salvage(later_writes, progress, &mut passage)
            })?;
            let (written, filtered) = (passage.finish()?.into(), !filter.passes_all());
            found.repair = Some(report::Repair { written, lost, filtered });
        }
        let is_good = found.repair.as_ref().map_or(found.intact, |repair| repair.lost.is_empty());
        self.printer.finish(&found, is_good)
    }
}
