//! Deadlines pass for every reader at once, free their keys unasked, and hold across restarts.

use std::thread::sleep;
use std::time::Duration;

use crate::support::{Reply, wait_until};
use crate::{connected, for_each};

#[test]
fn no_command_sees_a_key_past_its_deadline() {
    let (_server, mut client) = connected();
    for (command, expected) in [
        ("GET key", Reply::NullBulk),
        ("EXISTS key", Reply::Integer(0)),
        ("PTTL key", Reply::Integer(-2)),
        ("TYPE key", Reply::Status("none".into())),
        ("KEYS *", Reply::bulks(&[])),
        ("SCAN 0 COUNT 100000", Reply::Array(vec![Reply::bulk("0"), Reply::bulks(&[])])),
        ("RANDOMKEY", Reply::NullBulk),
        ("DEL key", Reply::Integer(0)),
        ("PERSIST key", Reply::Integer(0)),
        ("RENAME key other", Reply::Error("ERR no such key".into())),
        ("SETNX key new", Reply::Integer(1)),
        ("INCR key", Reply::Integer(1)),
    ] {
        client.ok("SET key 41 PX 1");
        sleep(Duration::from_millis(3));
        assert_eq!(client.run(command), expected, "{command}");
    }
    assert_eq!(client.run("TTL key").integer(), -1, "the new key does not inherit the deadline");
}

#[test]
fn keys_that_nobody_reads_are_deleted_in_every_database() {
    let (_server, mut client) = connected();
    for database in [0, 11] {
        client.ok(&format!("SELECT {database}"));
        for_each(&mut client, 0..5000, |number| format!("SET brief:{number} v PX 100"));
        for_each(&mut client, 0..500, |number| format!("SET lasting:{number} v"));
        client.ok("SET distant v EX 100000");
    }
    client.wait_for_info("expired_keys", "10000");
    for database in ["db0", "db11"] {
        assert!(client.info(database).starts_with("keys=501,expires=1,"), "{database}");
    }
}

#[test]
fn the_length_of_a_long_packed_hash_follows_writes_and_deadlines() {
    let (_server, mut client) = connected();
    let fields: String = (0..100).map(|number| format!(" field{number} value")).collect();
    client.ok(&format!("HSET hash{fields}"));
    for (command, len) in [
        ("PING", 100),
        ("EXPIRE hash 1000", 100),
        ("HSET hash a b", 101),
        ("HDEL hash a field0", 99),
        ("HEXPIRE hash 1000 FIELDS 1 field1", 99),
    ] {
        client.ok(command);
        assert_eq!(client.ok("HLEN hash").integer(), len, "{command}");
    }
    // A pause of writes keeps the field from being deleted.
    client.pipeline(&[
        "MULTI",
        "HPEXPIRE hash 20 FIELDS 1 field2",
        "HLEN hash",
        "CLIENT PAUSE 60000 WRITE",
        "EXEC",
    ]);
    wait_until("the field is hidden", || client.ok("HLEN hash").integer() == 98);
}

#[test]
fn fields_that_nobody_reads_are_deleted_and_take_their_hash_along() {
    let (_server, mut client) = connected();
    client.ok("HSETEX brief PX 20 FIELDS 2 a 1 b 2");
    client.pipeline(&["HSET lasting a 1 b 2", "HPEXPIRE lasting 20 FIELDS 1 a"]);
    wait_until("the empty hash is gone", || client.ok("DBSIZE").integer() == 1);
    wait_until("the field is gone", || client.ok("HLEN lasting").integer() == 1);
    assert_eq!(client.ok("HGETALL lasting"), Reply::bulks(&["b", "2"]));
}

#[test]
fn time_stands_still_within_a_transaction() {
    let (_server, mut client) = connected();
    let mut commands = vec!["MULTI", "SET key value PX 1"];
    commands.extend(["INCR busywork"; 20_000]);
    commands.extend(["GET key", "EXEC"]);
    let results = client.pipeline(&commands).pop().unwrap();
    assert_eq!(results.items().last(), Some(&Reply::bulk("value")));
}

#[test]
fn recovery_gives_what_clients_saw_though_deadlines_have_passed_since() {
    let (mut server, mut client) = connected();
    client.ok("SET reborn 41 PX 1");
    sleep(Duration::from_millis(3));
    client.ok("INCR reborn");
    client.ok("SET distant value EX 100000");
    let deadline = client.ok("PEXPIRETIME distant");
    client.pipeline(&[
        "MULTI",
        "SET rescued value PX 200",
        "PERSIST rescued",
        "SET doomed 1 PX 200",
        "INCR doomed",
        "EXEC",
    ]);
    server.kill();
    sleep(Duration::from_millis(210));

    server.start();
    let mut client = server.client();
    let values = client.ok("MGET reborn rescued doomed");
    assert_eq!(values.items(), [Reply::bulk("1"), Reply::bulk("value"), Reply::NullBulk]);
    assert_eq!(client.ok("PEXPIRETIME distant"), deadline);
}
