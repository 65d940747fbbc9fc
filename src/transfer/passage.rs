//! The way from a source to an output: it filters, counts, and stops at or skips what cannot pass.

use std::fmt;

use serde::Serialize;

use super::{Filter, Format, Item, Output, Sink, TransferError, Uncarried, counted};
use crate::interop::Dialect;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub keys: u64,
    pub libraries: u64,
    /// Keys that Perdure has no type for, which `keys` leaves out.
    pub foreign_keys: u64,
}

pub struct Passage<'a> {
    output: Output,
    filter: &'a Filter,
    counts: Counts,
    /// `None` if nothing may be skipped.
    skipped: Option<Vec<Uncarried>>,
}

pub struct Passed {
    pub output: String,
    pub format: Format,
    pub dialect: Option<Dialect>,
    pub counts: Counts,
    pub skipped: Vec<Uncarried>,
    pub notes: Vec<String>,
}

impl Counts {
    #[inline]
    pub fn add(&mut self, item: Item<'_>) {
        match item {
            Item::Key(_) => self.keys += 1,
            Item::Library(_) => self.libraries += 1,
            Item::Foreign { .. } => self.foreign_keys += 1,
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", counted(self.keys, "key"))?;
        if self.libraries > 0 {
            write!(out, ", {}", counted(self.libraries, "function library"))?;
        }
        if self.foreign_keys > 0 {
            write!(
                out,
                ", and {} that Perdure has no type for",
                counted(self.foreign_keys, "key")
            )?;
        }
        Ok(())
    }
}

impl<'a> Passage<'a> {
    pub fn new(output: Output, filter: &'a Filter, may_skip: bool) -> Self {
        Self { output, filter, counts: Counts::default(), skipped: may_skip.then(Vec::new) }
    }

    /// Publishes the output. Dropped without this, a passage leaves no file behind.
    pub fn finish(self) -> Result<Passed, TransferError> {
        let (output, format, dialect) =
            (self.output.to_string(), self.output.format, self.output.dialect);
        let notes = self.output.finish()?;
        Ok(Passed {
            output,
            format,
            dialect,
            counts: self.counts,
            skipped: self.skipped.unwrap_or_default(),
            notes,
        })
    }
}

impl Sink for Passage<'_> {
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        if self.filter.passes(item) {
            match (self.output.put(item), &mut self.skipped) {
                (Ok(()), _) => self.counts.add(item),
                (Err(TransferError::Uncarried(item)), Some(skipped)) => skipped.push(item),
                (Err(error), _) => return Err(error),
            }
        }
        Ok(())
    }
}
