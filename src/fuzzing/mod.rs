//! The targets that `fuzz/run` feeds. Each must return for any input: without a panic, soon, and
//! having asked for little memory. None touches a file or a socket.
//!
//! A fuzzer cannot guess checksums, so builds for it treat every checksum of ours as zero.

#![allow(clippy::duplicate_mod, reason = "the store's tests include the same test support")]

mod commands;
mod foreign;
mod lua;
mod mutation;
mod own;
mod seeds;
mod text;
mod values;
#[path = "../../tests/workload/mod.rs"]
mod workload;

use std::sync::LazyLock;

pub use mutation::mutate_commands;
pub use seeds::dictionary;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($module:ident::$name:ident),*) => {
        &[$(Target { name: stringify!($name), run: $module::$name, seeds: seeds::$name }),*]
    };
}

/// Each is a function, with one of the same name in `seeds`.
pub const TARGETS: &[Target] = targets![
    commands::commands,
    commands::hll,
    foreign::aof,
    foreign::dump,
    foreign::jsonl,
    foreign::listpack,
    foreign::manifest,
    foreign::rdb,
    lua::lua,
    lua::lua_json,
    lua::lua_msgpack,
    lua::lua_struct,
    own::log,
    own::repository,
    own::snapshot,
    own::stored,
    text::acl,
    text::config,
    text::glob,
    text::numbers,
    text::replication,
    text::reply,
    text::resp
];
