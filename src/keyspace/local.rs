//! A replica never deletes for time, except what its own clients have written. This lists that.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};

use super::partition::due_ms;
use super::{Keyspace, Sweep};

const KEYS_PER_STEP: usize = 128;

/// Keys by when they are due. An item is void if the key has since been given another deadline.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct LocalDeadlines(BTreeSet<(u64, u32, Vec<u8>)>);

#[derive(Default)]
pub struct Local {
    pub deadlines: LocalDeadlines,
    /// Writes now come from the replica's own clients.
    pub is_writing: bool,
    pub(super) is_replica: bool,
}

impl Keyspace {
    pub fn set_replica(&mut self, is_replica: bool) {
        (self.local.is_replica, self.local.is_writing) = (is_replica, is_replica);
        if !is_replica {
            self.local.deadlines = LocalDeadlines::default();
        }
    }

    /// Takes `other`'s keys and libraries. Whoever watches or waits for a key learns of it.
    pub fn replace_data(&mut self, mut other: Self) {
        assert!(self.capture.is_none(), "no snapshot runs during a full sync");
        (0..self.databases()).for_each(|db| self.flush(db));
        other.reach(self.databases - 1);
        std::mem::swap(&mut self.tables, &mut other.tables);
        self.hasher = other.hasher;
        self.start_idle_time(self.now_ms);
        (0..self.databases()).for_each(|db| self.replacing_all_of(db, &[db]));
        self.set_libraries(other.libraries);
        self.local.deadlines = LocalDeadlines::default();
    }

    #[cold]
    pub(super) fn note_local_write(&mut self, key: &[u8]) {
        if let Some(due_ms) = self.timed_due_ms(key) {
            self.local.deadlines.0.insert((due_ms, self.selected as u32, key.into()));
        }
    }

    pub(super) fn sweep_local(&mut self) -> Sweep {
        let mut sweep = Sweep::default();
        while sweep.examined < KEYS_PER_STEP {
            let deadlines = &mut self.local.deadlines.0;
            if deadlines.first().is_none_or(|first| first.0 >= self.expiry_ms) {
                return Sweep { wrapped: true, ..sweep };
            }
            let (due_ms, db, key) = deadlines.pop_first().expect("there is a first");
            sweep.examined += 1;
            self.select((db as usize).min(self.databases - 1));
            if self.timed_due_ms(&key) == Some(due_ms) {
                self.reap(&key);
                self.note_local_write(&key);
                sweep.deleted += 1;
            }
        }
        sweep
    }

    fn timed_due_ms(&self, key: &[u8]) -> Option<u64> {
        let (_, entry) = self.find(key).ok()?;
        entry.is_timed().then(|| due_ms(entry))
    }
}
