//! What other clients may learn of one client, and the mail that waits for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Bell, Scope, Tracker, TrackingMode};
use crate::config::OutputLimit;
use crate::engine::{FieldText, Session};
use crate::resp::Protocol;

/// The two ends of a connection, as CLIENT LIST shows them.
#[derive(Clone, Default)]
pub struct Endpoints {
    pub peer: String,
    pub local: String,
    pub descriptor: i32,
    pub is_unix: bool,
}

impl Endpoints {
    pub fn peer_host(&self) -> &str {
        self.peer.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Running,
    /// For a key or for replicas.
    Blocked,
    /// By CLIENT PAUSE.
    Paused,
    /// For the host, as in SAVE.
    Awaiting,
    Replica,
}

/// How CLIENT UNBLOCK ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    Timeout,
    Error,
}

/// The part of a session that is copied after each batch.
#[derive(Default)]
struct Seen {
    db: usize,
    /// The commands and bytes of an open transaction.
    queued: Option<(usize, usize)>,
    watched: usize,
    command: Option<&'static str>,
    has_no_touch: bool,
}

pub struct Record {
    pub id: u64,
    pub endpoints: Endpoints,
    pub name: Option<Box<[u8]>>,
    pub user: Box<[u8]>,
    pub library_name: String,
    pub library_version: String,
    pub has_no_evict: bool,
    pub is_monitor: bool,
    pub tracker: Option<Tracker>,
    pub state: State,
    pub interruption: Option<Interruption>,
    pub created_ms: u64,
    pub(in crate::engine) bell: Arc<Bell>,
    pub(super) protocol: Protocol,
    pub(super) active_ms: u64,
    pub(super) traffic: Traffic,
    /// By `Scope`.
    pub(super) subscriptions: [BTreeSet<Arc<[u8]>>; 3],
    pub(super) mail: Vec<u8>,
    /// What the mail waits for. It may lie past the log's end.
    pub(super) mail_offset: u64,
    over_soft_limit_since_ms: Option<u64>,
    seen: Seen,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub commands: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
}

impl Traffic {
    #[inline]
    pub(super) fn add(&mut self, more: Self) {
        self.commands += more.commands;
        self.input_bytes += more.input_bytes;
        self.output_bytes += more.output_bytes;
    }
}

impl Record {
    pub(super) fn new(id: u64, endpoints: Endpoints, bell: Arc<Bell>, now_ms: u64) -> Self {
        Self {
            id,
            endpoints,
            name: None,
            user: b"default"[..].into(),
            library_name: String::new(),
            library_version: String::new(),
            has_no_evict: false,
            is_monitor: false,
            tracker: None,
            state: State::Running,
            interruption: None,
            created_ms: now_ms,
            bell,
            protocol: Protocol::Resp2,
            active_ms: now_ms,
            traffic: Traffic::default(),
            subscriptions: Default::default(),
            mail: Vec::new(),
            mail_offset: 0,
            over_soft_limit_since_ms: None,
            seen: Seen::default(),
        }
    }

    #[inline]
    pub(super) fn refresh(&mut self, session: &Session, protocol: Protocol, now_ms: u64) {
        (self.protocol, self.active_ms) = (protocol, now_ms);
        self.seen = Seen {
            db: session.db,
            queued: session.transaction.as_ref().map(|queue| (queue.len, queue.requests.len())),
            watched: session.watched.len(),
            command: session.last_command,
            has_no_touch: session.has_no_touch,
        };
    }

    pub fn subscribed(&self, scope: Scope) -> &BTreeSet<Arc<[u8]>> {
        &self.subscriptions[scope as usize]
    }

    pub fn is_subscribed(&self) -> bool {
        self.subscriptions.iter().any(|names| !names.is_empty())
    }

    /// Who gets its invalidations: 0 for itself, and -1 if it does not track.
    pub fn redirect(&self) -> i64 {
        self.tracker.as_ref().map_or(-1, |tracker| tracker.redirect.unwrap_or(0) as i64)
    }

    pub(super) fn is_watching(&self) -> bool {
        self.seen.watched > 0
    }

    #[inline]
    pub(super) fn output_bytes(&self) -> usize {
        self.mail.len() + self.bell.unsent_bytes.load(Relaxed)
    }

    pub(super) fn held_bytes(&self) -> usize {
        let Bell { held_bytes, waiting_input_bytes, .. } = &*self.bell;
        self.mail.len() + held_bytes.load(Relaxed) + waiting_input_bytes.load(Relaxed)
    }

    pub(super) fn restart_timers(&mut self, now_ms: u64) {
        (self.active_ms, self.over_soft_limit_since_ms) = (now_ms, None);
    }

    pub(super) fn has_outstayed(&mut self, limit: OutputLimit, now_ms: u64) -> bool {
        let is_over = limit.soft_bytes > 0 && self.output_bytes() >= limit.soft_bytes;
        let since_ms = &mut self.over_soft_limit_since_ms;
        *since_ms = since_ms.or(Some(now_ms)).filter(|_| is_over);
        since_ms.is_some_and(|since_ms| now_ms.saturating_sub(since_ms) / 1000 > limit.soft_seconds)
    }

    /// Appends the client's line in CLIENT LIST. Buffers that only Redis has count as empty.
    pub fn describe(&self, now_ms: u64, line: &mut String) {
        let (Self { seen, endpoints, traffic, .. }, output_bytes) = (self, self.output_bytes());
        let seconds_since = |then_ms: u64| now_ms.saturating_sub(then_ms) / 1000;
        let [channels, patterns, shard_channels] = self.subscriptions.each_ref().map(BTreeSet::len);
        let queued_bytes = seen.queued.map_or(0, |(_, bytes)| bytes);
        line.reserve(512);
        line.push_str("id=");
        self.id.append_to(line);
        macro_rules! fields {
            ($(($name:literal, $value:expr),)*) => {$(
                line.push_str(concat!(" ", $name, "="));
                FieldText::append_to(&$value, line);
            )*};
        }
        fields![
            ("addr", endpoints.peer),
            ("laddr", endpoints.local),
            ("fd", endpoints.descriptor),
            ("name", *String::from_utf8_lossy(self.name.as_deref().unwrap_or_default())),
            ("age", seconds_since(self.created_ms)),
            ("idle", seconds_since(self.active_ms)),
            ("flags", self.flags()),
            ("db", seen.db),
            ("sub", channels),
            ("psub", patterns),
            ("ssub", shard_channels),
            ("multi", seen.queued.map_or(-1, |(commands, _)| commands as i64)),
            ("watch", seen.watched),
            ("qbuf", 0),
            ("qbuf-free", 0),
            ("argv-mem", 0),
            ("multi-mem", queued_bytes),
            ("rbs", 0),
            ("rbp", 0),
            ("obl", 0),
            ("oll", 0),
            ("omem", output_bytes),
            ("tot-mem", (size_of::<Self>() + queued_bytes + output_bytes)),
            ("events", if output_bytes > 0 { "rw" } else { "r" }),
            ("cmd", seen.command.unwrap_or("NULL")),
            ("user", *String::from_utf8_lossy(&self.user)),
            ("redir", self.redirect()),
            ("resp", if self.protocol == Protocol::Resp3 { 3 } else { 2 }),
            ("lib-name", self.library_name),
            ("lib-ver", self.library_version),
            ("io-thread", 0),
            ("tot-net-in", traffic.input_bytes),
            ("tot-net-out", traffic.output_bytes),
            ("tot-cmds", traffic.commands),
        ];
    }

    fn flags(&self) -> String {
        let flags = [
            ('O', self.is_monitor),
            ('S', self.state == State::Replica),
            ('P', self.is_subscribed()),
            ('x', self.seen.queued.is_some()),
            ('b', matches!(self.state, State::Blocked | State::Paused)),
            ('t', self.tracker.is_some()),
            ('R', self.tracker.as_ref().is_some_and(|it| it.has_lost_redirect)),
            ('B', self.tracker.as_ref().is_some_and(|it| it.mode == TrackingMode::Broadcast)),
            ('U', self.endpoints.is_unix),
            ('e', self.has_no_evict),
            ('T', self.seen.has_no_touch),
        ];
        let set: String = flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
        if set.is_empty() { "N".into() } else { set }
    }
}
