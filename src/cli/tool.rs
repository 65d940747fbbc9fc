//! What the tools share: a source with filters, progress, `--json` and exit codes.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::Outcome;
use super::mistakes::{advice_on_disk, refuse_server, without_credentials};
use crate::interop::Dialect;
use crate::transfer::{DbMap, Filter, Format, Location, Progress, Server, TransferError};
use crate::value::Kind;

/// The tool did its job, and the answer is bad: the source is damaged, or data was lost.
pub const EXIT_FINDINGS: u8 = 1;
/// The tool could not do its job. Wrong arguments give this too.
const EXIT_FAILED: u8 = 2;
const FILTERS: &str = "Filters (each can be repeated)";

#[derive(clap::Args)]
pub struct SourceArg {
    /// An RDB, AOF, JSONL or snapshot file, an AOF folder, a data folder, a repository, a redis:// URL, or - for standard input
    #[arg(value_name = "SOURCE")]
    pub path: PathBuf,
    /// The source file's format, where its first bytes and its name do not say
    #[arg(long, value_name = "FORMAT", value_parser = one_of(Format::FILES, Format::name))]
    from: Option<Format>,
}

impl From<PathBuf> for SourceArg {
    fn from(path: PathBuf) -> Self {
        Self { path, from: None }
    }
}

impl SourceArg {
    pub fn locate(&self) -> Result<Location, TransferError> {
        if !Server::is_named_by(&self.path) {
            let instead = "Name a server as redis://HOST:PORT, or rediss://HOST:PORT for TLS.";
            refuse_server(&self.path, instead).map_err(TransferError::Refused)?;
        }
        Location::find(&self.path, self.from)
    }
}

#[derive(clap::Args, Clone, Copy)]
pub struct DialectArg {
    /// The server that must be able to load the RDB or AOF [default: the widest choice that loses nothing]
    #[arg(long = "for", value_name = "SERVER", value_parser = one_of(&Dialect::ALL, Dialect::name))]
    dialect: Option<Dialect>,
}

impl DialectArg {
    /// The choice for an output in `format`, which is `None` for a server.
    pub fn for_output(self, format: Option<Format>) -> Result<Option<Dialect>, &'static str> {
        if self.dialect.is_some() && !format.is_some_and(Format::has_dialects) {
            return Err("--for applies only to an RDB or an AOF. Leave it out.");
        }
        Ok(self.dialect)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = FILTERS)]
pub struct NameArgs {
    /// Only keys of this database
    #[arg(long, value_name = "N")]
    db: Vec<usize>,
    /// Only keys that match this pattern, as KEYS takes it, and no function libraries
    #[arg(long, value_name = "GLOB")]
    keys: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct FilterArgs {
    #[command(flatten)]
    names: NameArgs,
    /// Only keys of this type
    #[arg(help_heading = FILTERS)]
    #[arg(long = "type", value_name = "TYPE", value_parser = one_of(Kind::ALL, |kind| kind.name()))]
    kinds: Vec<Kind>,
}

#[derive(clap::Args)]
pub struct MapArgs {
    /// The source's database FROM is the target's database TO. Can be repeated
    #[arg(long, value_name = "FROM:TO", value_parser = database_pair)]
    map_db: Vec<(usize, usize)>,
}

fn database_pair(text: &str) -> Result<(usize, usize), &'static str> {
    let number = |text: &str| text.parse::<u16>().ok().map(usize::from);
    let pair = text.split_once(':').and_then(|(from, to)| number(from).zip(number(to)));
    pair.ok_or("give the numbers of two databases, such as 0:3")
}

impl TryFrom<MapArgs> for DbMap {
    type Error = TransferError;

    fn try_from(args: MapArgs) -> Result<Self, TransferError> {
        Self::new(args.map_db)
    }
}

#[derive(clap::Args, Clone, Copy)]
pub struct Printer {
    /// Print the result, or the error, as one JSON object
    #[arg(long)]
    json: bool,
}

/// Parses the name of one of `all`.
pub fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|it| name(*it)))
        .map(move |text| *all.iter().find(|it| name(**it) == text).expect("clap has checked it"))
}

impl From<NameArgs> for Filter {
    fn from(args: NameArgs) -> Self {
        let globs = args.keys.into_iter().map(OsString::into_vec).collect();
        Self { databases: args.db, globs, kinds: Vec::new() }
    }
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Self {
        Self { kinds: args.kinds, ..args.names.into() }
    }
}

impl Printer {
    pub fn print(self, out: impl Write, result: &(impl Serialize + Display)) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        let written = match self.json {
            true => serde_json::to_writer(&mut out, result)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out)),
            false => write!(out, "{result}"),
        };
        match written.and_then(|()| out.flush()) {
            // Whoever reads only the first lines has what they wanted.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }

    /// Prints the result of a tool that has done its job.
    pub fn finish(self, result: &(impl Serialize + Display), is_good: bool) -> Outcome {
        self.print(io::stdout(), result)?;
        Ok(if is_good { ExitCode::SUCCESS } else { EXIT_FINDINGS.into() })
    }

    /// Reports a tool's failure. `out` is where its result would have gone.
    pub fn conclude(self, mut out: impl Write, outcome: Outcome) -> Outcome {
        outcome.or_else(|error| {
            let error = without_credentials(&error.to_string()) + advice_on_disk(&*error);
            // The exit code is all that is left if these fail.
            let _ = match self.json {
                true => writeln!(out, "{}", serde_json::json!({ "error": error })),
                false => writeln!(io::stderr(), "perdure: {error}"),
            };
            Ok(ExitCode::from(EXIT_FAILED))
        })
    }
}

/// Shows how far `work` is on standard error, if that is a terminal and the work takes a while.
pub fn with_progress<R>(label: &'static str, work: impl FnOnce(&Progress) -> R) -> R {
    const BAR: &str = "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
    const SPINNER: &str = "{msg} {spinner} {decimal_bytes}, {decimal_bytes_per_sec}";
    let (progress, (running, ended)) = (&Progress::default(), mpsc::channel::<()>());
    if !io::stderr().is_terminal() {
        return work(progress);
    }
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let bar = ProgressBar::no_length().with_message(label);
            while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                let (done, total) =
                    (progress.loaded_bytes.load(Relaxed), progress.total_bytes.load(Relaxed));
                let template = if done < total { BAR } else { SPINNER };
                bar.set_style(
                    ProgressStyle::with_template(template).expect("the templates are valid"),
                );
                bar.update(|state| {
                    state.set_len(total);
                    state.set_pos(done);
                });
            }
            bar.finish_and_clear();
        });
        let _running = running;
        work(progress)
    })
}
