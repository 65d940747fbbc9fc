//! What the engine counts and times.
//!
//! A client's command costs one read of the cycle counter: its end is the next one's start.

mod histogram;
mod report;
mod slow;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use histogram::Histogram;
pub use slow::{SlowLog, Spikes};

use super::command::Action;
use super::{Args, Command, Engine, Session};

/// Scripts can make up error codes without end.
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_BYTES: usize = 32;
/// The rate of commands is taken over at least this long.
const RATE_WINDOW_MS: u64 = 1000;

static CLOCK: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);

/// Measures the cycle counter's speed, which the first command would otherwise wait for.
pub fn calibrate_clock() {
    LazyLock::force(&CLOCK);
}

#[derive(Default)]
pub struct Stats {
    pub(super) commands: u64,
    pub(super) error_replies: u64,
    /// By `Command::id`, as far as commands have been seen.
    by_command: Vec<Option<Box<CommandStats>>>,
    by_error: BTreeMap<String, u64>,
    pub(super) slowlog: SlowLog,
    pub(super) spikes: Spikes,
    pub(super) peak_bytes: usize,
    commands_per_second: u64,
    /// The time, and the count of commands, at the start of the rate's window.
    window: (u64, u64),
    /// The last reading of the cycle counter.
    lap: u64,
    /// The reading at which the running batch of a client began.
    batch_start: Option<u64>,
    /// For how long clients' batches have held the engine.
    locked_ns: u64,
    /// A command is running, so that any other is part of it.
    pub(super) is_in_command: bool,
}

pub struct CommandStats {
    pub name: &'static str,
    calls: u64,
    total_ns: u64,
    rejected: u64,
    failed: u64,
    pub durations: Histogram,
}

pub(super) struct Timer {
    start: u64,
    is_nested: bool,
}

impl Stats {
    #[inline]
    pub(super) fn start_batch(&mut self) {
        self.batch_start = Some(CLOCK.raw());
    }

    /// Keeps what has happened since the last command out of the next one's time.
    #[inline]
    pub(super) fn restart_timer(&mut self) {
        self.lap = CLOCK.raw();
    }

    #[inline]
    pub(super) fn start_command(&mut self) -> Timer {
        self.commands += 1;
        let is_nested = std::mem::replace(&mut self.is_in_command, true);
        Timer { start: if is_nested { CLOCK.raw() } else { self.lap }, is_nested }
    }

    /// A blocked command runs again when it is woken, and is still one call.
    pub(super) fn discount(&mut self, command: &Command) {
        self.commands -= 1;
        self.of(command).calls -= 1;
    }

    #[cold]
    pub(super) fn note_refusal(&mut self, command: Option<&Command>, error: &[u8]) {
        command.into_iter().for_each(|command| self.of(command).rejected += 1);
        self.note_error(error);
    }

    #[cold]
    pub(super) fn note_failure(&mut self, command: &Command, error: &[u8]) {
        self.of(command).failed += 1;
        self.note_error(error);
    }

    /// Takes back an error that is about to be counted a second time, as a script's own.
    pub(super) fn forget_error(&mut self, error: &[u8]) {
        self.error_replies = self.error_replies.saturating_sub(1);
        if let Some(count) = self.by_error.get_mut(error_code(error)) {
            *count = count.saturating_sub(1);
        }
    }

    #[inline]
    pub(super) fn note_memory(&mut self, used_bytes: usize) {
        self.peak_bytes = self.peak_bytes.max(used_bytes);
    }

    pub(super) fn note_time(&mut self, now_ms: u64) {
        let elapsed_ms = now_ms.abs_diff(self.window.0);
        if elapsed_ms >= RATE_WINDOW_MS {
            let commands = self.commands.saturating_sub(self.window.1);
            self.commands_per_second = commands * 1000 / elapsed_ms;
            self.window = (now_ms, self.commands);
        }
    }

    pub(super) fn reset(&mut self) {
        (self.commands, self.error_replies, self.commands_per_second) = (0, 0, 0);
        (self.peak_bytes, self.window.1, self.locked_ns) = (0, 0, 0);
        self.by_command.clear();
        self.by_error.clear();
    }

    pub(super) fn by_command(&self) -> impl Iterator<Item = &CommandStats> {
        self.by_command.iter().flatten().map(Box::as_ref)
    }

    fn note_error(&mut self, error: &[u8]) {
        self.error_replies += 1;
        let code = error_code(error);
        if let Some(count) = self.by_error.get_mut(code) {
            *count += 1;
        } else if self.by_error.len() < MAX_ERROR_CODES {
            self.by_error.insert(code.into(), 1);
        }
    }

    #[inline(always)]
    fn of(&mut self, command: &Command) -> &mut CommandStats {
        if self.by_command.len() <= command.id {
            self.make_room_for(command);
        }
        self.by_command[command.id].get_or_insert_with(|| CommandStats::new(command.name))
    }

    #[cold]
    fn make_room_for(&mut self, command: &Command) {
        self.by_command.resize_with(command.id + 1, || None);
    }
}

impl CommandStats {
    #[cold]
    fn new(name: &'static str) -> Box<Self> {
        let durations = Histogram::default();
        Box::new(Self { name, calls: 0, total_ns: 0, rejected: 0, failed: 0, durations })
    }
}

impl Engine {
    /// Its owner is about to let go of the engine, having taken what a batch journaled.
    #[inline]
    pub fn note_release(&mut self) {
        if let Some(start) = self.stats.batch_start.take() {
            self.stats.locked_ns += CLOCK.delta_as_nanos(start, CLOCK.raw());
        }
    }

    #[inline]
    pub(super) fn finish_command(
        &mut self,
        timer: Timer,
        command: &Command,
        args: Args,
        session: &Session,
    ) {
        let (clock, settings) = (&*CLOCK, &self.config.monitoring);
        (self.stats.lap, self.stats.is_in_command) = (clock.raw(), timer.is_nested);
        let duration_ns = clock.delta_as_nanos(timer.start, self.stats.lap);
        let stats = self.stats.of(command);
        stats.calls += 1;
        stats.total_ns += duration_ns;
        if settings.tracks_latency {
            stats.durations.add(duration_ns);
        }
        let duration_us = duration_ns / 1000;
        // A negative threshold is out of reach as an unsigned number.
        if duration_us >= settings.slowlog_threshold_us.cast_unsigned()
            && !matches!(command.action, Action::Exec)
        {
            self.log_slow_command(command, args, session, duration_us);
        }
        if duration_us >= 1000 {
            self.note_spike("command", duration_us / 1000);
        }
    }

    /// Gives the latency monitor the time since the last command, or since the timer's restart.
    pub(super) fn finish_chore(&mut self, event: &'static str) {
        let start = self.stats.lap;
        self.stats.restart_timer();
        self.note_spike(event, CLOCK.delta_as_nanos(start, self.stats.lap) / 1_000_000);
    }
}

fn error_code(error: &[u8]) -> &str {
    let word = error.split(|&byte| byte == b' ').next().unwrap_or_default();
    let is_code = (1..=MAX_ERROR_CODE_BYTES).contains(&word.len())
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
    str::from_utf8(word).ok().filter(|_| is_code).unwrap_or("ERR")
}
