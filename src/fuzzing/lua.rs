//! Scripts, and the libraries that they are given.

use super::values::{Client, Reply, empty_keyspace};
use crate::engine::{Engine, Host, Session};

/// Kills any script that is busy.
struct Impatient;

/// The data is a script or a library, which may not write so that it can be killed. Whatever it
/// does, the next script must run as ever.
pub fn lua(data: &[u8]) {
    let mut client = Client::new(empty_keyspace());
    let config = &mut client.engine.config;
    (config.busy_reply_threshold_ms, config.lua_memory_limit) = (5, 1 << 20);
    config.proto_max_bulk_len = 1 << 20;
    client.call(&["HSET", "h", "a", "1"]);
    client.call_with(&Impatient, &[b"EVAL_RO", data, b"1", b"h", b"a"]);
    if data.starts_with(b"#!lua name") {
        client.call(&[b"FUNCTION", &b"LOAD"[..], data]);
        client.call(&["FUNCTION", "LIST"]);
        client.call_with(&Impatient, &["FCALL_RO", "f", "1", "h"]);
    }
    let next = "return redis.call('hget', KEYS[1], string.lower(ARGV[1]))";
    assert_eq!(client.call(&["EVAL", next, "1", "h", "A"]), Reply::bulk("1"));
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
        pcall(struct.pack, format, 1, -2^63, record, 0/0, 2^64, record)
        pcall(function() struct.pack(format, struct.unpack(format, record)) end)",
        data,
    );
}

fn assert_script_holds(script: &str, data: &[u8]) {
    thread_local! {
        /// Making an interpreter would take most of the time.
        static CLIENT: std::cell::RefCell<Client> = Client::new(empty_keyspace()).into();
    }
    CLIENT.with_borrow_mut(|client| {
        client.engine.config.lua_memory_limit = 64 << 20;
        assert_eq!(client.call(&[b"EVAL", script.as_bytes(), b"0", data]), Reply::NullBulk);
    });
}

impl Host for Impatient {
    fn serve_beside_script(&self, engine: &mut Engine, _: bool) {
        let (session, reply) = (&mut Session::new(2, true), &mut Default::default());
        let mut kills = Vec::new();
        for family in ["SCRIPT", "FUNCTION"] {
            crate::resp::encode::command(&mut kills, &[family, "KILL"]);
        }
        engine.run_beside_script(&kills, session, reply, self);
    }
}
