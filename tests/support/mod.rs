//! What the black-box tests and the benchmark share: real server processes, a client, and a dump of
//! a server's content. Nothing here uses the crate under test, so its bugs cannot hide themselves.

#![allow(dead_code, unused_imports, reason = "each binary that includes this uses a part of it")]

pub mod backups;
pub mod certificates;
mod client;
mod content;
pub mod migration;
pub mod moments;
mod ports;
pub mod replicas;
mod reply;
pub mod repository;
pub mod runbook;
pub mod s3;
mod server;
pub mod tool;
pub mod verifying;
mod wire;

use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

pub use client::{Client, encode};
pub use content::Content;
pub use ports::{listen, spare_port};
pub use reply::{Reply, quote};
pub use server::{Launch, Program, Server, send_signal};
pub use wire::Wire;

/// How long anything may take before it counts as hung. Generous, for loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `condition` holds, and panics naming `what` if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Repeats `attempt` until it gives a value, as for a setup that a stall can make miss its moment.
#[track_caller]
pub fn retry_until<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut outcome = None;
    wait_until(what, || {
        outcome = attempt();
        outcome.is_some()
    });
    outcome.expect("the wait has ended")
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("the clock is past 1970").as_millis() as u64
}

/// The value of an environment variable, which must parse if it is set.
pub fn from_env<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name}={text} is not a valid value")))
}

/// A generator with a new seed, or with `PERDURE_SEED`. A test that fails shows which.
pub fn seeded() -> fastrand::Rng {
    let seed = from_env("PERDURE_SEED").unwrap_or_else(|| fastrand::u64(..));
    println!("PERDURE_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
