//! A stream as JSON.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Bytes, Problem, signed};
use crate::config::Encodings;
use crate::value::stream::{self, End, Id, PagedStream, Retention, Stream};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document<'a> {
    /// Each id with its names and values in turn.
    entries: Vec<(TextId, Vec<Bytes<'a>>)>,
    last_id: TextId,
    max_deleted_id: TextId,
    entries_added: u64,
    groups: Vec<Group<'a>>,
    idempotency: Idempotency<'a>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Group<'a> {
    name: Bytes<'a>,
    last_id: TextId,
    entries_read: Option<u64>,
    consumers: Vec<Consumer<'a>>,
    /// In the order in which they can be claimed.
    pending: Vec<Pending<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Consumer<'a> {
    name: Bytes<'a>,
    seen_ms: u64,
    active_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pending<'a> {
    id: TextId,
    consumer: Option<Bytes<'a>>,
    delivery_ms: u64,
    delivery_count: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Idempotency<'a> {
    duration_seconds: u64,
    max_size: u64,
    added: u64,
    duplicates: u64,
    /// The producer, the idempotent id and the entry of each.
    messages: Vec<(Bytes<'a>, Bytes<'a>, TextId)>,
}

#[derive(Clone, Copy)]
struct TextId(Id);

impl Serialize for TextId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}-{}", self.0.ms, self.0.seq))
    }
}

impl<'de> Deserialize<'de> for TextId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse =
            |(ms, seq): (&str, &str)| Some(Id { ms: ms.parse().ok()?, seq: seq.parse().ok()? });
        let id = String::deserialize(deserializer)?.split_once('-').and_then(parse);
        id.map(Self).ok_or_else(|| D::Error::custom("expected a stream id such as \"1-0\""))
    }
}

impl<'a> Document<'a> {
    pub fn of(PagedStream { entries, groups, idempotency }: &'a PagedStream) -> Self {
        let flat = |entry: stream::Entry<'a>| {
            let fields = entry.fields().flat_map(|(name, value)| [name.into(), value.into()]);
            (TextId(entry.id), fields.collect())
        };
        let messages = idempotency.producers().flat_map(|(name, producer)| {
            producer.messages().map(move |(message, id)| (name.into(), message.into(), TextId(id)))
        });
        Self {
            entries: entries.range(Id::MIN, Id::MAX, End::Front).map(flat).collect(),
            last_id: TextId(entries.last_id),
            max_deleted_id: TextId(entries.max_deleted_id),
            entries_added: entries.added,
            groups: groups.iter().map(|(name, group)| Group::of(name, group)).collect(),
            idempotency: Idempotency {
                duration_seconds: idempotency.retention().seconds,
                max_size: idempotency.retention().messages,
                added: idempotency.recorded,
                duplicates: idempotency.duplicates,
                messages: messages.collect(),
            },
        }
    }

    pub fn build(self, limits: &Encodings) -> Result<Stream, Problem> {
        let mut stream = Stream::default();
        let PagedStream { entries, groups, idempotency } = stream.or_create();
        for (TextId(id), fields) in &self.entries {
            if *id <= entries.last_id || fields.is_empty() || fields.len() % 2 == 1 {
                return Err("a stream's entry is out of order, or lacks a value".into());
            }
            entries.append(*id, &fields.iter().map(|it| &**it).collect::<Vec<_>>(), limits);
        }
        if self.last_id.0 < entries.last_id || self.entries_added < entries.added {
            return Err("a stream's counters disagree with its entries".into());
        }
        (entries.last_id, entries.max_deleted_id) = (self.last_id.0, self.max_deleted_id.0);
        entries.added = signed(self.entries_added)?;
        for group in &self.groups {
            groups
                .insert(&group.name, group.build()?)
                .then_some(())
                .ok_or("a group is there twice")?;
        }
        let Idempotency { duration_seconds: seconds, max_size: messages, .. } = self.idempotency;
        if !Retention::SECONDS.contains(&seconds) || !Retention::MESSAGES.contains(&messages) {
            return Err("a stream's idempotency settings are out of range".into());
        }
        idempotency.set_retention(Retention { seconds, messages });
        idempotency.recorded = signed(self.idempotency.added)?;
        idempotency.duplicates = signed(self.idempotency.duplicates)?;
        for (producer, message, TextId(id)) in &self.idempotency.messages {
            idempotency.restore(producer, message, *id, 0);
        }
        Ok(stream)
    }
}

impl<'a> Group<'a> {
    fn of(name: &'a [u8], group: &'a stream::Group) -> Self {
        let consumers = group.consumers().map(|(name, it)| Consumer {
            name: name.into(),
            seen_ms: it.seen_ms,
            active_ms: it.active_ms,
        });
        let pending = group.pending.by_age().map(|it| Pending {
            id: TextId(it.id),
            consumer: it.owner.map(|_| group.name_of(it.owner).into()),
            delivery_ms: it.delivered_ms,
            delivery_count: it.deliveries,
        });
        Self {
            name: name.into(),
            last_id: TextId(group.last_delivered_id),
            entries_read: group.entries_read,
            consumers: consumers.collect(),
            pending: pending.collect(),
        }
    }

    fn build(&self) -> Result<stream::Group, Problem> {
        let mut group =
            stream::Group::new(self.last_id.0, self.entries_read.map(signed).transpose()?);
        for Consumer { name, seen_ms, active_ms } in &self.consumers {
            group.see_consumer(name, signed(*seen_ms)?).active_ms =
                active_ms.map(signed).transpose()?;
        }
        for pending in &self.pending {
            let consumer = pending.consumer.as_ref().map(|name| group.consumer(name));
            let consumer = consumer.map(|it| it.ok_or("a pending entry's consumer is unknown"));
            let owner = consumer.transpose()?.map(|consumer| consumer.owner);
            group.pending.put(stream::Pending {
                id: pending.id.0,
                owner,
                delivered_ms: signed(pending.delivery_ms)?,
                deliveries: signed(pending.delivery_count)?,
            });
        }
        Ok(group)
    }
}
