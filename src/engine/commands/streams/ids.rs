//! The ways in which commands write entry ids.

use smallvec::SmallVec;

use crate::engine::{Args, Error};
use crate::resp::number::parse_i64;
use crate::value::stream::Id;

const INVALID: Error = Error::new("ERR Invalid stream ID specified as stream command argument");
const MAX_TEXT_BYTES: usize = 127;

pub type Ids = SmallVec<[Id; 4]>;

/// The id that XADD asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    FromClock,
    NextIn { ms: u64 },
    Exactly(Id),
}

/// Unlike other integers, these may have leading spaces, zeros or a plus sign.
fn number(text: &[u8]) -> Result<u64, Error> {
    if let Some(plain @ 0..) = parse_i64(text) {
        return Ok(plain as u64);
    }
    str::from_utf8(text.trim_ascii_start()).ok().and_then(|it| it.parse().ok()).ok_or(INVALID)
}

fn parse(text: &[u8], missing_seq: u64) -> Result<Id, Error> {
    match text.iter().position(|&byte| byte == b'-') {
        _ if text.len() > MAX_TEXT_BYTES => Err(INVALID),
        Some(dash) => Ok(Id { ms: number(&text[..dash])?, seq: number(&text[dash + 1..])? }),
        None => Ok(Id { ms: number(text)?, seq: missing_seq }),
    }
}

/// `ms-seq`, or `ms` for its first id.
pub fn one(text: &[u8]) -> Result<Id, Error> {
    parse(text, 0)
}

pub fn all(texts: Args) -> Result<Ids, Error> {
    texts.iter().map(|text| one(text)).collect()
}

#[inline]
pub fn new(text: &[u8]) -> Result<NewId, Error> {
    match text {
        b"*" => Ok(NewId::FromClock),
        [ms @ .., b'-', b'*'] => Ok(NewId::NextIn { ms: number(ms)? }),
        _ => one(text).map(NewId::Exactly),
    }
}

/// Also takes `-` and `+` for the least and the greatest id.
pub fn or_extreme(text: &[u8], missing_seq: u64) -> Result<Id, Error> {
    match text {
        b"-" => Ok(Id::MIN),
        b"+" => Ok(Id::MAX),
        _ => parse(text, missing_seq),
    }
}

/// The least id of a range. A leading `(` excludes the id given.
pub fn low(text: &[u8]) -> Result<Id, Error> {
    let error = Error::new("ERR invalid start ID for the interval");
    match text.strip_prefix(b"(") {
        Some(excluded) => one(excluded)?.next().ok_or(error),
        None => or_extreme(text, 0),
    }
}

/// The greatest id of a range. A leading `(` excludes the id given.
pub fn high(text: &[u8]) -> Result<Id, Error> {
    let error = Error::new("ERR invalid end ID for the interval");
    match text.strip_prefix(b"(") {
        Some(excluded) => parse(excluded, u64::MAX)?.previous().ok_or(error),
        None => or_extreme(text, u64::MAX),
    }
}
