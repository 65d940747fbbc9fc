//! Compares pairs of files of JSON lines, which can say anything that a key can hold.

use serde_json::{Value, json};

use super::{Options, compare};
use crate::transfer::{DbMap, Location, Progress, TransferError};

const LATER_MS: u64 = 4_102_444_800_000;

fn verdict(a: &[Value], b: &[Value], options: &Options) -> Result<Value, TransferError> {
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = [("a.jsonl", a), ("b.jsonl", b)].map(|(name, lines)| {
        let path = folder.path().join(name);
        std::fs::write(&path, lines.iter().map(|it| format!("{it}\n")).collect::<String>())
            .unwrap();
        Location::find(&path, None).unwrap()
    });
    compare(&a, &b, options, &Progress::default()).map(|it| serde_json::to_value(it).unwrap())
}

fn aspects(a: &[Value], b: &[Value], options: &Options) -> Vec<String> {
    let verdict = verdict(a, b, options).unwrap();
    let findings = verdict["findings"].as_array().unwrap();
    assert_eq!(verdict["equal"], findings.is_empty());
    let differences = findings.iter().flat_map(|it| it["differences"].as_array().unwrap());
    differences.map(|it| it["aspect"].as_str().unwrap().into()).collect()
}

fn key(kind: &str, value: Value) -> Value {
    json!({"key": "k", "type": kind, "value": value})
}

fn with(mut line: Value, field: &str, value: impl Into<Value>) -> Value {
    line[field] = value.into();
    line
}

#[track_caller]
fn assert_aspects(a: Value, b: Value, expected: &[&str]) {
    assert_eq!(aspects(&[a], &[b], &Options::default()), expected);
}

#[test]
fn order_matters_only_in_a_list_and_borders_between_elements_always_do() {
    for (kind, a, b, expected) in [
        ("list", json!(["a", "b"]), json!(["b", "a"]), &["value"][..]),
        ("list", json!(["ab", ""]), json!(["a", "b"]), &["value"]),
        ("set", json!(["a", "1"]), json!(["1", "a"]), &[]),
        ("set", json!(["1"]), json!(["01"]), &["value"]),
        ("zset", json!([["a", "0"], ["b", "1e1"]]), json!([["b", "10"], ["a", "-0"]]), &[]),
        ("zset", json!([["a", "1"], ["b", "2"]]), json!([["a", "2"], ["b", "1"]]), &["value"]),
        ("hash", json!([["a", "1"], ["b", "2"]]), json!([["b", "2"], ["a", "1"]]), &[]),
        ("hash", json!([["a", "1"], ["b", "2"]]), json!([["a", "2"], ["b", "1"]]), &["value"]),
        ("hash", json!([["ab", "c"]]), json!([["a", "bc"]]), &["value"]),
        ("string", json!("a".repeat(99_999) + "a"), json!("a".repeat(99_999) + "b"), &["value"]),
    ] {
        assert_aspects(key(kind, a), key(kind, b), expected);
    }
    assert_aspects(key("set", json!(["a"])), key("list", json!(["a"])), &["type"]);
}

#[test]
fn deadlines_are_compared_to_the_millisecond_and_what_has_expired_is_absent() {
    let until = |deadline_ms: u64| with(key("string", json!("v")), "expire_ms", deadline_ms);
    assert_aspects(until(LATER_MS), until(LATER_MS + 1), &["deadline"]);
    assert_aspects(until(LATER_MS), key("string", json!("v")), &["deadline"]);
    assert_aspects(until(LATER_MS), until(5), &["missing"]);
    assert_aspects(until(5), key("hash", json!([["a", "1", 7]])), &[]);
    let timed = key("hash", json!([["a", "1", LATER_MS], ["b", "2"]]));
    for (other, expected) in [
        (json!([["a", "1", LATER_MS], ["b", "2"], ["gone", "3", 5]]), &[][..]),
        (json!([["a", "1", LATER_MS + 1], ["b", "2"]]), &["field-deadlines"]),
        (json!([["a", "1"], ["b", "2", LATER_MS]]), &["field-deadlines"]),
        (json!([["a", "9", LATER_MS], ["b", "2"]]), &["value"]),
    ] {
        assert_aspects(timed.clone(), key("hash", other), expected);
    }
}

#[test]
fn each_part_of_a_stream_is_told_apart() {
    let stream = json!({
        "entries": [["1-0", ["a", "1"]], ["3-0", ["a", "2"]]],
        "last_id": "3-0", "max_deleted_id": "2-0", "entries_added": 3,
        "groups": [{
            "name": "g", "last_id": "1-0", "entries_read": 1,
            "consumers": [
                {"name": "ann", "seen_ms": 9, "active_ms": 9},
                {"name": "bob", "seen_ms": 9, "active_ms": null},
            ],
            "pending": [{"id": "1-0", "consumer": "ann", "delivery_ms": 9, "delivery_count": 1}],
        }],
        "idempotency":
            {"duration_seconds": 100, "max_size": 100, "added": 0, "duplicates": 0, "messages": []},
    });
    for (pointer, value, expected) in [
        ("/entries/1/1/1", json!("x"), &["value"][..]),
        ("/last_id", json!("4-0"), &["value"]),
        ("/entries_added", json!(4), &["counters"]),
        ("/groups/0/name", json!("h"), &["group", "group"]),
        ("/groups/0/last_id", json!("3-0"), &["group"]),
        ("/groups/0/entries_read", json!(2), &["counters"]),
        ("/groups/0/consumers/1/name", json!("cy"), &["consumers"]),
        ("/groups/0/consumers/1/seen_ms", json!(10), &[]),
        ("/groups/0/pending/0/consumer", json!("bob"), &["pending"]),
        ("/groups/0/pending/0/delivery_ms", json!(10), &["pending"]),
        ("/groups/0/pending/0/delivery_count", json!(2), &["pending"]),
    ] {
        let mut changed = stream.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        let [a, b] = [stream.clone(), changed].map(|it| [key("stream", it)]);
        assert_eq!(aspects(&a, &b, &Options::default()), expected, "{pointer}");
    }
}

#[test]
fn databases_are_mapped_and_none_may_be_merged_with_another() {
    let in_db = |db: usize| with(key("string", json!("v")), "db", db);
    let options = Options { db_map: DbMap::new(vec![(0, 3)]).unwrap(), ..Options::default() };
    assert!(aspects(&[in_db(0), in_db(1)], &[in_db(3), in_db(1), in_db(0)], &options).is_empty());
    assert_eq!(aspects(&[in_db(0)], &[in_db(0), in_db(4)], &options), ["missing", "extra"]);
    let refusal = verdict(&[in_db(0), in_db(3)], &[in_db(3)], &options).unwrap_err();
    assert!(refusal.to_string().contains("would both go to database 3"), "{refusal}");
}

#[test]
fn a_file_that_holds_a_key_twice_is_refused() {
    let line = key("string", json!("v"));
    let refusal = verdict(&[line.clone(), line.clone()], &[line], &Options::default()).unwrap_err();
    assert!(refusal.to_string().contains("key \"k\" in database 0 twice"), "{refusal}");
}
