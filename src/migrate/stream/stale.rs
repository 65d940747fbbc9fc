//! The keys that the target may have wrong, and that must be copied again.
//!
//! Their names are in a set in the target, which a record's offset never gets ahead of. Only their
//! hashes are kept here.

use std::collections::BTreeSet;

use ahash::{AHashSet, RandomState};

use super::rewrite::Name;
use crate::migrate::record::{Member, Part, RECORD_KEY, SKIPPED_KEY, STALE_KEY};
use crate::transfer::{LiveServer, Shown, TransferError};

/// Beyond this many, a new snapshot is the quicker way.
pub const MAX_KEYS: usize = 3_000_000;
pub const KEYS_AT_ONCE: usize = 1000;

#[derive(Default)]
pub struct Stale {
    hashes: AHashSet<u64>,
    hasher: RandomState,
    unsaved: Vec<Vec<u8>>,
    /// Keys that have made others stale. Two that keep passing elements to and fro are right again
    /// only if they are copied at the same moment, so these join the next round.
    spreaders: BTreeSet<Member>,
    has_spread: bool,
}

impl Stale {
    /// What an earlier run left. The keys that it skipped get another look.
    pub fn load(server: &mut LiveServer) -> Result<Self, TransferError> {
        let mut stale = Self::default();
        for set in [STALE_KEY, SKIPPED_KEY] {
            Member::visit_all(server, set, |server, page| {
                page.iter().for_each(|it| _ = stale.mark((it.db, &it.name), it.part));
                stale.save(server);
            })?;
        }
        server.queue(0, &[b"UNLINK", SKIPPED_KEY]);
        Ok(stale)
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    pub fn has(&self, name: Name) -> bool {
        [Part::Whole, Part::Deadline]
            .iter()
            .any(|&part| self.hashes.contains(&self.hash(name, part)))
    }

    /// Tells whether that is news.
    pub fn mark(&mut self, name: Name, part: Part) -> bool {
        let hash = self.hash(name, part);
        let is_new = self.hashes.insert(hash);
        if is_new {
            self.unsaved.push(Member::encode(name.0, name.1, part));
        }
        is_new
    }

    pub fn note_spreader(&mut self, (db, name): Name) {
        self.has_spread = true;
        if self.spreaders.len() < KEYS_AT_ONCE {
            self.spreaders.insert(Member { db, name: name.into(), part: Part::Whole });
        }
    }

    /// Adds what was marked to the batch.
    pub fn save(&mut self, server: &mut LiveServer) {
        for members in self.unsaved.chunks(KEYS_AT_ONCE) {
            queue_members(server, b"SADD", members);
        }
        self.unsaved.clear();
    }

    /// For keys whose copies the target has accepted.
    pub fn clear(&mut self, server: &mut LiveServer, members: &[Member]) {
        self.save(server);
        for member in members {
            let hash = self.hash((member.db, &member.name), member.part);
            self.hashes.remove(&hash);
        }
        let encoded: Vec<_> =
            members.iter().map(|it| Member::encode(it.db, &it.name, it.part)).collect();
        queue_members(server, b"SREM", &encoded);
    }

    /// Some keys to copy next.
    pub fn pick(&mut self, server: &mut LiveServer) -> Result<BTreeSet<Member>, TransferError> {
        self.save(server);
        let (link, count) = (server.reader(0)?, KEYS_AT_ONCE.to_string());
        let draw = [b"SRANDMEMBER", STALE_KEY, count.as_bytes()];
        let drawn = link.run(async |client| client.call(&draw).await?.into_strings())?;
        if drawn.is_empty() {
            return Err(TransferError::Refused(format!(
                "{link} has lost the list of keys to copy again. Delete its key {}, and start anew.",
                Shown(RECORD_KEY)
            )));
        }
        if !std::mem::take(&mut self.has_spread) {
            self.spreaders.clear();
        }
        Ok(drawn
            .iter()
            .filter_map(|it| Member::decode(it))
            .chain(self.spreaders.iter().cloned())
            .collect())
    }

    fn hash(&self, name: Name, part: Part) -> u64 {
        self.hasher.hash_one((name, part))
    }
}

fn queue_members(server: &mut LiveServer, command: &[u8], members: &[Vec<u8>]) {
    if !members.is_empty() {
        let args = [command, STALE_KEY].into_iter().chain(members.iter().map(Vec::as_slice));
        server.queue(0, &args.collect::<Vec<_>>());
    }
}
