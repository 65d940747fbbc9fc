//! What belongs to a connection: its password, protocol and database.

use std::thread;

use crate::support::{Reply, Server};
use crate::{connected, quick};

const NOAUTH: &str = "NOAUTH Authentication required.";
const WRONGPASS: &str = "WRONGPASS invalid username-password pair or user is disabled.";

fn with_password() -> Server {
    quick().set("requirepass", "sesame").start()
}

#[test]
fn nothing_runs_until_the_password_is_given() {
    let server = with_password();
    let mut client = server.client();
    for command in ["SET key value", "PING", "MULTI", "INFO", "CONFIG GET requirepass", "SHUTDOWN"]
    {
        assert_eq!(client.run(command).error(), NOAUTH, "{command}");
    }
    for wrong in ["AUTH sesam", "AUTH sesame!", "AUTH nobody sesame", "HELLO 3 AUTH default no"] {
        assert_eq!(client.run(wrong).error(), WRONGPASS, "{wrong}");
    }
    assert!(client.run("HELLO 3").error().starts_with("NOAUTH HELLO must be called"));
    assert_eq!(client.run("GET key").error(), NOAUTH);
    client.ok("AUTH sesame");
    assert_eq!(client.run("GET key"), Reply::NullBulk, "refused commands left no trace");
}

#[test]
fn each_way_to_give_the_password_admits_only_that_connection() {
    let server = with_password();
    for login in ["AUTH sesame", "AUTH default sesame", "HELLO 2 AUTH default sesame"] {
        let mut client = server.client();
        assert_eq!(client.run("DBSIZE").error(), NOAUTH);
        assert_eq!(client.pipeline(&[login, "DBSIZE"])[1], Reply::Integer(0), "{login}");
        assert_eq!(client.run("RESET").text(), "RESET");
        assert_eq!(client.run("DBSIZE").error(), NOAUTH);
    }
}

#[test]
fn a_stranger_may_send_only_small_requests() {
    let server = with_password();
    for (request, limit) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
        let mut client = server.client();
        client.write(request.as_bytes());
        let expected = format!("ERR Protocol error: unauthenticated {limit} length");
        assert_eq!(client.read().error(), expected);
        assert!(client.is_closed());
    }
    let large = format!("SET key {}", "x".repeat(20_000));
    assert_eq!(server.client().pipeline(&["AUTH sesame", &large]), [Reply::ok(), Reply::ok()]);
}

#[test]
fn a_password_set_live_applies_to_new_connections() {
    let (server, mut client) = connected();
    assert!(client.run("AUTH sesame").error().starts_with("ERR AUTH <password> called without"));
    client.ok("CONFIG SET requirepass sesame");
    client.ok("DBSIZE");
    assert_eq!(server.client().run("DBSIZE").error(), NOAUTH);
}

#[test]
fn hello_switches_the_protocol_from_its_own_reply_on() {
    let (_server, mut client) = connected();
    assert_eq!(client.run("HELLO 4").error(), "NOPROTO unsupported protocol version");
    let replies = client.pipeline(&["GET none", "HELLO 3", "GET none", "HELLO 2", "GET none"]);
    let [
        Reply::NullBulk,
        three @ Reply::Map(_),
        Reply::Null,
        two @ Reply::Array(_),
        Reply::NullBulk,
    ] = &replies[..]
    else {
        panic!("{replies:?}")
    };
    assert_eq!([three.field("proto").integer(), two.field("proto").integer()], [3, 2]);
    assert_eq!(three.field("mode").text(), "standalone");
    assert_eq!(three.field("role").text(), "master");
}

#[test]
fn each_connection_writes_to_its_own_database_also_in_the_log() {
    let (mut server, mut first) = connected();
    let mut second = server.client();
    second.ok("SELECT 9");
    for _ in 0..3 {
        first.ok("APPEND key a");
        second.ok("APPEND key b");
    }
    server.kill_and_restart();
    let replies = server.client().pipeline(&["GET key", "SELECT 9", "GET key"]);
    assert_eq!(replies, [Reply::bulk("aaa"), Reply::ok(), Reply::bulk("bbb")]);
}

#[test]
fn quit_answers_and_drops_what_follows() {
    let (server, mut client) = connected();
    client.write(b"SET before 1\r\nQUIT\r\nSET after 1\r\n");
    assert_eq!([client.read(), client.read()], [Reply::ok(), Reply::ok()]);
    assert!(client.is_closed());
    assert_eq!(server.client().ok("KEYS *"), Reply::bulks(&["before"]));
}

#[test]
fn commands_run_one_at_a_time_with_several_io_threads() {
    const CLIENTS: i64 = 12;
    const BATCHES: i64 = 60;
    let server = quick().set("io-threads", "4").set("appendfsync", "always").start();
    let count = || {
        let mut client = server.client();
        let replies = (0..BATCHES).flat_map(|_| client.pipeline(&["INCR shared"; 10]));
        let numbers: Vec<_> = replies.map(|reply| reply.integer()).collect();
        assert!(numbers.is_sorted(), "replies come in the order of their requests");
        numbers
    };
    let mut numbers: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(count)).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(1..=CLIENTS * BATCHES * 10));
}

/// The comparison with Redis cannot check this, since there the key's length counts too.
#[test]
fn a_string_is_named_by_its_length_and_by_how_it_was_written() {
    let server = quick().start();
    let mut client = server.client();
    for (write, encoding) in [
        ("SET key 12345".into(), "int"),
        ("APPEND key 6".into(), "raw"),
        ("INCR key".into(), "int"),
        (format!("SET key {}", "v".repeat(44)), "embstr"),
        (format!("SET key {}", "v".repeat(45)), "raw"),
    ] {
        client.ok(&write);
        assert_eq!(client.ok("OBJECT ENCODING key").text(), encoding, "{write}");
    }
}
