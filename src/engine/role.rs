//! Being a primary or a replica. `config.replicaof` says which is wanted, and the journal which holds.

use super::replay::Replay;
use super::{Engine, Error, Journal, ReplayError};
use crate::config::Address;
use crate::keyspace::Keyspace;
use crate::log::{HistoryId, StreamPlace};
use crate::resp::encode;

impl Engine {
    /// Takes the wanted role. It is called between units, and returns whether it did.
    #[inline]
    pub fn settle_role(&mut self) -> bool {
        let is_due =
            self.config.replicaof.is_some() != self.journal.is_replica() && !self.role_is_held;
        if is_due {
            self.switch_role();
        }
        is_due
    }

    /// Whether the stream of `primary` is the one to apply now.
    pub fn follows(&self, primary: &Address) -> bool {
        self.config.replicaof.as_ref() == Some(primary)
            && self.journal.is_replica()
            && !self.role_is_held
    }

    /// Applies whole units of the primary's stream, to which every key is live, and logs them.
    /// After an error, the log holds the commands before it, as memory does.
    pub fn follow(&mut self, units: &[u8]) -> Result<(), ReplayError> {
        let (mut replay, now_ms) =
            (Replay::new(self.journal.stream_db() as usize), self.keyspace.now_ms());
        self.keyspace.set_time(now_ms, false);
        self.keyspace.local.is_writing = false;
        // What this server refuses its own clients does not bind its primary, whose PFCOUNT writes.
        let admission = std::mem::take(&mut self.admission);
        let outcome = self.replay(units, 0, &mut replay);
        self.admission = admission;
        self.keyspace.local.is_writing = true;
        self.keyspace.set_time(now_ms, true);
        let (whole_bytes, db) =
            replay.transaction.unwrap_or((replay.applied_bytes, replay.session.db));
        if whole_bytes > 0 {
            self.journal.record_followed(&units[..whole_bytes], db);
        }
        if whole_bytes < replay.applied_bytes {
            // Half a transaction is no place in the primary's history, so only a full sync can follow.
            // As a write in the new history, it keeps a restart from going back to the old.
            let mut half = units[whole_bytes..replay.applied_bytes].to_vec();
            encode::command(&mut half, &["EXEC"]);
            self.journal.branch(HistoryId::random());
            self.journal.record_followed(&half, replay.session.db);
        }
        self.end_unit(true);
        self.serve_blocked();
        outcome
    }

    /// Replaces the data with a full sync's, which is at `offset` of the log and `place` of the stream.
    pub fn adopt(&mut self, data: Keyspace, offset: u64, place: StreamPlace, logging: bool) {
        self.journal = Journal::resume(offset, place);
        self.journal.logging = logging;
        self.end_unit(true);
        self.keyspace.replace_data(data);
        self.journal.mark();
        self.end_unit(true);
        self.serve_blocked();
    }

    /// Adds a message for replicas to the stream.
    pub fn broadcast(&mut self, args: &[&str]) {
        self.journal.record_message(args);
        self.end_unit(true);
    }

    #[cold]
    fn switch_role(&mut self) {
        if self.journal.is_replica() {
            self.journal.become_primary();
        } else {
            self.journal.become_replica();
            self.unblock_all(&Error::UNBLOCKED_BY_ROLE);
        }
        self.keyspace.set_replica(self.journal.is_replica());
        self.end_unit(true);
    }
}
