use std::path::{Path, PathBuf};

use super::expected::{assert_expected, without};
use super::fixtures::{collection, lines, name};
use super::{fixture, load_from, read};
use crate::config::{Config, Encodings};
use crate::engine::Replayer;
use crate::interop::{AofReader, Manifest, ReadError, TornTail};
use crate::keyspace::{Expiry, KeyHasher, Keyspace};

const SET: &str = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\n#\r\n";
const MULTI: &str = "*1\r\n$5\r\nmulti\r\n";
const EXEC: &str = "*1\r\n$4\r\nEXEC\r\n";

fn units(aof: &str) -> Result<(Vec<String>, Option<TornTail>), ReadError> {
    let (mut reader, mut units) = (AofReader::new(aof.as_bytes(), &Encodings::default())?, vec![]);
    while let Some(unit) = reader.next_unit()? {
        units.push(String::from_utf8(unit.bytes.into()).unwrap());
    }
    Ok((units, reader.torn_tail()))
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_units_and_says_what_is_left() {
    let aof = format!("{SET}{MULTI}{SET}#TS:7\r\n{SET}{EXEC}");
    let whole = [SET.to_owned(), format!("{MULTI}{SET}{SET}{EXEC}")];
    for len in 0..=aof.len() {
        let ends = [0, SET.len(), aof.len()];
        let count = ends.iter().rposition(|&end| end <= len).unwrap();
        let (offset, bytes) = (ends[count] as u64, (len - ends[count]) as u64);
        let tail = (bytes > 0).then_some(TornTail { offset, bytes });
        assert_eq!(units(&aof[..len]).unwrap(), (whole[..count].to_vec(), tail), "{len}");
    }
}

#[test]
fn commands_follow_an_rdb_part_and_know_their_time() {
    let aof = [&fixture("redis-6.2.6/dump.rdb"), &b"#TS:7\r\n"[..], SET.as_bytes()].concat();
    let mut reader = AofReader::new(&*aof, &Encodings::default()).unwrap();
    assert!(load_from(reader.rdb().unwrap()).unwrap().keys.len() > 10);
    let unit = reader.next_unit().unwrap().unwrap();
    assert_eq!((unit.offset as usize, unit.time_seconds), (aof.len() - SET.len(), Some(7)));
    assert_eq!(unit.commands().iter().next().unwrap().args[1], b"k");
    assert!(reader.next_unit().unwrap().is_none() && reader.torn_tail().is_none());
}

#[test]
fn damage_is_an_error_with_its_offset() {
    for damage in ["\0\0\0", "*0\r\n", "*1\r\n$-1\r\n", "*1\r\n$1\r\nabc", "SET k v\r\n", EXEC] {
        let error = units(&format!("{SET}{damage}{SET}")).unwrap_err();
        assert_eq!(error.offset, SET.len() as u64, "{damage:?}");
    }
}

#[test]
fn a_manifest_gives_its_files_in_the_order_of_replay() {
    let text = "# note\nfile old seq 1 type h\nseq 2 type i file \"a b\" startoffset 9\n\
                file base seq 2 type b\nfile last seq 3 type i\n";
    let manifest = Manifest::parse(text.as_bytes()).unwrap();
    assert_eq!(manifest.files().collect::<Vec<_>>(), ["base", "a b", "last"]);
    for line in [
        "file x seq 4 type i",
        "file ../x seq 4 type i\n",
        "file x seq 3 type i\n",
        "file x seq 4 type b\n",
        "file x seq 4\n",
    ] {
        assert_eq!(
            Manifest::parse(format!("{text}{line}").as_bytes()).unwrap_err().line,
            6,
            "{line}"
        );
    }
}

fn aof_files(folder: &Path) -> Vec<PathBuf> {
    let parts = folder.join("appendonlydir");
    if !parts.exists() {
        return vec![folder.join("appendonly.aof")];
    }
    let manifest = Manifest::parse(&read(&parts.join("appendonly.aof.manifest"))).unwrap();
    manifest.files().map(|file| parts.join(file)).collect()
}

/// Replays one file, without its function libraries.
fn replayed(mut keyspace: Keyspace, file: &[u8]) -> Keyspace {
    let mut reader = AofReader::new(file, &Encodings::default()).unwrap();
    let base = reader.rdb().map(|rdb| load_from(rdb).unwrap()).unwrap_or_default();
    for ((db, key), (deadline_ms, value)) in base.keys {
        keyspace.select(db);
        keyspace.set(&key, value, deadline_ms.map_or(Expiry::Clear, Expiry::At));
    }
    let mut commands = Vec::new();
    while let Some(unit) = reader.next_unit().unwrap() {
        let batch = unit.commands();
        let kept = batch.iter().filter(|it| !it.args[0].eq_ignore_ascii_case(b"FUNCTION"));
        kept.for_each(|command| commands.extend(command.bytes));
    }
    assert_eq!(reader.torn_tail(), None);
    let mut replayer = Replayer::new(keyspace, &Config::default());
    replayer.apply(&commands, 0, 0, 1 << 41).unwrap();
    replayer.into_keyspace()
}

#[test]
#[ignore = "needs the full collection of fixtures: tests/interop runs it"]
fn the_collection_of_append_only_files_replays() {
    for server in collection("generated") {
        for folder in [server.clone(), server.join("aof-text")] {
            println!("{}", folder.display());
            let empty = Keyspace::new(16, KeyHasher::new(0));
            let files = aof_files(&folder).into_iter();
            let mut keyspace = files.fold(empty, |keyspace, file| replayed(keyspace, &read(&file)));
            for line in lines(&server.join("expected.jsonl")) {
                let (db, key) = name(&line);
                keyspace.select(db);
                let entry = keyspace.lookup(&key).unwrap();
                assert_eq!(entry.deadline_ms(), line["expire_ms"].as_u64());
                let afresh = ["seen_ms", "active_ms", "iids_added", "iids_duplicates"];
                assert_expected(entry.value(), &without(line, &afresh));
                keyspace.remove(&key);
            }
            for db in 0..16 {
                keyspace.select(db);
                assert_eq!(keyspace.len(), 0);
            }
        }
    }
}
