//! What is written reads back the same. The tests against peers show that real servers agree.

use super::expected::{describe, without};
use super::{Loaded, fixture, load};
use crate::config::{Config, Encodings, Family};
use crate::engine::Replayer;
use crate::interop::{CommandWriter, Decoder, Dialect, Needs, RdbWriter, WriteError, dump};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::value::hash::{Expiry, Hash};
use crate::value::stream::{Group, Id, Pending, Stream};
use crate::value::string::Str;
use crate::value::{Value, ValueRef};

/// Redis 8.8's keys, and some that are larger or stranger.
fn samples() -> Loaded {
    let mut loaded = load(&*fixture("redis-8.8.0/dump.rdb")).unwrap();
    let encodings = Encodings::default();
    let mut hash = Hash::default();
    for number in 0..3000u64 {
        let expiry = Expiry::Set(number.is_multiple_of(7).then_some((1 << 42) + number));
        hash.set(number.to_string().as_bytes(), &[b'v'; 100], expiry, &encodings);
    }
    // Two of its pending entries are gone: one was trimmed, and one deleted.
    let mut stream = Stream::default();
    let (paged, id) = (stream.or_create(), |ms| Id { ms, seq: 0 });
    let mut group = Group::new(id(5), Some(5));
    let owner = Some(group.see_consumer(b"reader", 7).owner);
    for ms in 2..=5 {
        paged.entries.append(id(ms), &[b"field", b"value"], &encodings);
        group.pending.put(Pending { id: id(ms - 1), owner, delivered_ms: 7, deliveries: ms });
    }
    paged.entries.added += 1;
    paged.entries.delete(id(3));
    paged.groups.insert(b"group", group);
    let string = Str::from(&*(0..400_000u32).map(|it| (it % 251) as u8).collect::<Vec<_>>());
    for (number, value) in (0..).zip([Value::from(hash), stream.into(), string.into()]) {
        loaded.keys.insert((3, vec![number]), (None, value));
    }
    loaded
}

fn payload(value: ValueRef<'_>, family: Family) -> Vec<u8> {
    let mut payload = Vec::new();
    dump::write(&mut payload, value, family);
    payload
}

fn type_and_version(payload: &[u8]) -> (u8, u8) {
    (payload[0], payload[payload.len() - 10])
}

#[test]
fn a_payload_loses_nothing_and_has_the_lowest_version_that_holds_its_value() {
    let mut decoder = Decoder::new(&Encodings::default());
    for (family, timed_hash) in [(Family::Redis, (24, 12)), (Family::Valkey, (22, 80))] {
        let mut forms = std::collections::BTreeSet::new();
        for (_, value) in samples().keys.values() {
            let payload = payload(value.as_ref(), family);
            assert_eq!(
                describe(dump::read(&payload, &mut decoder).unwrap()),
                describe(value.as_ref())
            );
            forms.insert(type_and_version(&payload));
        }
        let plain = [0, 1, 2, 4, 5, 15].map(|byte| (byte, 9));
        let later = [(19, 10), (21, 11), timed_hash, (26, 13), (27, 14)];
        assert_eq!(forms, plain.into_iter().chain(later).collect());
    }
    let as_redis_6_2_gives_it = b"\x00\x01v\x09\x00\x41\xfa\x9f\x7e\x4d\xbe\xe9\x7f";
    assert_eq!(
        payload(Value::from(Str::from(&b"v"[..])).as_ref(), Family::Redis),
        as_redis_6_2_gives_it
    );
}

#[test]
fn a_file_holds_every_value_that_its_dialect_can_and_refuses_the_rest() {
    let samples = samples();
    for dialect in Dialect::ALL {
        let mut writer = RdbWriter::new(Vec::new(), dialect).unwrap();
        assert_eq!(writer.function(b"code").is_ok(), dialect != Dialect::Redis62);
        let mut written = Vec::new();
        for (name @ (db, key), (deadline_ms, value)) in &samples.keys {
            match writer.key(*db, key, *deadline_ms, value.as_ref()) {
                Ok(()) => written.push(name),
                Err(error) => assert!(matches!(error, WriteError::Unfit(_))),
            }
        }
        assert_eq!(written.len() == samples.keys.len(), dialect == Dialect::Redis8, "{dialect}");
        let loaded = load(&*writer.finish().unwrap()).unwrap();
        assert!(loaded.keys.keys().eq(written));
        for (name, (deadline_ms, value)) in &loaded.keys {
            let (expected_ms, expected) = &samples.keys[name];
            let dropped: &[_] = match dialect.drops(Needs::of(expected.as_ref())) {
                Some(_) => {
                    &["idmp", "active_ms", "entries_read", "entries_added", "max_deleted_id"]
                }
                None => &[],
            };
            let kept = |value: &Value| without(describe(value.as_ref()), dropped);
            assert_eq!((deadline_ms, kept(value)), (expected_ms, kept(expected)), "{dialect}");
        }
    }
}

#[test]
fn commands_rebuild_every_value_in_bounded_pieces() {
    let mut writer = CommandWriter::new(Dialect::Redis8);
    for ((_, key), (deadline_ms, value)) in &samples().keys {
        let mut replayer = Replayer::new(Keyspace::new(1, KeyHasher::new(0)), &Config::default());
        let apply = |command: &[u8]| {
            assert!(command.len() < 70_000);
            replayer.apply(command, 0, 0, 1 << 41).map_err(std::io::Error::other)
        };
        writer.write(key, *deadline_ms, value.as_ref(), apply).unwrap();
        let keyspace = replayer.into_keyspace();
        let entry = keyspace.lookup(key).unwrap();
        let afresh = ["seen_ms", "active_ms", "iids_added", "iids_duplicates"];
        let kept = |value| without(describe(value), &afresh);
        assert_eq!(
            (entry.deadline_ms(), kept(entry.value())),
            (*deadline_ms, kept(value.as_ref()))
        );
    }
}

#[test]
fn an_element_of_a_disputed_size_is_read_either_way_and_written_for_its_reader() {
    for file in ["backlen-redis-7.2.11.rdb", "redis-8.8.0/backlen.rdb"] {
        let (_, (_, value)) = load(&*fixture(file)).unwrap().keys.pop_first().unwrap();
        let has = |payload: &[u8], end: &[u8]| memchr::memmem::find(payload, end).is_some();
        let (new, mut old) = (payload(value.as_ref(), Family::Redis), Vec::new());
        dump::write_for(&mut old, value.as_ref(), Dialect::Redis72).unwrap();
        assert!(has(&new, b"\x7f\xff") && has(&old, b"\x00\xff\xff"));
        assert_eq!((type_and_version(&new).1, new.len() + 1), (14, old.len()));
    }
}

#[test]
fn function_payloads_read_back() {
    let (libraries, mut payload) = ([&b"first"[..], b"second"], Vec::new());
    dump::write_functions(&mut payload, libraries);
    assert_eq!(dump::read_functions(&payload).unwrap(), libraries);
    assert!(dump::read_functions(&payload[1..]).is_err());
}

#[test]
fn what_only_a_file_can_hold_is_written_as_servers_take_it() {
    let (encodings, id) = (Encodings::default(), Id { ms: 1, seq: 0 });
    let hash_with = |deadlines_ms: [u64; 2]| {
        let mut hash = Hash::default();
        for (field, deadline_ms) in [b"a", b"b"].into_iter().zip(deadlines_ms) {
            hash.set(field, b"v", Expiry::Set(Some(deadline_ms)), &encodings);
        }
        Value::from(hash)
    };
    let written = |value: Value| {
        let (mut payload, mut commands) = (Vec::new(), Vec::new());
        dump::write(&mut payload, value.as_ref(), Family::Redis);
        let emit = |command: &[u8]| std::io::Write::write_all(&mut commands, command);
        CommandWriter::new(Dialect::Redis8).write(b"k", None, value.as_ref(), emit).unwrap();
        (payload, commands)
    };
    assert_eq!(written(hash_with([0, 1 << 60])), written(hash_with([1, (1 << 46) - 1])));

    let (mut stream, mut group) = (Stream::default(), Group::new(id, None));
    let paged = stream.or_create();
    paged.entries.append(id, &[b"field", b"value"], &encodings);
    group.pending.put(Pending { id, owner: None, delivered_ms: 5, deliveries: 1 });
    assert_eq!(group.pending.get(id).unwrap().delivered_ms, 0, "a released entry has no time");
    for (producer, message, id) in [("p", "a", Id::MIN), ("p", "", id), ("", "b", id)] {
        paged.idempotency.restore(producer.as_bytes(), message.as_bytes(), id, 0);
    }
    let mut replayer = Replayer::new(Keyspace::new(1, KeyHasher::new(0)), &Config::default());
    replayer.apply(&written(stream.into()).1, 0, 0, 0).unwrap();
}
