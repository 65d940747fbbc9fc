//! `perdure check` names damage by file and offset, and `--repair` is a way out of every refusal.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use crate::support::tool::tool;
use crate::support::{Launch, Server};
use crate::{for_each, quick};

fn set_keys(server: &Server, numbers: Range<usize>) {
    for_each(&mut server.client(), numbers, |n| format!("SET key:{n} value-{n}."));
}

/// 100 keys, a snapshot, 100 more, a second snapshot, and then 10 keys that only the log has, each
/// in a frame of its own.
fn stopped_server() -> Server {
    let mut server = Launch::perdure().set("appendonly", "yes").set("save", "").start();
    for numbers in [0..100, 100..200] {
        set_keys(&server, numbers);
        server.client().ok("SAVE");
    }
    (200..205).for_each(|n| set_keys(&server, n..n + 1));
    server.restart();
    (205..210).for_each(|n| set_keys(&server, n..n + 1));
    server.stop();
    server
}

fn position_of(text: &str, file: &Path) -> Option<usize> {
    fs::read(file).unwrap().windows(text.len()).position(|window| window == text.as_bytes())
}

fn flip(file: &Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 0x55;
    fs::write(file, bytes).unwrap();
}

/// Damages the logged write of a key, and tells where.
fn flip_write_of(server: &Server, number: usize) -> (PathBuf, usize) {
    let find = |file: PathBuf| position_of(&format!("value-{number}."), &file).map(|at| (file, at));
    let (file, at) = server.segments().into_iter().find_map(find).unwrap();
    flip(&file, at);
    (file, at)
}

fn write_keys_as_json(home: &Path, numbers: Range<usize>) {
    let line = |n| format!(r#"{{"key":"key:{n}","type":"string","value":"v"}}"#) + "\n";
    fs::write(home.join("in.jsonl"), numbers.map(line).collect::<String>()).unwrap();
}

fn contents(server: &Server) -> Vec<(PathBuf, Vec<u8>)> {
    server.files().into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// Returns the report, and the numbers of the keys that a server finds in the repaired folder.
#[track_caller]
fn repair(home: &Path, arguments: &str, code: i32) -> (Value, Vec<usize>) {
    let mut repaired = quick().prepare();
    let line = format!("check {arguments} --json --repair {}", repaired.dir().display());
    let report = tool(home, &line).exits(code).json();
    repaired.start();
    let keys = repaired.client().ok("KEYS *");
    let mut numbers: Vec<_> =
        keys.items().iter().map(|key| key.text()[4..].parse().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(report["repair"]["keys"], numbers.len());
    (report, numbers)
}

#[track_caller]
fn assert_names(report: &Value, file: &Path) {
    let name = file.file_name().unwrap().to_string_lossy();
    assert!(report["damage"].to_string().contains(&*name), "{name} is not in {report}");
}

#[test]
fn damage_in_the_log_is_located_and_the_writes_before_it_are_saved() {
    let mut server = stopped_server();
    assert_eq!(tool(&server.home(), "check data --json").exits(0).json()["contents"]["keys"], 210);
    let (file, at) = flip_write_of(&server, 202);
    assert!(server.start_refused().contains("perdure check"));
    let before = contents(&server);

    let report = tool(&server.home(), "check data --json").exits(1).json();
    assert_names(&report, &file);
    assert!((at - 200..=at).contains(&(report["damage"][0]["offset"].as_u64().unwrap() as usize)));
    let (report, keys) = repair(&server.home(), "data", 1);
    assert_eq!(keys, Vec::from_iter(0..202));
    assert!(report["repair"]["lost"][1].as_str().unwrap().starts_with("7 commands"), "{report}");
    let (_, keys) = repair(&server.home(), "data --keep-later-writes", 1);
    assert_eq!(keys, Vec::from_iter((0..202).chain(203..210)));
    assert!(contents(&server) == before);
}

#[test]
fn a_missing_shortened_or_headless_file_can_be_repaired_around() {
    let mut server = stopped_server();
    let (intact, control) = (contents(&server), server.dir().join("perdure.control"));
    let [.., older, newest] = &server.segments()[..] else { panic!("a restart begins a segment") };
    let cut_at = position_of("value-207.", newest).unwrap();
    let remove = |file: &Path| fs::remove_file(file).unwrap();
    let shorten = |file: &Path| fs::write(file, &fs::read(file).unwrap()[..cut_at]).unwrap();
    let scramble = |file: &Path| fs::write(file, vec![7; 8192]).unwrap();
    let cases: [(&Path, _, _); 7] = [
        (newest, &remove as &dyn Fn(&Path), 205),
        (newest, &shorten, 207),
        (newest, &scramble, 205),
        (older, &remove, 200),
        (older, &scramble, 200),
        (&control, &remove, 210),
        (&control, &scramble, 210),
    ];
    for (file, harm, saved) in cases {
        harm(file);
        assert!(server.start_refused().contains("--repair"));
        let (report, keys) = repair(&server.home(), "data", 1);
        assert_names(&report, file);
        assert_eq!(keys, Vec::from_iter(0..saved), "{report}");
        intact.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    }
}

#[test]
fn damage_that_a_fallback_covers_is_reported_and_loses_nothing() {
    let server = stopped_server();
    for snapshot in server.snapshots() {
        flip(&snapshot, 100);
        let report = tool(&server.home(), "check data --json").exits(1).json();
        assert_names(&report, &snapshot);
        assert_eq!(repair(&server.home(), "data", 0).1.len(), 210);
        flip(&snapshot, 100);
    }
    let (file, _) = flip_write_of(&server, 150);
    assert_names(&tool(&server.home(), "check data --json").exits(1).json(), &file);
    assert_eq!(repair(&server.home(), "data", 0).1.len(), 210);
}

#[test]
fn a_snapshot_without_a_fallback_loses_only_its_damaged_block() {
    let mut server = quick().set("appendonly", "no").start();
    for numbers in [0..10, 10..2000] {
        set_keys(&server, numbers);
        server.client().ok("SAVE");
    }
    server.stop();
    let snapshot = server.snapshots().pop().unwrap();
    flip(&snapshot, 3000);
    server.start_refused();
    for source in [server.dir(), snapshot.clone()] {
        let (report, keys) = repair(&server.home(), &source.display().to_string(), 1);
        assert!((1900..2000).contains(&keys.len()));
        let lost = report["repair"]["lost"][0].as_str().unwrap();
        assert!(lost.starts_with(&format!("{} keys of database 0", 2000 - keys.len())), "{lost}");
    }
    flip(&snapshot, 3000);
    flip(&snapshot, 0);
    server.start_refused();
    assert_eq!(repair(&server.home(), "data", 0).1.len(), 2000);
    let mut without_footer = fs::read(&snapshot).unwrap();
    without_footer.truncate(without_footer.len() - 20);
    fs::write(&snapshot, without_footer).unwrap();
    assert_eq!(repair(&server.home(), "data", 1).1.len(), 2000);
    fs::remove_file(&snapshot).unwrap();
    let (report, keys) = repair(&server.home(), "data", 1);
    assert_names(&report, &snapshot);
    assert_eq!(keys, Vec::from_iter(0..10));
}

#[test]
fn a_damaged_rdb_or_aof_keeps_what_comes_before_the_damage() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    write_keys_as_json(home, 0..50);
    for (name, structure_before_key) in [("out.rdb", 2), ("out.aof", 4)] {
        tool(home, &format!("convert in.jsonl {name}")).exits(0);
        let (file, intact) = (home.join(name), fs::read(home.join(name)).unwrap());
        let at = position_of("key:30", &file).unwrap();
        flip(&file, at - structure_before_key);
        let (report, keys) = repair(home, name, 1);
        assert_names(&report, &file);
        assert!(
            (at - 30..=at).contains(&(report["damage"][0]["offset"].as_u64().unwrap() as usize)),
            "{report}"
        );
        assert_eq!(keys, Vec::from_iter(0..30));

        fs::write(&file, &intact[..at]).unwrap();
        tool(home, &format!("check {name}")).exits(1);
        assert_eq!(repair(home, name, 1).1, Vec::from_iter(0..30));
    }
}

#[test]
fn an_aof_folder_can_be_repaired_whichever_of_its_files_is_damaged() {
    let home = tempfile::tempdir().unwrap();
    let (home, folder) = (home.path(), home.path().join("aofs"));
    fs::create_dir(&folder).unwrap();
    let files = ["a.1.base.rdb", "a.1.incr.aof", "a.2.incr.aof", "a.manifest"]
        .map(|name| folder.join(name));
    for (file, first) in files.iter().zip([10, 20, 30]) {
        write_keys_as_json(home, first..first + 10);
        tool(home, &format!("convert in.jsonl {}", file.display())).exits(0);
    }
    let manifest = "file a.1.base.rdb seq 1 type b\nfile a.1.incr.aof seq 1 type i\nfile a.2.incr.aof seq 2 type i\n";
    fs::write(&files[3], manifest).unwrap();
    assert_eq!(tool(home, "check aofs --json").exits(0).json()["contents"]["keys"], 30);
    for (file, text, back, saved) in [
        (&files[0], "key:15", 2, Vec::from_iter((10..15).chain(20..40))),
        (&files[1], "key:25", 4, Vec::from_iter(10..25)),
        (&files[3], "type i", 0, Vec::from_iter(10..40)),
    ] {
        let at = position_of(text, file).unwrap() - back;
        flip(file, at);
        let (report, keys) = repair(home, "aofs", 1);
        assert_names(&report, file);
        assert_eq!(keys, saved, "{report}");
        flip(file, at);
    }
    fs::remove_file(&files[2]).unwrap();
    assert_eq!(repair(home, "aofs", 1).1, Vec::from_iter(10..30));
}

#[test]
fn a_folder_whose_import_failed_is_checked_by_redis_s_file() {
    let mut server = quick().prepare();
    write_keys_as_json(&server.home(), 0..10);
    tool(&server.home(), "convert in.jsonl data/dump.rdb").exits(0);
    flip(&server.dir().join("dump.rdb"), 2);
    server.start_refused();
    let (report, keys) = repair(&server.home(), "data", 0);
    assert_names(&report, Path::new("dump.rdb"));
    assert_eq!(keys, Vec::from_iter(0..10));
}

#[test]
fn only_the_checksum_shows_a_changed_value_in_an_rdb() {
    let home = tempfile::tempdir().unwrap();
    let (home, file) = (home.path(), home.path().join("out.rdb"));
    fs::write(home.join("in.jsonl"), r#"{"key":"key:1","type":"string","value":"precious"}"#)
        .unwrap();
    tool(home, "convert in.jsonl out.rdb").exits(0);
    flip(&file, position_of("precious", &file).unwrap());
    assert!(tool(home, "check out.rdb").exits(1).text().contains("checksum"));
    tool(home, "convert out.rdb again.rdb").exits(2);
    assert!(!home.join("again.rdb").exists());
    assert!(repair(home, "out.rdb", 1).0["repair"]["lost"].to_string().contains("may be wrong"));
    tool(home, "check absent.rdb").exits(2);
}

#[test]
fn a_key_that_a_file_holds_twice_is_damage_and_a_repair_keeps_the_first() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    write_keys_as_json(home, 0..20_000);
    let lines = fs::read_to_string(home.join("in.jsonl")).unwrap();
    let again = |db| format!(r#"{lines}{{"db":{db},"key":"key:7","type":"string","value":"w"}}"#);
    fs::write(home.join("in.jsonl"), again(1)).unwrap();
    tool(home, "check in.jsonl").exits(0);
    tool(home, "convert in.jsonl out.rdb").exits(0);
    fs::write(home.join("in.jsonl"), again(0)).unwrap();
    // The same in the RDB: its last key moves to database 0, and a checksum of zero stands for none.
    let mut rdb = fs::read(home.join("out.rdb")).unwrap();
    rdb.truncate(memchr::memmem::rfind(&rdb, b"\xfe\x01\x00\x05key:7").unwrap());
    rdb.extend(b"\x00\x05key:7\x01w\xff\0\0\0\0\0\0\0\0");
    fs::write(home.join("out.rdb"), rdb).unwrap();
    for file in ["in.jsonl", "out.rdb"] {
        let (report, numbers) = repair(home, file, 1);
        let problem = "repeats 1 name, such as key \"key:7\" in database 0";
        assert_eq!((&report["damage"][0]["problem"], numbers.len()), (&problem.into(), 20_000));
    }
}

#[test]
fn a_running_server_neither_misleads_a_check_nor_notices_it() {
    let (server, is_done) = (quick().start(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut client, filler) = (server.client(), "x".repeat(20_000));
            for round in (0..3000).take_while(|_| !is_done.load(Relaxed)) {
                client.ok(&format!("SET filler {filler}"));
                if round % 20 == 0 {
                    client.ok("SAVE");
                }
            }
        });
        let checks = (1..=10).map(|count| {
            set_keys(&server, count..count + 1);
            tool(&server.home(), "check data --json --keys key:*")
        });
        let checks: Vec<_> = checks.collect();
        is_done.store(true, Relaxed);
        for (check, count) in checks.into_iter().zip(1..) {
            assert_eq!(check.exits(0).json()["contents"]["keys"], count);
        }
    });
}
