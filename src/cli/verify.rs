//! `perdure verify`

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::Outcome;
use super::past::PastArgs;
use super::tool::{FilterArgs, MapArgs, Printer, with_progress};
use crate::migrate::verify::{Options, compare};

/// Compare two servers, files, folders or repositories, and name each key that differs
#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 0 if they are equal, 1 if they differ, and 2 if they could not be
compared. A is never changed, and B only by --fix. --at, --before and --db refer to A.

Examples:
  perdure verify redis://old-host redis://new-host
  perdure verify dump.rdb /var/lib/perdure --keys 'user:*'
  perdure verify redis://old-host redis://new-host --db 0 --map-db 0:3 --fix"
)]
pub struct Verify {
    /// A redis:// or rediss:// server or cluster, a file, a data folder or a repository
    #[arg(value_name = "A")]
    a: PathBuf,
    /// Another of these
    #[arg(value_name = "B")]
    b: PathBuf,
    /// Make the server B equal to A: copy what differs, and delete what only B has
    #[arg(long)]
    fix: bool,
    /// B may hold keys of its own: neither report nor delete what only B has
    #[arg(long)]
    merge: bool,
    /// List what Perdure has no type for or B cannot hold, but do not count it as a difference
    #[arg(long)]
    skip_unsupported: bool,
    /// How far one server may be behind the other. A difference counts once it has stood that long
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    lag: Duration,
    #[command(flatten)]
    map: MapArgs,
    #[command(flatten)]
    past: PastArgs,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    filter: FilterArgs,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give seconds from 0 to 86400, such as 0.5")
}

impl Verify {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.verify())
    }

    fn verify(self) -> Outcome {
        let options = Options {
            filter: self.filter.into(),
            db_map: self.map.try_into()?,
            lag: self.lag,
            fixes: self.fix,
            skips_unsupported: self.skip_unsupported,
            ignores_extra: self.merge,
            fence: None,
        };
        let a = self.past.locate(&self.a.into())?;
        let a = if self.fix { a.rereadable()? } else { a };
        let b = self.past.into_latest().locate(&self.b.into())?;
        let verdict = with_progress("Comparing", |progress| compare(&a, &b, &options, progress))?;
        self.printer.finish(&verdict, verdict.is_equal())
    }
}
