//! The connected clients, and what passes between them.
//!
//! A connection owns its `Session`. Others see its `Record`, which is brought up to date after each
//! batch. A session without a record, such as replay's, gets no mail and cannot be paused.

mod bell;
mod channels;
mod eviction;
mod follow_up;
mod mail;
mod notifications;
mod observers;
mod pause;
mod record;
mod tending;
mod tracking;

use std::sync::Arc;

pub use bell::Bell;
pub use channels::Scope;
pub use mail::Postage;
pub use record::{Endpoints, Interruption, Record, State, Traffic};
pub use tracking::{Tracker, TrackingMode};

use super::{Call, Command, Engine, Error, Flow, Info, Section, Session};
use crate::config::Config;
use crate::resp::Reply;

#[derive(Default)]
pub struct Clients {
    records: mail::Records,
    /// By `Scope`.
    subscribers: [channels::Subscribers; 3],
    tracking: tracking::Tracking,
    monitors: Vec<u64>,
    pause: pause::Pause,
    /// Holds a message while it is copied to its receivers.
    scratch: Vec<u8>,
    last_id: u64,
    tended_ms: u64,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    accepted: u64,
    rejected: u64,
    traffic: Traffic,
}

impl Clients {
    pub fn get(&self, id: u64) -> Option<&Record> {
        self.records.by_id.get(&id)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Record> {
        self.records.by_id.get_mut(&id)
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.records.by_id.values()
    }

    /// Ends a connection, which runs no further request and gets no further reply.
    pub fn close(&mut self, id: u64) {
        self.reset(id);
        self.records.by_id.remove(&id).inspect(|record| record.bell.close());
    }

    /// Stops all mail to a client, and clears its modes.
    pub(super) fn reset(&mut self, id: u64) {
        self.unsubscribe_from_all(id);
        self.track(id, None);
        self.monitors.retain(|&other| other != id);
        if let Some(record) = self.get_mut(id) {
            (record.has_no_evict, record.is_monitor) = (false, false);
        }
    }

    pub(super) fn add_monitor(&mut self, id: u64) {
        if let Some(record) = self.get_mut(id).filter(|record| !record.is_monitor) {
            record.is_monitor = true;
            self.monitors.push(id);
        }
    }

    pub(super) fn reset_stats(&mut self) {
        (self.totals, self.records.overflows) = (Totals::default(), 0);
        self.records.budget.evictions = 0;
    }

    pub(super) fn describe(&self, info: &mut Info, config: &Config) {
        let count = |test: fn(&Record) -> bool| self.iter().filter(|it| test(it)).count();
        if let Some(mut fields) = info.section(Section::Clients) {
            let most_output = self.iter().map(Record::output_bytes).max().unwrap_or(0);
            fields
                .add("connected_clients", count(|it| it.state != State::Replica))
                .add("cluster_connections", 0)
                .add("maxclients", config.maxclients)
                .add("client_recent_max_output_buffer", most_output)
                .add(
                    "blocked_clients",
                    count(|it| matches!(it.state, State::Blocked | State::Paused)),
                )
                .add("tracking_clients", self.tracking.clients)
                .add("pubsub_clients", count(Record::is_subscribed))
                .add("watching_clients", count(Record::is_watching));
        }
        if let Some(mut fields) = info.section(Section::Stats) {
            let [channels, patterns, shard_channels] =
                Scope::ALL.map(|it| self.subscribers(it).len());
            fields
                .add("total_connections_received", self.totals.accepted)
                .add("rejected_connections", self.totals.rejected)
                .add("total_net_input_bytes", self.totals.traffic.input_bytes)
                .add("total_net_output_bytes", self.totals.traffic.output_bytes)
                .add("client_output_buffer_limit_disconnections", self.records.overflows)
                .add("evicted_clients", self.records.budget.evictions)
                .add("tracking_total_keys", self.tracking.readers.len())
                .add("tracking_total_items", self.tracking.reader_count)
                .add("tracking_total_prefixes", self.tracking.prefixes.len())
                .add("pubsub_channels", channels)
                .add("pubsub_patterns", patterns)
                .add("pubsubshard_channels", shard_channels);
        }
    }
}

impl Call<'_> {
    /// The asking client's record, up to date.
    pub fn record(&mut self) -> Result<&mut Record, Error> {
        let record = self.clients.get_mut(self.session.id);
        let record = record.ok_or(Error::new("ERR this command needs a connection"))?;
        record.refresh(self.session, self.reply.protocol, self.db.now_ms());
        Ok(record)
    }
}

impl Engine {
    /// Returns the new client's session, unless there are `maxclients` already.
    pub fn connect(&mut self, endpoints: Endpoints, bell: Arc<Bell>) -> Option<Session> {
        self.renew_output_budget();
        let clients = &mut self.clients;
        if clients.records.by_id.len() >= self.config.maxclients {
            clients.totals.rejected += 1;
            return None;
        }
        clients.totals.accepted += 1;
        clients.last_id += 1;
        let id = clients.last_id;
        clients.records.by_id.insert(id, Record::new(id, endpoints, bell, self.keyspace.now_ms()));
        Some(Session::new(id, !self.acl.needs_password()))
    }

    /// Forgets a client that has gone.
    pub fn disconnect(&mut self, session: &mut Session) {
        session.unwatch(&mut self.keyspace);
        self.unpark(session.id);
        self.clients.close(session.id);
    }

    /// Answers a client's bell: adds its mail to `reply`, and says whether CLIENT UNBLOCK has come.
    pub fn collect(&mut self, session: &mut Session, reply: &mut Reply) -> Option<Interruption> {
        let record = self.clients.records.by_id.get_mut(&session.id)?;
        let traffic = Traffic { output_bytes: record.mail.len() as u64, ..Traffic::default() };
        record.traffic.add(traffic);
        self.clients.totals.traffic.add(traffic);
        let interruption = record.interruption;
        self.move_mail(session, reply);
        interruption
    }

    fn move_mail(&mut self, session: &mut Session, reply: &mut Reply) {
        let Some(record) = self.clients.get_mut(session.id) else { return };
        record.bell.silence();
        if reply.bytes.is_empty() {
            std::mem::swap(&mut reply.bytes, &mut record.mail);
        } else {
            reply.bytes.append(&mut record.mail);
            record.mail.shrink_to(64 << 10);
        }
        let mail_offset = std::mem::take(&mut record.mail_offset).min(self.journal.logged_end());
        session.wait_offset = session.wait_offset.max(mail_offset);
    }

    /// Notes that a client's wait is over.
    pub fn resume(&mut self, id: u64) {
        if let Some(record) = self.clients.get_mut(id) {
            (record.state, record.interruption) = (State::Running, None);
            record.active_ms = self.keyspace.now_ms();
        }
    }

    #[inline]
    pub(super) fn end_batch(
        &mut self,
        session: &Session,
        reply: &Reply,
        flow: &Flow,
        traffic: Traffic,
    ) {
        let Some(record) = self.clients.records.by_id.get_mut(&session.id) else { return };
        record.refresh(session, reply.protocol, self.keyspace.now_ms());
        record.traffic.add(traffic);
        self.clients.totals.traffic.add(traffic);
        record.state = match flow {
            Flow::Continue | Flow::Close => State::Running,
            Flow::Block(_) | Flow::Wait(_) => State::Blocked,
            Flow::Paused(_) => State::Paused,
            Flow::Await(_) => State::Awaiting,
            Flow::Replicate(_) => State::Replica,
        };
        if self.config.output_limits.normal.is_broken_by(reply.byte_len()) {
            self.clients.records.close_for_overflow(session.id);
        }
        self.renew_output_budget();
        self.clients.records.note_output(traffic.output_bytes as usize);
    }
}

/// In RESP2 a reply would look like a message, so a subscriber may do little else.
#[cold]
pub(super) fn check_while_subscribed(command: &Command) -> Result<(), Error> {
    if command.name.ends_with("subscribe") || matches!(command.name, "ping" | "quit" | "reset") {
        return Ok(());
    }
    Err(Error::formatted(format_args!(
        "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are \
         allowed in this context",
        command.name
    )))
}
