//! What a key holds, and how.

use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Entry;
use crate::resp::Reply;
use crate::value::Kind;

pub fn exists(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(args[1..].iter().filter_map(|key| call.db.lookup(key)).count());
    Ok(())
}

pub fn type_name(call: &mut Call, args: Args) -> Outcome {
    call.reply.status(call.db.lookup(args[1]).map_or("none", |entry| entry.value().kind().name()));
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
    let error = "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please \
        note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";
    describe(call, args[2], |_, _| Err(Error::new(error)))
}

pub fn idletime(call: &mut Call, args: Args) -> Outcome {
    describe(call, args[2], |_, _| {
        Err(Error::new("ERR idle time is not tracked, since keys are never evicted"))
    })
}

/// `MEMORY USAGE key [SAMPLES count]`. Values keep their exact size, so nothing is sampled.
pub fn memory_usage(call: &mut Call, args: Args) -> Outcome {
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        if keyword.as_str() != "SAMPLES" || args::integer(options.value()?)? < 0 {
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
    match call.db.lookup(key) {
        Some(entry) => answer(entry, call.reply)?,
        None => call.reply.null(),
    }
    Ok(())
}

pub fn object_help(call: &mut Call, _: Args) -> Outcome {
    call.help(&[
        "ENCODING <key>",
        "    Give the name that Redis has for the form of the key's value.",
        "REFCOUNT <key>",
        "    Give the number of keys that hold this value, which is always 1.",
    ])
}

pub fn memory_help(call: &mut Call, _: Args) -> Outcome {
    call.help(&[
        "USAGE <key> [SAMPLES <count>]",
        "    Give the bytes that the key and its value take. SAMPLES has no effect.",
    ])
}
