//! `dump.rdb` in the data folder: imported, refreshed and copied back.

use std::fs;
use std::path::PathBuf;

use crate::functions::{codes, library};
use crate::quick;
use crate::support::{Reply, Server, now_ms, wait_until};

fn rdb_path(server: &Server) -> PathBuf {
    server.dir().join("dump.rdb")
}

/// A server that is not started yet, in a folder that holds only this RDB.
fn beside(rdb: &[u8]) -> Server {
    let server = quick().prepare();
    fs::write(rdb_path(&server), rdb).unwrap();
    server
}

fn value_in(rdb: &[u8]) -> Reply {
    let mut server = beside(rdb);
    server.start();
    server.client().ok("GET key")
}

/// A server that keeps an RDB, and that file when `key` was `first`.
fn keeping_an_rdb() -> (Server, Vec<u8>) {
    let server = quick().set("dbfilename", "dump.rdb").start();
    let mut client = server.client();
    client.call(&["FUNCTION", "LOAD", &library("kept", 1)]);
    client.ok("SET key first");
    client.ok("SAVE");
    let rdb = fs::read(rdb_path(&server)).unwrap();
    (server, rdb)
}

#[test]
fn an_imported_rdb_is_kept_aside_and_its_name_refreshed_before_lastsave_advances() {
    let (_, original) = keeping_an_rdb();
    let mut server = beside(&original);
    server.start();
    server.client().ok("APPEND key +second");
    assert_eq!(fs::read(server.dir().join("dump.rdb.imported")).unwrap(), original);
    server.kill_and_restart();
    let mut client = server.client();
    assert_eq!(codes(&mut client), [library("kept", 1)]);
    client.wait_for_saves();
    assert_eq!(value_in(&fs::read(rdb_path(&server)).unwrap()), Reply::bulk("first+second"));

    let before = client.ok("LASTSAVE").integer();
    wait_until("the next second", || now_ms() / 1000 > before as u64);
    client.ok("SET key third");
    client.ok("BGSAVE");
    wait_until("LASTSAVE advances", || client.ok("LASTSAVE").integer() > before);
    assert_eq!(value_in(&fs::read(rdb_path(&server)).unwrap()), Reply::bulk("third"));
}

#[test]
#[cfg(target_os = "linux")]
fn an_aof_is_not_imported_while_it_is_open_for_writing() {
    use std::io::Write;
    use std::process::{Command, Stdio};
    let mut server = quick().prepare();
    let aof = server.dir().join("appendonly.aof");
    let mut tee = Command::new("tee");
    let mut writer = tee.arg(&aof).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the file is open", || aof.exists());
    let output = server.start_refused();
    assert!(output.contains("appendonly.aof is open for writing"), "{output}");
    let late_write = b"*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$4\r\nlate\r\n";
    writer.stdin.as_ref().unwrap().write_all(late_write).unwrap();
    assert!(writer.wait().unwrap().success());
    server.start();
    assert_eq!(server.client().ok("GET key"), Reply::bulk("late"));
}

#[test]
fn no_rdb_is_written_unasked() {
    let server = quick().start();
    server.client().ok("SET key value");
    server.client().ok("SAVE");
    assert!(!rdb_path(&server).exists());
}

#[test]
fn a_clean_stop_refreshes_the_rdb_and_one_that_is_no_longer_kept_up_loses_its_name() {
    let (mut server, _) = keeping_an_rdb();
    server.client().ok("SET key last");
    server.stop();
    assert_eq!(value_in(&fs::read(rdb_path(&server)).unwrap()), Reply::bulk("last"));
    server.set("dbfilename", "");
    server.start();
    assert!(!rdb_path(&server).exists() && server.dir().join("dump.rdb.stale").exists());
}

#[test]
fn an_rdb_that_is_copied_back_is_neither_overwritten_nor_ignored_and_both_ways_on_work() {
    for restores in [true, false] {
        let (mut server, backup) = keeping_an_rdb();
        let mut client = server.client();
        client.ok("SET key second");
        client.ok("SAVE");
        fs::write(rdb_path(&server), &backup).unwrap();
        client.ok("SET key third");
        assert!(client.run("SAVE").error().contains("dump.rdb was not refreshed"));
        assert_eq!(client.info("rdb_last_bgsave_status"), "err");
        assert_eq!(client.info_number("rdb_changes_since_last_save"), 1);
        server.stop();

        let refusal = server.start_refused();
        assert!(refusal.contains("move perdure.control, snapshot-* and log-* out"), "{refusal}");
        assert!(refusal.contains("move dump.rdb out"), "{refusal}");
        let moved =
            server.files().into_iter().filter(|path| path.ends_with("dump.rdb") != restores);
        moved.for_each(|path| fs::remove_file(path).unwrap());
        server.start();
        assert_eq!(server.client().ok("GET key").text(), if restores { "first" } else { "third" });
    }
}

#[test]
fn a_folder_that_was_never_written_to_still_imports() {
    let (_, rdb) = keeping_an_rdb();
    let mut server = quick().start();
    server.stop();
    fs::write(rdb_path(&server), rdb).unwrap();
    server.start();
    server.client().ok("APPEND key !");
    server.kill_and_restart();
    assert_eq!(server.client().ok("GET key"), Reply::bulk("first!"));
}
