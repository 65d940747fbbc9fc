//! A stream's entries, and the counters from which a group's lag is worked out.

use std::iter;

use super::node::{Entry, Node};
use super::{End, Id, MAX_COUNT};
use crate::config::Encodings;
use crate::value::paged::deque::{Deque, Page, Place};

/// The most that a new node reserves on the guess that it will be as large as the one before.
const MAX_RESERVED_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub struct Entries {
    pub(super) nodes: Deque<Node>,
    /// The greatest id given out. No entry's is greater.
    pub last_id: Id,
    /// The greatest id deleted by name. Trimming does not count.
    pub max_deleted_id: Id,
    /// How many entries were ever added: at least the length, at most `MAX_COUNT`.
    pub added: u64,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.nodes.items()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn node_count(&self) -> usize {
        self.nodes.page_count()
    }

    pub fn peek(&self, end: End) -> Option<Entry<'_>> {
        end.next_of(&mut self.nodes.get(self.nodes.end(end)?).entries())
    }

    /// The first entry's id, or 0-0.
    pub fn first_id(&self) -> Id {
        self.peek(End::Front).map_or(Id::MIN, |entry| entry.id)
    }

    pub fn get(&self, id: Id) -> Option<Entry<'_>> {
        self.find(id).map(|(_, entry)| entry)
    }

    fn find(&self, id: Id) -> Option<(Place, Entry<'_>)> {
        let place = self.node_for(id)?;
        let node = self.nodes.get(place);
        let is_late = id == node.last_id || id.ms > node.first_id.ms.midpoint(node.last_id.ms);
        let from = if is_late { End::Back } else { End::Front };
        let entry = from.next_of(&mut node.entries_from(from, id))?;
        (entry.id == id).then_some((place, entry))
    }

    /// The entries with ids from `low` to `high`, both included, starting at the end `from`.
    pub fn range(&self, low: Id, high: Id, from: End) -> impl Iterator<Item = Entry<'_>> {
        let first = match from {
            End::Front => self.node_for(low),
            End::Back => self.node_for(high).or(self.nodes.end(End::Back)),
        };
        let (near, far) = if from == End::Front { (low, high) } else { (high, low) };
        let mut entries = first.map(|place| self.nodes.get(place).entries_from(from, near));
        let mut nodes = self.nodes.walk(first, from.opposite()).skip(1);
        iter::from_fn(move || {
            loop {
                match from.next_of(entries.as_mut()?) {
                    Some(entry) => return Some(entry),
                    None => entries = nodes.next().map(|node| node.entries_from(from, near)),
                }
            }
        })
        .take_while(move |entry| if from == End::Front { entry.id <= far } else { entry.id >= far })
    }

    /// Each node's entries, how many they are, and a size that none of their strings exceeds.
    pub fn by_node(&self) -> impl Iterator<Item = (impl Iterator<Item = Entry<'_>>, usize, usize)> {
        self.nodes.pages().map(|node| (node.entries(), node.items(), node.heap_bytes()))
    }

    fn node_for(&self, id: Id) -> Option<Place> {
        self.nodes.search(|node| node.last_id < id)
    }

    /// Adds an entry whose id is above `last_id`. `fields` alternates names and values.
    #[inline]
    pub fn append(&mut self, id: Id, fields: &[&[u8]], encodings: &Encodings) {
        self.append_expecting(id, fields, encodings, 0);
    }

    /// As `append`, with a guess at the size of the first node.
    #[inline]
    pub fn append_expecting(
        &mut self,
        id: Id,
        fields: &[&[u8]],
        encodings: &Encodings,
        mut expected_bytes: usize,
    ) {
        debug_assert!(id > self.last_id);
        self.last_id = id;
        self.added = (self.added + 1).min(MAX_COUNT);
        if let Some(place) = self.nodes.end(End::Back) {
            let node = self.nodes.get(place);
            // XSETID can take `last_id` back below a node's deleted entries.
            if node.last_id < id && node.takes(fields, encodings) {
                return self.nodes.edit(place, |node| node.push(id, fields));
            }
            let used_bytes = node.strip.used_bytes();
            expected_bytes = used_bytes + used_bytes / 16;
            if node.last_id >= id || node.strip.wastes_one_part_in(6) {
                self.nodes.edit(place, |node| node.seal_below(id));
            }
        }
        self.nodes.push(End::Back, Node::new(id, fields, expected_bytes.min(MAX_RESERVED_BYTES)));
    }

    /// Whether the entry was there.
    pub fn delete(&mut self, id: Id) -> bool {
        let Some((place, _)) = self.find(id) else { return false };
        self.remove_from(place, 1, |it| it == id);
        self.max_deleted_id = self.max_deleted_id.max(id);
        true
    }

    /// Removes the first `count` entries of a node that `is_unwanted` picks; gives the next node.
    pub(super) fn remove_from(
        &mut self,
        place: Place,
        count: usize,
        is_unwanted: impl Fn(Id) -> bool,
    ) -> Option<Place> {
        if count == self.nodes.get(place).items() {
            return self.nodes.remove(place);
        }
        if count > 0 {
            self.nodes.edit(place, |node| node.remove(count, is_unwanted));
        }
        self.nodes.beside(place, End::Back)
    }

    fn has_gaps_from(&self, id: Id) -> bool {
        !self.is_empty() && self.max_deleted_id != Id::MIN && id <= self.max_deleted_id
    }

    /// How many entries were added up to and including `id`, where that can be known.
    pub fn added_through(&self, id: Id) -> Option<u64> {
        if self.added == 0 || (self.is_empty() && id <= self.last_id) {
            return Some(self.added);
        }
        if id != Id::MIN && id < self.max_deleted_id {
            return None;
        }
        if id >= self.last_id {
            return (id == self.last_id).then_some(self.added);
        }
        let first_id = self.first_id();
        let trimmed = self.added - self.len() as u64;
        (id <= first_id && self.max_deleted_id < first_id)
            .then(|| trimmed + u64::from(id == first_id))
    }

    /// A group's count of entries read, once it has moved on from `from` to the next entry `to`.
    pub(super) fn read_count_after(&self, read: Option<u64>, from: Id, to: Id) -> Option<u64> {
        match read {
            Some(read) if from >= self.first_id() && !self.has_gaps_from(from) => {
                Some((read + 1).min(self.added))
            }
            _ => self.added_through(to),
        }
    }

    /// How many entries follow `delivered`, where that can be known without counting them.
    pub(super) fn lag(&self, delivered: Id, read: Option<u64>) -> Option<u64> {
        if self.is_empty() || delivered.max(self.max_deleted_id) < self.first_id() {
            return Some(self.len() as u64);
        }
        let read = read.filter(|_| !self.has_gaps_from(delivered));
        Some(self.added.saturating_sub(read.or_else(|| self.added_through(delivered))?))
    }
}
