//! Requests per second with `appendfsync always`, the server on one core and the load on another.

use std::time::{Duration, Instant};

use crate::load::{CONNECTIONS, Load, Traffic, fill};
use crate::report::{Figure, Target, Unit};
use crate::support::Server;
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

pub const fn rate(name: &'static str, title: &'static str, lead: f64) -> Figure {
    Figure::new(name, title, Unit::PerSecond, Target::Lead(lead))
}

const SET: Figure = rate("set-pipelined", "SET, pipeline 16", 2.5);
const GET: Figure = rate("get-pipelined", "GET, pipeline 16", 2.2);
const SINGLE_SET: Figure = rate("set-single", "SET, no pipeline", 1.4);
const SLOW_GET: Figure =
    rate("slow-fsync-get", "GET by 10 clients beside 40 writers, fsync delayed 1 ms", 20.0);
const MOSTLY_SLOW_GET: Figure =
    rate("slow-fsync-readers", "The same with 40 readers and 10 writers", 20.0);
const SLOW_SET: Figure = rate("slow-fsync-set", "SET, no pipeline, fsync delayed 1 ms", 1.1);
const HSET: Figure = rate("hset", "HSET on small hashes, pipeline 16", 2.0);
const HGET: Figure = rate("hget", "HGET on small hashes, pipeline 16", 2.0);
const ZINCRBY: Figure = rate("zincrby", "ZINCRBY on a large sorted set, pipeline 16", 2.0);
const ZREVRANK: Figure = rate("zrevrank", "ZREVRANK on a large sorted set, pipeline 16", 2.0);
const QUEUE: Figure = rate("lpush-rpop", "LPUSH and RPOP, pipeline 16", 2.0);
const XADD: Figure = rate("xadd", "XADD MAXLEN ~, pipeline 16", 2.0);

pub const STRINGS: Scenario = Scenario::new(&[SET, GET, SINGLE_SET], strings);
pub const SLOW_FSYNC: Scenario = Scenario::new(&[SLOW_GET, MOSTLY_SLOW_GET, SLOW_SET], slow_fsync);
pub const COLLECTIONS: Scenario =
    Scenario::new(&[HSET, HGET, ZINCRBY, ZREVRANK, QUEUE, XADD], collections);

const KEYS: u32 = 2_000_000;
pub const PIPELINE: usize = 16;
const READ: &[&str] = &["GET user:{id}"];
const WRITE: &[&str] = &[data::STRING];

const WARM_UP: Duration = Duration::from_millis(1500);
const WINDOWS: usize = 5;
pub const WINDOW: Duration = Duration::from_millis(600);
/// Unpipelined writes fill the log slowly. In short windows the median would skip what a server
/// pays for each new stretch of its log.
const LONG_WINDOW: Duration = Duration::from_secs(2);

fn strings(trial: &mut Trial) {
    let keys = trial.scaled(KEYS);
    machine::on_separate_cores(trial.launch(Some("always")), |server| {
        fill(server, data::STRING, keys);
        measure(trial, server, &SET, WINDOW, &[Traffic::random(WRITE, keys, PIPELINE)]);
        measure(trial, server, &GET, WINDOW, &[Traffic::random(READ, keys, PIPELINE)]);
        measure(trial, server, &SINGLE_SET, LONG_WINDOW, &[Traffic::random(WRITE, keys, 1)]);
    });
}

fn slow_fsync(trial: &mut Trial) {
    let keys = trial.scaled(KEYS);
    let launch = trial.launch(Some("always")).env("LD_PRELOAD", machine::slow_fsync_library());
    machine::on_separate_cores(launch, |server| {
        assert_syncs_are_delayed(server);
        fill(server, data::STRING, keys);
        let (reads, writes) = (Traffic::random(READ, keys, 1), Traffic::random(WRITE, keys, 1));
        // A peer's readers each get one reply for each sync, so its rate depends on how many they are.
        for (figure, readers) in [(SLOW_GET, 10), (MOSTLY_SLOW_GET, 40)] {
            let both = [
                Traffic { connections: readers, ..reads },
                Traffic { connections: CONNECTIONS - readers, ..writes },
            ];
            measure(trial, server, &figure, WINDOW, &both);
        }
        measure(trial, server, &SLOW_SET, WINDOW, &[writes]);
    });
}

/// A server that synced without going through libc would escape the delay.
fn assert_syncs_are_delayed(server: &Server) {
    let mut client = server.client();
    for _ in 0..50 {
        let start = Instant::now();
        client.ok("INCR probe");
        assert!(start.elapsed() >= Duration::from_millis(1), "a write escaped the delayed sync");
    }
}

fn collections(trial: &mut Trial) {
    machine::on_separate_cores(trial.launch(Some("always")), |server| {
        // Loads `items` with `load`, then measures each figure with its commands.
        let mut on_data = |load: &str, items: u32, figures: &[(Figure, &[&str])]| {
            if !figures.iter().any(|(figure, _)| trial.wants(figure)) {
                return;
            }
            let items = trial.scaled(items);
            fill(server, load, items);
            for (figure, commands) in figures {
                let traffic = Traffic::random(commands, items, PIPELINE);
                measure(trial, server, figure, WINDOW, &[traffic]);
            }
        };
        let (hset, hget) = ("HSET acct:{id} visits {1000..9999}", "HGET acct:{id} visits");
        on_data(data::SMALL_HASH, 500_000, &[(HSET, &[hset]), (HGET, &[hget])]);

        let zadd = "ZADD leaders {100000..999999} user:{id}";
        let (zincrby, zrevrank) =
            ("ZINCRBY leaders {10..99} user:{id}", "ZREVRANK leaders user:{id}");
        on_data(zadd, 1_000_000, &[(ZINCRBY, &[zincrby]), (ZREVRANK, &[zrevrank])]);

        let lpush = "LPUSH queue {record}";
        on_data(lpush, 100_000, &[(QUEUE, &[lpush, "RPOP queue"])]);

        let xadd = "XADD events MAXLEN ~ 100000 * event {record}";
        on_data(xadd, 100_000, &[(XADD, &[xadd])]);
    });
}

/// Records the median rate of the first kind of traffic.
pub fn measure(
    trial: &mut Trial,
    server: &Server,
    figure: &Figure,
    window: Duration,
    traffics: &[Traffic],
) {
    if !trial.wants(figure) {
        return;
    }
    let mut load = Load::new(server, traffics);
    load.run_for(trial.scaled_time(WARM_UP));
    let (start, cpu_before) = (Instant::now(), machine::thread_cpu_time());
    let mut rates = [(); WINDOWS].map(|()| load.run_for(trial.scaled_time(window)));
    let busy = 100.0 * (machine::thread_cpu_time() - cpu_before).div_duration_f64(start.elapsed());
    load.drain();
    rates.sort_by(f64::total_cmp);
    let [lowest, highest] = [rates[0], rates[WINDOWS - 1]].map(|rate| Unit::PerSecond.show(rate));
    let detail = format!("windows from {lowest} to {highest}, load generator {busy:.0}% busy");
    trial.record(figure, rates[WINDOWS / 2], &detail);
}
