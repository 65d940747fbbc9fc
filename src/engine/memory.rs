//! Keeps the data within `maxmemory`, and bounds what one request holds beside it.
//!
//! - Keys are evicted between commands, never inside a transaction or script, and logged as DELs.
//! - A replica holds whatever its primary does, so it neither evicts nor refuses.

use super::command::Action;
use super::{Access, Command, Engine, Error, Outcome, Session};

/// Bounds the pause when the limit is lowered. The rest is evicted in the background.
const KEYS_PER_STEP: usize = 1000;

/// How much more than all the data a reply, or the writes of a script, may take.
const MIN_TRANSIENT_BYTES: usize = 1 << 30;

/// Writes that move or mark data but add next to none, and so are allowed without free memory.
const ALLOWED_WHEN_FULL: &[&str] = &[
    "getex",
    "hgetex",
    "hpersist",
    "move",
    "persist",
    "rename",
    "renamenx",
    "smove",
    "swapdb",
    "xautoclaim",
    "xcfgset",
    "xclaim",
    "xgroup|setid",
    "xnack",
    "xreadgroup",
];

#[derive(Default)]
pub(super) struct Pressure {
    /// Memory is over the limit, and nothing can be evicted.
    pub is_full: bool,
    /// What was in use after the last step, if that left more to evict.
    unfinished_bytes: Option<usize>,
}

impl Error {
    pub const OUT_OF_MEMORY: Self =
        Self::new("OOM command not allowed when used memory > 'maxmemory'.");
}

impl Command {
    /// Whether it is refused while memory is full.
    pub(super) fn needs_memory(&self) -> bool {
        self.access == Access::Write && !ALLOWED_WHEN_FULL.contains(&self.name)
    }
}

impl Engine {
    /// Evicts what is over the limit, and returns how many keys that was.
    #[inline]
    pub(super) fn make_room(&mut self) -> usize {
        let limit = self.config.memory;
        self.keyspace.set_memory_limit(limit);
        if limit.max_bytes == 0
            || self.journal.is_replica()
            || self.keyspace.used_bytes() <= limit.max_bytes
        {
            self.pressure = Pressure::default();
            return 0;
        }
        self.evict_down_to(limit.max_bytes)
    }

    #[inline]
    pub(super) fn check_memory(&self, command: &Command, session: &Session) -> Outcome {
        let needs_memory = || match (&session.transaction, command.action) {
            (Some(transaction), Action::Exec) => transaction.access == Access::Write,
            _ => command.needs_memory(),
        };
        if self.pressure.is_full && needs_memory() { Err(Error::OUT_OF_MEMORY) } else { Ok(()) }
    }

    /// It grows with the data, so that only a request which repeats itself can reach it.
    #[inline]
    pub(super) fn max_transient_bytes(&self) -> usize {
        let two_strings = self.config.proto_max_bulk_len.saturating_mul(2);
        two_strings.max(MIN_TRANSIENT_BYTES).saturating_add(self.stats.peak_bytes)
    }

    #[cold]
    pub(super) fn reply_overflow(&self, has_changed_data: bool) -> Error {
        let subject = if has_changed_data { "the command has run, but its" } else { "the" };
        Error::formatted(format_args!(
            "ERR {subject} reply does not fit in memory (the limit is {} MB); ask for less at a time",
            self.max_transient_bytes() >> 20
        ))
    }

    #[inline(never)]
    fn evict_down_to(&mut self, max_bytes: usize) -> usize {
        // Other clients are answered in the middle of a busy script.
        if self.stats.is_in_command {
            return 0;
        }
        let mut evicted = 0;
        // Each step frees at least what was added since the last, so writers cannot outrun it.
        let ceiling_bytes = self.pressure.unfinished_bytes.unwrap_or(usize::MAX);
        self.pressure = Pressure::default();
        self.stats.note_memory(self.keyspace.used_bytes());
        loop {
            if !self.may_delete_unasked() || !self.keyspace.evict() {
                self.pressure.is_full = true;
                break;
            }
            evicted += 1;
            let used_bytes = self.keyspace.used_bytes();
            if used_bytes <= max_bytes {
                break;
            }
            if evicted >= KEYS_PER_STEP && used_bytes <= ceiling_bytes {
                self.pressure.unfinished_bytes = Some(used_bytes);
                break;
            }
        }
        self.journal_expiry();
        self.end_unit(false);
        self.finish_chore("eviction-cycle");
        self.serve_blocked();
        evicted
    }

    pub(super) fn may_delete_unasked(&self) -> bool {
        !matches!(self.admission, super::Admission::Loading)
            && self.admission.check(Access::Delete).is_ok()
            && !self.pauses_writes()
    }
}
