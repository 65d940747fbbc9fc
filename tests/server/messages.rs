//! What reaches a client unasked: messages, notifications, invalidations and MONITOR's lines.

use std::time::Duration;

use crate::support::{Client, Reply, Server};
use crate::{connected, quick};

const MOMENT: Duration = Duration::from_millis(50);

fn prepared(server: &Server, lines: &[&str]) -> Client {
    let mut client = server.client();
    lines.iter().for_each(|line| drop(client.ok(line)));
    client
}

fn invalidation(keys: &[&str]) -> Reply {
    Reply::Push(vec![Reply::bulk("invalidate"), Reply::bulks(keys)])
}

#[test]
fn a_message_reaches_each_kind_of_subscription_in_its_own_form() {
    let (server, mut publisher) = connected();
    let mut plain = prepared(&server, &["SUBSCRIBE news"]);
    let mut pattern = prepared(&server, &["HELLO 3", "PSUBSCRIBE n*"]);
    let mut shard = prepared(&server, &["SSUBSCRIBE news"]);
    assert_eq!(publisher.ok("PUBLISH news one").integer(), 2);
    assert_eq!(publisher.ok("SPUBLISH news two").integer(), 1);
    assert_eq!(plain.read(), Reply::bulks(&["message", "news", "one"]));
    assert_eq!(
        pattern.read(),
        Reply::Push(["pmessage", "n*", "news", "one"].map(Reply::bulk).into())
    );
    assert_eq!(shard.read(), Reply::bulks(&["smessage", "news", "two"]));

    assert!(plain.run("GET key").error().starts_with("ERR Can't execute 'get'"));
    assert_eq!(plain.ok("PING"), Reply::bulks(&["pong", ""]));
    assert_eq!(pattern.ok("GET key"), Reply::Null);
    plain.ok("RESET");
    drop(pattern);
    publisher.wait_for_info("pubsub_patterns", "0");
    assert_eq!(publisher.ok("PUBLISH news three").integer(), 0);
}

#[test]
fn a_subscriber_that_does_not_read_is_closed_at_its_limit() {
    let server = quick().set("client-output-buffer-limit", "pubsub 1mb 0 0").start();
    let (_stalled, mut publisher) = (prepared(&server, &["SUBSCRIBE news"]), server.client());
    let message = format!("PUBLISH news {}", "m".repeat(200_000));
    assert!((0..500).any(|_| publisher.ok(&message).integer() == 0));
    assert_eq!(publisher.info_number("client_output_buffer_limit_disconnections"), 1);
}

#[test]
fn a_replica_delivers_its_primarys_messages_and_announces_its_writes() {
    let (primary, mut writer) = connected();
    let replica = quick().set("notify-keyspace-events", "AE").replica_of(primary.port()).start();
    replica.catch_up_with(&primary);
    let mut listener = prepared(&replica, &["PSUBSCRIBE *"]);
    writer.ok("PUBLISH news hello");
    assert_eq!(listener.read().items()[3], Reply::bulk("hello"));
    writer.ok("LPUSH queue job");
    assert_eq!(listener.read(), Reply::bulks(&["pmessage", "*", "__keyevent@0__:lpush", "queue"]));
}

#[test]
fn expiry_is_announced_though_nobody_reads_the_key() {
    let server = quick().set("notify-keyspace-events", "Kgx").start();
    let mut listener = prepared(&server, &["SUBSCRIBE __keyspace@0__:key"]);
    server.client().ok("SET key value PX 20");
    for event in ["expire", "expired"] {
        assert_eq!(listener.read().items()[2], Reply::bulk(event));
    }
}

#[test]
fn a_tracked_key_is_invalidated_once_for_each_read() {
    let (server, mut writer) = connected();
    let mut cache = prepared(&server, &["HELLO 3", "CLIENT TRACKING ON", "GET key"]);
    writer.pipeline(&["SET key 1", "SET key 2", "SET other 1"]);
    assert_eq!(cache.read(), invalidation(&["key"]));
    assert_eq!(cache.ok("GET key"), Reply::bulk("2"));
    assert_eq!(cache.ok("DEL key").integer(), 1);
    assert_eq!(cache.read(), invalidation(&["key"]));
    writer.ok("FLUSHALL");
    assert_eq!(cache.read(), Reply::Push(vec![Reply::bulk("invalidate"), Reply::Null]));
    assert!(cache.is_silent_for(MOMENT));
}

#[test]
fn tracking_follows_its_mode() {
    let (server, mut writer) = connected();
    let mut receiver = server.client();
    let redirect =
        format!("CLIENT TRACKING ON OPTIN REDIRECT {}", receiver.ok("CLIENT ID").integer());
    receiver.ok("SUBSCRIBE __redis__:invalidate");
    let _opted = prepared(&server, &[&redirect, "CLIENT CACHING YES", "GET a:2", "GET a:1"]);
    let mut broad =
        prepared(&server, &["HELLO 3", "CLIENT TRACKING ON BCAST PREFIX a: NOLOOP", "SET a:0 0"]);
    writer.ok("MSET a:1 1 a:2 2 b:1 1");
    assert_eq!(receiver.read().items()[2], Reply::bulks(&["a:2"]));
    assert_eq!(broad.read(), invalidation(&["a:1", "a:2"]));
}

#[test]
fn a_key_that_leaves_a_full_tracking_table_is_invalidated() {
    let server = quick().set("tracking-table-max-keys", "2").start();
    let mut cache = prepared(&server, &["HELLO 3", "CLIENT TRACKING ON", "MGET a b c"]);
    assert_eq!(cache.read(), invalidation(&["a"]));
    assert_eq!(server.client().info_number("tracking_total_keys"), 2);
}

#[test]
fn a_monitor_sees_commands_but_no_passwords() {
    let (server, mut client) = connected();
    let mut monitor = prepared(&server, &["MONITOR"]);
    client.pipeline(&[
        "AUTH secret",
        "CONFIG SET masterauth secret",
        "MULTI",
        "SET k \"\u{7}",
        "EXEC",
    ]);
    for shown in [r#""AUTH" "(redacted)""#, r#""MULTI""#, r#""SET" "k" "\"\a""#, r#""EXEC""#] {
        let Reply::Status(line) = monitor.read() else { panic!("a line is a status") };
        assert_eq!(line.split_once("] ").unwrap().1, shown);
    }
}
