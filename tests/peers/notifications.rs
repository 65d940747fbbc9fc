//! Random commands cause the same keyspace notifications as in Redis, in the same order.

use std::collections::BTreeMap;

use crate::agreement::Pair;
use crate::support::{Client, Launch, Program, Server, from_env, now_ms, quote};
use crate::workload::{self, Deadlines, Dialect, Procedure, Workload};

fn start(program: Program) -> (Server, Client) {
    let launch = Launch::new(program).set("save", "").set("appendonly", "no").set("hz", "500");
    let server = launch.set("notify-keyspace-events", "AEnoc").start();
    let mut listener = server.client();
    listener.ok("PSUBSCRIBE *");
    (server, listener)
}

/// The events since the last call.
fn events(listener: &mut Client) -> Vec<String> {
    listener.send("PING");
    let next = || match listener.read().items() {
        [_, _, channel, key] => Some(format!("{} {:.40}", channel.text(), quote(key.bytes()))),
        _ => None,
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn every_write_is_announced_as_redis_announces_it() {
    let seed = from_env("PERDURE_SEED").unwrap_or(0);
    let (ours, mut our_listener) = start(Program::Perdure);
    let (theirs, mut their_listener) = start(Program::Redis);
    let mut pair = Pair::new(ours.client(), theirs.client(), 2);
    let mut workload =
        Workload::of(&workload::family_names(), Dialect::Redis, seed, Deadlines::Far);
    let mut findings = BTreeMap::new();
    for _ in 0..from_env("PERDURE_COMMANDS").unwrap_or(2000) {
        for command in workload.next(now_ms()) {
            let line = command.args.iter().map(|arg| quote(arg)).collect::<Vec<_>>().join(" ");
            assert_eq!(pair.disagreement(&command).unwrap(), None, "seed {seed}: {line}");
            let heard = (events(&mut our_listener), events(&mut their_listener));
            // After a random pop, the peer is sent other commands to bring it into step.
            if heard.0 != heard.1 && command.rule.procedure != Procedure::Pop {
                let report =
                    format!("{line:.200}\n  ours:   {:?}\n  theirs: {:?}\n", heard.0, heard.1);
                findings.entry(command.template).or_insert(report);
            }
        }
    }
    assert!(findings.is_empty(), "seed {seed}:\n{}", findings.into_values().collect::<String>());
}
