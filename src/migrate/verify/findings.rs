//! The keys and libraries that are not the same on both sides, however many they are.

use std::fmt;

use bincode::{Decode, Encode};
use serde::Serialize;

use super::fingerprint::Fingerprint;
use crate::transfer::{Shown, Spill, TransferError};
use crate::value::varint;

/// A key in one of A's databases, or a library, as one string of bytes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Name(Vec<u8>);

#[derive(Encode, Decode)]
pub struct Finding {
    pub status: Status,
    /// A's and B's, as they were found and without what had expired.
    pub prints: [Option<Fingerprint>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Differs,
    /// It differed at every look, but never stood still.
    Changing,
    Fixed,
    Skipped,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    /// With those that kept changing.
    pub differing: u64,
    pub changing: u64,
    pub fixed: u64,
    pub skipped: u64,
}

#[derive(Default)]
pub struct Findings {
    spill: Spill,
    pub tally: Tally,
}

impl Name {
    /// A library has no database.
    #[inline]
    pub fn set(&mut self, db: Option<usize>, name: &[u8]) {
        self.0.clear();
        varint::put(&mut self.0, db.map_or(0, |db| db as u64 + 1));
        self.0.extend_from_slice(name);
    }

    pub fn parts(&self) -> (Option<usize>, &[u8]) {
        parts_of(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.parts() {
            (Some(db), name) => write!(out, "key \"{}\" in database {db}", Shown(name)),
            (None, name) => write!(out, "function library \"{}\"", Shown(name)),
        }
    }
}

impl Findings {
    pub fn add(&mut self, name: &Name, finding: &Finding) -> Result<(), TransferError> {
        let Tally { differing, changing, fixed, skipped } = &mut self.tally;
        match finding.status {
            Status::Differs => *differing += 1,
            Status::Changing => (*differing, *changing) = (*differing + 1, *changing + 1),
            Status::Fixed => *fixed += 1,
            Status::Skipped => *skipped += 1,
        }
        self.spill.push(name.as_bytes(), encode(finding, &mut Vec::new()))
    }

    /// In order of database and name, unless they are too many to sort in memory.
    pub fn iter(&self) -> impl Iterator<Item = Result<(Name, Finding), TransferError>> {
        let records = self.spill.sorted(|one, other| parts_of(one).cmp(&parts_of(other)));
        records.map(|record| record.map(|[name, finding]| (Name(name), decode(&finding))))
    }
}

fn parts_of(mut name: &[u8]) -> (Option<usize>, &[u8]) {
    let db = varint::take(&mut name).expect("a name starts with its database");
    ((db as usize).checked_sub(1), name)
}

/// Replaces the content of `buffer`.
#[inline]
pub fn encode<'a>(value: &impl Encode, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    bincode::encode_into_std_write(value, buffer, bincode::config::standard())
        .expect("a vector takes every write");
    buffer
}

pub fn decode<T: Decode<()>>(bytes: &[u8]) -> T {
    let decoded = bincode::decode_from_slice(bytes, bincode::config::standard());
    decoded.expect("this process has encoded it").0
}
