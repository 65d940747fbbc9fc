//! The runbook in `docs/backup.md`, on a Perdure.

use std::fs;

use crate::support::repository::Repository;
use crate::support::runbook::{self, Runbook, last_position};
use crate::support::{Client, Reply, spare_port, wait_until};
use crate::{connected, quick};

#[test]
fn the_runbook_works() {
    let ((mut server, mut client), repository) = (connected(), Repository::new(None));
    let data = server.dir().display().to_string();
    let runbook = Runbook::new(&server, &repository).with("DATA", &data);
    client.ok("MSET user:17 Ann user:18 Bo");
    assert!(runbook.succeeds("Back up nightly"));
    let follower = runbook.start("Back up continuously");

    client.ok("FLUSHALL");
    assert!(runbook.succeeds("Undo a FLUSHALL"));
    client.ok("MSET user:17 wrong user:18 Cy");
    let position = last_position(&repository, &data, "user:17");
    assert!(runbook.with("POSITION", position).succeeds("Recover one key"));
    let expected = Reply::bulks(&["Ann", "Cy"]);
    assert_eq!(client.ok("MGET user:17 user:18"), expected);

    repository.catch_up_with(&server);
    drop(follower);
    server.kill();
    fs::remove_dir_all(server.dir()).unwrap();
    let port = spare_port();
    let _server = runbook.with("PORT", port).start("Lose the machine");
    wait_until("the restored server has the data", || {
        let reply =
            Client::connect(port).and_then(|mut it| it.try_call(&["MGET", "user:17", "user:18"]));
        reply.is_ok_and(|reply| reply == expected)
    });
}

#[test]
fn a_server_that_was_restored_from_its_backup_has_only_its_newest_flush_undone() {
    runbook::only_the_newest_flush_is_undone(quick().start(), |server, repository| {
        server.kill();
        fs::remove_dir_all(server.dir()).unwrap();
        repository.run(&format!("restore REPO {}", server.dir().display())).exits(0);
        server.start();
    });
}

#[test]
fn undoing_the_second_of_two_flushes_points_to_the_first() {
    let ((server, mut client), repository) = (connected(), Repository::new(None));
    client.pipeline(&["SET key 1", "FLUSHALL", "FLUSHALL"]);
    let data = server.dir().display().to_string();
    let position = last_position(&repository, &data, "key");
    let restore = format!("restore {data} {} --before {position} --dry-run", server.url());
    assert!(repository.run(&restore).exits(0).text().contains("an earlier FLUSHALL"));
}
