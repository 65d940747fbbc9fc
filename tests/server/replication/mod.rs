//! Perdure following Perdure, or a primary that the test plays.

mod broken_links;
mod confirming;
mod following;
mod proxy;
mod refusing;

use crate::quick;
use crate::support::{Launch, Server, now_ms};
use crate::workload::{Deadlines, Workload};

/// A primary and a replica whose link is up.
fn pair(launch: Launch) -> (Server, Server) {
    let primary = launch.clone().start();
    let replica = launch.replica_of(primary.port()).start();
    replica.catch_up_with(&primary);
    primary.client().wait_for_info("connected_slaves", "1");
    (primary, replica)
}

fn replica_of(primary: &Server) -> Server {
    quick().replica_of(primary.port()).start()
}

/// Sends random commands of every family.
fn work(primary: &Server, seed: u64, templates: usize) {
    let mut client = primary.client();
    let commands = Workload::new(seed, Deadlines::Far).filling(templates, now_ms());
    commands.iter().for_each(|command| drop(client.call(&command.args)));
    client.ok("INCR rounds");
}

/// Logs this many megabytes, while the data stays small.
fn write_megabytes(primary: &Server, count: usize) {
    let (mut client, mut random) = (primary.client(), fastrand::Rng::with_seed(1));
    let mut value = vec![0; 1 << 18];
    random.fill(&mut value);
    for _ in 0..count * 4 {
        assert!(!client.call(&[b"SET", &b"ballast"[..], &value]).is_error());
        client.ok("INCR ballasts");
    }
}
