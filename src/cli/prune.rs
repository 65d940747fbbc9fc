//! `perdure prune`

use std::io;
use std::path::PathBuf;

use jiff::{Span, SpanRelativeTo, Unit};

use super::Outcome;
use super::key::KeyArg;
use super::tool::{Printer, with_progress};
use crate::backup::{Pruned, Retention};
use crate::repository::Repository;
use crate::transfer::now_ms;

/// Remove from a repository what no recent moment needs, and merge its small objects
#[derive(clap::Args)]
#[command(
    after_help = "The newest backup always stays. Small log objects that stay are merged into larger ones. It is
safe to run beside a backup.

Examples:
  perdure prune /backups/cache --keep 7d
  perdure prune s3://bucket/cache --keep 36h --dry-run"
)]
pub struct Prune {
    /// A folder or an s3:// URL
    #[arg(value_name = "REPO")]
    repository: PathBuf,
    /// Every moment that is at most this old stays restorable, such as 36h, 7d or 4w
    #[arg(long = "keep", value_name = "AGE", value_parser = age_ms)]
    keep_ms: u64,
    /// Do not spare the last backup of a server that an unrelated one has followed here
    #[arg(long)]
    drop_displaced: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    key: KeyArg,
    #[command(flatten)]
    printer: Printer,
}

fn age_ms(text: &str) -> Result<u64, &'static str> {
    let span = text.parse::<Span>().ok();
    let total =
        span.and_then(|it| it.total((Unit::Millisecond, SpanRelativeTo::days_are_24_hours())).ok());
    total.filter(|&ms| ms >= 0.0).map(|ms| ms as u64).ok_or("give a number and s, m, h, d or w")
}

impl Prune {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.prune())
    }

    fn prune(self) -> Outcome {
        let repository = Repository::open(&self.repository, self.key.read()?)?;
        let cutoff_ms = now_ms().saturating_sub(self.keep_ms);
        let retention = Retention { cutoff_ms, keeps_displaced: !self.drop_displaced };
        let pruned = with_progress("Pruning", |progress| {
            Pruned::to(retention, &repository, self.dry_run, progress)
        })?;
        self.printer.finish(&pruned, true)
    }
}
