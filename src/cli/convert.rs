//! `perdure convert`

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::Outcome;
use super::mistakes::refuse_server;
use super::past::PastArgs;
use super::tool::{DialectArg, FilterArgs, Printer, SourceArg, one_of, with_progress};
use crate::migrate::unfinished_copy;
use crate::report::Written;
use crate::transfer::{Filter, Format, Output, PIPE, Passage};

/// Write a source's data as an RDB, an AOF, JSON lines or a new data folder
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perdure convert /var/lib/perdure dump.rdb
  perdure convert redis-8.rdb valkey.rdb --for valkey-9
  perdure convert dump.rdb - --to aof --keys 'user:*' | redis-cli --pipe
  perdure convert appendonlydir /var/lib/perdure")]
pub struct Convert {
    #[command(flatten)]
    source: SourceArg,
    #[command(flatten)]
    past: PastArgs,
    /// A file ending in .rdb, .aof or .jsonl, a new data folder, or - for standard output
    #[arg(value_name = "OUT")]
    out: PathBuf,
    /// The output's format, where its name does not say
    #[arg(long, value_name = "FORMAT", value_parser = one_of(Format::WRITABLE, Format::name))]
    to: Option<Format>,
    #[command(flatten)]
    dialect: DialectArg,
    /// Leave out and list what the output cannot hold, instead of stopping
    #[arg(long)]
    skip_unsupported: bool,
    /// Replace the output file if it exists
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Convert {
    pub fn run(self) -> Outcome {
        let mut messages: Box<dyn Write> = if self.out == Path::new(PIPE) {
            Box::new(io::stderr())
        } else {
            Box::new(io::stdout())
        };
        let printer = self.printer;
        let outcome =
            self.convert().and_then(|written| Ok(printer.print(&mut messages, &written)?));
        printer.conclude(messages, outcome.map(|()| ExitCode::SUCCESS))
    }

    fn convert(self) -> Result<Written, Box<dyn std::error::Error>> {
        refuse_server(
            &self.out,
            "`perdure restore` and `perdure migrate` write to a running server.",
        )?;
        let format = self.to.or_else(|| Format::for_output(&self.out)).ok_or_else(|| {
            format!(
                "the name {} does not say which format to write. End it in .rdb, .aof or .jsonl, or give --to.",
                self.out.display()
            )
        })?;
        let dialect = self.dialect.for_output(Some(format))?;
        let (location, filter) = (self.past.locate(&self.source)?, Filter::from(self.filter));
        location.refuse_as_output(&self.out)?;
        Output::refuse_to_overwrite(&self.out, format, self.replace)?;
        let unfinished = location.server().map(unfinished_copy).transpose()?.flatten();
        let must_choose = dialect.is_none() && format.has_dialects();
        let location = if must_choose { location.rereadable()? } else { location };
        let mut source =
            with_progress("Reading", |progress| location.open(progress))?.narrowed(&filter);
        let dialect = match must_choose {
            true => Some(with_progress("Choosing a dialect", |progress| {
                source.widest_dialect(&filter, progress)
            })?),
            false => dialect,
        };
        let output =
            Output::create(&self.out, format, dialect, self.replace)?.fed_from(location.format);
        let passed = with_progress("Writing", |progress| {
            let mut passage = Passage::new(output, &filter, self.skip_unsupported);
            source.read(progress, &mut passage)?;
            passage.finish()
        })?;
        let mut written = Written::from(passed);
        written.notes.splice(..0, unfinished.into_iter().chain(source.into_warnings()));
        Ok(written)
    }
}
