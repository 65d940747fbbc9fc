//! A cutover says to switch only when that is safe, and otherwise lets the source go on.

use std::time::Duration;

use rustix::process::Signal;

use super::pair;
use crate::support::migration::{Migration, assert_same_content, counting, migrate};
use crate::support::{retry_until, wait_until};
use crate::{for_each, quick};

#[test]
fn a_cutover_leaves_the_source_paused_and_the_target_equal() {
    let (source, target) = pair();
    let load = counting(&source);
    load.wait_for_rounds(50);
    let report = migrate(&source, &target, "--cutover").exits(0).text();
    assert!(report.contains("Switch your clients") && !report.contains("Fixed"), "{report}");
    assert_same_content(&source, &target);
    let mut writer = source.client();
    writer.send("SET late 1");
    assert!(writer.is_silent_for(Duration::from_millis(100)));
    source.client().ok("CLIENT UNPAUSE");
    load.wait_for_rounds(1);
}

#[test]
fn a_cutover_that_fails_lets_the_source_go_on_and_can_be_repeated() {
    let (source, target) = pair();
    let load = counting(&source);
    let mut following = Migration::start(&source, &target, "--follow");
    following.wait_for("In step");
    // Only the verification reads this key.
    target.client().ok("SET !stray 1");
    target.client().ok("ACL SETUSER default resetkeys ~[^!]*");
    let refusal = migrate(&source, &target, "--cutover").exits(2).stderr;
    assert!(refusal.contains("called off"), "{refusal}");
    load.wait_for_rounds(20);
    target.client().ok("ACL SETUSER default allkeys");
    migrate(&source, &target, "--cutover").exits(0);
    assert_same_content(&source, &target);
}

#[test]
fn a_frozen_cutover_that_wakes_after_another_neither_writes_nor_lifts_the_pause() {
    let (source, target, frozen) = retry_until("a cutover is frozen while it verifies", || {
        let (source, target) = pair();
        for_each(&mut source.client(), 0..20_000, |n| format!("SET key:{n} old"));
        let mut cutover = Migration::start(&source, &target, "--follow --cutover --replace");
        cutover.freeze_between("Verifying", "Switch").then_some((source, target, cutover))
    });
    migrate(&source, &target, "--cutover --replace").exits(0);
    let mut client = target.client();
    for_each(&mut client, 0..20_000, |n| format!("SET key:{n} new"));
    frozen.signal(Signal::CONT);
    wait_until("it ends", || ["perdure:", "Switch"].iter().any(|it| frozen.output().contains(it)));
    let reads: Vec<_> = (0..20_000).step_by(20).map(|n| format!("GET key:{n}")).collect();
    assert!(client.pipeline(&reads).iter().all(|reply| reply.text() == "new"));
    let mut writer = source.client();
    writer.send("SET late 1");
    assert!(writer.is_silent_for(Duration::from_millis(100)));
}

#[test]
fn a_source_that_has_become_a_replica_meanwhile_is_not_cut_over() {
    let (source, _target, heir, cutover) = retry_until("a cutover is frozen in its copy", || {
        let (source, target) = pair();
        for_each(&mut source.client(), 0..300, |n| format!("SET key:{n} {n}"));
        let heir = quick().replica_of(source.port()).start();
        heir.catch_up_with(&source);
        let mut cutover = Migration::start(&source, &target, "--follow --cutover --rate 150");
        cutover.freeze_between("Copying", "Catching up").then_some((source, target, heir, cutover))
    });
    heir.client().ok("REPLICAOF NO ONE");
    source.follow(heir.port());
    source.catch_up_with(&heir);
    cutover.signal(Signal::CONT);
    let output = cutover.exits(2);
    assert!(output.contains("no longer a primary") || output.contains("is a replica"), "{output}");
}

#[test]
fn a_follower_that_a_cutover_takes_over_ends_well_however_late_it_notices() {
    for is_late in [false, true] {
        let (source, target) = pair();
        source.client().ok("SET key old");
        let mut following = Migration::start(&source, &target, "--replace --follow");
        following.wait_for("In step");
        if is_late {
            following.signal(Signal::STOP);
        }
        migrate(&source, &target, "--replace --cutover").exits(0);
        target.client().ok("SET key new");
        following.signal(Signal::CONT);
        let output = following.exits(0);
        assert!(output.contains("Do not start this one again"), "{output}");
        assert_eq!(target.client().ok("GET key").text(), "new");
    }
}

#[test]
fn a_follower_whose_target_is_emptied_fails() {
    let (source, target) = pair();
    source.client().ok("SET key 1");
    let mut following = Migration::start(&source, &target, "--follow");
    following.wait_for("In step");
    target.client().ok("FLUSHALL");
    assert!(following.exits(2).contains("was emptied"));
}
