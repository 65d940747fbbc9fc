//! Compares two sources by what a client would see of them, and can make the second like the first.
//!
//! Both are read once, side by side, into fingerprints. Where two do not match, the key is read
//! again from each side that is a server, until the difference has gone or has stood for a while.
//!
//! - A is never changed, and B only if fixes are asked for.
//! - What has expired counts as absent, in a file too.
//! - Memory depends on the largest value, and not on the number of keys or of differences.

mod difference;
mod findings;
mod fingerprint;
mod fix;
mod recheck;
mod side;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ahash::AHashMap;
use parking_lot::Mutex;
pub use verdict::Verdict;

use self::findings::{Findings, Name};
use self::fingerprint::Fingerprint;
use self::fix::Fixer;
use self::recheck::Rechecker;
use self::side::{Role, Side};
use super::fitness::{is_being_filled, refuse_stale, refuse_unfinished, unfinished_copy};
use crate::transfer::LiveServer;
use crate::transfer::{DbMap, Fence, Filter, Location, Progress, Spill, TransferError};

#[derive(Default)]
pub struct Options {
    /// Its databases are A's.
    pub filter: Filter,
    pub db_map: DbMap,
    /// How far one side may be behind the other. A difference counts once it has stood that long.
    pub lag: Duration,
    /// Copies to B what differs, deletes there what A lacks, and compares those keys again.
    pub fixes: bool,
    /// What Perdure has no type for, or B cannot hold, is listed but is no difference.
    pub skips_unsupported: bool,
    /// What only B has is no difference.
    pub ignores_extra: bool,
    /// The caller is the migration that fills B, and has brought it to rest. Fixes stay behind its fence.
    pub fence: Option<Fence>,
}

/// Blocks, and so must not be called from an async task.
pub fn compare(
    a: &Location,
    b: &Location,
    options: &Options,
    progress: &Progress,
) -> Result<Verdict, TransferError> {
    let fixer = options.fixes.then(|| Fixer::new(a, b, options)).transpose()?;
    let mut notes =
        if options.fence.is_none() { check_servers(a, b, options)? } else { Vec::new() };
    let [(side_a, prints_a), (side_b, prints_b)] = read_both(a, b, options, progress)?;
    let mut sides = [side_a, side_b];
    let mut rechecker = Rechecker::new(&mut sides, options);
    mismatches([a, b], [&prints_a, &prints_b], |name, prints| rechecker.check(name, prints))?;
    let mut findings = rechecker.finish()?;
    drop((prints_a, prints_b));
    if let Some(fixer) = fixer.filter(|_| findings.tally.differing > 0) {
        notes.extend(fixer.fix(&mut sides[0], &findings, progress)?);
        findings = check_again(&mut sides, &findings, options)?;
    }
    Ok(Verdict::new(sides, findings, notes))
}

/// Fails if a fix would do harm, and otherwise returns what its user should know.
fn check_servers(
    a: &Location,
    b: &Location,
    options: &Options,
) -> Result<Vec<String>, TransferError> {
    let mut notes = Vec::new();
    match a.server() {
        Some(a) if options.fixes => refuse_unfinished(a).and_then(|()| refuse_stale(a))?,
        Some(a) => notes.extend(unfinished_copy(a)?),
        None => {}
    }
    let Some(b) = b.server() else { return Ok(notes) };
    if is_being_filled(b)? {
        let state = format!("migration into {b} is unfinished");
        if options.fixes {
            // A write that is still to come would be applied to a key that has it already.
            return Err(TransferError::Refused(format!(
                "a {state}, and --fix would disturb it. Run `perdure migrate` to its end first."
            )));
        }
        notes.push(format!("A {state}. Until it has caught up, it holds deadlines back."));
    }
    if options.db_map.pairs().is_empty() && a.server().is_some_and(|a| a.is_same_as(b)) {
        notes.push("A and B are the same server, so this says nothing about a copy.".into());
    }
    Ok(notes)
}

fn read_both<'a>(
    a: &'a Location,
    b: &'a Location,
    options: &'a Options,
    progress: &Progress,
) -> Result<[(Side<'a>, Spill); 2], TransferError> {
    let target = b.server().filter(|_| options.skips_unsupported);
    let target = target.map(|it| LiveServer::connect(&it.url).map(Box::new)).transpose()?;
    let failure = Mutex::new(None);
    let has_failed = AtomicBool::new(false);
    let read = |location, role| {
        let read = Side::open(location, role, options, progress)
            .and_then(|mut side| Ok((side.read_all(progress, &has_failed)?, side)));
        let fail = |error| {
            failure.lock().get_or_insert(error);
            has_failed.store(true, Ordering::Release);
        };
        read.map(|(prints, side)| (side, prints)).map_err(fail).ok()
    };
    let both = std::thread::scope(|scope| {
        let second = scope.spawn(|| read(b, Role::B));
        let first = read(a, Role::A { target });
        first.zip(second.join().expect("it does not panic"))
    });
    both.map(Into::into).ok_or_else(|| failure.into_inner().expect("a side that fails says why"))
}

/// Visits each name whose fingerprints are not the same bytes on both sides.
fn mismatches(
    locations: [&Location; 2],
    spills: [&Spill; 2],
    mut visit: impl FnMut(Name, [Option<Fingerprint>; 2]) -> Result<(), TransferError>,
) -> Result<(), TransferError> {
    let mut expected_names = 0;
    for share in Spill::shares(&spills) {
        let records = [spills[0].load(share)?, spills[1].load(share)?];
        let mut pairs = AHashMap::<_, [Option<&[u8]>; 2]>::with_capacity(expected_names);
        for (side, records) in records.iter().enumerate() {
            for (name, print) in records.iter() {
                if pairs.entry(name).or_default()[side].replace(print).is_some() {
                    return Err(TransferError::Refused(format!(
                        "{} holds {} twice, so it is unclear which counts. Remove one.",
                        locations[side],
                        Name::from(name)
                    )));
                }
            }
        }
        expected_names = pairs.len();
        for (name, prints) in pairs.into_iter().filter(|(_, [a, b])| a != b) {
            visit(name.into(), prints.map(|print| print.map(findings::decode)))?;
        }
    }
    Ok(())
}

fn check_again(
    sides: &mut [Side; 2],
    findings: &Findings,
    options: &Options,
) -> Result<Findings, TransferError> {
    let mut rechecker = Rechecker::new(sides, options);
    for found in findings.iter() {
        let (name, finding) = found?;
        rechecker.check_fixed(name, finding)?;
    }
    rechecker.finish()
}
