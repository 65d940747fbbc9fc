//! The gate that every write passes.

use std::mem;

use super::entry::{Contents, Entry};
use super::hash::KeyHash;
use super::table::{Place, Table};
use super::{Event, Keyspace, WrongType};
use crate::value::{Kind, Layout, Owned, Paged, Value, ValueRef};

/// Freeing less than this at once is quicker than handing it to another thread.
const GARBAGE_BYTES: usize = 256 << 10;
/// The same for a string, whose pages are few and large.
const STRING_GARBAGE_BYTES: usize = 8 << 20;

/// What a write does with the key's deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Keep,
    Clear,
    At(u64),
}

/// The result of an edit. Only a change is logged, and only a change breaks a WATCH.
pub enum Edit<R> {
    Changed(R),
    Unchanged(R),
}

/// All that a key holds, on its way to another key.
pub struct Item {
    value: Value,
    deadline_ms: Option<u64>,
    edited: bool,
}

impl<R> Edit<R> {
    #[inline]
    pub fn changed_if(changed: bool, result: R) -> Self {
        if changed { Self::Changed(result) } else { Self::Unchanged(result) }
    }

    #[inline]
    fn into_result(self) -> R {
        let (Self::Changed(result) | Self::Unchanged(result)) = self;
        result
    }
}

impl Expiry {
    #[inline]
    fn apply(self, current_ms: Option<u64>) -> Option<u64> {
        match self {
            Self::Keep => current_ms,
            Self::Clear => None,
            Self::At(deadline_ms) => Some(deadline_ms),
        }
    }
}

impl Item {
    fn take_from(entry: &mut Entry, scratch: Vec<u8>) -> Self {
        let (deadline_ms, edited) = (entry.deadline_ms(), entry.is_edited());
        Self { value: take_value(entry, scratch), deadline_ms, edited }
    }
}

impl Keyspace {
    /// Stores packed bytes under `key`, whatever it held. They must be valid for `kind`.
    #[inline]
    pub fn set_packed(&mut self, key: &[u8], kind: Kind, bytes: &[u8], expiry: Expiry) {
        self.store(key, Contents::Packed(kind, bytes), expiry, false);
    }

    /// Stores a value under `key`, whatever it held. An empty collection deletes the key.
    pub fn set(&mut self, key: &[u8], value: impl Into<Value>, expiry: Expiry) {
        let value = value.into();
        if value.as_ref().is_vacant() {
            self.remove(key);
        } else {
            with_contents(value, |contents| self.store(key, contents, expiry, false));
        }
    }

    /// Lends the key's value to `edit`, or an empty one if it is missing. The deadline is kept,
    /// and a collection left empty is deleted. An `edit` that fails must have changed nothing.
    #[inline]
    pub fn update<L: Layout, R, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        edit: impl FnOnce(&mut Owned<L>) -> Result<Edit<R>, E>,
    ) -> Result<R, E> {
        let hash = match self.locate_purged(key) {
            Ok(found) => return self.update_at(key, found, edit),
            Err(hash) => hash,
        };
        self.scratch.clear();
        let mut owned = Owned::Packed(mem::take(&mut self.scratch));
        let outcome = edit(&mut owned)?;
        let value = Value::from(owned);
        if matches!(outcome, Edit::Changed(_)) && !value.as_ref().is_vacant() {
            let scratch =
                with_contents(value, |contents| self.insert(hash, key, contents, None, true));
            self.keep_scratch(scratch);
            self.changed(hash.tag(), key);
            self.report(key, Event::Created);
            self.report(key, Event::Written(L::KIND));
        } else if let Value::Packed(_, scratch) = value {
            self.keep_scratch(scratch);
        }
        Ok(outcome.into_result())
    }

    /// Like `update`, but returns `None` for a missing key without calling `edit`.
    #[inline]
    pub fn update_existing<L: Layout, R, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        edit: impl FnOnce(&mut Owned<L>) -> Result<Edit<R>, E>,
    ) -> Result<Option<R>, E> {
        self.locate_purged(key).ok().map(|found| self.update_at(key, found, edit)).transpose()
    }

    /// Sets or clears the deadline, and returns whether the key exists.
    pub fn set_deadline(&mut self, key: &[u8], deadline_ms: Option<u64>) -> bool {
        let Ok((place, tag)) = self.locate(key) else { return false };
        self.tables[self.selected].edit(place, |entry| entry.set_deadline(deadline_ms));
        self.changed(tag, key);
        self.report(key, deadline_ms.map_or(Event::DeadlineCleared, |_| Event::DeadlineSet));
        true
    }

    /// Returns whether the key existed.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let Ok((place, tag)) = self.locate(key) else { return false };
        self.delete_at(place);
        self.changed(tag, key);
        self.report(key, Event::Deleted);
        true
    }

    /// Removes the key and returns what it held.
    pub fn take(&mut self, key: &[u8]) -> Option<Item> {
        let (place, tag) = self.locate_purged(key).ok()?;
        let item = Item::take_from(&mut self.tables[self.selected].remove(place), Vec::new());
        self.changed(tag, key);
        self.report(key, Event::Taken);
        Some(item)
    }

    /// A copy of what the key holds, which shares its pages.
    pub fn copy(&mut self, key: &[u8]) -> Option<Item> {
        self.reap(key);
        let entry = self.lookup(key)?;
        let value = entry.value().to_value();
        Some(Item { value, deadline_ms: entry.deadline_ms(), edited: entry.is_edited() })
    }

    /// Stores what `take` or `copy` returned, whatever `key` held.
    pub fn put(&mut self, key: &[u8], item: Item) {
        let expiry = item.deadline_ms.map_or(Expiry::Clear, Expiry::At);
        with_contents(item.value, |contents| self.store(key, contents, expiry, item.edited));
    }

    /// Deletes every key of `db`.
    pub fn flush(&mut self, db: usize) {
        self.reach(db);
        self.replacing_all_of(db, &[db]);
        let table = mem::take(&mut self.tables[db]);
        self.stats.changes += table.totals().keys as u64;
        match &mut self.capture {
            Some(capture) if table.capture.is_some() => capture.flushed.push(table),
            _ if table.partitions.is_empty() => {}
            _ => self.garbage.push(Box::new(table)),
        }
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        if first != second {
            self.reach(first.max(second));
            self.replacing_all_of(first, &[first, second]);
            self.replacing_all_of(second, &[first, second]);
            self.tables.swap(first, second);
        }
    }

    /// Tells the watchers in `db` of each key that is live in any of `sources`.
    pub(super) fn replacing_all_of(&mut self, db: usize, sources: &[usize]) {
        for key in self.interests.keys(db) {
            let hash = self.hasher.hash(&key);
            let holds = |table: &Table| {
                table.find(hash, &key).is_some_and(|(_, entry)| !self.is_expired(entry))
            };
            if sources.iter().any(|&source| holds(&self.tables[source])) {
                self.interests.changed(db, &key);
            }
        }
        self.report(b"", Event::Flushed);
        self.pending.write_everything();
        self.stats.changes += 1;
    }

    #[inline(always)]
    fn store(&mut self, key: &[u8], contents: Contents, expiry: Expiry, edited: bool) {
        let found = self.locate(key);
        if self.changes.is_on {
            let kind = match &contents {
                Contents::Packed(kind, _) => *kind,
                Contents::Paged(paged) => ValueRef::Paged(paged).kind(),
            };
            self.report_store(key, kind, matches!(expiry, Expiry::At(_)));
        }
        match found {
            Ok((place, _)) => {
                let previous = self.tables[self.selected].edit(place, |entry| {
                    let previous = entry.replace(contents, expiry.apply(entry.deadline_ms()));
                    if edited {
                        entry.mark_edited();
                    }
                    previous
                });
                self.discard(previous);
            }
            Err(hash) => self.insert(hash, key, contents, expiry.apply(None), edited),
        }
        self.changed(found.map_or_else(KeyHash::tag, |(_, tag)| tag), key);
    }

    #[inline]
    fn insert(
        &mut self,
        hash: KeyHash,
        key: &[u8],
        contents: Contents,
        deadline_ms: Option<u64>,
        edited: bool,
    ) {
        let mut entry = Entry::new(key, contents, deadline_ms);
        if edited {
            entry.mark_edited();
        }
        let slot = self.tables[self.selected].insert(hash, entry, &self.hasher);
        self.note_creation(hash, slot);
    }

    #[inline]
    fn update_at<L: Layout, R, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        (place, tag): (Place, u16),
        edit: impl FnOnce(&mut Owned<L>) -> Result<Edit<R>, E>,
    ) -> Result<R, E> {
        let outcome = self.rewrite(place, L::KIND, |value| {
            let mut owned = value.into_owned().expect("the kind was checked");
            let outcome = edit(&mut owned);
            (owned.into(), matches!(outcome, Ok(Edit::Changed(_))), outcome)
        })??;
        if let Edit::Changed(_) = outcome {
            self.changed(tag, key);
            if self.changes.is_on {
                self.report_edit(key, Event::Written(L::KIND));
            }
        }
        Ok(outcome.into_result())
    }

    /// Takes the value out of its entry for `edit`, which returns it and whether it changed.
    #[inline]
    pub(super) fn rewrite<R>(
        &mut self,
        place: Place,
        kind: Kind,
        edit: impl FnOnce(Value) -> (Value, bool, R),
    ) -> Result<R, WrongType> {
        let scratch = &mut self.scratch;
        let (result, vacant, spare) = self.tables[self.selected].edit(place, |entry| {
            if entry.value().kind() != kind {
                return Err(WrongType);
            }
            let item = Item::take_from(entry, mem::take(scratch));
            let was_paged = matches!(item.value, Value::Paged(_));
            let (value, changed, result) = edit(item.value);
            let vacant = changed && value.as_ref().is_vacant();
            let spare = match value {
                Value::Packed(_, spare) if !changed && !was_paged => spare,
                value => put_value(entry, value, item.deadline_ms, item.edited || changed),
            };
            Ok((result, vacant, spare))
        })?;
        self.keep_scratch(spare);
        if vacant {
            self.delete_at(place);
        }
        Ok(result)
    }

    pub(super) fn delete_at(&mut self, place: Place) {
        let paged = self.tables[self.selected].remove(place).take_paged();
        self.discard(paged);
    }

    #[inline(always)]
    fn changed(&mut self, tag: u16, key: &[u8]) {
        self.stats.changes += 1;
        self.announce(tag, key);
        self.note_change(key);
        if self.local.is_writing {
            self.note_local_write(key);
        }
    }

    #[inline]
    pub(super) fn announce(&mut self, tag: u16, key: &[u8]) {
        self.pending.write(tag);
        self.interests.changed(self.selected, key);
    }

    #[inline(always)]
    fn discard(&mut self, paged: Option<Paged>) {
        let limit = |paged: &Paged| {
            if paged.kind() == Kind::String { STRING_GARBAGE_BYTES } else { GARBAGE_BYTES }
        };
        if let Some(large) = paged.filter(|paged| paged.heap_bytes() >= limit(paged)) {
            self.garbage.push(Box::new(large));
        }
    }

    #[inline]
    fn keep_scratch(&mut self, buffer: Vec<u8>) {
        if (self.scratch.capacity()..=64 << 10).contains(&buffer.capacity()) {
            self.scratch = buffer;
        }
    }
}

#[inline]
fn take_value(entry: &mut Entry, mut scratch: Vec<u8>) -> Value {
    if let ValueRef::Packed(kind, bytes) = entry.value() {
        scratch.clear();
        scratch.extend_from_slice(bytes);
        return Value::Packed(kind, scratch);
    }
    Value::Paged(entry.take_paged().expect("a value is packed or paged"))
}

/// Returns the value's buffer for reuse.
#[inline]
fn put_value(entry: &mut Entry, value: Value, deadline_ms: Option<u64>, edited: bool) -> Vec<u8> {
    let spare = with_contents(value, |contents| drop(entry.replace(contents, deadline_ms)));
    if edited {
        entry.mark_edited();
    }
    spare
}

/// Returns the value's buffer for reuse.
#[inline]
fn with_contents(value: Value, store: impl FnOnce(Contents)) -> Vec<u8> {
    match value {
        Value::Packed(kind, bytes) => {
            store(Contents::Packed(kind, &bytes));
            bytes
        }
        Value::Paged(paged) => {
            store(Contents::Paged(paged));
            Vec::new()
        }
    }
}
