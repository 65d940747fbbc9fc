//! Restores from backups of every kind of server, and into every kind.

use crate::support::Program::{self, Perdure, Redis, Redis62, Valkey};
use crate::support::moments::moments_equal_the_model_and_damage_never_yields_others;
use crate::support::repository::Repository;
use crate::support::runbook::{self, Runbook};
use crate::support::s3::S3;
use crate::support::tool::{FIELD_DEADLINE, tool, write_sample};
use crate::support::{Content, Launch, Server, backups, now_ms, wait_until};

fn restore_moments(programs: &[Program], s3: Option<&S3>) {
    std::thread::scope(|scope| {
        for &program in programs {
            let run = move || {
                let source = backups::source(program).start();
                moments_equal_the_model_and_damage_never_yields_others(
                    &source,
                    &Repository::new(s3),
                );
            };
            std::thread::Builder::new()
                .name(program.name().into())
                .spawn_scoped(scope, run)
                .unwrap();
        }
    });
}

#[test]
fn moments_of_redis_and_valkey_are_restored_from_a_folder() {
    restore_moments(&[Redis, Valkey], None);
}

#[test]
fn moments_of_every_server_are_restored_from_s3() {
    restore_moments(&[Perdure, Redis, Valkey], Some(&S3::start()));
}

#[test]
fn running_peers_take_a_restore_or_are_left_unchanged() {
    let ours = Launch::perdure().start();
    write_sample(&mut ours.client());
    ours.client().ok(FIELD_DEADLINE);
    let restore = |peer: &Server| tool(&ours.home(), &format!("restore data {}", peer.url()));
    let peers = [Redis, Valkey, Redis62].map(|program| Launch::new(program).start());
    for peer in &peers[..2] {
        restore(peer).exits(0);
        let [found, expected] =
            [peer, &ours].map(|it| Content::read(it.client()).shared_with_valkey());
        assert_eq!(found.difference(&expected, 0), None);
    }
    assert!(restore(&peers[2]).exits(2).stderr.contains("small:hash"));
    assert_eq!(peers[2].client().ok("DBSIZE").integer(), 0);
}

#[test]
fn a_restarted_redis_has_only_its_newest_flush_undone() {
    runbook::only_the_newest_flush_is_undone(backups::source(Redis).start(), |it, _| it.restart());
}

#[test]
fn a_key_that_redis_wrote_between_two_backups_is_recovered_by_position_and_not_by_time() {
    let (source, repository) = (backups::source(Redis).start(), Repository::new(None));
    source.client().ok("SET user:17 old");
    let certain_ms = repository.back_up(&source, "")["until_ms"].as_u64().unwrap();
    source.client().pipeline(&["SET user:17 good", "SET user:17 bad"]);
    wait_until("time has passed", || now_ms() > certain_ms + 1);
    repository.back_up(&source, "");
    let restore = format!("restore REPO out.rdb --at {}", certain_ms + 1);
    let report = repository.run(&restore).exits(0).text();
    assert!(report.contains("The last moment that is certain"), "{report}");

    let position = runbook::last_position(&repository, "REPO", "user:17");
    assert!(
        Runbook::new(&source, &repository).with("POSITION", position).succeeds("Recover one key")
    );
    assert_eq!(source.client().ok("GET user:17").text(), "good");
}

#[test]
fn a_lost_valkey_loads_its_restored_field_deadlines() {
    let (source, repository) = (backups::source(Valkey).start(), Repository::new(None));
    source.client().ok("HSET small:hash a 1");
    repository.back_up(&source, "");
    source.client().ok(FIELD_DEADLINE);
    repository.back_up(&source, "");
    let refusal = repository.run("restore REPO absent/dump.rdb").exits(2).stderr;
    assert!(refusal.contains("the folder absent does not exist"), "{refusal}");
    assert!(repository.run("restore REPO out.rdb").exits(0).text().contains("for valkey-9"));

    let mut rebuilt = Launch::new(Valkey).set("appendonly", "no").prepare();
    std::fs::remove_dir_all(rebuilt.dir()).unwrap();
    let runbook = Runbook::new(&source, &repository).with("DATA", rebuilt.dir().display());
    assert!(runbook.succeeds("Lose a Redis or Valkey machine"));
    rebuilt.start();
    let deadlines = rebuilt.client().ok("HPEXPIRETIME small:hash FIELDS 1 a");
    assert_eq!(deadlines.items()[0].integer(), 4_102_444_800_000);
}
