//! Tests against real Redis and Valkey. `tests/interop` installs them and runs these.

mod agreement;
mod applications;
mod converting;
mod differential;
mod moving;
mod payloads;
mod replication;
mod scripts;
mod sentinel;
#[path = "../support/mod.rs"]
mod support;
#[path = "../workload/mod.rs"]
mod workload;
