//! Function libraries as part of the data.

use crate::connected;
use crate::support::{Client, Reply};

pub fn library(name: &str, answer: u32) -> String {
    format!("#!lua name={name}\nredis.register_function('{name}', function() return {answer} end)")
}

pub fn codes(client: &mut Client) -> Vec<String> {
    let listed = client.ok("FUNCTION LIST WITHCODE");
    listed.items().iter().map(|library| library.field("library_code").text()).collect()
}

#[test]
fn libraries_outlive_flushall_a_snapshot_and_a_crash() {
    let (mut server, mut client) = connected();
    for name in ["a", "b", "c"] {
        assert_eq!(client.call(&["FUNCTION", "LOAD", &library(name, 1)]), Reply::bulk(name));
    }
    client.ok("SAVE");
    client.ok("FUNCTION DELETE b");
    assert!(
        client.call(&["FUNCTION", "LOAD", &library("c", 2)]).error().contains("already exists")
    );
    client.call(&["FUNCTION", "LOAD", "REPLACE", &library("c", 3)]);
    client.ok("FLUSHALL");
    server.kill_and_restart();
    let mut client = server.client();
    assert_eq!(codes(&mut client), [library("a", 1), library("c", 3)]);
    assert_eq!(client.ok("FUNCTION LIST LIBRARYNAME C*").items().len(), 1);
    client.ok("FUNCTION FLUSH");
    server.kill_and_restart();
    assert!(codes(&mut server.client()).is_empty());
}

#[test]
fn restore_follows_its_policy_and_changes_nothing_when_it_fails() {
    let (mut server, mut client) = connected();
    for name in ["a", "b"] {
        client.call(&["FUNCTION", "LOAD", &library(name, 1)]);
    }
    let payload = client.ok("FUNCTION DUMP").bytes().to_vec();
    client.ok("FUNCTION FLUSH");
    for name in ["b", "c"] {
        client.call(&["FUNCTION", "LOAD", &library(name, 2)]);
    }
    let (a1, b1, b2, c2) = (library("a", 1), library("b", 1), library("b", 2), library("c", 2));
    for (payload, policy, expected) in [
        (&payload[..], "APPEND", Err(vec![&b2, &c2])),
        (&payload[1..], "FLUSH", Err(vec![&b2, &c2])),
        (&payload[..], "REPLACE", Ok(vec![&a1, &b1, &c2])),
        (&payload[..], "FLUSH", Ok(vec![&a1, &b1])),
    ] {
        let reply =
            server.client().call(&[b"FUNCTION", &b"RESTORE"[..], payload, policy.as_bytes()]);
        assert_eq!(reply.is_error(), expected.is_err(), "{policy}: {reply:?}");
        server.kill_and_restart();
        let (Ok(expected) | Err(expected)) = expected;
        assert_eq!(Vec::from_iter(&codes(&mut server.client())), expected, "{policy}");
    }
}
