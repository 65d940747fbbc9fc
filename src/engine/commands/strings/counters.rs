//! Adding to a string that holds a number. A missing key counts as zero, and a deadline is kept.

use super::write::{store, store_as_effect};
use crate::engine::{Args, Call, Error, Outcome, args};
use crate::keyspace::{Expiry, Keyspace};
use crate::resp::number::parse_i64;
use crate::value::long_double::LongDouble;
use crate::value::string::PagedString;

#[inline]
pub fn stored_integer(db: &Keyspace, key: &[u8]) -> Result<i64, Error> {
    let Some(value) = db.get::<PagedString>(key)? else { return Ok(0) };
    value.number_text().and_then(parse_i64).ok_or(Error::NOT_INTEGER)
}

pub fn stored_float(db: &Keyspace, key: &[u8]) -> Result<LongDouble, Error> {
    let Some(value) = db.get::<PagedString>(key)? else { return Ok(LongDouble::ZERO) };
    value.number_text().and_then(LongDouble::parse).ok_or(Error::NOT_FLOAT)
}

pub fn add(call: &mut Call, key: &[u8], increment: i64) -> Outcome {
    let sum = stored_integer(call.db, key)?.checked_add(increment).ok_or(Error::OVERFLOW)?;
    store(call.db, key, itoa::Buffer::new().format(sum).as_bytes(), Expiry::Keep);
    call.reply.integer(sum);
    Ok(())
}

pub fn incrby(call: &mut Call, args: Args) -> Outcome {
    add(call, args[1], args::integer(args[2])?)
}

pub fn decrby(call: &mut Call, args: Args) -> Outcome {
    let increment = args::integer(args[2])?.checked_neg();
    add(call, args[1], increment.ok_or(Error::new("ERR decrement would overflow"))?)
}

/// Logged as its result, since a replica's floats may round differently.
pub fn incrbyfloat(call: &mut Call, args: Args) -> Outcome {
    let sum = stored_float(call.db, args[1])?
        .checked_add(LongDouble::parse(args[2]).ok_or(Error::NOT_FLOAT)?)
        .ok_or(Error::new("ERR increment would produce NaN or Infinity"))?
        .to_string();
    store_as_effect(call, args[1], sum.as_bytes(), Expiry::Keep);
    call.reply.bulk(sum);
    Ok(())
}
