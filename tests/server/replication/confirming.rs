//! WAIT, WAITAOF and `min-replicas-to-write`.

use std::time::Duration;

use rustix::process::Signal;

use super::pair;
use crate::quick;
use crate::support::{Launch, Reply, wait_until};

fn counts(local: i64, replicas: i64) -> Reply {
    Reply::Array(vec![Reply::Integer(local), Reply::Integer(replicas)])
}

#[test]
fn wait_counts_only_replicas_that_have_the_write_and_they_keep_it_through_a_kill() {
    let (mut primary, mut replica) = pair(Launch::perdure());
    let mut client = primary.client();
    replica.signal(Signal::STOP);
    client.ok("SET k v");
    assert_eq!(client.ok("WAIT 1 50").integer(), 0);
    assert_eq!(client.ok("WAITAOF 1 1 50"), counts(1, 0));
    let replies = client.pipeline(&["MULTI", "WAIT 1 0", "EXEC"]);
    assert_eq!(replies[2].items(), [Reply::Integer(0)]);
    client.send("WAIT 1 0");
    assert!(client.is_silent_for(Duration::from_millis(50)));
    replica.signal(Signal::CONT);
    assert_eq!(client.read().integer(), 1);
    assert_eq!(client.ok("WAIT 2 20").integer(), 1);
    assert_eq!(client.pipeline(&["SET k w", "WAITAOF 1 1 0"])[1], counts(1, 1));

    replica.kill();
    primary.kill();
    replica.start();
    assert_eq!(replica.client().ok("GET k").text(), "w");
    assert!(replica.client().run("WAIT 0 0").error().contains("replica instances"));
}

#[test]
fn waitaof_does_not_count_servers_without_a_log() {
    let (primary, _replica) = pair(quick().set("appendonly", "no"));
    let mut client = primary.client();
    assert_eq!(client.pipeline(&["SET k v", "WAIT 1 0"])[1].integer(), 1);
    assert_eq!(client.ok("WAITAOF 0 1 20"), counts(0, 0));
    assert!(client.run("WAITAOF 1 0 0").error().contains("appendonly is disabled"));
}

#[test]
fn a_demotion_ends_waits_with_an_error() {
    let (primary, replica) = pair(quick());
    let (mut waiting, mut blocked) = (primary.client(), primary.client());
    waiting.ok("SET k v");
    waiting.send("WAIT 2 0");
    blocked.send("BLPOP list 0");
    primary.client().wait_for_info("blocked_clients", "2");
    primary.follow(replica.port());
    assert!(waiting.read().error().starts_with("UNBLOCKED"));
    assert!(blocked.read().error().starts_with("UNBLOCKED"));
}

#[test]
fn writes_are_refused_while_too_few_replicas_are_heard_from() {
    let (primary, replica) = pair(quick().set("min-replicas-to-write", "1"));
    let mut client = primary.client();
    wait_until("the replica counts", || !client.run("SET k v").is_error());
    client.ok("CONFIG SET min-replicas-max-lag 1");
    replica.signal(Signal::STOP);
    client.wait_for_info("min_slaves_good_slaves", "0");
    assert!(client.run("SET k w").error().starts_with("NOREPLICAS"));
    assert_eq!(client.ok("GET k").text(), "v");
    replica.signal(Signal::CONT);
    wait_until("the replica counts again", || !client.run("SET k w").is_error());
}
