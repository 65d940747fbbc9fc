//! Tells a difference from a write that one side has had and the other is about to get.
//!
//! A suspect is cleared when both sides are the same, or one has come to what the other was. It is
//! a finding once it has stood still for the allowed lag, or has changed for several times that.

use std::time::{Duration, Instant};

use super::findings::{Finding, Findings, Name, Status, encode};
use super::fingerprint::{Fingerprint, hash};
use super::side::Side;
use super::{Options, difference};
use crate::transfer::TransferError;

const MAX_SUSPECTS: usize = 20_000;
const MAX_SUSPECT_BYTES: usize = 16 << 20;
/// How many times the lag a key may keep changing.
const PATIENCE_IN_LAGS: u32 = 5;
const ROUNDS_PER_LAG: u32 = 10;
/// Clocks that are further apart are not both right.
pub const MAX_SKEW_MS: u64 = 2_000;

type Prints = [Option<Fingerprint>; 2];

pub struct Rechecker<'s, 'a> {
    sides: &'s mut [Side<'a>; 2],
    options: &'s Options,
    lag: Duration,
    /// Every fingerprint that it is given was taken before this.
    started: Instant,
    suspects: Vec<Suspect>,
    suspect_bytes: usize,
    findings: Findings,
    buffer: Vec<u8>,
}

struct Suspect {
    name: Name,
    prints: Prints,
    /// Hashes of the fingerprints that each side has had before.
    earlier: [Vec<u64>; 2],
    arrived: Instant,
    still_since: Instant,
    /// What it was found as, if it has been fixed since.
    before_fix: Option<Box<Prints>>,
    bytes: usize,
}

impl<'s, 'a> Rechecker<'s, 'a> {
    pub fn new(sides: &'s mut [Side<'a>; 2], options: &'s Options) -> Self {
        Self {
            lag: if sides.iter().any(Side::is_live) { options.lag } else { Duration::ZERO },
            sides,
            options,
            started: Instant::now(),
            suspects: Vec::new(),
            suspect_bytes: 0,
            findings: Findings::default(),
            buffer: Vec::new(),
        }
    }

    pub fn check(&mut self, name: Name, prints: Prints) -> Result<(), TransferError> {
        if self.is_out_of_scope(&prints) { Ok(()) } else { self.admit(name, prints, None) }
    }

    /// For an earlier finding, which B was meant to be cured of.
    pub fn check_fixed(&mut self, name: Name, finding: Finding) -> Result<(), TransferError> {
        match finding.status {
            Status::Skipped => self.findings.add(&name, &finding),
            _ => self.admit(name, finding.prints.clone(), Some(finding.prints.into())),
        }
    }

    pub fn finish(mut self) -> Result<Findings, TransferError> {
        self.settle_down_to(0, 0).map(|()| self.findings)
    }

    fn is_out_of_scope(&self, prints: &Prints) -> bool {
        let [in_a, in_b] = prints
            .each_ref()
            .map(|print| print.as_ref().is_some_and(|it| it.is_among(&self.options.filter.kinds)));
        !in_a && (!in_b || self.options.ignores_extra)
    }

    fn admit(
        &mut self,
        name: Name,
        prints: Prints,
        before_fix: Option<Box<Prints>>,
    ) -> Result<(), TransferError> {
        let bytes = name.as_bytes().len() + encode(&prints, &mut self.buffer).len();
        let (earlier, arrived, still_since) = (Default::default(), Instant::now(), self.started);
        self.suspects.push(Suspect {
            name,
            prints,
            earlier,
            arrived,
            still_since,
            before_fix,
            bytes,
        });
        self.suspect_bytes += bytes;
        if self.suspects.len() < MAX_SUSPECTS && self.suspect_bytes < MAX_SUSPECT_BYTES {
            return Ok(());
        }
        self.settle_down_to(MAX_SUSPECTS / 2, MAX_SUSPECT_BYTES / 2)
    }

    fn settle_down_to(&mut self, suspects: usize, bytes: usize) -> Result<(), TransferError> {
        loop {
            let looked = Instant::now();
            self.look_again(looked)?;
            if self.suspects.len() <= suspects && self.suspect_bytes <= bytes {
                return Ok(());
            }
            // A large value that keeps changing must not keep its server busy.
            std::thread::sleep(looked.elapsed().max(self.lag / ROUNDS_PER_LAG));
        }
    }

    fn look_again(&mut self, looked: Instant) -> Result<(), TransferError> {
        let mut suspects = std::mem::take(&mut self.suspects);
        // Small groups keep the two looks at a key close in time.
        for group in suspects.chunks_mut(500) {
            for (index, side) in self.sides.iter_mut().enumerate() {
                let names: Vec<_> = group.iter().map(|suspect| &suspect.name).collect();
                let prints = side.read_again(&names)?.unwrap_or_default();
                group.iter_mut().zip(prints).for_each(|(it, print)| it.update(index, print));
            }
        }
        let now_ms = common_time_ms(self.sides.each_ref().map(|it| it.location.now_ms()));
        self.suspect_bytes = 0;
        for suspect in suspects {
            self.judge(suspect, looked, now_ms)?;
        }
        Ok(())
    }

    fn judge(
        &mut self,
        suspect: Suspect,
        looked: Instant,
        now_ms: u64,
    ) -> Result<(), TransferError> {
        let prints = suspect.prints.each_ref().map(|print| print.as_ref()?.at(now_ms));
        let is_cleared = self.is_out_of_scope(&prints)
            // After a fix, it is the fix that B has followed, and not a stream of A's writes.
            || (suspect.before_fix.is_none() && suspect.has_followed())
            || difference::between(&prints).is_empty();
        let is_unsupported = prints[0].as_ref().is_some_and(Fingerprint::is_unsupported);
        let finding = if is_cleared {
            let Some(prints) = suspect.before_fix else { return Ok(()) };
            Finding { status: Status::Fixed, prints: *prints }
        } else if is_unsupported && self.options.skips_unsupported {
            Finding { status: Status::Skipped, prints }
        } else if looked.saturating_duration_since(suspect.still_since) >= self.lag {
            Finding { status: Status::Differs, prints }
        } else if suspect.arrived.elapsed() >= self.lag * PATIENCE_IN_LAGS
            && suspect.still_since >= suspect.arrived
        {
            Finding { status: Status::Changing, prints }
        } else {
            self.suspect_bytes += suspect.bytes;
            self.suspects.push(suspect);
            return Ok(());
        };
        self.findings.add(&suspect.name, &finding)
    }
}

impl Suspect {
    fn update(&mut self, side: usize, print: Option<Fingerprint>) {
        if self.prints[side] != print {
            self.earlier[side].push(hash_of(&std::mem::replace(&mut self.prints[side], print)));
            self.still_since = Instant::now();
        }
    }

    /// Whether one side has changed into what the other was at an earlier look.
    fn has_followed(&self) -> bool {
        let follows = |side: usize, other: usize| {
            !self.earlier[side].is_empty()
                && self.earlier[other].contains(&hash_of(&self.prints[side]))
        };
        follows(1, 0) || follows(0, 1)
    }
}

fn hash_of(print: &Option<Fingerprint>) -> u64 {
    hash(&[encode(print, &mut Vec::new())])
}

/// What has expired by B's clock may rightly be gone from it, unless that clock is far ahead.
fn common_time_ms([a_ms, b_ms]: [u64; 2]) -> u64 {
    if b_ms.saturating_sub(a_ms) > MAX_SKEW_MS { a_ms } else { a_ms.max(b_ms) }
}

#[cfg(test)]
mod tests {
    use super::common_time_ms;

    #[test]
    fn a_clock_that_is_far_ahead_does_not_excuse_the_keys_that_it_drops() {
        let times = [[9_000, 9_050], [9_000, 1_000], [9_000, 3_609_000]].map(common_time_ms);
        assert_eq!(times, [9_050, 9_000, 9_000]);
    }
}
