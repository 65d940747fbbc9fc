//! Reading fields and values.

use super::read;
use crate::engine::args::{self, Scan, ScanOf, check_draw};
use crate::engine::{Args, Call, Outcome};
use crate::resp::Reply;
use crate::value::hash::{Entry, Fields, HashView};
use crate::value::sample::Draw;

pub fn hget(call: &mut Call, args: Args) -> Outcome {
    call.reply.bulk_or_null(read(call.db, args[1])?.get(args[2]));
    Ok(())
}

pub fn hmget(call: &mut Call, args: Args) -> Outcome {
    reply_with_values(call.reply, read(call.db, args[1])?, &args[2..]);
    Ok(())
}

pub fn reply_with_values(reply: &mut Reply, hash: Fields, fields: Args) {
    reply.array(fields.len());
    fields.iter().for_each(|field| reply.bulk_or_null(hash.get(field)));
}

pub fn hexists(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(read(call.db, args[1])?.get(args[2]).is_some());
    Ok(())
}

pub fn hstrlen(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(read(call.db, args[1])?.get(args[2]).map_or(0, <[u8]>::len));
    Ok(())
}

pub fn hlen(call: &mut Call, args: Args) -> Outcome {
    let count = |hash: HashView| hash.at(call.db.expiry_ms()).len();
    call.reply.integer(call.db.count_elements(args[1], count)?);
    Ok(())
}

pub fn hgetall(call: &mut Call, args: Args) -> Outcome {
    let hash = read(call.db, args[1])?;
    call.reply.map(hash.len());
    hash.iter().for_each(|entry| write_entry(call.reply, entry, true));
    Ok(())
}

pub fn hkeys(call: &mut Call, args: Args) -> Outcome {
    list(call, args[1], |entry| entry.field)
}

pub fn hvals(call: &mut Call, args: Args) -> Outcome {
    list(call, args[1], |entry| entry.value)
}

fn list(call: &mut Call, key: &[u8], part: impl Fn(Entry<'_>) -> &[u8]) -> Outcome {
    let hash = read(call.db, key)?;
    call.reply.array(hash.len());
    hash.iter().for_each(|entry| call.reply.bulk(part(entry)));
    Ok(())
}

/// `HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]`
pub fn hscan(call: &mut Call, args: Args) -> Outcome {
    let (cursor, hash) = (Scan::cursor(args[2])?, read(call.db, args[1])?);
    // Redis does not look at the options if the key is missing.
    let scan = Scan::parse(if hash.is_empty() { &[] } else { &args[3..] }, ScanOf::Hash)?;
    Scan::reply(call.reply, |reply| {
        let mut len = 0;
        let cursor = hash.scan(cursor, scan.count, |entry| {
            if scan.matches(entry.field) {
                write_entry(reply, entry, !scan.no_values);
                len += if scan.no_values { 1 } else { 2 };
            }
        });
        (cursor, len)
    });
    Ok(())
}

/// `HRANDFIELD key [count [WITHVALUES]]`
pub fn hrandfield(call: &mut Call, args: Args) -> Outcome {
    if args.len() == 2 {
        let mut field = None;
        let hash = read(call.db, args[1])?;
        hash.sample(Draw::Distinct(1), call.random, |entry| field = Some(entry.field));
        call.reply.bulk_or_null(field);
        return Ok(());
    }
    let (draw, with_values) = args::draw_of_pairs(&args[2..], "WITHVALUES")?;
    let hash = read(call.db, args[1])?;
    let len = hash.len();
    check_draw(call, draw, len, |rng, size| {
        let value_bytes = |entry: Entry| if with_values { entry.value.len() } else { 0 };
        hash.sample(draw, rng, |entry| size(entry.field.len() + value_bytes(entry)));
    })?;
    let nests_pairs = with_values && call.reply.is_resp3();
    call.reply.array(draw.size(len) * if with_values && !nests_pairs { 2 } else { 1 });
    hash.sample(draw, call.random, |entry| {
        if nests_pairs {
            call.reply.array(2);
        }
        write_entry(call.reply, entry, with_values);
    });
    Ok(())
}

#[inline]
fn write_entry(reply: &mut Reply, entry: Entry, with_value: bool) {
    reply.bulk(entry.field);
    if with_value {
        reply.bulk(entry.value);
    }
}
