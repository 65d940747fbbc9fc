//! DUMP payloads cross between Perdure and real servers, in both directions, to the same values.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{Client, Content, Launch, Program, Reply, Server, quote};

const FIXTURE: &str = include_str!("../fixtures/redis-8.8.0/payloads.jsonl");

/// Each peer, the `dialect` that suits it, and the payload versions that it takes.
const PEERS: [(Program, &str, &[u8]); 4] = [
    (Program::Redis62, "redis", &[9]),
    (Program::Redis72, "redis", &[9, 10, 11]),
    (Program::Redis, "redis", &[9, 10, 11, 12, 13, 14]),
    (Program::Valkey, "valkey", &[9, 10, 11, 80]),
];

fn start(launch: Launch) -> (Server, Client) {
    let server = launch.set("appendonly", "no").set("save", "").start();
    let client = server.client();
    (server, client)
}

fn ask(client: &mut Client, command: &str, key: &[u8], options: &str) -> Reply {
    let words = |text| str::split_whitespace(text).map(str::as_bytes);
    client.call(&words(command).chain([key]).chain(words(options)).collect::<Vec<_>>())
}

fn restore(client: &mut Client, key: &[u8], payload: &[u8]) -> Reply {
    client.call(&[b"RESTORE", key, b"0", payload, b"REPLACE"])
}

/// Stores the fixture's values, a long stream and one with a field of a disputed size.
fn fill(client: &mut Client) -> Vec<Vec<u8>> {
    for line in FIXTURE.lines() {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        let bytes = |name: &str| BASE64_STANDARD.decode(line[name].as_str().unwrap()).unwrap();
        assert_eq!(restore(client, &bytes("key"), &bytes("payload")), Reply::ok());
    }
    let add = |n: i64| format!("XADD long {n}-{} f{} {}", n % 3, n % 2, (n - 20).pow(7) / 50);
    assert!(!client.pipeline(&(1..400).map(add).collect::<Vec<_>>()).iter().any(Reply::is_error));
    client.ok(&format!("XADD disputed 1-1 f {} g h", "x".repeat(16_378)));
    client.ok("KEYS *").items().iter().map(|key| key.bytes().to_vec()).collect()
}

/// What every one of the servers can tell about a key.
fn value(client: &mut Client, key: &[u8]) -> Vec<Reply> {
    let kind = ask(client, "TYPE", key, "");
    let (command, options, unordered_width) = match kind.text().as_str() {
        "string" => ("GET", "", None),
        "list" => ("LRANGE", "0 -1", None),
        "set" => ("SMEMBERS", "", Some(1)),
        "hash" => ("HGETALL", "", Some(2)),
        "zset" => ("ZRANGE", "0 -1 WITHSCORES", None),
        "stream" => return stream(client, key),
        other => panic!("{} is of the type {other}", quote(key)),
    };
    let mut data = ask(client, command, key, options);
    unordered_width.inspect(|&width| data.sort(width));
    if command == "ZRANGE" {
        // Redis 6.2 prints more digits.
        for score in data.as_items_mut().unwrap().iter_mut().skip(1).step_by(2) {
            *score = Reply::Double((score.text().parse::<f64>().unwrap() + 0.0).to_string());
        }
    }
    vec![kind, data]
}

fn stream(client: &mut Client, key: &[u8]) -> Vec<Reply> {
    let info = ask(client, "XINFO STREAM", key, "FULL COUNT 0");
    let pick = |map: &Reply, labels: [&str; 3]| labels.map(|label| map.field(label).clone());
    let mut facts = pick(&info, ["length", "last-generated-id", "entries"]).to_vec();
    for group in info.field("groups").items() {
        facts.extend(pick(group, ["name", "last-delivered-id", "pending"]));
        for consumer in group.field("consumers").items() {
            facts.extend(pick(consumer, ["name", "seen-time", "pending"]));
        }
    }
    facts
}

/// What only the versions after 9 carry: a stream's counters, and the deadlines of fields.
fn later_facts(client: &mut Client, key: &[u8]) -> Vec<Reply> {
    if ask(client, "TYPE", key, "").text() == "stream" {
        let info = ask(client, "XINFO STREAM", key, "FULL");
        let counts = info.field("groups").items().iter().map(|group| group.field("entries-read"));
        let counters = ["entries-added", "max-deleted-entry-id"].map(|label| info.field(label));
        return counts.chain(counters).cloned().collect();
    }
    let mut fields = ask(client, "HKEYS", key, "");
    fields.sort(1);
    let deadline = |it: &Reply| client.call(&[b"HPEXPIRETIME", key, b"FIELDS", b"1", it.bytes()]);
    fields.items().iter().map(deadline).collect()
}

#[test]
fn payloads_load_in_real_servers_and_theirs_load_here() {
    let (_server, mut ours) = start(Launch::perdure());
    let keys = fill(&mut ours);
    for (program, dialect, versions) in PEERS {
        let (_peer, mut theirs) = start(Launch::new(program).set("sanitize-dump-payload", "yes"));
        ours.ok(&format!("CONFIG SET dialect {dialect}"));
        let mut refused = Vec::new();
        for key in &keys {
            let context = format!("{} in {program:?}", quote(key));
            let payload = ask(&mut ours, "DUMP", key, "").bytes().to_vec();
            let (version, reply) =
                (payload[payload.len() - 10], restore(&mut theirs, key, &payload));
            if !versions.contains(&version) {
                assert!(reply.error().contains("version"), "{context}");
                refused.push(quote(key));
                continue;
            }
            assert_eq!(reply, Reply::ok(), "{context}");
            let returned = ask(&mut theirs, "DUMP", key, "");
            assert_eq!(restore(&mut ours, b"returned", returned.bytes()), Reply::ok(), "{context}");
            for read in [value, later_facts].iter().take(if version > 9 { 2 } else { 1 }) {
                let expected = read(&mut ours, key);
                assert_eq!(read(&mut theirs, key), expected, "{context}");
                assert_eq!(read(&mut ours, b"returned"), expected, "{context}, returned");
            }
        }
        assert!(refused.len() * 5 < keys.len(), "{program:?} refuses {refused:?}");
    }
}

#[test]
fn restore_answers_as_redis_does() {
    let [(_a, mut ours), (_b, mut redis)] =
        [Program::Perdure, Program::Redis].map(|it| start(Launch::new(it)));
    ours.ok("SET source v");
    let good = ours.ok("DUMP source").bytes().to_vec();
    let empty_list = b"\x01\x00\x09\x00\0\0\0\0\0\0\0\0".to_vec();
    let bad_checksum = [&good[..good.len() - 1], b"?"].concat();
    for payload in [good, empty_list, bad_checksum, b"short".to_vec()] {
        for ttl in ["0", "-1", "x", "1000000", "4102444800000"] {
            for options in [
                "",
                "REPLACE",
                "replace absttl",
                "ABSTTL",
                "REPLACE IDLETIME 5",
                "IDLETIME -1",
                "IDLETIME x",
                "IDLETIME",
                "REPLACE FREQ 255",
                "FREQ 256",
                "FREQ 1 IDLETIME 1",
                "IDLETIME 1 FREQ 1",
                "OTHER",
            ] {
                let mut args = vec![b"RESTORE", &b"k"[..], ttl.as_bytes(), &payload];
                args.extend(options.split_whitespace().map(str::as_bytes));
                let [actual, expected] = [&mut ours, &mut redis].map(|client| {
                    (client.call(&args), client.ok("GET k"), client.ok("TTL k").integer().min(0))
                });
                assert_eq!(actual, expected, "{ttl} {} {options}", quote(&payload));
            }
        }
    }
}

#[test]
fn restored_keys_replay_to_the_same_values_and_deadlines() {
    let mut server = Launch::perdure().set("appendfsync", "no").set("save", "").start();
    let mut client = server.client();
    fill(&mut client);
    let payload = client.ok("DUMP long");
    assert_eq!(client.call(&[b"RESTORE", &b"timed"[..], b"900000", payload.bytes()]), Reply::ok());
    let before = Content::read(client);
    server.kill_and_restart();
    assert_eq!(before.difference(&Content::read(server.client()), 0), None);
}
