//! What a replica refuses: its own clients' writes, and a primary that would ruin its data.

use std::fs;

use super::proxy::Proxy;
use super::{pair, replica_of};
use crate::quick;
use crate::support::{Client, Reply, Server, encode, wait_until};

const HISTORY: &str = "0123456789012345678901234567890123456789";
/// An RDB with the string `k`, and a checksum of zero, which stands for none.
const RDB: &[u8] = b"REDIS0009\xfe\x00\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0";

/// Plays a primary up to the replica's PSYNC, and returns the history that this offers.
fn greet(primary: &Proxy) -> (Client, String) {
    let mut link = Client::over(primary.accept()).unwrap();
    loop {
        match link.read().items() {
            [name, history, _] if name.text() == "PSYNC" => return (link, history.text()),
            _ => link.write(b"+OK\r\n"),
        }
    }
}

fn send_full_sync(link: &mut Client, rdb: &[u8], stream: &[&str]) {
    let mut bytes = format!("\n+FULLRESYNC {HISTORY} 100\r\n\n${}\r\n", rdb.len()).into_bytes();
    bytes.extend(rdb);
    stream.iter().for_each(|line| encode(&mut bytes, &line.split(' ').collect::<Vec<_>>()));
    link.write(&bytes);
}

#[track_caller]
fn assert_halts(replica: &Server, reason: &str) {
    let mut client = replica.client();
    client.wait_for_info("master_link_halted", "1");
    assert_eq!(client.info("master_link_status"), "down");
    let error = client.info("master_link_error");
    assert!(error.contains(reason), "{error}");
    wait_until("the log says why", || replica.output().contains(reason));
}

#[test]
fn a_command_that_cannot_be_applied_stops_the_replica_right_before_it() {
    for (bad, reason) in [("JSON.SET j $ 1", "JSON.SET"), ("LPUSH k x", "WRONGTYPE")] {
        let primary = Proxy::new();
        let replica = quick().replica_of(primary.port).start();
        let mut link = greet(&primary).0;
        send_full_sync(&mut link, RDB, &["INCR before", bad, "INCR after"]);
        assert_halts(&replica, reason);
        let mut client = replica.client();
        assert_eq!(client.ok("EXISTS k before after").integer(), 2);
        assert_eq!(client.info_number("slave_repl_offset"), 100 + 26);

        replica.follow(primary.port);
        let (mut link, offered) = greet(&primary);
        assert_eq!(offered, "?");
        send_full_sync(&mut link, RDB, &["INCR after"]);
        wait_until("it follows again", || client.ok("EXISTS after").integer() == 1);
    }
}

#[test]
fn half_a_transaction_is_never_applied_twice() {
    let primary = Proxy::new();
    let mut replica = quick().replica_of(primary.port).start();
    let mut link = greet(&primary).0;
    send_full_sync(&mut link, RDB, &["MULTI", "INCR n", "JSON.SET j $ 1", "EXEC"]);
    assert_halts(&replica, "JSON.SET");
    replica.restart();
    assert_ne!(greet(&primary).1, HISTORY);
    assert_eq!(replica.client().ok("GET n").text(), "1");
}

#[test]
fn a_snapshot_that_fails_its_checksum_replaces_nothing() {
    let (primary, replica) = (Proxy::new(), quick().start());
    let mut client = replica.client();
    client.ok("SET old 1");
    replica.follow(primary.port);
    let mut link = greet(&primary).0;
    send_full_sync(&mut link, &[&RDB[..RDB.len() - 1], b"\x01"].concat(), &[]);
    wait_until("the log says why", || replica.output().contains("checksum"));
    assert_eq!(client.ok("KEYS *"), Reply::bulks(&["old"]));
}

#[test]
fn a_primary_on_a_new_folder_wipes_its_replica_only_when_told_to() {
    let (mut primary, mut replica) = pair(quick());
    primary.client().pipeline(&["SET precious 1", "WAIT 1 0"]);
    primary.kill();
    // A request that changes nothing is no consent.
    replica.client().wait_for_info("master_link_status", "down");
    replica.client().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    fs::remove_dir_all(primary.dir()).unwrap();
    primary.start();
    assert_halts(&replica, "without its data");
    // Neither new writes there nor a restart here change that.
    primary.client().ok("SET new 1");
    replica.restart();
    assert_halts(&replica, "without its data");
    assert_eq!(replica.client().ok("KEYS *"), Reply::bulks(&["precious"]));
    replica.follow(primary.port());
    replica.assert_mirrors(&primary);
}

#[test]
fn a_promoted_replica_keeps_its_writes_when_it_restarts_with_its_old_settings() {
    let (primary, mut replica) = pair(quick());
    primary.client().pipeline(&["SET shared 1", "WAIT 1 0"]);
    replica.client().pipeline(&["REPLICAOF NO ONE", "SET precious 1"]);
    wait_until("the promotion is recorded", || replica.dir().join("promoted").exists());
    replica.restart();
    assert_halts(&replica, "was promoted");
    assert_eq!(replica.client().ok("GET precious"), Reply::bulk("1"));
    replica.follow(primary.port());
    replica.assert_mirrors(&primary);
    wait_until("it is forgotten", || !replica.dir().join("promoted").exists());
}

#[test]
fn a_primary_that_is_back_at_an_earlier_empty_state_does_not_wipe_its_replica() {
    let (mut primary, replica) = pair(quick());
    primary.stop();
    let saved: Vec<_> =
        primary.files().into_iter().map(|it| (fs::read(&it).unwrap(), it)).collect();
    primary.start();
    replica.catch_up_with(&primary);
    primary.client().pipeline(&["SET precious 1", "WAIT 1 0"]);
    primary.kill();
    primary.files().iter().for_each(|path| fs::remove_file(path).unwrap());
    saved.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    primary.start();
    assert_halts(&replica, "without its data");
    assert_eq!(replica.client().ok("DBSIZE").integer(), 1);
}

#[test]
fn masterauth_opens_a_primary_that_has_a_password() {
    let primary = quick().set("requirepass", "secret").start();
    primary.client().pipeline(&["AUTH secret", "SET k v"]);
    let replica = replica_of(&primary);
    let mut client = replica.client();
    wait_until("the log says why", || replica.output().contains("NOAUTH"));
    client.ok("CONFIG SET masterauth wrong");
    wait_until("the log says why", || replica.output().contains("WRONGPASS"));
    client.ok("CONFIG SET masteruser default masterauth secret");
    client.wait_for_info("master_link_status", "up");
    assert_eq!(client.ok("GET k").text(), "v");
}

#[test]
fn a_replica_is_read_only_unless_made_writable_and_then_its_writes_stay_with_it() {
    let (primary, mut replica) = pair(quick());
    let chained = replica_of(&replica);
    chained.catch_up_with(&primary);
    let mut client = replica.client();
    assert!(client.run("SET local 1").error().starts_with("READONLY"));
    client.ok("CONFIG SET replica-read-only no");
    primary.client().pipeline(&["SET first 1", "WAIT 1 0"]);
    client.pipeline(&["SELECT 2", "SET local 1", "SET brief 1 PX 10"]);
    wait_until("the local key expires", || client.ok("DBSIZE").integer() == 1);
    primary.client().ok("SET second 2");
    chained.assert_mirrors(&primary);

    replica.kill_and_restart();
    replica.catch_up_with(&primary);
    let replies = replica.client().pipeline(&["EXISTS first second", "SELECT 2", "KEYS *"]);
    assert_eq!((replies[0].integer(), &replies[2]), (2, &Reply::bulks(&["local"])));
    assert_eq!(primary.syncs(), (1, 1));
}

#[test]
fn stale_data_is_served_unless_that_is_turned_off() {
    let (mut primary, replica) = pair(quick());
    primary.client().pipeline(&["SET k v", "WAIT 1 0"]);
    primary.kill();
    let mut client = replica.client();
    client.wait_for_info("master_link_status", "down");
    assert_eq!(client.ok("GET k").text(), "v");
    assert!(replica.client().run("PSYNC ? -1").error().starts_with("NOMASTERLINK"));
    client.ok("CONFIG SET replica-serve-stale-data no");
    assert!(client.run("GET k").error().starts_with("MASTERDOWN"));
    primary.start();
    wait_until("reads are served again", || client.run("GET k") == Reply::bulk("v"));
}
