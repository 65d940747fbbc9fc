//! Keeps the target in step with the source's streams, one for each of its primaries.

mod feed;
mod ledger;
mod recopy;
mod relay;
mod rewrite;
mod shard;
mod spool;
mod stale;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ahash::AHashSet;
pub use feed::{Feed, News};
use ledger::Ledger;
use shard::{Shard, Shared};
pub use spool::Piece;
use stale::Stale;

use super::status::{Meter, Phase};
use super::target::Target;
use crate::transfer::{Item, Link, Server, TransferError};

/// How often the source is asked where its streams end.
const POLL: Duration = Duration::from_millis(50);
/// How often the record is stored at least, and evictions and a cluster's layout are checked.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A target that is further behind lags, and gets no true deadlines.
const MAX_LAG: Duration = Duration::from_secs(1);
/// Catching up is given up when it has come no closer for this long.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_GOALS: usize = 1000;

pub struct Follower<'a, 'b> {
    shared: Shared<'a, 'b>,
    shards: Vec<Shard>,
    meter: &'a Meter<'a>,
    /// Where the streams ended at some moments that the target has not reached, oldest first.
    goals: VecDeque<(Instant, Vec<u64>)>,
    /// The target has all that the source did before this.
    reached: Option<Instant>,
    /// Since when no deadline has been held.
    released_at: Option<Instant>,
    polled_at: Instant,
    beat_at: Instant,
    next_round_at: Instant,
    /// Whether the record has changed since a batch last stored it.
    has_moved: bool,
    is_in_step: bool,
    /// The last step found nothing to do, so the next waits for something to come.
    is_idle: bool,
}

impl<'a, 'b> Follower<'a, 'b> {
    /// Each feed is at its place in the target's record.
    pub fn new(
        source: &'a Server,
        feeds: Vec<Feed>,
        target: &'a mut Target<'b>,
        refused: &'a AHashSet<Vec<u8>>,
        meter: &'a Meter<'a>,
    ) -> Result<Self, TransferError> {
        let mut shards = Vec::new();
        for (index, (feed, url)) in feeds.into_iter().zip(&source.primaries).enumerate() {
            let (mut link, mut place) = (Link::connect(url)?, target.record.places[index]);
            place.doubt_until = place.doubt_until.min(link.repl_offset()?);
            shards.push(Shard { index, feed, link, place, copies: VecDeque::new() });
        }
        let (stale, ledger, now) = (Stale::default(), Ledger::default(), Instant::now());
        let shared = Shared {
            source,
            target,
            refused,
            stale,
            ledger,
            has_stale_libraries: false,
            writes: 0,
        };
        Ok(Self {
            shared,
            shards,
            meter,
            goals: VecDeque::new(),
            reached: None,
            released_at: None,
            polled_at: now,
            beat_at: now,
            next_round_at: now,
            has_moved: false,
            is_in_step: false,
            is_idle: false,
        })
    }

    /// Takes up what an earlier run had yet to copy. The record does not tell that of libraries.
    pub fn resume(&mut self) -> Result<(), TransferError> {
        self.shared.has_stale_libraries = true;
        self.shared.target.load_expired()?;
        Stale::load(&mut self.shared.target.server).map(|stale| self.shared.stale = stale)
    }

    pub fn target(&mut self) -> &mut Target<'b> {
        self.shared.target
    }

    /// For after `doubt_the_rest` and a long time without a step.
    pub fn reconnect(&mut self) -> Result<(), TransferError> {
        for (shard, url) in self.shards.iter_mut().zip(&self.shared.source.primaries) {
            shard.link = Link::connect(url)?;
        }
        self.shared.target.server.reconnect()
    }

    /// How many commands that change data have come.
    pub fn writes(&self) -> u64 {
        self.shared.writes
    }

    /// Returns only with an error, which an interruption is too.
    pub fn follow(&mut self) -> TransferError {
        loop {
            if let Err(error) = self.step() {
                return error;
            }
        }
    }

    /// Goes on until the target has all that the source has done so far, with true deadlines. Tells
    /// whether it got there, which a source that is too busy can prevent.
    pub fn catch_up(&mut self) -> Result<bool, TransferError> {
        let start = Instant::now();
        self.poll()?;
        self.is_idle = false;
        let (mut closest, mut closer_at) = ((u64::MAX, usize::MAX), start);
        while !(self.is_settled() && self.reached >= Some(start)) {
            self.step()?;
            let now = (self.lag_bytes(), self.shared.stale.len());
            let is_releasing = !self.lags() && self.shared.target.deadlines.has_held();
            if now.0 < closest.0 || now.1 < closest.1 || is_releasing {
                closer_at = Instant::now();
            } else if closer_at.elapsed() > PATIENCE {
                return Ok(false);
            }
            // Keys go stale for as long as the stream is behind, so only then does their number count.
            closest = (
                closest.0.min(now.0),
                if now.0 < closest.0 { now.1 } else { closest.1.min(now.1) },
            );
        }
        Ok(true)
    }

    pub fn lags(&self) -> bool {
        self.reached.is_none_or(|at| at.elapsed() > MAX_LAG)
    }

    /// Copies the stale keys as they are now, and returns their number. The streams cannot go on.
    pub fn abandon_streams(&mut self) -> Result<usize, TransferError> {
        let count = self.shared.stale.len();
        self.shared.target.give_up_places()?;
        while !self.shared.stale.is_empty() {
            self.meter.check_interruption()?;
            self.shards
                .iter_mut()
                .try_for_each(|it| it.install_until(u64::MAX, &mut self.shared))?;
            self.start_round()?;
        }
        self.copy_libraries().map(|()| count)
    }

    /// Makes any later run copy the keys that are written from here on, for when another writer is
    /// about to change the target.
    pub fn doubt_the_rest(&mut self) -> Result<(), TransferError> {
        for (shard, place) in self.shards.iter_mut().zip(&mut self.shared.target.record.places) {
            shard.place.doubt_until = u64::MAX;
            *place = shard.place;
        }
        self.shared.target.save_now()
    }

    /// Fails if keys may have gone to a primary that is not followed.
    pub fn check_layout(&mut self) -> Result<(), TransferError> {
        let source = self.shared.source;
        if source.is_cluster && Server::discover(source.url.clone())?.layout() != source.layout() {
            return Err(self.shared.start_over("the cluster has moved slots between its nodes"));
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), TransferError> {
        if self.is_idle {
            std::thread::park_timeout(POLL / 5);
        }
        let (mut is_busy, writes) = (false, self.shared.writes);
        for shard in &mut self.shards {
            is_busy |= shard.pump(&mut self.shared)?;
        }
        self.has_moved |= is_busy;
        self.meter.count_commands(self.shared.writes - writes);
        if self.polled_at.elapsed() >= POLL {
            self.poll()?;
            self.store_record()?;
        }
        while let Some((at, _)) = self.goals.pop_front_if(|(_, ends)| {
            self.shards.iter().zip(ends).all(|(shard, end)| shard.place.offset >= *end)
        }) {
            self.reached = Some(at);
        }
        self.copy_libraries()?;
        is_busy |= self.tend_deadlines()?;
        if Instant::now() >= self.next_round_at && self.shards.iter().all(|it| it.copies.is_empty())
        {
            is_busy |= self.start_round()?;
        }
        self.report()?;
        self.is_idle = !is_busy;
        Ok(())
    }

    fn poll(&mut self) -> Result<(), TransferError> {
        self.polled_at = Instant::now();
        let ends =
            self.shards.iter_mut().map(|it| it.link.repl_offset()).collect::<Result<_, _>>()?;
        self.goals.truncate(MAX_GOALS - 1);
        self.goals.push_back((self.polled_at, ends));
        Ok(())
    }

    /// Even an idle run must notice that another has taken over.
    fn store_record(&mut self) -> Result<(), TransferError> {
        let is_due = self.beat_at.elapsed() >= HEARTBEAT;
        if std::mem::take(&mut self.has_moved) && !is_due {
            self.shared.target.save_now()?;
        }
        if is_due {
            self.shared.target.beat()?;
            self.beat_at = Instant::now();
            self.shared.target.check_evictions()?;
            self.check_layout()?;
        }
        Ok(())
    }

    fn copy_libraries(&mut self) -> Result<(), TransferError> {
        let Shared { source, target, has_stale_libraries, .. } = &mut self.shared;
        if std::mem::take(has_stale_libraries) && target.options.filter.passes(Item::Library(&[])) {
            let mut codes = Vec::new();
            source.reader()?.read_libraries(&mut |item: Item| {
                codes.extend(if let Item::Library(code) = item {
                    Some(code.to_vec())
                } else {
                    None
                });
                Ok(())
            })?;
            target.set_libraries(&codes)?;
        }
        Ok(())
    }

    /// Tells whether it has done any work.
    fn tend_deadlines(&mut self) -> Result<bool, TransferError> {
        let (lags, Target { deadlines, server, .. }) = (self.lags(), &mut *self.shared.target);
        deadlines.hold(lags);
        if !deadlines.has_held() {
            if self.reached > Some(*self.released_at.get_or_insert_with(Instant::now)) {
                deadlines.trust_own_knowledge();
            }
            return Ok(false);
        }
        self.released_at = None;
        if !lags {
            deadlines.release_some(server)?;
        }
        Ok(!lags)
    }

    /// Reads some stale keys, if there are any. The source then gets a rest of three times as long.
    fn start_round(&mut self) -> Result<bool, TransferError> {
        let Shared { source, target, stale, .. } = &mut self.shared;
        if stale.is_empty() {
            return Ok(false);
        }
        let (start, mut by_shard) = (Instant::now(), vec![Vec::new(); self.shards.len()]);
        stale
            .pick(&mut target.server)?
            .into_iter()
            .for_each(|it| by_shard[source.primary_of(&it.name)].push(it));
        for (shard, members) in self.shards.iter_mut().zip(by_shard).filter(|it| !it.1.is_empty()) {
            shard.copies.extend(recopy::fetch(source, &mut shard.link, members)?);
        }
        self.next_round_at = Instant::now() + (3 * start.elapsed()).max(POLL / 5);
        Ok(true)
    }

    fn is_settled(&self) -> bool {
        let Shared { target, stale, has_stale_libraries, .. } = &self.shared;
        !self.lags() && stale.is_empty() && !target.deadlines.has_held() && !has_stale_libraries
    }

    fn lag_bytes(&self) -> u64 {
        let ends =
            self.goals.back().into_iter().flat_map(|(_, ends)| ends.iter().zip(&self.shards));
        ends.fold(0, |sum, (end, shard)| sum.saturating_add(end.saturating_sub(shard.place.offset)))
    }

    fn report(&mut self) -> Result<(), TransferError> {
        let has_released = self.released_at.is_some_and(|at| at.elapsed() > PATIENCE);
        // Under constant writes some key may always be waiting for its copy.
        self.is_in_step = !self.lags()
            && (self.is_in_step
                || self.is_settled()
                || has_released && self.shared.stale.len() < stale::KEYS_AT_ONCE);
        let lag = self.goals.front().map_or(Duration::ZERO, |(at, _)| at.elapsed());
        self.meter.note_lag(lag, self.lag_bytes(), self.shared.stale.len());
        self.meter.tick(if self.is_in_step { Phase::InStep } else { Phase::CatchingUp })
    }
}
