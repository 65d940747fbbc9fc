//! Replication in both roles, in Redis's protocol, served from the snapshot and the log on disk.
//!
//! The engine's lock is never taken while this module's is held.

mod dialect;
mod full_sync;
mod replica_link;
mod status;
mod upstream;
mod waiting;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub use replica_link::serve_replica;
use tokio::sync::Notify;
pub use upstream::follow_primaries;

use super::Server;
use crate::config::{Address, Config};

const TICK: Duration = Duration::from_millis(100);

/// The most log that is kept for a replica which is connected but far behind, unless
/// `repl-backlog-size` is more.
const MAX_LAG_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Replication {
    state: Mutex<State>,
    /// Wakes those who wait for replicas.
    acknowledged: Notify,
    /// Wakes the task that follows the primary, to drop its link and look at `upstream` again.
    retargeted: Notify,
}

#[derive(Default)]
struct State {
    replicas: Vec<Replica>,
    last_replica_left: Option<Instant>,
    upstream: Option<Upstream>,
    /// Where the last request for acknowledgements is in the stream.
    asked_at: Option<u64>,
    /// Where the stream last held a command that a replica would not have understood.
    refused_at: Option<u64>,
    full_syncs: u64,
    partial_syncs: u64,
    refused_partial_syncs: u64,
}

/// A server or tool that follows this one.
struct Replica {
    client_id: u64,
    host: String,
    /// 0 for a tool.
    port: u16,
    is_online: bool,
    sent: u64,
    applied: u64,
    /// `None` if it keeps no log.
    synced: Option<u64>,
    last_heard: Instant,
}

/// The primary that this server follows.
struct Upstream {
    address: Address,
    link: Link,
    /// When the link was last up.
    lost_at: Option<Instant>,
    last_heard: Instant,
    /// Somebody has asked for this primary since the link was last up, so it may replace the data
    /// with anything.
    may_wipe: bool,
    /// The stream holds a command that cannot be applied, so only a full sync gets past it.
    needs_full_sync: bool,
    last_error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    Connecting,
    Syncing,
    Up,
    /// Until REPLICAOF is sent again.
    Halted,
}

impl Replica {
    fn counts(&self) -> bool {
        self.is_online && self.port != 0
    }
}

impl Replication {
    /// Follows the primary that `config` names, if any. Returns whether that changed anything.
    pub fn retarget(&self, config: &Config, is_requested: bool) -> bool {
        let State { upstream, asked_at, refused_at, .. } = &mut *self.state.lock();
        match (&mut *upstream, &config.replicaof) {
            (None, None) => return false,
            (Some(current), Some(address)) if current.address == *address => {
                if current.link != Link::Halted {
                    return false;
                }
                current.may_wipe |= is_requested;
                current.link = Link::Connecting;
            }
            (_, address) => {
                // Another primary's offsets may be lower.
                (*asked_at, *refused_at) = (None, None);
                *upstream = address.clone().map(|address| Upstream {
                    address,
                    link: Link::Connecting,
                    lost_at: None,
                    last_heard: Instant::now(),
                    may_wipe: is_requested,
                    needs_full_sync: false,
                    last_error: None,
                });
            }
        }
        self.retargeted.notify_waiters();
        self.acknowledged.notify_waiters();
        true
    }

    /// Closes the link to the primary, which is then made again. Returns whether there was one.
    pub fn drop_link(&self) -> bool {
        let is_up =
            self.state.lock().upstream.as_ref().is_some_and(|upstream| upstream.link == Link::Up);
        is_up.then(|| self.retargeted.notify_waiters()).is_some()
    }

    pub fn has_replicas(&self) -> bool {
        !self.state.lock().replicas.is_empty()
    }
}

/// Pings the replicas, and keeps the store told of what they need.
pub async fn tend_replicas(server: Arc<Server>) {
    let mut last_ping = Instant::now();
    loop {
        tokio::time::sleep(TICK).await;
        if !server.store.replication.needs_log.load(Relaxed) {
            last_ping = Instant::now();
            continue;
        }
        let period = Duration::from_secs(server.config.read().repl_ping_replica_period_seconds);
        let pings = server.replication.has_replicas() && last_ping.elapsed() >= period;
        let repl_offset = server.store.with_engine(|engine| {
            if pings && !server.store.is_congested() {
                engine.broadcast(&["ping"]);
                last_ping = Instant::now();
            }
            engine.journal.repl_offset()
        });
        server.review_replicas(Some(repl_offset));
    }
}

impl Server {
    fn review_replicas(&self, repl_offset: Option<u64>) {
        let (config, store) = (self.config.read(), &self.store.replication);
        let state = self.replication.state.lock();
        let is_good = |replica: &&Replica| {
            replica.counts()
                && replica.last_heard.elapsed().as_secs() <= config.min_replicas_max_lag_seconds
        };
        store.good_replicas.store(state.replicas.iter().filter(is_good).count(), Relaxed);
        let ttl_seconds = config.repl_backlog_ttl_seconds;
        let may_return = state
            .last_replica_left
            .is_some_and(|left| ttl_seconds == 0 || left.elapsed().as_secs() < ttl_seconds);
        let needs_log = !state.replicas.is_empty() || may_return;
        store.needs_log.store(needs_log, Relaxed);
        if let Some(end) = repl_offset {
            let slowest = state.replicas.iter().map(|replica| replica.sent).min().unwrap_or(end);
            let floor = slowest
                .max(end.saturating_sub(MAX_LAG_BYTES))
                .min(end.saturating_sub(config.repl_backlog_size));
            store.log_floor.store(if needs_log { floor } else { u64::MAX }, Relaxed);
        }
    }
}
