//! Commands on streams and their consumer groups.

mod add;
mod claim;
mod delete;
mod delivery;
mod groups;
mod idempotency;
mod ids;
mod info;
mod pending;
mod read;
mod settle;
#[cfg(test)]
mod tests;
mod trim;

use crate::engine::{Args, Call, Command, Effects, Elements, Error, Keys};
use crate::keyspace::{Edit, Keyspace};
use crate::resp::Reply;
use crate::value::stream::{End, Entries, Entry, Group, PagedStream, Retention, Stream};

const ENTRIES: Elements = Elements::NONE.ranked();
const GROUP: Elements = Elements::at(2);
const GROUP_OF_SUBCOMMAND: Elements = Elements::at(3);

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::write("xadd", -5, add::xadd).elements(ENTRIES),
    Command::write("xsetid", -3, add::xsetid).elements(ENTRIES),
    Command::write("xcfgset", -2, idempotency::xcfgset).elements(Elements::NONE),
    Command::write("xidmprecord", 5, idempotency::xidmprecord).elements(ENTRIES),
    Command::delete("xtrim", -4, trim::xtrim).elements(ENTRIES),
    Command::delete("xdel", -3, delete::xdel).elements(ENTRIES),
    Command::delete("xdelex", -5, delete::xdelex).elements(ENTRIES),
    Command::delete("xackdel", -6, delete::xackdel).elements(GROUP.ranked()),
    Command::delete("xack", -4, settle::xack).elements(GROUP),
    Command::write("xnack", -7, settle::xnack).elements(GROUP),
    Command::write("xclaim", -6, claim::xclaim).elements(GROUP.ranked()),
    Command::write("xautoclaim", -6, claim::xautoclaim).elements(GROUP.ranked()),
    Command::write("xreadgroup", -7, read::xreadgroup).keys(Keys::Found(read::keys)).elements(GROUP.ranked()),
    Command::read("xread", -4, read::xread).keys(Keys::Found(read::keys)).elements(ENTRIES),
    Command::read("xlen", 2, read::xlen).elements(Elements::NONE),
    Command::read("xrange", -4, |call, args| read::xrange(call, args, End::Front)).elements(ENTRIES),
    Command::read("xrevrange", -4, |call, args| read::xrange(call, args, End::Back)).elements(ENTRIES),
    Command::read("xpending", -3, pending::xpending).elements(GROUP),
    Command::container("xgroup", groups::SUBCOMMANDS),
    Command::container("xinfo", info::SUBCOMMANDS),
];

fn get<'a>(db: &'a Keyspace, key: &[u8]) -> Result<Option<&'a PagedStream>, Error> {
    Ok(db.get::<PagedStream>(key)?.and_then(|stream| stream.existing()))
}

/// The stream and the group that most commands name in their first two arguments.
fn get_group<'a>(db: &'a Keyspace, args: Args) -> Result<(&'a PagedStream, &'a Group), Error> {
    let found = get(db, args[1])?.and_then(|it| Some((it, it.groups.get(args[2])?)));
    found.ok_or_else(|| no_key_or_group(args[1], args[2], b""))
}

/// Gives `None` for a missing key.
#[inline]
fn update<R>(
    db: &mut Keyspace,
    key: &[u8],
    edit: impl FnOnce(&mut PagedStream) -> Result<Edit<R>, Error>,
) -> Result<Option<R>, Error> {
    db.update_existing(key, |stream: &mut Stream| edit(stream.or_create()))
}

/// Gives `None` for a missing key or group.
fn update_group<R>(
    db: &mut Keyspace,
    (key, name): (&[u8], &[u8]),
    edit: impl FnOnce(&mut Group, &Entries) -> Result<Edit<R>, Error>,
) -> Result<Option<R>, Error> {
    let result = update(db, key, |PagedStream { entries, groups, .. }| {
        Ok(match groups.edit(name, |group| edit(group, entries)).transpose()? {
            Some(Edit::Changed(result)) => Edit::Changed(Some(result)),
            Some(Edit::Unchanged(result)) => Edit::Unchanged(Some(result)),
            None => Edit::Unchanged(None),
        })
    });
    Ok(result?.flatten())
}

/// What a stream created now remembers. Replay takes that from the log and not from the settings.
#[inline]
fn initial_retention(call: &Call) -> Retention {
    let encodings = &call.config.encodings;
    let seconds = encodings.stream_idmp_duration_seconds;
    let configured = Retention { seconds, messages: encodings.stream_idmp_maxsize };
    if call.is_replay() { Retention::default() } else { configured }
}

/// Creates the stream if it is missing. The caller must go on to log its own effects.
#[inline]
fn open<'a>(
    stream: &'a mut Stream,
    key: &[u8],
    retention: Retention,
    effects: &mut Effects,
) -> &'a mut PagedStream {
    let is_new = stream.existing().is_none();
    let stream = stream.or_create();
    if is_new && stream.idempotency.set_retention(retention) {
        // No command only creates a stream, and XCFGSET needs one.
        effects.log(&[b"XGROUP", b"CREATE", key, b"-", b"0", b"MKSTREAM"]);
        effects.log(&[b"XGROUP", b"DESTROY", key, b"-"]);
        effects.start(6).arg("XCFGSET").arg(key).arg("IDMP-DURATION").integer(retention.seconds);
        effects.arg("IDMP-MAXSIZE").integer(retention.messages);
    }
    stream
}

fn no_key_or_group(key: &[u8], group: &[u8], context: &[u8]) -> Error {
    Error::joined(&[b"NOGROUP No such key '", key, b"' or consumer group '", group, b"'", context])
}

/// For XGROUP and XINFO, whose key and group follow the subcommand.
fn no_such_group(args: Args) -> Error {
    Error::joined(&[
        b"NOGROUP No such consumer group '",
        args[3],
        b"' for key name '",
        args[2],
        b"'",
    ])
}

/// An entry's id and fields, in an array that the caller ends with `extra` more items.
fn reply_entry(reply: &mut Reply, entry: Entry, extra: usize) {
    reply.array(2 + extra);
    reply.bulk(&*entry.id.text());
    reply.array(entry.field_count * 2);
    for (name, value) in entry.fields() {
        reply.bulk(name);
        reply.bulk(value);
    }
}

/// An array of what `write` makes of each item. Tells how many there were.
fn reply_each<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) -> usize {
    let start = reply.start();
    let count = items.map(|item| write(reply, item)).count();
    reply.finish(start, |reply| reply.array(count));
    count
}

fn reply_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = Entry<'a>>) -> usize {
    reply_each(reply, entries, |reply, entry| reply_entry(reply, entry, 0))
}
