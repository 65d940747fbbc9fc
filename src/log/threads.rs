//! When each of the log's steps is taken in a running server.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::writer::RETRY_INTERVAL;
use super::{EAGER_BYTES, Log, LogError, State, Writer};
use crate::config::Fsync;

/// After this long without writes, the tail is sealed.
const IDLE: Duration = Duration::from_millis(200);
/// A little under a second, so that the sync is over within one.
const EVERYSEC: Duration = Duration::from_millis(900);
/// A segment must be synced before the next opens, and writes wait meanwhile. So little is left for then.
const MAX_UNSYNCED_BYTES: u64 = 4 << 20;
const SYNC_CHECK: Duration = Duration::from_millis(20);
/// A spare is to be ready when the tail is two thirds full.
const FILL_LEAD: f64 = 1.5;
const FILL_PAUSE: Duration = Duration::from_millis(2);

impl Writer<'_> {
    /// Writes until the log is stopped or fails.
    pub fn run(mut self) -> Result<(), LogError> {
        crate::disk::wake_this_thread_promptly();
        loop {
            let (has_work, stopping) = self.wait_for_group();
            if stopping {
                while self.log.backlog_bytes() > 0 && self.write()? {}
                return self.seal();
            }
            if !has_work {
                self.rest();
                self.seal()?;
            } else if !self.write()? {
                self.seal()?;
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
    }

    /// Returns whether there are frames to write, and whether the log is to stop.
    fn wait_for_group(&self) -> (bool, bool) {
        let log = self.log;
        let mut state = log.state.lock();
        state.groups.load.refresh();
        let must_go = |state: &State| {
            state.is_ending() || state.taken_bytes > 0 || state.queue.disk_bytes() >= EAGER_BYTES
        };
        let gather = |state: &mut MutexGuard<State>| {
            let patience = state.groups.patience();
            log.wake_writer.wait_while_for(
                state,
                |state| !must_go(state) && !state.groups.is_complete(),
                patience,
            );
        };
        gather(&mut state);
        if !state.groups.has_members() && !must_go(&state) {
            // Deletions for time have no client that would wake the writer.
            let timeout = if self.is_unsealed() { IDLE } else { IDLE * 2 };
            state.writer_is_idle = true;
            log.wake_writer.wait_while_for(
                &mut state,
                |state| !must_go(state) && !state.groups.has_members(),
                timeout,
            );
            state.writer_is_idle = false;
            gather(&mut state);
        }
        (state.backlog_bytes() > 0 || state.groups.has_members(), state.is_ending())
    }
}

impl Log {
    /// Syncs in the background what the writer does not sync itself.
    pub fn run_syncs(&self) -> Result<(), LogError> {
        let mut last_sync = Instant::now();
        let mut state = self.state.lock();
        while !state.is_ending() {
            let byte = |end: Option<super::SegmentEnd>| end.map_or(0, |end| end.byte);
            let unsynced_bytes = byte(state.written).saturating_sub(byte(state.synced));
            let (due, pause) = match state.fsync {
                Fsync::Always => (false, IDLE * 5),
                Fsync::Everysec => (
                    unsynced_bytes >= MAX_UNSYNCED_BYTES || last_sync.elapsed() >= EVERYSEC,
                    SYNC_CHECK,
                ),
                Fsync::No => (unsynced_bytes >= MAX_UNSYNCED_BYTES, SYNC_CHECK),
            };
            if due {
                last_sync = Instant::now();
                MutexGuard::unlocked(&mut state, || self.sync())?;
            } else {
                self.wake_others.wait_for(&mut state, pause);
            }
        }
        Ok(())
    }

    /// Keeps a spare segment ready.
    pub fn run_spares(&self) {
        let mut state = self.state.lock();
        while !state.is_ending() {
            if state.spare.wanted.is_none() {
                self.wake_others.wait(&mut state);
                continue;
            }
            let is_made =
                MutexGuard::unlocked(&mut state, || self.prepare_spare(|it| self.pace(it)));
            self.wake_others.notify_all();
            if !is_made {
                self.wake_others.wait_for(&mut state, RETRY_INTERVAL);
            }
        }
        let unused = state.spare.ready.take();
        drop(state);
        drop(unused);
    }

    /// Blocks until the spare that is being made is ready or has failed, as `end_segment` needs one.
    pub fn wait_for_spare(&self) {
        let mut state = self.state.lock();
        while state.spare.wanted.is_some() && state.spare.failure.is_none() && !state.is_ending() {
            state.spare.is_awaited = true;
            self.wake_others.wait_for(&mut state, RETRY_INTERVAL);
        }
    }

    /// A sync flushes the spare's zeros too. Written all at once, they would hold up every client
    /// for milliseconds, so there are pauses between them while they are well ahead of the tail.
    fn pace(&self, filled_share: f64) {
        let mut state = self.state.lock();
        let used_bytes = state.written.map_or(0, |end| end.byte) + state.backlog_bytes() as u64;
        let is_ahead = |&(_, len): &_| filled_share * len as f64 > used_bytes as f64 * FILL_LEAD;
        let is_urgent = state.spare.is_awaited || state.is_ending();
        if !is_urgent && state.tail.as_ref().is_some_and(is_ahead) {
            self.wake_others.wait_for(&mut state, FILL_PAUSE);
        }
    }

    /// Blocks until the writer has written through `offset`.
    pub fn wait_until_written(&self, offset: u64) -> Result<(), LogError> {
        let mut state = self.state.lock();
        while state.written.map_or(0, |end| end.offset) < offset {
            state.check_failure()?;
            if let Some(reason) = &state.stall {
                return Err(LogError::Stopped(format!("the log cannot be written: {reason}")));
            }
            state.groups.join(&mut Default::default());
            self.wake_writer.notify_one();
            self.wake_others.wait_for(&mut state, Duration::from_millis(1));
        }
        Ok(())
    }

    /// Makes the threads end, the writer once it has written and sealed what is queued.
    pub fn stop(&self) {
        self.state.lock().stopping = true;
        self.wake_writer.notify_one();
        self.wake_others.notify_all();
    }
}

impl State {
    fn is_ending(&self) -> bool {
        self.stopping || self.failure.is_some()
    }
}
