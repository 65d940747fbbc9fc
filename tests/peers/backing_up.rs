//! Backups of every kind of server, into a folder and a real S3 server.

use crate::support::Program::{self, Perdure, Redis, Valkey};
use crate::support::backups;
use crate::support::repository::Repository;
use crate::support::s3::{S3, SECRET};

const SCENARIOS: [fn(Program, &Repository); 4] = [
    backups::later_runs_fetch_only_the_log_and_damage_is_named,
    backups::killed_runs_and_a_second_writer_do_no_harm,
    backups::following_rides_out_outages_of_either_end,
    backups::a_promoted_replica_continues_the_backup,
];

/// The scenarios mostly wait, so the programs run side by side.
fn run_scenarios(programs: &[Program], s3: Option<&S3>) {
    std::thread::scope(|scope| {
        for &program in programs {
            let run = move || {
                SCENARIOS.iter().for_each(|scenario| scenario(program, &Repository::new(s3)))
            };
            std::thread::Builder::new()
                .name(program.name().into())
                .spawn_scoped(scope, run)
                .unwrap();
        }
    });
}

#[test]
fn redis_and_valkey_are_backed_up_into_a_folder() {
    run_scenarios(&[Redis, Valkey], None);
}

#[test]
fn every_server_is_backed_up_into_s3() {
    let s3 = S3::start();
    run_scenarios(&[Perdure, Redis, Valkey], Some(&s3));

    let (source, mut repository) = (backups::source(Perdure).start(), Repository::new(Some(&s3)));
    for _ in 0..2 {
        backups::write_round(&source);
        repository.back_up(&source, "--full");
    }
    assert_eq!(repository.run("prune REPO --keep 0s --json").exits(0).json()["removed_bases"], 1);
    assert_eq!(repository.names(".base").len(), 1);
    backups::assert_holds(&repository, &source);

    repository.place = repository.place.replace(SECRET, "wrong-secret");
    let refusal = repository.run("check REPO").exits(2).stderr;
    assert!(refusal.contains("s3://bucket/") && !refusal.contains("wrong-secret"), "{refusal}");
}
