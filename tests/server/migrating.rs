//! MIGRATE, to another Perdure and to a target that the test plays itself.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::{Client, Reply, Server, listen, wait_until};
use crate::{connected, quick};

/// The target of a migration in progress.
struct Target(BufReader<TcpStream>);

impl Target {
    /// Has `client` migrate `key`.
    fn connected(client: &mut Client, timeout_ms: u32) -> Self {
        let (listener, port) = listen();
        client.send(&format!("MIGRATE 127.0.0.1 {port} key 0 {timeout_ms}"));
        Self(BufReader::new(listener.accept().unwrap().0))
    }

    /// Like `connected`, and answers all that comes before the first RESTORE.
    fn of(client: &mut Client) -> Self {
        let mut target = Self::connected(client, 60_000);
        for (command, reply) in [("SELECT", "+OK"), ("INFO", "-NOPERM")] {
            assert_eq!(target.request()[0], command);
            target.answer(reply);
        }
        target
    }

    fn request(&mut self) -> Vec<String> {
        let request = Reply::read(&mut self.0).unwrap();
        request.items().iter().map(|arg| String::from_utf8_lossy(arg.bytes()).into()).collect()
    }

    fn answer(&mut self, line: &str) {
        write!(self.0.get_mut(), "{line}\r\n").unwrap();
    }
}

fn with_key() -> (Server, Client, Client) {
    let (server, mut client) = connected();
    client.ok("SET key first");
    let other = server.client();
    (server, client, other)
}

#[test]
fn keys_move_with_their_deadlines_and_stay_gone_after_a_crash() {
    let (mut source, mut client) = connected();
    let target = quick().set("requirepass", "secret").start();
    let mut there = target.client();
    there.pipeline(&["AUTH secret", "SELECT 2", "SET taken theirs"]);
    client.pipeline(&["SELECT 1", "SET mortal v EX 1000", "RPUSH list a b", "SET taken ours"]);
    let to = format!("MIGRATE 127.0.0.1 {}", target.port());
    assert!(client.run(&format!("{to} list 2 60000 AUTH wrong")).error().contains("WRONGPASS"));
    assert_eq!(client.ok(&format!("{to} missing 2 60000")).text(), "NOKEY");
    client.ok(&format!("{to} list 2 60000 COPY AUTH2 default secret"));
    assert_eq!(client.ok("DBSIZE").integer(), 3);

    let with_empty_key = format!("{to}  2 60000 AUTH secret KEYS mortal taken mortal missing");
    assert!(client.call(&Vec::from_iter(with_empty_key.split(' '))).error().contains("BUSYKEY"));
    assert_eq!(client.ok("MGET mortal taken").items()[1], Reply::bulk("ours"));
    client.ok(&format!("{to} taken 2 60000 REPLACE AUTH secret"));
    assert_eq!(there.ok("MGET mortal taken"), Reply::bulks(&["v", "ours"]));
    assert_eq!(there.ok("LRANGE list 0 -1"), Reply::bulks(&["a", "b"]));
    assert!((900..=1000).contains(&there.ok("TTL mortal").integer()));
    source.kill_and_restart();
    assert_eq!(source.client().pipeline(&["SELECT 1", "KEYS *"])[1], Reply::bulks(&["list"]));
}

#[test]
fn a_key_that_changes_on_the_way_is_sent_again() {
    let (_server, mut client, mut other) = with_key();
    let mut target = Target::of(&mut client);
    assert!(target.request()[3].contains("first"));
    other.ok("SET key second");
    target.answer("+OK");
    let again = target.request();
    assert!(again[3].contains("second") && again[4] == "REPLACE", "{again:?}");
    assert_eq!(other.ok("EXISTS key").integer(), 1);
    target.answer("+OK");
    assert_eq!(client.read(), Reply::ok());
    assert_eq!(other.ok("EXISTS key").integer(), 0);
}

#[test]
fn a_key_that_is_deleted_on_the_way_is_deleted_from_the_target() {
    let (_server, mut client, mut other) = with_key();
    let mut target = Target::of(&mut client);
    target.request();
    other.ok("FLUSHALL");
    target.answer("+OK");
    assert_eq!(target.request(), ["DEL", "key"]);
    target.answer(":1");
    assert_eq!(client.read(), Reply::ok());
}

#[test]
fn a_key_is_not_deleted_while_writes_are_paused() {
    let (_server, mut client, mut other) = with_key();
    let mut target = Target::of(&mut client);
    target.request();
    other.ok("CLIENT PAUSE 600000 WRITE");
    target.answer("+OK");
    assert!(client.is_silent_for(Duration::from_millis(200)));
    assert_eq!(other.ok("EXISTS key").integer(), 1);
    other.ok("CLIENT UNPAUSE");
    assert_eq!((client.read(), other.ok("EXISTS key").integer()), (Reply::ok(), 0));
}

#[test]
fn a_key_that_keeps_changing_stays() {
    let (_server, mut client, mut other) = with_key();
    let mut target = Target::of(&mut client);
    while Reply::read(&mut target.0).is_ok() {
        other.ok("APPEND key !");
        target.answer("+OK");
    }
    assert!(client.read().error().contains("kept changing"));
    assert_eq!(other.ok("GET key"), Reply::bulk("first!!!!!"));
}

#[test]
fn a_key_stays_if_the_target_falls_silent() {
    let (_server, mut client, mut other) = with_key();
    wait_until("the key is sent before the timeout", || {
        let (mut target, mut requests) = (Target::connected(&mut client, 300), Vec::new());
        // These fail if the source has given up already. An empty line is no answer.
        let _ = target.0.get_mut().write_all(b"+OK\r\n-NOPERM\r\n\r\n");
        let _ = target.0.read_to_end(&mut requests);
        assert!(client.read().error().starts_with("IOERR"));
        assert_eq!(other.ok("GET key"), Reply::bulk("first"));
        String::from_utf8_lossy(&requests).contains("RESTORE")
    });
}

#[test]
fn a_key_stays_if_the_target_talks_nonsense() {
    for answer in ["HTTP/1.1 400", "$-1"] {
        let (_server, mut client, mut other) = with_key();
        let mut target = Target::of(&mut client);
        target.request();
        target.answer(answer);
        assert!(client.read().error().starts_with("IOERR"), "{answer}");
        assert_eq!(other.ok("GET key"), Reply::bulk("first"));
    }
}

#[test]
fn a_key_moves_though_del_is_renamed_and_the_default_user_may_do_nothing() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let rules = "rename-command del erase\nuser default off\nuser admin on >secret ~* +@all\n";
    std::fs::write(&config, rules).unwrap();
    let (source, target) = (quick().config_file(config.path()).start(), quick().start());
    let mut client = source.client();
    client.pipeline(&["AUTH admin secret", "SET key value"]);
    client.ok(&format!("MIGRATE 127.0.0.1 {} key 0 60000", target.port()));
    assert_eq!(client.ok("EXISTS key").integer(), 0);
    assert_eq!(target.client().ok("GET key"), Reply::bulk("value"));
}
