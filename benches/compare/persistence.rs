//! Saving, restarting and replaying, with every core open to the server.

use std::time::{Duration, Instant, SystemTime};

use crate::load::{self, Traffic, fill};
use crate::report::Figure;
use crate::report::Target::{AtMost, Lead};
use crate::report::Unit::{Bytes, PerSecond, Percent, Seconds};
use crate::support::Server;
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const REPLAY: Figure = Figure::new("replay", "Replay of 10M logged writes", Seconds, Lead(5.0));
const SAVE: Figure = Figure::new("save-time", "Save of 10M keys: time", Seconds, Lead(4.0));
const SIZE: Figure = Figure::new("save-size", "Save of 10M keys: file size", Bytes, Lead(1.7));
const RESTART: Figure = Figure::new("restart", "Restart from that snapshot", Seconds, Lead(10.0));
const BUSY_MEMORY: Figure =
    Figure::new("busy-save-extra", "Save under 100k writes/s: extra memory", Percent, AtMost(3.0));
const BUSY_LATENCY: Figure =
    Figure::new("busy-save-latency", "Save under 100k writes/s: worst latency", Seconds, Lead(2.0));
const MIXED_SAVE: Figure = Figure::new("mixed-save", "Save of mixed types", Seconds, Lead(3.0));
const MIXED_RESTART: Figure =
    Figure::new("mixed-restart", "Restart with mixed types", Seconds, Lead(5.0));

pub const STRINGS: Scenario =
    Scenario::new(&[REPLAY, SAVE, SIZE, RESTART, BUSY_MEMORY, BUSY_LATENCY], strings);
pub const MIXED: Scenario = Scenario::new(&[MIXED_SAVE, MIXED_RESTART], mixed);

fn strings(trial: &mut Trial) {
    let keys = trial.scaled(10_000_000);
    let mut server = trial.launch(trial.wants(&REPLAY).then_some("always")).start();
    fill(&server, data::STRING, keys);
    if trial.wants(&REPLAY) {
        trial.record(&REPLAY, time_restart(&mut server), "");
        server.set("appendonly", "no");
        server.client().ok("CONFIG SET appendonly no");
        server.client().wait_for_saves();
    }
    if trial.wants_any(&[SAVE, SIZE, RESTART]) {
        trial.record(&SAVE, time_save(&server), "");
        trial.record(&SIZE, newest_snapshot(&server).len() as f64, "");
    }
    if trial.wants(&RESTART) {
        trial.record(&RESTART, time_restart(&mut server), "");
    }
    let writes = Traffic { rate: Some(100_000), ..Traffic::random(&[data::STRING], keys, 10) };
    measure_busy_saves(trial, &server, writes, &BUSY_MEMORY, &BUSY_LATENCY);
}

fn mixed(trial: &mut Trial) {
    let mut server = trial.launch(None).start();
    for (command, items) in [
        (data::STRING, 1_000_000),
        (data::COUNTER, 500_000),
        (data::SMALL_HASH, 500_000),
        (data::HASH_FIELD, 1_000_000),
        (data::SORTED_SET_MEMBER, 1_000_000),
        (data::SET_MEMBER, 1_000_000),
        (data::LIST_ITEM, 1_000_000),
        (data::STREAM_ENTRY, 500_000),
    ] {
        fill(&server, command, trial.scaled(items));
    }
    let seconds = time_save(&server);
    trial.record(&MIXED_SAVE, seconds, &Bytes.show(newest_snapshot(&server).len() as f64));
    if trial.wants(&MIXED_RESTART) {
        trial.record(&MIXED_RESTART, time_restart(&mut server), "");
    }
}

/// Takes each figure in a save of its own, because reading a process's memory map can stall it.
/// Memory goes first, before an allocator has kept any from an earlier save under load.
pub fn measure_busy_saves(
    trial: &mut Trial,
    server: &Server,
    writes: Traffic,
    memory: &Figure,
    latency: &Figure,
) {
    if trial.wants(memory) {
        machine::flush_disks();
        let before = machine::proportional_bytes(server.pid());
        let (_, peak) = load::during(server, writes, || {
            machine::peak_bytes_during(server.pid(), || save(server))
        });
        let extra = (peak - before).max(0.0);
        let detail = format!("{} on top of {}", Bytes.show(extra), Bytes.show(before));
        trial.record(memory, 100.0 * extra / before, &detail);
    }
    if trial.wants(latency) {
        machine::flush_disks();
        let (experience, ()) = load::during(server, writes, || save(server));
        let detail = format!("at {}", PerSecond.show(experience.requests_per_second));
        trial.record(latency, experience.worst_latency.as_secs_f64(), &detail);
    }
}

pub fn save(server: &Server) {
    let mut client = server.client();
    // A file's time comes from a coarser clock, which may lag a little.
    let earliest = SystemTime::now() - Duration::from_millis(20);
    client.ok("BGSAVE");
    let status = loop {
        let status = client.ok("INFO persistence").text();
        if status.contains("rdb_bgsave_in_progress:0") {
            break status;
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    assert!(status.contains("rdb_last_bgsave_status:ok"), "the save failed");
    let written = newest_snapshot(server).modified().expect("the file has a time");
    assert!(written >= earliest, "the save wrote no snapshot");
}

fn newest_snapshot(server: &Server) -> std::fs::Metadata {
    server.snapshots().last().and_then(|path| path.metadata().ok()).expect("a snapshot file")
}

fn time_save(server: &Server) -> f64 {
    machine::flush_disks();
    let start = Instant::now();
    save(server);
    start.elapsed().as_secs_f64()
}

/// Kills the server, so that it cannot save on the way out, and times its next start.
fn time_restart(server: &mut Server) -> f64 {
    let keys = server.client().ok("DBSIZE");
    server.kill();
    machine::flush_disks();
    let start = Instant::now();
    server.start();
    assert_eq!(server.client().ok("DBSIZE"), keys, "the restart lost keys");
    start.elapsed().as_secs_f64()
}
