//! A full disk refuses writes, serves reads, and resumes by itself.

use super::rig::{Clock, Node, Reply, assert_same, config, recover, with_node};
use crate::config::Config;
use crate::disk::sim::SimDisk;

/// Writes until one is refused, and returns the refusal.
fn fill(node: &mut Node) -> String {
    for key in 0..10_000 {
        let reply = node.run(&format!("SET key{key} {}", "v".repeat(100)));
        node.write_log().unwrap();
        if reply.is_error() {
            return reply.error().into();
        }
        assert!(node.is_acknowledged());
    }
    panic!("the disk never filled");
}

#[test]
fn a_full_disk_refuses_writes_but_not_reads_or_deletes_and_resumes() {
    let (disk, clock) = (SimDisk::default(), Clock::default());
    let test = |node: &mut Node| {
        disk.set_free_bytes(Some(40_000));
        assert!(fill(node).starts_with("MISCONF"));
        assert_eq!(node.run("STRLEN key0").integer(), 100);
        assert_eq!(node.run("DEL key1").integer(), 1);
        node.write_log().unwrap();
        assert!(node.is_acknowledged());
        assert!(node.run("SET refused 1").is_error());
        disk.set_free_bytes(None);
        node.write_log().unwrap();
        assert_eq!(node.run("SET accepted 1"), Reply::ok());
        node.write_log().unwrap();
        node.content()
    };
    let expected = with_node(&disk, &Config::default(), &clock, test).unwrap();
    assert_same(&expected, &recover(&disk).unwrap(), "after a restart");
}

#[test]
fn a_write_that_overshoots_waits_unacknowledged_and_reads_hide_what_has_expired() {
    let (disk, clock) = (SimDisk::default(), Clock::default());
    let test = |node: &mut Node| {
        node.run("SET brief 1 PX 10");
        node.write_log().unwrap();
        disk.set_free_bytes(Some(0));
        node.run(&format!("SET large {}", "v".repeat(50_000)));
        node.write_log().unwrap();
        assert!(!node.is_acknowledged());
        assert!(node.run("DEL large").is_error());
        clock.advance(11);
        assert!(node.run("GET brief").is_null());
        assert_eq!(node.content().key_count(), 2);
        disk.set_free_bytes(None);
        node.write_log().unwrap();
        assert!(node.is_acknowledged());
        node.content()
    };
    let expected = with_node(&disk, &Config::default(), &clock, test).unwrap();
    assert_same(&expected, &recover(&disk).unwrap(), "after a restart");
}

#[test]
fn a_store_starts_on_a_full_disk() {
    let disk = SimDisk::default();
    let write = |node: &mut Node| (node.run("SET key value"), node.writer.write().unwrap());
    with_node(&disk, &Config::default(), &Clock::default(), write).unwrap();
    disk.set_free_bytes(Some(0));
    let test = |node: &mut Node| {
        assert_eq!(node.run("GET key"), Reply::bulk("value"));
        assert!(node.run("SET key other").is_error());
        disk.set_free_bytes(None);
        node.write_log().unwrap();
        assert_eq!(node.run("SET key other"), Reply::ok());
        node.write_log().unwrap();
        assert!(node.is_acknowledged());
    };
    with_node(&disk, &Config::default(), &Clock::default(), test).unwrap();
}

#[test]
fn a_failed_save_refuses_writes_only_when_no_log_protects_them() {
    for (appendonly, refuses) in [("yes", false), ("no", true)] {
        let disk = SimDisk::default();
        let test = |node: &mut Node| {
            node.run("SET key 1");
            node.write_log().unwrap();
            disk.set_free_bytes(Some(100));
            assert!(node.save().is_err());
            assert_eq!(node.run("SET key 2").is_error(), refuses);
            disk.set_free_bytes(None);
            node.save().unwrap();
            assert_eq!(node.run("SET key 3"), Reply::ok());
        };
        with_node(&disk, &config(&format!("appendonly {appendonly}")), &Clock::default(), test)
            .unwrap();
    }
}

#[test]
fn a_script_is_not_cut_off_between_a_pop_and_a_push() {
    let disk = SimDisk::default();
    let test = |node: &mut Node| {
        node.run("RPUSH waiting job");
        disk.set_free_bytes(Some(40_000));
        fill(node);
        let script = "redis.call('LPUSH', 'active', redis.call('RPOP', 'waiting'))";
        assert!(node.call(&["EVAL", script, "0"]).is_error());
        assert_eq!(node.run("LLEN waiting").integer(), 1);
    };
    with_node(&disk, &Config::default(), &Clock::default(), test).unwrap();
}
