//! What a comparison found, for people and as JSON. The findings are written as they are read.

use std::fmt;

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use super::difference::{self, Difference};
use super::findings::{Findings, Status, Tally};
use super::recheck::MAX_SKEW_MS;
use super::side::Side;
use crate::transfer::{Bytes, counted};

#[derive(Serialize)]
pub struct Verdict {
    equal: bool,
    a: Compared,
    b: Compared,
    #[serde(flatten)]
    tally: Tally,
    #[serde(serialize_with = "serialize_findings")]
    findings: Findings,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Compared {
    source: String,
    keys: u64,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    db: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Bytes<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<Bytes<'a>>,
    status: Status,
    differences: Vec<Difference>,
}

impl Verdict {
    pub(super) fn new(sides: [Side; 2], findings: Findings, mut notes: Vec<String>) -> Self {
        let [a, b] =
            sides.each_ref().map(|it| Compared { source: it.location.to_string(), keys: it.keys });
        let skew_ms = sides[0].location.now_ms().abs_diff(sides[1].location.now_ms());
        if skew_ms > MAX_SKEW_MS {
            notes.push(format!(
                "The clocks of A and B are {} s apart, so keys expire early on one. Set them right.",
                skew_ms / 1000
            ));
        }
        notes.extend(sides.into_iter().flat_map(Side::into_notes));
        let tally = findings.tally;
        if tally.changing > 0 {
            notes.push(format!(
                "{} never stood still. Stop the writes, or give a longer --lag, and verify again.",
                counted(tally.changing, "item")
            ));
        }
        Self { equal: tally.differing == 0, a, b, tally, findings, notes }
    }

    pub fn is_equal(&self) -> bool {
        self.equal
    }
}

fn serialize_findings<S: Serializer>(findings: &Findings, out: S) -> Result<S::Ok, S::Error> {
    let mut lines = out.serialize_seq(None)?;
    for found in findings.iter() {
        let (name, finding) = found.map_err(S::Error::custom)?;
        let (db, name) = name.parts();
        let (key, library) = (db.map(|_| name.into()), db.is_none().then(|| name.into()));
        let (status, differences) = (finding.status, difference::between(&finding.prints));
        lines.serialize_element(&Line { db, key, library, status, differences })?;
    }
    lines.end()
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for found in self.findings.iter() {
            let (name, finding) = match found {
                Ok(found) => found,
                Err(error) => {
                    writeln!(out, "Some are missing from this list: {error}")?;
                    continue;
                }
            };
            let differences = difference::between(&finding.prints);
            let texts: Vec<_> = differences.into_iter().map(|it| it.text).collect();
            let status = match finding.status {
                Status::Differs => "Differs",
                Status::Changing => "Changing",
                Status::Fixed => "Fixed",
                Status::Skipped => "Skipped",
            };
            writeln!(out, "{status}: {name}: {}", texts.join("; "))?;
        }
        for (letter, Compared { source, keys }) in [('A', &self.a), ('B', &self.b)] {
            writeln!(out, "{letter} is {source}, read with {}.", counted(*keys, "key"))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
        let Tally { differing, fixed, skipped, .. } = self.tally;
        match differing {
            0 => write!(out, "They are equal")?,
            _ => write!(out, "They differ in {}", counted(differing, "item"))?,
        }
        for (count, words) in [(fixed, "after fixing"), (skipped, "leaving out")] {
            if count > 0 {
                write!(out, ", {words} {}", counted(count, "item"))?;
            }
        }
        writeln!(out, ".")
    }
}
