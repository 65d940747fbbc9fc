//! CLIENT PAUSE. While it lasts nothing is deleted for time or memory, so the data stands still.

use std::time::Duration;

use super::{Clients, State};
use crate::engine::command::Action;
use crate::engine::{Command, Engine, Session};

/// When each kind of pause ends. Pausing everything pauses writes too.
#[derive(Default)]
pub(super) struct Pause {
    writes_end_ms: u64,
    all_end_ms: u64,
    /// The time as it was last known. An earlier one means that the clock was set back.
    seen_ms: u64,
}

impl Pause {
    /// Keeps a clock that is set back from lengthening a pause, or bringing back one that is over.
    pub fn follow_clock(&mut self, now_ms: u64) {
        let step_back_ms = std::mem::replace(&mut self.seen_ms, now_ms).saturating_sub(now_ms);
        self.writes_end_ms = self.writes_end_ms.saturating_sub(step_back_ms);
        self.all_end_ms = self.all_end_ms.saturating_sub(step_back_ms);
    }
}

impl Clients {
    /// A pause in force is never shortened or weakened.
    pub fn pause(&mut self, now_ms: u64, length: Duration, only_writes: bool) {
        self.pause.follow_clock(now_ms);
        let end_ms = now_ms + length.as_millis() as u64;
        self.pause.writes_end_ms = self.pause.writes_end_ms.max(end_ms);
        if !only_writes {
            self.pause.all_end_ms = self.pause.all_end_ms.max(end_ms);
        }
    }

    pub fn unpause(&mut self) {
        self.pause = Pause::default();
        self.iter().filter(|it| it.state == State::Paused).for_each(|it| it.bell.ring());
    }

    #[inline]
    pub fn is_paused(&self, now_ms: u64) -> bool {
        now_ms < self.pause.writes_end_ms
    }
}

impl Engine {
    /// Whether CLIENT PAUSE holds writes back.
    #[inline]
    pub fn pauses_writes(&self) -> bool {
        self.clients.is_paused(self.keyspace.now_ms())
    }

    /// For how much longer a pause holds this command back.
    #[cold]
    pub(in crate::engine) fn held_for(
        &self,
        command: &Command,
        session: &Session,
    ) -> Option<Duration> {
        let adds_to_stream = match (&session.transaction, command.action) {
            (Some(transaction), Action::Exec) => transaction.adds_to_stream,
            _ => command.adds_to_stream(),
        };
        let Pause { writes_end_ms, all_end_ms, seen_ms } = self.clients.pause;
        let end_ms = if adds_to_stream { writes_end_ms } else { all_end_ms };
        let left_ms = end_ms.saturating_sub(self.keyspace.now_ms().max(seen_ms));
        // A replica that is catching up is what a pause usually waits for.
        let is_exempt = matches!(command.name, "replconf" | "psync" | "sync");
        (left_ms > 0 && !is_exempt && self.clients.get(session.id).is_some())
            .then(|| Duration::from_millis(left_ms))
    }
}
