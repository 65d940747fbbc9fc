//! Writes a stream, a node at a time.

use std::io::{self, Write};
use std::iter;

use super::Output;
use super::listpack::{LONG_STRING_HEAD_BYTES, Listpack};
use crate::interop::wire::{ENTRY_SHARES_NAMES, is_disputed_size, type_byte};
use crate::value::stream::{Entries, Entry, Group, Id, Idempotency, PagedStream, Pending};

/// Whether some name or value has a length that old and new servers frame differently.
pub fn has_disputed_element(entries: &Entries) -> bool {
    const SHORTEST_BYTES: usize = (1 << 14) - 1 - LONG_STRING_HEAD_BYTES;
    let is_disputed = |text: &[u8]| is_disputed_size(text.len() + LONG_STRING_HEAD_BYTES);
    let large = entries.by_node().filter(|&(.., bytes)| bytes >= SHORTEST_BYTES);
    let mut fields = large.flat_map(|(node, ..)| node).flat_map(Entry::fields);
    fields.any(|(name, it)| is_disputed(name) || is_disputed(it))
}

pub fn write(
    out: &mut impl Write,
    stream: &PagedStream,
    byte: u8,
    has_new_listpacks: bool,
) -> io::Result<()> {
    let PagedStream { entries, groups, idempotency } = stream;
    let mut listpack = Listpack::new(has_new_listpacks);
    out.count(entries.node_count())?;
    for (node, len, _) in entries.by_node() {
        let first_id = pack(node, len, &mut listpack);
        out.string(binary(first_id).as_flattened())?;
        let too_large = || io::Error::other("an entry of a stream is larger than 4 GB");
        out.string(listpack.finish().ok_or_else(too_large)?)?;
    }
    out.count(entries.len())?;
    write_id(out, entries.last_id)?;
    if byte >= type_byte::STREAM_WITH_COUNTERS {
        write_id(out, entries.first_id())?;
        write_id(out, entries.max_deleted_id)?;
        out.length(entries.added)?;
    }
    out.count(groups.iter().len())?;
    for (name, group) in groups.iter() {
        out.string(name)?;
        write_group(out, group, byte)?;
    }
    if byte >= type_byte::STREAM_WITH_IDEMPOTENCY {
        write_idempotency(out, idempotency)?;
    }
    Ok(())
}

fn binary(id: Id) -> [[u8; 8]; 2] {
    [id.ms, id.seq].map(u64::to_be_bytes)
}

fn write_id(out: &mut impl Write, id: Id) -> io::Result<()> {
    out.length(id.ms)?;
    out.length(id.seq)
}

/// Returns the first entry's id.
fn pack<'a>(mut node: impl Iterator<Item = Entry<'a>>, len: usize, listpack: &mut Listpack) -> Id {
    let first = node.next().expect("no node is empty");
    listpack.clear();
    [len, 0, first.field_count].into_iter().for_each(|count| listpack.count(count));
    first.fields().for_each(|(name, _)| listpack.text(name));
    listpack.count(0);
    for entry in iter::once(first).chain(node) {
        let shares_names = entry.has_names_of(first);
        listpack.integer(if shares_names { ENTRY_SHARES_NAMES } else { 0 });
        listpack.integer(entry.id.ms.wrapping_sub(first.id.ms).cast_signed());
        listpack.integer(entry.id.seq.wrapping_sub(first.id.seq).cast_signed());
        if shares_names {
            entry.fields().for_each(|(_, value)| listpack.text(value));
            listpack.count(entry.field_count + 3);
        } else {
            listpack.count(entry.field_count);
            for (name, value) in entry.fields() {
                listpack.text(name);
                listpack.text(value);
            }
            listpack.count(entry.field_count * 2 + 4);
        }
    }
    first.id
}

fn write_group(out: &mut impl Write, group: &Group, byte: u8) -> io::Result<()> {
    write_id(out, group.last_delivered_id)?;
    if byte >= type_byte::STREAM_WITH_COUNTERS {
        out.length(group.entries_read.unwrap_or(u64::MAX))?;
    }
    let pending = &group.pending;
    out.count(pending.len())?;
    for entry in pending.from(Id::MIN) {
        out.write_all(binary(entry.id).as_flattened())?;
        out.time(Some(entry.delivered_ms))?;
        out.length(entry.deliveries)?;
    }
    out.count(group.consumers().len())?;
    for (name, consumer) in group.consumers() {
        out.string(name)?;
        out.time(Some(consumer.seen_ms))?;
        if byte >= type_byte::STREAM_WITH_ACTIVE_TIMES {
            out.time(consumer.active_ms)?;
        }
        let owned = pending.owned_from(consumer.owner, Id::MIN);
        write_ids(out, pending.count_of(consumer.owner), owned)?;
    }
    if byte >= type_byte::STREAM_WITH_RELEASES {
        write_ids(out, pending.released_count(), pending.by_age())?;
    }
    Ok(())
}

fn write_ids(
    out: &mut impl Write,
    count: usize,
    entries: impl Iterator<Item = Pending>,
) -> io::Result<()> {
    out.count(count)?;
    entries.take(count).try_for_each(|entry| out.write_all(binary(entry.id).as_flattened()))
}

fn write_idempotency(out: &mut impl Write, idempotency: &Idempotency) -> io::Result<()> {
    out.length(idempotency.retention().seconds)?;
    out.length(idempotency.retention().messages)?;
    out.count(idempotency.producers().count())?;
    for (name, producer) in idempotency.producers() {
        out.string(name)?;
        out.count(producer.messages().count())?;
        for (message, id) in producer.messages() {
            out.string(message)?;
            write_id(out, id)?;
        }
    }
    out.length(idempotency.recorded)?;
    out.length(idempotency.duplicates)
}
