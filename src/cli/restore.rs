//! `perdure restore`

use std::io;
use std::path::{Path, PathBuf};

use super::Outcome;
use super::mistakes::refuse_server;
use super::past::{PastArgs, open_timeline};
use super::tool::{DialectArg, FilterArgs, Printer, with_progress};
use crate::backup::timeline::{self, Target};
use crate::transfer::{Format, LiveServer, Output, Server, ServerUrl, refuse_output_among};

/// Bring back the data of any stored moment, into a new folder, an RDB or a running server
#[derive(clap::Args)]
#[command(
    after_help = "Without --at or --before, it restores the latest moment. The exit code is 0
if that was done, and 2 otherwise.

Examples:
  perdure restore s3://bucket/cache /var/lib/perdure
  perdure restore /var/lib/perdure past.rdb --at '10 minutes ago'
  perdure restore /var/lib/perdure redis://localhost --before 3fa81c07:52114 --keys user:17"
)]
pub struct Restore {
    /// A repository, or a data folder, whose server may be running
    #[arg(value_name = "REPO|FOLDER")]
    source: PathBuf,
    /// A new data folder, a file ending in .rdb, .aof or .jsonl, or a redis:// or rediss:// server
    target: PathBuf,
    #[command(flatten)]
    past: PastArgs,
    /// Read everything and say what would be restored, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Overwrite the file, or the server's keys of the same names. Its other keys stay
    #[arg(long)]
    replace: bool,
    /// Move every deadline by the time since that moment, so that keys have the time they had left
    #[arg(long)]
    shift_ttl: bool,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Restore {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.restore())
    }

    fn restore(self) -> Outcome {
        let name = self.target.to_string_lossy();
        let mut server;
        let target = if Server::is_named_by(&self.target) {
            self.dialect.for_output(None)?;
            server = LiveServer::connect(&ServerUrl::parse(&name)?)?;
            Target::Server(&mut server)
        } else {
            let format = self.format_for(&self.target)?;
            Target::Path(&self.target, format, self.dialect.for_output(Some(format))?)
        };
        let restore = timeline::Restore {
            filter: self.filter.into(),
            is_dry_run: self.dry_run,
            may_replace: self.replace,
            shifts_deadlines: self.shift_ttl,
        };
        let timeline = open_timeline(&self.source, &self.past.key)?;
        let moment = timeline.find(self.past.wanted())?;
        let restored =
            with_progress("Restoring", |progress| restore.run(moment, target, progress))?;
        self.printer.finish(&restored, true)
    }

    fn format_for(&self, path: &Path) -> Result<Format, Box<dyn std::error::Error>> {
        refuse_server(path, "Write redis:// before it for a server, or ./ for a new folder.")?;
        let format = Format::for_output(path).ok_or(
            "the target must be a new folder without an extension, an .rdb, .aof or .jsonl file, or a redis:// URL",
        )?;
        refuse_output_among(&self.source, path)?;
        Output::refuse_to_overwrite(path, format, self.replace)?;
        Ok(format)
    }
}
