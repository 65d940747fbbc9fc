//! Filters, the map of databases, and targets that hold data of their own.

use std::time::{Duration, Instant};

use super::{names, pair};
use crate::support::migration::{Migration, assert_same_content, migrate};
use crate::support::tool::{LIBRARY, tool};
use crate::support::{Reply, wait_until};
use crate::{for_each, quick};

#[test]
fn commands_that_cross_a_filter_leave_the_chosen_keys_right() {
    const OPTIONS: &str = "--keys in:* --keys beacon --db 0 --db 1 --map-db 1:4";
    let (source, target) = pair();
    let mut client = source.client();
    client.pipeline(&["SET out:a 1", "SADD out:set x y", "RPUSH in:list 1 2 3", "SET in:gone 1"]);
    let mut following = Migration::start(&source, &target, &format!("{OPTIONS} --follow"));
    following.wait_for("In step");
    #[rustfmt::skip]
    client.pipeline(&[
        "RENAME out:a in:a", "INCR in:a", "RENAME in:gone out:gone", "SUNIONSTORE in:set out:set",
        "COPY in:set in:copy DB 1", "LMOVE in:list out:list LEFT LEFT", "MSET in:b 1 out:b 2",
        "SET in:moved 1", "MOVE in:moved 1", "SET in:left 1", "MOVE in:left 2",
    ]);
    following.wait_for_a_write(&source, &target);
    drop(following);
    migrate(&source, &target, OPTIONS).exits(0);
    assert_eq!(names(&target, 0), ["beacon", "in:a", "in:b", "in:list", "in:set"]);
    assert_eq!([1, 2, 4].map(|db| names(&target, db)).concat(), ["in:copy", "in:moved"]);
    let replies =
        target.client().pipeline(&["GET in:a", "LRANGE in:list 0 -1", "SELECT 4", "SCARD in:copy"]);
    assert_eq!(replies[..2], [Reply::bulk("2"), Reply::bulks(&["2", "3"])]);
    assert_eq!((replies[3].integer(), source.syncs().0), (2, 1));
}

#[test]
fn a_merge_keeps_the_targets_own_keys_through_flushes_swaps_and_a_new_copy() {
    let (source, target) = pair();
    let (mut client, other_library) =
        (source.client(), LIBRARY.replace("sample", "other").replace("one", "two"));
    target.client().pipeline(&[
        "SET theirs 1",
        "RPUSH both old",
        "RPUSH later old",
        "SELECT 1",
        "SET also 1",
    ]);
    target.client().call(&["FUNCTION", "LOAD", &other_library]);
    client.pipeline(&["RPUSH both new", "SET flushed 1"]);
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    let mut following = Migration::start(&source, &target, "--merge --follow");
    following.wait_for("In step");
    assert_eq!(target.client().ok("LRANGE both 0 -1"), Reply::bulks(&["new"]));
    #[rustfmt::skip]
    client.pipeline(&[
        "DEL theirs both", "FLUSHALL", "FUNCTION FLUSH", "SET swapped 1", "SWAPDB 0 1",
        "RPUSH later new", "SET dropped 1",
    ]);
    let mut reader = target.client();
    following.wait_until("all has arrived", || {
        reader.ok("LRANGE later 0 -1") == Reply::bulks(&["new"])
            && names(&target, 1).contains(&"swapped".into())
            && reader.ok("FUNCTION LIST").items().len() == 1
    });
    following.wait_for_a_write(&source, &target);
    drop(following);
    assert_eq!(source.syncs().0, 1);

    // A run that never finished its copy has no position.
    let mut record: serde_json::Value =
        serde_json::from_slice(reader.ok("GET perdure-tmp-migrate").bytes()).unwrap();
    record["places"] = serde_json::json!([]);
    reader.call(&["SET", "perdure-tmp-migrate", &record.to_string()]);
    client.ok("DEL dropped");
    assert!(
        migrate(&source, &target, "--merge --cutover").exits(0).text().contains("copied again")
    );
    assert_eq!(names(&target, 0), ["beacon", "later", "theirs"]);
    assert_eq!(names(&target, 1), ["also", "swapped"]);
    assert_eq!(reader.ok("FCALL two 0").integer(), 1);
}

#[test]
fn replacing_deletes_what_the_filters_cover_and_nothing_else() {
    let (source, target) = pair();
    source.client().pipeline(&["SET a:new 1", "SET b:new 1"]);
    target.client().pipeline(&["SET a:old 1", "SET b:old 1", "SELECT 3", "SET a:elsewhere 1"]);
    target.client().call(&["FUNCTION", "LOAD", LIBRARY]);
    migrate(&source, &target, "--replace --keys a:* --db 0").exits(0);
    assert_eq!([names(&target, 0), names(&target, 3)].concat(), ["a:new", "b:old", "a:elsewhere"]);
    assert_eq!(target.client().ok("FUNCTION LIST").items().len(), 1);
    migrate(&source, &target, "--replace").exits(0);
    assert_same_content(&source, &target);
    assert!(target.client().ok("FUNCTION LIST").items().is_empty());
}

#[test]
fn the_rate_is_kept_and_shown_with_an_eta() {
    let (source, target) = pair();
    for_each(&mut source.client(), 0..1500, |n| format!("SET key:{n} {n}"));
    let start = Instant::now();
    let mut following = Migration::start(&source, &target, "--follow --rate 500");
    following.wait_for("In step");
    assert!(start.elapsed() > Duration::from_millis(2900));
    let output = following.output();
    assert!(
        ["of 1,500 keys", "keys/s, ETA", "lag "].iter().all(|it| output.contains(it)),
        "{output}"
    );
}

#[test]
fn a_large_value_goes_in_small_commands_and_appears_whole() {
    let (source, target) = pair();
    for_each(&mut source.client(), 0..6000, |n| format!("RPUSH large {n:01000}"));
    let mut reader = target.client();
    reader.ok("CONFIG SET client-query-buffer-limit 2mb");
    let mut copying = Migration::start(&source, &target, "");
    copying.wait_until("it is there", || {
        let len = reader.ok("LLEN large").integer();
        assert!([0, 6000].contains(&len), "{len} elements are visible");
        len > 0
    });
    copying.exits(0);
    assert_same_content(&source, &target);
}

#[test]
fn a_key_that_has_expired_in_a_file_displaces_nothing() {
    let (source, target) = (quick().set("enable-debug-command", "yes").start(), quick().start());
    source.client().ok("DEBUG SET-ACTIVE-EXPIRE 0");
    source.client().pipeline(&["SET both old PX 50", "SET other 1", "SAVE"]);
    let snapshot = source.snapshots().pop().unwrap();
    wait_until("it expires", || source.client().ok("EXISTS both").integer() == 0);
    target.client().ok("SET both mine");
    tool(&target.home(), &format!("migrate {} {} --merge", snapshot.display(), target.url()))
        .exits(0);
    assert_eq!(target.client().ok("MGET both other"), Reply::bulks(&["mine", "1"]));
}

#[test]
fn a_key_that_a_live_source_has_yet_to_delete_for_its_deadline_displaces_nothing() {
    let launch = quick().set("repl-backlog-size", "100mb").set("enable-debug-command", "yes");
    let (source, target) = (launch.start(), quick().start());
    let mut client = source.client();
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    #[rustfmt::skip]
    client.pipeline(&[
        "SET early old PX 20", "SET late old PX 20", "HSETEX fields PX 20 FIELDS 1 a old",
        "SET reborn old PX 20", "SET clock 1 PX 40",
    ]);
    wait_until("they expire", || client.ok("EXISTS clock").integer() == 0);
    target.client().pipeline(&["MSET early mine late mine reborn mine", "HSET fields a mine"]);
    let mut following = Migration::start(&source, &target, "--merge --follow");
    following.wait_for("In step");
    assert_eq!(client.ok("DBSIZE").integer(), 4, "the snapshot had them");
    client.pipeline(&["GET early", "APPEND reborn new"]);
    following.wait_for_a_write(&source, &target);
    drop(following);
    let mut following = Migration::start(&source, &target, "--merge --follow");
    following.wait_for("In step");
    client.pipeline(&["GET late", "HGET fields a"]);
    following.wait_for_a_write(&source, &target);
    drop(following);
    migrate(&source, &target, "--merge").exits(0);
    assert_eq!((client.ok("DBSIZE").integer(), source.syncs().0), (2, 1));
    let mut reader = target.client();
    assert_eq!(reader.ok("MGET early late reborn"), Reply::bulks(&["mine", "mine", "new"]));
    assert_eq!(reader.ok("HGET fields a").text(), "mine");
    assert_eq!(names(&target, 0), ["beacon", "early", "fields", "late", "reborn"]);
}
