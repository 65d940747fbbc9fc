//! Commands that return a whole string or a fact about it.

use super::options::{self, Lifetime, SetOptions};
use crate::engine::commands::for_each_key;
use crate::engine::commands::keys::{delete_as_effect, expire_as_effect};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Expiry;
use crate::resp::Reply;
use crate::value::View;
use crate::value::string::{PagedString, StrView};

#[inline]
pub fn reply_value(reply: &mut Reply, value: Option<StrView>) {
    match value {
        Some(View::Packed(bytes)) => reply.bulk(bytes),
        Some(paged) => reply.bulk_from_pages(paged.len(), paged.runs_with_pages()),
        None => reply.null(),
    }
}

/// Replies as GET does, and returns whether the key exists.
#[inline]
pub fn reply_stored(call: &mut Call, key: &[u8]) -> Result<bool, Error> {
    let value = call.db.get(key)?;
    reply_value(call.reply, value);
    Ok(value.is_some())
}

pub fn get(call: &mut Call, args: Args) -> Outcome {
    reply_stored(call, args[1]).map(drop)
}

/// A key of another type reads as missing.
pub fn mget(call: &mut Call, args: Args) -> Outcome {
    call.reply.array(args.len() - 1);
    for_each_key(call.db, &args[1..], |db, [key]| {
        reply_value(call.reply, db.get(key).unwrap_or(None))
    });
    Ok(())
}

pub fn strlen(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(call.db.get::<PagedString>(args[1])?.unwrap_or_default().len());
    Ok(())
}

pub fn digest(call: &mut Call, args: Args) -> Outcome {
    call.reply.bulk_or_null(call.db.get(args[1])?.map(options::digest));
    Ok(())
}

pub fn getdel(call: &mut Call, args: Args) -> Outcome {
    if reply_stored(call, args[1])? {
        delete_as_effect(call, args[1]);
    }
    Ok(())
}

/// `GETEX key [EX | PX | EXAT | PXAT time | PERSIST]`, logged as what it did to the deadline.
pub fn getex(call: &mut Call, args: Args) -> Outcome {
    let key = args[1];
    let lifetime = match SetOptions::parse(&args[2..])? {
        SetOptions { lifetime: Some(Lifetime::KeepTtl), .. } => return Err(Error::SYNTAX),
        SetOptions { must_exist: None, comparison: None, get: false, lifetime } => lifetime,
        _ => return Err(Error::SYNTAX),
    };
    let (true, Some(lifetime)) = (reply_stored(call, key)?, lifetime) else { return Ok(()) };
    match lifetime.expiry(call)? {
        Expiry::At(deadline_ms) => _ = expire_as_effect(call, key, deadline_ms),
        _ if call.db.lookup(key).is_some_and(|entry| entry.deadline_ms().is_some()) => {
            call.db.set_deadline(key, None);
            call.effects.log(&[b"PERSIST", key]);
        }
        _ => {}
    }
    Ok(())
}
