//! CLIENT, and the limits on connections.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::support::{Client, Reply};
use crate::{connected, quick};

const MOMENT: Duration = Duration::from_millis(50);

#[test]
fn clients_are_listed_and_killed_by_type() {
    let (server, mut admin) = connected();
    let (mut subscriber, mut blocked) = (server.client(), server.client());
    subscriber.pipeline(&["CLIENT SETNAME ears", "CLIENT SETINFO LIB-NAME lib", "SUBSCRIBE news"]);
    blocked.send("BLPOP queue 0");
    admin.wait_for_info("blocked_clients", "1");
    let list = admin.ok("CLIENT LIST TYPE pubsub").text();
    assert_eq!(list.lines().count(), 1);
    for field in [" name=ears ", " flags=P ", " sub=1 ", " cmd=subscribe ", " lib-name=lib "] {
        assert!(list.contains(field), "{list}");
    }
    let replies = admin.pipeline(&["CLIENT KILL TYPE normal", "LPUSH queue job", "LLEN queue"]);
    assert_eq!(replies[2].integer(), 1, "a killed client takes no element");
    assert!(blocked.is_closed() && subscriber.is_silent_for(MOMENT));
    assert_eq!(admin.ok("CLIENT KILL SKIPME no").integer(), 2);
    assert!(subscriber.is_closed() && admin.is_closed());
}

#[test]
fn a_wait_ends_when_it_is_unblocked_or_its_client_hangs_up() {
    let (server, mut admin) = connected();
    let mut waiter = server.client();
    let id = waiter.ok("CLIENT ID").integer();
    let unblocked = Reply::Error("UNBLOCKED client unblocked via CLIENT UNBLOCK".into());
    for (command, reason, reply) in [
        ("BLPOP queue 0", "TIMEOUT", Reply::NullArray),
        ("BLPOP queue 0", "ERROR", unblocked),
        ("WAIT 1 0", "TIMEOUT", Reply::Integer(0)),
    ] {
        waiter.send(command);
        admin.wait_for_info("blocked_clients", "1");
        assert_eq!(admin.ok(&format!("CLIENT UNBLOCK {id} {reason}")).integer(), 1);
        assert_eq!(waiter.read(), reply);
    }
    waiter.send("WAIT 1 0");
    admin.wait_for_info("blocked_clients", "1");
    drop(waiter);
    admin.wait_for_info("connected_clients", "1");
}

#[test]
fn a_pause_of_writes_holds_back_writes_and_expiry_but_not_reads() {
    let (server, mut admin) = connected();
    let mut writer = server.client();
    admin.pipeline(&["MULTI", "SET brief value PX 1", "CLIENT PAUSE 60000 WRITE", "EXEC"]);
    writer.send("SET key value");
    assert!(writer.is_silent_for(Duration::from_millis(250)));
    assert_eq!(admin.ok("EXISTS brief key").integer(), 0);
    assert_eq!(admin.ok("DBSIZE").integer(), 1);
    admin.ok("CLIENT UNPAUSE");
    assert_eq!(writer.read(), Reply::ok());
    admin.wait_for_info("expired_keys", "1");
    admin.ok("CLIENT PAUSE 50");
    assert_eq!(writer.ok("GET key"), Reply::bulk("value"));
}

#[test]
fn replies_can_be_turned_off_or_skipped() {
    let (_server, mut client) = connected();
    for line in
        ["CLIENT REPLY OFF", "INCR n", "CLIENT REPLY ON", "CLIENT REPLY SKIP", "INCR n", "INCR n"]
    {
        client.send(line);
    }
    assert_eq!([client.read(), client.read()], [Reply::ok(), Reply::Integer(3)]);
}

#[test]
fn clients_past_the_limit_are_refused_and_idle_ones_closed() {
    let (server, mut idle) = connected();
    idle.wait_for_info("connected_clients", "1");
    let mut subscriber = server.client();
    subscriber.ok("SUBSCRIBE news");
    idle.ok("CONFIG SET maxclients 2");
    assert_eq!(
        Client::connect(server.port()).unwrap().read().error(),
        "ERR max number of clients reached"
    );
    idle.ok("CONFIG SET timeout 1");
    assert!(idle.is_closed() && subscriber.is_silent_for(MOMENT));
}

#[test]
fn a_unix_socket_is_served_across_a_crash_and_removed_at_a_stop() {
    // The path of a socket must be short.
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let mut server =
        quick().set("unixsocket", path.to_str().unwrap()).set("unixsocketperm", "600").start();
    server.kill_and_restart();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (mut stream, mut replies) = (UnixStream::connect(&path).unwrap(), String::new());
    stream.write_all(b"CLIENT INFO\r\nQUIT\r\n").unwrap();
    stream.read_to_string(&mut replies).unwrap();
    assert!(replies.contains(" flags=U "), "{replies}");
    server.stop();
    assert!(!path.exists());
}

#[test]
fn a_blocked_claim_is_served_once_an_entry_has_idled() {
    let (server, mut first) = connected();
    let mut second = server.client();
    first.pipeline(&[
        "XADD s 1-1 f v",
        "XGROUP CREATE s g 0",
        "XREADGROUP GROUP g first STREAMS s >",
    ]);
    let reply = second.ok("XREADGROUP GROUP g second BLOCK 0 CLAIM 150 STREAMS s >");
    assert_eq!(reply.items()[0].items()[1].items()[0].items()[0], Reply::bulk("1-1"));
}
