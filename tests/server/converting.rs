//! `perdure convert`: every source and every sink carries the same data.

use std::fs::{self, File};
use std::path::Path;

use crate::support::tool::{FIELD_DEADLINE, LIBRARY, tool, tool_fed, write_sample};
use crate::support::{Content, Server};
use crate::{connected, quick};

/// The tools run in the folder above the server's, which they know as `data`.
fn sample() -> (Server, std::path::PathBuf) {
    let (server, mut client) = connected();
    write_sample(&mut client);
    client.ok(FIELD_DEADLINE);
    assert!(!client.call(&["FUNCTION", "LOAD", LIBRARY]).is_error());
    let home = server.home();
    (server, home)
}

/// An AOF cannot say when a consumer was last seen.
fn lines_of(home: &Path, source: &str) -> Vec<String> {
    let text = tool(home, &format!("convert {source} - --to jsonl")).exits(0).text();
    let timeless = |line| {
        let mut line: serde_json::Value = serde_json::from_str(line).unwrap();
        if let Some(consumers) = line.pointer_mut("/value/groups/0/consumers") {
            let consumers = consumers.as_array_mut().unwrap();
            consumers.iter_mut().for_each(|consumer| *consumer = consumer["name"].take());
        }
        line.to_string()
    };
    let mut lines: Vec<_> = text.lines().map(timeless).collect();
    lines.sort();
    lines
}

#[test]
fn data_survives_a_trip_through_every_format() {
    let (server, home) = sample();
    let expected = Content::read(server.client());
    server.client().ok("SAVE");
    let lines = lines_of(&home, "data");
    assert_eq!(lines.len(), expected.key_count() + 1);
    let mut source = server.snapshots()[0].display().to_string();
    for out in ["a.jsonl", "b.rdb", "folder", "c.aof"] {
        let result = tool(&home, &format!("convert {source} {out} --json")).exits(0).json();
        assert_eq!(
            (&result["keys"], &result["libraries"]),
            (&expected.key_count().into(), &1.into())
        );
        assert!(lines_of(&home, out) == lines, "{out} differs");
        tool(&home, &format!("check {out}")).exits(0);
        source = out.into();
    }
    let mut copy = quick().prepare();
    tool(&home, &format!("convert c.aof {}", copy.dir().display())).exits(0);
    copy.start();
    assert_eq!(Content::read(copy.client()).difference(&expected, 0), None);
}

#[test]
fn every_file_format_can_come_through_a_pipe() {
    let (server, home) = sample();
    server.client().ok("SAVE");
    let lines = lines_of(&home, "data");
    let snapshot = fs::read(&server.snapshots()[0]).unwrap();
    let written = ["rdb", "aof", "jsonl"]
        .map(|to| tool(&home, &format!("convert data - --to {to}")).exits(0).stdout);
    for bytes in written.into_iter().chain([snapshot]) {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::thread::spawn(move || std::io::Write::write_all(&mut writer, &bytes));
        tool_fed(&home, "convert - piped.rdb --replace", reader).exits(0);
        assert!(lines_of(&home, "piped.rdb") == lines);
    }
    tool_fed(&home, "check -", File::open(home.join("piped.rdb")).unwrap()).exits(0);
}

#[test]
fn filters_choose_keys_by_database_name_and_type() {
    let (_server, home) = sample();
    let keys = |filter: &str| {
        let lines = lines_of(&home, &format!("data {filter}"));
        let lines =
            lines.iter().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        lines.map(|line| line["key"].as_str().unwrap_or("a library").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(keys("--db 9"), ["elsewhere", "a library"]);
    assert_eq!(keys("--keys large:* --type hash --type list"), ["large:hash", "large:list"]);
}

#[test]
fn what_the_target_cannot_hold_stops_the_job_unless_it_is_skipped() {
    let (_server, home) = sample();
    let before = fs::read_dir(&home).unwrap().count();
    let refusal = tool(&home, "convert data old.rdb --for redis-7.2").exits(2).stderr;
    assert!(
        refusal.contains("\"small:hash\"") && refusal.contains("--skip-unsupported"),
        "{refusal}"
    );
    assert_eq!(fs::read_dir(&home).unwrap().count(), before);

    let result = tool(&home, "convert data old.rdb --for redis-6.2 --skip-unsupported --json")
        .exits(0)
        .json();
    assert_eq!(result["skipped"][0]["library"], "#!lua name=sample");
    assert_eq!(result["skipped"][1]["key"], "small:hash");
    assert_eq!(lines_of(&home, "old.rdb").len(), lines_of(&home, "data").len() - 2);
}

#[test]
fn the_default_dialect_is_the_widest_that_loses_nothing() {
    let (_server, home) = sample();
    for (filter, magic) in
        [("--type string", "REDIS0009"), ("--type stream", "REDIS0011"), ("", "REDIS0012")]
    {
        let rdb = tool(&home, &format!("convert data - --to rdb {filter}")).exits(0).stdout;
        assert_eq!(String::from_utf8_lossy(&rdb[..9]), magic);
    }
}

#[test]
fn nothing_is_overwritten_unasked_and_never_the_source() {
    let (_server, home) = sample();
    fs::write(home.join("kept.rdb"), "precious").unwrap();
    assert!(tool(&home, "convert data kept.rdb").exits(2).stderr.contains("--replace"));
    assert_eq!(fs::read(home.join("kept.rdb")).unwrap(), b"precious");
    tool(&home, "convert data kept.rdb --replace").exits(0);
    tool(&home, "convert kept.rdb kept.rdb --replace").exits(2);
    tool(&home, "convert kept.rdb data --replace").exits(2);
    tool(&home, "inspect kept.rdb --html kept.rdb").exits(2);
    assert!(tool(&home, "convert data out.json --json").exits(2).json()["error"].is_string());
}

#[test]
fn a_wrong_json_line_is_named_and_leaves_no_output() {
    let home = tempfile::tempdir().unwrap();
    let good = r#"{"key":"a","type":"string","value":"1"}"#;
    for (bad, complaint) in [
        (r#"{"key":"b","type":"set","value":[]}"#, "line 2"),
        (r#"{"key":"b","type":"zset","value":[["m","nan"]]}"#, "line 2"),
        (r#"{"key":"b","type":"zset","value":[["m","1"],["m","2"]]}"#, "line 2"),
        (r#"{"key":"b","type":"hash","value":[["f","1",18446744073709551615]]}"#, "line 2"),
        (r#"{"key":"b","type":"string","db":99999999,"value":""}"#, "line 2"),
        (r#"{"key":"b","type":"str"#, "line 2"),
        (good, "twice"),
    ] {
        fs::write(home.path().join("in.jsonl"), format!("{good}\n{bad}")).unwrap();
        let error = tool(home.path(), "convert in.jsonl folder").exits(2).stderr;
        assert!(error.contains(complaint), "{bad}: {error}");
        assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_reported_with_the_next_step() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/redis-6.2.6/dump.rdb");
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_perdure"));
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = command.args(["convert", source, "-", "--to", "jsonl"]).stdout(full).output();
    let complaint = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(complaint.contains("Free some space"), "{complaint}");
}

#[test]
fn a_repeated_key_never_reaches_an_rdb() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    let line = |db, key| format!(r#"{{"db":{db},"key":"{key}","type":"string","value":"1"}}"#);
    let lines = [line(0, "twice"), line(0, "once"), line(1, "once"), line(0, "twice")];
    fs::write(home.join("keys.jsonl"), lines.join("\n")).unwrap();
    let refusal = tool(home, "convert keys.jsonl keys.rdb").exits(2).stderr;
    assert!(refusal.contains("1 name, such as key \"twice\""), "{refusal}");
    assert_eq!(fs::read_dir(home).unwrap().count(), 1);
    tool(home, "convert keys.jsonl keys.rdb --keys once").exits(0);
}

#[test]
fn a_byte_order_mark_is_passed_over_and_utf_16_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (home, line) = (folder.path(), r#"{"db":0,"key":"a","type":"string","value":"1"}"#);
    let marked = format!("\u{feff}{line}\r\n");
    fs::write(home.join("marked"), &marked).unwrap();
    assert_eq!(tool(home, "convert marked - --to jsonl").exits(0).text().trim_end(), line);
    let wide: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(home.join("wide"), wide).unwrap();
    assert!(tool(home, "check wide").exits(2).stderr.contains("UTF-16"));
}
