//! `INCREX key [BYINT n | BYFLOAT n] [SATURATE] [LBOUND n] [UBOUND n] [lifetime] [ENX]`
//!
//! It replies with the value and the increment that was applied. Without SATURATE, a sum that is
//! out of bounds changes nothing, not even the deadline.

use std::fmt::Display;

use super::counters::{stored_float, stored_integer};
use super::options::Lifetime;
use super::write::store_as_effect;
use crate::engine::args::Options;
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Expiry, Keyspace};
use crate::resp::Reply;
use crate::resp::number::parse_i64;
use crate::value::long_double::LongDouble;

#[derive(Default)]
struct Request<'a> {
    increment: Option<Increment>,
    lower_bound: Option<&'a [u8]>,
    upper_bound: Option<&'a [u8]>,
    saturates: bool,
    lifetime: Option<Lifetime<'a>>,
    /// ENX: a key that has a deadline keeps it.
    keeps_deadline: bool,
}

#[derive(Clone, Copy)]
enum Increment {
    Integer(i64),
    Float(LongDouble),
}

pub fn increx(call: &mut Call, args: Args) -> Outcome {
    let request = Request::parse(&args[2..])?;
    match request.increment.unwrap_or(Increment::Integer(1)) {
        Increment::Integer(increment) => request.run(call, args[1], increment),
        Increment::Float(increment) => {
            request.run(call, args[1], increment)?;
            call.db.name_write(&["incrbyfloat"]);
            Ok(())
        }
    }
}

impl<'a> Request<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        let (mut request, mut options) = (Self::default(), Options(args));
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "BYINT" if request.increment.is_none() => {
                    request.increment =
                        Some(Increment::Integer(read("Increment", options.value()?)?));
                }
                "BYFLOAT" if request.increment.is_none() => {
                    let increment: LongDouble = read("Increment", options.value()?)?;
                    if !increment.is_finite() {
                        return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    request.increment = Some(Increment::Float(increment));
                }
                "LBOUND" if request.lower_bound.is_none() => {
                    request.lower_bound = Some(options.value()?)
                }
                "UBOUND" if request.upper_bound.is_none() => {
                    request.upper_bound = Some(options.value()?)
                }
                "SATURATE" if !request.saturates => request.saturates = true,
                "ENX" if !request.keeps_deadline => request.keeps_deadline = true,
                keyword if request.lifetime.is_none() && keyword != "KEEPTTL" => {
                    request.lifetime = Some(Lifetime::parse(keyword, &mut options)?);
                }
                _ => return Err(Error::SYNTAX),
            }
            if request.keeps_deadline && request.lifetime == Some(Lifetime::Persist) {
                return Err(Error::SYNTAX);
            }
        }
        Ok(request)
    }

    fn run<N: Number>(&self, call: &mut Call, key: &[u8], increment: N) -> Outcome {
        let (lower, upper) = self.bounds::<N>()?;
        let expiry = self.expiry(call, key)?;
        let current = N::stored(call.db, key)?;
        let (next, is_within) = match current.plus(increment) {
            Some(sum) if sum < lower => (lower, false),
            Some(sum) if sum > upper => (upper, false),
            Some(sum) => (sum, true),
            None => (if increment < N::default() { lower } else { upper }, false),
        };
        let mut reported = [current, N::default()];
        if is_within || self.saturates {
            reported = [next, next.minus(current).ok_or(N::STEP_TOO_LARGE)?];
            store_as_effect(call, key, next.to_string().as_bytes(), expiry);
        }
        call.reply.array(reported.len());
        reported.into_iter().for_each(|number| number.reply(call.reply));
        Ok(())
    }

    fn bounds<N: Number>(&self) -> Result<(N, N), Error> {
        let (least, greatest) = N::limits();
        let lower = self.lower_bound.map_or(Ok(least), |text| read("LBOUND", text))?;
        let upper = self.upper_bound.map_or(Ok(greatest), |text| read("UBOUND", text))?;
        if lower > upper {
            return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok((lower, upper))
    }

    fn expiry(&self, call: &Call, key: &[u8]) -> Result<Expiry, Error> {
        if self.keeps_deadline && self.lifetime.is_none() {
            return Err(Error::new("ERR ENX flag requires an expiration"));
        }
        let expiry = self.lifetime.unwrap_or(Lifetime::KeepTtl).expiry(call)?;
        let has_deadline =
            || call.db.lookup(key).is_some_and(|entry| entry.deadline_ms().is_some());
        Ok(if self.keeps_deadline && has_deadline() { Expiry::Keep } else { expiry })
    }
}

fn read<N: Number>(name: &str, text: &[u8]) -> Result<N, Error> {
    N::parse(text)
        .ok_or_else(|| Error::formatted(format_args!("ERR {name} is not {}", N::EXPECTED)))
}

/// The default is zero.
trait Number: Copy + Default + PartialOrd + Display {
    const EXPECTED: &str;
    const STEP_TOO_LARGE: Error;
    fn limits() -> (Self, Self);
    fn parse(text: &[u8]) -> Option<Self>;
    fn stored(db: &Keyspace, key: &[u8]) -> Result<Self, Error>;
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn reply(self, reply: &mut Reply);
}

impl Number for i64 {
    const EXPECTED: &str = "an integer or out of range";
    const STEP_TOO_LARGE: Error = Error::new("ERR applied increment would overflow");

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_i64(text)
    }

    fn stored(db: &Keyspace, key: &[u8]) -> Result<Self, Error> {
        stored_integer(db, key)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn reply(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const EXPECTED: &str = "a valid float";
    const STEP_TOO_LARGE: Error = Error::new("ERR applied increment would be Infinity");

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn parse(text: &[u8]) -> Option<Self> {
        LongDouble::parse(text)
    }

    fn stored(db: &Keyspace, key: &[u8]) -> Result<Self, Error> {
        let value = Some(stored_float(db, key)?).filter(|value| value.is_finite());
        value.ok_or(Error::new("ERR value cannot be Infinity"))
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    fn reply(self, reply: &mut Reply) {
        reply.double_text(self.to_string().as_bytes());
    }
}
