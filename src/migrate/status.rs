//! What a migration says while it runs, and at its end.

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanCount, HumanDuration};
use serde::Serialize;

use super::losses::Losses;
use super::verify::Verdict;
use crate::transfer::{Counts, TransferError, counted, timestamp};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Status(Status),
    Note { message: String },
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// For the source to make its snapshot.
    #[default]
    Waiting,
    Copying,
    CatchingUp,
    InStep,
    Verifying,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Status {
    phase: Phase,
    keys_read: u64,
    /// As the source counted them before the copy.
    keys_expected: Option<u64>,
    commands: u64,
    /// Keys while copying, and commands after that.
    per_second: u64,
    lag_ms: u64,
    lag_bytes: u64,
    keys_to_recopy: usize,
    eta_seconds: Option<u64>,
}

/// Counts, tells a listener now and then, and notices an interruption.
pub struct Meter<'a> {
    listener: &'a dyn Fn(&Event),
    pub is_interrupted: &'a AtomicBool,
    state: RefCell<Metered>,
}

struct Metered {
    now: Status,
    told: Status,
    told_at: Instant,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Finished,
    CutOver,
    /// The same command goes on from there.
    Stopped,
    /// Another run has the job now, or has finished it.
    TakenOver,
    DryRun,
}

#[derive(Default, Serialize)]
pub struct Migrated {
    pub outcome: Ending,
    pub source: String,
    pub target: String,
    /// What this run took from a snapshot or a scan.
    #[serde(flatten)]
    pub counts: Counts,
    /// The writes that this run took from the stream.
    pub commands: u64,
    /// Whether it went on from an earlier run's position.
    pub resumed: bool,
    /// What a cutover found, and repaired.
    pub verification: Option<Verdict>,
    pub paused_until_ms: Option<u64>,
    /// What cannot be carried.
    pub skipped: Losses,
    pub notes: Vec<String>,
}

impl<'a> Meter<'a> {
    pub fn new(listener: &'a dyn Fn(&Event), is_interrupted: &'a AtomicBool) -> Self {
        let (now, told) = Default::default();
        Self {
            listener,
            is_interrupted,
            state: Metered { now, told, told_at: Instant::now() }.into(),
        }
    }

    pub fn note(&self, message: impl fmt::Display) {
        (self.listener)(&Event::Note { message: message.to_string() });
    }

    pub fn count_keys(&self, read: u64, expected: Option<u64>) {
        let now = &mut self.state.borrow_mut().now;
        (now.keys_read, now.keys_expected) = (read, expected);
    }

    pub fn count_commands(&self, more: u64) {
        self.state.borrow_mut().now.commands += more;
    }

    pub fn commands(&self) -> u64 {
        self.state.borrow().now.commands
    }

    pub fn note_lag(&self, lag: Duration, bytes: u64, stale_keys: usize) {
        let now = &mut self.state.borrow_mut().now;
        (now.lag_ms, now.lag_bytes, now.keys_to_recopy) =
            (lag.as_millis() as u64, bytes, stale_keys);
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Relaxed)
    }

    pub fn check_interruption(&self) -> Result<(), TransferError> {
        if self.is_interrupted() {
            Err(TransferError::Refused("interrupted".into()))
        } else {
            Ok(())
        }
    }

    /// Tells the listener if the phase has changed, or a while has passed.
    pub fn tick(&self, phase: Phase) -> Result<(), TransferError> {
        let Metered { now, told, told_at } = &mut *self.state.borrow_mut();
        let seconds = told_at.elapsed().as_secs_f64();
        if phase != told.phase || seconds >= if phase == Phase::InStep { 5.0 } else { 1.0 } {
            let (done, gained, left) = if phase == Phase::Copying {
                let done = now.keys_read.saturating_sub(told.keys_read);
                (done, done, now.keys_expected.map(|all| all.saturating_sub(now.keys_read)))
            } else {
                let gained = told.lag_bytes.saturating_sub(now.lag_bytes);
                (now.commands - told.commands, gained, Some(now.lag_bytes))
            };
            let is_measured = phase == told.phase;
            now.phase = phase;
            now.per_second = if is_measured { (done as f64 / seconds) as u64 } else { 0 };
            let eta = |left: u64| (left as f64 * seconds / gained as f64).ceil() as u64;
            now.eta_seconds = left.filter(|_| is_measured && gained > 0).map(eta);
            (*told, *told_at) = (*now, Instant::now());
            (self.listener)(&Event::Status(*now));
        }
        self.check_interruption()
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(status) => writeln!(out, "{status}"),
            Self::Note { message } => writeln!(out, "{message}"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (rate, lag_ms) = (HumanCount(self.per_second), HumanCount(self.lag_ms));
        match self.phase {
            Phase::Waiting => return write!(out, "Waiting for the source's snapshot"),
            Phase::Verifying => return write!(out, "The source's writes are paused. Verifying"),
            Phase::Copying => {
                write!(out, "Copying: {}", HumanCount(self.keys_read))?;
                self.keys_expected
                    .iter()
                    .try_for_each(|all| write!(out, " of {}", HumanCount(*all)))?;
                write!(out, " keys, {rate} keys/s")?;
            }
            Phase::CatchingUp | Phase::InStep => {
                let phase = if self.phase == Phase::InStep { "In step" } else { "Catching up" };
                write!(
                    out,
                    "{phase}: {rate} commands/s, lag {lag_ms} ms ({})",
                    DecimalBytes(self.lag_bytes)
                )?;
                if self.keys_to_recopy > 0 {
                    write!(out, ", {} to copy again", counted(self.keys_to_recopy as u64, "key"))?;
                }
            }
        }
        match self.eta_seconds.filter(|_| self.phase != Phase::InStep) {
            Some(seconds) => {
                write!(out, ", ETA {:#}", HumanDuration(Duration::from_secs(seconds.min(1 << 32))))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Migrated {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { source, target, counts, .. } = self;
        let verb = if self.outcome == Ending::DryRun { "Would copy" } else { "Copied" };
        write!(out, "{verb} {counts}")?;
        if self.commands > 0 {
            write!(out, " and {}", counted(self.commands, "later write"))?;
        }
        let how = if self.resumed { ", going on from an earlier run" } else { "" };
        writeln!(out, " from {source} to {target}{how}.")?;
        let label = if self.outcome == Ending::DryRun { "Unsupported" } else { "Skipped" };
        self.skipped.lines().try_for_each(|item| writeln!(out, "{label}: {item}."))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
        self.verification.iter().try_for_each(|verdict| verdict.fmt(out))?;
        match (self.outcome, self.paused_until_ms) {
            (Ending::Stopped, _) => writeln!(
                out,
                "Stopped before the end, so do not use the target yet. The same command goes on from \
                 here. Without --follow, or with --cutover, it finishes."
            ),
            (Ending::TakenOver, _) => writeln!(
                out,
                "Another run has taken over or finished the job, and says when the target is ready. Do \
                 not start this one again. If there was no other, check the target with perdure verify."
            ),
            (_, Some(until_ms)) => writeln!(
                out,
                "Switch your clients to {target} now. The source's writes stay paused until {}. \
                 To call the switch off, send it CLIENT UNPAUSE.",
                timestamp(until_ms)
            ),
            _ => Ok(()),
        }
    }
}
