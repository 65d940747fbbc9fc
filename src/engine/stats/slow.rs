//! What SLOWLOG and LATENCY remember.

use std::collections::{BTreeMap, VecDeque};

use crate::config::Monitoring;
use crate::engine::{Args, Command, Engine, Session};

const SAMPLES_PER_EVENT: usize = 160;

#[derive(Default)]
pub struct SlowLog {
    /// Newest first.
    pub entries: VecDeque<SlowCommand>,
    next_id: u64,
}

pub struct SlowCommand {
    pub id: u64,
    pub time_seconds: u64,
    pub duration_us: u64,
    pub args: Vec<Vec<u8>>,
    pub client_address: String,
    pub client_name: Box<[u8]>,
}

pub type Spikes = BTreeMap<&'static str, SpikeHistory>;

#[derive(Default)]
pub struct SpikeHistory {
    /// Unix seconds, and the worst milliseconds within each. Oldest first.
    pub samples: VecDeque<(u64, u64)>,
    pub worst_ms: u64,
}

impl Engine {
    #[cold]
    pub(super) fn log_slow_command(
        &mut self,
        command: &Command,
        args: Args,
        session: &Session,
        duration_us: u64,
    ) {
        let (log, settings) = (&mut self.stats.slowlog, &self.config.monitoring);
        log.entries.push_front(SlowCommand {
            id: log.next_id,
            time_seconds: self.keyspace.now_ms() / 1000,
            duration_us,
            args: abridged(&command.redacted(args), settings),
            client_address: self
                .clients
                .get(session.id)
                .map(|record| record.endpoints.peer.clone())
                .unwrap_or_default(),
            client_name: session.name.clone().unwrap_or_default(),
        });
        log.next_id += 1;
        log.entries.truncate(settings.slowlog_max_len);
    }

    #[inline]
    pub(super) fn note_spike(&mut self, event: &'static str, duration_ms: u64) {
        if !(1..=duration_ms).contains(&self.config.monitoring.latency_threshold_ms) {
            return;
        }
        let (history, second) =
            (self.stats.spikes.entry(event).or_default(), self.keyspace.now_ms() / 1000);
        history.worst_ms = history.worst_ms.max(duration_ms);
        match history.samples.back_mut() {
            Some((same, worst_ms)) if *same == second => *worst_ms = duration_ms.max(*worst_ms),
            _ => history.samples.push_back((second, duration_ms)),
        }
        if history.samples.len() > SAMPLES_PER_EVENT {
            history.samples.pop_front();
        }
    }
}

fn abridged(args: Args, settings: &Monitoring) -> Vec<Vec<u8>> {
    let shorten = |arg: &&[u8]| match arg.split_at_checked(settings.slowlog_max_arg_bytes) {
        Some((head, rest @ [_, ..])) => {
            [head, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    };
    if args.len() <= settings.slowlog_max_args {
        return args.iter().map(shorten).collect();
    }
    let (shown, rest) = args.split_at(settings.slowlog_max_args - 1);
    let note = format!("... ({} more arguments)", rest.len());
    shown.iter().map(shorten).chain([note.into_bytes()]).collect()
}
