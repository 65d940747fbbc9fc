//! `perdure inspect`

use std::io::{self, Write};
use std::path::PathBuf;

use super::Outcome;
use super::past::PastArgs;
use super::tool::{FilterArgs, Printer, SourceArg, with_progress};
use crate::config::{Config, Encodings};
use crate::report::Inspector;
use crate::transfer::{Filter, Item, NewFile, Sink, TransferError, now_ms};

/// Show where the bytes go: by type, database, prefix and TTL, and the biggest keys
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perdure inspect dump.rdb --html report.html
  perdure inspect /var/lib/perdure --keys 'session:*' --top 50
  redis-cli --rdb - | perdure inspect -")]
pub struct Inspect {
    #[command(flatten)]
    source: SourceArg,
    #[command(flatten)]
    past: PastArgs,
    /// Also write the report as one self-contained page, with a treemap of the prefixes
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How many keys and prefixes to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: u16,
    /// The characters that end a part of a key's name
    #[arg(long, value_name = "CHARS", default_value = ":/|", value_parser = separators)]
    separators: String,
    /// Take the encoding thresholds from this config file instead of the defaults
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    filter: FilterArgs,
}

fn separators(text: &str) -> Result<String, &'static str> {
    let is_fit = |letter: char| letter.is_ascii() && letter != '*';
    text.chars().all(is_fit).then(|| text.into()).ok_or("they must be ASCII, and not *")
}

impl Inspect {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.inspect())
    }

    fn inspect(self) -> Outcome {
        let limits = match self.config {
            Some(path) => Config::from_args(&[path.into()])?.encodings,
            None => Encodings::default(),
        };
        let (location, filter) = (self.past.locate(&self.source)?, Filter::from(self.filter));
        if let Some(path) = &self.html {
            location.refuse_as_output(path)?;
        }
        // A slip of the hand must not put the page in the place of data.
        let is_page =
            |path: &PathBuf| path.extension().is_some_and(|it| it == "html" || it == "htm");
        if let Some(path) = self.html.as_ref().filter(|path| !is_page(path) && path.exists()) {
            let path = path.display();
            return Err(format!(
                "{path} exists. Give --html a new name, or one that ends in .html."
            )
            .into());
        }
        let page = self.html.map(|path| NewFile::create(&path, is_page(&path))).transpose()?;
        let mut inspector = Inspector::new(
            location.to_string(),
            now_ms(),
            limits,
            self.separators.as_bytes(),
            self.top.into(),
        );
        let notes = with_progress("Reading", |progress| {
            let mut source = location.open(progress)?.narrowed(&filter);
            source.read(progress, &mut |item: Item| {
                if filter.passes(item) { inspector.put(item) } else { Ok(()) }
            })?;
            Ok::<_, TransferError>(source.into_warnings())
        })?;
        let inspection = inspector.finish(notes);
        if let Some(mut page) = page {
            write!(page, "{}", inspection.html())
                .map_err(TransferError::io("write", &page.path))?;
            page.publish()?;
        }
        self.printer.finish(&inspection, true)
    }
}
