//! A stream in a snapshot: a run of tagged items, laid out in `docs/formats/values.md`.

use std::collections::BTreeMap;

use super::node::Node;
use super::{End, Group, Id, MAX_COUNT, PagedStream, Pending, Retention};
use crate::value::paged::strip::Records;
use crate::value::{Malformed, PART_BYTES, Parts, varint};

const HEADER: u8 = 0;
const NODE: u8 = 1;
const GROUP: u8 = 2;
const CONSUMER: u8 = 3;
const PENDING: u8 = 4;
const MESSAGE: u8 = 5;

struct Writer<'a> {
    part: Vec<u8>,
    emit: &'a mut dyn FnMut(&[u8]),
}

impl Writer<'_> {
    fn item(&mut self, tag: u8, ids: &[Id], numbers: &[u64], strings: &[&[u8]]) {
        let string_bytes: usize = strings.iter().map(|it| it.len()).sum();
        if !self.part.is_empty() && self.part.len() + string_bytes > PART_BYTES {
            (self.emit)(&self.part);
            self.part.clear();
        }
        self.part.push(tag);
        let numbers = ids.iter().flat_map(|id| [id.ms, id.seq]).chain(numbers.iter().copied());
        numbers.for_each(|number| varint::put(&mut self.part, number));
        strings.iter().for_each(|string| varint::put_bytes(&mut self.part, string));
    }

    fn group(&mut self, name: &[u8], group: &Group) {
        self.item(GROUP, &[group.last_delivered_id], &[plus_one(group.entries_read)], &[name]);
        let mut positions = BTreeMap::new();
        for (position, (name, consumer)) in (1..).zip(group.consumers()) {
            positions.insert(consumer.owner, position);
            self.item(CONSUMER, &[], &[consumer.seen_ms, plus_one(consumer.active_ms)], &[name]);
        }
        for Pending { id, owner, delivered_ms, deliveries } in group.pending.by_age() {
            let position = owner.map_or(0, |owner| positions[&owner]);
            self.item(PENDING, &[id], &[position, delivered_ms, deliveries], &[]);
        }
    }
}

fn plus_one(number: Option<u64>) -> u64 {
    number.map_or(0, |number| number + 1)
}

pub(super) fn write(stream: &PagedStream, emit: &mut dyn FnMut(&[u8])) {
    let PagedStream { entries, groups, idempotency } = stream;
    let mut writer = Writer { part: Vec::new(), emit };
    let Retention { seconds, messages } = idempotency.retention();
    let numbers = [entries.added, seconds, messages, idempotency.recorded, idempotency.duplicates];
    writer.item(HEADER, &[entries.last_id, entries.max_deleted_id], &numbers, &[]);
    for node in entries.nodes.pages() {
        let numbers = [node.added, node.listpack_bytes, node.name_count as u64];
        let strings = [&node.names, node.strip.records().bytes()];
        writer.item(NODE, &[node.first_id, node.last_id], &numbers, &strings);
    }
    for (name, group) in groups.iter() {
        writer.group(name, group);
    }
    for (name, producer) in idempotency.producers() {
        producer.messages().for_each(|(it, id)| writer.item(MESSAGE, &[id], &[], &[name, it]));
    }
    (writer.emit)(&writer.part);
}

pub(super) fn read(parts: &mut dyn Parts) -> Result<PagedStream, Malformed> {
    let mut reader = Reader::default();
    while let Some(mut part) = parts.next_part()? {
        while let Some(&tag) = part.split_off_first() {
            reader.item(tag, &mut part)?;
        }
    }
    let entries = &reader.stream.entries;
    let is_sound = reader.has_header
        && entries.added >= entries.len() as u64
        && entries.peek(End::Back).is_none_or(|last| last.id <= entries.last_id);
    is_sound.then_some(reader.stream).ok_or(Malformed("a stream's counters disagree with it"))
}

#[derive(Default)]
struct Reader {
    stream: PagedStream,
    has_header: bool,
    /// The group that the consumers and pending entries being read belong to.
    group: Vec<u8>,
}

fn take_id(input: &mut &[u8]) -> Option<Id> {
    Some(Id { ms: varint::take(input)?, seq: varint::take(input)? })
}

fn take_count(input: &mut &[u8]) -> Option<u64> {
    varint::take(input).filter(|&count| count <= MAX_COUNT)
}

fn take_plus_one(input: &mut &[u8]) -> Option<Option<u64>> {
    varint::take(input)
        .filter(|&number| number <= MAX_COUNT + 1)
        .map(|number| number.checked_sub(1))
}

impl Reader {
    fn item(&mut self, tag: u8, input: &mut &[u8]) -> Result<(), Malformed> {
        let (outcome, complaint) = match (tag, self.has_header) {
            (HEADER, false) => (self.header(input), "a stream's header is damaged"),
            (NODE, true) => (self.node(input), "a stream's node is damaged"),
            (GROUP, true) => (self.group(input), "a consumer group is damaged"),
            (CONSUMER, true) => (self.consumer(input), "a consumer is damaged"),
            (PENDING, true) => (self.pending(input), "a pending entry is damaged"),
            (MESSAGE, true) => (self.message(input), "an idempotent id is damaged"),
            _ => (None, "a stream holds an unknown item"),
        };
        outcome.ok_or(Malformed(complaint))
    }

    fn header(&mut self, input: &mut &[u8]) -> Option<()> {
        let PagedStream { entries, idempotency, .. } = &mut self.stream;
        entries.last_id = take_id(input)?;
        entries.max_deleted_id = take_id(input)?;
        entries.added = take_count(input)?;
        idempotency.set_retention(Retention {
            seconds: varint::take(input).filter(|it| Retention::SECONDS.contains(it))?,
            messages: varint::take(input).filter(|it| Retention::MESSAGES.contains(it))?,
        });
        idempotency.recorded = take_count(input)?;
        idempotency.duplicates = take_count(input)?;
        self.has_header = true;
        Some(())
    }

    fn node(&mut self, input: &mut &[u8]) -> Option<()> {
        let node = Node {
            first_id: take_id(input)?,
            last_id: take_id(input)?,
            added: take_count(input)?,
            listpack_bytes: take_count(input)?,
            name_count: take_count(input)?.try_into().ok()?,
            names: varint::take_bytes(input)?.into(),
            strip: Records::checked(varint::take_bytes(input)?).ok()?.into(),
        };
        let nodes = &mut self.stream.entries.nodes;
        let follows = nodes.end(End::Back).is_none_or(|at| nodes.get(at).last_id < node.first_id);
        (follows && node.is_sound()).then(|| nodes.push(End::Back, node))
    }

    fn group(&mut self, input: &mut &[u8]) -> Option<()> {
        let group = Group::new(take_id(input)?, take_plus_one(input)?);
        self.group = varint::take_bytes(input)?.to_vec();
        self.stream.groups.insert(&self.group, group).then_some(())
    }

    fn consumer(&mut self, input: &mut &[u8]) -> Option<()> {
        let (seen_ms, active_ms) = (take_count(input)?, take_plus_one(input)?);
        let name = varint::take_bytes(input)?;
        self.stream.groups.edit(&self.group, |group| {
            let is_new = group.consumer(name).is_none();
            is_new.then(|| group.see_consumer(name, seen_ms).active_ms = active_ms)
        })?
    }

    fn pending(&mut self, input: &mut &[u8]) -> Option<()> {
        let (id, position) = (take_id(input)?, varint::take(input)?);
        let (delivered_ms, deliveries) = (take_count(input)?, take_count(input)?);
        // A new group numbers its consumers from 1, so a position is an owner.
        let owner = (position != 0).then_some(position);
        self.stream.groups.edit(&self.group, |group| {
            let is_known = position <= group.consumers().len() as u64;
            is_known.then(|| group.pending.put(Pending { id, owner, delivered_ms, deliveries }))
        })?
    }

    fn message(&mut self, input: &mut &[u8]) -> Option<()> {
        let id = take_id(input)?;
        let (producer, message) = (varint::take_bytes(input)?, varint::take_bytes(input)?);
        self.stream.idempotency.restore(producer, message, id, 0);
        Some(())
    }
}
