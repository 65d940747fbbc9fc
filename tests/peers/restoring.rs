//! Restores from backups of every kind of server, and into every kind.

use crate::support::Program::{self, Perdure, Redis, Redis62, Valkey};
use crate::support::moments::moments_equal_the_model_and_damage_never_yields_others;
use crate::support::repository::Repository;
use crate::support::s3::S3;
use crate::support::tool::{FIELD_DEADLINE, tool, write_sample};
use crate::support::{Content, Launch, Server, backups};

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
