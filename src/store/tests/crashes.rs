//! Stops a run at each of its operations on the disk, and checks what the next start finds.

use std::cell::Cell;

use super::rig::{Clock, Node, Reply, config, with_node};
use crate::config::Config;
use crate::disk::DRAFT_PREFIX;
use crate::disk::sim::SimDisk;
use crate::store::checkpoint::{Checkpoint, Worker};

const KEYS: u64 = 7;

/// Numbered transactions, so that the count of them tells what every key must hold.
#[derive(Default)]
struct Run {
    sent: Cell<u64>,
    acknowledged: Cell<u64>,
    /// False while `appendonly` promises nothing.
    is_promised: Cell<bool>,
}

/// Some span sectors, blocks or a whole segment.
fn value(number: u64) -> String {
    number.to_string().repeat([1, 300, 20, 1500, 2, 9000][number as usize % 6])
}

impl Run {
    fn write(&self, node: &mut Node, count: u64) -> Option<()> {
        for _ in 0..count {
            let number = self.sent.get() + 1;
            let set = format!("SET key{} {}", number % KEYS, value(number));
            for line in ["MULTI", "SELECT 0", "INCR count", "SELECT 3", &set] {
                node.run(line);
            }
            if !node.run("EXEC").is_error() {
                self.sent.set(number);
            }
        }
        node.write_log().ok()?;
        if node.is_acknowledged() && self.is_promised.get() {
            self.acknowledged.set(self.sent.get());
        }
        Some(())
    }

    fn save_while_writing(&self, node: &mut Node) -> Option<()> {
        let held = self.sent.get();
        let Ok(checkpoint) = Checkpoint::begin(node.store) else { return Some(()) };
        checkpoint.step(&mut Worker::default());
        self.write(node, 2)?;
        if node.finish_save(checkpoint).is_ok() {
            self.acknowledged.set(self.acknowledged.get().max(held));
            self.is_promised.set(node.store.with_engine(|engine| engine.journal.logging));
        }
        Some(())
    }

    /// Writes, saves, rewrites, switches the log off and on, and restarts. Ends early on a failure.
    fn perform(&self, disk: &SimDisk, config: &Config) -> Option<()> {
        self.is_promised.set(true);
        let first = |node: &mut Node| {
            for count in [1, 2, 3] {
                self.write(node, count)?;
            }
            node.writer.seal().ok()?;
            self.save_while_writing(node)?;
            self.save_while_writing(node)?;
            self.is_promised.set(false);
            node.run("CONFIG SET appendonly no");
            self.write(node, 1)?;
            node.run("CONFIG SET appendonly yes");
            self.save_while_writing(node)?;
            self.write(node, 1)?;
            self.is_promised.get().then_some(())
        };
        with_node(disk, config, &Clock::default(), first).ok()??;
        let second = |node: &mut Node| {
            // What was sent but not acknowledged before the restart may be gone.
            self.sent.set(count(node));
            self.write(node, 2)?;
            self.save_while_writing(node)
        };
        with_node(disk, config, &Clock::default(), second).ok()?
    }

    /// Returns how many transactions the disk holds.
    fn check(&self, disk: &SimDisk, context: &str) -> u64 {
        let check = |node: &mut Node| {
            let (found, allowed) = (count(node), self.acknowledged.get()..=self.sent.get());
            assert!(allowed.contains(&found), "{context}: {found} is not in {allowed:?}");
            node.run("SELECT 3");
            assert_eq!(node.run("DBSIZE").integer() as u64, found.min(KEYS), "{context}");
            for number in (1..=found).rev().take(KEYS as usize) {
                let stored = node.run(&format!("GET key{}", number % KEYS));
                assert!(
                    stored == Reply::bulk(value(number)),
                    "{context}: transaction {number} is not whole"
                );
            }
            found
        };
        let found = with_node(disk, &Config::default(), &Clock::default(), check);
        let found = found.unwrap_or_else(|error| panic!("{context}: {error}"));
        assert!(!disk.files().keys().any(|name| name.starts_with(DRAFT_PREFIX)), "{context}");
        found
    }
}

fn count(node: &mut Node) -> u64 {
    node.run("SELECT 0");
    node.run("GET count")
        .as_bytes()
        .map_or(0, |text| str::from_utf8(text).unwrap().parse().unwrap())
}

/// Calls `inspect` with a run that `fault` has stopped at each step in turn.
fn at_every_step(
    config: &Config,
    fault: fn(&SimDisk, u64),
    mut inspect: impl FnMut(&Run, &SimDisk, u64),
) {
    let (whole, disk) = (Run::default(), SimDisk::default());
    whole.perform(&disk, config).expect("a run without faults ends");
    assert_eq!(whole.acknowledged.get(), 18);
    for step in 0..=disk.steps() {
        let (run, disk) = (Run::default(), SimDisk::default());
        fault(&disk, step);
        run.perform(&disk, config);
        inspect(&run, &disk, step);
    }
}

#[test]
fn a_power_cut_at_any_step_keeps_every_acknowledged_write() {
    at_every_step(&Config::default(), SimDisk::lose_power_after, |run, disk, step| {
        let mut random = fastrand::Rng::with_seed(step);
        for outcome in 0..4 {
            run.check(
                &disk.after_power_cut(&mut random),
                &format!("step {step}, outcome {outcome}"),
            );
        }
    });
}

#[test]
fn a_power_cut_at_any_step_of_recovery_keeps_them_too() {
    at_every_step(&Config::default(), SimDisk::lose_power_after, |run, disk, step| {
        let mut random = fastrand::Rng::with_seed(step);
        let found = disk.after_power_cut(&mut random).files();
        // Every step of recovery is tried for each start that has something to put right.
        let probe = SimDisk::with_files(found.clone());
        run.check(&probe, &format!("step {step}"));
        let has_work =
            probe.files().keys().any(|name| name.contains(".torn") || name.contains(".stranded"));
        for second in (0..probe.steps()).filter(|second| has_work || (step + second) % 16 == 0) {
            let disk = SimDisk::with_files(found.clone());
            disk.lose_power_after(second);
            let _ = with_node(&disk, &Config::default(), &Clock::default(), |_| ());
            run.check(&disk.after_power_cut(&mut random), &format!("step {step}, then {second}"));
        }
    });
}

#[test]
fn a_kill_keeps_every_acknowledged_write_whatever_the_policy() {
    for policy in ["always", "everysec"] {
        at_every_step(
            &config(&format!("appendfsync {policy}")),
            SimDisk::lose_power_after,
            |run, disk, step| {
                let (disk, context) = (disk.after_kill(), format!("{policy}, step {step}"));
                // What a start has served must outlast a power cut right after it.
                run.acknowledged.set(run.check(&disk, &context));
                run.check(&disk.after_power_cut(&mut fastrand::Rng::with_seed(step)), &context);
            },
        );
    }
}

#[test]
fn a_power_cut_under_everysec_leaves_whole_transactions_in_order() {
    at_every_step(&config("appendfsync everysec"), SimDisk::lose_power_after, |run, disk, step| {
        run.acknowledged.set(0);
        run.check(
            &disk.after_power_cut(&mut fastrand::Rng::with_seed(step)),
            &format!("step {step}"),
        );
    });
}

#[test]
fn one_failed_operation_at_any_step_loses_no_acknowledged_write() {
    at_every_step(&Config::default(), SimDisk::fail_once_after, |run, disk, step| {
        let (disk, context) = (disk.after_kill(), format!("step {step}"));
        run.acknowledged.set(run.check(&disk, &context));
        run.check(&disk.after_power_cut(&mut fastrand::Rng::with_seed(step)), &context);
    });
}

#[test]
fn log_that_was_still_queued_when_it_was_turned_off_does_not_stop_a_start() {
    let disk = SimDisk::default();
    let switch = |node: &mut Node| {
        node.run(&format!("SET large {}", "v".repeat(50_000)));
        node.run("CONFIG SET appendonly no");
        node.run("INCR count");
        node.save().unwrap();
    };
    with_node(&disk, &Config::default(), &Clock::default(), switch).unwrap();
    assert_eq!(with_node(&disk, &Config::default(), &Clock::default(), count).unwrap(), 1);
}
