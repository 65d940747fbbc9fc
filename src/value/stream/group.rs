//! A consumer group. Every pending entry's owner is one of its consumers.

use std::collections::BTreeMap;

use super::pending::{Owner, PendingList};
use super::{Entries, Id, MAP_ITEM_BYTES, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consumer {
    pub owner: Owner,
    /// When it last tried to read or claim.
    pub seen_ms: u64,
    /// When it last got an entry.
    pub active_ms: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Group {
    pub last_delivered_id: Id,
    /// How many of the entries ever added it has passed, if that is known. At most `MAX_COUNT`.
    pub entries_read: Option<u64>,
    pub pending: PendingList,
    consumers: BTreeMap<Name, Consumer>,
    names: BTreeMap<Owner, Name>,
    name_bytes: usize,
}

impl Group {
    pub fn new(last_delivered_id: Id, entries_read: Option<u64>) -> Self {
        Self { last_delivered_id, entries_read, ..Self::default() }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.pending.heap_bytes() + self.name_bytes + self.consumers.len() * 2 * MAP_ITEM_BYTES
    }

    pub fn lag(&self, entries: &Entries) -> Option<u64> {
        entries.lag(self.last_delivered_id, self.entries_read)
    }

    /// Moves on to `id`, the entry after the last one delivered.
    pub fn advance_to(&mut self, id: Id, entries: &Entries) {
        self.entries_read = entries.read_count_after(self.entries_read, self.last_delivered_id, id);
        self.last_delivered_id = id;
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = (&[u8], &Consumer)> {
        self.consumers.iter().map(|(name, consumer)| (&**name, consumer))
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    /// The name of a pending entry's consumer; empty for a released entry.
    pub fn name_of(&self, owner: Option<Owner>) -> &[u8] {
        owner.and_then(|owner| self.names.get(&owner)).map_or(&[], |name| name)
    }

    /// Notes that a consumer was seen, creating it if it is new.
    pub fn see_consumer(&mut self, name: &[u8], now_ms: u64) -> &mut Consumer {
        if !self.consumers.contains_key(name) {
            let owner = self.names.last_key_value().map_or(1, |(last, _)| last + 1);
            let name = Name::from(name);
            self.name_bytes += name.len();
            self.names.insert(owner, name.clone());
            self.consumers.insert(name, Consumer { owner, seen_ms: now_ms, active_ms: None });
        }
        let consumer = self.consumers.get_mut(name).expect("it was just added");
        consumer.seen_ms = now_ms;
        consumer
    }

    /// Removes a consumer with its pending entries, and tells how many those were.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let Consumer { owner, .. } = self.consumers.remove(name)?;
        self.names.remove(&owner);
        self.name_bytes -= name.len();
        let ids: Vec<_> = self.pending.owned_from(owner, Id::MIN).map(|it| it.id).collect();
        Some(ids.into_iter().filter(|&id| self.pending.remove(id)).count())
    }
}
