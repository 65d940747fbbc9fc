//! A snapshot is the state at its position, whatever is written while it is taken.

use std::sync::atomic::AtomicU64;

use super::rig::{Clock, Node, assert_same, config, content_of, with_node};
use super::workload::{Deadlines, Workload};
use crate::disk::sim::SimDisk;
use crate::store::checkpoint::Worker;

/// Commands of every type, and changes to whole tables among them.
fn disturb(node: &mut Node, workload: &mut Workload, random: &mut fastrand::Rng, clock: &Clock) {
    let (db, other, key) = (random.u32(..3), random.u32(..3), random.u32(..900));
    let many = |random: &mut fastrand::Rng, suffix| {
        (0..200).map(|_| format!(" k{}{suffix}", random.u32(..900))).collect::<String>()
    };
    let line = match random.u32(..200) {
        0 => "FLUSHDB".into(),
        1..4 => format!("SWAPDB {db} {other}"),
        4..8 => format!("MSET{}", many(random, format!(" v{key}"))),
        8..10 => format!("DEL{}", many(random, String::new())),
        10..20 => format!("RENAME k{key} k{}", random.u32(..900)),
        20..30 => format!("MOVE k{key} {other}"),
        30..40 => format!("PEXPIRE k{key} {}", random.u32(1..500)),
        40..45 => {
            node.store.with_engine(|engine| engine.sweep());
            return;
        }
        _ => {
            return workload
                .next(clock.now_ms())
                .iter()
                .for_each(|command| drop(node.call(&command.args)));
        }
    };
    for line in [&format!("SELECT {db}"), &line, "SELECT 0"] {
        node.run(line);
    }
    clock.advance(random.u64(..40));
}

#[test]
fn each_snapshot_equals_the_state_at_its_position() {
    for seed in 0..3 {
        let (clock, mut random) = (Clock::default(), fastrand::Rng::with_seed(seed));
        let mut workload = Workload::new(seed, Deadlines::NearToo);
        let rounds = |node: &mut Node| {
            (0..400).for_each(|_| disturb(node, &mut workload, &mut random, &clock));
            for round in 0..6 {
                let (expected, save) = (node.content(), node.store.begin_save());
                let checkpoint = save.checkpoint.as_ref().unwrap();
                let abandon_at = (round % 3 == 1).then(|| random.usize(..40));
                let mut worker = Worker::default();
                for step in 0.. {
                    if abandon_at == Some(step) {
                        checkpoint.abandon();
                    }
                    (0..random.u32(..4))
                        .for_each(|_| disturb(node, &mut workload, &mut random, &clock));
                    if !checkpoint.step(&mut worker) {
                        break;
                    }
                }
                assert_eq!(node.finish_save(save).is_ok(), abandon_at.is_none());
                if abandon_at.is_none() {
                    let folder = &node.store.folder;
                    let snapshot =
                        folder.open_snapshot(folder.control().snapshot.generation).unwrap();
                    let loaded = content_of(snapshot.load(16, &AtomicU64::new(0)).unwrap());
                    assert_same(&expected, &loaded, format_args!("seed {seed}, round {round}"));
                }
            }
        };
        with_node(&SimDisk::default(), &config("appendonly no"), &clock, rounds).unwrap();
    }
}

#[test]
fn writers_are_held_back_while_copies_pile_up_ahead_of_the_walk() {
    let write_all = |node: &mut Node| {
        (0..200).for_each(|key| drop(node.run(&format!("SET k{key} {}", "v".repeat(1000)))))
    };
    let test = |node: &mut Node| {
        write_all(node);
        let save = node.store.begin_save();
        assert!(!node.store.is_congested());
        write_all(node);
        assert!(node.store.is_congested());
        node.finish_save(save).unwrap();
        assert!(!node.store.is_congested());
    };
    with_node(&SimDisk::default(), &config("appendonly no"), &Clock::default(), test).unwrap();
}
