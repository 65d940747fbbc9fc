//! Replaying the log gives the data that the commands gave.

use std::collections::BTreeSet;

use super::rig::{Clock, Node, assert_same, config, with_node};
use super::workload::{Deadlines, Workload, family_names};
use crate::config::Config;
use crate::disk::sim::SimDisk;
use crate::engine::{Access, table};

/// Writes that the workload cannot make. Each has a test of its own replay, beside its code.
const TESTED_ELSEWHERE: &[&str] = &[
    "function|delete",
    "function|flush",
    "function|load",
    "function|restore",
    "migrate",
    "restore",
];

/// Replay must not depend on the settings that it runs under.
const OTHER_SETTINGS: &str = "hash-max-listpack-entries 2 set-max-intset-entries 3 zset-max-listpack-entries 4 \
    set-max-listpack-entries 1 list-max-listpack-size 2 stream-node-max-entries 3 proto-max-bulk-len 1mb";

/// Runs commands, and returns the names of those that changed something.
fn run_and_replay(families: &[&str], seed: u64, rounds: usize) -> BTreeSet<&'static str> {
    let (disk, clock, mut random) =
        (SimDisk::default(), Clock::default(), fastrand::Rng::with_seed(seed));
    let mut workload =
        Workload::of(families, super::workload::Dialect::Any, seed, Deadlines::NearToo);
    let mut effective = BTreeSet::new();
    let changes = |node: &Node| node.store.with_engine(|engine| engine.keyspace.stats.changes);
    let test = |node: &mut Node| {
        for round in 0..rounds {
            for _ in 0..150 {
                for command in workload.next(clock.now_ms()) {
                    let before = changes(node);
                    node.call(&command.args);
                    let args: Vec<_> = command.args.iter().map(Vec::as_slice).collect();
                    effective.extend(
                        table::find(&args)
                            .filter(|_| changes(node) > before)
                            .map(|command| command.name),
                    );
                }
                clock.advance([0, 1, 30, 400][random.usize(..4)]);
                if random.u32(..20) == 0 {
                    node.store.with_engine(|engine| engine.sweep());
                }
            }
            node.write_log().unwrap();
            // By now every near deadline has passed, and replay must not mind.
            let later = Clock::default();
            later.advance(1 << 32);
            let copy = SimDisk::with_files(disk.files());
            let replayed = with_node(&copy, &config(OTHER_SETTINGS), &later, |node| node.content());
            let context = format!("{families:?}, seed {seed}, round {round}");
            assert_same(
                &node.content(),
                &replayed.unwrap_or_else(|error| panic!("{context}: {error}")),
                context,
            );
            node.save().unwrap();
        }
    };
    with_node(&disk, &Config::default(), &clock, test).unwrap();
    effective
}

#[test]
fn every_write_command_replays_to_the_same_data_after_its_deadlines_have_passed() {
    let commands = table::all().flat_map(|command| command.subcommands.iter().chain([command]));
    let mut untried: BTreeSet<_> = commands
        .filter(|command| command.access != Access::Read)
        .map(|command| command.name)
        .collect();
    untried.retain(|name| !TESTED_ELSEWHERE.contains(name));
    for seed in 0..20 {
        for family in family_names().chunks(1).chain([&family_names()[..]]) {
            let effective = run_and_replay(family, seed, 4);
            untried.retain(|name| !effective.contains(name));
        }
        if untried.is_empty() {
            return;
        }
    }
    panic!("these never changed any data: {untried:?}");
}
