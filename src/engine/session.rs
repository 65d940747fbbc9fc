//! What the engine knows of one client.

use std::collections::BTreeMap;

use super::Access;
use crate::keyspace::Keyspace;

#[derive(Default)]
pub struct Session {
    pub id: u64,
    pub db: usize,
    pub authenticated: bool,
    pub user: super::UserId,
    pub name: Option<Box<[u8]>>,
    /// The replies so far may be sent once the log is acknowledged through this offset.
    pub wait_offset: u64,
    /// What WAIT waits for.
    pub last_write_repl_offset: u64,
    pub(super) greeting: Option<Box<super::Greeting>>,
    pub(super) is_replay: bool,
    pub(super) transaction: Option<Transaction>,
    pub(super) is_executing_transaction: bool,
    pub(super) is_running_script: bool,
    /// By database and key.
    pub(super) watched: BTreeMap<(usize, Box<[u8]>), Watched>,
    pub(super) last_command: Option<&'static str>,
    pub(super) is_subscribed: bool,
    /// Its reads do not count as uses of a key.
    pub(super) has_no_touch: bool,
    pub(super) replies: Replies,
    /// It has killed itself, and gets one more reply.
    pub(super) is_closing: bool,
    /// CLIENT CACHING has made an exception of its next command.
    pub(super) has_sent_caching: bool,
    /// Set with the three above, so that other clients' requests test just this.
    pub(super) needs_follow_up: bool,
}

/// What CLIENT REPLY has asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Replies {
    #[default]
    On,
    Off,
    SkipNext,
    SkipThis,
}

/// The commands queued since MULTI.
#[derive(Default)]
pub(super) struct Transaction {
    pub requests: Vec<u8>,
    pub len: usize,
    pub adds_to_stream: bool,
    /// The most that any of them needs.
    pub access: Access,
    pub may_write: bool,
    /// One was refused, so EXEC will be too.
    pub failed: bool,
}

pub(super) struct Watched {
    pub version: u64,
    pub existed: bool,
}

impl Session {
    pub fn new(id: u64, authenticated: bool) -> Self {
        Self { id, authenticated, ..Self::default() }
    }

    /// The memory that a transaction's queue holds.
    pub fn queued_bytes(&self) -> usize {
        self.transaction.as_ref().map_or(0, |transaction| transaction.requests.len())
    }

    pub(super) fn unwatch(&mut self, keyspace: &mut Keyspace) {
        for (db, key) in std::mem::take(&mut self.watched).into_keys() {
            keyspace.interests.unwatch(db, &key);
        }
    }

    /// Whether no watched key has changed or expired. Like any read, this reveals those keys.
    pub(super) fn watches_hold(&self, keyspace: &mut Keyspace) -> bool {
        self.watched.iter().all(|((db, key), watched)| {
            keyspace.select(*db);
            keyspace.peek(key).is_some() == watched.existed
                && keyspace.interests.version(*db, key) == Some(watched.version)
        })
    }
}
