//! Keys that a client watches or is blocked on, and what has happened to them since.

use std::collections::VecDeque;

use ahash::HashMap;

#[derive(Default)]
pub struct Interests {
    by_db: HashMap<usize, HashMap<Box<[u8]>, Interest>>,
    /// Changed keys that clients are blocked on, oldest first.
    ready: VecDeque<(usize, Box<[u8]>)>,
}

#[derive(Default)]
struct Interest {
    version: u64,
    watchers: usize,
    /// In order of arrival.
    blocked: VecDeque<Blocked>,
    is_ready: bool,
}

struct Blocked {
    client: u64,
    wakes_on_deletion: bool,
}

impl Interests {
    /// Returns the key's version, which goes up with each change until `unwatch`.
    pub fn watch(&mut self, db: usize, key: &[u8]) -> u64 {
        let interest = self.register(db, key);
        interest.watchers += 1;
        interest.version
    }

    pub fn unwatch(&mut self, db: usize, key: &[u8]) {
        self.release(db, key, |interest| interest.watchers -= 1);
    }

    pub fn version(&self, db: usize, key: &[u8]) -> Option<u64> {
        Some(self.by_db.get(&db)?.get(key)?.version)
    }

    pub fn block(&mut self, db: usize, key: &[u8], client: u64, wakes_on_deletion: bool) {
        let blocked = &mut self.register(db, key).blocked;
        // A command may name a key twice.
        if blocked.back().is_none_or(|last| last.client != client) {
            blocked.push_back(Blocked { client, wakes_on_deletion });
        }
    }

    pub fn unblock(&mut self, db: usize, key: &[u8], client: u64) {
        self.release(db, key, |interest| {
            if let Some(index) = interest.blocked.iter().position(|other| other.client == client) {
                interest.blocked.remove(index);
            }
        });
    }

    /// How many keys have a client that is blocked on them.
    pub fn blocking_keys(&self) -> usize {
        self.all().filter(|it| !it.blocked.is_empty()).count()
    }

    pub fn keys_whose_deletion_wakes(&self) -> usize {
        self.all().filter(|it| it.blocked.iter().any(|it| it.wakes_on_deletion)).count()
    }

    /// The client at `index` in the key's queue.
    pub fn blocked_client(&self, db: usize, key: &[u8], index: usize) -> Option<u64> {
        self.by_db.get(&db)?.get(key)?.blocked.get(index).map(|it| it.client)
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn next_ready(&mut self) -> Option<(usize, Box<[u8]>)> {
        let (db, key) = self.ready.pop_front()?;
        self.release(db, &key, |interest| interest.is_ready = false);
        Some((db, key))
    }

    #[inline]
    pub(super) fn changed(&mut self, db: usize, key: &[u8]) {
        if self.by_db.is_empty() {
            return;
        }
        if let Some(interest) = self.by_db.get_mut(&db).and_then(|keys| keys.get_mut(key)) {
            interest.version += 1;
            if !interest.blocked.is_empty() && !interest.is_ready {
                interest.is_ready = true;
                self.ready.push_back((db, key.into()));
            }
        }
    }

    pub(super) fn keys(&self, db: usize) -> Vec<Box<[u8]>> {
        self.by_db.get(&db).map_or(Vec::new(), |keys| keys.keys().cloned().collect())
    }

    fn all(&self) -> impl Iterator<Item = &Interest> {
        self.by_db.values().flat_map(HashMap::values)
    }

    fn register(&mut self, db: usize, key: &[u8]) -> &mut Interest {
        self.by_db.entry(db).or_default().entry(key.into()).or_default()
    }

    fn release(&mut self, db: usize, key: &[u8], update: impl FnOnce(&mut Interest)) {
        let Some(keys) = self.by_db.get_mut(&db) else { return };
        let Some(interest) = keys.get_mut(key) else { return };
        update(interest);
        if interest.watchers == 0 && interest.blocked.is_empty() {
            keys.remove(key);
            if keys.is_empty() {
                self.by_db.remove(&db);
            }
        }
    }
}
