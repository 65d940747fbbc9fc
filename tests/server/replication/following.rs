//! Replicas end up equal, and take a full sync only when they must.

use rustix::process::Signal;

use super::{pair, replica_of, work, write_megabytes};
use crate::quick;
use crate::support::{Launch, Reply, wait_until};

#[test]
fn a_chain_of_replicas_gets_every_type_by_snapshot_and_by_stream() {
    for (seed, appendonly) in [(10, "yes"), (20, "no")] {
        let launch = quick().set("appendonly", appendonly);
        let primary = launch.clone().start();
        work(&primary, seed, 600);
        let middle = launch.clone().replica_of(primary.port()).start();
        work(&primary, seed + 1, 300);
        let last = launch.replica_of(middle.port()).start();
        work(&primary, seed + 2, 300);
        last.catch_up_with(&primary);
        work(&primary, seed + 3, 600);
        middle.assert_mirrors(&primary);
        last.assert_mirrors(&primary);
        assert_eq!([primary.syncs(), middle.syncs()], [(1, 0); 2], "appendonly {appendonly}");
    }
}

#[test]
fn a_kill_of_either_side_costs_no_full_sync() {
    let (mut primary, mut replica) = pair(Launch::perdure());
    primary.client().pipeline(&["SELECT 3", "INCR selected"]);
    replica.catch_up_with(&primary);
    replica.kill();
    // The stream does not name the database again.
    primary.client().pipeline(&["SELECT 3", "INCR selected"]);
    work(&primary, 1, 100);
    replica.start();
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (1, 1));

    primary.kill_and_restart();
    work(&primary, 2, 100);
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (0, 1));

    replica.kill();
    for seed in 3..5 {
        work(&primary, seed, 50);
        primary.kill_and_restart();
    }
    replica.start();
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (0, 1));
}

#[test]
fn without_appendonly_a_killed_replica_resumes_from_its_snapshot() {
    let (primary, mut replica) = pair(quick().set("appendonly", "no"));
    work(&primary, 5, 200);
    replica.kill_and_restart();
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (1, 1));
}

#[test]
fn after_a_failover_the_sibling_its_replica_and_the_old_primary_all_resume() {
    let (mut old, promoted) = pair(quick());
    let sibling = replica_of(&old);
    let chained = replica_of(&sibling);
    chained.catch_up_with(&old);
    work(&old, 6, 200);
    promoted.catch_up_with(&old);
    old.kill();
    promoted.client().ok("REPLICAOF NO ONE");
    work(&promoted, 7, 200);
    sibling.follow(promoted.port());
    old.start();
    old.follow(promoted.port());
    [&sibling, &chained, &old].iter().for_each(|replica| replica.assert_mirrors(&promoted));
    assert_eq!((promoted.syncs(), sibling.syncs().0), ((0, 2), 1));
}

#[test]
fn an_old_primary_with_writes_of_its_own_loses_them_by_a_full_sync() {
    let (mut old, promoted) = pair(quick());
    promoted.client().ok("REPLICAOF NO ONE");
    old.client().ok("SET lost 1");
    work(&promoted, 8, 100);
    old.follow(promoted.port());
    old.assert_mirrors(&promoted);
    assert_eq!(promoted.syncs(), (1, 0));
    old.kill_and_restart();
    assert!(old.client().ok("GET lost").is_null());
}

#[test]
fn a_replica_resumes_from_older_segments_for_as_long_as_they_are_kept() {
    let (primary, mut replica) = pair(quick());
    for (backlog, syncs) in [("64mb", (1, 1)), ("1", (2, 1))] {
        replica.kill();
        let needed = primary.segments().pop().unwrap();
        primary.client().ok(&format!("CONFIG SET history-max-age 0 repl-backlog-size {backlog}"));
        for _ in 0..4 {
            write_megabytes(&primary, 3);
            primary.client().ok("SAVE");
        }
        // What is kept is worked out a few times a second, and applied by a save.
        wait_until("the log that the replica needs is gone, unless the backlog covers it", || {
            std::thread::sleep(std::time::Duration::from_millis(250));
            primary.client().ok("SAVE");
            backlog != "1" || !needed.exists()
        });
        replica.start();
        replica.assert_mirrors(&primary);
        assert_eq!(primary.syncs(), syncs, "repl-backlog-size {backlog}");
    }
}

#[test]
fn a_stalled_replica_holds_up_no_writer_takes_no_memory_and_is_dropped_in_the_end() {
    let (primary, replica) = pair(quick());
    let mut client = primary.client();
    replica.signal(Signal::STOP);
    write_megabytes(&primary, 16);
    let before = client.info_number("used_memory_rss");
    write_megabytes(&primary, 48);
    let growth = client.info_number("used_memory_rss").saturating_sub(before);
    assert!(growth < 24 << 20, "the primary grew by {growth} bytes");
    replica.signal(Signal::CONT);
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs(), (1, 0));

    client.ok("CONFIG SET repl-timeout 1");
    replica.signal(Signal::STOP);
    client.wait_for_info("connected_slaves", "0");
    wait_until("the log says why", || primary.output().contains("repl-timeout"));
}

#[test]
fn the_primary_deletes_for_time_and_a_promoted_replica_does_so_itself() {
    let (mut primary, replica) = pair(quick().set("enable-debug-command", "local"));
    let (mut writer, mut reader) = (primary.client(), replica.client());
    writer.pipeline(&["SET brief 1 PX 20", "SET last 1"]);
    replica.catch_up_with(&primary);
    wait_until("the deletion arrives", || reader.ok("DBSIZE").integer() == 1);

    writer.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    writer.ok("PEXPIRE last 300");
    replica.catch_up_with(&primary);
    primary.kill();
    wait_until("the key is hidden", || reader.ok("GET last").is_null());
    assert_eq!((reader.ok("DBSIZE").integer(), reader.info_number("expired_keys")), (1, 0));
    reader.ok("REPLICAOF NO ONE");
    wait_until("the key is deleted", || reader.ok("DBSIZE").integer() == 0);
}

#[test]
fn messages_reach_the_subscribers_of_every_replica_down_the_chain() {
    let (primary, middle) = pair(quick());
    let last = replica_of(&middle);
    last.catch_up_with(&primary);
    let subscribers = [&middle, &last].map(|replica| {
        let mut client = replica.client();
        client.pipeline(&["SUBSCRIBE news", "SSUBSCRIBE shard"]);
        client
    });
    primary.client().pipeline(&["PUBLISH news first", "SPUBLISH shard second"]);
    for mut client in subscribers {
        assert_eq!(client.read(), Reply::bulks(&["message", "news", "first"]));
        assert_eq!(client.read(), Reply::bulks(&["smessage", "shard", "second"]));
    }
}

#[test]
fn a_link_that_either_end_kills_is_resumed() {
    let (primary, replica) = pair(quick());
    for (count, (server, kind)) in (1..).zip([(&primary, "replica"), (&replica, "master")]) {
        assert_eq!(server.client().ok(&format!("CLIENT KILL TYPE {kind}")).integer(), 1);
        wait_until("the replica is back", || primary.syncs() == (1, count));
        work(&primary, count, 20);
        replica.assert_mirrors(&primary);
    }
}

#[test]
fn the_log_that_is_kept_only_for_replicas_does_not_grow_for_ever() {
    let launch = quick()
        .set("appendonly", "no")
        .set("auto-aof-rewrite-percentage", "0")
        .set("history-max-size", "2mb");
    let (primary, _replica) =
        pair(launch.set("auto-aof-rewrite-min-size", "1mb").set("repl-backlog-size", "1"));
    let first = primary.segments().remove(0);
    wait_until("the first segment is gone", || {
        write_megabytes(&primary, 1);
        std::thread::sleep(std::time::Duration::from_millis(50));
        !first.exists()
    });
}

#[test]
fn role_and_info_describe_both_ends() {
    let (primary, replica) = pair(quick().set("replica-priority", "7"));
    let (mut writer, mut reader) = (primary.client(), replica.client());
    writer.pipeline(&["SET k v", "WAIT 1 0"]);
    let (role, port) = (writer.ok("ROLE"), replica.port().to_string());
    assert_eq!(role.items()[0].text(), "master");
    assert_eq!(
        role.items()[2].items()[0].items()[..2],
        [Reply::bulk("127.0.0.1"), Reply::bulk(&port)]
    );
    assert!(writer.info("slave0").starts_with(&format!("ip=127.0.0.1,port={port},state=online,")));
    let role = reader.ok("ROLE");
    assert_eq!(role.items()[2].integer(), i64::from(primary.port()));
    assert_eq!([0, 3].map(|index| role.items()[index].text()), ["slave", "connected"]);
    assert_eq!(reader.info("slave_priority"), "7");
    let again = reader.ok(&format!("SLAVEOF 127.0.0.1 {}", primary.port()));
    assert_eq!(again.text(), "OK Already connected to specified master");
}
