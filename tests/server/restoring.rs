//! `perdure history` and `perdure restore`, on a data folder and on a repository.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::support::moments::{self, Model, key_count};
use crate::support::repository::Repository;
use crate::support::tool::{FIELD_DEADLINE, LIBRARY, Ran, tool, write_sample};
use crate::support::{Content, Reply, Server, now_ms, retry_until, wait_until};
use crate::{connected, quick};

fn run(server: &Server, line: &str) -> Ran {
    tool(&server.home(), &line.replace("REPO", "data").replace("URL", &server.url()))
}

/// A time that is after the writes so far, and before any later one.
fn moment() -> u64 {
    let time_ms = now_ms();
    sleep(Duration::from_millis(2));
    time_ms
}

fn events(server: &Server, options: &str) -> Vec<Value> {
    let history = run(server, &format!("history data --json {options}")).exits(0).json();
    history["ranges"][0]["events"].as_array().unwrap().clone()
}

#[test]
fn a_running_servers_folder_gives_every_moment_across_saves_and_crashes() {
    let (mut server, mut model) = (quick().start(), Model::seeded());
    for round in 0..9 {
        model.write(&server);
        model.note_moment();
        match round % 4 {
            1 => drop(server.client().ok("SAVE")),
            2 => server.kill_and_restart(),
            _ => {}
        }
    }
    model.verify(|line| run(&server, line), &server.home(), None);

    server.stop();
    let segment = server.segments().remove(1);
    let (name, mut bytes) = (segment.file_name().unwrap().to_str(), fs::read(&segment).unwrap());
    bytes[4096 + 30] ^= 1;
    fs::write(&segment, bytes).unwrap();
    let failures = model.verify(|line| run(&server, line), &server.home(), name);
    assert!((1..=8).contains(&failures), "{failures}");
    assert!(run(&server, "history data").exits(1).text().contains(name.unwrap()));
}

#[test]
fn a_repository_gives_every_moment() {
    let (source, repository) = (quick().start(), Repository::new(None));
    moments::moments_equal_the_model_and_damage_never_yields_others(&source, &repository);
}

#[test]
fn every_kind_of_target_gets_the_data_from_before_a_flush() {
    let (server, mut client) = connected();
    write_sample(&mut client);
    client.ok(FIELD_DEADLINE);
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    let (expected, replayed_ms) = (Content::read(server.client()), moment());
    client.pipeline(&["SET passing 1", "DEL passing", "SAVE"]);
    let saved_ms = moment();
    client.pipeline(&["MULTI", "SET half 1", "FLUSHALL", "EXEC", "SAVE", "SAVE", "SAVE"]);
    let before = format!("--before {}", events(&server, "")[0]["position"].as_str().unwrap());

    for (name, options) in [
        ("", format!("--at {replayed_ms}")),
        ("", format!("--at {saved_ms}")),
        ("dump.rdb", before.clone()),
    ] {
        let mut restored = quick().prepare();
        let target = restored.dir().join(name);
        let report = run(&server, &format!("restore data {} {options} --json", target.display()));
        assert_eq!(report.exits(0).json()["keys"], expected.key_count());
        restored.start();
        assert_eq!(Content::read(restored.client()).difference(&expected, 0), None, "{options}");
        assert_eq!(restored.client().ok("FCALL one 0").integer(), 1);
        run(&server, &format!("restore data {} {options}", target.display())).exits(2);
    }
    run(&server, &format!("restore data URL {before} --dry-run")).exits(0);
    assert_eq!(key_count(&mut client), 0);
    run(&server, &format!("restore data URL {before}")).exits(0);
    assert_eq!(Content::read(server.client()).difference(&expected, 0), None);
    let inspection = run(&server, &format!("inspect data --at {saved_ms}")).exits(0).text();
    assert!(inspection.contains("large:set"), "{inspection}");
}

#[test]
fn a_server_loses_no_key_without_replace_and_only_chosen_ones_with_it() {
    let (server, mut client) = connected();
    client.pipeline(&["RPUSH one old", "SET two old", "SET three old"]);
    let past = format!("restore data URL --at {}", moment());
    client.pipeline(&["RPUSH one new", "SET two new", "DEL three"]);
    assert!(run(&server, &past).exits(2).stderr.contains("--replace"));
    assert_eq!(key_count(&mut client), 2);
    let report = run(&server, &format!("{past} --replace --keys o* --db 0 --json")).exits(0).json();
    assert!(report["keys"] == 1 && report["replaced"] == 1, "{report}");
    assert_eq!(client.ok("LRANGE one 0 -1"), Reply::bulks(&["old"]));
    assert_eq!((client.ok("GET two"), key_count(&mut client)), (Reply::bulk("new"), 2));
    let commands: Vec<_> =
        events(&server, "--keys t*e").iter().map(|it| it["command"].clone()).collect();
    assert_eq!(commands, ["SET", "DEL"]);
    assert!(run(&server, "restore data data/dump.rdb").exits(2).stderr.contains("the source"));
}

#[test]
fn keys_that_expired_since_are_counted_and_can_get_their_time_back() {
    let (server, mut client) = connected();
    let writes =
        ["MULTI", "SET brief 1 PX 900", "HSETEX fields PX 900 FIELDS 1 a 1", "SET kept 1", "EXEC"];
    let (past_ms, deadline_ms) = retry_until("a moment comes before the deadline", || {
        client.pipeline(&writes);
        let (past_ms, deadline_ms) = (moment(), client.ok("PEXPIRETIME brief").integer());
        (deadline_ms > 0).then_some((past_ms, deadline_ms))
    });
    let past = format!("restore data --json --at {past_ms}");
    wait_until("they expire", || key_count(&mut client) == 1);
    client.ok("FLUSHALL");
    assert_eq!(run(&server, &format!("{past} URL")).exits(0).json()["expired_since"], 2);
    assert_eq!(client.ok("KEYS *"), Reply::bulks(&["kept"]));

    let report = run(&server, &format!("{past} out.jsonl --shift-ttl")).exits(0).json();
    let shifted_ms = deadline_ms + report["shifted_ms"].as_i64().unwrap();
    let lines = fs::read_to_string(server.home().join("out.jsonl")).unwrap();
    assert_eq!(lines.matches(&shifted_ms.to_string()).count(), 2, "{lines}");
}

#[test]
fn without_a_log_only_the_snapshots_moments_are_covered() {
    let server = quick().set("appendonly", "no").start();
    server.client().pipeline(&["SET key first", "SAVE", "SET key unsaved"]);
    sleep(Duration::from_millis(2));
    let between_ms = moment();
    server.client().pipeline(&["SET key second", "SAVE"]);
    let ranges = run(&server, "history data --json").exits(0).json()["ranges"].clone();
    assert_eq!(ranges[1]["follows_gap"], true);
    let first = ranges[0]["from"]["time"].as_str().unwrap();
    for time_ms in [0, between_ms, now_ms() + 60_000] {
        let refusal = run(&server, &format!("restore data out --at {time_ms}")).exits(2).stderr;
        assert!(refusal.contains(first) && !server.home().join("out").exists(), "{refusal}");
    }
    let lines = run(&server, &format!("convert data - --to jsonl --at {first}")).exits(0).text();
    assert!(lines.contains("first"), "{lines}");
}

#[test]
fn a_branch_that_the_source_abandoned_is_listed_and_can_be_restored() {
    let (repository, sources) = (Repository::new(None), [quick().start(), quick().start()]);
    sources[0].client().ok("SET key abandoned");
    repository.back_up(&sources[0], "");
    repository.back_up(&sources[1], "");
    let ranges = repository.run("history REPO --json").exits(0).json()["ranges"].clone();
    assert!(ranges[0]["abandoned"] == false && ranges[1]["abandoned"] == true, "{ranges}");
    let convert =
        |options| repository.run(&format!("convert REPO - --to jsonl {options}")).exits(0);
    assert_eq!(convert(String::new()).text(), "");
    let past = convert(format!("--at {}", ranges[1]["to"]["time_ms"]));
    assert!(past.text().contains("abandoned") && past.stderr.contains("branch"));
}
