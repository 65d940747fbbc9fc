//! A cache at its `maxmemory` limit, under `allkeys-lru`.

use crate::load::{Traffic, fill_tolerating};
use crate::replies::Tolerated;
use crate::report::{Figure, Target, Unit};
use crate::support::{Client, Launch, Program};
use crate::throughput::{PIPELINE, WINDOW, measure, rate};
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const SET: Figure = rate("evicting-set", "SET at the memory limit, pipeline 16", 2.0);
const MISSES: Figure = Figure::new(
    "evicting-misses",
    "Misses at the memory limit, Zipf load",
    Unit::Percent,
    Target::Lead(1.0),
);

pub const SPEED: Scenario = Scenario::new(&[SET], speed);
pub const HIT_RATE: Scenario = Scenario::new(&[MISSES], hit_rate);

/// Less than any of the servers needs for a key and its value.
const BYTES_PER_KEY: u32 = 80;

/// With room for somewhat under `keys`.
fn limited(launch: Launch, keys: u32) -> Launch {
    // The peers count their own tables and buffers, which must not crowd out a small run's data.
    let limit_bytes = u64::from(keys.max(100_000)) * u64::from(BYTES_PER_KEY);
    launch.set("maxmemory", &limit_bytes.to_string()).set("maxmemory-policy", "allkeys-lru")
}

/// Nearly every SET is of a new key, and so evicts another.
fn speed(trial: &mut Trial) {
    let keys = trial.scaled(2_000_000).max(100_000);
    machine::on_separate_cores(limited(trial.launch(Some("always")), keys), |server| {
        // While its table doubles, Redis now and then samples no key to evict, and refuses a write.
        // The fill has only to reach the limit, and the table has settled by its end.
        let is_redis = trial.program() == Program::Redis;
        fill_tolerating(
            if is_redis { Tolerated::OutOfMemory } else { Tolerated::Nothing },
            server,
            data::STRING,
            keys,
        );
        assert!(server.client().info_number("evicted_keys") > 0, "the limit was not reached");
        let new_keys = Traffic::random(&[data::STRING], u32::MAX, PIPELINE);
        measure(trial, server, &SET, WINDOW, &[new_keys]);
    });
}

/// Every server gets the same requests and the same memory.
fn hit_rate(trial: &mut Trial) {
    let room = trial.scaled(200_000).max(100_000);
    let server = limited(trial.launch(None), room).start();
    let (mut client, mut zipf) = (server.client(), Zipf::new(room * 10));
    read_through(&mut client, &mut zipf, room * 6);
    assert!(client.info_number("evicted_keys") > 0, "the limit was not reached");
    let reads = room * 6;
    let misses = read_through(&mut client, &mut zipf, reads);
    let detail = format!("{} keys held", client.ok("DBSIZE").integer());
    trial.record(&MISSES, 100.0 * misses as f64 / f64::from(reads), &detail);
}

/// Reads keys and stores those that are missing, as an application does. Returns how many were.
fn read_through(client: &mut Client, zipf: &mut Zipf, reads: u32) -> usize {
    const BATCH: usize = 500;
    let (value, mut misses) = ("v".repeat(64), 0);
    for _ in (0..reads).step_by(BATCH) {
        let keys: Vec<_> = (0..BATCH).map(|_| format!("user:{:08x}", zipf.draw())).collect();
        let gets: Vec<_> = keys.iter().map(|key| format!("GET {key}")).collect();
        let missing = keys.iter().zip(client.pipeline(&gets)).filter(|(_, it)| it.is_null());
        let sets: Vec<_> = missing.map(|(key, _)| format!("SET {key} {value}")).collect();
        assert!(!client.pipeline(&sets).iter().any(|reply| reply.is_error()), "a SET failed");
        misses += sets.len();
    }
    misses
}

/// Draws the item of rank n with a chance in proportion to 1/n.
struct Zipf {
    running_weights: Vec<f64>,
    random: fastrand::Rng,
}

impl Zipf {
    fn new(items: u32) -> Self {
        let add = |sum: &mut f64, rank: u32| {
            *sum += f64::from(rank).recip();
            Some(*sum)
        };
        let running_weights = (1..=items).scan(0.0, add).collect();
        Self { running_weights, random: fastrand::Rng::with_seed(1) }
    }

    fn draw(&mut self) -> usize {
        let point = self.random.f64() * self.running_weights.last().expect("there are items");
        self.running_weights.partition_point(|&weight| weight < point)
    }
}
