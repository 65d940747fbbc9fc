//! What stops a migration, and what it does where a server forbids something.

use rustix::process::Signal;

use super::{names, pair};
use crate::support::migration::{Migration, assert_same_content, migrate};
use crate::support::tool::{FIELD_DEADLINE, LIBRARY, tool, write_sample};
use crate::support::verifying::{assert_equal, write_huge};
use crate::{for_each, quick};

#[test]
fn a_target_with_data_the_source_itself_a_replica_and_a_cluster_are_refused_unchanged() {
    let (source, target) = pair();
    source.client().ok("SET from source");
    target.client().pipeline(&["SELECT 5", "SET own 1"]);
    let (replica, cluster) =
        (quick().replica_of(source.port()).start(), quick().set("cluster-enabled", "yes").start());
    replica.catch_up_with(&source);
    for (from, to, options, reason) in [
        (&source, &target, "", "--replace"),
        (&source, &target, "--dry-run", "--merge"),
        (&source, &source, "--replace", "is the source"),
        (&replica, &source, "--replace", "is the source"),
        (&target, &replica, "--replace", "not a primary"),
        (&replica, &target, "--replace --cutover", "is a replica"),
        (&source, &cluster, "", "a cluster cannot be the target"),
    ] {
        let refusal = migrate(from, to, options).exits(2).stderr;
        assert!(refusal.contains(reason), "{options}: {refusal}");
    }
    for (options, reason) in [("--replace", "is the source"), ("--follow", "cannot be followed")] {
        let refusal = tool(&source.home(), &format!("migrate data {} {options}", source.url()));
        assert!(refusal.exits(2).stderr.contains(reason), "{options}");
    }
    assert_eq!([names(&source, 0), names(&target, 0), names(&target, 5)].concat(), ["from", "own"]);
}

#[test]
fn a_target_whose_writes_are_paused_is_refused_for_what_it_is_or_for_the_pause() {
    let (source, target) = pair();
    target.client().ok("CLIENT PAUSE 600000 WRITE");
    for (from, reason) in [(&target, "is the source"), (&source, "CLIENT UNPAUSE")] {
        let refusal = migrate(from, &target, "").exits(2).stderr;
        assert!(refusal.contains(reason), "{refusal}");
    }
    target.client().ok("CLIENT UNPAUSE");
    migrate(&source, &target, "").exits(0);
}

#[test]
fn what_cannot_be_carried_is_named_by_a_dry_run_stops_the_job_and_can_be_skipped() {
    let (source, target) = (pair().0, quick().set("databases", "2").start());
    source.client().pipeline(&["SET fits 1", "SELECT 7", "SET homeless 1"]);
    let report = migrate(&source, &target, "--dry-run").exits(1).text();
    assert!(report.contains("Would copy 1 key") && report.contains("\"homeless\""), "{report}");
    assert_eq!((names(&target, 0).len(), source.syncs()), (0, (0, 0)));
    let refusal = migrate(&source, &target, "").exits(2).stderr;
    assert!(
        refusal.contains("\"homeless\"") && refusal.contains("--skip-unsupported"),
        "{refusal}"
    );
    assert!(migrate(&source, &target, "--db 0").exits(2).stderr.contains("unfinished migration"));

    let mut following = Migration::start(&source, &target, "--follow --skip-unsupported");
    following.wait_for("In step");
    source.client().pipeline(&["SELECT 7", "RPUSH later 1"]);
    following.wait_for_a_write(&source, &target);
    drop(following);
    let report = migrate(&source, &target, "--skip-unsupported --json").exits(0).json();
    let skipped = report["skipped"].to_string();
    assert!(skipped.contains("homeless") && skipped.contains("later"), "{report}");
    assert_eq!(names(&target, 0), ["beacon", "fits"]);
}

#[test]
fn a_source_that_forbids_psync_is_scanned_and_says_so() {
    let (source, target) = pair();
    write_sample(&mut source.client());
    source.client().ok("ACL SETUSER managed on >hush ~* &* +@all -psync -sync");
    let line = format!("migrate redis://managed:hush@127.0.0.1:{} {}", source.port(), target.url());
    let refusal = tool(&target.home(), &format!("{line} --follow")).exits(2).stderr;
    assert!(refusal.contains("cannot be followed") && names(&target, 0).is_empty(), "{refusal}");
    assert!(tool(&target.home(), &format!("{line} --dry-run")).exits(0).text().contains("PSYNC"));
    let report = tool(&target.home(), &line).exits(0).text();
    assert!(report.contains("no snapshot") && report.contains("verify --fix"), "{report}");
    assert!(!(report + &refusal).contains("hush"));
    assert_same_content(&source, &target);
}

#[test]
fn a_target_that_forbids_some_commands_gets_others() {
    let (source, target) = pair();
    let mut client = source.client();
    write_sample(&mut client);
    client.ok(FIELD_DEADLINE);
    target
        .client()
        .ok("ACL SETUSER managed on >hush ~* &* +@all -restore -lpush -flushall -config");
    let ends = format!("{} redis://managed:hush@127.0.0.1:{}", source.url(), target.port());
    let mut following = Migration::with_arguments(&format!("{ends} --follow"));
    following.wait_for("In step");
    client.pipeline(&["INCR small:number", "LPUSH small:list first", "INCR small:number"]);
    let mut reader = target.client();
    following.wait_until("the list is copied", || reader.ok("LLEN small:list").integer() == 4);
    following.signal(Signal::TERM);
    assert!(following.exits(0).contains("The same command goes on"));
    tool(&target.home(), &format!("migrate {ends}")).exits(0);
    assert_same_content(&source, &target);
}

#[test]
fn files_folders_and_repositories_are_sources_and_a_damaged_one_replaces_nothing() {
    let (source, target) = pair();
    let (mut client, home) = (source.client(), source.home());
    write_sample(&mut client);
    write_huge(&mut client);
    client.ok(FIELD_DEADLINE);
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    tool(&home, "convert data dump.rdb").exits(0);
    tool(&home, &format!("backup {} repository", source.url())).exits(0);
    for place in ["dump.rdb", "data", "repository"] {
        target.client().pipeline(&["SET extra 1", "DEL huge:list"]);
        tool(&home, &format!("migrate {place} {} --replace", target.url())).exits(0);
        assert_equal(&home, &format!("{} {}", source.url(), target.url()));
    }
    let bytes = std::fs::read(home.join("dump.rdb")).unwrap();
    std::fs::write(home.join("cut.rdb"), &bytes[..bytes.len() - 20]).unwrap();
    tool(&home, &format!("migrate cut.rdb {} --replace", target.url())).exits(2);
    assert_same_content(&source, &target);
}

#[test]
fn a_target_that_runs_out_of_memory_fails_the_job_whether_it_evicts_or_not() {
    let (source, target) = pair();
    for_each(&mut source.client(), 0..3000, |n| format!("SET key:{n} {n:01000} EX 9000000"));
    let mut client = target.client();
    let limit = client.info_number("used_memory") + 1_000_000;
    for (policy, reason) in [("noeviction", "OOM"), ("volatile-random", "has evicted")] {
        client.ok(&format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}"));
        let refusal = migrate(&source, &target, "").exits(2).stderr;
        assert!(refusal.contains(reason), "{refusal}");
        client.ok("CONFIG SET maxmemory 0");
    }
    migrate(&source, &target, "").exits(0);
    assert_same_content(&source, &target);
}
