//! Reads the replication stream back out of the log, for one replica.
//!
//! Only acknowledged bytes are read. A feed holds no memory between reads and no file open, so a
//! stalled replica costs nothing but the log that retention keeps for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use crate::disk::ReadError;
use crate::log::{FrameKind, Lineage, Position, SegmentEnd};
use crate::resp::encode;

/// About how much one read from the disk returns.
const READ_BYTES: usize = if cfg!(test) { 500 } else { 1 << 20 };
/// With a time in milliseconds, a command that counts in no offset.
pub const TIME_MARK: &[u8] = b"PERDURE-TIME";

pub struct Feed {
    lineage: Arc<Lineage>,
    /// The replication offset of the next byte.
    pub next: u64,
    /// What is left to read of segments found earlier, from where to where, the next one last.
    stretches: Vec<(SegmentEnd, SegmentEnd)>,
    /// Where the last stretch ended, so that a growing segment is not read from its start again.
    read_until: Option<SegmentEnd>,
    /// Each frame's units come after a `TIME_MARK`. Only the disk has the times.
    pub is_timed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum FeedError {
    #[error("this server's history has changed")]
    HistoryChanged,
    #[error("the log no longer reaches back to offset {0}")]
    NotRetained(u64),
    #[error(transparent)]
    Unreadable(ReadError),
}

impl Feed {
    pub fn new(lineage: Arc<Lineage>, next: u64) -> Self {
        Self { lineage, next, stretches: Vec::new(), read_until: None, is_timed: false }
    }

    pub fn history(&self) -> crate::log::HistoryId {
        self.lineage.id
    }

    /// Whether `read_recent` or `read_from_disk` would return something, if only an error.
    pub fn has_news(&self, store: &Store) -> bool {
        self.end(store).map_or(true, |end| end.repl_offset != self.next)
    }

    /// Appends whole units to `out`, without touching the disk. Returns false if that is needed.
    pub fn read_recent(&mut self, store: &Store, out: &mut Vec<u8>) -> Result<bool, FeedError> {
        let end = self.end(store)?.repl_offset;
        let found = end == self.next
            || (!self.is_timed && store.log.read_recent(self.lineage.id, self.next..end, out));
        if found {
            self.next = end;
            self.stretches.clear();
        }
        Ok(found)
    }

    /// Appends some whole units to `out`, or none if it only found where they are.
    pub fn read_from_disk(&mut self, store: &Store, out: &mut Vec<u8>) -> Result<(), FeedError> {
        let Some((start, end)) = self.stretches.pop() else { return self.locate(store) };
        let segment =
            store.folder.open_segment(start.generation).map_err(|error| self.unreadable(error))?;
        let (mut frames, limit) = (segment.frames_from(start, Some(end)), out.len() + READ_BYTES);
        while out.len() < limit {
            let Some(frame) = frames.next() else {
                self.read_until = Some(end);
                return frames.finish_at(end).map_err(FeedError::Unreadable);
            };
            let skip = self
                .next
                .checked_sub(frame.stamp.repl_offset)
                .ok_or(FeedError::NotRetained(self.next))?;
            if let (FrameKind::Stream, Some(new)) =
                (frame.stamp.kind, frame.payload.get(skip as usize..))
            {
                if self.is_timed && !new.is_empty() {
                    let mut digits = itoa::Buffer::new();
                    encode::command(
                        out,
                        &[TIME_MARK, digits.format(frame.stamp.time_ms).as_bytes()],
                    );
                }
                out.extend_from_slice(new);
                self.next += new.len() as u64;
            }
        }
        self.stretches.push((frames.end(), end));
        Ok(())
    }

    /// Whether all that was found on the disk has been read.
    pub fn is_drained(&self) -> bool {
        self.stretches.is_empty()
    }

    /// Walks back from the end of the log to the segment that holds the next byte.
    pub fn locate(&mut self, store: &Store) -> Result<(), FeedError> {
        let mut end = self.end(store)?;
        self.stretches.clear();
        loop {
            let header = store
                .folder
                .open_segment(end.generation)
                .map_err(|error| self.unreadable(error))?
                .header;
            // A history that held only pings may have been given up.
            if self.lineage.ids().any(|id| id == header.lineage.id) {
                let read_until = self.read_until.filter(|it| it.generation == end.generation);
                self.stretches.push((read_until.unwrap_or(header.start()), end));
                if header.start_repl_offset <= self.next {
                    return Ok(());
                }
            }
            let is_unbroken = |previous: &SegmentEnd| {
                previous.offset == header.start_offset && previous.generation < header.generation
            };
            end = header.previous.filter(is_unbroken).ok_or(FeedError::NotRetained(self.next))?;
        }
    }

    fn end(&self, store: &Store) -> Result<SegmentEnd, FeedError> {
        let end = store.log.acknowledged_end(self.lineage.id);
        end.filter(|end| end.repl_offset >= self.next).ok_or(FeedError::HistoryChanged)
    }

    fn unreadable(&self, error: ReadError) -> FeedError {
        match error {
            ReadError::Missing { .. } => FeedError::NotRetained(self.next),
            error => FeedError::Unreadable(error),
        }
    }
}

impl Store {
    /// A feed for a replica at `position`, if that lies in this server's history. It can be read
    /// once the log is acknowledged through the offset that comes with it.
    pub fn resume_feed(&self, position: Position) -> Option<(Feed, u64)> {
        self.with_engine(|engine| {
            let journal = &engine.journal;
            let continues =
                journal.logging && journal.lineage().continues(position, journal.repl_offset());
            continues.then(|| {
                (Feed::new(journal.lineage().clone(), position.repl_offset), journal.logged_end())
            })
        })
    }

    /// The oldest segment that replicas may need, if it is older than `first`.
    pub(super) fn first_for_replicas(&self, first: u64) -> u64 {
        let (floor, mut first) = (self.replication.log_floor.load(Relaxed), first);
        while let Ok(segment) = self.folder.open_segment(first)
            && segment.header.start_repl_offset > floor
            && let Some(previous) = segment.header.previous
            && previous.offset == segment.header.start_offset
            && previous.generation < first
        {
            first = previous.generation;
        }
        first
    }
}
