//! Times each tool, beside the nearest thing that the peers have.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::Options;
use super::commands::fill;
use super::summary::{Measured, Results, Row};
use crate::support::{Program, Server};

/// A title, and how many keys of each kind there are.
pub const INPUTS: [(&str, u32); 2] = [("tools, 500 keys", 100), ("tools, 200k keys", 40_000)];

/// Five kinds of key, and two collections with an element for each key of a kind.
const DATA: &str = "SET page/{id} {text:300} ; SET seen/{id} {100..999} EX 900000 ; \
    HSET cart/{id} sku {any} count {1..9} note {record} ; SADD tags/{id} {any} {any} {any} ; \
    RPUSH trail/{id} {n} {record} ; ZADD board {1000..9999}.5 {id} ; XADD audit {n}-0 who {any}";

/// A run that is shorter than this is repeated, and the best time counts.
const REPEAT_FOR: Duration = Duration::from_millis(100);

/// Perdure's command line and the peers', if they have one. Each runs in its own server's home.
/// `SOURCE` has the data and `TARGET` is emptied before each run, as is the path `out`. Files under
/// `REDIS` are those that Redis wrote.
const TOOLS: &[(&str, Option<&str>)] = &[
    ("check REDIS/dump.rdb", Some("check-rdb data/dump.rdb")),
    ("check REDIS/appendonlydir", Some("check-aof data/appendonlydir/appendonly.aof.manifest")),
    ("check data", Some("check-rdb data/dump.rdb")),
    ("inspect REDIS/dump.rdb", Some("cli -u SOURCE --memkeys")),
    ("inspect data", Some("cli -u SOURCE --memkeys")),
    ("convert REDIS/dump.rdb out --to folder", None),
    ("convert data out --to rdb", Some("cli -u SOURCE SAVE")),
    ("convert data out --to aof", None),
    ("convert data out --to jsonl", None),
    ("backup SOURCE out", Some("cli -u SOURCE --rdb out")),
    ("restore repository out", None),
    ("restore repository TARGET", Some("cli -u TARGET --pipe")),
    ("migrate SOURCE TARGET", Some(FULL_SYNC)),
    ("verify SOURCE repository", Some("cli -u SOURCE -r 2 DEBUG DIGEST")),
];

/// In place of a command line: the target becomes a replica, until it has the data.
const FULL_SYNC: &str = "REPLICAOF";

struct Bench {
    source: Server,
    target: Server,
}

pub fn measure(&(title, keys): &(&str, u32), options: &Options, results: &mut Results) {
    let is_wanted = |tool: &&(&str, _)| options.wants(&format!("{title}: {}", tool.0));
    let tools: Vec<_> = TOOLS.iter().filter(|_| !options.pipelined).filter(is_wanted).collect();
    if tools.is_empty() {
        return;
    }
    let benches = crate::PROGRAMS.map(|program| Bench::new(program, keys, options));
    let [perdure, redis, _] = &benches;
    perdure.run("backup SOURCE repository", options, redis);
    crate::machine::flush_disks();
    for &(ours, theirs) in tools {
        let mut row = Row::new(title, ours.into(), false);
        for bench in &benches {
            let program = bench.source.program();
            let line = if program == Program::Perdure { Some(ours) } else { theirs };
            let Some(line) = line.filter(|_| options.programs().any(|it| it == program)) else {
                continue;
            };
            let start = Instant::now();
            while start.elapsed() < REPEAT_FOR {
                let seconds = bench.run(line, options, redis).as_secs_f64();
                row.offer(program, Measured { seconds, ..Measured::default() });
            }
        }
        results.add(row);
    }
}

impl Bench {
    fn new(program: Program, keys: u32, options: &Options) -> Self {
        let launch = options.launch(program, Some("no")).set("repl-diskless-sync-delay", "0");
        let mut launch = launch.set("enable-debug-command", "local");
        if program == Program::Valkey {
            // Its checker refuses a log whose base is an RDB of its own version.
            launch = launch.set("aof-use-rdb-preamble", "no");
        }
        let (source, target) = (launch.clone().start(), launch.start());
        fill(&source, DATA, keys);
        source.client().ok("SAVE");
        Self { source, target }
    }

    fn full_sync(&self) -> Duration {
        let (mut client, start) = (self.target.client(), Instant::now());
        client.ok(&format!("REPLICAOF 127.0.0.1 {}", self.source.port()));
        client.wait_for_info("master_link_status", "up");
        let elapsed = start.elapsed();
        client.ok("REPLICAOF NO ONE");
        client.wait_for_saves();
        elapsed
    }

    fn run(&self, line: &str, options: &Options, redis: &Self) -> Duration {
        let out = self.source.home().join("out");
        // At most one of the two applies.
        let _ = (std::fs::remove_file(&out), std::fs::remove_dir_all(&out));
        self.target.client().ok("FLUSHALL SYNC");

        if line == FULL_SYNC {
            return self.full_sync();
        }

        let mut words = line.split(' ').map(|word| match word {
            "SOURCE" => self.source.url(),
            "TARGET" => self.target.url(),
            _ => word.replace("REDIS", &redis.source.dir().to_string_lossy()),
        });
        let mut command = match self.source.program() {
            Program::Perdure => Command::new(options.server.canonicalize().expect("a binary")),
            peer => Command::new(peer.binary(&words.next().expect("a tool's name"))),
        };
        command.args(words).current_dir(self.source.home()).stdout(Stdio::null());
        if line.ends_with("--pipe") {
            let log = self.source.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
            command.stdin(std::fs::File::open(log).expect("the peer's log"));
        }
        let start = Instant::now();
        let output = command.output().expect("the tool runs");
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        start.elapsed()
    }
}
