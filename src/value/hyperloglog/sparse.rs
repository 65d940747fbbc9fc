//! The sparse form: runs of equal registers.
//!
//! | Bits | Run |
//! |---|---|
//! | `00llllll` | `l + 1` zeros |
//! | `01llllll llllllll` | `l + 1` zeros |
//! | `1rrrrrll` | `l + 1` registers of rank `r + 1` |
//!
//! The same registers can be spelled in many ways. An edit splits and joins runs exactly where
//! Redis does, which is what keeps the bytes equal.

use std::ops::Range;

use super::estimate::Tally;
use super::{Corrupt, REGISTERS};

pub const MAX_RANK: u8 = 32;
const MAX_SHORT_ZEROS: usize = 64;
const MAX_RANKED_RUN: usize = 4;
/// How far an edit looks for runs to join, starting at the run before it.
const JOIN_STEPS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
}

impl Run {
    /// The run that `bytes` start with, and its size.
    #[inline]
    fn read(bytes: &[u8]) -> Option<(Self, usize)> {
        let (rank, extra, size) = match *bytes {
            [first @ 0x80..=0xff, ..] => ((first >> 2 & 31) + 1, usize::from(first & 3), 1),
            [first @ 0..0x40, ..] => (0, usize::from(first), 1),
            [first, second, ..] => (0, usize::from(first & 63) << 8 | usize::from(second), 2),
            _ => return None,
        };
        Some((Self { rank, len: extra + 1 }, size))
    }

    /// A run of no registers has no bytes.
    fn encode(self) -> impl Iterator<Item = u8> {
        let extra = self.len.saturating_sub(1);
        let (bytes, size) = match (self.rank, self.len) {
            (_, 0) => ([0, 0], 0),
            (0, ..=MAX_SHORT_ZEROS) => ([extra as u8, 0], 1),
            (0, _) => ((0x4000 | extra as u16).to_be_bytes(), 2),
            (rank, _) => ([0x80 | (rank - 1) << 2 | extra as u8, 0], 1),
        };
        bytes.into_iter().take(size)
    }
}

/// Each run, and where its bytes are.
fn runs(body: &[u8]) -> impl Iterator<Item = (Run, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (run, size) = Run::read(&body[at..])?;
        at += size;
        Some((run, at - size..at))
    })
}

pub fn empty() -> impl Iterator<Item = u8> {
    Run { rank: 0, len: REGISTERS }.encode()
}

/// Shows `visit` the rank and the registers of each run, as long as the runs are sound.
#[inline]
fn for_each_run(body: &[u8], mut visit: impl FnMut(u8, Range<usize>)) -> Result<(), Corrupt> {
    let (mut index, mut read_bytes) = (0, 0);
    for (run, place) in runs(body) {
        if index + run.len > REGISTERS {
            return Err(Corrupt);
        }
        visit(run.rank, index..index + run.len);
        (index, read_bytes) = (index + run.len, place.end);
    }
    if index == REGISTERS && read_bytes == body.len() { Ok(()) } else { Err(Corrupt) }
}

/// Raises each of `registers` to its value in `body`.
pub fn raise_all(body: &[u8], registers: &mut [u8; REGISTERS]) -> Result<(), Corrupt> {
    for_each_run(body, |rank, covered| {
        if rank > 0 {
            registers[covered].iter_mut().for_each(|it| *it = rank.max(*it));
        }
    })
}

pub fn tally(body: &[u8]) -> Result<Tally, Corrupt> {
    let mut tally = [0; _];
    for_each_run(body, |rank, covered| tally[usize::from(rank)] += covered.len() as u32)?;
    Ok(tally)
}

/// The runs as PFDEBUG DECODE shows them.
pub fn describe(body: &[u8]) -> String {
    let words = runs(body).map(|(Run { rank, len }, place)| match (rank, place.len()) {
        (0, 1) => format!("z:{len}"),
        (0, _) => format!("Z:{len}"),
        _ => format!("v:{rank},{len}"),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Splits one run around a raised register.
pub struct Edit {
    previous_run_at: usize,
    replaced: Range<usize>,
    pieces: [Run; 3],
}

/// `None` if the register is at `rank` or higher already.
pub fn plan_raise(body: &[u8], index: usize, rank: u8) -> Result<Option<Edit>, Corrupt> {
    let (mut before, mut previous_run_at) = (index, 0);
    for (run, place) in runs(body) {
        if before < run.len {
            let after = run.len - before - 1;
            let pieces =
                [Run { len: before, ..run }, Run { rank, len: 1 }, Run { len: after, ..run }];
            return Ok((run.rank < rank).then_some(Edit {
                previous_run_at,
                replaced: place,
                pieces,
            }));
        }
        before -= run.len;
        previous_run_at = place.start;
    }
    Err(Corrupt)
}

impl Edit {
    fn new_bytes(&self) -> impl Iterator<Item = u8> {
        self.pieces.into_iter().flat_map(Run::encode)
    }

    /// The bytes added, before any runs are joined.
    pub fn growth(&self) -> usize {
        self.new_bytes().count().saturating_sub(self.replaced.len())
    }

    /// Edits the body that starts at `body_at` in `bytes`.
    pub fn apply(&self, bytes: &mut Vec<u8>, body_at: usize) {
        bytes.splice(body_at + self.replaced.start..body_at + self.replaced.end, self.new_bytes());
        let mut at = body_at + self.previous_run_at;
        for _ in 0..JOIN_STEPS {
            let Some((run, size)) = Run::read(&bytes[at..]) else { break };
            match Run::read(&bytes[at + size..]) {
                Some((next, _))
                    if run.rank > 0
                        && next.rank == run.rank
                        && run.len + next.len <= MAX_RANKED_RUN =>
                {
                    bytes.splice(at..at + 2, Run { len: run.len + next.len, ..run }.encode());
                }
                _ => at += size,
            }
        }
    }
}
