//! Moves queued frames to the disk, opening segments as they fill.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::compression::Compression;
use super::format::{FrameKind, SegmentEnd, SegmentHeader, Stamp, frame_bytes, segment_name};
use super::queue::{Queue, QueuedFrame};
use super::spare::{Blank, BlankSpec, MAX_SEGMENT_BYTES, MIN_SEGMENT_BYTES};
use super::tail::Tail;
use super::{Lineage, Log, LogError, Position, random_bytes};
use crate::config::Fsync;
use crate::disk::{BLOCK_BYTES, DiskError, envelope};

pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 100 });

/// Segments are filled with zeros first if their groups are smaller than this on average.
const SMALL_GROUP_BYTES: u64 = 256 << 10;

/// The folder's record of its files.
pub trait Registry: Sync {
    fn folder_id(&self) -> [u8; 16];
    fn next_generation(&self) -> u64;
    /// Records durably that this is the newest segment, so that its removal would show.
    fn segment_opened(&self, generation: u64) -> Result<(), DiskError>;
}

pub struct Writer<'a> {
    pub(super) log: &'a Log,
    registry: &'a dyn Registry,
    tail: Option<Tail>,
    groups_in_tail: u64,
    last_time_ms: u64,
    /// Frames taken from the queue. Some remain only while no segment can be made for them.
    taken: Queue,
    compression: Compression,
}

impl<'a> Writer<'a> {
    /// `end` is where the log on disk ends, all of it synced.
    pub fn new(log: &'a Log, registry: &'a dyn Registry, end: Option<SegmentEnd>) -> Self {
        log.update(|state| (state.written, state.synced) = (end, end));
        Self {
            log,
            registry,
            compression: Compression::default(),
            tail: None,
            groups_in_tail: 0,
            last_time_ms: 0,
            taken: Queue::default(),
        }
    }

    /// Opens a segment for writes from `stamp` on. If there is no space, that is left to later.
    pub fn start(&mut self, stamp: Stamp, lineage: Arc<Lineage>) -> Result<(), LogError> {
        match self.open_segment(&QueuedFrame { stamp, lineage, payload: 0..0 }) {
            Err(LogError::Disk(error)) if error.is_full() => self.log.update(|state| {
                state.spare.wanted = Some(BlankSpec { len: MIN_SEGMENT_BYTES, zero_fill: true });
                state.spare.failure = Some(error.source.to_string());
            }),
            result => result?,
        }
        Ok(())
    }

    /// Writes what is queued, and syncs it under `always`. Returns false if some must wait for
    /// space. An error is final.
    pub fn write(&mut self) -> Result<bool, LogError> {
        let mut state = self.log.state.lock();
        state.check_failure()?;
        let always = state.fsync == Fsync::Always;
        if self.taken.frames.is_empty() {
            state.groups.close();
            std::mem::swap(&mut self.taken, &mut state.queue);
            state.taken_bytes = self.taken.disk_bytes();
        }
        drop(state);
        if self.taken.frames.is_empty() {
            return Ok(true);
        }
        let started = Instant::now();
        let written = self.write_taken(always).and_then(|stall| {
            self.flush(stall.as_ref().map(|error| error.source.to_string()))?;
            if always {
                self.log.sync()?
            }
            Ok(stall.is_none())
        });
        self.compression.end_group(started.elapsed());
        let took = if always { started.elapsed() } else { Duration::ZERO };
        self.log.state.lock().groups.record_sync(took);
        written.inspect_err(|error| self.log.fail(error))
    }

    /// Syncs the tail and says so in a frame, so that later damage to it cannot pass for a tear.
    pub fn seal(&mut self) -> Result<(), LogError> {
        let Some(tail) = self.tail.as_mut().filter(|tail| tail.is_unsealed) else { return Ok(()) };
        let log = self.log;
        log.sync()?;
        // Read first, or a wait for space within the seal would refuse writes for good.
        let stall = log.state.lock().stall.clone();
        let sealed = tail.seal(self.last_time_ms, &|error| log.await_space(error));
        sealed.and_then(|()| self.flush(stall)).inspect_err(|error| log.fail(error))?;
        log.sync()
    }

    /// Gives back the memory that a burst of writes took.
    pub(super) fn rest(&mut self) {
        self.taken.shrink();
        self.log.state.lock().queue.shrink();
    }

    pub(super) fn is_unsealed(&self) -> bool {
        self.tail.as_ref().is_some_and(|tail| tail.is_unsealed)
    }

    /// Returns the reason if it had to stop early.
    fn write_taken(&mut self, always: bool) -> Result<Option<DiskError>, LogError> {
        let log = self.log;
        self.groups_in_tail += 1;
        self.compression.start_group(self.taken.payloads.len());
        for index in 0..self.taken.frames.len() {
            let frame = self.taken.frames[index].clone();
            if log.takes_new_segment() || !self.tail.as_ref().is_some_and(|tail| tail.takes(&frame))
            {
                match self.open_segment(&frame) {
                    Err(LogError::Disk(error)) if !error.is_final => {
                        log.note_failure(&error);
                        self.taken.frames.drain(..index);
                        return Ok(Some(error));
                    }
                    result => result?,
                }
            }
            let tail = self.tail.as_mut().expect("a segment is open");
            let synced_byte = log.synced().map_or(0, |end| end.byte);
            tail.bypass_cache(always);
            let (stamp, payload) = (frame.stamp, &self.taken.payloads[frame.payload]);
            let stored = self.compression.apply(payload);
            tail.put(stamp, synced_byte, payload.len(), stored, &|error| log.await_space(error))?;
            if stamp.kind == FrameKind::Stream {
                log.recent.lock().push(
                    Position { history: frame.lineage.id, repl_offset: stamp.repl_offset },
                    payload,
                );
            }
            self.last_time_ms = stamp.time_ms;
        }
        self.taken.clear();
        Ok(None)
    }

    fn flush(&mut self, stall: Option<String>) -> Result<(), DiskError> {
        let log = self.log;
        if let Some(tail) = &mut self.tail {
            tail.flush(&|error| log.await_space(error))?;
        }
        let mut is_news = false;
        log.update(|state| {
            is_news = state.stall.is_none() && stall.is_some();
            state.written = self.tail.as_ref().map(|tail| tail.end).or(state.written);
            state.taken_bytes = self.taken.disk_bytes();
            state.stall.clone_from(&stall);
        });
        if let Some(reason) = stall.filter(|_| is_news) {
            tracing::warn!("Writes are refused until the log can go on: {reason}");
        }
        Ok(())
    }

    fn open_segment(&mut self, first: &QueuedFrame) -> Result<(), LogError> {
        let log = self.log;
        let stall = log.state.lock().stall.clone();
        self.flush(stall).map_err(|error| LogError::Stopped(error.to_string()))?;
        log.sync()?;
        let needed = (BLOCK_BYTES + frame_bytes(first.payload.len()) + frame_bytes(0)) as u64;
        let len = needed.next_multiple_of(MIN_SEGMENT_BYTES);
        let spare = log.state.lock().spare.ready.take_if(|spare| spare.len >= needed);
        let used_spare = spare.is_some();
        let zero_fill = len == MIN_SEGMENT_BYTES;
        let blank =
            spare.map_or_else(|| Blank::make(&log.disk, BlankSpec { len, zero_fill }, drop), Ok)?;
        let next = self.next_spec(blank.len);
        let opened = self.publish(blank, first);
        // Only now is the spare's name free again.
        log.update(|state| {
            if used_spare || state.spare.ready.is_none() {
                state.spare.wanted = state.spare.wanted.or(Some(next));
            }
        });
        log.wake_others.notify_all();
        opened
    }

    fn publish(&mut self, blank: Blank, first: &QueuedFrame) -> Result<(), LogError> {
        let header = SegmentHeader {
            folder: self.registry.folder_id(),
            generation: self.registry.next_generation(),
            salt: random_bytes(),
            file_bytes: blank.len,
            lineage: (*first.lineage).clone(),
            start_offset: first.stamp.offset,
            start_repl_offset: first.stamp.repl_offset,
            previous: self.log.synced(),
        };
        let mut block = envelope::seal(&header);
        block.resize(BLOCK_BYTES, 0);
        blank.draft.file.write_at(&block, 0)?;
        let file = blank.draft.publish(&segment_name(header.generation))?;
        // The new segment has fixed where the old one ends, so there is no way back to that.
        self.registry
            .segment_opened(header.generation)
            .map_err(|error| LogError::Stopped(error.to_string()))?;
        let tail = self.tail.insert(Tail::new(file.clone(), header));
        self.groups_in_tail = 0;
        self.log.update(|state| {
            state.tail = Some((file, blank.len));
            state.history = Some(first.lineage.id);
            (state.written, state.synced) = (Some(tail.end), Some(tail.end));
        });
        Ok(())
    }

    /// What the segment after one of `len` bytes should be like, to judge by the one now ending.
    fn next_spec(&self, len: u64) -> BlankSpec {
        let group_bytes =
            self.tail.as_ref().map_or(0, |tail| tail.end.byte / self.groups_in_tail.max(1));
        let always = self.log.state.lock().fsync == Fsync::Always;
        let longest = len.max(self.tail.as_ref().map_or(0, |tail| tail.header.file_bytes));
        let has_ended_early =
            self.tail.as_ref().is_some_and(|tail| tail.end.byte < tail.header.file_bytes / 2);
        BlankSpec {
            len: MAX_SEGMENT_BYTES.min(if has_ended_early { longest } else { longest * 2 }),
            zero_fill: always && group_bytes < SMALL_GROUP_BYTES,
        }
    }
}

impl Log {
    /// Without a spare, a segment that was asked to end goes on: writes must not wait for that.
    fn takes_new_segment(&self) -> bool {
        self.must_end_segment.load(Relaxed)
            && self.state.lock().spare.ready.is_some()
            && self.must_end_segment.swap(false, Relaxed)
    }

    /// A file system that copies on write can run out of space inside a segment.
    fn await_space(&self, error: DiskError) -> Result<(), DiskError> {
        if !error.is_full() || self.state.lock().stopping {
            return Err(error);
        }
        self.note_failure(&error);
        self.update(|state| state.stall = Some(error.source.to_string()));
        std::thread::sleep(RETRY_INTERVAL);
        Ok(())
    }
}
