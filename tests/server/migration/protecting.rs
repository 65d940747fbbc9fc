//! A wrong source or a wrong option costs the target nothing.

use std::fs;

use super::{names, pair};
use crate::support::Server;
use crate::support::migration::{Migration, assert_same_content, migrate};
use crate::support::tool::{Ran, tool};
use crate::{for_each, quick};

#[track_caller]
fn assert_refused(ran: Ran, reason: &str) {
    let refusal = ran.exits(2).stderr;
    assert!(refusal.contains(reason), "{refusal}");
}

#[track_caller]
fn assert_says(ran: Ran, code: i32, words: &str) {
    let text = ran.exits(code).text();
    assert!(text.contains(words), "{text}");
}

fn verify(a: &Server, b: &Server, options: &str) -> Ran {
    tool(&a.home(), &format!("verify {} {} --lag 0 {options}", a.url(), b.url()))
}

fn migrate_lines(lines: &str, target: &Server, options: &str) -> Ran {
    fs::write(target.home().join("keys.jsonl"), lines).unwrap();
    tool(&target.home(), &format!("migrate keys.jsonl {} {options}", target.url()))
}

#[test]
fn an_unfinished_copy_is_no_source_until_it_is_finished() {
    let (original, copy) = pair();
    original.client().ok("SET early 1");
    Migration::start(&original, &copy, "--follow").wait_for("In step");
    original.client().ok("SET late 1");
    for options in ["", "--replace", "--merge", "--replace --dry-run"] {
        assert_refused(migrate(&copy, &original, options), "swapped");
    }
    assert_refused(verify(&copy, &original, "--fix"), "swapped");
    assert_eq!(names(&original, 0), ["early", "late"]);
    original.client().ok("DEL early");
    assert_says(verify(&copy, &original, ""), 1, "unfinished migration");
    let export = tool(&copy.home(), &format!("convert {} copy.jsonl", copy.url()));
    assert_says(export, 0, "unfinished migration");
    migrate(&original, &copy, "").exits(0);
    migrate(&copy, &original, "--replace").exits(0);
    assert_eq!(names(&original, 0), ["late"]);
}

#[test]
fn a_wrong_map_deletes_nothing_and_leaves_no_claim() {
    let (source, target) = pair();
    source.client().pipeline(&["SET zero 0", "SELECT 1", "SET one 1"]);
    tool(&target.home(), &format!("convert {} both.rdb", source.url())).exits(0);
    let refuse_all = |options: &str| {
        for from in [source.url().as_str(), "both.rdb"] {
            for (map, reason) in [("1:0", "would both go"), ("1:99", "no database")] {
                let line = format!("migrate {from} {} --map-db {map} {options}", target.url());
                assert_refused(tool(&target.home(), &line), reason);
            }
        }
    };
    refuse_all("");
    assert!(names(&target, 0).is_empty());
    target.client().ok("SET own 1");
    refuse_all("--replace");
    assert_eq!(names(&target, 0), ["own"]);
    migrate(&source, &target, "--map-db 1:0 --keys one --merge").exits(0);
    assert_eq!(names(&target, 0), ["one", "own"]);
}

#[test]
fn an_empty_source_replaces_nothing() {
    let (empty, full) = pair();
    full.client().ok("SET own 1");
    for options in ["", "--replace", "--replace --dry-run"] {
        assert_refused(migrate(&empty, &full, options), "swapped");
    }
    let expired = r#"{"key":"old","type":"string","expire_ms":1000,"value":"1"}"#;
    for lines in ["", expired] {
        assert_refused(migrate_lines(lines, &full, "--replace"), "swapped");
    }
    assert_says(verify(&empty, &full, "--fix"), 1, "swapped");
    assert_says(migrate_lines(expired, &full, "--merge"), 0, "1 key that had expired");
    migrate(&empty, &full, "--replace --keys other:*").exits(0);
    assert_eq!(names(&full, 0), ["own"]);
}

#[test]
fn a_source_that_restarts_empty_replaces_nothing() {
    let (mut source, target) = (quick().set("appendonly", "no").start(), quick().start());
    source.client().ok("SET last 1");
    Migration::start(&source, &target, "--replace --follow").wait_for("In step");
    source.kill();
    source.files().iter().for_each(|file| fs::remove_file(file).unwrap());
    source.start();
    assert_refused(migrate(&source, &target, "--replace"), "only 0 keys");
    assert_eq!(target.client().ok("EXISTS last").integer(), 1);
}

#[test]
fn a_replica_without_its_link_can_be_read_but_deletes_nothing_until_it_is_promoted() {
    let (mut primary, target) = pair();
    primary.client().ok("SET early 1");
    let replica = quick().replica_of(primary.port()).start();
    replica.catch_up_with(&primary);
    primary.kill();
    replica.client().wait_for_info("master_link_status", "down");
    target.client().ok("MSET early 1 late 1");
    assert_refused(verify(&replica, &target, "--fix"), "REPLICAOF NO ONE");
    assert_refused(migrate(&replica, &target, "--replace"), "REPLICAOF NO ONE");
    assert_eq!(names(&target, 0), ["early", "late"]);
    let export = tool(&replica.home(), &format!("convert {} last.rdb", replica.url()));
    let rescue = quick().start();
    assert_refused(migrate(&replica, &target, "--merge"), "REPLICAOF NO ONE");
    assert_refused(migrate(&replica, &rescue, "--follow --dry-run"), "REPLICAOF NO ONE");
    let dry_run = migrate(&replica, &rescue, "--dry-run");
    for (ran, code) in [(export, 0), (dry_run, 0), (verify(&replica, &target, ""), 1)] {
        assert_says(ran, code, "link to its primary is down");
    }
    assert_says(migrate(&replica, &rescue, ""), 0, "link to its primary is down");
    assert_same_content(&replica, &rescue);
    replica.client().ok("REPLICAOF NO ONE");
    migrate(&replica, &target, "--replace").exits(0);
    assert_same_content(&replica, &target);
}

#[test]
fn a_merge_says_before_and_after_that_the_target_evicts_its_own_keys() {
    let (source, target) = pair();
    let mut client = target.client();
    for_each(&mut source.client(), 0..3000, |n| format!("SET key:{n} {n:01000} EX 9000000"));
    for_each(&mut client, 0..100, |n| format!("SET own:{n} {n} EX 8000000"));
    let limit = client.info_number("used_memory") + 1_000_000;
    client.ok(&format!("CONFIG SET maxmemory {limit} maxmemory-policy noeviction"));
    assert!(!migrate(&source, &target, "--merge --dry-run").exits(0).text().contains("evict"));
    client.ok("CONFIG SET maxmemory-policy volatile-ttl");
    assert_says(migrate(&source, &target, "--merge --dry-run"), 0, "will evict its own keys");
    let told = migrate(&source, &target, "--merge").exits(2).stderr;
    assert!(told.contains("will evict its own keys"), "{told}");
    assert_eq!(told.matches("own keys may be among them").count(), 1, "{told}");
}

#[test]
fn verify_says_if_two_addresses_are_one_server() {
    let (server, other) = pair();
    let line = format!("verify {} redis://localhost:{}", server.url(), server.port());
    assert_says(tool(&server.home(), &line), 0, "the same server");
    assert!(!verify(&server, &other, "").exits(0).text().contains("the same server"));
}
