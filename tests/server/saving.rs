//! Saves and rewrites, as an operator sees them.

use std::fs;
use std::path::PathBuf;

use crate::support::{Client, Content, Launch, Reply, Server, now_ms, wait_until};
use crate::{connected, for_each, quick};

fn without_log() -> Launch {
    quick().set("appendonly", "no")
}

/// Writes about `megabytes` that take as much room in a snapshot.
fn write_noise(client: &mut Client, megabytes: usize) {
    let mut rng = fastrand::Rng::with_seed(0);
    let value: String = std::iter::repeat_with(|| rng.alphanumeric()).take(100_000).collect();
    for_each(client, 0..megabytes * 10, |number| format!("SET noise:{number} {value}"));
}

fn temporary_files(server: &Server) -> Vec<PathBuf> {
    let mut files = server.files();
    files.retain(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        ["tmp", "temp", "partial"].iter().any(|mark| name.contains(mark))
    });
    files
}

#[test]
fn two_saves_without_history_purge_deleted_data_however_soon_they_come() {
    let server = Launch::perdure().set("history-max-age", "0").start();
    let mut client = server.client();
    // Larger segments take longer to prepare.
    write_noise(&mut client, 8);
    for round in 0..3 {
        let secret = format!("s3cr3t-{round}");
        client.pipeline(&[
            "FLUSHALL",
            "SAVE",
            &format!("SET private {secret}"),
            "DEL private",
            "SAVE",
            "SAVE",
        ]);
        for path in server.segments() {
            let bytes = fs::read(&path).unwrap_or_default();
            assert!(memchr::memmem::find(&bytes, secret.as_bytes()).is_none(), "{path:?}");
        }
    }
}

#[track_caller]
fn assert_survives_a_crash(server: &mut Server) {
    let before = Content::read(server.client());
    server.kill_and_restart();
    assert_eq!(before.difference(&Content::read(server.client()), 0), None);
}

#[test]
fn save_and_bgsave_keep_every_database_and_deadline() {
    for command in ["SAVE", "BGSAVE"] {
        let mut server = without_log().start();
        let mut client = server.client();
        for database in [0, 7, 15] {
            client.ok(&format!("SELECT {database}"));
            for_each(&mut client, 0..50, |number| format!("SET plain:{number} {database}"));
            client.ok("SET mortal value EX 100000");
        }
        assert_eq!(client.info_number("rdb_changes_since_last_save"), 153);
        client.ok(command);
        client.wait_for_saves();
        assert_eq!(client.info_number("rdb_changes_since_last_save"), 0, "{command}");
        assert_survives_a_crash(&mut server);
    }
}

#[test]
fn a_snapshot_taken_during_writes_is_the_state_at_one_moment() {
    const KEYS: usize = 20_000;
    let mut server = without_log().start();
    let (mut writer, mut saver) = (server.client(), server.client());
    // Step `n` writes `n` to a key that it shares with every step a multiple of `KEYS` away.
    let write = |step| format!("MSET key:{} {step} latest {step}", step % KEYS);
    for_each(&mut writer, 0..KEYS, write);
    let mut steps = KEYS;
    saver.ok("BGSAVE");
    while saver.info("rdb_bgsave_in_progress") == "1" {
        for_each(&mut writer, steps..steps + 200, write);
        steps += 200;
    }

    server.kill_and_restart();
    let mut client = server.client();
    let latest: usize = client.ok("GET latest").text().parse().unwrap();
    assert!(latest >= KEYS - 1, "the snapshot is older than BGSAVE");
    let surviving = latest + 1 - KEYS..=latest;
    let keys: String = surviving.clone().map(|step| format!(" key:{}", step % KEYS)).collect();
    let expected = Reply::Array(surviving.map(|step| Reply::bulk(step.to_string())).collect());
    assert_eq!(client.ok(&format!("MGET{keys}")).difference(&expected, &|_, _| false), None);
}

#[test]
fn a_save_point_saves_once_enough_has_changed_and_moves_lastsave() {
    let mut server = without_log().set("save", "1 3").start();
    let mut client = server.client();
    let started = client.ok("LASTSAVE").integer();
    client.ok("MSET a 1 b 2");
    wait_until("the save point's time has passed", || now_ms() / 1000 > started as u64 + 2);
    assert_eq!(client.ok("LASTSAVE").integer(), started, "two changes are too few");

    client.ok("SET c 3");
    wait_until("LASTSAVE moves", || client.ok("LASTSAVE").integer() > started);
    assert_eq!(client.info_number("rdb_last_save_time") as i64, client.ok("LASTSAVE").integer());
    assert_survives_a_crash(&mut server);
}

#[test]
fn a_grown_log_is_rewritten_by_itself_unless_that_is_off() {
    let launch = quick().set("auto-aof-rewrite-min-size", "1mb");
    let mut server = launch.set("auto-aof-rewrite-percentage", "0").start();
    let mut client = server.client();
    let value = "x".repeat(10_000);
    for_each(&mut client, 0..300, |number| format!("SET only {number}{value}"));
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(client.info_number("aof_rewrites"), 0);
    assert!(client.info_number("aof_current_size") > 3_000_000);

    client.ok("CONFIG SET auto-aof-rewrite-percentage 100");
    wait_until("the log shrinks", || client.info_number("aof_current_size") < 1_000_000);
    client.wait_for_saves();
    assert_eq!(client.info_number("aof_rewrites"), 1);
    assert_eq!(client.info("aof_last_bgrewrite_status"), "ok");
    assert_survives_a_crash(&mut server);
}

#[test]
fn without_history_rewrites_drop_old_log_and_keep_two_snapshots() {
    let (server, mut client) = connected();
    client.ok("CONFIG SET history-max-age 0");
    let on_disk = |text: &str| {
        let mut files = server.files().into_iter().filter_map(|path| fs::read(path).ok());
        files.any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    };
    client.pipeline(&["SET key ancient-history", "DEL key"]);
    assert!(on_disk("ancient-history"));
    for _ in 0..4 {
        write_noise(&mut client, 2);
        client.ok("BGREWRITEAOF");
        client.wait_for_saves();
    }
    wait_until("old snapshots are gone", || server.snapshots().len() == 2);
    wait_until("the old log is gone", || !on_disk("ancient-history"));
}

#[test]
fn a_failed_save_shows_in_info_and_is_retried() {
    let mut server = without_log().start();
    let mut client = server.client();
    client.ok("SET key value");
    // Taking the folder away works for root too, unlike taking permissions away.
    let aside = server.dir().with_extension("aside");
    fs::rename(server.dir(), &aside).unwrap();
    assert!(client.run("SAVE").is_error());
    client.ok("BGSAVE");
    client.wait_for_saves();
    assert_eq!(client.info("rdb_last_bgsave_status"), "err");
    assert_eq!(client.ok("GET key"), Reply::bulk("value"));

    fs::rename(&aside, server.dir()).unwrap();
    assert_eq!(client.call(&["CONFIG", "SET", "save", "1 1"]), Reply::ok());
    client.wait_for_info("rdb_last_bgsave_status", "ok");
    assert_survives_a_crash(&mut server);
}

#[test]
fn a_save_that_was_cut_short_leaves_no_temporary_file() {
    for end in [Server::kill, Server::stop] {
        let (mut server, mut client) = connected();
        write_noise(&mut client, 20);
        wait_until("a save is caught at work", || {
            client.run("BGSAVE");
            !temporary_files(&server).is_empty()
        });
        end(&mut server);
        server.start();
        assert_eq!(server.client().ok("DBSIZE").integer(), 200);
        // The new process has some of its own for a moment.
        wait_until("no temporary file is left", || temporary_files(&server).is_empty());
    }
}

#[test]
fn a_damaged_snapshot_is_made_up_for_by_the_one_before_and_the_log() {
    let (mut server, mut client) = connected();
    for mark in ["a", "b"] {
        write_noise(&mut client, 1);
        client.ok(&format!("APPEND trail {mark}"));
        client.ok("SAVE");
    }
    client.ok("APPEND trail c");
    let before = Content::read(server.client());
    server.kill();

    let newest = server.snapshots().pop().unwrap();
    let mut bytes = fs::read(&newest).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&newest, bytes).unwrap();
    server.start();
    assert_eq!(before.difference(&Content::read(server.client()), 0), None);
    let name = newest.file_name().unwrap().to_string_lossy();
    assert!(server.output().contains(&*name), "the damage is reported");
}

#[test]
fn writes_and_a_stop_are_refused_while_a_file_that_recovery_needs_is_gone() {
    let mut server = Launch::perdure().start();
    let mut client = server.client();
    client.pipeline(&["SET saved 1", "SAVE", "SET logged 1"]);
    let (control, aside) = (server.dir().join("perdure.control"), server.home().join("aside"));
    for path in [control, server.snapshots().remove(0), server.segments().remove(0)] {
        fs::rename(&path, &aside).unwrap();
        client.wait_for_info("aof_last_write_status", "err");
        assert!(matches!(client.run("SHUTDOWN"), Reply::Error(_)));
        let refusal = format!("{:?}", client.run("SET lost 1"));
        let name = path.file_name().unwrap().to_string_lossy();
        assert!(refusal.contains("MISCONF") && refusal.contains(&*name), "{refusal}");
        fs::rename(&aside, &path).unwrap();
        wait_until("writes resume", || client.run("SET logged 2") == Reply::ok());
    }
    // A copy is not the file that the server writes to.
    let segment = server.segments().remove(0);
    fs::copy(&segment, &aside).unwrap();
    fs::rename(&aside, &segment).unwrap();
    client.wait_for_info("aof_last_write_status", "err");
    client.ok("SAVE");
    wait_until("the save has mended it", || client.run("SET logged 3") == Reply::ok());
    assert_survives_a_crash(&mut server);
}
