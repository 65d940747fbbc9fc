//! Replays frames on several threads, each applying the commands on its own share of the partitions.
//!
//! Commands on different keys commute, so this gives the same data as one thread does. At the first
//! command that spans shares, or has no keys, all threads stop and one does the rest of the frames.

use super::{Args, Command, Keys, ReplayError, Replayer};
use crate::keyspace::{Keyspace, PARTITIONS};
use crate::log::{Frame, FrameKind};

/// Every thread parses every command, so more would gain little.
const MAX_THREADS: usize = 4;
/// Less is not worth starting threads for.
const MIN_SHARED_BYTES: usize = if cfg!(test) { 1 } else { 256 << 10 };

/// One of `count` equal ranges of the partitions.
#[derive(Clone, Copy)]
pub(super) struct Share {
    index: usize,
    count: usize,
}

/// A frame, and how many of its bytes the data holds already.
pub type Pending<'a> = (&'a Frame<'a>, usize);

/// The index of a frame, and what is wrong with it.
type Failure = (usize, ReplayError);

#[inline]
fn share_of(partition: usize, shares: usize) -> usize {
    partition * shares / PARTITIONS
}

impl Share {
    /// Whether the command is this share's to apply; `None` if it is no one share's.
    #[inline]
    pub fn owns(self, keyspace: &Keyspace, command: &Command, args: Args) -> Option<bool> {
        // SORT reads keys that it does not name.
        if matches!(command.keys, Keys::None) || command.name == "sort" {
            return None;
        }
        let (mut owner, mut is_one) = (None, true);
        command.keys.visit(args, |key| {
            let index = share_of(keyspace.hasher().partition(key), self.count);
            is_one = *owner.get_or_insert(index) == index;
            is_one
        });
        owner.filter(|_| is_one).map(|index| index == self.index)
    }
}

impl Replayer {
    pub fn apply_frames(&mut self, frames: &[Pending]) -> Result<(), Failure> {
        let bytes: usize = frames.iter().map(|(frame, _)| frame.payload.len()).sum();
        let (first, applied_bytes) =
            if bytes >= MIN_SHARED_BYTES { self.apply_in_shares(frames)? } else { (0, 0) };
        frames.iter().enumerate().skip(first).try_for_each(|(index, &(frame, skip_bytes))| {
            let skip_bytes = skip_bytes.max(if index == first { applied_bytes } else { 0 });
            self.apply_frame(frame, skip_bytes).map_err(|error| (index, error))
        })
    }

    /// Returns the frame at which the threads stopped, and the byte in it.
    fn apply_in_shares(&mut self, frames: &[Pending]) -> Result<(usize, usize), Failure> {
        let mut helpers = self.helpers.take().unwrap_or_else(|| self.new_helpers());
        let count = helpers.len() + 1;
        let exchange = |own: &mut Self, helpers: &mut [Self]| {
            for (helper, index) in helpers.iter_mut().zip(1..) {
                own.engine.keyspace.exchange_partitions(&mut helper.engine.keyspace, |partition| {
                    share_of(partition, count) == index
                });
            }
        };
        exchange(self, &mut helpers);
        let stopped = std::thread::scope(|scope| {
            let threads: Vec<_> = (helpers.iter_mut().zip(1..))
                .map(|(helper, index)| {
                    scope.spawn(move || helper.apply_share(frames, Share { index, count }))
                })
                .collect();
            let own = self.apply_share(frames, Share { index: 0, count });
            threads
                .into_iter()
                .map(|thread| thread.join().expect("replay does not panic"))
                .fold(own, Result::and)
        });
        exchange(self, &mut helpers);
        self.helpers = Some(helpers);
        stopped
    }

    fn apply_share(&mut self, frames: &[Pending], share: Share) -> Result<(usize, usize), Failure> {
        for (index, &(frame, skip_bytes)) in frames.iter().enumerate() {
            if frame.stamp.kind == FrameKind::Local {
                return Ok((index, 0));
            }
            self.replay.share = Some(share);
            let applied = self.apply_frame(frame, skip_bytes);
            let has_stopped = self.replay.share.take().is_none();
            applied.map_err(|error| (index, error))?;
            if has_stopped {
                return Ok((index, self.replay.applied_bytes));
            }
        }
        Ok((frames.len(), 0))
    }

    fn new_helpers(&self) -> Vec<Self> {
        let (keyspace, config) = (&self.engine.keyspace, &self.engine.config);
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        (1..threads)
            .map(|_| {
                Self::new(Keyspace::new(keyspace.databases(), keyspace.hasher().clone()), config)
            })
            .collect()
    }
}
