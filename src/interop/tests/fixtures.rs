//! Files that real servers wrote load to the values that those servers reported.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::expected::{agrees, assert_expected, bytes, describe, describe_with};
use super::{Name, Trickle, fixture, fixture_path, load, read};
use crate::config::Encodings;
use crate::interop::dump::{self, PayloadError};
use crate::interop::{Decoder, Event, RawBatch, RdbReader, Uncarried};

/// None if there is no such file.
pub fn lines(path: &Path) -> Vec<Json> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn name(line: &Json) -> Name {
    (line["db"].as_u64().unwrap() as usize, bytes(&line["key"]))
}

fn uncarried(line: &Json) -> Option<Uncarried> {
    match line["type"].as_str().unwrap() {
        "array" => Some(Uncarried::Array),
        "vectorset" => Some(Uncarried::VectorSet),
        _ => None,
    }
}

/// `prefix` begins the names of the files that describe `rdb`.
fn check_generated(folder: &Path, rdb: &str, prefix: &str) {
    println!("{}", folder.join(rdb).display());
    let loaded = load(&*read(&folder.join(rdb))).unwrap();
    let expected = lines(&folder.join(format!("{prefix}expected.jsonl")));
    assert_eq!(loaded.keys.len() + loaded.uncarried.len(), expected.len());
    for line in &expected {
        assert_eq!(loaded.uncarried.get(&name(line)), uncarried(line).as_ref());
        if uncarried(line).is_none() {
            let (deadline_ms, value) = &loaded.keys[&name(line)];
            assert_eq!(*deadline_ms, line["expire_ms"].as_u64());
            assert_expected(value.as_ref(), line);
        }
    }
    let mut decoder = Decoder::new(&Encodings::default());
    for (dumped, line) in
        lines(&folder.join(format!("{prefix}payloads.jsonl"))).iter().zip(&expected)
    {
        let payload = bytes(&dumped["payload"]);
        match (dump::read(&payload, &mut decoder), uncarried(line)) {
            (value, None) => assert_expected(value.unwrap(), line),
            (refusal, reason) => assert_eq!(refusal.err(), reason.map(PayloadError::Uncarried)),
        }
    }
    if prefix.is_empty() {
        let libraries = lines(&folder.join("functions.jsonl"));
        assert_eq!(loaded.functions.len(), libraries.len());
        assert!(libraries.iter().all(|it| loaded.functions.contains(&bytes(&it["code"]))));
    }
}

#[test]
fn files_and_payloads_of_real_servers_load_to_their_values() {
    for server in ["redis-6.2.6", "redis-8.8.0", "valkey-9.1.0"] {
        check_generated(&fixture_path(server), "dump.rdb", "");
    }
}

#[test]
fn arrays_and_vector_sets_are_named_and_passed_over() {
    let loaded = load(&*fixture("redis-8.8.0/exotic.rdb")).unwrap();
    for reason in [Uncarried::Array, Uncarried::VectorSet] {
        assert!(loaded.uncarried.values().any(|it| *it == reason), "{reason}");
    }
    assert_eq!(loaded.keys.keys().map(|(db, _)| *db).collect::<Vec<_>>(), [1]);
}

#[test]
fn the_reader_asks_for_no_byte_past_the_end_and_keeps_those_that_follow() {
    let rdb = fixture("redis-8.8.0/dump.rdb");
    assert_eq!(load(Trickle(&rdb)).unwrap().keys.len(), load(&*rdb).unwrap().keys.len());

    let input = [&rdb[..], b"PING"].concat();
    let mut reader = RdbReader::new(&*input, &Encodings::default()).unwrap();
    while reader.next_raw().unwrap().is_some() {}
    assert!(reader.is_verified());
    assert_eq!(reader.offset(), rdb.len() as u64);
    assert_eq!(std::io::read_to_string(reader.into_rest()).unwrap(), "PING");
}

#[test]
fn raw_records_decode_later_to_the_same_values() {
    let (rdb, encodings) = (fixture("redis-8.8.0/dump.rdb"), Encodings::default());
    let (mut reader, mut batch) = (RdbReader::new(&*rdb, &encodings).unwrap(), RawBatch::default());
    while let Some(event) = reader.next_raw().unwrap() {
        if let Event::Key(record) = event {
            batch.push(&record);
        }
    }
    let (mut expected, mut decoder) = (load(&*rdb).unwrap().keys, Decoder::new(&encodings));
    for record in batch.iter() {
        let (deadline_ms, value) = expected.remove(&(record.db, record.key.into())).unwrap();
        assert_eq!((record.deadline_ms, record.value.kind()), (deadline_ms, value.as_ref().kind()));
        assert_eq!(describe(decoder.decode(&record).unwrap().unwrap()), describe(value.as_ref()));
    }
    assert!(expected.is_empty());
}

pub fn collection(part: &str) -> Vec<PathBuf> {
    let root = std::env::var_os("PERDURE_FIXTURES").expect("PERDURE_FIXTURES names a folder");
    let entries = std::fs::read_dir(Path::new(&root).join(part)).unwrap();
    let paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    paths
}

#[test]
#[ignore = "needs the full collection of fixtures: tests/interop runs it"]
fn the_collection_of_generated_files_loads() {
    for folder in collection("generated") {
        check_generated(&folder, "dump.rdb", "");
        for extra in ["exotic", "backlen"].map(|it| format!("{it}.")) {
            if folder.join(format!("{extra}rdb")).exists() {
                check_generated(&folder, &format!("{extra}rdb"), &extra);
            }
        }
    }
}

#[test]
#[ignore = "needs the full collection of fixtures: tests/interop runs it"]
fn the_collection_of_public_files_loads() {
    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for path in collection("public").iter().filter(|it| it.extension().is_some_and(|e| e == "rdb"))
    {
        println!("{}", path.display());
        let loaded = load(&*read(path)).unwrap();
        let Ok(listing) = std::fs::read(path.with_extension("json")) else { continue };
        let mut listing: Vec<Json> = serde_json::from_slice(&listing).unwrap();
        let libraries = listing.iter().filter_map(|it| it["functionsLua"].as_str());
        assert!(libraries.map(str::as_bytes).eq(&loaded.functions));
        listing.retain(|it| it["type"] != "aux" && it["type"] != "functions");
        assert_eq!(loaded.keys.len(), listing.len());
        for ((db, key), (deadline_ms, value)) in &loaded.keys {
            let key = lossy(key);
            let line = listing.iter().find(|it| it["db"] == *db && it["key"] == key).unwrap();
            assert_eq!(deadline_ms.is_some(), !line["expiration"].is_null(), "{key}");
            let (mut actual, expected) =
                (describe_with(value.as_ref(), &lossy), public_value(line));
            for entry in
                actual.get_mut("entries").and_then(Json::as_array_mut).into_iter().flatten()
            {
                let pairs = entry[1].as_array().unwrap().chunks(2);
                entry[1] = pairs.map(|pair| (pair[0].as_str().unwrap(), pair[1].clone())).collect();
            }
            assert!(agrees(&actual, &expected), "{key}:\n{actual}\n{expected}");
        }
    }
}

/// Rewrites a key of the public files' listings in the form of ours.
fn public_value(line: &Json) -> Json {
    let items = |json: &Json| json.as_array().cloned().unwrap_or_default().into_iter();
    let text = |json: &Json| json.as_str().unwrap().to_owned();
    match line["type"].as_str().unwrap() {
        "string" => line["value"].clone(),
        "list" => line["values"].clone(),
        "set" => {
            let members = items(&line["members"]).map(|it| text(&it));
            members.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
        }
        "zset" => {
            let scored = |it: Json| (it["score"].as_f64().unwrap(), text(&it["member"]));
            let mut elements: Vec<_> = items(&line["entries"]).map(scored).collect();
            elements.sort_by(|a, b| a.partial_cmp(b).unwrap());
            elements.iter().map(|(score, member)| json!([member, score.to_string()])).collect()
        }
        "hash" => {
            let deadline_ms = |field: &str| line["expire"][field].as_u64().filter(|&it| it > 0);
            let mut fields: Vec<_> = line["hash"].as_object().unwrap().iter().collect();
            fields.sort_by_key(|(field, _)| *field);
            fields.iter().map(|(field, value)| json!([field, value, deadline_ms(field)])).collect()
        }
        _ => {
            let entries = items(&line["entries"]).flat_map(|node| items(&node["msgs"]));
            let live = entries.filter(|it| it["deleted"] == false);
            let groups = items(&line["groups"]).map(|group| {
                let pending = items(&group["pending"]).map(|it| {
                    let (time, count) = (&it["deliveryTime"], &it["deliveryCount"]);
                    json!({"id": it["id"], "delivery_ms": time, "delivery_count": count})
                });
                let consumers = items(&group["consumers"]).map(|it| {
                    json!({"name": it["name"], "seen_ms": it["seenTime"], "pending": it["pending"]})
                });
                json!({
                    "name": group["name"], "last_id": group["lastId"],
                    "pending": pending.collect::<Json>(), "consumers": consumers.collect::<Json>(),
                })
            });
            json!({
                "last_id": line["lastId"], "groups": groups.collect::<Json>(),
                "entries": live.map(|it| json!([it["id"], it["fields"]])).collect::<Json>(),
            })
        }
    }
}
