//! Taking elements off a list's ends. The forms that wait, or choose a key, log a plain pop or move.

use std::time::Duration;

use smallvec::SmallVec;

use super::parse_end;
use crate::engine::args::{self, MultiPop};
use crate::engine::{Args, Block, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::value::Kind;
use crate::value::list::{End, List, PagedList};

fn pop_command(end: End) -> &'static [u8] {
    if end == End::Front { b"LPOP" } else { b"RPOP" }
}

fn pop_event(end: End) -> &'static str {
    if end == End::Front { "lpop" } else { "rpop" }
}

/// Pops one element, or an array of up to `count`, into the reply after what `head` writes.
/// Tells how many, or `None` for a missing key.
#[inline]
fn pop_into_reply(
    call: &mut Call,
    key: &[u8],
    end: End,
    count: Option<usize>,
    head: impl FnOnce(&mut Reply),
) -> Result<Option<usize>, Error> {
    call.db.update_existing(key, |list: &mut List| {
        head(call.reply);
        let popped = count.map_or(1, |count| count.min(list.view().len()));
        if count.is_some() {
            call.reply.array(popped);
            list.view().iter_from(end, 0).take(popped).for_each(|it| call.reply.bulk(it));
        } else {
            call.reply.bulk_or_null(list.view().peek(end));
        }
        if popped > 0 {
            list.discard(end, popped, &call.config.encodings);
        }
        Ok(Edit::changed_if(popped > 0, popped))
    })
}

/// Pops from the first of `keys` that exists, or replies null. Tells whether there was one.
fn pop_first(call: &mut Call, keys: Args, end: End, count: Option<usize>) -> Result<bool, Error> {
    for &key in keys {
        let head = |reply: &mut Reply| {
            reply.array(2);
            reply.bulk(key);
        };
        let Some(popped) = pop_into_reply(call, key, end, count, head)? else { continue };
        call.db.name_write(&[pop_event(end)]);
        if count.is_some() {
            call.effects.start(3).args([pop_command(end), key]).integer(popped);
        } else {
            call.effects.log(&[pop_command(end), key]);
        }
        return Ok(true);
    }
    call.reply.null_array();
    Ok(false)
}

fn pop_or_wait(
    call: &mut Call,
    keys: Args,
    end: End,
    count: Option<usize>,
    wait: &[u8],
) -> Outcome {
    let timeout = args::timeout_seconds(wait, call.db.now_ms())?;
    if !pop_first(call, keys, end, count)? {
        call.block(Block::new(keys, Kind::List, timeout));
    }
    Ok(())
}

/// `LPOP key [count]` and RPOP.
#[inline]
pub fn pop(call: &mut Call, args: Args, end: End) -> Outcome {
    let count = match args {
        [_, _] => None,
        [_, _, count] => Some(args::at_least(count, 0, Error::NOT_POSITIVE)?),
        _ => return Err(Error::wrong_arity(call.name)),
    };
    match (pop_into_reply(call, args[1], end, count, |_| ())?, count) {
        (Some(_), _) => {}
        (None, Some(_)) => call.reply.null_array(),
        (None, None) => call.reply.null(),
    }
    Ok(())
}

/// `BLPOP key... timeout` and BRPOP.
pub fn bpop(call: &mut Call, args: Args, end: End) -> Outcome {
    let last = args.len() - 1;
    pop_or_wait(call, &args[1..last], end, None, args[last])
}

pub fn lmpop(call: &mut Call, args: Args) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(&args[1..], parse_end)?;
    pop_first(call, keys, end, Some(count)).map(drop)
}

pub fn blmpop(call: &mut Call, args: Args) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(&args[2..], parse_end)?;
    pop_or_wait(call, keys, end, Some(count), args[1])
}

/// `LMOVE source destination LEFT|RIGHT LEFT|RIGHT`, and BLMOVE with a timeout after that.
pub fn lmove(call: &mut Call, args: Args) -> Outcome {
    let ends = (parse_end(args[3])?, parse_end(args[4])?);
    move_or_wait(call, &[b"LMOVE", args[1], args[2], args[3], args[4]], ends, args.get(5))
}

/// `RPOPLPUSH source destination`, and BRPOPLPUSH with a timeout after that.
pub fn rpoplpush(call: &mut Call, args: Args) -> Outcome {
    move_or_wait(call, &[b"RPOPLPUSH", args[1], args[2]], (End::Back, End::Front), args.get(3))
}

/// `plain` is the command without its timeout.
fn move_or_wait(call: &mut Call, plain: Args, ends: (End, End), wait: Option<&&[u8]>) -> Outcome {
    let timeout: Option<Option<Duration>> =
        wait.map(|wait| args::timeout_seconds(wait, call.db.now_ms())).transpose()?;
    let (source, destination) = (plain[1], plain[2]);
    let Some(element) = call.db.get::<PagedList>(source)?.and_then(|list| list.peek(ends.0)) else {
        match timeout {
            // Redis's null is an array after a wait, and a string where it cannot wait.
            Some(timeout) if !call.session.is_executing_transaction => {
                call.reply.null_array();
                call.block(Block::new(&[source], Kind::List, timeout));
            }
            _ => call.reply.null(),
        }
        return Ok(());
    };
    let element = SmallVec::<[u8; 128]>::from_slice(element);
    let encodings = &call.config.encodings;
    // The destination goes first, since it alone can still have the wrong type.
    call.db.update(destination, |list: &mut List| {
        if source == destination {
            list.rotate(ends.0, ends.1, &element, encodings);
        } else {
            list.push(ends.1, &[&element], encodings);
        }
        Ok::<_, Error>(Edit::Changed(()))
    })?;
    let push_event = if ends.1 == End::Front { "lpush" } else { "rpush" };
    if source == destination {
        call.db.name_write(&[push_event, pop_event(ends.0)]);
    } else {
        call.db.name_write(&[push_event]);
        call.db.update(source, |list: &mut List| {
            list.discard(ends.0, 1, encodings);
            Ok::<_, Error>(Edit::Changed(()))
        })?;
        call.db.name_write(&[pop_event(ends.0)]);
    }
    call.reply.bulk(element);
    call.effects.log(plain);
    Ok(())
}
