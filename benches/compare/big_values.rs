//! Writes to huge values while they are saved, and while one is deleted.

use std::time::{Duration, Instant};

use crate::load::{self, Traffic, fill};
use crate::persistence::{measure_busy_saves, save};
use crate::report::Figure;
use crate::report::Target::AtMost;
use crate::report::Unit::{Percent, Seconds};
use crate::support::Server;
use crate::trial::{Scenario, Trial};

/// A tenth of the data is less than the smallest of the four values, so no value was copied whole.
const SAVE_MEMORY: Figure =
    Figure::new("big-save-extra", "Huge values, in a save: extra memory", Percent, AtMost(10.0));
const SAVE_LATENCY: Figure =
    Figure::new("big-save-latency", "Huge values, in a save: worst latency", Seconds, AtMost(0.01));
const DELETE_LATENCY: Figure = Figure::new(
    "big-delete-latency",
    "Huge values, in a DEL: worst latency",
    Seconds,
    AtMost(0.01),
);

const SAVE_SERVER_TIME: Figure = Figure::new(
    "big-save-server-time",
    "Huge values, in a save: worst server time",
    Seconds,
    AtMost(0.01),
);
const DELETE_SERVER_TIME: Figure = Figure::new(
    "big-delete-server-time",
    "Huge values, in a DEL: worst server time",
    Seconds,
    AtMost(0.01),
);

pub const WRITES: Scenario = Scenario::new(
    &[SAVE_MEMORY, SAVE_LATENCY, SAVE_SERVER_TIME, DELETE_LATENCY, DELETE_SERVER_TIME],
    writes,
);

const WRITES_PER_SECOND: u32 = 1000;

/// How long writes go on after a DEL has been answered, to catch the cost of freeing later.
const AFTER_DELETE: Duration = Duration::from_secs(1);

fn writes(trial: &mut Trial) {
    let (elements, bitmap_bytes) = (trial.scaled(5_000_000), trial.scaled(400_000_000));
    let server = trial.launch(Some("no")).start();
    let hset = "HSET hash item:{id} {record}";
    let zadd = "ZADD zset {100000..999999} user:{id}";
    let rpush = "RPUSH list {record}";
    for command in [hset, zadd, rpush] {
        fill(&server, command, elements);
    }
    fill_bitmap(&server, bitmap_bytes as usize);

    let last_bit = u64::from(bitmap_bytes) * 8 - 1;
    let setbit =
        format!("SETBIT bitmap {{{}..{last_bit}}} {{0..1}}", 10_u64.pow(last_bit.ilog10()));
    let commands = [hset, zadd, rpush, &setbit, "INCR counter"];
    let traffic = |commands| Traffic {
        rate: Some(WRITES_PER_SECOND),
        connections: 20,
        ..Traffic::random(commands, elements, 1)
    };
    measure_busy_saves(trial, &server, traffic(&commands[..4]), &SAVE_MEMORY, &SAVE_LATENCY);

    if trial.wants(&SAVE_SERVER_TIME) {
        start_slowlog(&server);
        load::during(&server, traffic(&commands[..4]), || save(&server));
        record_slowest(trial, &server, &SAVE_SERVER_TIME);
    }

    if trial.wants_any(&[DELETE_LATENCY, DELETE_SERVER_TIME]) {
        start_slowlog(&server);
        let keys = ["hash", "zset", "list", "bitmap"];
        let worst: Vec<_> = (0..keys.len())
            .map(|index| {
                worst_while_deleting(&server, keys[index], traffic(&commands[index + 1..]))
            })
            .collect();
        let each =
            keys.iter().zip(&worst).map(|(key, &worst)| format!("{key} {}", Seconds.show(worst)));
        let detail = each.collect::<Vec<_>>().join(", ");
        trial.record(&DELETE_LATENCY, worst.into_iter().fold(0.0, f64::max), &detail);
        record_slowest(trial, &server, &DELETE_SERVER_TIME);
    }
}

/// Makes SLOWLOG keep every command from now on.
fn start_slowlog(server: &Server) {
    let mut client = server.client();
    client.ok("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 10000000");
    client.ok("SLOWLOG RESET");
}

/// The longest that a command ran by the server's own clock, which leaves out any queueing.
fn record_slowest(trial: &mut Trial, server: &Server, figure: &Figure) {
    let log = server.client().ok("SLOWLOG GET -1");
    let entries = log.items().iter().map(|entry| entry.items());
    let slowest = entries.max_by_key(|entry| entry[2].integer()).expect("commands were logged");
    trial.record(figure, slowest[2].integer() as f64 / 1e6, &slowest[3].items()[0].text());
}

/// Sets one bit in eight, at random.
fn fill_bitmap(server: &Server, bytes: usize) {
    const CHUNK_BYTES: usize = 1 << 20;
    let mut client = server.client();
    client.ok(&format!("SETBIT bitmap {} 1", bytes * 8 - 1));
    for offset in (0..bytes).step_by(CHUNK_BYTES) {
        let mut chunk = vec![0; CHUNK_BYTES.min(bytes - offset)];
        fastrand::fill(&mut chunk);
        chunk.iter_mut().for_each(|byte| *byte = 1 << (*byte % 8));
        let reply =
            client.call(&[b"SETRANGE", &b"bitmap"[..], offset.to_string().as_bytes(), &chunk]);
        assert_eq!(reply.integer(), bytes as i64);
    }
}

/// The worst latency in seconds, of the DEL itself and of the writes around it.
fn worst_while_deleting(server: &Server, key: &str, writes: Traffic) -> f64 {
    let mut client = server.client();
    let (experience, deletion) = load::during(server, writes, || {
        let start = Instant::now();
        assert_eq!(client.ok(&format!("DEL {key}")).integer(), 1);
        let deletion = start.elapsed();
        std::thread::sleep(AFTER_DELETE);
        deletion
    });
    experience.worst_latency.max(deletion).as_secs_f64()
}
