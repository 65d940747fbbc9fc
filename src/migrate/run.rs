//! The course of a migration: claim the target, copy or resume, follow, and finish.

use std::time::{Duration, Instant};

use ahash::AHashSet;

use super::claim::Found;
use super::copy::{Copier, next_piece};
use super::record::RECORD_KEY;
use super::status::{Ending, Migrated, Phase};
use super::stream::{Feed, Follower, News, Piece};
use super::target::{OWN_KEYS_LOST, Target, count_evicted_keys, upheavals};
use super::{Existing, Job};
use crate::log::{HistoryId, Position};
use crate::transfer::client::Response;
use crate::transfer::{Link, LiveServer, Server, ServerUrl, TransferError, counted, key_counts};

/// For all feeds together.
const SPOOL_MEMORY_BYTES: usize = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// A run that does not follow gives up after failing for this long, or after this many copies.
const MAX_OUTAGE: Duration = Duration::from_secs(60);
const MAX_COPIES: u32 = 5;

/// What outlasts a lost connection.
#[derive(Default)]
pub struct Run {
    pub done: Migrated,
    /// The commands that the target has refused, in lower case. Their keys are copied instead.
    refused: AHashSet<Vec<u8>>,
    pub copies: u32,
    /// How many keys the target had evicted when this run first reached it.
    pub evicted_keys: Option<u64>,
    /// The target's, when it was last known to have this run's record.
    pub upheavals: Vec<String>,
    /// Whether the latest try has reached both servers.
    has_connected: bool,
}

/// How the source's primaries answer a request for their streams.
enum Streams {
    Continued(Vec<(Feed, HistoryId)>),
    Started(Vec<(Feed, Position)>),
    Forbidden(String),
}

impl Job<'_> {
    /// Tries again for as long as that may help.
    pub fn run(&self, run: &mut Run) -> Result<(), TransferError> {
        let (mut pause, mut worked_at, mut last_told) =
            (FIRST_PAUSE, Instant::now(), String::new());
        loop {
            let (start, refused) = (Instant::now(), run.refused.len());
            let Err(error) = self.attempt(run) else { return Ok(()) };
            if self.meter.is_interrupted() && run.done.outcome != Ending::CutOver {
                run.done.outcome = Ending::Stopped;
                return Ok(());
            }
            if matches!(error, TransferError::Overtaken(_)) {
                return self.give_way(error, run);
            }
            if std::mem::take(&mut run.has_connected) {
                (worked_at, last_told) = (Instant::now(), String::new());
                pause = if start.elapsed() > MAX_PAUSE { FIRST_PAUSE } else { pause };
            }
            let has_patience = self.options.follows
                || (worked_at.elapsed() < MAX_OUTAGE && run.copies < MAX_COPIES);
            let may_pass = matches!(error, TransferError::Lost(_)) || run.refused.len() > refused;
            // A pipe or a past moment can be read only once.
            if !(may_pass
                && has_patience
                && self.has_claimed.get()
                && self.source.server().is_some())
            {
                return Err(error);
            }
            if std::mem::replace(&mut last_told, error.to_string()) != last_told {
                self.meter.note(format_args!("Trying again: {}.", last_told.trim_end_matches('.')));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    /// A follower is meant to be taken over. If that were a failure, a supervisor would start it
    /// again, on a target that may have clients by then.
    fn give_way(&self, error: TransferError, run: &mut Run) -> Result<(), TransferError> {
        if self.has_target_lost_data(run)? {
            return Err(TransferError::Refused(format!(
                "{} was emptied, has restarted or has evicted keys, and no longer has the record of this \
                 migration. Check it with perdure verify.",
                self.target
            )));
        }
        if !self.options.follows || self.options.cutover.is_some() {
            return Err(error);
        }
        run.done.outcome = Ending::TakenOver;
        Ok(())
    }

    /// A run that finishes removes the record, but so does a target that is emptied, restarts
    /// without its data or evicts keys.
    fn has_target_lost_data(&self, run: &Run) -> Result<bool, TransferError> {
        let mut link = Link::connect(self.target)?;
        if link.call(&[b"GET", RECORD_KEY])? != Response::Null {
            return Ok(false);
        }
        let had_keys = run.done.counts.keys > 0 || run.done.resumed;
        Ok(Some(count_evicted_keys(&mut link)?) > run.evicted_keys
            || upheavals(&mut link)? != run.upheavals
            || (had_keys && key_counts(&mut link)?.is_empty()))
    }

    /// Whatever has ended the run, its user must learn that the target may have lost its own keys.
    pub fn with_evictions(&self, error: TransferError, run: &Run) -> TransferError {
        let text = error.to_string();
        if !self.has_claimed.get() || !self.options.spares_keys() || text.contains(OWN_KEYS_LOST) {
            return error;
        }
        let now = Link::connect(self.target).and_then(|mut link| count_evicted_keys(&mut link));
        match now.ok().zip(run.evicted_keys) {
            Some((now, before)) if now > before => TransferError::Refused(format!(
                "{}. During this run, {} has evicted {}. {OWN_KEYS_LOST}",
                text.trim_end_matches('.'),
                self.target,
                counted(now - before, "key")
            )),
            _ => error,
        }
    }

    fn attempt(&self, run: &mut Run) -> Result<(), TransferError> {
        let source = match self.source.server() {
            // A cluster's primaries may be others by now.
            Some(known) if self.has_claimed.get() => {
                Some(known.rediscover().map_err(|it| TransferError::Lost(it.to_string()))?)
            }
            known => known.cloned(),
        };
        let (mut server, found) = self.inspect(source.as_ref())?;
        if !self.has_claimed.get() {
            run.evicted_keys = Some(count_evicted_keys(server.reader(0)?)?);
            self.check_rights(&mut run.done)?;
            self.warn(&mut server, &mut run.done)?;
        }
        run.upheavals = upheavals(server.reader(0)?)?;
        run.has_connected = true;
        let Some(source) = &source else { return self.copy_once(server, found, run) };
        if !matches!(found, Found::ThisJob) {
            if source.staleness().is_some() && !self.options.needs_stream() {
                // Such a replica refuses PSYNC, and may be all that is left of its primary.
                return self.copy_once(server, found, run);
            }
            // Nothing is changed before the source has agreed.
            return match self.ask_for_streams(source, &[])? {
                Streams::Forbidden(reply) => self.scan(server, found, &reply, run),
                streams => self.stream(source, streams, self.claim(server, &found)?, false, run),
            };
        }
        let target = self.claim(server, &found)?;
        let places = target.record.places.iter().map(|place| place.position());
        let fits =
            target.record.layout == source.layout() && places.len() == source.primaries.len();
        match self.ask_for_streams(source, &places.filter(|_| fits).collect::<Vec<_>>())? {
            Streams::Forbidden(reply) if fits => Err(TransferError::Refused(format!(
                "{source} no longer allows PSYNC ({reply}). Allow it again, so that the copy can go on."
            ))),
            Streams::Forbidden(reply) => {
                self.scan(LiveServer::connect(self.target)?, found, &reply, run)
            }
            streams => self.stream(source, streams, target, true, run),
        }
    }

    fn ask_for_streams(
        &self,
        source: &Server,
        positions: &[Position],
    ) -> Result<Streams, TransferError> {
        let memory_bytes = SPOOL_MEMORY_BYTES / source.primaries.len();
        let start = |(index, url)| Feed::start(url, positions.get(index).copied(), memory_bytes);
        let feeds: Vec<_> = source.primaries.iter().enumerate().map(start).collect();
        let (mut continued, mut started) = (Vec::new(), Vec::new());
        for feed in feeds {
            match next_piece(&feed, self.meter, Phase::Waiting)? {
                Piece::News(News::Forbidden(reply)) => return Ok(Streams::Forbidden(reply)),
                Piece::News(News::Starts(position)) => started.push((feed, position)),
                Piece::News(News::Continues(history)) => continued.push((feed, history)),
                _ => unreachable!("a feed first says how it starts"),
            }
        }
        match (continued.is_empty(), started.is_empty()) {
            (true, _) => Ok(Streams::Started(started)),
            (_, true) => Ok(Streams::Continued(continued)),
            _ => {
                drop((continued, started));
                self.ask_for_streams(source, &[])
            }
        }
    }

    fn stream(
        &self,
        source: &Server,
        streams: Streams,
        mut target: Target,
        is_again: bool,
        run: &mut Run,
    ) -> Result<(), TransferError> {
        target.is_followed = true;
        target.deadlines.hold(true);
        let (feeds, is_resumed) = match streams {
            Streams::Started(started) => {
                (self.copy_snapshots(source, started, &mut target, is_again, run)?, false)
            }
            Streams::Continued(continued) => {
                let mut is_astray = false;
                for (place, (_, history)) in target.record.places.iter_mut().zip(&continued) {
                    let has_branched =
                        std::mem::replace(&mut place.history, history.0) != history.0;
                    is_astray |= has_branched && place.doubt_until > place.offset;
                }
                if is_astray {
                    target.give_up_places()?;
                    let reason = "the source may have lost writes that the target has";
                    return Err(TransferError::Lost(reason.into()));
                }
                (continued.into_iter().map(|(feed, _)| feed).collect(), true)
            }
            Streams::Forbidden(_) => unreachable!("the caller scans instead"),
        };
        if is_resumed {
            run.done.resumed |= run.copies == 0;
            self.meter.note("Going on from the position that the target has.");
        }
        let mut follower = Follower::new(source, feeds, &mut target, &run.refused, self.meter)?;
        if is_resumed {
            follower.resume()?;
        }
        let outcome = match self.options.cutover {
            Some(length) => self.cut_over(source, &mut follower, length, &mut run.done),
            None if self.options.follows => Err(follower.follow()),
            None => self.conclude(&mut follower, &mut run.done),
        };
        drop(follower);
        if let Some(upheavals) = target.upheavals.take() {
            run.upheavals = upheavals;
        }
        run.refused.extend(target.server.refused_command.take());
        if outcome.is_ok() || self.meter.is_interrupted() {
            target.losses.tell(&mut run.done);
        }
        outcome
    }

    fn copy_snapshots(
        &self,
        source: &Server,
        started: Vec<(Feed, Position)>,
        target: &mut Target,
        is_again: bool,
        run: &mut Run,
    ) -> Result<Vec<Feed>, TransferError> {
        let keys = count_keys(source)?;
        if is_again {
            self.check_restarts(source, &started, target, run)?;
            let reason = match target.record.places.is_empty() {
                true => "The target has no position to go on from",
                false => "The source no longer has the target's position",
            };
            self.note_recopy(reason, run);
        }
        run.copies += 1;
        let (mut copier, mut places) =
            (Copier::begin(target, self.meter, Some(keys), source.now_ms())?, Vec::new());
        for ((feed, position), url) in started.iter().zip(&source.primaries) {
            places.push(copier.copy_snapshot(feed, *position, &url.to_string())?);
        }
        (run.done.counts, run.done.resumed) = (copier.finish()?, false);
        (target.record.places, target.record.layout) = (places, source.layout());
        target.save_now()?;
        Ok(started.into_iter().map(|(feed, _)| feed).collect())
    }

    /// Fails if a primary has come back without its data, of which the target may have the last copy.
    fn check_restarts(
        &self,
        source: &Server,
        started: &[(Feed, Position)],
        target: &mut Target,
        run: &Run,
    ) -> Result<(), TransferError> {
        let places = &target.record.places;
        let is_known = |start: Position| places.iter().any(|it| it.history == start.history.0);
        let restarted: Vec<_> = (0..started.len()).filter(|&it| !is_known(started[it].1)).collect();
        if places.is_empty() || restarted.is_empty() {
            return Ok(());
        }
        let may_shrink =
            self.options.existing == Existing::Replace && !run.done.resumed && run.copies == 0;
        let own_keys = target.count_own_keys(source)?;
        for index in restarted {
            let url = &source.primaries[index];
            let keys = count_keys_of(url)?;
            if keys.saturating_mul(10) < own_keys[index] && (keys == 0 || !may_shrink) {
                return Err(TransferError::Refused(format!(
                    "{url} has come back with only {}, so the target keeps the {} that it has \
                     from there. If that is right, {}.",
                    counted(keys, "key"),
                    counted(own_keys[index], "key"),
                    self.options.way_to_start_anew()
                )));
            }
        }
        Ok(())
    }

    pub fn note_recopy(&self, reason: &str, run: &mut Run) {
        let note =
            format!("{reason}, so the keys of this migration are deleted there and copied again.");
        self.meter.note(&note);
        if !run.done.notes.contains(&note) {
            run.done.notes.push(note);
        }
    }

    /// Ends a copy at a moment that is as late as it can be.
    fn conclude(&self, follower: &mut Follower, done: &mut Migrated) -> Result<(), TransferError> {
        let has_caught_up = follower.catch_up()? && follower.catch_up()?;
        follower.check_layout()?;
        if !has_caught_up {
            let keys = counted(follower.abandon_streams()? as u64, "key");
            done.notes.push(format!(
                "The source was too busy for the copy to end at one moment: it lacks the latest writes, \
                 and {keys} came later than the rest. Use --cutover for an exact copy."
));
        }
        follower.target().finish()
    }
}

pub fn count_keys(source: &Server) -> Result<u64, TransferError> {
    source.primaries.iter().try_fold(0u64, |sum, url| Ok(sum.saturating_add(count_keys_of(url)?)))
}

fn count_keys_of(url: &ServerUrl) -> Result<u64, TransferError> {
    Ok(key_counts(&mut Link::connect(url)?)?.iter().fold(0, |sum, it| sum.saturating_add(it.1)))
}
