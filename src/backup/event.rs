//! What a backup says while it runs, and at its end.

use std::fmt;

use indicatif::DecimalBytes;
use serde::Serialize;

use crate::repository::Base;
use crate::transfer::{counted, timestamp};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Base { name: String, time_ms: u64, bytes: u64 },
    Gap(Uncovered),
    Following { history: String, offset: u64 },
    Warning { message: String },
}

/// A time of which no moment can be restored.
#[derive(Serialize)]
pub struct Uncovered {
    pub from_ms: u64,
    pub to_ms: u64,
}

/// What a run has added.
#[derive(Default, Serialize)]
pub struct Taken {
    pub source: String,
    pub repository: String,
    bases: u64,
    base_bytes: u64,
    pub log_objects: u64,
    pub log_bytes: u64,
    /// The last moment that the repository covers.
    pub until_ms: Option<u64>,
    gaps: Vec<Uncovered>,
    warnings: Vec<String>,
}

impl Uncovered {
    pub fn before(base: &Base) -> Option<Self> {
        base.gap.map(|gap| Self { from_ms: gap.from_ms, to_ms: base.time_ms })
    }
}

impl Taken {
    /// A run that follows has told its warnings already, and may have any number of them.
    pub(super) fn note(&mut self, event: Event, follows: bool) {
        match event {
            Event::Base { time_ms, bytes, .. } => {
                (self.bases, self.base_bytes) = (self.bases + 1, self.base_bytes + bytes);
                self.until_ms = self.until_ms.max(Some(time_ms));
            }
            Event::Gap(gap) => self.gaps.push(gap),
            Event::Warning { message } if !follows => self.warnings.push(message),
            Event::Warning { .. } | Event::Following { .. } => {}
        }
    }
}

impl fmt::Display for Uncovered {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (from, to) = (timestamp(self.from_ms), timestamp(self.to_ms));
        writeln!(out, "Gap: no moment between {from} and {to} can be restored.")
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Base { time_ms, bytes, .. } => {
                writeln!(out, "Took a base of {} at {}.", DecimalBytes(*bytes), timestamp(*time_ms))
            }
            Self::Gap(gap) => gap.fmt(out),
            Self::Following { history, offset } => {
                writeln!(out, "Following history {history} from offset {offset}.")
            }
            Self::Warning { message } => writeln!(out, "Warning: {message}"),
        }
    }
}

impl fmt::Display for Taken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { source, repository, .. } = self;
        let (bases, base_bytes) = (counted(self.bases, "base"), DecimalBytes(self.base_bytes));
        let log_bytes = DecimalBytes(self.log_bytes);
        writeln!(
            out,
            "From {source} to {repository}: {bases} ({base_bytes}) and {log_bytes} of log."
        )?;
        if let Some(until_ms) = self.until_ms {
            writeln!(out, "The backup reaches {}.", timestamp(until_ms))?;
        }
        self.gaps.iter().try_for_each(|gap| gap.fmt(out))?;
        self.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}"))
    }
}
