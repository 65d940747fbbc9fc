//! A reply waits for the writes it reveals, and only for those.

use super::rig::{Clock, Node, with_node};
use crate::config::Config;
use crate::disk::sim::SimDisk;
use crate::engine::Session;

/// Whether another client's `reads` must wait while `write` is not durable.
fn waits(write: &str, reads: &str) -> bool {
    let test = |node: &mut Node| {
        node.run("MSET written 1 other 2");
        node.write_log().unwrap();
        node.run(write);
        assert!(!node.is_acknowledged());
        node.session = Session::new(3, true);
        reads.split(';').for_each(|line| assert!(!node.run(line).is_error(), "{line}"));
        let waits = !node.is_acknowledged();
        node.write_log().unwrap();
        assert!(node.is_acknowledged());
        waits
    };
    with_node(&SimDisk::default(), &Config::default(), &Clock::default(), test).unwrap()
}

#[test]
fn replies_that_reveal_a_pending_write_wait_for_it() {
    for (write, reads) in [
        ("SET written 3", "GET written"),
        ("SET written 3", "MGET other written"),
        ("SET written 3", "MULTI; GET written; EXEC"),
        ("SET written 3", "SETNX other 4"),
        ("DEL written", "EXISTS written"),
        ("RENAME written new", "TYPE written"),
        ("SET new 1", "DBSIZE"),
        ("SET new 1", "SCAN 0"),
        ("SET new 1", "RANDOMKEY"),
        ("FLUSHALL", "GET other"),
        ("SWAPDB 0 1", "GET other"),
    ] {
        assert!(waits(write, reads), "{reads} after {write}");
    }
}

#[test]
fn other_replies_do_not_wait() {
    for reads in ["GET other", "GET missing", "PING", "INFO", "MULTI; GET other; EXEC"] {
        // One time in 16384, two keys share a bucket.
        assert!(!waits("SET written 3", reads) || !waits("SET written 3", reads), "{reads}");
    }
}

#[test]
fn the_first_write_after_a_snapshot_for_replicas_waits() {
    let test = |node: &mut Node| {
        node.store.replication.needs_log.store(true, std::sync::atomic::Ordering::Relaxed);
        node.save().unwrap();
        node.run("SET key value");
        assert!(!node.is_acknowledged());
    };
    with_node(&SimDisk::default(), &Config::default(), &Clock::default(), test).unwrap();
}

/// A client that a write wakes reads in the writer's turn, on a log that had nothing pending.
#[test]
fn a_read_in_the_same_turn_as_a_write_waits() {
    let test = |node: &mut Node| {
        let mut reader = Session::new(3, true);
        node.store.with_engine(|engine| {
            super::rig::execute(engine, &mut node.session, &["SET", "key", "value"]);
            super::rig::execute(engine, &mut reader, &["GET", "key"]);
        });
        assert!(reader.wait_offset > node.store.log.acknowledged());
    };
    with_node(&SimDisk::default(), &Config::default(), &Clock::default(), test).unwrap();
}
