//! Entry points for the targets in `fuzz/`. Each must return for any input, without a panic.
//!
//! A fuzzer cannot guess checksums, so builds for it treat every checksum as zero.

use crate::config::{Config, Encodings, Family};
use crate::disk::{BLOCK_BYTES, Mapped};
use crate::engine::{Engine, NoHost, Plan, Replayer, Session};
use crate::interop::{
    AofReader, CommandWriter, Decoder, Dialect, Event, Manifest, RdbReader, dump,
};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::log::Segment;
use crate::resp::{Limits, Parser, Reply, encode, glob, translate_inline, words};
use crate::snapshot::Snapshot;
use crate::value::ValueRef;

/// Requests must read the same whole as in two pieces, and encode back to the bytes they came in.
pub fn resp(data: &[u8]) {
    let whole = Parser::default().parse(data, Limits::NONE, usize::MAX);
    for request in
        whole.iter().flat_map(|batch| batch.iter()).filter(|request| !request.args.is_empty())
    {
        let mut encoded = Vec::new();
        encode::command(&mut encoded, request.args);
        assert_eq!(encoded, request.bytes);
    }
    let mut parser = Parser::default();
    if parser
        .parse(&data[..data.len() / 2], Limits::NONE, usize::MAX)
        .is_ok_and(|batch| batch.is_empty())
    {
        let resumed = parser.parse(data, Limits::NONE, usize::MAX);
        assert_eq!(resumed.map(|batch| batch.byte_len()), whole.map(|batch| batch.byte_len()));
    }
    let mut arrays = Vec::new();
    if translate_inline(data, &mut arrays).is_ok() {
        assert_eq!(
            Parser::default()
                .parse(&arrays, Limits::NONE, usize::MAX)
                .map(|batch| batch.byte_len()),
            Ok(arrays.len())
        );
    }
}

/// One line of settings, and the patterns that ask for them.
pub fn config(data: &[u8]) {
    let Ok(words) = words::split(data) else { return };
    let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
    if let Ok(config) = Config::default().with_changes(&words) {
        config.matching(&[b"*"]);
    }
    if let [pattern, text] = words[..] {
        glob::matches(pattern, text);
    }
}

/// The first 128 bytes stand for the header's block.
pub fn log(data: &[u8]) {
    let Some((header, frames)) = data.split_at_checked(128) else { return };
    let mut file = header.to_vec();
    file.resize(BLOCK_BYTES, 0);
    file.extend(frames);
    file.resize(file.len().max(2 * BLOCK_BYTES), 0);
    let Ok(segment) = Segment::open(Mapped::from_bytes(file)) else { return };
    let mut frames = segment.frames(segment.header.previous);
    let mut replayer = Replayer::new(Keyspace::new(16, KeyHasher::new(0)), &Config::default());
    let _ = frames.by_ref().try_for_each(|frame| replayer.apply_frame(&frame, 0));
    let _ = frames.torn_tail();
}

pub fn snapshot(data: &[u8]) {
    if let Ok(snapshot) = Snapshot::open(Mapped::from_bytes(data.to_vec()))
        && snapshot.databases() <= 16
    {
        let _ = snapshot.load(16, &0.into());
    }
}

/// Every value that loads must come back from its own payload.
pub fn rdb(data: &[u8]) {
    let Ok(mut reader) = RdbReader::new(data, &Encodings::default()) else { return };
    while let Ok(Some(event)) = reader.next_event() {
        if let Event::Key(record) = event {
            assert_dumps(record.value);
        }
    }
}

/// The data is a payload up to its checksum.
pub fn dump(data: &[u8]) {
    let payload = [data, &[0; 8]].concat();
    let _ = dump::read_functions(&payload);
    if let Ok(value) = dump::read(&payload, &mut Decoder::new(&Encodings::default())) {
        assert_dumps(value);
    }
}

fn assert_dumps(value: ValueRef<'_>) {
    let mut payload = Vec::new();
    dump::write(&mut payload, value, Family::Redis);
    assert_eq!(dump::read(&payload, &mut Decoder::new(&Encodings::default())).err(), None);
    CommandWriter::new(Dialect::Redis8).write(b"key", None, value, |_| Ok(())).unwrap();
}

/// The data is taken as an append-only file, and as a manifest.
pub fn aof(data: &[u8]) {
    let _ = Manifest::parse(data);
    let Ok(mut reader) = AofReader::new(data, &Encodings::default()) else { return };
    while let Ok(Some(unit)) = reader.next_unit() {
        assert_eq!(unit.commands().byte_len(), unit.bytes.len());
    }
}

pub fn jsonl(data: &[u8]) {
    let mut sink = |_: crate::transfer::Item| Ok(());
    let _ = crate::transfer::jsonl::read(data, "".as_ref(), &mut sink, Some(&mut Vec::new()));
}

/// What is encoded must decode again.
pub fn lua_json(data: &[u8]) {
    assert_script_holds(
        "local ok, text = pcall(function() return cjson.encode(cjson.decode(ARGV[1])) end)
        if ok then cjson.decode(text) end",
        data,
    );
}

pub fn lua_msgpack(data: &[u8]) {
    assert_script_holds(
        "local ok, offset, value = pcall(cmsgpack.unpack_one, ARGV[1])
        pcall(cmsgpack.unpack, ARGV[1])
        if ok then pcall(cmsgpack.unpack, cmsgpack.pack(value, offset)) end",
        data,
    );
}

/// The first line is a format, and the rest a record.
pub fn lua_struct(data: &[u8]) {
    assert_script_holds(
        "local format, record = ARGV[1]:match('([^\\n]*)\\n?(.*)')
        pcall(struct.size, format)
        pcall(function() struct.pack(format, struct.unpack(format, record)) end)",
        data,
    );
}

fn assert_script_holds(script: &str, data: &[u8]) {
    let (mut request, mut reply) = (Vec::new(), Reply::default());
    encode::command(&mut request, &[b"EVAL", script.as_bytes(), b"0", data]);
    let batch = Parser::default().parse(&request, Limits::NONE, 1).unwrap();
    let mut engine = Engine::new(Keyspace::new(1, KeyHasher::new(0)), Config::default());
    engine.run(&Plan::new(&batch), &mut Session::new(1, true), &mut reply, &NoHost);
    assert_eq!(reply.bytes.escape_ascii().to_string(), "$-1\\r\\n");
}
