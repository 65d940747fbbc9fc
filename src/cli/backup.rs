//! `perdure backup`

use std::io;
use std::path::PathBuf;

use super::Outcome;
use super::key::KeyArg;
use super::tool::{Printer, with_progress};
use crate::backup::{Event, Options, back_up};
use crate::repository::{Key, Repository};
use crate::transfer::{Progress, ServerUrl};

/// Back up a running Perdure, Redis or Valkey into a folder or an S3 bucket
#[derive(clap::Args)]
#[command(after_help = "The first run takes a base. Later runs fetch only the log since, if the
source still has it, and record a gap if not. The exit code is 0 once the backup is complete and
read back, and 2 otherwise.

A password can also come from REDISCLI_AUTH, and S3's credentials from AWS_ACCESS_KEY_ID and
AWS_SECRET_ACCESS_KEY.

Examples:
  perdure backup redis://localhost:6379 /backups/cache
  perdure backup --follow redis://localhost 's3://bucket/cache?region=eu-west-1'")]
pub struct Backup {
    /// redis://[[USER]:PASSWORD@]HOST[:PORT], or rediss://...[?cacert=FILE&cert=FILE&key=FILE&verify-hostname=no]
    source: String,
    /// A folder, or s3://BUCKET/PREFIX[?endpoint=URL&region=NAME&credentials=instance]
    #[arg(value_name = "REPO")]
    repository: PathBuf,
    /// Keep shipping the log, through outages, until SIGINT or SIGTERM. Prints a line per event
    #[arg(long)]
    follow: bool,
    /// Take a new base even if the log has not outgrown the last
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    key: KeyArg,
    /// First make the key file, which must not exist. Without it the backup cannot be read
    #[arg(long)]
    create_key: bool,
    #[command(flatten)]
    printer: Printer,
}

impl Backup {
    pub fn run(self) -> Outcome {
        self.printer.conclude(io::stdout(), self.back_up())
    }

    fn back_up(self) -> Outcome {
        let Self { follow, full, printer, .. } = self;
        let source = ServerUrl::parse(&self.source)?;
        let key = match self.create_key {
            true => Some(Key::create(
                &self
                    .key
                    .path()
                    .ok_or("--create-key needs --key-file FILE, to say where the key goes")?,
            )?),
            false => self.key.read()?,
        };
        let repository = Repository::open_or_create(&self.repository, key)?;
        let listener = move |event: &Event| {
            if follow {
                // A backup is worth more than its messages.
                let _ = printer.print(io::stdout(), event);
            }
        };
        let work = |progress: &_| {
            back_up(source, repository, Options { follow, full }, progress, listener)
        };
        let taken =
            if follow { work(&Progress::default()) } else { with_progress("Backing up", work) }?;
        printer.finish(&taken, true)
    }
}
