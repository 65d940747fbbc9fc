//! What a conversion or a repair wrote, and what it left out.

use std::fmt;

use serde::Serialize;

use crate::transfer::{Bytes, Counts, Passed, Subject, Uncarried, counted};

#[derive(Serialize)]
pub struct Written {
    output: String,
    format: &'static str,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    dialect: Option<&'static str>,
    #[serde(flatten)]
    counts: Counts,
    skipped: Vec<Skipped>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Skipped {
    #[serde(flatten)]
    name: Name,
    reason: String,
    #[serde(skip)]
    subject: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Name {
    Key { db: usize, key: Bytes<'static> },
    Library { library: Bytes<'static> },
}

impl From<Passed> for Written {
    fn from(passed: Passed) -> Self {
        let skipped = passed.skipped.into_iter().map(|Uncarried { subject, reason }| Skipped {
            subject: subject.to_string(),
            name: match subject {
                Subject::Key { db, name } => Name::Key { db, key: name.into() },
                Subject::Library(line) => Name::Library { library: line.into() },
            },
            reason,
        });
        Self {
            output: passed.output,
            format: passed.format.name(),
            dialect: passed.dialect.map(|dialect| dialect.name()),
            counts: passed.counts,
            skipped: skipped.collect(),
            notes: passed.notes,
        }
    }
}

impl fmt::Display for Written {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let dialect = self.dialect.map_or(String::new(), |dialect| format!(" for {dialect}"));
        writeln!(out, "Wrote {} ({}{dialect}): {}.", self.output, self.format, self.counts)?;
        if !self.skipped.is_empty() {
            writeln!(out, "Skipped {}:", counted(self.skipped.len() as u64, "item"))?;
        }
        self.skipped.iter().try_for_each(|it| writeln!(out, "  {}: {}", it.subject, it.reason))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))
    }
}
