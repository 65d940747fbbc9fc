//! Tests against real Redis and Valkey. `tests/interop` installs them and runs these.

mod agreement;
mod applications;
mod backing_up;
mod commands;
mod converting;
mod differential;
mod migration;
mod moving;
mod notifications;
mod payloads;
mod replication;
mod restoring;
mod scripts;
mod security;
mod sentinel;
mod sharding;
#[path = "../support/mod.rs"]
mod support;
mod verifying;
mod wide;
#[path = "../workload/mod.rs"]
mod workload;
