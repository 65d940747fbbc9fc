//! A primary and one replica of the same kind, both with `appendfsync always`.

use std::time::Instant;

use crate::load::{Traffic, fill};
use crate::report::Figure;
use crate::report::Target::Lead;
use crate::report::Unit::Seconds;
use crate::support::{Launch, Server};
use crate::throughput::{self, PIPELINE, WINDOW};
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const FULL_SYNC: Figure = Figure::new("full-sync", "Full sync of 5M keys", Seconds, Lead(3.0));
const CATCH_UP: Figure =
    Figure::new("catch-up", "A killed replica catches up on 100k writes", Seconds, Lead(5.0));
const SET: Figure = throughput::rate("replicated-set", "SET, pipeline 16, with a replica", 2.0);

pub const SYNCS: Scenario = Scenario::new(&[FULL_SYNC, CATCH_UP], syncs);
pub const WRITES: Scenario = Scenario::new(&[SET], writes);

fn launch(trial: &Trial) -> Launch {
    trial.launch(Some("always")).set("repl-diskless-sync-delay", "0")
}

fn syncs(trial: &mut Trial) {
    let (primary, mut replica) = (launch(trial).start(), launch(trial).start());
    fill(&primary, data::STRING, trial.scaled(5_000_000));
    machine::flush_disks();
    let start = Instant::now();
    replica.follow(primary.port());
    trial.record(&FULL_SYNC, seconds_until_equal(&replica, &primary, start), "");
    if !trial.wants(&CATCH_UP) {
        return;
    }
    // The peers rewrite their AOF after a full sync.
    replica.client().wait_for_saves();
    replica.kill();
    fill(&primary, "SET miss:{id} {record}", trial.scaled(100_000));
    replica.set("replicaof", &format!("127.0.0.1 {}", primary.port()));
    machine::flush_disks();
    let start = Instant::now();
    replica.start();
    let seconds = seconds_until_equal(&replica, &primary, start);
    let detail = if primary.syncs().0 > 1 { "by a full sync" } else { "by a partial sync" };
    trial.record(&CATCH_UP, seconds, detail);
}

fn seconds_until_equal(replica: &Server, primary: &Server, start: Instant) -> f64 {
    replica.catch_up_with(primary);
    assert_eq!(replica.client().ok("DBSIZE"), primary.client().ok("DBSIZE"), "keys are missing");
    start.elapsed().as_secs_f64()
}

fn writes(trial: &mut Trial) {
    let keys = trial.scaled(2_000_000);
    // Were the peers to drop a replica that lags, they would be measured without one.
    let unlimited = launch(trial).set("client-output-buffer-limit", "replica 0 0 0");
    machine::on_separate_cores(unlimited, |primary| {
        // It shares the load generator's core.
        let replica = launch(trial).replica_of(primary.port()).start();
        replica.catch_up_with(primary);
        fill(primary, data::STRING, keys);
        replica.catch_up_with(primary);
        let traffic = Traffic::random(&[data::STRING], keys, PIPELINE);
        throughput::measure(trial, primary, &SET, WINDOW, &[traffic]);
        let lag_seconds = seconds_until_equal(&replica, primary, Instant::now());
        println!("  its replica caught up {} after the last write", Seconds.show(lag_seconds));
        assert_eq!(primary.syncs(), (1, 0), "the replica lost its link");
    });
}
