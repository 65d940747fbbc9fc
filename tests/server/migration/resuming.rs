//! Kills, cut links, failed commands and lost positions.

use rustix::process::Signal;

use super::{names, pair};
use crate::support::Wire;
use crate::support::migration::{Migration, assert_same_content, counting, migrate, moments};
use crate::support::verifying::write_huge;
use crate::{for_each, quick};

#[test]
fn a_kill_at_any_moment_loses_and_doubles_nothing() {
    let ((source, target), mut wait) = (pair(), moments());
    for_each(&mut source.client(), 0..3000, |n| format!("RPUSH list:{n} {n}"));
    let load = counting(&source);
    for _ in 0..4 {
        let _copying = Migration::start(&source, &target, "--follow --rate 10000");
        wait(300);
    }
    Migration::start(&source, &target, "--follow").wait_for_a_write(&source, &target);
    Migration::start(&source, &target, "--follow").wait_for("In step");
    let copies = source.syncs().0;
    for round in 0..24 {
        let mut following = Migration::start(&source, &target, "--follow");
        if round % 3 > 0 {
            following.wait_for("Going on");
        }
        wait(120);
    }
    let rounds = load.stop();
    let report = migrate(&source, &target, "--json").exits(0).json();
    assert_eq!((report["resumed"].as_bool(), source.syncs().0), (Some(true), copies));
    assert_eq!(target.client().ok("GET total").text(), rounds.to_string());
    assert_same_content(&source, &target);
}

#[test]
fn cut_links_and_a_crashed_target_lose_and_double_nothing() {
    let (source, mut target, mut wait) = (pair().0, quick().start(), moments());
    let (wires, load) = ([source.port(), target.port()].map(Wire::to), counting(&source));
    let ends = wires.each_ref().map(|wire| format!("redis://127.0.0.1:{}", wire.port)).join(" ");
    let mut following = Migration::with_arguments(&format!("{ends} --follow"));
    following.wait_for("In step");
    for round in 0..7 {
        wait(60);
        if round == 3 {
            target.kill_and_restart()
        } else {
            wires[round % 2].cut()
        }
        following.wait_for_a_write(&source, &target);
    }
    load.stop();
    Migration::with_arguments(&ends).exits(0);
    assert!(following.exits(0).contains("Another run"));
    assert_eq!(source.syncs().0, 1);
    assert_same_content(&source, &target);
}

#[test]
fn a_frozen_run_that_wakes_after_another_has_taken_over_writes_nothing() {
    let (source, target) = pair();
    let (load, mut frozen) = (counting(&source), Migration::start(&source, &target, "--follow"));
    frozen.wait_for("In step");
    frozen.signal(Signal::STOP);
    load.wait_for_rounds(100);
    let mut following = Migration::start(&source, &target, "--follow");
    following.wait_for_a_write(&source, &target);
    frozen.signal(Signal::CONT);
    assert!(frozen.exits(0).contains("Another run has taken over"));
    load.stop();
    migrate(&source, &target, "").exits(0);
    assert_same_content(&source, &target);
}

#[test]
fn a_flush_that_spared_the_record_does_not_fail_a_follower_that_is_taken_over_later() {
    let (source, target) = pair();
    source.client().ok("SET key 1");
    let mut following = Migration::start(&source, &target, "--db 0 --follow");
    following.wait_for("In step");
    let mut client = target.client();
    client.pipeline(&["SELECT 5", "FLUSHDB"]);
    client.ok("MONITOR");
    // Once a second heartbeat has begun, a whole one has followed the flush.
    for _ in 0..2 {
        while !client.read().text().contains("commandstats") {}
    }
    following.signal(Signal::STOP);
    migrate(&source, &target, "--db 0 --cutover").exits(0);
    following.signal(Signal::CONT);
    assert!(following.exits(0).contains("Another run"));
}

#[test]
fn a_follower_does_not_take_a_flush_of_its_target_for_another_run() {
    for flush in [&["FLUSHDB"][..], &["FLUSHALL", "SET other 1"], &["SWAPDB 0 2"]] {
        let (source, target) = pair();
        source.client().pipeline(&["SET first 1", "SELECT 1", "SET second 1"]);
        let mut following = Migration::start(&source, &target, "--follow");
        following.wait_for("In step");
        target.client().pipeline(flush);
        assert!(following.exits(2).contains("no longer has the record"), "{flush:?}");
    }
}

#[test]
fn a_command_that_fails_on_the_target_has_its_keys_copied() {
    let (source, target) = pair();
    let mut client = source.client();
    write_huge(&mut client);
    client.pipeline(&["SET number 5", "SADD set a"]);
    let mut following = Migration::start(&source, &target, "--follow");
    following.wait_for("In step");
    target.client().pipeline(&["SET number spoilt", "SET set spoilt", "SET huge:list spoilt"]);
    #[rustfmt::skip]
    client.pipeline(&[
        "MULTI", "INCR fine", "INCR number", "COPY number copy", "SADD set b", "RPUSH huge:list last",
        "INCR fine", "EXEC",
    ]);
    following.wait_for_a_write(&source, &target);
    drop(following);
    migrate(&source, &target, "").exits(0);
    assert_same_content(&source, &target);
}

#[test]
fn a_lost_position_means_a_new_copy_unless_the_source_is_empty() {
    let (mut source, target) = (quick().set("appendonly", "no").start(), quick().start());
    source.client().pipeline(&["SET kept 1", "SET deleted 1"]);
    Migration::start(&source, &target, "--follow").wait_for("In step");
    source.kill();
    source.files().iter().for_each(|file| std::fs::remove_file(file).unwrap());
    source.start();
    assert!(migrate(&source, &target, "").exits(2).stderr.contains("only 0 keys"));
    assert!(names(&target, 0).contains(&"deleted".into()));
    source.client().ok("SET kept 2");
    let report = migrate(&source, &target, "").exits(0).text();
    assert!(report.contains("no longer has the target's position"), "{report}");
    assert_same_content(&source, &target);
}
