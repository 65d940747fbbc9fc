//! What `MULTI` and `WATCH` promise between connections.

use std::thread;
use std::time::Duration;

use crate::support::{Client, Reply, wait_until};
use crate::{connected, quick};

fn commits(client: &mut Client) -> bool {
    !client.pipeline(&["MULTI", "PING", "EXEC"])[2].is_null()
}

#[test]
fn watch_notices_every_change_to_its_key_and_nothing_else() {
    let (server, mut watcher) = connected();
    let changes = [
        "SET key old",
        "APPEND key more",
        "DEL key",
        "UNLINK key",
        "GETDEL key",
        "EXPIRE key 1000",
        "RENAME key other",
        "RENAME other key",
        "COPY other key REPLACE",
        "MOVE key 1",
        "SWAPDB 0 1",
        "FLUSHDB",
        "FLUSHALL ASYNC",
        "SET absent new; DEL absent",
        "SELECT 1; SET absent new; SWAPDB 0 1",
    ];
    let others = [
        "GET key",
        "SET other new",
        "SETNX key new",
        "PERSIST key",
        "INCR key",
        "DEL absent",
        "COPY key other REPLACE",
        "SELECT 1; SET key new; FLUSHDB",
        "SWAPDB 1 2",
    ];
    for (scripts, expected) in [(&changes[..], false), (&others[..], true)] {
        for script in scripts {
            watcher.pipeline(&["FLUSHALL", "MSET key old other old", "WATCH key absent"]);
            server.client().pipeline(&script.split(';').collect::<Vec<_>>());
            assert_eq!(commits(&mut watcher), expected, "{script}");
        }
    }
}

#[test]
fn a_watched_key_that_expires_aborts_the_transaction() {
    let (_server, mut client) = connected();
    wait_until("the key is watched before its deadline", || {
        let replies = client.pipeline(&["UNWATCH", "SET key value PX 300", "WATCH key", "GET key"]);
        !replies[3].is_null()
    });
    thread::sleep(Duration::from_millis(310));
    assert!(!commits(&mut client));
    assert!(commits(&mut client), "EXEC ends the watch");
}

#[test]
fn a_transaction_that_is_abandoned_does_nothing() {
    let (server, mut client) = connected();
    let mut leaver = server.client();
    leaver.pipeline(&["MULTI", "SET key value"]);
    drop(leaver);
    client.wait_for_info("connected_clients", "1");
    assert_eq!(client.ok("DBSIZE").integer(), 0);
}

#[test]
fn optimistic_transfers_lose_no_update_and_are_never_seen_half_done() {
    const CLIENTS: i64 = 6;
    const TRANSFERS: i64 = 50;
    let server = quick().set("io-threads", "3").start();
    server.client().ok("MSET from 0 to 0");
    let transfer = |client: &mut Client| {
        let balances = client.pipeline(&["WATCH from to", "MGET from to"]).remove(1);
        let [from, to] = [0, 1].map(|index| balances.items()[index].text().parse::<i64>().unwrap());
        assert_eq!(from + to, 0);
        let (debit, credit) = (format!("SET from {}", from - 1), format!("SET to {}", to + 1));
        !client.pipeline(&["MULTI", &debit, &credit, "EXEC"])[3].is_null()
    };
    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                let mut client = server.client();
                (0..TRANSFERS).for_each(|_| while !transfer(&mut client) {});
            });
        }
    });
    assert_eq!(server.client().ok("GET to"), Reply::bulk((CLIENTS * TRANSFERS).to_string()));
}
