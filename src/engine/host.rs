//! What the engine asks of the server around it, since it has no sockets, files or clock itself.
//!
//! These calls come with the engine's lock held: they only note a request or read a status.

use std::pin::Pin;

use super::info::Info;
use super::{Error, Migration};
use crate::config::{Config, ShutdownSave};
use crate::resp::Reply;

/// Writes the reply to a command that had to wait.
pub type Answer = Box<dyn FnOnce(&mut Reply) + Send>;

/// Work that goes on outside the lock, and that the asking client waits for.
pub type Deferred = Pin<Box<dyn Future<Output = Result<Answer, Error>> + Send>>;

/// Which command asked for a snapshot. The work is the same; INFO reports it under that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveKind {
    Snapshot,
    Rewrite,
}

/// What the host needs to know of the engine for INFO.
pub struct Standing<'a> {
    pub config: &'a Config,
    /// How many changes there have been since the start.
    pub changes: u64,
    pub journal: &'a super::Journal,
}

/// The defaults are those of an engine without a server.
pub trait Host {
    /// Whether such a snapshot is being written, or is about to be.
    fn is_saving(&self, _kind: SaveKind) -> bool {
        false
    }

    /// Asks for a snapshot that holds every write so far. Dropping the result does not cancel it.
    fn save(&self, _kind: SaveKind) -> Deferred {
        refuse()
    }

    /// Like `save`, but answers with `status` as soon as the snapshot's position is fixed.
    fn start_save(&self, _kind: SaveKind, _status: &'static str) -> Deferred {
        refuse()
    }

    fn last_save_ms(&self) -> u64 {
        0
    }

    /// Returns work to wait for, if the new settings are not in force at once.
    fn reconfigure(
        &self,
        _old: &Config,
        _new: &Config,
        _names_appendonly: bool,
    ) -> Option<Deferred> {
        None
    }

    /// Writes the settings to the config file at `path`. Dropping the result does not cancel it.
    fn rewrite_config(&self, _path: &std::path::Path) -> Deferred {
        refuse()
    }

    /// The result comes only if the server could not stop. With `force`, a failed save does not stop it.
    fn shut_down(&self, _save: ShutdownSave, _force: bool) -> Deferred {
        refuse()
    }

    /// Copies keys to another server, and deletes those that are safely there.
    fn migrate(&self, _migration: Migration) -> Deferred {
        refuse()
    }

    /// Replaces the users with those of the ACL file, or changes nothing.
    fn load_users(&self, _path: std::path::PathBuf) -> Deferred {
        refuse()
    }

    fn save_users(&self, _path: std::path::PathBuf) -> Deferred {
        refuse()
    }

    /// Starts or stops following, as `config.replicaof` now says. Returns whether that changed anything.
    fn follow(&self, _config: &Config) -> bool {
        false
    }

    /// Writes the reply to ROLE.
    fn role(&self, reply: &mut Reply, _repl_offset: u64) {
        reply.null();
    }

    /// Writes the reply to WAIT or WAITAOF if it is met or must come `at_once`. Returns whether it did.
    fn reply_to_wait(&self, _wait: &super::Wait, reply: &mut Reply, at_once: bool) -> bool {
        at_once.then(|| reply.null()).is_some()
    }

    /// Closes the link to the primary, which is then made again. Returns whether there was one.
    fn drop_primary_link(&self) -> bool {
        false
    }

    /// Lets other clients use `Engine::run_beside_script`. A busy script calls this often, and
    /// once more when it `has_ended`.
    fn serve_beside_script(&self, _engine: &mut super::Engine, _has_ended: bool) {}

    /// The memory of the whole process.
    fn resident_bytes(&self) -> usize {
        0
    }

    /// Adds the fields that only the host knows.
    fn describe(&self, _info: &mut Info, _standing: &Standing) {}
}

/// The host of an engine that only replays a log or runs data commands.
pub struct NoHost;

impl Host for NoHost {}

fn refuse() -> Deferred {
    Box::pin(std::future::ready(Err(Error::new("ERR this command needs a running server"))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Wait;

    #[test]
    fn a_wait_that_must_be_answered_at_once_is_answered_without_a_server() {
        let wait = Wait { repl_offset: 0, replicas: 1, synced_locally: None, timeout: None };
        for at_once in [false, true] {
            let mut reply = Reply::default();
            assert_eq!(NoHost.reply_to_wait(&wait, &mut reply, at_once), at_once);
            assert_eq!(reply.bytes.is_empty(), !at_once);
        }
    }
}
