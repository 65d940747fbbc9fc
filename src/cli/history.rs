//! `perdure history`

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::Outcome;
use super::key::KeyArg;
use super::past::open_timeline;
use super::tool::{Printer, with_progress};
use crate::backup::timeline;

/// List the moments that can be restored, and each FLUSHALL, FLUSHDB and SWAPDB among them
#[derive(clap::Args)]
#[command(after_help = "The exit code is 1 if it came across a damaged or missing file.

Examples:
  perdure history /var/lib/perdure
  perdure history s3://bucket/cache --keys 'user:17*'")]
pub struct History {
    /// A repository, or a data folder, whose server may be running
    #[arg(value_name = "REPO|FOLDER")]
    source: PathBuf,
    /// Also list the writes to keys that match this pattern. Can be repeated
    #[arg(long, value_name = "GLOB")]
    keys: Vec<OsString>,
    /// List only the last N events of each range
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
    #[command(flatten)]
    key: KeyArg,
    #[command(flatten)]
    printer: Printer,
}

impl History {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.list())
    }

    fn list(self) -> Outcome {
        let timeline = open_timeline(&self.source, &self.key)?;
        let globs: Vec<_> = self.keys.into_iter().map(OsString::into_vec).collect();
        let history = with_progress("Reading the log", |progress| {
            timeline::History::of(&timeline, &globs, self.limit, progress)
        })?;
        self.printer.finish(&history, history.faults.is_empty())
    }
}
