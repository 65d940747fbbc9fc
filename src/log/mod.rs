//! The append-only log: queues effects, writes them to segments, and says when they are durable.
//!
//! - `synced <= written <= queued`, and none of the three moves backwards.
//! - A frame holds whole transactions, so recovery replays all of one or none.
//! - A segment is synced to its end before the next is made.
//! - A failed sync is final: the kernel may have dropped the pages, so a retry proves nothing.
//!
//! `Log` is what the threads share. The work is in steps that a test can take one by one:
//! `Writer::write`, `Writer::seal`, `Log::sync` and `Log::prepare_spare`.

mod compression;
mod format;
mod group;
mod position;
mod queue;
mod reader;
mod recent;
mod spare;
mod tail;
mod threads;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

pub use format::{FrameKind, SEGMENT_PREFIX, SegmentEnd, Stamp, segment_name};
pub use group::Membership;
use parking_lot::{Condvar, Mutex};
pub use position::{HistoryId, Lineage, Position, StreamPlace, random_bytes};
pub use reader::{Frame, Frames, Segment};
pub use spare::SPARE_NAME;
use tokio::sync::Notify;
pub use writer::{Registry, Writer};

use crate::config::Fsync;
use crate::disk::{Disk, DiskError, File};

/// Past this, writers wait for the disk.
const MAX_BACKLOG_BYTES: usize = if cfg!(test) { 256 << 10 } else { 32 << 20 };
/// This much is worth writing though nobody waits for it yet.
const EAGER_BYTES: usize = MAX_BACKLOG_BYTES / 32;
/// The end of the last segment is kept for deletions.
const DELETE_RESERVE_BYTES: u64 = spare::MIN_SEGMENT_BYTES / 4;

pub struct Log {
    disk: Disk,
    state: Mutex<State>,
    /// Held for the length of a sync, since the kernel reports a failure to only one caller.
    syncing: Mutex<()>,
    recent: Mutex<recent::Recent>,
    wake_writer: Condvar,
    wake_others: Condvar,
    acknowledged: AtomicU64,
    backlog_bytes: AtomicUsize,
    is_short_of_space: AtomicBool,
    met_full_disk: AtomicBool,
    must_end_segment: AtomicBool,
    progress: Arc<Notify>,
}

struct State {
    fsync: Fsync,
    queue: queue::Queue,
    /// Taken from the queue but not written yet.
    taken_bytes: usize,
    groups: group::Groups,
    writer_is_idle: bool,
    /// The segment being written, and its length.
    tail: Option<(File, u64)>,
    history: Option<HistoryId>,
    /// Without a tail, these are where the log on disk ends.
    written: Option<SegmentEnd>,
    synced: Option<SegmentEnd>,
    /// One of those two, or in between just after a change to `always`.
    acknowledged: Option<SegmentEnd>,
    sync_times: SyncTimes,
    spare: spare::Spare,
    /// Why the writer cannot go on for now.
    stall: Option<String>,
    /// Why it never will.
    failure: Option<String>,
    stopping: bool,
}

#[derive(Clone, Copy, Default)]
pub struct SyncTimes {
    pub count: u64,
    pub total: Duration,
    pub last: Duration,
    pub longest: Duration,
}

/// What there is room for. The text is the reason that there is no more.
pub enum Room {
    Plenty,
    OnlyDeletes(String),
    None(String),
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}")]
    Stopped(String),
}

impl Log {
    /// `progress` is notified whenever `acknowledged` or the backlog changes.
    pub fn new(disk: Disk, fsync: Fsync, progress: Arc<Notify>) -> Self {
        let state = State {
            fsync,
            queue: queue::Queue::default(),
            taken_bytes: 0,
            groups: group::Groups::default(),
            writer_is_idle: false,
            tail: None,
            history: None,
            written: None,
            synced: None,
            acknowledged: None,
            sync_times: SyncTimes::default(),
            spare: spare::Spare::default(),
            stall: None,
            failure: None,
            stopping: false,
        };
        Self {
            disk,
            state: Mutex::new(state),
            syncing: Mutex::new(()),
            recent: Mutex::default(),
            wake_writer: Condvar::new(),
            wake_others: Condvar::new(),
            acknowledged: AtomicU64::new(0),
            backlog_bytes: AtomicUsize::new(0),
            is_short_of_space: AtomicBool::new(false),
            met_full_disk: AtomicBool::new(false),
            must_end_segment: AtomicBool::new(false),
            progress,
        }
    }

    /// Queues whole units, and may keep their buffer.
    #[inline]
    pub fn append(&self, stamp: Stamp, lineage: &Arc<Lineage>, units: &mut Vec<u8>) {
        let mut state = self.state.lock();
        state.queue.push(stamp, lineage, units);
        self.backlog_bytes.store(state.backlog_bytes(), Relaxed);
        if state.queue.disk_bytes() >= EAGER_BYTES {
            self.wake_writer.notify_one();
        }
    }

    /// Says that a client has begun to wait for what is queued.
    #[inline]
    pub fn join_group(&self, client: &mut Membership) {
        let mut state = self.state.lock();
        state.groups.join(client);
        let wake = state.writer_is_idle || state.groups.is_complete();
        drop(state);
        if wake {
            self.wake_writer.notify_one();
        }
    }

    /// Has what is queued written without delay, though no client waits for it.
    pub fn write_soon(&self) {
        self.join_group(&mut Membership::default());
    }

    /// The offset through which the log is as durable as `appendfsync` promises.
    #[inline]
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Acquire)
    }

    /// Where the acknowledged part of the log ends, if the segment being written is of `history`.
    pub fn acknowledged_end(&self, history: HistoryId) -> Option<SegmentEnd> {
        let state = self.state.lock();
        state.acknowledged.filter(|_| state.history == Some(history) && state.failure.is_none())
    }

    /// Where the synced part of the log ends.
    pub fn synced(&self) -> Option<SegmentEnd> {
        self.state.lock().synced
    }

    /// The segment that was last written, and its generation.
    pub fn tail_file(&self) -> Option<(File, u64)> {
        let state = self.state.lock();
        Some((state.tail.as_ref()?.0.clone(), state.written?.generation))
    }

    pub fn backlog_bytes(&self) -> usize {
        self.backlog_bytes.load(Relaxed)
    }

    /// Whether writers should wait. They are refused instead if waiting would not help.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.backlog_bytes() > MAX_BACKLOG_BYTES && matches!(self.room(), Room::Plenty)
    }

    #[inline]
    pub fn room(&self) -> Room {
        if !self.is_short_of_space.load(Relaxed) {
            return Room::Plenty;
        }
        let state = self.state.lock();
        let reason = match (&state.stall, &state.spare.failure) {
            (Some(reason), _) => return Room::None(reason.clone()),
            (None, Some(reason)) => reason,
            (None, None) => return Room::Plenty,
        };
        let used = state.written.map_or(0, |end| end.byte) + state.backlog_bytes() as u64;
        match state.tail.as_ref().map_or(0, |(_, len)| len.saturating_sub(used)) {
            free if free > DELETE_RESERVE_BYTES => Room::Plenty,
            free if free > DELETE_RESERVE_BYTES / 8 => Room::OnlyDeletes(reason.clone()),
            _ => Room::None(reason.clone()),
        }
    }

    /// Whether the log has found the disk full since the last call.
    pub fn has_met_full_disk(&self) -> bool {
        self.met_full_disk.swap(false, Relaxed)
    }

    fn note_failure(&self, error: &DiskError) {
        self.met_full_disk.fetch_or(error.is_full(), Relaxed);
    }

    /// Has the next frame start a new segment, if a spare is ready.
    pub fn end_segment(&self) {
        self.must_end_segment.store(true, Relaxed);
    }

    pub fn set_fsync(&self, fsync: Fsync) {
        self.update(|state| state.fsync = fsync);
        self.wake_others.notify_all();
    }

    /// Makes all that is written durable.
    pub fn sync(&self) -> Result<(), LogError> {
        let _syncing = self.syncing.lock();
        let state = self.state.lock();
        state.check_failure()?;
        let (Some((file, _)), written) = (state.tail.clone(), state.written) else { return Ok(()) };
        if written == state.synced {
            return Ok(());
        }
        drop(state);
        let started = Instant::now();
        file.sync().inspect_err(|error| self.fail(error))?;
        let last = started.elapsed();
        self.update(|state| {
            let SyncTimes { count, total, longest, .. } = state.sync_times;
            state.sync_times = SyncTimes {
                count: count + 1,
                total: total + last,
                last,
                longest: longest.max(last),
            };
            state.synced = written;
        });
        Ok(())
    }

    pub fn sync_times(&self) -> SyncTimes {
        self.state.lock().sync_times
    }

    /// Stops the log for good. Nothing more is acknowledged.
    pub fn fail(&self, reason: &dyn std::fmt::Display) {
        self.update(|state| _ = state.failure.get_or_insert_with(|| reason.to_string()));
        self.wake_writer.notify_one();
        self.wake_others.notify_all();
    }

    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    /// Changes the state, and tells those who wait for it.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let durable = state.advance_acknowledged();
        let advanced = self.acknowledged.fetch_max(durable, Release) < durable;
        let was_congested =
            self.backlog_bytes.swap(state.backlog_bytes(), Relaxed) > MAX_BACKLOG_BYTES;
        let was_short = self
            .is_short_of_space
            .swap(state.stall.is_some() || state.spare.failure.is_some(), Relaxed);
        let failed = state.failure.is_some();
        drop(state);
        if advanced || was_congested || was_short || failed {
            self.progress.notify_one();
        }
    }
}

impl State {
    #[inline]
    fn backlog_bytes(&self) -> usize {
        self.queue.disk_bytes() + self.taken_bytes
    }

    /// Returns the offset. A stricter `appendfsync` takes nothing back that replicas may have had.
    fn advance_acknowledged(&mut self) -> u64 {
        let offset = |end: Option<SegmentEnd>| end.map_or(0, |end| end.offset);
        let durable = if self.fsync == Fsync::Always { self.synced } else { self.written };
        if self.failure.is_none() && offset(durable) >= offset(self.acknowledged) {
            self.acknowledged = durable;
        }
        offset(self.acknowledged)
    }

    fn check_failure(&self) -> Result<(), LogError> {
        self.failure.clone().map_or(Ok(()), |reason| Err(LogError::Stopped(reason)))
    }
}
