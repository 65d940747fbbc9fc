//! Reads a stream: its nodes, counters, groups and idempotent ids.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::compact::Items;
use crate::config::Encodings;
use crate::interop::frame::repeat;
use crate::interop::wire::{self, Container, ENTRY_DELETED, ENTRY_SHARES_NAMES, Input, type_byte};
use crate::value::stream::{Entries, Group, Id, Idempotency, Owner, PagedStream};
use crate::value::stream::{Pending, Retention};
use crate::value::{Layout, Malformed};

type Checked<T = ()> = Result<T, Malformed>;

/// A node stores its field names once, so a crafted one could stand for entries without end.
/// This bounds a stream by the bytes it was stored in, compressed or not.
const MAX_GROWTH: usize = 512;

fn ensure(holds: bool, complaint: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Malformed(complaint)) }
}

pub fn read(input: &mut &[u8], byte: u8, encodings: &Encodings) -> Checked<Box<PagedStream>> {
    let mut stream = Box::<PagedStream>::default();
    let (mut scratch, mut allowed_bytes) = (Vec::new(), 0);
    repeat(input, |input| {
        let key = wire::text(input)?;
        ensure(key.len() == size_of::<Id>(), "a stream's node does not begin with an id")?;
        let unread_bytes = input.len();
        let listpack = wire::text_in(input, &mut scratch)?;
        allowed_bytes += (unread_bytes - input.len()) * MAX_GROWTH;
        let items = Items::new(Container::Listpack, listpack)?;
        read_node(items, binary_id(&mut &*key)?, |id, fields| {
            ensure(id > stream.entries.last_id, "a stream's ids are out of order")?;
            stream.entries.append_expecting(id, fields, encodings, listpack.len());
            ensure(stream.heap_bytes() <= allowed_bytes, "a stream repeats huge field names")
        })
    })?;
    read_counters(input, byte, &mut stream.entries)?;
    repeat(input, |input| {
        let name = wire::text(input)?;
        let group = read_group(input, byte, &stream.entries)?;
        ensure(stream.groups.insert(&name, group), "a stream has a group twice")
    })?;
    if byte >= type_byte::STREAM_WITH_IDEMPOTENCY {
        read_idempotency(input, &mut stream.idempotency)?;
    }
    Ok(stream)
}

fn binary_id(input: &mut &[u8]) -> Checked<Id> {
    Ok(Id { ms: u64::from_be_bytes(input.array()?), seq: u64::from_be_bytes(input.array()?) })
}

fn id(input: &mut &[u8]) -> Checked<Id> {
    Ok(Id { ms: input.length()?, seq: input.length()? })
}

/// Replies give counters as signed integers.
fn counter(input: &mut &[u8]) -> Checked<u64> {
    let count = input.length()?;
    ensure(i64::try_from(count).is_ok(), "a stream's counter is out of range").map(|()| count)
}

fn time_ms(input: &mut &[u8]) -> Checked<Option<u64>> {
    Ok(input.signed()?.try_into().ok())
}

fn read_node(
    mut items: Items<'_>,
    base: Id,
    mut add: impl FnMut(Id, &[&[u8]]) -> Checked,
) -> Checked {
    let declared = [items.number()?, items.number()?];
    let mut names = SmallVec::<[_; 8]>::new();
    for _ in 0..items.number()? {
        names.push(items.item()?.text());
    }
    ensure(items.number()? == 0, "the head of a stream's node is damaged")?;
    let (mut fields, mut counted) = (Vec::with_capacity(16), [0, 0]);
    while items.has_more()? {
        let flags = items.number()?;
        let ms = base.ms.wrapping_add_signed(items.number()?);
        let seq = base.seq.wrapping_add_signed(items.number()?);
        fields.clear();
        let item_count = if flags & ENTRY_SHARES_NAMES != 0 {
            for &name in &names {
                fields.push(name);
                fields.push(items.item()?.text());
            }
            names.len() + 3
        } else {
            for _ in 0..items.number()? {
                fields.push(items.item()?.text());
                fields.push(items.item()?.text());
            }
            fields.len() + 4
        };
        let is_whole = items.number()? == item_count as i64 && !fields.is_empty();
        ensure(is_whole, "an entry of a stream miscounts its fields")?;
        let is_deleted = flags & ENTRY_DELETED != 0;
        counted[usize::from(is_deleted)] += 1;
        if !is_deleted {
            let mut texts = SmallVec::<[&[u8]; 16]>::new();
            texts.extend(fields.iter().map(|it| &**it));
            add(Id { ms, seq }, &texts)?;
        }
    }
    ensure(counted == declared, "a stream's node miscounts its entries")
}

fn read_counters(input: &mut &[u8], byte: u8, entries: &mut Entries) -> Checked {
    // Old servers could get the length wrong, and all but the newest still load their files.
    let (declared_len, last_id) = (counter(input)?, id(input)?);
    ensure(last_id >= entries.last_id, "a stream has an entry beyond its last id")?;
    entries.last_id = last_id;
    if byte >= type_byte::STREAM_WITH_COUNTERS {
        let _first_id = id(input)?;
        (entries.max_deleted_id, entries.added) = (id(input)?, counter(input)?);
        let len = entries.len() as u64;
        ensure(declared_len == len && entries.added >= len, "a stream miscounts its entries")?;
    }
    Ok(())
}

fn read_group(input: &mut &[u8], byte: u8, entries: &Entries) -> Checked<Group> {
    let last_delivered_id = id(input)?;
    let entries_read = match byte {
        type_byte::STREAM => entries.added_through(last_delivered_id),
        _ => Some(input.length()?).filter(|&count| i64::try_from(count).is_ok()),
    };
    let mut group = Group::new(last_delivered_id, entries_read);
    let mut unclaimed = BTreeMap::new();
    repeat(input, |input| {
        let (id, delivered_ms) = (binary_id(input)?, time_ms(input)?.unwrap_or(0));
        let deliveries = input.length()?.min(i64::MAX as u64);
        let is_new = unclaimed.insert(id, (delivered_ms, deliveries)).is_none();
        ensure(is_new, "a group has a pending entry twice")
    })?;
    let mut claim = |input: &mut &[u8], owner: Option<Owner>, group: &mut Group| {
        repeat(input, |input| {
            let id = binary_id(input)?;
            let unknown = Malformed("a consumer has an entry that is not pending for it");
            let (delivered_ms, deliveries) = unclaimed.remove(&id).ok_or(unknown)?;
            group.pending.put(Pending { id, owner, delivered_ms, deliveries });
            Ok(())
        })
    };
    repeat(input, |input| {
        let (name, seen_ms) = (wire::text(input)?, time_ms(input)?.unwrap_or(0));
        ensure(group.consumer(&name).is_none(), "a group has a consumer twice")?;
        let consumer = group.see_consumer(&name, seen_ms);
        let has_active_time = byte >= type_byte::STREAM_WITH_ACTIVE_TIMES;
        consumer.active_ms = if has_active_time { time_ms(input)? } else { Some(seen_ms) };
        claim(input, Some(consumer.owner), &mut group)
    })?;
    if byte >= type_byte::STREAM_WITH_RELEASES {
        claim(input, None, &mut group)?;
    }
    ensure(unclaimed.is_empty(), "a pending entry belongs to no consumer").map(|()| group)
}

fn read_idempotency(input: &mut &[u8], idempotency: &mut Idempotency) -> Checked {
    let (seconds, messages) = (input.length()?, input.length()?);
    let is_valid = Retention::SECONDS.contains(&seconds) && Retention::MESSAGES.contains(&messages);
    ensure(is_valid, "a stream's idempotency settings are out of range")?;
    idempotency.set_retention(Retention { seconds, messages });
    repeat(input, |input| {
        let producer = wire::text(input)?;
        repeat(input, |input| {
            let (message, id) = (wire::text(input)?, id(input)?);
            let is_new = idempotency.find(&producer, &message, 0).is_none();
            idempotency.restore(&producer, &message, id, 0);
            ensure(is_new, "a stream has an idempotent id twice")
        })
    })?;
    (idempotency.recorded, idempotency.duplicates) = (counter(input)?, counter(input)?);
    Ok(())
}
