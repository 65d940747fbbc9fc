//! The arguments of the commands that take `FIELDS numfields field...`.
//!
//! Redis has three parsers for these, each with its own words for the same mistakes.

use crate::engine::args::{self, Condition, Keyword, TimeUnit};
use crate::engine::{Args, Call, Error};
use crate::resp::number::parse_i64;
use crate::value::hash::{Expiry, MAX_DEADLINE_MS};

/// `FIELDS numfields field...` and nothing else.
pub fn only_fields(args: Args) -> Result<Args, Error> {
    const MISPLACED: &str = "ERR Mandatory argument FIELDS is missing or not at the right position";
    const BAD_COUNT: &str = "ERR Number of fields must be a positive integer";
    const MISMATCH: &str = "ERR The `numfields` parameter must match the number of arguments";
    let [keyword, count, fields @ ..] = args else { return Err(Error::new(MISPLACED)) };
    if !keyword.eq_ignore_ascii_case(b"FIELDS") {
        return Err(Error::new(MISPLACED));
    }
    let count = args::at_least(count, 1, Error::new(BAD_COUNT))?;
    if count == fields.len() { Ok(fields) } else { Err(Error::new(MISMATCH)) }
}

/// `time [NX | XX | GT | LT] FIELDS numfields field...`, the last two in any order.
pub struct Expire<'a> {
    pub deadline_ms: u64,
    pub condition: Option<Condition>,
    pub fields: Args<'a>,
}

impl<'a> Expire<'a> {
    pub fn parse(call: &Call, args: Args<'a>, unit: TimeUnit) -> Result<Self, Error> {
        let deadline_ms = deadline_ms(call, args[0], unit)?;
        let (mut condition, mut conflicts) = (None, false);
        let fields = Clause::Expire.among_options(call, &args[1..], |keyword, _| {
            let Some(next) = Condition::from_keyword(keyword) else { return Ok(false) };
            conflicts |= condition.replace(next).is_some_and(|earlier| earlier != next);
            Ok(true)
        })?;
        if conflicts {
            return Err(Error::new("ERR Multiple condition flags specified"));
        }
        Ok(Self { deadline_ms, condition, fields })
    }
}

/// The options of `HGETEX` or `HSETEX`, in any order.
#[derive(Default)]
pub struct Access<'a> {
    pub expiry: Option<Expiry>,
    /// Whether all the fields must exist, or none of them.
    pub fields_exist: Option<bool>,
    /// Whether the key must exist or be missing. Only Valkey has these options.
    pub key_exists: Option<bool>,
    /// For `HSETEX`, fields and values in turn.
    pub fields: Args<'a>,
}

impl<'a> Access<'a> {
    pub fn parse_hgetex(call: &Call, args: Args<'a>) -> Result<Self, Error> {
        let mut parsed = Self::default();
        parsed.fields = Clause::Get.among_options(call, args, |keyword, rest| {
            parsed.take_expiry(call, keyword, rest, ("PERSIST", Expiry::Set(None)))
        })?;
        Ok(parsed)
    }

    pub fn parse_hsetex(call: &Call, args: Args<'a>) -> Result<Self, Error> {
        let mut parsed = Self::default();
        parsed.fields = Clause::Set.among_options(call, args, |keyword, rest| match keyword {
            "FNX" | "FXX" if parsed.fields_exist.replace(keyword == "FXX").is_some() => {
                Err(Error::new("ERR Only one of FXX or FNX arguments can be specified"))
            }
            "NX" | "XX" if parsed.key_exists.replace(keyword == "XX") == Some(keyword == "NX") => {
                Err(Error::SYNTAX)
            }
            "FNX" | "FXX" | "NX" | "XX" => Ok(true),
            _ => parsed.take_expiry(call, keyword, rest, ("KEEPTTL", Expiry::Keep)),
        })?;
        Ok(parsed)
    }

    /// Takes a deadline, or the command's one option that gives none.
    fn take_expiry(
        &mut self,
        call: &Call,
        keyword: &str,
        rest: &mut Args,
        (plain_keyword, plain): (&str, Expiry),
    ) -> Result<bool, Error> {
        let unit = TimeUnit::from_keyword(keyword);
        if unit.is_none() && keyword != plain_keyword {
            return Ok(false);
        }
        if self.expiry.is_some() {
            return Err(Error::formatted(format_args!(
                "ERR Only one of EX, PX, EXAT, PXAT or {plain_keyword} arguments can be specified"
            )));
        }
        self.expiry = Some(match unit {
            Some(unit) => {
                let time = rest.split_off_first().ok_or(Error::new("ERR missing expire time"))?;
                Expiry::Set(Some(deadline_ms(call, time, unit)?))
            }
            None => plain,
        });
        Ok(true)
    }
}

/// How a command reads a `FIELDS` clause that may stand anywhere among its options.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clause {
    Expire,
    Get,
    /// Each field comes with a value.
    Set,
}

impl Clause {
    /// Returns the fields. `option` gets each other keyword and what follows it, and tells whether
    /// it knows the keyword.
    fn among_options<'a>(
        self,
        call: &Call,
        mut rest: Args<'a>,
        mut option: impl FnMut(&str, &mut Args<'a>) -> Result<bool, Error>,
    ) -> Result<Args<'a>, Error> {
        let mut fields = None;
        while let Some(arg) = rest.split_off_first() {
            match Keyword::new(arg).as_str() {
                "FIELDS" if fields.is_some() => {
                    return Err(Error::new("ERR FIELDS keyword specified multiple times"));
                }
                "FIELDS" => fields = Some(self.take_fields(call, &mut rest)?),
                keyword if option(keyword, &mut rest)? => {}
                _ => return Err(unknown_argument(arg)),
            }
        }
        fields.ok_or(Error::new("ERR missing FIELDS argument"))
    }

    fn take_fields<'a>(self, call: &Call, rest: &mut Args<'a>) -> Result<Args<'a>, Error> {
        if self == Self::Expire && rest.len() < 2 {
            return Err(Error::new(
                "ERR FIELDS requires at least numfields and one field argument",
            ));
        }
        let count = rest.split_off_first().ok_or_else(|| Error::wrong_arity(call.name))?;
        let count = parse_i64(count).filter(|count| (1..=i32::MAX.into()).contains(count));
        let count = count.ok_or(Error::new(match self {
            Self::Expire => "ERR Parameter `numFields` should be greater than 0",
            Self::Get | Self::Set => "ERR invalid number of fields",
        }))?;
        let width = if self == Self::Set { 2 } else { 1 };
        rest.split_off(..count as usize * width).ok_or(Error::new("ERR wrong number of arguments"))
    }
}

/// Redis quotes the argument up to a zero byte, and without line breaks at its end.
fn unknown_argument(arg: &[u8]) -> Error {
    let mut shown = arg.split(|&byte| byte == 0).next().unwrap_or_default();
    while let [rest @ .., b'\r' | b'\n'] = shown {
        shown = rest;
    }
    Error::joined(&[b"ERR unknown argument: ", shown])
}

fn deadline_ms(call: &Call, time: &[u8], unit: TimeUnit) -> Result<u64, Error> {
    let time = args::integer(time)?;
    if time < 0 {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    }
    // Valkey's log may hold later deadlines than Redis allows.
    unit.deadline_ms(time, call.db.now_ms())
        .map(i64::cast_unsigned)
        .filter(|&deadline_ms| deadline_ms <= MAX_DEADLINE_MS || call.is_replay())
        .ok_or_else(|| args::invalid_expire_time(call.name))
}
