//! Damaged and crafted input gets an error, and costs no more than its size justifies.

use serde_json::Value as Json;

use super::expected::{bytes, describe};
use super::{fixture, load};
use crate::config::{Encodings, Family};
use crate::interop::dump::{self, PayloadError};
use crate::interop::encode::Output;
use crate::interop::{Cause, Decoder, Event, RdbReader};
use crate::value::Malformed;

fn restored(body: &[u8]) -> Result<Json, PayloadError> {
    let mut payload = body.to_vec();
    dump::seal(&mut payload, 0, 14);
    dump::read(&payload, &mut Decoder::new(&Encodings::default())).map(describe)
}

fn mutated(bytes: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = bytes[at].wrapping_add_signed(rng.i8(-2..3)),
            2 => bytes[at] = [0, 0x7f, 0x80, 0x81, 0xc3, 0xfe, 0xff][rng.usize(..7)],
            _ => drop(bytes.splice(at..=at, [0x81].into_iter().chain([0xff; 8]))),
        }
    }
    bytes
}

#[test]
fn a_mutated_payload_is_refused_or_gives_a_value_that_can_be_dumped_again() {
    let (mut rng, mut decoder) = (fastrand::Rng::with_seed(1), Decoder::new(&Encodings::default()));
    let (mut accepted, mut refused) = (0, 0);
    for line in fixture("redis-8.8.0/payloads.jsonl").trim_ascii().split(|&byte| byte == b'\n') {
        let payload = bytes(&serde_json::from_slice::<Json>(line).unwrap()["payload"]);
        for _ in 0..if payload[0] == 0 || payload.len() > 600 { 5 } else { 150 } {
            let (mut changed, mut again) =
                (mutated(&payload[..payload.len() - 10], &mut rng), vec![]);
            dump::seal(&mut changed, 0, 14);
            let Ok(value) = dump::read(&changed, &mut decoder) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            dump::write(&mut again, value, Family::Redis);
            let first = describe(value);
            assert_eq!(dump::read(&again, &mut decoder).map(describe), Ok(first), "{changed:?}");
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} accepted, {refused} refused");
}

#[test]
fn a_changed_or_shortened_file_never_loads() {
    let mut rng = fastrand::Rng::with_seed(2);
    for name in ["redis-6.2.6/dump.rdb", "valkey-9.1.0/dump.rdb", "redis-8.8.0/exotic.rdb"] {
        let rdb = fixture(name);
        for _ in 0..25 {
            let changed = mutated(&rdb, &mut rng);
            assert!(changed == rdb || load(&*changed).is_err(), "{name}");
            let error = load(&rdb[..rng.usize(..rdb.len())]).err().unwrap();
            assert!(matches!(error.cause, Cause::Truncated), "{name}: {error}");
        }
    }
}

#[test]
fn an_announced_size_reserves_nothing() {
    let (huge, four_gb) = (b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff", b"\x80\xff\xff\xff\xff");
    let compressed = [&b"\xc3\x02"[..], four_gb, b"\x00a"].concat();
    for byte in 0..=u8::MAX {
        for size in [&huge[..], four_gb, &compressed] {
            assert!(restored(&[&[byte], size].concat()).is_err(), "{byte}");
            assert!(
                load(&*[&b"REDIS0014"[..], &[byte], b"\x01k", size].concat()).is_err(),
                "{byte}"
            );
        }
    }
}

#[test]
fn a_stream_cannot_multiply_one_huge_field_name() {
    let mut listpack = vec![0; 6];
    listpack.extend(b"\xc3\xe8\x02\x00\x01\x01\x01\xf0\x60\xea\x00\x00");
    listpack.extend([b'n'; 60_000].iter().chain(b"\x03\xd4\xe5\x00\x01"));
    for [high, low] in (0..1000u16).map(u16::to_be_bytes) {
        listpack.extend([2, 1, 0, 1, 0xc0 | high, low, 2, 0, 1, 4, 1]);
    }
    listpack.push(0xff);
    let size = (listpack.len() as u32).to_le_bytes();
    listpack.splice(..6, size.into_iter().chain([0xff; 2]));
    let mut body = vec![15, 1];
    [&[1; 16][..], &listpack].iter().for_each(|string| body.string(string).unwrap());
    assert_eq!(restored(&body), Err(Malformed("a stream repeats huge field names").into()));
}

#[test]
fn a_value_that_no_server_could_hold_is_refused() {
    let cases: [(&[u8], &str); 5] = [
        (b"\x02\x02\x01a\x01a", "a set holds a member twice"),
        (b"\x02\x02\x011\xc0\x01", "a set holds a member twice"),
        (b"\x04\x02\x01f\x01v\x01f\x01w", "a hash holds a field twice"),
        (b"\x03\x01\x01m\xfd", "a score is not a number"),
        (b"\x01\x00", "the collection is empty"),
    ];
    for (body, complaint) in cases {
        assert_eq!(restored(body), Err(Malformed(complaint).into()));
    }
}

#[test]
fn a_bad_value_is_named_with_its_offset_and_the_reader_goes_on() {
    let rdb = b"REDIS0004\x02\x03bad\x02\x01a\x01a\x02\x05empty\x00\x00\x04good\x01v\xff";
    let mut reader = RdbReader::new(&rdb[..], &Encodings::default()).unwrap();
    let error = reader.next_event().err().unwrap().to_string();
    assert_eq!(error, "at byte 9, in the key \"bad\": a set holds a member twice");
    assert!(matches!(reader.next_event(), Ok(Some(Event::Key(record))) if record.key == b"good"));
    assert!(reader.next_event().unwrap().is_none());
}

#[test]
fn an_unknown_version_is_refused() {
    for header in ["REDIS0015", "REDIS0080", "VALKEY011", "REDIS0000", "REDIS+009"] {
        let error = load(header.as_bytes()).err().unwrap();
        assert!(matches!(error.cause, Cause::Version(_)), "{header}: {error}");
    }
}
