//! Perdure is a Redis-compatible server that never loses an acknowledged write. This library runs it
//! inside your program, and reads its files and Redis's.
//!
//! | To | Use |
//! |---|---|
//! | Open a data folder | [`Store`] |
//! | Run Redis's commands on it, durably | [`Connection`] |
//! | Read the keys of a snapshot, an RDB or an AOF | [`read_keys`] |
//!
//! For contributors, `docs/architecture.md` explains the modules and the direction of their imports.

#![deny(missing_docs)]

mod api;
mod backup;
pub mod cli;
mod config;
mod disk;
mod engine;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod interop;
mod keyspace;
mod log;
mod migrate;
mod report;
mod repository;
mod resp;
mod server;
mod snapshot;
mod store;
mod transfer;
mod value;

pub use api::{Connection, Error, Field, Key, Reply, Store, StreamEntry, Value, read_keys};
