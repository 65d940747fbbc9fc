//! Tells subscribers, tracking clients and monitors what commands do.
//!
//! While there are none, a command pays for a few tests of a flag. All that is sent from here waits
//! for the unit in progress, since it reveals that unit's writes.

use super::{Postage, Scope, State};
use crate::engine::command::Action;
use crate::engine::{Access, Args, Command, Engine, Session, catalogue};
use crate::keyspace::Event;

impl Engine {
    /// Must follow each command that a handler has run.
    #[inline]
    pub(in crate::engine) fn observe(
        &mut self,
        command: &'static Command,
        args: Args,
        session: &Session,
    ) {
        if self.keyspace.changes.is_on {
            self.announce_changes(command.name, Some(session.id));
            self.track_reads(command, args, session);
        }
        let has_subscribers = || {
            [Scope::Channel, Scope::Pattern]
                .iter()
                .any(|&it| !self.clients.subscribers(it).is_empty())
        };
        self.keyspace.changes.is_on = self.clients.tracking.clients > 0
            || (self.config.notify_keyspace_events.are_sent() && has_subscribers());
    }

    /// Announces what no command did, such as expiry, and what is gathered for a whole unit.
    #[cold]
    pub(in crate::engine) fn observe_unit(&mut self) {
        self.announce_changes("", None);
        self.clients.broadcast_invalidations(self.postage());
    }

    #[inline]
    pub(in crate::engine) fn show_to_monitors(
        &mut self,
        command: &Command,
        args: Args,
        session: &Session,
    ) {
        if !self.clients.monitors.is_empty() {
            self.feed_monitors(command, args, session);
        }
    }

    fn postage(&self) -> Postage {
        Postage {
            wait_offset: self.keyspace.pending.stamp,
            limit: self.config.output_limits.pubsub,
        }
    }

    #[cold]
    fn announce_changes(&mut self, command: &'static str, writer: Option<u64>) {
        let (changes, postage) = (self.keyspace.changes.take(), self.postage());
        let classes = self.config.notify_keyspace_events;
        if classes.are_sent() {
            self.clients.notify(&changes, command, classes, postage);
        }
        // Without tracking clients, what is left in the table serves nobody.
        let is_unused =
            self.clients.tracking.clients == 0 && !self.clients.tracking.readers.is_empty();
        if is_unused || changes.iter().any(|change| change.event == Event::Flushed) {
            self.keyspace.garbage.push(self.clients.invalidate_all(postage));
        }
        self.clients.invalidate(&changes, writer, postage);
    }

    #[cold]
    fn track_reads(&mut self, command: &Command, args: Args, session: &Session) {
        let reads = command.access == Access::Read
            && matches!(command.action, Action::Run(_))
            && command.name != "watch";
        if reads && self.clients.tracks_reads(session.id, session.has_sent_caching) {
            command.keys.visit(args, |key| {
                self.clients.remember_read(session.id, key);
                true
            });
        }
        self.clients.bound_tracking(self.config.tracking_table_max_keys, self.postage());
    }

    #[cold]
    fn feed_monitors(&mut self, command: &Command, args: Args, session: &Session) {
        if catalogue::category(b"admin").is_some_and(|admin| command.about().is_in(admin)) {
            return;
        }
        let origin = match self.clients.get(session.id) {
            _ if session.is_running_script => "lua".into(),
            // It was shown when it began to wait.
            Some(record) if record.state == State::Blocked => return,
            Some(record) if record.endpoints.is_unix => {
                format!("unix:{}", record.endpoints.peer_host())
            }
            Some(record) => record.endpoints.peer.clone(),
            None => self.config.replicaof.as_ref().map_or("?:0".into(), ToString::to_string),
        };
        let (now_ms, postage) = (self.keyspace.now_ms(), self.postage());
        let (seconds, micros) = (now_ms / 1000, now_ms % 1000 * 1000);
        let mut line = format!("{seconds}.{micros:06} [{} {origin}]", session.db).into_bytes();
        command.redacted(args).into_iter().for_each(|arg| append_quoted(&mut line, arg));
        line.extend_from_slice(b"\r\n");
        for &id in &self.clients.monitors {
            self.clients.records.post(id, |_| b'+', &line, postage);
        }
    }
}

fn append_quoted(line: &mut Vec<u8>, arg: &[u8]) {
    line.extend_from_slice(b" \"");
    for &byte in arg {
        match byte {
            b'\'' => line.push(byte),
            7 => line.extend_from_slice(b"\\a"),
            8 => line.extend_from_slice(b"\\b"),
            _ => line.extend(byte.escape_ascii()),
        }
    }
    line.push(b'"');
}
