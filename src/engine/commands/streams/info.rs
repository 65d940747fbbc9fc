//! XINFO.

use super::{
    ENTRIES, GROUP_OF_SUBCOMMAND, get, no_such_group, reply_each, reply_entries, reply_entry,
};
use crate::engine::args::{self, Keyword};
use crate::engine::{Args, Call, Command, Error, Keys, Outcome};
use crate::resp::Reply;
use crate::value::stream::{Consumer, End, Entries, Group, Id, PagedStream};

pub const SUBCOMMANDS: &[Command] = &[
    Command::read("xinfo|stream", -3, stream).keys(Keys::SECOND).elements(ENTRIES),
    Command::read("xinfo|groups", 3, groups).keys(Keys::SECOND).elements(ENTRIES),
    Command::read("xinfo|consumers", 4, consumers).keys(Keys::SECOND).elements(GROUP_OF_SUBCOMMAND),
    Command::help("xinfo|help"),
];

/// How many items of each list FULL shows unless it is told.
const DEFAULT_COUNT: usize = 10;

/// The pairs that `describe_stream` writes.
const STREAM_PAIRS: usize = 13;

/// Writes a map's key, leaving its value to the caller.
fn label<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

fn consumers(call: &mut Call, args: Args) -> Outcome {
    let stream = get(call.db, args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.groups.get(args[3]).ok_or_else(|| no_such_group(args))?;
    let since = |time_ms| call.db.now_ms().saturating_sub(time_ms) as i64;
    reply_each(call.reply, group.consumers(), |reply, (name, consumer)| {
        reply.map(4);
        label(reply, "name").bulk(name);
        label(reply, "pending").integer(group.pending.count_of(consumer.owner));
        label(reply, "idle").integer(since(consumer.seen_ms));
        label(reply, "inactive").integer(consumer.active_ms.map_or(-1, since));
    });
    Ok(())
}

fn groups(call: &mut Call, args: Args) -> Outcome {
    let stream = get(call.db, args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    reply_each(call.reply, stream.groups.iter(), |reply, (name, group)| {
        reply.map(6);
        label(reply, "name").bulk(name);
        label(reply, "consumers").integer(group.consumers().len());
        label(reply, "pending").integer(group.pending.len());
        describe_position(reply, group, &stream.entries);
    });
    Ok(())
}

/// Writes three pairs.
fn describe_position(reply: &mut Reply, group: &Group, entries: &Entries) {
    label(reply, "last-delivered-id").bulk(&*group.last_delivered_id.text());
    for (name, count) in [("entries-read", group.entries_read), ("lag", group.lag(entries))] {
        match count {
            Some(count) => label(reply, name).integer(count),
            None => label(reply, name).null(),
        }
    }
}

/// `XINFO STREAM key [FULL [COUNT count]]`
fn stream(call: &mut Call, args: Args) -> Outcome {
    let stream = get(call.db, args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let is = |arg, keyword| Keyword::new(arg).as_str() == keyword;
    let full_count = match args[3..] {
        [] => None,
        [full] if is(full, "FULL") => Some(DEFAULT_COUNT),
        [full, name, count] if is(full, "FULL") && is(name, "COUNT") => {
            Some(args::unlimited_if_zero(args::count_or(count, DEFAULT_COUNT)?))
        }
        _ => return Err(Error::bad_subcommand(args)),
    };
    let (reply, entries) = (&mut *call.reply, &stream.entries);
    reply.map(STREAM_PAIRS + if full_count.is_some() { 2 } else { 3 });
    describe_stream(reply, stream, call.db.now_ms());
    if let Some(count) = full_count {
        let first = entries.range(Id::MIN, Id::MAX, End::Front).take(count);
        reply_entries(label(reply, "entries"), first);
        reply_each(label(reply, "groups"), stream.groups.iter(), |reply, group| {
            describe_group(reply, group, entries, count);
        });
        return Ok(());
    }
    label(reply, "groups").integer(stream.groups.iter().len());
    for (name, end) in [("first-entry", End::Front), ("last-entry", End::Back)] {
        match entries.peek(end) {
            Some(entry) => reply_entry(label(reply, name), entry, 0),
            None => label(reply, name).null(),
        }
    }
    Ok(())
}

fn describe_stream(reply: &mut Reply, stream: &PagedStream, now_ms: u64) {
    let PagedStream { entries, idempotency, .. } = stream;
    label(reply, "length").integer(entries.len());
    // There is no radix tree. Clients expect these, so they count the nodes, and a root.
    label(reply, "radix-tree-keys").integer(entries.node_count());
    label(reply, "radix-tree-nodes").integer(entries.node_count() + 1);
    label(reply, "last-generated-id").bulk(&*entries.last_id.text());
    label(reply, "max-deleted-entry-id").bulk(&*entries.max_deleted_id.text());
    label(reply, "entries-added").integer(entries.added);
    label(reply, "recorded-first-entry-id").bulk(&*entries.first_id().text());
    label(reply, "idmp-duration").integer(idempotency.retention().seconds);
    label(reply, "idmp-maxsize").integer(idempotency.retention().messages);
    let (producers, messages) = idempotency.tracked(now_ms);
    label(reply, "pids-tracked").integer(producers);
    label(reply, "iids-tracked").integer(messages);
    label(reply, "iids-added").integer(idempotency.recorded);
    label(reply, "iids-duplicates").integer(idempotency.duplicates);
}

fn describe_group(
    reply: &mut Reply,
    (name, group): (&[u8], &Group),
    entries: &Entries,
    count: usize,
) {
    reply.map(8);
    label(reply, "name").bulk(name);
    describe_position(reply, group, entries);
    label(reply, "pel-count").integer(group.pending.len());
    label(reply, "nacked-count").integer(group.pending.released_count());
    let first = group.pending.from(Id::MIN).take(count);
    reply_each(label(reply, "pending"), first, |reply, pending| {
        reply.array(4);
        reply.bulk(&*pending.id.text());
        reply.bulk(group.name_of(pending.owner));
        reply.integer(pending.delivered_ms);
        reply.integer(pending.deliveries);
    });
    reply_each(label(reply, "consumers"), group.consumers(), |reply, consumer| {
        describe_consumer(reply, consumer, group, count);
    });
}

fn describe_consumer(
    reply: &mut Reply,
    (name, it): (&[u8], &Consumer),
    group: &Group,
    count: usize,
) {
    reply.map(5);
    label(reply, "name").bulk(name);
    label(reply, "seen-time").integer(it.seen_ms);
    label(reply, "active-time").integer(it.active_ms.map_or(-1, |time_ms| time_ms as i64));
    label(reply, "pel-count").integer(group.pending.count_of(it.owner));
    let first = group.pending.owned_from(it.owner, Id::MIN).take(count);
    reply_each(label(reply, "pending"), first, |reply, pending| {
        reply.array(3);
        reply.bulk(&*pending.id.text());
        reply.integer(pending.delivered_ms);
        reply.integer(pending.deliveries);
    });
}
