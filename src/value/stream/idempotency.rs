//! What lets `XADD IDMP` recognise a message that its producer has sent before.
//!
//! A record expires by the time in its entry's id. Expired records are invisible at once, and
//! later writes free them, by rules that depend only on the data and the command's time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, RangeInclusive};

use ahash::AHashMap;
use triomphe::Arc;

use super::{Id, MAP_ITEM_BYTES, MAX_COUNT, Name};

/// How long, and how many of each producer's messages, a stream remembers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub seconds: u64,
    pub messages: u64,
}

impl Retention {
    pub const SECONDS: RangeInclusive<u64> = 1..=86_400;
    pub const MESSAGES: RangeInclusive<u64> = 1..=10_000;

    fn covers(self, id: Id, now_ms: u64) -> bool {
        id.ms.saturating_add(self.seconds * 1000) > now_ms
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self { seconds: 100, messages: 100 }
    }
}

#[derive(Clone, Default)]
pub struct Producer {
    oldest_first: VecDeque<Name>,
    ids: AHashMap<Name, Id>,
    message_bytes: usize,
}

impl Producer {
    /// Each message's idempotent id and its entry, oldest first, expired ones included.
    pub fn messages(&self) -> impl Iterator<Item = (&[u8], Id)> {
        self.oldest_first.iter().map(|message| (&**message, self.ids[message]))
    }

    fn bytes_held(&self, name: &[u8]) -> usize {
        let items = 1 + self.ids.len();
        name.len() + size_of::<Self>() + self.message_bytes + items * MAP_ITEM_BYTES
    }

    fn push(&mut self, message: &[u8], id: Id) {
        let message = Name::from(message);
        if self.ids.insert(message.clone(), id).is_some() {
            self.oldest_first.retain(|it| *it != message);
        } else {
            self.message_bytes += message.len();
        }
        self.oldest_first.push_back(message);
    }

    fn forget_old(&mut self, retention: Retention, now_ms: u64) {
        while let Some(oldest) = self.oldest_first.pop_front_if(|oldest| {
            self.ids.len() as u64 > retention.messages
                || !retention.covers(self.ids[&*oldest], now_ms)
        }) {
            self.ids.remove(&oldest);
            self.message_bytes -= oldest.len();
        }
    }
}

#[derive(Clone, Default)]
pub struct Idempotency {
    /// How many messages were ever recorded.
    pub recorded: u64,
    /// How many repeats were ever refused.
    pub duplicates: u64,
    retention: Retention,
    /// None until the first record, since most streams never have one.
    producers: Option<Arc<BTreeMap<Name, Arc<Producer>>>>,
    heap_bytes: usize,
}

impl Idempotency {
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// Whether that is a change, in which case every record is dropped.
    pub fn set_retention(&mut self, retention: Retention) -> bool {
        let is_change = retention != self.retention;
        if is_change {
            *self = Self { retention, producers: None, heap_bytes: 0, ..*self };
        }
        is_change
    }

    /// In the order of their names.
    pub fn producers(&self) -> impl Iterator<Item = (&[u8], &Producer)> {
        self.producers.iter().flat_map(|it| it.iter()).map(|(name, it)| (&**name, &**it))
    }

    /// How many producers and how many messages are remembered.
    pub fn tracked(&self, now_ms: u64) -> (usize, usize) {
        let is_live = |id: &&Id| self.retention.covers(**id, now_ms);
        let counts = self.producers().map(|(_, it)| it.ids.values().filter(is_live).count());
        counts.fold((0, 0), |(producers, sum), count| (producers + count.min(1), sum + count))
    }

    /// The entry that this message was added as.
    pub fn find(&self, producer: &[u8], message: &[u8], now_ms: u64) -> Option<Id> {
        let id = *self.producers.as_ref()?.get(producer)?.ids.get(message)?;
        self.retention.covers(id, now_ms).then_some(id)
    }

    pub fn count_duplicate(&mut self) {
        self.duplicates = (self.duplicates + 1).min(MAX_COUNT);
    }

    pub fn record(&mut self, producer: &[u8], message: &[u8], id: Id, now_ms: u64) {
        self.recorded = (self.recorded + 1).min(MAX_COUNT);
        self.restore(producer, message, id, now_ms);
        self.free_idle_after(producer, now_ms);
    }

    /// Adds a record without counting it. With a time of 0 none has expired.
    pub fn restore(&mut self, name: &[u8], message: &[u8], id: Id, now_ms: u64) {
        let producers = Arc::make_mut(self.producers.get_or_insert_default());
        match producers.get(name) {
            Some(producer) => self.heap_bytes -= producer.bytes_held(name),
            None => drop(producers.insert(name.into(), Arc::default())),
        }
        let producer = Arc::make_mut(producers.get_mut(name).expect("it was just added"));
        producer.push(message, id);
        producer.forget_old(self.retention, now_ms);
        if producer.ids.is_empty() {
            producers.remove(name);
        } else {
            self.heap_bytes += producer.bytes_held(name);
        }
    }

    /// Frees producers that have stopped writing, faster than new ones can appear.
    fn free_idle_after(&mut self, name: &[u8], now_ms: u64) {
        let Some(producers) = self.producers.as_mut().map(Arc::make_mut) else { return };
        let after = producers.range::<[u8], _>((Bound::Excluded(name), Bound::Unbounded));
        let is_idle = |producer: &Producer| {
            let newest = producer.oldest_first.back();
            newest.is_none_or(|it| !self.retention.covers(producer.ids[it], now_ms))
        };
        let neighbours = after.chain(producers.iter()).take(3);
        let idle: Vec<_> = neighbours.filter(|it| is_idle(it.1)).map(|it| it.0.clone()).collect();
        for name in idle {
            self.heap_bytes -= producers.remove(&name).map_or(0, |it| it.bytes_held(&name));
        }
    }
}
