//! Values in the JSON that `tests/fixtures/README.md` describes.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::interop::encode::typed;
use crate::value::hash::PagedHash;
use crate::value::list::PagedList;
use crate::value::set::PagedSet;
use crate::value::sorted_set::PagedSortedSet;
use crate::value::stream::{End, Group, Id, PagedStream};
use crate::value::string::PagedString;
use crate::value::{Kind, ValueRef};

pub fn bytes(text: &Json) -> Vec<u8> {
    BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()
}

pub fn describe(value: ValueRef<'_>) -> Json {
    describe_with(value, &|bytes| BASE64_STANDARD.encode(bytes))
}

pub fn describe_with(value: ValueRef<'_>, text: &dyn Fn(&[u8]) -> String) -> Json {
    match value.kind() {
        Kind::String => text(&typed::<PagedString>(value).to_bytes()).into(),
        Kind::List => typed::<PagedList>(value).iter().map(text).collect(),
        Kind::Set => {
            let mut members: Vec<_> = typed::<PagedSet>(value).iter().collect();
            members.sort_by_key(|member| member.to_vec());
            members.iter().map(|member| text(member)).collect()
        }
        Kind::SortedSet => {
            let elements = typed::<PagedSortedSet>(value).iter();
            elements.map(|(member, score)| json!([text(member), score.to_string()])).collect()
        }
        Kind::Hash => {
            let mut entries: Vec<_> = typed::<PagedHash>(value).at(0).iter().collect();
            entries.sort_by_key(|entry| entry.field);
            entries
                .iter()
                .map(|it| json!([text(it.field), text(it.value), it.deadline_ms]))
                .collect()
        }
        Kind::Stream => stream(typed::<PagedStream>(value).existing().unwrap(), text),
    }
}

fn id(id: Id) -> String {
    format!("{}-{}", id.ms, id.seq)
}

fn stream(stream: &PagedStream, text: &dyn Fn(&[u8]) -> String) -> Json {
    let PagedStream { entries, groups, idempotency } = stream;
    let listed = entries.range(Id::MIN, Id::MAX, End::Front).map(|entry| {
        json!([id(entry.id), entry.fields().flat_map(<[_; 2]>::from).map(text).collect::<Json>()])
    });
    let (retention, (producers, messages)) = (idempotency.retention(), idempotency.tracked(0));
    json!({
        "length": entries.len(), "entries_added": entries.added, "last_id": id(entries.last_id),
        "first_id": id(entries.first_id()), "max_deleted_id": id(entries.max_deleted_id),
        "entries": listed.collect::<Json>(),
        "groups": groups.iter().map(|(name, it)| group(name, it, text)).collect::<Json>(),
        "idmp": {
            "duration": retention.seconds, "maxsize": retention.messages,
            "pids_tracked": producers, "iids_tracked": messages,
            "iids_added": idempotency.recorded, "iids_duplicates": idempotency.duplicates,
        },
    })
}

fn group(name: &[u8], group: &Group, text: &dyn Fn(&[u8]) -> String) -> Json {
    let pending = group.pending.from(Id::MIN).map(|it| {
        let consumer = it.owner.map(|_| text(group.name_of(it.owner)));
        json!({
            "id": id(it.id), "consumer": consumer,
            "delivery_ms": it.delivered_ms, "delivery_count": it.deliveries,
        })
    });
    let consumers = group.consumers().map(|(name, it)| {
        let owned: Json = group.pending.owned_from(it.owner, Id::MIN).map(|it| id(it.id)).collect();
        json!({"name": text(name), "seen_ms": it.seen_ms, "active_ms": it.active_ms, "pending": owned})
    });
    json!({
        "name": text(name), "last_id": id(group.last_delivered_id),
        "entries_read": group.entries_read,
        "pending": pending.collect::<Json>(), "consumers": consumers.collect::<Json>(),
    })
}

/// Whether `actual` has all that `expected` says. A null there is something that the writer of the
/// fixture did not know.
pub fn agrees(actual: &Json, expected: &Json) -> bool {
    match (actual, expected) {
        (Json::Object(_), Json::Object(fields)) => fields.iter().all(|(name, expected)| {
            let is_unknown = expected.is_null() && name != "consumer";
            let is_never = name == "active_ms" && *expected == -1 && actual[name].is_null();
            is_unknown || is_never || agrees(&actual[name], expected)
        }),
        (Json::Array(actual), Json::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| agrees(a, b))
        }
        _ => actual == expected,
    }
}

/// Checks a value against its line of an `expected.jsonl`.
#[track_caller]
pub fn assert_expected(value: ValueRef<'_>, line: &Json) {
    let mut expected = line["value"].clone();
    if line["type"] == "zset" {
        for element in expected.as_array_mut().unwrap() {
            let score: f64 = element[1].as_str().unwrap().parse().unwrap();
            element[1] = (score + 0.0).to_string().into();
        }
    }
    let (key, actual) = (bytes(&line["key"]), describe(value));
    assert_eq!(value.kind().name(), line["type"], "{}", key.escape_ascii());
    assert!(agrees(&actual, &expected), "{}:\n{actual}\n{expected}", key.escape_ascii());
}

/// `json` without the fields of these names, at any depth.
pub fn without(mut json: Json, names: &[&str]) -> Json {
    let clean = |part: &mut Json| *part = without(part.take(), names);
    match &mut json {
        Json::Array(items) => items.iter_mut().for_each(clean),
        Json::Object(fields) => {
            fields.retain(|name, _| !names.contains(&name.as_str()));
            fields.values_mut().for_each(clean);
        }
        _ => {}
    }
    json
}
