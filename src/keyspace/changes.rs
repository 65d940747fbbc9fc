//! What has happened to keys, in order, for notifications and invalidations.
//!
//! The list is kept only while somebody listens. The write gate fills it, so no write is missed.

use std::cell::RefCell;

use super::Keyspace;
use crate::value::Kind;

#[derive(Default)]
pub struct Changes {
    pub is_on: bool,
    list: RefCell<Vec<Change>>,
}

pub struct Change {
    pub db: usize,
    pub key: Box<[u8]>,
    pub event: Event,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Created,
    /// A whole new value took the place of another.
    Overwritten {
        changes_kind: bool,
    },
    /// The command's name says how.
    Written(Kind),
    /// A write that its handler has named. With an empty name it is not announced.
    Named(Kind, &'static str),
    DeadlineSet,
    DeadlineCleared,
    Deleted,
    /// It goes to another key.
    Taken,
    Expired,
    FieldsExpired,
    Evicted,
    /// A read did not find it.
    Missed,
    /// The whole database was replaced. The key is empty.
    Flushed,
}

impl Changes {
    pub fn take(&mut self) -> Vec<Change> {
        self.list.take()
    }
}

impl Keyspace {
    #[inline]
    pub fn report(&self, key: &[u8], event: Event) {
        if self.changes.is_on {
            self.list_change(key, event);
        }
    }

    /// Gives the events of the last write that has none yet, where the command's name is no guide.
    #[inline]
    pub fn name_write(&mut self, names: &[&'static str]) {
        if self.changes.is_on {
            self.rename_last_write(names);
        }
    }

    /// Reports an edit, and the deletion of the key if that left it empty.
    #[cold]
    pub(super) fn report_edit(&self, key: &[u8], event: Event) {
        self.report(key, event);
        if self.find(key).is_err() {
            self.report(key, Event::Deleted);
        }
    }

    /// Reports that a value of `kind` is about to be stored.
    #[cold]
    pub(super) fn report_store(&self, key: &[u8], kind: Kind, has_deadline: bool) {
        let previous = self.stored(key).map(|value| value.kind());
        let overwritten = |previous| Event::Overwritten { changes_kind: previous != kind };
        self.report(key, previous.map_or(Event::Created, overwritten));
        self.report(key, Event::Written(kind));
        if has_deadline {
            self.report(key, Event::DeadlineSet);
        }
    }

    #[cold]
    fn list_change(&self, key: &[u8], event: Event) {
        self.changes.list.borrow_mut().push(Change { db: self.selected, key: key.into(), event });
    }

    #[cold]
    fn rename_last_write(&mut self, names: &[&'static str]) {
        let list = self.changes.list.get_mut();
        let last = list.iter().enumerate().rev().find_map(|(at, change)| match change.event {
            Event::Written(kind) => Some((at, kind, change.db, change.key.clone())),
            _ => None,
        });
        let Some((at, kind, db, key)) = last else { return };
        let named = |&name| Change { db, key: key.clone(), event: Event::Named(kind, name) };
        list.splice(at..=at, names.iter().map(named));
    }
}
