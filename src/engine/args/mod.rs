//! Reads the arguments that many commands share, with Redis's errors.

mod draw;
mod keys;
mod positions;
mod scan;
mod time;

use std::ops::RangeInclusive;

pub use draw::{check_draw, draw, draw_of_pairs};
pub use keys::{after_keywords, source_and_destination};
pub use positions::{MultiPop, cardinality_limit, index_range, key_count};
pub use scan::{Scan, ScanOf, pattern};
pub use time::{Condition, TimeUnit, invalid_expire_time, timeout_ms, timeout_seconds};

use super::{Args, Error};
use crate::resp::float::parse_f64;
use crate::resp::number::parse_i64;

#[inline]
pub fn integer(arg: &[u8]) -> Result<i64, Error> {
    parse_i64(arg).ok_or(Error::NOT_INTEGER)
}

/// An integer with Redis's general error for one outside `range`.
pub fn integer_in(arg: &[u8], range: RangeInclusive<i64>) -> Result<i64, Error> {
    let (value, min, max) = (integer(arg)?, range.start(), range.end());
    let error = || format!("ERR value is out of range, value must between {min} and {max}");
    if range.contains(&value) { Ok(value) } else { Err(Error::formatted(error())) }
}

/// An integer, with `error` for one that `T` cannot hold.
#[inline]
pub fn integer_as<T: TryFrom<i64>>(arg: &[u8], error: &'static str) -> Result<T, Error> {
    integer(arg)?.try_into().map_err(|_| Error::new(error))
}

/// An integer, with `default` in place of a negative one.
#[inline]
pub fn count_or(arg: &[u8], default: usize) -> Result<usize, Error> {
    Ok(integer(arg)?.try_into().unwrap_or(default))
}

/// For the limits where 0 means none.
#[inline]
pub fn unlimited_if_zero(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

/// An integer of at least `min`; anything else gets `error`.
#[inline]
pub fn at_least(arg: &[u8], min: usize, error: Error) -> Result<usize, Error> {
    parse_i64(arg)
        .and_then(|value| value.try_into().ok())
        .filter(|&value| value >= min)
        .ok_or(error)
}

#[inline]
pub fn float(arg: &[u8]) -> Result<f64, Error> {
    parse_f64(arg).ok_or(Error::NOT_FLOAT)
}

/// A database's number.
pub fn database(arg: &[u8], databases: usize) -> Result<usize, Error> {
    let db = usize::try_from(integer_in(arg, i32::MIN.into()..=i32::MAX.into())?).ok();
    db.filter(|&db| db < databases).ok_or(Error::new("ERR DB index is out of range"))
}

/// Whether these are valid options of a FLUSH. Memory is freed in the background with either.
pub fn is_flush_mode(options: Args) -> bool {
    match options {
        [mode] => matches!(Keyword::new(mode).as_str(), "SYNC" | "ASYNC"),
        _ => options.is_empty(),
    }
}

/// An argument in upper case, to be matched: `match Keyword::new(arg).as_str() { "NX" => ... }`.
pub struct Keyword([u8; 24], usize);

impl Keyword {
    #[inline]
    pub fn new(arg: &[u8]) -> Self {
        let mut letters = [0; 24];
        let Some(used) = letters.get_mut(..arg.len()) else { return Self(letters, 0) };
        used.iter_mut().zip(arg).for_each(|(letter, byte)| *letter = byte.to_ascii_uppercase());
        Self(letters, arg.len())
    }

    /// Empty for an argument that can be no keyword.
    #[inline]
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0[..self.1]).unwrap_or_default()
    }
}

/// The options at the end of a command, taken one by one.
pub struct Options<'a>(pub &'a [&'a [u8]]);

impl<'a> Options<'a> {
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.0.split_off_first().map(|arg| Keyword::new(arg))
    }

    /// Tells whether there is another option, and refuses it unless it is `keyword`.
    #[inline]
    pub fn next_is(&mut self, keyword: &str) -> Result<bool, Error> {
        match self.0.split_off_first() {
            Some(arg) if !arg.eq_ignore_ascii_case(keyword.as_bytes()) => Err(Error::SYNTAX),
            arg => Ok(arg.is_some()),
        }
    }

    /// The argument that a keyword takes; a syntax error if there is none.
    #[inline]
    pub fn value(&mut self) -> Result<&'a [u8], Error> {
        self.0.split_off_first().copied().ok_or(Error::SYNTAX)
    }
}
