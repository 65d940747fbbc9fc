//! The newest bytes of the replication stream, so that replicas which keep up need not read the disk.
//!
//! All replicas share one buffer of a fixed size, which exists only while there is a replica.

use std::collections::VecDeque;

use super::{HistoryId, Log, Position};

const CAPACITY_BYTES: usize = if cfg!(test) { 1 << 10 } else { 4 << 20 };

#[derive(Default)]
pub struct Recent {
    readers: usize,
    start: Option<Position>,
    bytes: VecDeque<u8>,
}

impl Recent {
    pub fn push(&mut self, at: Position, payload: &[u8]) {
        if self.readers == 0 {
            return;
        }
        let end = |start: Position| Position {
            repl_offset: start.repl_offset + self.bytes.len() as u64,
            ..start
        };
        if self.start.map(end) != Some(at) {
            self.bytes.clear();
        }
        let kept = &payload[payload.len().saturating_sub(CAPACITY_BYTES)..];
        self.bytes.drain(..(self.bytes.len() + kept.len()).saturating_sub(CAPACITY_BYTES));
        self.bytes.extend(kept);
        self.start = Some(Position {
            repl_offset: at.repl_offset + payload.len() as u64 - self.bytes.len() as u64,
            ..at
        });
    }
}

impl Log {
    pub fn add_recent_reader(&self) {
        self.recent.lock().readers += 1;
    }

    pub fn remove_recent_reader(&self) {
        let mut recent = self.recent.lock();
        recent.readers -= 1;
        if recent.readers == 0 {
            *recent = Recent::default();
        }
    }

    /// Appends this part of a history's stream to `out`, and returns whether it was there.
    pub fn read_recent(
        &self,
        history: HistoryId,
        range: std::ops::Range<u64>,
        out: &mut Vec<u8>,
    ) -> bool {
        let recent = self.recent.lock();
        let start = recent
            .start
            .filter(|start| start.history == history && start.repl_offset <= range.start);
        let Some(start) =
            start.filter(|start| range.end - start.repl_offset <= recent.bytes.len() as u64)
        else {
            return false;
        };
        let [from, to] =
            [range.start, range.end].map(|offset| (offset - start.repl_offset) as usize);
        let (front, back) = recent.bytes.as_slices();
        out.extend_from_slice(&front[from.min(front.len())..to.min(front.len())]);
        out.extend_from_slice(
            &back[from.saturating_sub(front.len())..to.saturating_sub(front.len())],
        );
        true
    }
}
