//! Whether a source is intact, and what a repair of it saved.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use super::Written;
use crate::disk::ReadError;
use crate::transfer::{
    Counts, Filter, Item, Location, Progress, RepeatFinder, Repeats, TransferError, counted,
};

#[derive(Serialize)]
pub struct Check {
    source: String,
    format: &'static str,
    pub intact: bool,
    /// `None` if the damage keeps the data from being read in full.
    contents: Option<Counts>,
    damage: Vec<Damage>,
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Repair>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Damage {
    file: String,
    /// `None` if the damage is at no one place, as when the file is missing.
    offset: Option<u64>,
    problem: String,
}

#[derive(Serialize)]
pub struct Repair {
    #[serde(flatten)]
    pub written: Written,
    pub lost: Vec<String>,
    /// Whether only chosen keys were written.
    pub filtered: bool,
}

impl Check {
    /// The filter narrows what is counted, never what is verified.
    pub fn of(
        location: &Location,
        filter: &Filter,
        progress: &Progress,
    ) -> Result<Self, TransferError> {
        let (mut faults, mut counts, mut notes) =
            (location.survey(progress)?, Counts::default(), Vec::new());
        let mut finder = location.format.may_repeat_keys().then(RepeatFinder::start);
        let read = location.open(progress).and_then(|mut source| {
            let mut libraries = crate::keyspace::Libraries::default();
            let read = source.read(progress, &mut |item: Item| {
                if let Item::Library(code) = item
                    && let Err(error) = libraries.add(code, false)
                {
                    faults.push(ReadError::damaged(
                        location.to_string().as_ref(),
                        0,
                        format_args!("a function library is invalid: {error}"),
                    ));
                }
                if let Some(finder) = &mut finder {
                    finder.note(item);
                }
                if filter.passes(item) {
                    counts.add(item);
                }
                Ok(())
            });
            faults.extend(source.forgiven);
            notes = source.notes;
            read
        });
        let repeats = finder.map(RepeatFinder::finish).transpose()?.flatten();
        let contents = (read.is_ok() && repeats.is_none()).then_some(counts);
        match read {
            Err(TransferError::Unreadable(fault)) => faults.push(fault),
            read => read?,
        }
        let mut damage = Damage::list(faults)?;
        damage.extend(repeats.map(|Repeats { count, example }| Damage {
            file: location.to_string(),
            offset: None,
            problem: format!("repeats {}, such as {example}", counted(count, "name")),
        }));
        let (source, format) = (location.to_string(), location.format.name());
        Ok(Self {
            source,
            format,
            intact: damage.is_empty(),
            contents,
            damage,
            notes,
            repair: None,
        })
    }
}

impl Damage {
    /// Names each once. A fault that is no damage, such as a failed read, is the error.
    pub fn list(faults: Vec<ReadError>) -> Result<Vec<Self>, ReadError> {
        let (mut damage, mut named) = (Vec::new(), HashSet::new());
        for fault in faults {
            let (path, offset, problem) = match fault {
                ReadError::Damaged { path, at, problem } => (path, Some(at), problem),
                ReadError::Missing { path } => (path, None, "is missing".into()),
                other => return Err(other),
            };
            let found = Self { file: path.display().to_string(), offset, problem };
            if named.insert(found.clone()) {
                damage.push(found);
            }
        }
        Ok(damage)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, offset, problem } = self;
        match offset {
            Some(offset) => write!(out, "{file}: at byte {offset}, {problem}"),
            None => write!(out, "{file} {problem}"),
        }
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.written.fmt(out)?;
        if self.filtered {
            writeln!(out, "Keys that do not pass --keys, --db or --type were left out.")?;
        }
        match (self.lost.is_empty(), self.filtered) {
            (true, true) => writeln!(out, "Nothing else was lost."),
            (true, false) => writeln!(out, "Nothing was lost."),
            (false, _) => writeln!(out, "Lost:\n  {}", self.lost.join("\n  ")),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { source, format, .. } = self;
        match (&self.contents, self.intact) {
            (Some(counts), true) => writeln!(out, "{source} ({format}) is intact: {counts}.")?,
            (Some(counts), false) => {
                writeln!(
                    out,
                    "{source} ({format}) is damaged, but a server would load it: {counts}."
                )?;
            }
            (None, _) => writeln!(out, "{source} ({format}) is damaged.")?,
        }
        self.damage.iter().try_for_each(|damage| writeln!(out, "  {damage}"))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
        match &self.repair {
            Some(repair) => repair.fmt(out),
            None if self.intact => Ok(()),
            None => writeln!(out, "Add --repair NEW_FOLDER to save what is left there."),
        }
    }
}
