//! Tests against real Redis and Valkey. `tests/interop` installs them and runs these.

mod agreement;
mod converting;
mod differential;
mod moving;
mod payloads;
mod replication;
mod sentinel;
#[path = "../support/mod.rs"]
mod support;
#[path = "../workload/mod.rs"]
mod workload;
