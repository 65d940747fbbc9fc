//! Perdure answers random commands as Redis does, and Valkey's own as Valkey does. It ends with the
//! same content, and has that content again after a crash and after loading a snapshot.
//!
//! | Variable | Default | Sets |
//! |---|---|---|
//! | `PERDURE_SEED` | 0 | The first seed |
//! | `PERDURE_SEEDS` | 4 | How many seeds to run |
//! | `PERDURE_COMMANDS` | 3000 | How many commands each seed sends |
//!
//! The seed also picks the protocol and the encodings' thresholds; any four in a row cover all the
//! combinations.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use crate::agreement::{CLOCK_TOLERANCE_MS, Pair};
use crate::support::{Client, Content, Launch, Program, Server, from_env, now_ms, quote};
use crate::workload::{self, Args, Deadlines, Dialect, Workload};

/// Thresholds that a few commands cross.
const LOW_THRESHOLDS: &[(&str, &str)] = &[
    ("hash-max-listpack-entries", "6"),
    ("hash-max-listpack-value", "20"),
    ("list-max-listpack-size", "5"),
    // Were this the lower of the two, the encoding of a stored union would depend on hash order.
    ("set-max-intset-entries", "7"),
    ("set-max-listpack-entries", "5"),
    ("set-max-listpack-value", "20"),
    ("stream-node-max-entries", "4"),
    ("zset-max-listpack-entries", "6"),
    ("zset-max-listpack-value", "20"),
];

/// A run goes on after a disagreement, from empty servers, until it has found this many.
const MOST_FINDINGS: usize = 10;

macro_rules! family_tests {
    ($($family:ident)*) => {$(
        #[test]
        fn $family() {
            check(stringify!($family), &[stringify!($family)]);
        }
    )*};
}

family_tests!(
    bitmaps geo hashes hyperloglog keys lists sets sort sorted_sets streams strings transactions
);

#[test]
fn mixed() {
    // Two differences are deliberate. Redis's SORT changes the encodings of what it reads and stores,
    // and its consumer group commands do not break a WATCH.
    for left_out in [["sort", "streams"], ["sort", "transactions"]] {
        let mut families = workload::family_names();
        families.retain(|family| !left_out.contains(family));
        check("mixed", &families);
    }
}

fn check(test: &str, families: &[&str]) {
    let first_seed: u64 = from_env("PERDURE_SEED").unwrap_or(0);
    for seed in (first_seed..).take(from_env("PERDURE_SEEDS").unwrap_or(4)) {
        for (peer, dialect) in
            [(Program::Redis, Dialect::Redis), (Program::Valkey, Dialect::Valkey)]
        {
            let workload = Workload::of(families, dialect, seed, Deadlines::Far);
            if peer != Program::Redis && !workload.has_valkey_commands() {
                continue;
            }
            println!(
                "PERDURE_SEED={seed} PERDURE_SEEDS=1 tests/interop {test}   # {}",
                peer.name()
            );
            let findings = Run::start(test, peer, seed).findings(workload);
            assert!(findings.is_empty(), "seed {seed}, against {}:\n\n{findings}", peer.name());
        }
    }
}

struct Run {
    name: String,
    ours: Server,
    theirs: Server,
    protocol: u8,
    /// What was sent since the servers were last empty.
    history: Vec<Args>,
    /// The first report for each template or stage.
    reports: BTreeMap<&'static str, String>,
}

impl Run {
    fn start(test: &str, peer: Program, seed: u64) -> Self {
        let thresholds = if seed & 2 == 0 { &[] } else { LOW_THRESHOLDS };
        let launch = |program| {
            let launch = Launch::new(program).set("save", "").set("appendfsync", "no");
            thresholds.iter().fold(launch, |launch, (name, value)| launch.set(name, value))
        };
        Self {
            name: format!("{test}-{}-{seed}", peer.name()),
            ours: launch(Program::Perdure).set("appendonly", "yes").start(),
            // The peers notice a blocked command's timeout only on a tick.
            theirs: launch(peer).set("hz", "500").start(),
            protocol: if seed & 1 == 0 { 2 } else { 3 },
            history: Vec::new(),
            reports: BTreeMap::new(),
        }
    }

    fn findings(mut self, mut workload: Workload) -> String {
        let mut remaining: usize = from_env("PERDURE_COMMANDS").unwrap_or(3000);
        let mut pair = self.connect_to_empty_servers();
        while remaining > 0 && self.reports.len() < MOST_FINDINGS {
            for command in workload.next(now_ms()) {
                remaining = remaining.saturating_sub(1);
                self.history.push(command.args.clone());
                match pair.disagreement(&command) {
                    Ok(None) => continue,
                    Ok(Some(difference)) => self.report(command.template, &difference),
                    Err(error) => {
                        let output = self.ours.last_output();
                        self.report("a connection failed", &format!("{error}\n{output}"));
                        return self.reports.into_values().collect();
                    }
                }
                pair = self.connect_to_empty_servers();
                break;
            }
        }
        self.compare_content();
        self.reports.into_values().collect()
    }

    fn connect_to_empty_servers(&mut self) -> Pair {
        self.history.clear();
        self.ours.client().ok("FLUSHALL");
        self.theirs.client().ok("FLUSHALL");
        Pair::new(self.ours.client(), self.theirs.client(), self.protocol)
    }

    fn compare_content(&mut self) {
        let content = Content::read(self.ours.client());
        self.expect(&content, "our content, then theirs", self.theirs.client(), CLOCK_TOLERANCE_MS);
        self.ours.kill_and_restart();
        self.expect(&content, "our content, then its replay", self.ours.client(), 0);
        self.ours.client().ok("SAVE");
        self.ours.restart();
        self.expect(&content, "our content, then its snapshot", self.ours.client(), 0);
    }

    fn expect(&mut self, content: &Content, stage: &'static str, other: Client, tolerance_ms: u64) {
        if let Some(difference) = content.difference(&Content::read(other), tolerance_ms) {
            self.report(stage, &difference);
        }
    }

    /// Keeps the first report on a subject, with a file that `redis-cli` can replay.
    fn report(&mut self, subject: &'static str, difference: &str) {
        if self.reports.contains_key(subject) {
            return;
        }
        let lines: Vec<_> = self.history.iter().map(line).collect();
        let file = format!("{}-{}.txt", self.name, self.reports.len());
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file);
        std::fs::write(&path, lines.join("\n") + "\n").expect("the commands can be written");
        let mut report =
            format!("== {subject}\nRESP{}, all in {}\n", self.protocol, path.display());
        for line in &lines[lines.len().saturating_sub(5)..] {
            writeln!(report, "> {line:.300}").expect("a string takes any text");
        }
        self.reports.insert(subject, format!("{report}{difference}\n\n"));
    }
}

fn line(args: &Args) -> String {
    args.iter().map(|arg| quote(arg)).collect::<Vec<_>>().join(" ")
}
