//! The options that name a past moment of a data folder or a repository.

use std::path::Path;

use super::key::KeyArg;
use super::tool::{SourceArg, with_progress};
use crate::backup::timeline::{Mark, RestoreError, Timeline, Wanted, parse_time};
use crate::repository::Repository;
use crate::transfer::Location;

#[derive(clap::Args)]
pub struct PastArgs {
    /// The data as of this time: RFC 3339, Unix milliseconds, or such as "10 minutes ago"
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<u64>,
    /// The data just before this position, as `perdure history` shows it
    #[arg(long, value_name = "POSITION", conflicts_with = "at")]
    before: Option<Mark>,
    #[command(flatten)]
    pub key: KeyArg,
}

pub fn open_timeline(place: &Path, key: &KeyArg) -> Result<Timeline, RestoreError> {
    let key = key.read()?;
    with_progress("Reading the history", |progress| Timeline::open(place, key, progress))
}

impl PastArgs {
    pub fn wanted(&self) -> Wanted {
        self.at.map(Wanted::At).or(self.before.map(Wanted::Before)).unwrap_or(Wanted::Latest)
    }

    /// The same key, for the latest moment.
    pub fn into_latest(self) -> Self {
        Self { at: None, before: None, ..self }
    }

    /// Any source as it is, or a folder or a repository at the moment that is named.
    pub fn locate(&self, source: &SourceArg) -> Result<Location, RestoreError> {
        if matches!(self.wanted(), Wanted::Latest) && !Repository::is_at(&source.path) {
            return Ok(source.locate()?);
        }
        let timeline = open_timeline(&source.path, &self.key)?;
        let mut moment = timeline.find(self.wanted())?;
        with_progress("Replaying", |progress| moment.location(progress))
    }
}
