//! Copying a running server's keys to another, and verifying the copy.
//!
//! Perdure's column has its tools. Redis's has what can be done between two Redis servers without them.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use crate::load::fill;
use crate::replies::{Counter, Tolerated};
use crate::report::Figure;
use crate::report::Target::{AtLeast, AtMost, Lead};
use crate::report::Unit::{Bytes, PerSecond};
use crate::support::{Program, Reply, Server, encode};
use crate::trial::{Scenario, Trial, launch};
use crate::{data, machine};

const COPY: Figure = Figure::new(
    "migrate",
    "Copy of 5M strings, Redis to Redis, beside MIGRATE",
    PerSecond,
    Lead(2.0),
);
const INGEST: Figure = Figure::new(
    "migrate-ingest",
    "The same copy, beside the most that the target takes",
    PerSecond,
    Lead(0.85),
);
const OWN_COPY: Figure = Figure::new(
    "migrate-perdure",
    "Copy of 5M strings, Perdure to Perdure, beside Redis's MIGRATE",
    PerSecond,
    Lead(4.0),
);
const COPY_MEMORY: Figure =
    Figure::new("migrate-memory", "Peak memory of those copies", Bytes, AtMost(200e6));
const VERIFY: Figure = Figure::new(
    "verify",
    "Verifying two Redis servers, beside only reading them",
    PerSecond,
    Lead(1.0),
);
const OWN_VERIFY: Figure =
    Figure::new("verify-perdure", "Verifying two Perdure servers", PerSecond, AtLeast(500e3));
const VERIFY_MEMORY: Figure =
    Figure::new("verify-memory", "Peak memory of verifying", Bytes, AtMost(200e6));

pub const COPIES: Scenario = Scenario::new(
    &[COPY, INGEST, OWN_COPY, COPY_MEMORY, VERIFY, OWN_VERIFY, VERIFY_MEMORY],
    copies,
);

const BATCH_KEYS: &str = "1000";
/// The server has its next batch while the replies to the last are read.
const BATCHES_IN_FLIGHT: usize = 2;

/// Encoded requests, and how many.
type Batch = (Vec<u8>, usize);

fn copies(trial: &mut Trial) {
    let keys = trial.scaled(5_000_000);
    match trial.program() {
        Program::Perdure => with_tools(trial, keys),
        Program::Redis => without_tools(trial, keys),
        _ => {}
    }
}

fn with_tools(trial: &mut Trial, keys: u32) {
    let (mut copy_bytes, mut verify_bytes) = (0f64, 0f64);
    for (program, copy_figures, verify_figure) in
        [(Program::Redis, &[COPY, INGEST][..], VERIFY), (Program::Perdure, &[OWN_COPY], OWN_VERIFY)]
    {
        let verifies = trial.wants_any(&[verify_figure, VERIFY_MEMORY]);
        if !(verifies || trial.wants_any(copy_figures) || trial.wants(&COPY_MEMORY)) {
            continue;
        }
        let [source, target] = source_and_target(program, keys);
        let (rate, bytes) = run_tool("migrate", [&source, &target], keys);
        assert_holds(&target, keys);
        copy_figures.iter().for_each(|figure| trial.record(figure, rate, &Bytes.show(bytes)));
        copy_bytes = copy_bytes.max(bytes);
        if verifies {
            let (rate, bytes) = run_tool("verify", [&source, &target], keys);
            trial.record(&verify_figure, rate, &Bytes.show(bytes));
            verify_bytes = verify_bytes.max(bytes);
        }
    }
    trial.record(&COPY_MEMORY, copy_bytes, "");
    trial.record(&VERIFY_MEMORY, verify_bytes, "");
}

fn without_tools(trial: &mut Trial, keys: u32) {
    if !trial.wants_any(&[COPY, INGEST, OWN_COPY, VERIFY]) {
        return;
    }
    let [source, target] = source_and_target(Program::Redis, keys);
    let port = target.port().to_string();
    let head = ["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "COPY", "REPLACE", "KEYS"];
    let rate = rate_of(keys, || {
        for_each_page(&source, |names| request(head.map(str::as_bytes).into_iter().chain(names)))
    });
    assert_holds(&target, keys);
    [COPY, OWN_COPY].iter().for_each(|figure| trial.record(figure, rate, ""));
    if trial.wants(&VERIFY) {
        let rate = rate_of(keys, || {
            std::thread::scope(|scope| {
                scope.spawn(|| read_everything(&source));
                read_everything(&target);
            })
        });
        trial.record(&VERIFY, rate, "");
    }
    drop(target);
    if trial.wants(&INGEST) {
        let (batches, target) = (writes_that_make(&source), start(Program::Redis));
        let rate = rate_of(keys, || send(&target, batches.iter().map(|it| (&it.0, it.1))));
        assert_holds(&target, keys);
        trial.record(&INGEST, rate, "");
    }
}

fn start(program: Program) -> Server {
    // Or Redis would wait 5 seconds for more replicas.
    launch(program, None).set("repl-diskless-sync-delay", "0").start()
}

fn source_and_target(program: Program, keys: u32) -> [Server; 2] {
    let servers = [program; 2].map(start);
    fill(&servers[0], data::STRING, keys);
    machine::flush_disks();
    servers
}

fn assert_holds(server: &Server, keys: u32) {
    assert_eq!(server.client().ok("DBSIZE").integer(), i64::from(keys));
}

fn rate_of(keys: u32, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    f64::from(keys) / start.elapsed().as_secs_f64()
}

/// Returns its keys per second, and its peak memory.
fn run_tool(name: &str, servers: [&Server; 2], keys: u32) -> (f64, f64) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perdure"));
    command.arg(name).args(servers.map(Server::url)).stdout(Stdio::null());
    let (seconds, peak_bytes) = machine::measure_tool(&mut command);
    (f64::from(keys) / seconds, peak_bytes)
}

/// Asks for the value and the deadline of each string in the cheapest way, and drops the replies.
fn read_everything(server: &Server) {
    for_each_page(server, |names| {
        let (mut bytes, count) = request([&b"MGET"[..]].into_iter().chain(names.clone()));
        names.clone().for_each(|name| encode(&mut bytes, &[b"PEXPIRETIME", name]));
        (bytes, count + names.len())
    });
}

/// `MSET`s, which are the fastest way to put strings into Redis.
fn writes_that_make(server: &Server) -> Vec<Batch> {
    let (mut client, mut batches) = (server.client(), Vec::new());
    scan(server, |names| {
        let names: Vec<_> = names.collect();
        let values = client.call(&[&[&b"MGET"[..]], &names[..]].concat());
        let pairs = names.iter().zip(values.items()).flat_map(|(name, it)| [name, it.bytes()]);
        batches.push(request([&b"MSET"[..]].into_iter().chain(pairs)));
    });
    batches
}

fn request<'a>(args: impl Iterator<Item = &'a [u8]>) -> Batch {
    let mut bytes = Vec::new();
    encode(&mut bytes, &args.collect::<Vec<_>>());
    (bytes, 1)
}

type Names<'a> = std::iter::Map<std::slice::Iter<'a, Reply>, fn(&Reply) -> &[u8]>;

fn scan(server: &Server, mut visit: impl FnMut(Names)) {
    let (mut client, mut cursor) = (server.client(), "0".to_owned());
    loop {
        let reply = client.call(&["SCAN", &cursor, "COUNT", BATCH_KEYS]);
        let [next, names] = reply.items() else { panic!("SCAN replied {reply:?}") };
        if !names.items().is_empty() {
            visit(names.items().iter().map(Reply::bytes));
        }
        cursor = next.text();
        if cursor == "0" {
            return;
        }
    }
}

/// Scans on one connection, while another sends the requests that are made of each page.
fn for_each_page(server: &Server, requests_for: impl Fn(Names) -> Batch + Send) {
    let (sender, batches) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
    std::thread::scope(|scope| {
        scope.spawn(move || scan(server, |it| sender.send(requests_for(it)).expect("a receiver")));
        send(server, batches.into_iter());
    });
}

fn send(server: &Server, batches: impl Iterator<Item = (impl AsRef<[u8]>, usize)>) {
    let mut stream = server.client().into_stream();
    let (mut replies, mut buffer) = (Counter::default(), vec![0; 256 << 10]);
    let mut reader = stream.try_clone().expect("a second handle");
    let (mut sent, mut answered) = (vec![0], 0);
    let mut wait_for = |count: usize| {
        while answered < count {
            let len = reader.read(&mut buffer).expect("a reply");
            assert!(len > 0, "the server closed the connection");
            answered += replies.count(&buffer[..len], Tolerated::Nothing);
        }
    };
    for (bytes, count) in batches {
        wait_for(sent[sent.len().saturating_sub(BATCHES_IN_FLIGHT)]);
        stream.write_all(bytes.as_ref()).expect("the server takes requests");
        sent.push(sent[sent.len() - 1] + count);
    }
    wait_for(sent[sent.len() - 1]);
}
