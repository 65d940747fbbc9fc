//! Commands that replace or delete a whole string.
//!
//! Those with a condition or a lifetime are logged as a plain SET with an absolute deadline, or as
//! DEL, which every replica understands.

use super::options::{Comparison, Lifetime, SetOptions, Test};
use super::read::{reply_stored, reply_value};
use crate::engine::args::{self, Keyword, TimeUnit};
use crate::engine::commands::for_each_key;
use crate::engine::commands::keys::delete_as_effect;
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Expiry, Keyspace};
use crate::value::Kind;
use crate::value::string::{MAX_PACKED_BYTES, PagedString, Str};

#[inline]
pub fn store(db: &mut Keyspace, key: &[u8], value: &[u8], expiry: Expiry) {
    if value.len() <= MAX_PACKED_BYTES {
        db.set_packed(key, Kind::String, value, expiry);
    } else {
        db.set(key, Str::from(value), expiry);
    }
}

/// Stores the value, and logs that in place of the request. A past deadline deletes the key.
#[inline]
pub fn store_as_effect(call: &mut Call, key: &[u8], value: &[u8], expiry: Expiry) {
    match expiry {
        Expiry::At(deadline_ms) if call.db.is_past(deadline_ms) => {
            delete_as_effect(call, key);
            return;
        }
        Expiry::At(deadline_ms) => {
            call.effects.start(5).args([b"SET", key, value, b"PXAT"]).integer(deadline_ms);
        }
        Expiry::Keep => call.effects.log(&[b"SET", key, value, b"KEEPTTL"]),
        Expiry::Clear => call.effects.log(&[b"SET", key, value]),
    }
    store(call.db, key, value, expiry);
}

pub fn set(call: &mut Call, args: Args) -> Outcome {
    let &[_, key, value] = args else { return set_with_options(call, args) };
    store(call.db, key, value, Expiry::Clear);
    call.reply.ok();
    Ok(())
}

/// `SET key value [NX | XX | IFEQ | IFNE value | IFDEQ | IFDNE digest] [GET] [lifetime]`
fn set_with_options(call: &mut Call, args: Args) -> Outcome {
    let (key, options) = (args[1], SetOptions::parse(&args[3..])?);
    let expiry = options.expiry(call)?;
    let needs_value = options.get || options.comparison.is_some();
    let previous = if needs_value { call.db.get(key)? } else { None };
    let applies = exists_as_required(call.db, key, options.must_exist)
        && options.comparison.map_or(Ok(true), |comparison| comparison.holds(previous))?;
    match (options.get, applies) {
        (true, _) => reply_value(call.reply, previous),
        (false, true) => call.reply.ok(),
        (false, false) => call.reply.null(),
    }
    if applies {
        store_as_effect(call, key, args[2], expiry);
    }
    Ok(())
}

#[inline]
fn exists_as_required(db: &Keyspace, key: &[u8], must_exist: Option<bool>) -> bool {
    must_exist.is_none_or(|must_exist| db.lookup(key).is_some() == must_exist)
}

/// `SETEX key time value`
pub fn setex(call: &mut Call, args: Args, unit: TimeUnit) -> Outcome {
    let expiry = Lifetime::Timed(unit, args[2]).expiry(call)?;
    store_as_effect(call, args[1], args[3], expiry);
    call.reply.ok();
    Ok(())
}

pub fn getset(call: &mut Call, args: Args) -> Outcome {
    reply_stored(call, args[1])?;
    store_as_effect(call, args[1], args[2], Expiry::Clear);
    Ok(())
}

fn pairs<'a>(call: &Call, args: Args<'a>) -> Result<&'a [[&'a [u8]; 2]], Error> {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::wrong_arity(call.name)) };
    Ok(pairs)
}

pub fn mset(call: &mut Call, args: Args) -> Outcome {
    let pairs = pairs(call, args)?.as_flattened();
    for_each_key(call.db, pairs, |db, [key, value]| store(db, key, value, Expiry::Clear));
    call.reply.ok();
    Ok(())
}

/// Also SETNX, which is the same with one pair.
pub fn msetnx(call: &mut Call, args: Args) -> Outcome {
    let pairs = pairs(call, args)?;
    let applies = pairs.iter().all(|[key, _]| call.db.lookup(key).is_none());
    if applies {
        pairs.iter().for_each(|[key, value]| store(call.db, key, value, Expiry::Clear));
    }
    call.reply.integer(applies);
    Ok(())
}

/// `MSETEX count key value ... [NX | XX] [lifetime]`
pub fn msetex(call: &mut Call, args: Args) -> Outcome {
    let count = args::integer_in(args[1], 1..=i32::MAX.into())
        .map_err(|_| Error::new("ERR invalid numkeys value"))?;
    let (pairs, options) = args[2..]
        .split_at_checked(2 * count as usize)
        .ok_or(Error::new("ERR wrong number of key-value pairs"))?;
    let (pairs, options) = (pairs.as_chunks().0, SetOptions::parse(options)?);
    if options.get || options.comparison.is_some() {
        return Err(Error::SYNTAX);
    }
    let expiry = options.expiry(call)?;
    let applies = pairs.iter().all(|[key, _]| exists_as_required(call.db, key, options.must_exist));
    if applies {
        pairs.iter().for_each(|[key, value]| store_as_effect(call, key, value, expiry));
    }
    call.reply.integer(applies);
    Ok(())
}

/// `DELEX key [IFEQ | IFNE value | IFDEQ | IFDNE digest]`
pub fn delex(call: &mut Call, args: Args) -> Outcome {
    const NOT_STRING: Error =
        Error::new("ERR Key should be of string type if conditions are specified");
    const NO_TEST: Error = Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    let applies = match *args {
        [_, key] => call.db.lookup(key).is_some(),
        [_, key, test, operand] => match call.db.get(key).map_err(|_| NOT_STRING)? {
            None => false,
            value => {
                let test = Test::from_keyword(Keyword::new(test).as_str()).ok_or(NO_TEST)?;
                Comparison { test, operand }.holds(value)?
            }
        },
        _ => return Err(Error::wrong_arity(call.name)),
    };
    delete_if(call, args[1], applies)
}

pub fn delifeq(call: &mut Call, args: Args) -> Outcome {
    let applies = call.db.get::<PagedString>(args[1])?.is_some_and(|value| value.equals(args[2]));
    delete_if(call, args[1], applies)
}

fn delete_if(call: &mut Call, key: &[u8], applies: bool) -> Outcome {
    if applies {
        delete_as_effect(call, key);
    }
    call.reply.integer(applies);
    Ok(())
}
