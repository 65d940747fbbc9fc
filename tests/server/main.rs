//! Tests of the real binary, through its socket, its signals and its folder.

mod acl;
mod backing_up;
mod blocking;
mod checking;
mod clients;
mod cluster;
mod connections;
mod converting;
mod crashes;
mod expiry;
mod functions;
mod golden;
mod importing;
mod inspecting;
mod lifecycle;
mod limits;
mod linearizability;
mod memory_limit;
mod messages;
mod migrating;
mod migration;
mod mistakes;
mod operating;
mod project;
mod protocol;
mod recipes;
mod replication;
mod restoring;
mod runbook;
mod safeguards;
mod saving;
mod scanning;
mod scripts;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod transactions;
mod verifying;
#[path = "../workload/mod.rs"]
mod workload;

use support::{Client, Launch, Server};

/// A server for tests that are not about the disk.
fn quick() -> Launch {
    Launch::perdure().set("appendonly", "yes").set("appendfsync", "no").set("save", "")
}

/// The server ends when the first of the two is dropped.
fn connected() -> (Server, Client) {
    let server = quick().start();
    let client = server.client();
    (server, client)
}

/// Runs a command for each number, none of which may fail.
#[track_caller]
fn for_each(
    client: &mut Client,
    numbers: std::ops::Range<usize>,
    command: impl Fn(usize) -> String,
) {
    let commands: Vec<_> = numbers.map(command).collect();
    for batch in commands.chunks(1000) {
        let replies = client.pipeline(batch);
        assert_eq!(replies.iter().find(|reply| reply.is_error()), None);
    }
}
