//! What a backup must do with any source and any kind of repository.

use std::thread::sleep;
use std::time::Duration;

use super::repository::Repository;
use super::s3::SECRET;
use super::{Content, Launch, Program, Server, now_ms, seeded};

pub fn source(program: Program) -> Launch {
    let launch =
        Launch::new(program).set("save", "").set("appendonly", "yes").set("appendfsync", "no");
    if program == Program::Perdure { launch } else { launch.set("repl-diskless-sync-delay", "0") }
}

/// Writes that give other data if one is lost, doubled or put in the wrong database.
pub fn write_round(source: &Server) {
    let mut client = source.client();
    let round = client.ok("INCR round").integer();
    let commands = [
        format!("SELECT {}", round % 3),
        "MULTI".into(),
        format!("RPUSH rounds {round}"),
        "INCRBY sum 7".into(),
        "EXEC".into(),
        format!("SET key:{round} readable PXAT 4102444800000"),
    ];
    assert!(!client.pipeline(&commands).iter().any(|reply| reply.is_error()));
}

#[track_caller]
pub fn assert_restores(repository: &Repository, options: &str, expected: &Content) {
    let mut restored = Launch::perdure().prepare();
    repository.run(&format!("restore REPO {} {options}", restored.dir().display())).exits(0);
    restored.start();
    assert_eq!(expected.difference(&Content::read(restored.client()), 0), None);
}

#[track_caller]
pub fn assert_holds(repository: &Repository, source: &Server) {
    repository.run("check REPO").exits(0);
    assert_restores(repository, "", &Content::read(source.client()));
}

pub fn later_runs_fetch_only_the_log_and_damage_is_named(
    program: Program,
    repository: &Repository,
) {
    let (mut random, source) = (seeded(), source(program).start());
    write_round(&source);
    assert_eq!(repository.back_up(&source, "")["bases"], 1);
    for _ in 0..2 {
        write_round(&source);
        let report = repository.back_up(&source, "");
        assert!(report["bases"] == 0 && report["log_objects"] != 0, "{report}");
    }
    assert_holds(repository, &source);

    for name in [".log", ".base", ".000000"].iter().flat_map(|suffix| repository.names(suffix)) {
        let assert_named = || {
            let report = repository.run("check REPO").exits(1).text();
            assert!(report.contains(&name) && !report.contains(SECRET), "{name}: {report}");
            assert!(
                repository.run("restore REPO out.rdb").exits(2).stderr.contains(&name),
                "{name}"
            );
        };
        let intact = repository.read(&name);
        let mut damaged = intact.clone();
        damaged[random.usize(..intact.len())] ^= 1;
        repository.write(&name, &damaged);
        assert_named();
        repository.remove(&name);
        assert_named();
        repository.write(&name, &intact);
    }
}

pub fn killed_runs_and_a_second_writer_do_no_harm(program: Program, repository: &Repository) {
    let (mut random, source) = (seeded(), source(program).start());
    source.client().ok("SETRANGE large 3000000 x");
    let started_ms = now_ms();
    repository.back_up(&source, "");
    let run_ms = (now_ms() - started_ms).min(400);
    let (first, first_ms) = (Content::read(source.client()), now_ms());
    sleep(Duration::from_millis(2));
    repository.back_up(&source, "");
    for _ in 0..4 {
        let writers = [(); 2].map(|()| {
            repository.spawn_backup(
                &source,
                ["", "--full", "--follow", "--follow --full"][random.usize(..4)],
            )
        });
        for writer in writers {
            write_round(&source);
            sleep(Duration::from_millis(random.u64(..=run_ms)));
            drop(writer);
        }
        repository.run("check REPO").exits(0);
    }
    let writers = [repository.follow(&source), repository.follow(&source)];
    for writer in writers {
        write_round(&source);
        repository.catch_up_with(&source);
        drop(writer);
    }
    assert_holds(repository, &source);
    assert_restores(repository, &format!("--at {first_ms}"), &first);
}

pub fn following_rides_out_outages_of_either_end(program: Program, repository: &Repository) {
    let mut source = source(program).start();
    let follower = repository.follow(&source);
    repository.set_available(false);
    write_round(&source);
    follower.wait_for("warning", 1);
    write_round(&source);
    repository.set_available(true);
    repository.catch_up_with(&source);
    let (before, before_ms) = (Content::read(source.client()), now_ms());
    sleep(Duration::from_millis(2));
    repository.catch_up_with(&source);

    source.kill_and_restart();
    write_round(&source);
    follower.wait_for("following", 2);
    write_round(&source);
    repository.catch_up_with(&source);
    // Only a Perdure has its log after a crash.
    let gaps = usize::from(program != Program::Perdure);
    assert_eq!(follower.stop()["bases"], 1 + gaps);
    assert_eq!(
        repository.run("check REPO --json").json()["gaps"].as_array().map(Vec::len),
        Some(gaps)
    );
    assert_holds(repository, &source);
    assert_restores(repository, &format!("--at {before_ms}"), &before);
}

pub fn a_promoted_replica_continues_the_backup(program: Program, repository: &Repository) {
    let mut primary = source(program).start();
    let replica = source(program).replica_of(primary.port()).start();
    replica.catch_up_with(&primary);
    repository.back_up(&primary, "");
    write_round(&primary);
    replica.catch_up_with(&primary);
    primary.kill();
    replica.client().ok("REPLICAOF NO ONE");
    write_round(&replica);
    assert_eq!(repository.back_up(&replica, "")["bases"], 0);
    assert_holds(repository, &replica);
}
