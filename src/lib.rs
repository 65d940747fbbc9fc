//! Perdure: a Redis-compatible server that never loses an acknowledged write.
//!
//! `docs/architecture.md` explains the modules and the direction of their imports.

mod config;
mod engine;
mod keyspace;
mod resp;
mod value;
