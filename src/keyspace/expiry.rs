//! Deleting keys and hash fields whose time has passed.
//!
//! Replay treats everything as live. So whatever a write found expired is deleted, and listed in
//! `Keyspace::expired` for the engine to log ahead of that write.

use super::entry::Entry;
use super::hash::KeyHash;
use super::partition::due_ms;
use super::table::Place;
use super::{Event, Keyspace};

/// How many fields of one hash a read or a step of the sweep deletes.
const FIELDS_PER_STEP: usize = 256;

/// A live key's place and tag, or the hash of a missing one.
type Located = Result<(Place, u16), KeyHash>;

pub struct Expired {
    pub db: usize,
    pub key: Box<[u8]>,
    /// Empty if the whole key went.
    pub fields: Vec<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct SweepCursor {
    db: usize,
    partition: usize,
    segment: usize,
}

/// What one step of the sweep did.
#[derive(Default)]
pub struct Sweep {
    pub examined: usize,
    pub deleted: usize,
    /// The step reached the end of the last database, and the next starts over.
    pub wrapped: bool,
}

impl Keyspace {
    /// Deletes whatever of the key has expired.
    pub fn reap(&mut self, key: &[u8]) {
        _ = self.purge(key, usize::MAX);
    }

    #[inline]
    pub fn has_due(&mut self) -> bool {
        !self.due.get_mut().is_empty()
    }

    /// Deletes what reads have met expired: all of it if a write depends on that, else a little.
    pub fn reap_due(&mut self, thoroughly: bool) {
        let field_limit = if thoroughly { usize::MAX } else { FIELDS_PER_STEP };
        let selected = self.selected;
        for (db, key) in self.due.take() {
            self.selected = db;
            _ = self.purge(&key, field_limit);
        }
        self.selected = selected;
    }

    /// Leaves what reads have met expired to a later sweep.
    pub fn forget_due(&mut self) {
        self.due.take();
    }

    /// Goes on to the next segment that has something due, and deletes that.
    pub fn sweep(&mut self) -> Sweep {
        if self.local.is_replica {
            return self.sweep_local();
        }
        let expiry_ms = self.expiry_ms;
        let cursor = &mut self.sweep;
        let segment = loop {
            let Some(table) = self.tables.get_mut(cursor.db) else {
                *cursor = SweepCursor::default();
                return Sweep { wrapped: true, ..Sweep::default() };
            };
            let Some(partition) = table.partitions.get(cursor.partition) else {
                *cursor = SweepCursor { db: cursor.db + 1, ..SweepCursor::default() };
                continue;
            };
            let mut indexes = cursor.segment..partition.segments.len();
            match indexes.find(|&index| partition.segments[index].earliest_ms < expiry_ms) {
                Some(index) => {
                    cursor.segment = index + 1;
                    break &mut self.tables[cursor.db].partitions[cursor.partition].segments[index];
                }
                None => (cursor.partition, cursor.segment) = (cursor.partition + 1, 0),
            }
        };
        let (mut examined, mut earliest_ms) = (0, u64::MAX);
        let due = self.due.get_mut();
        segment.visit(Entry::is_timed, |entry| {
            examined += 1;
            match due_ms(entry) {
                // If fields remain, editing the entry lowers the segment's deadline again.
                past_ms if past_ms < expiry_ms => due.push((cursor.db, entry.key().into())),
                later_ms => earliest_ms = earliest_ms.min(later_ms),
            }
            true
        });
        segment.earliest_ms = earliest_ms;
        let before = self.stats.expired_keys + self.stats.expired_fields;
        self.reap_due(false);
        let deleted = (self.stats.expired_keys + self.stats.expired_fields - before) as usize;
        Sweep { examined, deleted, wrapped: false }
    }

    /// Whether a read may see the entry. Notes it for `reap_due` if any of it has expired.
    #[inline(always)]
    pub(super) fn is_visible(&self, entry: &Entry) -> bool {
        if !self.is_due(entry) {
            return true;
        }
        self.due.borrow_mut().push((self.selected, entry.key().into()));
        !self.is_expired(entry)
    }

    pub(super) fn is_expired(&self, entry: &Entry) -> bool {
        entry.deadline_ms().is_some_and(|deadline_ms| deadline_ms < self.expiry_ms)
            || (self.is_due(entry) && entry.value().all_expired(self.expiry_ms))
    }

    /// Finds a live key for a write that does not look at its elements.
    #[inline]
    pub(super) fn locate(&mut self, key: &[u8]) -> Located {
        self.locate_and_purge(key, 0)
    }

    /// Finds a live key, with no expired element left in it.
    #[inline]
    pub(super) fn locate_purged(&mut self, key: &[u8]) -> Located {
        self.locate_and_purge(key, usize::MAX)
    }

    #[inline]
    fn locate_and_purge(&mut self, key: &[u8], field_limit: usize) -> Located {
        let (place, entry) = self.find(key)?;
        self.note_use(self.table().segment_at(place), place.slot);
        if self.is_due(entry) { self.purge(key, field_limit) } else { Ok((place, entry.tag())) }
    }

    #[inline]
    fn is_due(&self, entry: &Entry) -> bool {
        entry.is_timed() && due_ms(entry) < self.expiry_ms
    }

    #[cold]
    fn purge(&mut self, key: &[u8], field_limit: usize) -> Located {
        let (place, entry) = self.find(key)?;
        let tag = entry.tag();
        let fields = if self.is_expired(entry) {
            if entry.deadline_ms().is_some_and(|deadline_ms| deadline_ms < self.expiry_ms) {
                self.report(key, Event::Expired);
            } else {
                self.report(key, Event::FieldsExpired);
                self.report(key, Event::Deleted);
            }
            self.stats.expired_keys += 1;
            self.delete_at(place);
            Vec::new()
        } else if self.is_due(entry) && field_limit > 0 {
            let (kind, expiry_ms) = (entry.value().kind(), self.expiry_ms);
            let removed = self.rewrite(place, kind, |value| {
                let (value, fields) = value.remove_expired(expiry_ms, field_limit);
                (value, true, fields)
            });
            let fields = removed.expect("the kind is the entry's own");
            if fields.is_empty() {
                return Ok((place, tag));
            }
            self.stats.expired_fields += fields.len() as u64;
            self.report(key, Event::FieldsExpired);
            fields
        } else {
            return Ok((place, tag));
        };
        self.expired.push(Expired { db: self.selected, key: key.into(), fields });
        self.announce(tag, key);
        self.find(key).map(|(place, _)| (place, tag))
    }
}
