//! `perdure backup`, `prune` and `check`, on a repository in a folder.

use std::thread::sleep;
use std::time::Duration;

use crate::support::Program::Perdure;
use crate::support::backups::{self, assert_holds, assert_restores, source, write_round};
use crate::support::certificates::Authority;
use crate::support::repository::Repository;
use crate::support::{Content, Server, now_ms};

/// The data, and a millisecond in which nothing is written.
fn moment(source: &Server) -> (Content, String) {
    let (content, at) = (Content::read(source.client()), format!("--at {}", now_ms()));
    sleep(Duration::from_millis(2));
    (content, at)
}

#[test]
fn later_runs_fetch_only_the_log_and_damage_is_named() {
    backups::later_runs_fetch_only_the_log_and_damage_is_named(Perdure, &Repository::new(None));
}

#[test]
fn killed_runs_and_a_second_writer_do_no_harm() {
    backups::killed_runs_and_a_second_writer_do_no_harm(Perdure, &Repository::new(None));
}

#[test]
fn following_rides_out_outages_of_either_end() {
    backups::following_rides_out_outages_of_either_end(Perdure, &Repository::new(None));
}

#[test]
fn a_promoted_replica_continues_the_backup() {
    backups::a_promoted_replica_continues_the_backup(Perdure, &Repository::new(None));
}

#[test]
fn log_that_is_fetched_later_keeps_its_times_and_pruning_keeps_what_is_recent() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    repository.back_up(&source, "");
    let moments = [(); 3].map(|()| {
        write_round(&source);
        moment(&source)
    });
    assert_eq!(repository.back_up(&source, "--full")["gaps"], serde_json::json!([]));
    write_round(&source);
    repository.back_up(&source, "");
    let prune = |options| repository.run(&format!("prune REPO --json {options}")).exits(0).json();
    assert_eq!(prune("--keep 1d")["removed_objects"], 0);
    assert_eq!(prune("--keep 0s --dry-run")["removed_bases"], 1);
    moments.iter().for_each(|(content, at)| assert_restores(&repository, at, content));

    assert_eq!(prune("--keep 0s")["removed_bases"], 1);
    assert_eq!(repository.names(".000000").len(), 1);
    repository.run(&format!("restore REPO out.rdb {}", moments[0].1)).exits(2);
    assert_holds(&repository, &source);
}

#[test]
fn pruning_stops_if_the_base_that_would_stay_is_damaged() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    (0..2).for_each(|_| drop(repository.back_up(&source, "--full")));
    let part = repository.names(".000000").pop().unwrap();
    repository.write(&part, b"other");
    assert!(repository.run("prune REPO --keep 0s").exits(2).stderr.contains(&part));
    assert_eq!(repository.names(".base").len(), 2);
}

#[test]
fn a_follower_is_no_replica_and_takes_a_new_base_when_the_log_outgrows_the_last() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    let (follower, mut client) = (repository.follow(&source), source.client());
    let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(1_200_000).collect();
    client.call(&[&b"SET"[..], b"noise", &noise]);
    follower.wait_for("base", 2);
    repository.catch_up_with(&source);
    assert_eq!(client.ok("WAIT 1 50").integer(), 0);
    assert_eq!(follower.stop()["gaps"], serde_json::json!([]));
    repository.run("prune REPO --keep 0s").exits(0);
    assert_holds(&repository, &source);
}

#[test]
fn an_encrypted_repository_shows_no_data_and_needs_its_key() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    for options in ["--key-file key --create-key", "--key-file key"] {
        write_round(&source);
        repository.back_up(&source, options);
    }
    for name in repository.names("") {
        assert!(!String::from_utf8_lossy(&repository.read(&name)).contains("readable"), "{name}");
    }
    assert_restores(&repository, "--key-file key", &Content::read(source.client()));
    assert!(repository.run("check REPO").exits(2).stderr.contains("is encrypted"));
    let backup = format!("backup redis://127.0.0.1:{} REPO --create-key --key-file", source.port());
    assert!(repository.run(&format!("{backup} other")).exits(2).stderr.contains("another key"));
    repository.run(&format!("{backup} key")).exits(2);
    repository.run("check REPO --key-file key").exits(0);
    let log = repository.names(".log").pop().unwrap();
    repository.write(&log, &repository.read("newest"));
    assert!(repository.run("check REPO --key-file key").exits(1).text().contains(&log));
}

#[test]
fn a_password_is_used_but_never_shown_and_a_folder_in_use_is_refused() {
    let source = source(Perdure).set("requirepass", "hush/1").start();
    let repository = Repository::new(None);
    let address = format!("127.0.0.1:{}", source.port());
    for (line, code) in [
        (format!("backup redis://:hush%2F1@{address} REPO"), 0),
        (format!("backup redis://:hush@{address} REPO --follow"), 2),
        (format!("backup redis://:hush/1@{address} REPO"), 2),
        (format!("backup REPO redis://:hush%2F1@{address}"), 2),
        (format!("backup redis://:hush%2F1@{address} {}", source.dir().display()), 2),
    ] {
        let ran = repository.run(&line).exits(code);
        assert!(!(ran.text() + &ran.stderr).contains("hush"), "{line}");
    }
}

#[test]
fn a_source_is_reached_over_tls_only_if_its_certificate_is_trusted() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let (launch, port) = authority.secure(source(Perdure));
    let (source, repository) = (launch.start(), Repository::new(None));
    let back_up_trusting = |trusted: &Authority| {
        let (cert, key) = (authority.path("client.crt"), authority.path("client.key"));
        let options = format!("cacert={}&cert={cert}&key={key}", trusted.path("ca.crt"));
        repository.run(&format!("backup rediss://127.0.0.1:{port}?{options} REPO"))
    };
    assert!(back_up_trusting(&stranger).exits(2).stderr.contains("certificate"));
    for _ in 0..2 {
        write_round(&source);
        back_up_trusting(&authority).exits(0);
    }
    assert_holds(&repository, &source);
}

#[test]
fn a_repository_outlives_its_marker_and_the_next_backup_writes_that_again() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    write_round(&source);
    repository.back_up(&source, "--key-file key --create-key");
    for is_removed in [true, false] {
        repository.write("perdure.repository", b"PERD");
        if is_removed {
            repository.remove("perdure.repository");
        }
        assert_restores(&repository, "--key-file key", &Content::read(source.client()));
        let report = repository.run("check REPO --key-file key").exits(1).text();
        assert!(report.contains("perdure.repository"), "{report}");
        assert!(repository.run("prune REPO --keep 1s").exits(2).stderr.contains("--key-file"));
        repository.back_up(&source, "--key-file key");
        repository.run("check REPO --key-file key").exits(0);
    }
}

#[test]
fn damaged_log_is_refused_with_a_moment_that_can_be_restored() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    write_round(&source);
    repository.back_up(&source, "");
    let (before, _) = moment(&source);
    write_round(&source);
    repository.back_up(&source, "");
    repository.write(&repository.names(".log").pop().unwrap(), b"damage");
    let refusal = repository.run("restore REPO restored").exits(2).stderr;
    let remedy = &refusal[refusal.find("--at ").expect(&refusal)..];
    assert_restores(&repository, remedy.lines().next().unwrap(), &before);
}

/// Whether each range that `history` shows follows a gap.
fn ranges(repository: &Repository) -> Vec<bool> {
    let history = repository.run("history REPO --json").exits(0).json();
    history["ranges"].as_array().unwrap().iter().map(|it| it["follows_gap"] == true).collect()
}

#[test]
fn a_base_beside_the_log_leaves_no_gap_however_its_run_ends() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    repository.back_up(&source, "");
    write_round(&source);
    let follower = repository.spawn_backup(&source, "--follow --full");
    follower.wait_for("base", 1);
    drop(follower);
    assert_eq!(ranges(&repository), [false], "a killed follower");

    std::thread::scope(|scope| {
        let backup = scope.spawn(|| repository.back_up(&source, "--full"));
        while !backup.is_finished() {
            write_round(&source);
        }
    });
    assert_eq!(ranges(&repository), [false], "a single run beside writes");
    assert_eq!(repository.names(".base").len(), 3);
}

#[test]
fn check_tells_of_a_gap_that_no_base_records() {
    let source = source(Perdure).start();
    let [repository, other] = [(); 2].map(|()| Repository::new(None));
    repository.back_up(&source, "");
    write_round(&source);
    other.back_up(&source, "");
    for name in [other.names(".base"), other.names(".000000")].concat() {
        repository.write(&name, &other.read(&name));
    }
    assert_eq!(ranges(&repository), [false, true]);
    let report = repository.run("check REPO --json").exits(0).json();
    assert_eq!(report["gaps"].as_array().unwrap().len(), 1, "{report}");
}

#[test]
fn pruning_merges_small_objects_and_keeps_every_moment() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    repository.back_up(&source, "");
    let moments = [(); 18].map(|()| {
        write_round(&source);
        let moment = moment(&source);
        repository.back_up(&source, "");
        moment
    });
    let history = || repository.run("history REPO --keys *").exits(0).text();
    let prune = |options| repository.run(&format!("prune REPO --keep 1d --json {options}"));
    let merged = |options| prune(options).exits(0).json()["merged_objects"].as_u64().unwrap();
    let (before, small) = (history(), repository.names(".log"));
    let saved = repository.read(&small[5]);
    repository.write(&small[5], b"damaged");
    assert_eq!((merged(""), repository.names(".log")), (0, small.clone()));
    repository.write(&small[5], &saved);
    assert_eq!(
        (merged("--dry-run") as usize, repository.names(".log")),
        (small.len() - 1, small.clone())
    );

    assert_eq!((merged("") as usize, repository.names(".log").len()), (small.len() - 1, 2));
    assert_eq!(history(), before);
    // A prune that was killed leaves some of them.
    repository.write(&small[5], &saved);
    assert_eq!(history(), before);
    for (content, at) in [&moments[0], &moments[8], &moments[16]] {
        assert_restores(&repository, at, content);
    }
    write_round(&source);
    assert_eq!(repository.back_up(&source, "")["bases"], 0);
    assert_holds(&repository, &source);

    let merger = repository.names(".log").into_iter().find(|it| it.contains("merged")).unwrap();
    repository.remove(&merger);
    repository.run("check REPO").exits(1);
    repository.run("restore REPO out.rdb").exits(2);
}

#[test]
fn a_position_in_a_folder_is_not_taken_for_one_in_its_repository() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    repository.back_up(&source, "");
    write_round(&source);
    source.client().ok("FLUSHALL");
    write_round(&source);
    repository.back_up(&source, "");
    let folder = source.dir().display().to_string();
    let history = repository.run(&format!("history {folder} --json")).exits(0).json();
    let position = history["ranges"][0]["events"][0]["position"].as_str().unwrap();
    let restore =
        |place| repository.run(&format!("restore {place} out.rdb --dry-run --before {position}"));
    restore(&*folder).exits(0);
    assert!(restore("REPO").exits(2).stderr.contains("is not covered"));
}

#[test]
fn a_server_that_an_unrelated_one_displaces_is_named_and_keeps_its_last_backup() {
    let ([first, second], repository) =
        ([(); 2].map(|()| source(Perdure).start()), Repository::new(None));
    write_round(&first);
    (0..2).for_each(|_| drop(repository.back_up(&first, "--full")));
    let reached_ms = repository.back_up(&first, "")["until_ms"].clone();
    let warning = repository.back_up(&second, "")["warnings"][0].to_string();
    assert_eq!(repository.back_up(&second, "--full")["warnings"], serde_json::json!([]));
    let [history, check] =
        ["history REPO", "check REPO"].map(|it| repository.run(it).exits(0).text());
    for text in [warning, history, check] {
        assert!(text.contains(&first.url()) && text.contains(&second.url()), "{text}");
    }
    assert!(repository.run("restore REPO out.rdb").exits(0).text().contains(&second.url()));

    let pruned = repository.run("prune REPO --keep 0s").exits(0).text();
    assert!(pruned.contains(&first.url()) && pruned.contains("--drop-displaced"), "{pruned}");
    assert_eq!(repository.names(".base").len(), 3);
    assert_restores(&repository, &format!("--at {reached_ms}"), &Content::read(first.client()));
    repository.run("prune REPO --keep 0s --drop-displaced").exits(0);
    assert_eq!(repository.names(".base").len(), 1);
    assert_holds(&repository, &second);
}

#[test]
fn a_key_file_may_have_a_byte_order_mark_and_several_keys() {
    let source = source(Perdure).start();
    let [repository, other] = [(); 2].map(|()| Repository::new(None));
    let [own, unrelated] = [&repository, &other].map(|it| {
        it.back_up(&source, "--key-file key --create-key");
        std::fs::read_to_string(it.home().join("key")).unwrap().replace('\n', "\r\n")
    });
    for text in [format!("\u{feff}{own}"), format!("{unrelated}# the backups' key\n{own}")] {
        std::fs::write(repository.home().join("saved"), text).unwrap();
        write_round(&source);
        repository.back_up(&source, "--key-file saved");
        repository.remove("perdure.repository");
        repository.back_up(&source, "--key-file saved");
        repository.run("check REPO --key-file key").exits(0);
    }
}

#[test]
fn check_says_when_damage_is_behind_the_newest_backup_and_the_prune_that_it_names_clears_it() {
    let (source, repository) = (source(Perdure).start(), Repository::new(None));
    repository.back_up(&source, "");
    repository.write(&repository.names(".000000")[0], b"damage");
    assert!(repository.run("check REPO").exits(1).text().contains("backup --full"));
    write_round(&source);
    repository.back_up(&source, "--full");
    let report = repository.run("check REPO").exits(1).text();
    assert!(report.contains("--keep 0s") && !report.contains("--full"), "{report}");
    repository.run("prune REPO --keep 0s").exits(0);
    assert_holds(&repository, &source);
}
