//! `perdure verify`, and a running server as the source of the other tools.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::tool::{FIELD_DEADLINE, LIBRARY, tool, tool_fed, write_sample};
use crate::support::verifying::{assert_equal, change_three_things, findings, write_huge};
use crate::support::{Content, Server, now_ms, wait_until};
use crate::{connected, for_each, quick};

fn with_sample() -> Server {
    let server = quick().start();
    let mut client = server.client();
    write_sample(&mut client);
    client.ok(FIELD_DEADLINE);
    assert!(!client.call(&["FUNCTION", "LOAD", LIBRARY]).is_error());
    server
}

fn content_of(server: &Server) -> Content {
    Content::read(server.client())
}

#[test]
fn a_changed_value_deadline_and_group_are_named_and_nothing_else() {
    let (a, b) = (with_sample(), with_sample());
    let (home, b_url) = (a.home(), b.url());
    tool(&home, &format!("convert {} copy.rdb", a.url())).exits(0);
    tool(&home, &format!("backup {} repository", a.url())).exits(0);
    let sources = [&a.url(), "data", "copy.rdb", "repository"];
    sources.iter().for_each(|source| assert_equal(&home, &format!("{source} {b_url}")));
    let expected = change_three_things(&mut b.client(), "differs");
    for source in sources {
        assert_eq!(findings(&home, &format!("{source} {b_url} --lag 0"), 1), expected);
    }
    assert_eq!(findings(&home, &format!("{b_url} copy.rdb --lag 0"), 1), expected);
    assert_equal(&home, &format!("data {b_url} --db 9"));
    assert_eq!(findings(&home, &format!("data {b_url} --keys *:set --lag 0"), 1), expected[1..2]);
    let text = tool(&home, &format!("verify data {b_url} --lag 0")).exits(1).text();
    let line = "Differs: key \"large:set\" in database 0: the deadline is \
                2100-01-01T00:00:00.001Z in A and 2100-01-01T00:00:00.002Z in B\n";
    assert!(text.contains(line) && text.ends_with("They differ in 3 items.\n"), "{text}");
}

#[test]
fn fix_makes_b_equal_to_a_and_leaves_a_as_it_is() {
    let (a, b) = (with_sample(), with_sample());
    let (home, before) = (a.home(), content_of(&a));
    for source in [&a.url(), "data"] {
        let mut client = b.client();
        let [value, deadline, group] = change_three_things(&mut client, "fixed");
        client.pipeline(&["SET own 1", "DEL small:list", "FUNCTION FLUSH"]);
        let other = LIBRARY.replace("sample", "other").replace("one", "two");
        assert!(!client.call(&["FUNCTION", "LOAD", &other]).is_error());
        let expected = [
            "fixed other extra",
            "fixed sample missing",
            &value,
            &deadline,
            "fixed own extra",
            "fixed small:list missing",
            &group,
        ];
        assert_eq!(findings(&home, &format!("{source} {} --fix --lag 0", b.url()), 0), expected);
        assert_eq!(content_of(&b).difference(&before, 0), None);
        assert_eq!(client.ok("FCALL one 0").integer(), 1);
    }
    assert_eq!(content_of(&a).difference(&before, 0), None);
}

#[test]
fn fix_deletes_nothing_under_merge_or_where_a_is_empty_and_never_writes_to_a() {
    let (a, b) = (quick().start(), quick().start());
    let (home, both) = (a.home(), format!("{} {} --lag 0 --fix", a.url(), b.url()));
    b.client().ok("SET own 1");
    assert_eq!(findings(&home, &both, 1), ["differs own extra"]);
    a.client().ok("SET copied 1");
    assert_eq!(findings(&home, &format!("{both} --merge"), 0), ["fixed copied missing"]);
    assert_eq!(b.client().ok("EXISTS own copied").integer(), 2);
    let itself = format!("{} redis://localhost:{} --map-db 0:1", a.url(), a.port());
    b.client().ok("SET perdure-tmp-migrate record");
    for (arguments, cause) in [
        (itself, "it is A itself"),
        (b.url() + " data", "it is no server"),
        (format!("data {}", b.url()), "is unfinished"),
    ] {
        let refused = tool(&home, &format!("verify {arguments} --fix")).exits(2);
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

#[test]
fn fix_by_type_copies_a_key_of_another_type_and_a_database_that_b_lacks_can_be_skipped() {
    let (a, b) = (quick().set("databases", "32").start(), quick().start());
    let (home, both) = (a.home(), format!("{} {} --lag 0 --fix", a.url(), b.url()));
    a.client().pipeline(&["SET same 1", "RPUSH key a", "SADD other a", "SELECT 20", "SADD far a"]);
    b.client().pipeline(&["SET same 1", "SET key a"]);
    assert_eq!(findings(&home, &format!("{both} --type string"), 0), ["fixed key type"]);
    assert_eq!(b.client().ok("LLEN key").integer(), 1);
    let expected = ["fixed other missing", "skipped far unsupported"];
    assert_eq!(findings(&home, &format!("{both} --skip-unsupported"), 0), expected);
}

#[test]
fn a_write_on_its_way_to_b_is_no_difference_and_one_that_never_arrives_is() {
    let (a, b) = (quick().start(), quick().start());
    let (home, both) = (a.home(), format!("{} {}", a.url(), b.url()));
    a.client().ok("SET late 1");
    std::thread::scope(|scope| {
        let verify = scope.spawn(|| assert_equal(&home, &format!("{both} --lag 20")));
        wait_until("B is asked for the key", || b.client().info_number("keyspace_misses") > 0);
        b.client().ok("SET late 1");
        verify.join().unwrap();
    });
    let is_done = AtomicBool::new(false);
    let found = std::thread::scope(|scope| {
        let mut client = a.client();
        client.ok("INCR busy");
        let is_done = &is_done;
        scope.spawn(move || {
            while !is_done.load(Ordering::Relaxed) {
                client.ok("INCR busy");
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let verify = scope.spawn(|| findings(&home, &format!("{both} --lag 0.2"), 1)).join();
        is_done.store(true, Ordering::Relaxed);
        verify.unwrap()
    });
    // On a crowded machine, the writer may be held up for as long as the lag.
    assert!(found == ["changing busy missing"] || found == ["differs busy missing"], "{found:?}");
}

#[test]
fn expired_keys_in_a_file_and_scratch_keys_on_a_server_do_not_count() {
    let server = quick().start();
    let (home, mut client, deadline_ms) = (server.home(), server.client(), now_ms() + 100);
    let lines = format!(
        "{{\"key\":\"brief\",\"type\":\"string\",\"expire_ms\":{deadline_ms},\"value\":\"1\"}}\n\
         {{\"key\":\"h\",\"type\":\"hash\",\"value\":[[\"a\",\"1\"],[\"b\",\"2\",{deadline_ms}]]}}"
    );
    std::fs::write(home.join("old.jsonl"), lines).unwrap();
    client.pipeline(&["HSET h a 1", "SET perdure-tmp-0 1"]);
    assert_equal(&home, &format!("old.jsonl {} --lag 20", server.url()));
}

#[test]
fn a_server_is_read_whole_and_its_large_values_in_pieces() {
    let server = with_sample();
    let (home, mut client) = (server.home(), server.client());
    write_huge(&mut client);
    client.ok("HPEXPIREAT huge:hash 4102444800000 FIELDS 2 7 1400");
    for_each(&mut client, 0..5_000, |n| format!("SET key:{n} {n}"));
    for (source, out) in [(server.url().as_str(), "read.jsonl"), ("data", "stored.jsonl")] {
        tool(&home, &format!("convert {source} {out}")).exits(0);
    }
    let [read, stored] = ["read.jsonl", "stored.jsonl"].map(|name| {
        let text = std::fs::read_to_string(home.join(name)).unwrap();
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    });
    assert!(read == stored && read.len() > 5_000);
    client.ok("CONFIG RESETSTAT");
    tool(&home, &format!("inspect {} --keys huge:*", server.url())).exits(0);
    let calls = client.ok("INFO commandstats").text();
    assert!(calls.contains("cmdstat_hscan") && !calls.contains("cmdstat_dump"), "{calls}");
}

#[test]
fn a_server_that_hangs_up_while_the_other_side_is_read_is_connected_to_again() {
    let (server, mut client) = connected();
    // A subscriber is never closed for being idle.
    client.pipeline(&["HELLO 3", "SELECT 2", "SET key old", "SUBSCRIBE news"]);
    let (input, mut feed) = std::io::pipe().unwrap();
    let (home, line) = (server.home(), format!("verify - {} --lag 0", server.url()));
    std::thread::scope(|scope| {
        let verify = scope.spawn(|| tool_fed(&home, &line, input).exits(0));
        writeln!(feed, r#"{{"db":2,"key":"key","type":"string","value":"new"}}"#).unwrap();
        wait_until("the key is read", || client.info_number("keyspace_hits") > 0);
        client.ok("CONFIG SET timeout 1");
        wait_until("the tool is dropped", || client.info_number("connected_clients") == 1);
        client.ok("CONFIG SET timeout 0");
        client.ok("SET key new");
        drop(feed);
        verify.join().unwrap();
    });
}

#[test]
fn a_server_in_cluster_mode_is_a_source() {
    let (cluster, plain) = (quick().set("cluster-enabled", "yes").start(), quick().start());
    for server in [&cluster, &plain] {
        for_each(&mut server.client(), 0..100, |n| format!("SET key:{n} {n}"));
    }
    plain.client().pipeline(&["SELECT 2", "SET beyond 1"]);
    let both = format!("{} {} --lag 0", cluster.url(), plain.url());
    assert_eq!(findings(&plain.home(), &both, 1), ["differs beyond extra"]);
}

#[test]
fn a_server_that_cannot_be_read_is_an_error_that_shows_no_password() {
    let server = quick().set("requirepass", "right").start();
    let (home, port) = (server.home(), server.port());
    assert_equal(&home, &format!("data redis://:right@127.0.0.1:{port}"));
    for (arguments, cause) in [
        (format!("verify data redis://:hush@127.0.0.1:{port}"), "WRONGPASS"),
        (format!("verify redis://127.0.0.1:{port} data"), "NOAUTH"),
        (format!("verify data valkey://:hush@127.0.0.1:{port}"), "redis://"),
        (format!("check redis://:right@127.0.0.1:{port}"), "server"),
    ] {
        let stderr = tool(&home, &arguments).exits(2).stderr;
        assert!(stderr.contains(cause) && !stderr.contains("hush"), "{stderr}");
    }
}
