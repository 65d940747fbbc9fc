//! The arguments that collections share: ranges of indexes, counts of keys, and pops from an end.

use std::ops::Range;

use super::{Options, at_least, unlimited_if_zero};
use crate::engine::{Args, Error};

/// The existing indexes from `start` to `stop` inclusive, where -1 is the last of `len`.
#[inline]
pub fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_front = |index: i64| if index < 0 { index + len } else { index };
    let start = from_front(start).clamp(0, len);
    start as usize..from_front(stop).saturating_add(1).clamp(start, len) as usize
}

pub fn key_count(arg: &[u8]) -> Result<usize, Error> {
    at_least(arg, 1, Error::new("ERR numkeys should be greater than 0"))
}

/// The `[LIMIT limit]` of SINTERCARD and ZINTERCARD, where 0 is no limit.
pub fn cardinality_limit(mut options: Options) -> Result<usize, Error> {
    let mut limit = 0;
    while options.next_is("LIMIT")? {
        limit = at_least(options.value()?, 0, Error::new("ERR LIMIT can't be negative"))?;
    }
    Ok(unlimited_if_zero(limit))
}

/// `numkeys key ... end [COUNT count]`
pub struct MultiPop<'a, End> {
    pub keys: Args<'a>,
    pub end: End,
    pub count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(args: Args<'a>, end: fn(&[u8]) -> Result<End, Error>) -> Result<Self, Error> {
        let key_count = key_count(args[0])?;
        let Some((keys, [side, options @ ..])) = args[1..].split_at_checked(key_count) else {
            return Err(Error::SYNTAX);
        };
        let end = end(side)?;
        let (count, surplus) = match options {
            [keyword, count, surplus @ ..] if keyword.eq_ignore_ascii_case(b"COUNT") => {
                (at_least(count, 1, Error::new("ERR count should be greater than 0"))?, surplus)
            }
            surplus => (1, surplus),
        };
        if surplus.is_empty() { Ok(Self { keys, end, count }) } else { Err(Error::SYNTAX) }
    }
}
