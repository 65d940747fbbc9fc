//! `perdure migrate`

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::ProgressBar;

use super::Outcome;
use super::past::PastArgs;
use super::tool::{EXIT_FINDINGS, MapArgs, NameArgs, Printer, SourceArg};
use crate::migrate::{Ending, Event, Existing, Options, migrate};
use crate::transfer::{ServerUrl, StopSignals};

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Copy a server, a cluster, a file or a backup into a running Perdure, Redis or Valkey
#[derive(clap::Args)]
#[command(
    after_help = "After a kill or a lost connection, the same command goes on from where the target is.
The exit code is 0 when the job is done or --follow is stopped or taken over, 1 if --dry-run finds
something that cannot be carried or a cutover is interrupted, and 2 on an error.

Examples:
  perdure migrate redis://old:6379 redis://new:6379 --dry-run
  perdure migrate redis://old:6379 redis://new:6379 --follow
  perdure migrate redis://old:6379 redis://new:6379 --cutover
  perdure migrate dump.rdb redis://new:6379 --merge --keys 'user:*' --map-db 0:3"
)]
pub struct Migrate {
    #[command(flatten)]
    source: SourceArg,
    /// redis://[[USER]:PASSWORD@]HOST[:PORT], or rediss://...[?cacert=FILE&cert=FILE&key=FILE&verify-hostname=no]
    target: String,
    /// Keep the target in step, through outages, until SIGINT or SIGTERM. Prints rate, lag and ETA
    #[arg(long)]
    follow: bool,
    /// Catch up, pause the source's writes, drain, verify, and say when to switch
    #[arg(long)]
    cutover: bool,
    /// How long the source's writes stay paused after a cutover
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "cutover")]
    #[arg(value_parser = clap::value_parser!(u32).range(10..))]
    pause: u32,
    /// Change nothing, and report what the target could not hold
    #[arg(long)]
    dry_run: bool,
    /// First delete the target's keys that the filters cover, and without filters its libraries
    #[arg(long)]
    replace: bool,
    /// Keep the target's keys and libraries, unless the source has the same names
    #[arg(long, conflicts_with = "replace")]
    merge: bool,
    /// Leave out and list what the target cannot hold, instead of stopping
    #[arg(long)]
    skip_unsupported: bool,
    /// Copy at most this many keys a second. Later writes are passed on as they come
    #[arg(long, value_name = "KEYS", value_parser = clap::value_parser!(u64).range(1..))]
    rate: Option<u64>,
    #[command(flatten)]
    map: MapArgs,
    #[command(flatten)]
    past: PastArgs,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    filter: NameArgs,
}

impl Migrate {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.migrate())
    }

    fn migrate(self) -> Outcome {
        let (target, printer) = (ServerUrl::parse(&self.target)?, self.printer);
        let options = Options {
            filter: self.filter.into(),
            db_map: self.map.try_into()?,
            existing: match (self.replace, self.merge) {
                (true, _) => Existing::Replace,
                (_, true) => Existing::Merge,
                _ => Existing::Refuse,
            },
            skips_unsupported: self.skip_unsupported,
            keys_per_second: self.rate,
            follows: self.follow,
            cutover: self.cutover.then(|| Duration::from_secs(self.pause.into())),
            is_dry_run: self.dry_run,
        };
        let source = self.past.locate(&self.source)?.rereadable()?;
        if (self.follow || self.cutover) && !self.dry_run {
            catch_signals()?;
        }
        let line = ProgressBar::new_spinner();
        let listener = |event: &Event| match event {
            // A migration is worth more than its messages.
            _ if options.follows => _ = printer.print(io::stdout(), event),
            Event::Status(status) => line.set_message(status.to_string()),
            Event::Note { .. } => line.suspend(|| _ = write!(io::stderr(), "{event}")),
        };
        let done = migrate(&source, &target, &options, &listener, &IS_INTERRUPTED);
        line.finish_and_clear();
        let done = done?;
        let falls_short = match done.outcome {
            Ending::DryRun => !done.skipped.is_empty() && !options.skips_unsupported,
            Ending::Stopped => self.cutover,
            Ending::Finished | Ending::CutOver | Ending::TakenOver => false,
        };
        printer.finish(&done, !falls_short)
    }
}

/// The first signal asks the migration to stop. A second does not wait for that, which is safe too.
fn catch_signals() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = runtime.block_on(async { StopSignals::catch() })?;
    std::thread::spawn(move || {
        loop {
            runtime.block_on(signals.next());
            if IS_INTERRUPTED.swap(true, Relaxed) {
                std::process::exit(EXIT_FINDINGS.into());
            }
        }
    });
    Ok(())
}
