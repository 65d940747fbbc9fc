//! Perdure: a Redis-compatible server that never loses an acknowledged write.
//!
//! `docs/architecture.md` explains the modules and the direction of their imports.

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
