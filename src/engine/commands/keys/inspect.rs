//! What a key holds, and how.

use super::count_keys;
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Entry;
use crate::resp::Reply;
use crate::value::Kind;

pub fn exists(call: &mut Call, args: Args) -> Outcome {
    count_keys(call, args, |db, key| db.peek(key).is_some())
}

/// It counts as a use even after CLIENT NO-TOUCH.
pub fn touch(call: &mut Call, args: Args) -> Outcome {
    call.db.usage.ignores_reads = false;
    count_keys(call, args, |db, key| db.lookup(key).is_some())
}

pub fn type_name(call: &mut Call, args: Args) -> Outcome {
    call.reply.status(call.db.peek(args[1]).map_or("none", |entry| entry.value().kind().name()));
    Ok(())
}

pub fn encoding(call: &mut Call, args: Args) -> Outcome {
    describe(call, args[2], |entry, reply| {
        let is_raw = entry.value().kind() == Kind::String && entry.is_edited();
        reply.bulk(if is_raw { "raw" } else { entry.value().encoding() });
        Ok(())
    })
}

/// Each key owns its value.
pub fn refcount(call: &mut Call, args: Args) -> Outcome {
    describe(call, args[2], |_, reply| {
        reply.integer(1);
        Ok(())
    })
}

pub fn freq(call: &mut Call, args: Args) -> Outcome {
    let frequency = call.db.counts_uses().then(|| call.db.frequency(args[2])).flatten();
    describe(call, args[2], |_, reply| {
        reply.integer(frequency.ok_or_else(|| untracked("not selected, access frequency"))?);
        Ok(())
    })
}

pub fn idletime(call: &mut Call, args: Args) -> Outcome {
    let idle_ms = call.db.idle_ms(args[2]).filter(|_| !call.db.counts_uses());
    describe(call, args[2], |_, reply| {
        reply.integer(idle_ms.ok_or_else(|| untracked("selected, idle time"))? / 1000);
        Ok(())
    })
}

fn untracked(which: &str) -> Error {
    Error::formatted(format_args!(
        "ERR An LFU maxmemory policy is {which} not tracked. Please note that when switching \
         between policies at runtime LRU and LFU data will take some time to adjust."
    ))
}

/// `MEMORY USAGE key [SAMPLES count]`. Values keep their exact size, so nothing is sampled.
pub fn memory_usage(call: &mut Call, args: Args) -> Outcome {
    let mut options = Options(&args[3..]);
    while options.next_is("SAMPLES")? {
        if args::integer(options.value()?)? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    describe(call, args[2], |entry, reply| {
        reply.integer(entry.heap_bytes() + size_of::<Entry>());
        Ok(())
    })
}

fn describe(
    call: &mut Call,
    key: &[u8],
    answer: impl FnOnce(&Entry, &mut Reply) -> Outcome,
) -> Outcome {
    match call.db.peek(key) {
        Some(entry) => answer(entry, call.reply)?,
        None => call.reply.null(),
    }
    Ok(())
}
