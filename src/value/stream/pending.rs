//! A group's delivered but unacknowledged entries, in three orders that always agree.

use super::{Id, MAX_COUNT};
use crate::value::paged::tree::{Element, Tree};

/// Stands for a consumer within its group. Never 0.
pub type Owner = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub id: Id,
    /// None once the entry has been released with XNACK.
    pub owner: Option<Owner>,
    /// 0 for a released entry.
    pub delivered_ms: u64,
    pub deliveries: u64,
}

impl Pending {
    /// Released entries can be claimed at once, however long the claimer would wait for others.
    pub fn has_idled(&self, min_idle_ms: u64, now_ms: u64) -> bool {
        self.owner.is_none() || self.idle_ms(now_ms) >= min_idle_ms
    }

    pub fn idle_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.delivered_ms)
    }

    pub fn deliveries_after_one_more(&self) -> u64 {
        (self.deliveries + 1).min(MAX_COUNT)
    }

    fn age_key(&self) -> u64 {
        self.owner.map_or(0, |_| self.delivered_ms.saturating_add(1))
    }
}

#[derive(Clone, Default)]
pub struct PendingList {
    /// `ms`, then `seq`, owner, delivery time, deliveries and turn.
    by_id: Tree,
    /// Owner, then the id.
    by_owner: Tree,
    /// `age_key`, then turn and id.
    by_age: Tree,
    /// Orders the entries that were delivered in the same millisecond, or released.
    next_turn: u64,
}

fn words<const N: usize>(numbers: [u64; N]) -> [[u8; 8]; N] {
    numbers.map(u64::to_be_bytes)
}

fn numbers<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|at| u64::from_be_bytes(bytes.as_chunks().0[at]))
}

fn record(it: Pending, turn: u64) -> [[u8; 8]; 5] {
    words([it.id.seq, it.owner.unwrap_or(0), it.delivered_ms, it.deliveries, turn])
}

fn decode((ms, record): Element<'_>) -> (Pending, u64) {
    let [seq, details @ ..] = numbers::<5>(record);
    with_details(Id { ms, seq }, details)
}

fn with_details(id: Id, [owner, delivered_ms, deliveries, turn]: [u64; 4]) -> (Pending, u64) {
    (Pending { id, owner: (owner != 0).then_some(owner), delivered_ms, deliveries }, turn)
}

impl PendingList {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn released_count(&self) -> usize {
        self.by_age.lower_bound(1, &[])
    }

    pub fn count_of(&self, owner: Owner) -> usize {
        self.by_owner.lower_bound(owner + 1, &[]) - self.by_owner.lower_bound(owner, &[])
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.by_id.heap_bytes() + self.by_owner.heap_bytes() + self.by_age.heap_bytes()
    }

    /// Loads the start of each order, which is all of a short list.
    pub(super) fn touch(&self) {
        std::hint::black_box([&self.by_id, &self.by_owner, &self.by_age].map(Tree::first));
    }

    pub fn get(&self, id: Id) -> Option<Pending> {
        self.find(id).map(|(pending, _)| pending)
    }

    fn rank_of(&self, id: Id) -> usize {
        self.by_id.lower_bound(id.ms, &id.seq.to_be_bytes())
    }

    fn find(&self, id: Id) -> Option<(Pending, u64)> {
        self.by_id
            .first_from(id.ms, &id.seq.to_be_bytes())
            .map(decode)
            .filter(|(pending, _)| pending.id == id)
    }

    /// The entries from `start` on, by id.
    pub fn from(&self, start: Id) -> impl DoubleEndedIterator<Item = Pending> {
        self.by_id.range(self.rank_of(start)..self.len()).map(|element| decode(element).0)
    }

    /// One consumer's entries from `start` on, by id.
    pub fn owned_from(&self, owner: Owner, start: Id) -> impl Iterator<Item = Pending> {
        let first = self.by_owner.lower_bound(owner, words([start.ms, start.seq]).as_flattened());
        let ranks = first..self.by_owner.lower_bound(owner + 1, &[]);
        let ids = self.by_owner.range(ranks).map(|(_, bytes)| numbers(bytes));
        ids.filter_map(|[ms, seq]| self.get(Id { ms, seq }))
    }

    /// The released entries in the order of their release, then the others, longest idle first.
    pub fn by_age(&self) -> impl Iterator<Item = Pending> {
        let ids = self.by_age.iter().map(|(_, bytes)| numbers(bytes));
        ids.filter_map(|[_, ms, seq]| self.get(Id { ms, seq }))
    }

    /// Adds an entry or replaces the one with its id. Among those of its age it comes last.
    pub fn put(&mut self, mut pending: Pending) {
        pending.delivered_ms = pending.owner.map_or(0, |_| pending.delivered_ms);
        self.next_turn += 1;
        let (Id { ms, seq }, record) = (pending.id, record(pending, self.next_turn));
        let old = self.by_id.tail_mut(ms, &record[0]).map(|tail| {
            let old = with_details(Id { ms, seq }, numbers(tail));
            tail.copy_from_slice(record[1..].as_flattened());
            old
        });
        // Adding first keeps a list of one entry from being freed and made anew.
        self.edit_by_age(pending, self.next_turn, Tree::insert);
        match old {
            Some((old, turn)) => self.edit_by_age(old, turn, Tree::remove),
            None => _ = self.by_id.insert(ms, record.as_flattened()),
        }
        let old_owner = old.and_then(|(old, _)| old.owner);
        if old_owner != pending.owner {
            self.edit_by_owner(pending.owner, pending.id, Tree::insert);
            self.edit_by_owner(old_owner, pending.id, Tree::remove);
        }
    }

    /// Whether the entry was pending.
    pub fn remove(&mut self, id: Id) -> bool {
        let Some((pending, turn)) = self.find(id) else { return false };
        self.by_id.remove(id.ms, record(pending, turn).as_flattened());
        self.edit_by_age(pending, turn, Tree::remove);
        self.edit_by_owner(pending.owner, id, Tree::remove);
        true
    }

    fn edit_by_age(&mut self, it: Pending, turn: u64, apply: Edit) {
        let Id { ms, seq } = it.id;
        apply(&mut self.by_age, it.age_key(), words([turn, ms, seq]).as_flattened());
    }

    fn edit_by_owner(&mut self, owner: Option<Owner>, Id { ms, seq }: Id, apply: Edit) {
        if let Some(owner) = owner {
            apply(&mut self.by_owner, owner, words([ms, seq]).as_flattened());
        }
    }
}

type Edit = fn(&mut Tree, u64, &[u8]) -> bool;
