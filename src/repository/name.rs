//! The start of every object's name: a *sequence* that orders objects, and the writer's mark.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::disk::DRAFT_PREFIX;
use crate::log::random_bytes;

pub const DIGITS: usize = 15;

/// Gives out one writer's names.
pub struct Namer {
    writer: Mutex<[u8; 6]>,
    last: AtomicU64,
}

impl Namer {
    /// Its names sort after `sequence`.
    pub fn after(sequence: u64) -> Self {
        Self { writer: random_bytes().into(), last: sequence.into() }
    }

    /// A new mark shows readers that the writer has been away from its source.
    pub fn change_mark(&self) {
        *self.writer.lock() = random_bytes();
    }

    /// The time keeps writers in step, and counting keeps the order when a clock goes back.
    pub fn next(&self, now_ms: u64) -> String {
        self.last.fetch_max(now_ms.saturating_sub(1), Relaxed);
        format!(
            "{:0DIGITS$}-{}",
            self.last.fetch_add(1, Relaxed) + 1,
            hex::encode(*self.writer.lock())
        )
    }
}

/// The writer's mark in the name of a base or a log object.
pub fn writer_of(name: &str) -> Option<&str> {
    name.split(['-', '.']).nth(1)
}

/// `None` for a name that is not one of ours, and for the two that are fixed.
pub fn sequence_of(name: &str) -> Option<u64> {
    let (digits, _) = name.strip_prefix(DRAFT_PREFIX).unwrap_or(name).split_once(['-', '.'])?;
    digits.parse().ok().filter(|_| digits.len() == DIGITS)
}
