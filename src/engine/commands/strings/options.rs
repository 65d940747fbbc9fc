//! The conditions and lifetimes that SET and its relatives take.

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::engine::args::{self, Options, TimeUnit};
use crate::engine::{Args, Call, Error};
use crate::keyspace::Expiry;
use crate::value::View;
use crate::value::string::StrView;

#[derive(Default)]
pub struct SetOptions<'a> {
    /// True for XX and false for NX.
    pub must_exist: Option<bool>,
    pub comparison: Option<Comparison<'a>>,
    pub get: bool,
    pub lifetime: Option<Lifetime<'a>>,
}

impl<'a> SetOptions<'a> {
    /// An option may be repeated, and then its last value counts. Each command refuses what it lacks.
    #[inline]
    pub fn parse(args: Args<'a>) -> Result<Self, Error> {
        let (mut parsed, mut options) = (Self::default(), Options(args));
        while let Some(keyword) = options.keyword() {
            let conflicts = match keyword.as_str() {
                "NX" => parsed.must_exist.replace(false) == Some(true),
                "XX" => parsed.must_exist.replace(true) == Some(false),
                "GET" => {
                    parsed.get = true;
                    false
                }
                keyword if let Some(test) = Test::from_keyword(keyword) => {
                    let comparison = Comparison { test, operand: options.value()? };
                    let earlier = parsed.comparison.replace(comparison);
                    parsed.must_exist.is_some() || earlier.is_some_and(|it| it.test != test)
                }
                keyword => {
                    let lifetime = Lifetime::parse(keyword, &mut options)?;
                    parsed.lifetime.replace(lifetime).is_some_and(|it| !it.is_same_option(lifetime))
                }
            };
            if conflicts {
                return Err(Error::SYNTAX);
            }
        }
        Ok(parsed)
    }

    /// For the commands that replace a value, which drop its deadline unless told otherwise.
    #[inline]
    pub fn expiry(&self, call: &Call) -> Result<Expiry, Error> {
        match self.lifetime {
            None => Ok(Expiry::Clear),
            Some(Lifetime::Persist) => Err(Error::SYNTAX),
            Some(lifetime) => lifetime.expiry(call),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime<'a> {
    KeepTtl,
    Persist,
    /// The time is read late, because Redis reports other errors first.
    Timed(TimeUnit, &'a [u8]),
}

impl<'a> Lifetime<'a> {
    /// Any other keyword is a syntax error.
    #[inline]
    pub fn parse(keyword: &str, options: &mut Options<'a>) -> Result<Self, Error> {
        Ok(match keyword {
            "KEEPTTL" => Self::KeepTtl,
            "PERSIST" => Self::Persist,
            _ => {
                Self::Timed(TimeUnit::from_keyword(keyword).ok_or(Error::SYNTAX)?, options.value()?)
            }
        })
    }

    fn is_same_option(self, other: Self) -> bool {
        match (self, other) {
            (Self::Timed(unit, _), Self::Timed(other_unit, _)) => unit == other_unit,
            _ => self == other,
        }
    }

    #[inline]
    pub fn expiry(self, call: &Call) -> Result<Expiry, Error> {
        match self {
            Self::KeepTtl => Ok(Expiry::Keep),
            Self::Persist => Ok(Expiry::Clear),
            Self::Timed(unit, time) => Some(args::integer(time)?)
                .filter(|&time| time > 0)
                .and_then(|time| unit.deadline_ms(time, call.db.now_ms()))
                .map(|deadline_ms| Expiry::At(deadline_ms as u64))
                .ok_or_else(|| args::invalid_expire_time(call.name)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Test {
    of_digest: bool,
    wants_equal: bool,
}

impl Test {
    #[inline]
    pub fn from_keyword(keyword: &str) -> Option<Self> {
        let (of_digest, wants_equal) = match keyword {
            "IFEQ" => (false, true),
            "IFNE" => (false, false),
            "IFDEQ" => (true, true),
            "IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self { of_digest, wants_equal })
    }
}

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub test: Test,
    pub operand: &'a [u8],
}

impl Comparison<'_> {
    /// A missing value equals nothing.
    pub fn holds(self, value: Option<StrView>) -> Result<bool, Error> {
        let is_equal = match value {
            None => false,
            Some(value) if !self.test.of_digest => value.equals(self.operand),
            Some(value) if self.operand.len() == DIGEST_DIGITS => {
                digest(value).eq_ignore_ascii_case(self.operand)
            }
            Some(_) => return Err(Error::new("ERR must be exactly 16 hexadecimal characters")),
        };
        Ok(is_equal == self.test.wants_equal)
    }
}

const DIGEST_DIGITS: usize = 16;

/// The value's XXH3 hash in hexadecimal.
pub fn digest(value: StrView) -> [u8; DIGEST_DIGITS] {
    let hash = if let View::Packed(bytes) = value {
        xxh3_64(bytes)
    } else {
        let mut hasher = Xxh3Default::new();
        value.runs(0..value.len()).for_each(|run| hasher.update(run));
        hasher.digest()
    };
    let mut digits = [0; DIGEST_DIGITS];
    hex::encode_to_slice(hash.to_be_bytes(), &mut digits).expect("there are two digits per byte");
    digits
}
