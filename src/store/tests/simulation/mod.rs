//! A seeded simulation: a primary, and sometimes a replica, serve random commands on disks that
//! fail and lose power, and every start is checked against what was promised before it.
//!
//! All is real but the threads, the sockets, the clock and the disk. The work of the threads is done
//! in steps, in random order. Every choice comes from the thread's `fastrand`, which the seed sets.
//!
//! | Variable | Effect on the first test |
//! |---|---|
//! | `PERDURE_CRASHES` | Goes on until this many crashes |
//! | `PERDURE_FIRST_SEED` | Starts there, and not at 0 |
//! | `PERDURE_SEED` | Runs only that seed, and prints each step |

mod data;
mod ledger;
mod machine;
mod pair;
mod requests;
mod run;
mod trouble;

use std::panic::catch_unwind;

use run::{Mutation, Run, Tally};

const QUICK_CRASHES: u64 = 400;
/// So many seeds must bring each of the events, and catch each mutation.
const MAX_SEEDS_TO_FIND: u64 = 200;

/// A run in which one of these never happens has not tested what it is meant to.
const EVENTS: &[&str] = &[
    "power cuts",
    "kills",
    "crashes during recovery",
    "stops for a failed disk",
    "torn tails",
    "damaged copies refused",
    "damaged copies recovered",
    "starts from older snapshots",
    "writes acknowledged",
    "reads checked against a loss",
    "clients woken",
    "snapshots",
    "failed snapshots",
    "full syncs",
    "resumed syncs",
    "failovers",
    "clean stops",
];

/// No other failure counts as catching a mutation.
const BROKEN_PROMISES: [&str; 4] = [
    "a start is refused",
    "an acknowledged write is lost",
    "what a client read is undone",
    "the data is not as it was",
];

fn from_env(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name}={text} is not a number")))
}

/// Returns what happened, or what went wrong.
fn simulate(seed: u64, mutation: Option<Mutation>, is_traced: bool) -> Result<Tally, String> {
    let simulate = || {
        fastrand::seed(seed);
        let run = Run::new(mutation, is_traced);
        pair::live_through(&run);
        run.into_tally()
    };
    catch_unwind(simulate).map_err(|panic| match panic.downcast::<String>() {
        Ok(text) => *text,
        Err(panic) => panic.downcast_ref::<&str>().copied().unwrap_or_default().into(),
    })
}

#[test]
fn no_crash_or_disk_fault_breaks_a_promise() {
    let passing = |seed, is_traced| {
        let outcome = simulate(seed, None, is_traced);
        outcome.unwrap_or_else(|failure| panic!("PERDURE_SEED={seed} fails: {failure}"))
    };
    if let Some(seed) = from_env("PERDURE_SEED") {
        return println!("{:#?}", passing(seed, true));
    }
    let first = from_env("PERDURE_FIRST_SEED").unwrap_or(0);
    let crashes = from_env("PERDURE_CRASHES").unwrap_or(QUICK_CRASHES);
    let (mut total, mut seeds) = (Tally::from([("crashes", 0)]), first..first);
    let missing = |total: &Tally| EVENTS.iter().find(|event| !total.contains_key(*event));
    while total["crashes"] < crashes || missing(&total).is_some() {
        let is_overdue = total["crashes"] >= crashes && seeds.end >= first + MAX_SEEDS_TO_FIND;
        assert!(!is_overdue, "there were no {:?}", missing(&total));
        for (event, count) in passing(seeds.end, false) {
            *total.entry(event).or_default() += count;
        }
        seeds.end += 1;
    }
    println!("Seeds {seeds:?}: {total:#?}");
}

#[test]
fn a_seed_decides_the_whole_run() {
    for seed in 0..2 {
        assert_eq!(simulate(seed, None, false), simulate(seed, None, false), "seed {seed}");
    }
}

#[test]
fn the_removal_of_any_safeguard_is_caught() {
    for mutation in Mutation::ALL {
        let is_broken_promise =
            |text: &String| BROKEN_PROMISES.iter().any(|it| text.starts_with(it));
        let failure = |seed| {
            Some((seed, simulate(seed, Some(mutation), false).err().filter(is_broken_promise)?))
        };
        let Some((seed, failure)) = (0..MAX_SEEDS_TO_FIND).find_map(failure) else {
            panic!("The removal of {mutation:?} is not caught");
        };
        println!("The removal of {mutation:?} is caught by seed {seed}: {failure}");
        assert_eq!(simulate(seed, None, false).err(), None, "seed {seed} fails without it too");
    }
}
