//! History stays within its limits, gives way to a full disk, and never costs what recovery needs.

use super::rig::{Clock, HOUR_MS, Node, assert_same, config, recover, with_node};
use crate::disk::sim::SimDisk;
use crate::log::SEGMENT_PREFIX;
use crate::snapshot::SNAPSHOT_PREFIX;

fn count(disk: &SimDisk, prefix: &str) -> usize {
    disk.files().keys().filter(|name| name.starts_with(prefix)).count()
}

fn total_bytes(disk: &SimDisk) -> usize {
    disk.files().values().map(Vec::len).sum()
}

/// Six rounds of about a segment's worth of writes and a snapshot, an hour apart. Whatever `test`
/// then does, the data must survive the loss of the newest snapshot.
fn with_history(settings: &str, test: impl FnOnce(&mut Node, &SimDisk, &Clock)) {
    let (disk, clock) = (SimDisk::default(), Clock::default());
    let run = |node: &mut Node| {
        for round in 0..6 {
            for key in 0..12 {
                node.run(&format!("SET key{key} {}", round.to_string().repeat(1500)));
                node.write_log().unwrap();
            }
            clock.advance(HOUR_MS);
            node.save().unwrap();
        }
        test(node, &disk, &clock);
        node.content()
    };
    let expected = with_node(&disk, &config(settings), &clock, run).unwrap();
    let mut files = disk.files();
    files.iter_mut().rfind(|(name, _)| name.starts_with(SNAPSHOT_PREFIX)).unwrap().1.fill(1);
    assert_same(&expected, &recover(&SimDisk::with_files(files)).unwrap(), "from the fallback");
}

#[test]
fn history_ages_out_without_a_save_and_covers_the_whole_age() {
    with_history("", |node, disk, clock| {
        assert_eq!(count(disk, SNAPSHOT_PREFIX), 6);
        let segments = count(disk, SEGMENT_PREFIX);
        // The third snapshot becomes the newest that is a day old.
        clock.advance(21 * HOUR_MS + 1);
        node.store.drop_older_files(false);
        assert_eq!(count(disk, SNAPSHOT_PREFIX), 4);
        assert!(count(disk, SEGMENT_PREFIX) < segments);
        clock.advance(1000 * HOUR_MS);
        node.store.drop_older_files(false);
        assert_eq!(count(disk, SNAPSHOT_PREFIX), 2);
    });
}

#[test]
fn history_keeps_to_its_budget() {
    with_history("history-max-size 40000", |node, disk, _| {
        let with_history = total_bytes(disk);
        node.store.drop_older_files(true);
        assert!((1..=40_000).contains(&(with_history - total_bytes(disk))));
    });
}

#[test]
fn large_snapshots_that_the_log_bridges_go_before_any_moment_does() {
    let (disk, mut random) = (SimDisk::default(), fastrand::Rng::with_seed(1));
    let test = |node: &mut Node| {
        let value: String = std::iter::repeat_with(|| random.alphanumeric()).take(9000).collect();
        node.run(&format!("SET large {value}"));
        for _ in 0..8 {
            node.run("INCR counter");
            node.save().unwrap();
        }
    };
    with_node(&disk, &config("history-max-size 40000"), &Clock::default(), test).unwrap();
    assert!(count(&disk, SNAPSHOT_PREFIX) < 8);
    assert!(disk.files().contains_key("log-0000000001"));
}

#[test]
fn short_free_space_releases_only_as_much_history_as_it_must() {
    with_history("", |node, disk, _| {
        disk.set_free_bytes(Some(20_000));
        node.store.drop_older_files(false);
        assert!(disk.disk().free_bytes().unwrap() >= 32 << 10);
        assert!(count(disk, SNAPSHOT_PREFIX) > 2);
    });
}

#[test]
fn a_full_disk_costs_the_history_and_not_the_next_save_or_write() {
    with_history("", |node, disk, _| {
        disk.set_free_bytes(Some(30));
        assert!(node.save().is_err());
        assert_eq!(count(disk, SNAPSHOT_PREFIX), 2);
        node.save().unwrap();
    });
    with_history("", |node, disk, _| {
        disk.set_free_bytes(Some(0));
        node.run(&format!("SET large {}", "v".repeat(30_000)));
        node.write_log().unwrap();
        assert!(!node.is_acknowledged() && node.store.log.has_met_full_disk());
        node.store.drop_older_files(true);
        node.write_log().unwrap();
        assert!(node.is_acknowledged());
    });
}

#[test]
fn two_saves_without_history_purge_deleted_data() {
    with_history("", |node, disk, _| {
        let holds_it = || disk.files().values().any(|it| it.windows(6).any(|it| it == b"s3cr3t"));
        node.run("SET private s3cr3t");
        node.save().unwrap();
        node.run("DEL private");
        (0..2).for_each(|_| node.save().unwrap());
        assert!(holds_it());
        node.store.with_engine(|engine| engine.config.history_max_age_seconds = 0);
        (0..2).for_each(|_| node.save().unwrap());
        assert!(!holds_it());
    });
}

#[test]
fn without_history_only_the_previous_snapshot_and_the_log_since_are_kept() {
    let disk = SimDisk::default();
    let churn = |node: &mut Node| {
        for _ in 0..20 {
            (0..10).for_each(|_| drop(node.run(&format!("SET key {}", "v".repeat(1000)))));
            node.save().unwrap();
        }
    };
    with_node(&disk, &config("history-max-age 0"), &Clock::default(), churn).unwrap();
    assert_eq!(count(&disk, SNAPSHOT_PREFIX), 2);
    assert!(count(&disk, SEGMENT_PREFIX) <= 2);
}
