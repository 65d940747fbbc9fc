//! `perdure migrate` between real servers, under writes of every type. `PERDURE_SEED` picks them.

use std::thread::sleep;
use std::time::Duration;

use crate::replication::{content, has_any, is_extreme, launch};
use crate::support::Program::{Perdure, Redis, Redis62, Redis72, Valkey};
use crate::support::migration::{Load, Migration, assert_same_content, counting, migrate, moments};
use crate::support::tool::{FIELD_DEADLINE, LIBRARY, write_sample};
use crate::support::verifying::{assert_equal, write_huge};
use crate::support::{Content, Program, Reply, Server, from_env, now_ms, wait_until};
use crate::verifying::cluster_of_three;
use crate::workload::{Command, Deadlines, Dialect, Workload, family_names};

fn start(program: Program) -> Server {
    launch(program).set("repl-backlog-size", "50mb").start()
}

/// Whether both servers can hold what the command makes.
fn suits(command: &Command, programs: [Program; 2]) -> bool {
    let is_old = programs.iter().any(|it| [Redis62, Redis72].contains(it));
    // After a swap all keys are copied one by one, which would hide a wrong translation.
    !(has_any(command, &["CONFIG", "SWAPDB"])
        || (is_old && has_any(command, &["FIELDS"]))
        || ((is_old || programs.contains(&Valkey)) && has_any(command, &["XNACK"]))
        || (programs.contains(&Redis62) && is_extreme(command)))
}

fn writing(source: &Server, programs: [Program; 2], round: u64) -> Load {
    let seed = from_env("PERDURE_SEED").unwrap_or(0) * 10 + round;
    let mut workload = Workload::of(&family_names(), Dialect::Any, seed, Deadlines::Far);
    Load::start(source, move |client, _| {
        for command in workload.filling(10, now_ms()).iter().filter(|it| suits(it, programs)) {
            client.try_call(&command.args)?;
        }
        sleep(Duration::from_millis(2));
        Ok(())
    })
}

/// What both servers can tell of their content.
fn comparable(content: Content, programs: &[Program]) -> Content {
    match programs {
        _ if programs.contains(&Redis62) => content.shared_with_valkey().without(&[
            "entries-read",
            "lag",
            "entries-added",
            "max-deleted-entry-id",
            "recorded-first-entry-id",
        ]),
        _ if programs.contains(&Valkey) || programs.contains(&Redis72) => {
            content.shared_with_valkey().without(&["lag"])
        }
        _ => content,
    }
}

/// A source does not replicate all that a read does to a group. Any other repair is a fault of ours.
#[track_caller]
fn cut_over(source: &Server, target: &Server, options: &str) {
    let report = migrate(source, target, &format!("{options} --cutover --json")).exits(0).json();
    assert_eq!(report["resumed"], true, "{report}");
    for finding in report["verification"]["findings"].as_array().unwrap() {
        let aspects = finding["differences"].as_array().unwrap().iter().map(|it| &it["aspect"]);
        let is_unreplicated = |aspect: &serde_json::Value| {
            ["consumers", "pending", "counters"].iter().any(|it| aspect == it)
        };
        assert!(aspects.clone().all(is_unreplicated), "{finding}");
    }
    assert_equal(&target.home(), &format!("{} {}", source.url(), target.url()));
}

fn moves_live(source: &Server, target: &Server, round: u64) {
    let (programs, options) =
        ([source.program(), target.program()], if round > 0 { "--replace" } else { "" });
    let load = writing(source, programs, round);
    load.wait_for_rounds(60);
    let mut following = Migration::start(source, target, &format!("{options} --follow"));
    following.wait_for("Catching up");
    load.wait_for_rounds(250);
    cut_over(source, target, options);
    let [expected, found] = [source, target].map(|it| comparable(content(it), &programs));
    assert!(expected.key_count() > 20, "the workload left too little");
    assert_eq!(expected.difference(&found, 0), None);
    source.client().ok("CLIENT UNPAUSE");
    load.stop();
}

fn there_and_back(one: Program, other: Program) {
    let (one, other) = (start(one), start(other));
    let mut client = one.client();
    write_sample(&mut client);
    client.ok(FIELD_DEADLINE);
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    moves_live(&one, &other, 0);
    assert_eq!(other.client().ok("FCALL one 0").integer(), 1);
    moves_live(&other, &one, 1);
}

#[test]
fn redis_moves_to_valkey_and_back() {
    there_and_back(Redis, Valkey);
}

#[test]
fn redis_moves_to_perdure_and_back() {
    there_and_back(Redis, Perdure);
}

#[test]
fn valkey_moves_to_perdure_and_back() {
    there_and_back(Valkey, Perdure);
}

#[test]
fn redis_8_moves_to_6_and_back() {
    let (new, old) = (start(Redis), start(Redis62));
    write_sample(&mut new.client());
    write_huge(&mut new.client());
    new.client().ok("SET brief 1 PX 900000");
    moves_live(&new, &old, 0);
    moves_live(&old, &new, 1);
}

#[test]
fn a_cluster_of_three_moves_into_perdure() {
    let (nodes, target) = (cluster_of_three(), start(Perdure));
    nodes.iter().for_each(|node| {
        _ = node.client().ok("CONFIG SET repl-diskless-sync-delay 0 repl-backlog-size 50mb")
    });
    // Each node takes the commands for its own slots, and answers the others with MOVED.
    let loads = nodes.each_ref().map(|node| writing(node, [Redis, Perdure], 0));
    loads[0].wait_for_rounds(60);
    let mut following = Migration::start(&nodes[1], &target, "--follow");
    following.wait_for("In step");
    nodes[2].client().ok("FLUSHALL");
    loads[0].wait_for_rounds(100);
    drop(following);
    loads[0].wait_for_rounds(100);
    cut_over(&nodes[1], &target, "");
    let expected = nodes
        .iter()
        .map(|node| Content::read_first(node.client(), 1))
        .reduce(Content::with)
        .unwrap();
    assert!(expected.key_count() > 20, "the workload left too little");
    assert_eq!(expected.difference(&Content::read(target.client()), 0), None);
    assert_eq!(nodes.each_ref().map(|node| node.syncs().0), [1; 3]);
    let refusal = migrate(&target, &nodes[0], "--replace").exits(2).stderr;
    assert!(refusal.contains("a cluster cannot be the target"), "{refusal}");
}

#[test]
fn what_an_older_server_cannot_hold_stops_the_job_by_name_or_is_listed() {
    let (source, target) = (start(Redis), start(Redis62));
    let mut client = source.client();
    client.pipeline(&["HSET timed a 1 b 2", "HSET revived a 1", "SET plain 1"]);
    let mut following = Migration::start(&source, &target, "--follow");
    following.wait_for("In step");
    client.ok("HEXPIRE timed 9000 FIELDS 1 a");
    assert!(following.exits(2).contains("\"timed\" in database 0 cannot be carried"));
    let mut following = Migration::start(&source, &target, "--follow --skip-unsupported");
    client.pipeline(&["ARSET array 0 x", "HEXPIRE revived 9000 FIELDS 1 a"]);
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    let mut reader = target.client();
    following.wait_until("they are left out", || reader.ok("EXISTS timed revived").integer() == 0);
    client.pipeline(&["HSET timed c 3", "HPERSIST revived FIELDS 1 a"]);
    let report = migrate(&source, &target, "--skip-unsupported --cutover").exits(0).text();
    let skipped: Vec<_> = report.lines().filter(|line| line.starts_with("Skipped: ")).collect();
    for name in ["name=sample", "\"array\"", "\"timed\""] {
        assert!(skipped.iter().any(|line| line.contains(name)), "{name}: {report}");
    }
    assert_eq!(
        (reader.ok("EXISTS plain revived").integer(), reader.ok("DBSIZE").integer()),
        (2, 2)
    );
}

#[test]
fn a_hash_that_redis_deletes_field_by_field_displaces_nothing_in_a_merge() {
    let source = launch(Redis).set("enable-debug-command", "yes").start();
    let (target, mut client) = (start(Redis), source.client());
    client.pipeline(&[
        "DEBUG SET-ACTIVE-EXPIRE 0",
        "HSETEX both PX 20 FIELDS 2 a old b old",
        "SET clock 1 PX 40",
    ]);
    wait_until("the fields expire", || client.ok("EXISTS clock").integer() == 0);
    target.client().ok("HSET both a mine");
    let mut following = Migration::start(&source, &target, "--merge --follow");
    following.wait_for("In step");
    client.ok("HGET both a");
    assert_eq!(client.ok("HLEN both").integer(), 1, "one field is left to delete");
    following.wait_for_a_write(&source, &target);
    drop(following);
    migrate(&source, &target, "--merge").exits(0);
    assert_eq!(target.client().ok("HGETALL both"), Reply::bulks(&["a", "mine"]));
}

#[test]
fn a_slow_copy_does_not_fill_the_sources_buffer_for_replicas() {
    let source = launch(Redis).set("repl-backlog-size", "16kb").start();
    let (target, mut client) = (start(Redis), source.client());
    client.call(&["CONFIG", "SET", "client-output-buffer-limit", "replica 24mb 0 0"]);
    let filler = "x".repeat(1 << 20);
    client.pipeline(&(0..1500).map(|n| format!("SET key:{n} {n}")).collect::<Vec<_>>());
    let mut following = Migration::start(&source, &target, "--follow --rate 100");
    following.wait_for("keys/s, ETA");
    for round in 0..64 {
        client.call(&["SET", "large", &format!("{round}{filler}")]);
        client.ok("INCR count");
        following.wait_until("the buffer is read", || {
            client.info_number("mem_total_replication_buffers") < 16 << 20
        });
    }
    assert!(
        target.client().ok("KEYS key:*").items().len() < 1500,
        "the stream waited for the copy"
    );
    following.wait_for_a_write(&source, &target);
    assert_eq!((target.client().ok("GET count").text(), source.syncs()), ("64".into(), (1, 0)));
}

#[test]
fn kills_between_real_servers_lose_no_write_and_leave_exact_deadlines() {
    let (source, target, mut wait) = (start(Redis), start(Valkey), moments());
    let renewing = Load::start(&source, |client, round| {
        let (key, field) = (format!("timed:{}", round % 30), round % 200);
        client.try_pipeline(&[
            format!("INCR {key}"),
            format!("PEXPIRE {key} 600000"),
            format!("HSETEX fields PX 600000 FIELDS 1 f{field} {round}"),
        ])?;
        sleep(Duration::from_millis(1));
        Ok(())
    });
    let load = counting(&source);
    renewing.wait_for_rounds(200);
    Migration::start(&source, &target, "--follow").wait_for("Catching up");
    for _ in 0..12 {
        let mut following = Migration::start(&source, &target, "--follow");
        following.wait_for("Going on");
        wait(100);
    }
    let _ = [renewing, load].map(Load::stop);
    migrate(&source, &target, "").exits(0);
    assert_eq!(source.syncs().0, 1);
    assert_same_content(&source, &target);
}

/// Here no cutover can repair anything, so the reads that a source does not replicate are avoided.
#[test]
fn the_commands_of_consumer_groups_arrive_without_any_repair() {
    let (source, target) = (start(Redis), start(Redis));
    let mut following = Migration::start(&source, &target, "--follow");
    following.wait_for("In step");
    let (mut client, mut workload) =
        (source.client(), Workload::of(&["streams"], Dialect::Redis, 1, Deadlines::Far));
    for command in workload.filling(2500, now_ms()) {
        let texts: Vec<_> = command.args.iter().map(|it| String::from_utf8_lossy(it)).collect();
        let named = |start: &'static str| texts.iter().filter(move |it| it.starts_with(start));
        let reads = has_any(&command, &["XREADGROUP"]);
        // `IDMPAUTO` has the whole stream copied, which would hide a fault.
        if (reads && named(">").count() != named("stream").count())
            || has_any(&command, &["IDMPAUTO"])
        {
            continue;
        }
        if reads || has_any(&command, &["XCLAIM", "XAUTOCLAIM"]) {
            let Some((group, consumer)) = command.args.get(2).zip(command.args.get(3)) else {
                continue;
            };
            for key in named("stream") {
                client.call(&[b"XGROUP", &b"CREATECONSUMER"[..], key.as_bytes(), group, consumer]);
            }
        }
        client.call(&command.args);
    }
    drop(following);
    migrate(&source, &target, "").exits(0);
    assert_equal(&target.home(), &format!("{} {}", source.url(), target.url()));
}

#[test]
fn data_that_reaches_the_target_while_the_source_is_awaited_is_refused_too() {
    let (source, target) =
        (launch(Redis).set("repl-diskless-sync-delay", "600").start(), start(Redis));
    let (mut client, mut waiting) = (source.client(), Migration::start(&source, &target, ""));
    waiting.wait_until("it waits for a snapshot", || client.info("connected_slaves") == "1");
    target.client().ok("SET precious 1");
    client.ok("CONFIG SET repl-diskless-sync-delay 0");
    assert!(waiting.exits(2).contains("already holds 1 key"));
    assert_eq!(target.client().ok("KEYS *").items().len(), 1);
}

#[test]
fn a_key_that_moves_within_a_cluster_is_not_lost() {
    let (nodes, target) = (cluster_of_three(), start(Perdure));
    let mut clients = nodes.each_ref().map(Server::client);
    clients.iter_mut().for_each(|it| _ = it.ok("CONFIG SET repl-diskless-sync-delay 0"));
    // Its slot is 3300, which the first node has.
    clients[0].ok("RPUSH b one");
    let mut following = Migration::start(&nodes[0], &target, "--follow");
    following.wait_for("In step");
    let [from, to] = [0, 1].map(|node| clients[node].ok("CLUSTER MYID").text());
    clients[1].ok(&format!("CLUSTER SETSLOT 3300 IMPORTING {from}"));
    clients[0].ok(&format!("CLUSTER SETSLOT 3300 MIGRATING {to}"));
    clients[0].ok(&format!("MIGRATE 127.0.0.1 {} b 0 60000", nodes[1].port()));
    [1, 0, 2]
        .iter()
        .for_each(|&node| _ = clients[node].ok(&format!("CLUSTER SETSLOT 3300 NODE {to}")));
    clients[1].ok("RPUSH b two");
    following.wait_for("copied again");
    let mut reader = target.client();
    following.wait_until("it is whole", || reader.ok("LLEN b").integer() == 2);
}

#[test]
fn the_users_of_the_manual_are_enough_on_real_servers() {
    crate::support::migration::move_as_documented_users(&start(Valkey), &start(Valkey));
    crate::support::migration::move_as_documented_users(&start(Redis), &start(Redis));
}

#[test]
fn a_node_that_restarts_empty_does_not_erase_the_copy_of_its_shard() {
    let (mut nodes, target) = (cluster_of_three(), start(Perdure));
    let writes: Vec<_> = (0..300).map(|n| format!("SET key:{n} {n}")).collect();
    for node in &nodes {
        node.client().ok("CONFIG SET repl-diskless-sync-delay 0");
        node.client().pipeline(&writes);
    }
    Migration::start(&nodes[0], &target, "--replace --follow").wait_for("In step");
    // A snapshot that was made for the tool must not bring the keys back.
    let mut client = nodes[2].client();
    client.ok("FLUSHALL");
    // Redis refuses until it has noticed that the snapshot's process has ended.
    wait_until("it has saved", || !client.run("SAVE").is_error());
    nodes[2].kill_and_restart();
    nodes[2].client().ok("CONFIG SET repl-diskless-sync-delay 0");
    for options in ["--cutover", "--cutover --replace"] {
        let refusal = migrate(&nodes[0], &target, options).exits(2).stderr;
        let expected = format!("{} has come back with only 0 keys", nodes[2].url());
        assert!(refusal.contains(&expected), "{refusal}");
    }
    assert_eq!(target.client().ok("KEYS key:*").items().len(), 300);
}

#[test]
fn a_follower_outlives_the_node_that_it_was_given() {
    let ([mut named, heir, other], target) = (cluster_of_three(), start(Perdure));
    for node in [&named, &heir, &other] {
        node.client().ok("CONFIG SET repl-diskless-sync-delay 0");
    }
    let mut following = Migration::start(&named, &target, "--follow");
    following.wait_for("In step");
    named.kill();
    let id = heir.client().ok("CLUSTER MYID").text();
    let moves: Vec<_> = (0..5000).map(|slot| format!("CLUSTER SETSLOT {slot} NODE {id}")).collect();
    for node in [&heir, &other] {
        node.client().pipeline(&moves);
    }
    // Its slot is 3300, which the named node had.
    wait_until("the heir takes the write", || !heir.client().run("SET b 1").is_error());
    let mut reader = target.client();
    following.wait_until("the write arrives", || reader.ok("EXISTS b").integer() == 1);
}
