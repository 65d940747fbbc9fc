//! Perdure follows real servers, and they follow Perdure. `PERDURE_SEED` picks the workload.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::Program::{Redis, Redis62, Redis72, Valkey};
use crate::support::{
    Client, Content, Launch, Program, Reply, Server, from_env, now_ms, wait_until,
};
use crate::workload::{self, Deadlines, Dialect, Workload, family_names};

const PEERS: [Program; 4] = [Redis, Valkey, Redis72, Redis62];

pub fn launch(program: Program) -> Launch {
    Launch::new(program)
        .set("save", "")
        .set("appendfsync", "no")
        .set("repl-diskless-sync-delay", "0")
}

/// A Perdure that is set up to have `peer` as its replica.
fn primary_for(peer: Program) -> Server {
    launch(Program::Perdure).set("dialect", peer.name()).start()
}

pub fn has_any(command: &workload::Command, words: &[&str]) -> bool {
    command
        .args
        .iter()
        .any(|arg| words.iter().any(|word| arg.eq_ignore_ascii_case(word.as_bytes())))
}

/// Whether `peer` can hold and replicate what the command does.
fn suits(command: &workload::Command, peer: Program) -> bool {
    let is_redis_8s = has_any(
        command,
        &[
            "XACKDEL",
            "XDELEX",
            "XNACK",
            "XCFGSET",
            "XIDMPRECORD",
            "IDMP",
            "IDMPAUTO",
            "KEEPREF",
            "DELREF",
            "ACKED",
            "DIFF",
            "DIFF1",
            "ANDOR",
            "ONE",
        ],
    ) || (has_any(command, &["AGGREGATE"]) && has_any(command, &["COUNT"]));
    let is_odd_number = |arg: &Vec<u8>| {
        let text = String::from_utf8_lossy(arg.strip_prefix(b"(").unwrap_or(arg));
        text.is_empty()
            || ["e4", "e-4", "e-32", "e309", "0x", " ", "\0"].iter().any(|it| text.contains(it))
    };
    let has_odd_score = command.args.first().is_some_and(|name| name.starts_with(b"Z"))
        && command.args.iter().any(is_odd_number);
    let is_redis_8s = is_redis_8s || has_odd_score;
    match peer {
        Redis => true,
        Valkey => !is_redis_8s,
        Redis62 if is_extreme(command) => false,
        _ => !is_redis_8s && !has_any(command, &["FIELDS"]),
    }
}

/// Redis 6.2 crashes or hangs on some extreme numbers, and merges a damaged HyperLogLog.
pub fn is_extreme(command: &workload::Command) -> bool {
    let is_huge = |arg: &Vec<u8>| {
        let number = str::from_utf8(arg).ok().and_then(|text| text.parse::<i64>().ok());
        number.is_some_and(|number| number.unsigned_abs() >= 1 << 62)
    };
    command.template.contains("damaged")
        || command.args.iter().any(is_huge)
        || (has_any(command, &["SORT"]) && has_any(command, &["LIMIT"]))
}

fn work(primary: &Server, peer: Program, round: u64) {
    let seed = from_env("PERDURE_SEED").unwrap_or(0) * 10 + round;
    let mut families = family_names();
    // Redis 6.2 lacks the counters of streams, so they would differ.
    families.retain(|&family| peer != Redis62 || family != "streams");
    let (mut client, mut workload) =
        (primary.client(), Workload::of(&families, Dialect::Any, seed, Deadlines::Far));
    for command in workload.filling(1500, now_ms()).iter().filter(|it| suits(it, peer)) {
        // A peer's data depends on its settings, which it does not replicate.
        if primary.program() == Program::Perdure || !has_any(command, &["CONFIG"]) {
            let reply = client.try_call(&command.args);
            reply.unwrap_or_else(|error| {
                panic!("{}: {error}\n{}", command.template, primary.last_output())
            });
        }
    }
    work_beyond_the_workload(&mut client, peer, round);
}

fn work_beyond_the_workload(client: &mut Client, peer: Program, round: u64) {
    const SCRIPT: &str =
        "redis.call('INCR', KEYS[1]) return redis.call('PEXPIRE', KEYS[1], 9000000)";
    const LIBRARY: &str = "#!lua name=kept\n\
        redis.register_function{function_name='seven', callback=function() return 7 end, flags={'no-writes'}}";
    let digest = client.call(&["SCRIPT", "LOAD", SCRIPT]).text();
    client.ok(&format!("EVALSHA {digest} 1 scripted"));
    client.ok("PUBLISH channel message");
    client.ok("XADD plain * field value");
    client.ok("RPUSH dumped a b");
    let (payload, key) = (client.ok("DUMP dumped"), format!("restored{round}"));
    assert_eq!(
        client.call(&[b"RESTORE", key.as_bytes(), b"9000000", payload.bytes()]),
        Reply::ok()
    );
    if peer != Redis62 {
        assert_eq!(client.call(&["FUNCTION", "LOAD", "REPLACE", LIBRARY]).text(), "kept");
    }
}

/// The older servers lack commands that `Content` needs, so a newer one loads their RDB.
pub fn content(server: &Server) -> Content {
    if ![Redis62, Redis72].contains(&server.program()) {
        return Content::read(server.client());
    }
    server.client().wait_for_saves();
    server.client().ok("SAVE");
    load(&server.dir().join("dump.rdb"))
}

fn load(rdb: &std::path::Path) -> Content {
    let mut loader = launch(Redis).prepare();
    fs::copy(rdb, loader.dir().join("dump.rdb")).unwrap();
    loader.start();
    Content::read(loader.client())
}

#[track_caller]
fn assert_mirrors(replica: &Server, primary: &Server) {
    replica.catch_up_with(primary);
    let programs = [primary.program(), replica.program()];
    let [expected, found] = [primary, replica].map(|server| match programs {
        [_, Valkey] => content(server).shared_with_valkey(),
        // These count the entries that a group has read in other ways than Redis 8.
        [Valkey | Redis72, _] => {
            content(server).shared_with_valkey().without(&["entries-read", "lag"])
        }
        _ => content(server),
    });
    assert!(expected.key_count() > 10, "the workload left too little");
    // Redis 6.2 sends relative times.
    let tolerance_ms = if programs[0] == Redis62 { 60_000 } else { 0 };
    assert_eq!(expected.difference(&found, tolerance_ms), None);
    if !programs.contains(&Redis62) {
        assert_eq!(replica.client().ok("FCALL_RO seven 0").integer(), 7);
    }
}

fn perdure_follows(peer: Program) {
    let primary = launch(peer).start();
    work(&primary, peer, 0);
    let mut replica = launch(Program::Perdure).replica_of(primary.port()).start();
    // A peer leaves some changes to consumer groups out of its stream, so one of its own replicas
    // shows what is right.
    let twin = launch(peer).start();
    twin.follow(primary.port());
    [&replica, &twin].iter().for_each(|follower| follower.catch_up_with(&primary));
    work(&primary, peer, 1);
    assert_eq!(primary.client().pipeline(&["INCR n", "WAIT 2 0"])[1].integer(), 2);
    replica.kill();
    work(&primary, peer, 2);
    replica.start();
    let chained = launch(Program::Perdure).replica_of(replica.port()).start();
    work(&primary, peer, 3);
    twin.catch_up_with(&primary);
    assert_mirrors(&replica, &twin);
    assert_mirrors(&chained, &twin);
    assert_eq!(primary.syncs(), (2, 1));
    drop(twin);

    // The way back: the two change places.
    replica.client().ok("REPLICAOF NO ONE");
    primary.follow(replica.port());
    primary.catch_up_with(&replica);
    assert_eq!(replica.client().pipeline(&["SET moved 1", "WAIT 2 0"])[1].integer(), 2);
    assert_eq!(primary.client().ok("GET moved").text(), "1");
}

fn follows_perdure(peer: Program) {
    let (primary, replica) = (primary_for(peer), launch(peer).start());
    work(&primary, peer, 4);
    replica.follow(primary.port());
    work(&primary, peer, 5);
    replica.catch_up_with(&primary);
    replica.client().ok("CLIENT KILL TYPE master");
    work(&primary, peer, 6);
    assert_eq!(primary.client().pipeline(&["INCR n", "WAIT 1 60000"])[1].integer(), 1);
    assert_eq!(primary.syncs(), (1, 1), "{}", primary.output());
    assert!(!replica.output().contains("CRITICAL"), "{}", replica.output());
    assert_mirrors(&replica, &primary);
}

macro_rules! both_ways {
    ($($module:ident: $peer:ident),*) => {$(
        mod $module {
            #[test]
            fn is_followed_by_perdure() {
                super::perdure_follows(super::$peer);
            }

            #[test]
            fn follows_perdure() {
                super::follows_perdure(super::$peer);
            }
        }
    )*};
}

both_ways!(redis_8: Redis, valkey_9: Valkey, redis_7_2: Redis72, redis_6_2: Redis62);

#[test]
fn a_replica_is_dropped_before_a_command_that_it_would_not_understand() {
    for peer in [Valkey, Redis72, Redis62] {
        let (primary, replica) = (primary_for(peer), launch(peer).start());
        let mut client = primary.client();
        client.pipeline(&["XADD s 1-1 f v", "XADD s 1-2 f v"]);
        replica.follow(primary.port());
        client.wait_for_info("connected_slaves", "1");
        assert_eq!(client.pipeline(&["SET k 1", "WAIT 1 0"])[1].integer(), 1);
        client.ok("XDELEX s IDS 1 1-1");
        assert_eq!(client.ok("WAIT 1 0").integer(), 1);
        assert_eq!(replica.client().ok("XLEN s").integer(), 1, "{peer:?}");
        assert_eq!(primary.syncs().0, 2, "{peer:?}");
        assert!(primary.output().contains("would not understand"), "{peer:?}");
        assert!(!replica.output().contains("CRITICAL"), "{}", replica.output());
    }
}

#[test]
fn a_redis_that_comes_back_empty_wipes_nothing_and_one_with_its_data_is_followed() {
    let mut primary = launch(Redis).start();
    primary.client().ok("SET precious 1");
    let replica = launch(Program::Perdure).replica_of(primary.port()).start();
    let chained = launch(Program::Perdure).replica_of(replica.port()).start();
    chained.assert_mirrors(&primary);
    // With an AOF, Redis keeps its data through a restart and forgets its history.
    primary.set("appendonly", "yes");
    primary.client().ok("CONFIG SET appendonly yes");
    primary.client().wait_for_saves();
    primary.restart();
    chained.assert_mirrors(&primary);

    primary.kill();
    primary.files().iter().for_each(|path| fs::remove_file(path).unwrap());
    primary.start();
    replica.client().wait_for_info("master_link_halted", "1");
    assert_eq!(replica.client().ok("KEYS *"), Reply::bulks(&["precious"]));
    replica.follow(primary.port());
    wait_until("the replica is wiped", || replica.client().ok("DBSIZE").integer() == 0);
}

#[test]
fn a_write_to_a_type_that_perdure_lacks_halts_it() {
    let primary = launch(Redis).start();
    let replica = launch(Program::Perdure).replica_of(primary.port()).start();
    replica.catch_up_with(&primary);
    let replies = primary.client().pipeline(&["SET before 1", "ARSET array 0 v", "SET after 1"]);
    assert!(!replies[1].is_error(), "{replies:?}");
    replica.client().wait_for_info("master_link_halted", "1");
    assert_eq!(replica.client().ok("KEYS *"), Reply::bulks(&["before"]));
}

fn cli(peer: Program, server: &Server) -> Command {
    let mut command = Command::new(peer.binary("cli"));
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]).stderr(Stdio::null());
    command
}

#[test]
fn the_cli_fetches_an_rdb() {
    let primary = launch(Program::Perdure).start();
    for (round, peer) in (0..).zip(PEERS) {
        work(&primary, Redis, round);
        let path = primary.home().join("fetched.rdb");
        assert!(cli(peer, &primary).arg("--rdb").arg(&path).status().unwrap().success());
        assert_eq!(content(&primary).difference(&load(&path), 0), None, "{peer:?}");
    }
}

#[test]
fn the_cli_prints_the_stream_and_does_not_pass_for_a_replica() {
    for peer in PEERS {
        let mut primary = launch(Program::Perdure).set("repl-ping-replica-period", "1").start();
        let mut tool = cli(peer, &primary).arg("--replica").stdout(Stdio::piped()).spawn().unwrap();
        let mut client = primary.client();
        client.wait_for_info("connected_tools", "1");
        let mut lines = BufReader::new(tool.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().as_deref(), Some(r#""ping""#), "{peer:?}");
        assert_eq!(client.pipeline(&["SET k v", "WAIT 1 20"])[1].integer(), 0);
        assert!(lines.take(9).any(|line| line == r#""SET","k","v""#), "{peer:?}");
        primary.kill();
        tool.wait().unwrap();
    }
}
