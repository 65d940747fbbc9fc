//! `perdure verify` between Perdure and real servers, which store the same data in other ways.

use crate::support::tool::{FIELD_DEADLINE, LIBRARY, tool, write_sample};
use crate::support::verifying::{assert_equal, change_three_things, findings, write_huge};
use crate::support::{Content, Launch, Program, Server, spare_port, wait_until};

#[test]
fn three_changes_are_named_and_fixed_on_redis_6_2() {
    three_changes_are_named_and_fixed(Program::Redis62);
}

#[test]
fn three_changes_are_named_and_fixed_on_redis_7_2() {
    three_changes_are_named_and_fixed(Program::Redis72);
}

#[test]
fn three_changes_are_named_and_fixed_on_redis_8_8() {
    three_changes_are_named_and_fixed(Program::Redis);
}

#[test]
fn three_changes_are_named_and_fixed_on_valkey_9_1() {
    three_changes_are_named_and_fixed(Program::Valkey);
}

fn three_changes_are_named_and_fixed(program: Program) {
    let ours = Launch::perdure().set("appendfsync", "no").start();
    let peer = Launch::new(program)
        .set("hash-max-ziplist-entries", "1000")
        .set("zset-max-ziplist-entries", "0")
        .set("hll-sparse-max-bytes", "0")
        .start();
    let deadlines: Vec<_> =
        (0..3_000).map(|n| format!("SET timed:{n} 1 PXAT 41024448{n:05}")).collect();
    for mut client in [ours.client(), peer.client()] {
        write_sample(&mut client);
        write_huge(&mut client);
        client.pipeline(&deadlines);
        client.ok("XDEL large:stream 5-0");
        if program != Program::Redis62 {
            assert!(!client.call(&["FUNCTION", "LOAD", LIBRARY]).is_error());
        }
        if matches!(program, Program::Redis | Program::Valkey) {
            client.ok(FIELD_DEADLINE);
            client.ok("HPEXPIREAT huge:hash 4102444800000 FIELDS 1 7");
        }
    }
    let home = ours.home();
    // A file is read once and never again, so no second look can mend a deadline that was off.
    tool(&home, &format!("convert {} peer.jsonl", peer.url())).exits(0);
    assert_equal(&home, "data peer.jsonl");
    let both = format!("data {} --lag 0", peer.url());
    let expected = change_three_things(&mut peer.client(), "differs");
    assert_eq!(findings(&home, &both, 1), expected);
    let fixed = expected.map(|it| it.replace("differs", "fixed"));
    assert_eq!(findings(&home, &format!("{both} --fix"), 0), fixed);
    assert_eq!(peer.client().ok("HGET large:hash field-350").text(), "350");
}

#[test]
fn what_one_side_cannot_hold_is_a_difference_unless_it_is_skipped() {
    let [new, old] = [Program::Redis, Program::Redis62].map(|it| Launch::new(it).start());
    new.client().ok("HSET small:hash a 1");
    new.client().ok(FIELD_DEADLINE);
    new.client().ok("ARSET array 0 a");
    assert!(!new.client().call(&["FUNCTION", "LOAD", LIBRARY]).is_error());
    let (home, both) = (new.home(), format!("{} {} --lag 0 --fix", new.url(), old.url()));
    let differing =
        ["differs sample missing", "differs array unsupported", "differs small:hash missing"];
    assert_eq!(findings(&home, &both, 1), differing);
    let skipped = ["sample", "array", "small:hash"].map(|it| format!("skipped {it} unsupported"));
    assert_eq!(findings(&home, &format!("{both} --skip-unsupported"), 0), skipped);
    let itself = format!("{0} {0} --lag 0", new.url());
    assert_eq!(findings(&home, &itself, 1), ["differs array unsupported"]);
}

#[test]
fn a_server_that_forbids_all_but_the_plainest_commands_is_read() {
    let redis = Launch::new(Program::Redis).start();
    let mut client = redis.client();
    write_sample(&mut client);
    client.ok("ACL SETUSER ann on >pw ~* +info +select +scan +dump +pexpiretime +function|dump");
    let both = format!("redis://ann:pw@127.0.0.1:{} {}", redis.port(), redis.url());
    let text = tool(&redis.home(), &format!("verify {both}")).exits(0).text();
    assert!(text.contains("refuses MEMORY USAGE"), "{text}");
}

#[test]
fn redis_8_is_asked_about_each_string_only_while_one_is_large_or_has_a_deadline() {
    let [redis, ours] = [Program::Redis, Program::Perdure].map(|it| Launch::new(it).start());
    let (mut client, both) = (redis.client(), format!("{} {} --lag 0", redis.url(), ours.url()));
    let mut commands_after = |writes: &[String]| {
        ours.client().pipeline(writes);
        client.pipeline(writes);
        client.ok("CONFIG RESETSTAT");
        assert_equal(&ours.home(), &both);
        let stats = client.ok("INFO commandstats").text();
        ["memory|usage", "pexpiretime", "getrange"].map(|it| stats.contains(&format!("_{it}:")))
    };
    let small: Vec<_> = (0..3_000).map(|n| format!("SET key:{n} {n}")).collect();
    assert_eq!(commands_after(&small), [false, false, false]);
    assert_eq!(commands_after(&["PEXPIREAT key:7 4102444800000".into()]), [false, true, false]);
    assert_eq!(commands_after(&["SETRANGE key:8 3000000 x".into()]), [true, true, true]);
}

pub fn cluster_of_three() -> [Server; 3] {
    let nodes = ["0 4999", "5000 9999", "10000 16383"].map(|slots| {
        let bus_port = spare_port().to_string();
        let launch = Launch::new(Program::Redis).set("cluster-enabled", "yes");
        let node = launch.set("cluster-port", &bus_port).start();
        node.client().ok(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
        (node, bus_port)
    });
    for [(one, _), (other, bus_port)] in [[0, 1], [0, 2], [1, 2]].map(|it| it.map(|n| &nodes[n])) {
        one.client().ok(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", other.port()));
    }
    for (node, _) in &nodes {
        wait_until("the cluster is up", || {
            node.client().ok("CLUSTER INFO").text().contains("state:ok")
        });
    }
    nodes.map(|(node, _)| node)
}

#[test]
fn a_whole_cluster_is_one_source_unless_its_slots_are_moving() {
    let (nodes, ours) = (cluster_of_three(), Launch::perdure().start());
    let writes: Vec<_> = (0..300).map(|n| format!("HSET key:{n} field {n}")).collect();
    let reference = Launch::perdure().start();
    reference.client().pipeline(&writes);
    // Each node takes its own keys, and answers the others with MOVED.
    nodes.iter().for_each(|node| drop(node.client().pipeline(&writes)));
    let (home, both) = (ours.home(), format!("{} {} --lag 0", nodes[1].url(), ours.url()));
    assert_eq!(findings(&home, &format!("{both} --fix"), 0).len(), 300);
    let [copied, expected] = [&ours, &reference].map(|it| Content::read(it.client()));
    assert_eq!(copied.difference(&expected, 0), None);
    let refused = tool(&home, &format!("verify data {} --fix", nodes[0].url())).exits(2);
    assert!(refused.stderr.contains("it is a cluster"), "{}", refused.stderr);

    let [mut from, mut to] = [nodes[0].client(), nodes[1].client()];
    let key = from.ok("RANDOMKEY").text();
    let slot = from.ok(&format!("CLUSTER KEYSLOT {key}")).integer();
    let [from_id, to_id] = [&mut from, &mut to].map(|it| it.ok("CLUSTER MYID").text());
    to.ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    from.ok(&format!("MIGRATE 127.0.0.1 {} {key} 0 10000", nodes[1].port()));
    let refused = tool(&home, &format!("verify {both}")).exits(2);
    assert!(refused.stderr.contains("moving slots"), "{}", refused.stderr);
}
