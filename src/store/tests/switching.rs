//! Turning the log off and on.

use super::rig::{Clock, Node, Reply, config, with_node};
use crate::config::Config;
use crate::disk::sim::SimDisk;

#[test]
fn log_that_was_still_queued_when_it_was_turned_off_does_not_stop_a_start() {
    let disk = SimDisk::default();
    let switch = |node: &mut Node| {
        node.run(&format!("SET large {}", "v".repeat(50_000)));
        node.configure("appendonly no");
        node.run("INCR count");
        node.save().unwrap();
    };
    with_node(&disk, &Config::default(), &Clock::default(), switch).unwrap();
    let found = with_node(&disk, &Config::default(), &Clock::default(), |it| it.run("GET count"));
    assert_eq!(found.unwrap(), Reply::bulk("1"));
}

#[test]
fn asking_for_the_log_again_waits_too_until_its_snapshot_is_durable() {
    let disk = SimDisk::default();
    let test = |node: &mut Node| {
        let ask = |node: &Node| node.configure("appendonly yes");
        node.run("SET unlogged 1");
        let (mut first, mut second) = (ask(node).unwrap(), ask(node).unwrap());
        disk.set_free_bytes(Some(100));
        let save = node.store.begin_save();
        let mut during_save = ask(node).unwrap();
        node.finish_save(save).unwrap_err();
        assert!(first.try_recv().unwrap().is_err() && second.try_recv().unwrap().is_err());
        assert!(during_save.try_recv().is_err());
        let mut after_failure = ask(node).unwrap();
        disk.set_free_bytes(None);
        node.save().unwrap();
        assert!(
            during_save.try_recv().unwrap().is_ok() && after_failure.try_recv().unwrap().is_ok()
        );
        assert!(ask(node).is_none());
    };
    with_node(&disk, &config("appendonly no"), &Clock::default(), test).unwrap();
}

#[test]
fn a_log_that_lacks_its_snapshot_takes_no_deletion_on_a_full_disk() {
    let disk = SimDisk::default();
    let test = |node: &mut Node| {
        node.run("SET unlogged 1");
        node.configure("appendonly yes");
        let save = node.store.begin_save();
        node.run(&format!("SET filler {}", "v".repeat(2000)));
        node.writer.write().unwrap();
        disk.set_free_bytes(Some(0));
        node.store.log.prepare_spare(drop);
        assert!(matches!(node.store.log.room(), crate::log::Room::OnlyDeletes(_)));
        save.checkpoint.as_ref().unwrap().abandon();
        let mut worker = Default::default();
        while save.checkpoint.as_ref().unwrap().step(&mut worker) {}
        node.store.end_save(save).unwrap_err();
        assert!(node.run("DEL unlogged").error().starts_with("MISCONF"));
    };
    with_node(&disk, &config("appendonly no"), &Clock::default(), test).unwrap();
}
