//! Decides how long a sync waits for more clients to join it.
//!
//! Clients that each wait for their reply come back together. Syncing for the first of them would
//! split them into groups that take turns, each waiting out the other's sync. With a quick disk,
//! waiting saves only processor time, so a server with time to spare does not wait.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// Clients count as active if they joined one of about this many recent groups.
const WINDOW_GROUPS: u64 = 8;

/// Above this a sync takes longer than serving a group does, so one group is better than two.
const SLOW_SYNC: Duration = Duration::from_micros(800);

/// About the time it takes to serve fifty clients.
const ROUND: Duration = Duration::from_micros(500);

/// Less than it takes to serve a client, so that groups grow only while clients come back to back.
const PATIENCE_PER_MEMBER: Duration = Duration::from_micros(6);

/// The use of the processor is measured over at least this long.
const LOAD_WINDOW: Duration = Duration::from_millis(5);

/// The last group that a client joined.
#[derive(Default)]
pub struct Membership(u64);

pub struct Groups {
    number: u64,
    members: usize,
    last_members: usize,
    seen_in_window: usize,
    active: usize,
    sync_time: Duration,
    pub load: Load,
}

/// Whether the process has lately used more than half of a core.
pub struct Load {
    since: Instant,
    cpu_time: Duration,
    is_high: bool,
}

impl Default for Groups {
    fn default() -> Self {
        Self {
            number: WINDOW_GROUPS,
            members: 0,
            last_members: 0,
            seen_in_window: 0,
            active: 0,
            sync_time: Duration::ZERO,
            load: Load::new(),
        }
    }
}

impl Groups {
    pub fn join(&mut self, client: &mut Membership) {
        self.members += usize::from(client.0 != self.number);
        self.seen_in_window += usize::from(client.0 / WINDOW_GROUPS != self.number / WINDOW_GROUPS);
        client.0 = self.number;
    }

    pub fn has_members(&self) -> bool {
        self.members > 0
    }

    /// With a quick disk, the rest of the clients are served while these writes are synced.
    pub fn is_complete(&self) -> bool {
        let expected = match (self.sync_time > SLOW_SYNC, self.load.is_high) {
            (true, _) => self.active,
            (false, true) => self.active * 7 / 10,
            (false, false) => 1,
        };
        self.members >= expected.max(1)
    }

    /// The longest that a group waits to be complete.
    pub fn patience(&self) -> Duration {
        let for_many = PATIENCE_PER_MEMBER * self.last_members as u32;
        (self.sync_time * 4).min(ROUND.max(self.sync_time / 4)) + for_many.min(self.sync_time * 16)
    }

    pub fn close(&mut self) {
        (self.number, self.last_members) = (self.number + 1, std::mem::take(&mut self.members));
        if self.number.is_multiple_of(WINDOW_GROUPS) {
            self.active = std::mem::take(&mut self.seen_in_window);
        }
    }

    /// One slow sync says little about the next, so the estimate rises slowly and falls quickly.
    pub fn record_sync(&mut self, took: Duration) {
        let sample = took.min(self.sync_time * 2 + Duration::from_micros(100));
        self.sync_time = (self.sync_time * 7 + sample) / 8;
    }
}

impl Load {
    fn new() -> Self {
        let cpu_time = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
        Self { since: Instant::now(), cpu_time, is_high: false }
    }

    pub fn refresh(&mut self) {
        if self.since.elapsed() >= LOAD_WINDOW {
            let now = Self::new();
            let is_high = now.cpu_time.saturating_sub(self.cpu_time) * 2 > now.since - self.since;
            *self = Self { is_high, ..now };
        }
    }
}
