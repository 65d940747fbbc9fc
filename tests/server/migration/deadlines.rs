//! The target must not expire what the source keeps alive.

use std::thread::sleep;
use std::time::Duration;

use super::pair;
use crate::for_each;
use crate::support::migration::{Load, Migration, assert_same_content, migrate};
use crate::support::{Reply, from_env, now_ms, wait_until};
use crate::workload::{Deadlines, Workload};

#[test]
fn a_two_second_ttl_renewed_each_second_survives_a_ten_second_copy_with_its_exact_deadline() {
    let (source, target) = pair();
    let (mut client, mut reader) = (source.client(), target.client());
    // Database 0 is copied first, so these wait on the target for all the ten seconds.
    client.pipeline(&["SET lease 0 PX 2000", "HSETEX fields PX 2000 FIELDS 1 lease 0", "SELECT 1"]);
    let load = Load::start(&source, |client, _| {
        client.try_pipeline(&[
            "INCR lease",
            "PEXPIRE lease 2000",
            "HPEXPIRE fields 2000 FIELDS 1 lease",
        ])?;
        sleep(Duration::from_secs(1));
        Ok(())
    });
    for_each(&mut client, 0..2000, |n| format!("SET key:{n} {n}"));
    let mut following = Migration::start(&source, &target, "--follow --rate 200");
    following.wait_until("they arrive", || reader.ok("EXISTS lease fields").integer() == 2);
    let (start_ms, mut client) = (now_ms(), source.client());
    following.wait_until("the deadlines are the source's", || {
        assert_eq!(reader.ok("EXISTS lease fields").integer(), 2, "the target has expired one");
        sleep(Duration::from_millis(20));
        let questions = ["GET lease", "PEXPIRETIME lease", "HPEXPIRETIME fields FIELDS 1 lease"];
        reader.pipeline(&questions) == client.pipeline(&questions)
    });
    assert!(now_ms() - start_ms > 5000, "the copied deadlines have not passed");
    migrate(&source, &target, "--cutover").exits(0);
    let questions = ["PEXPIRETIME lease", "HPEXPIRETIME fields FIELDS 1 lease"];
    assert_eq!(reader.pipeline(&questions), client.pipeline(&questions));
    drop(load);
}

#[test]
fn deadlines_held_by_a_killed_run_come_back_exactly_under_any_new_name() {
    let (source, target) = pair();
    let mut client = source.client();
    for_each(&mut client, 0..1200, |n| format!("SET key:{n} {n} PX {}", 600_000 + n));
    for_each(&mut client, 0..1200, |n| format!("HSETEX big PX {} FIELDS 1 f{n} {n}", 600_000 + n));
    let mut following = Migration::start(&source, &target, "--follow --rate 1000");
    following.wait_for("Copying");
    client.pipeline(&[
        "RENAME key:1 renamed",
        "COPY big copied DB 2",
        "MOVE key:2 3",
        "PERSIST key:3",
    ]);
    following.wait_for("Catching up");
    drop(following);
    client.pipeline(&["RENAME renamed again", "INCR key:4"]);
    migrate(&source, &target, "").exits(0);
    assert_eq!(source.syncs().0, 1);
    assert_same_content(&source, &target);
}

#[test]
fn what_the_target_expired_while_the_tool_was_down_is_copied_again() {
    let (source, target) = pair();
    let (mut client, mut reader) = (source.client(), target.client());
    wait_until("the source renews them before their deadline", || {
        client.pipeline(&["SET hits 100", "SADD set a", "HSET hash kept 1 hits 100"]);
        let mut following = Migration::start(&source, &target, "--follow");
        following.wait_for("In step");
        #[rustfmt::skip]
        client.pipeline(&[
            "PEXPIRE hits 3000", "PEXPIRE set 3000", "HPEXPIRE hash 3000 FIELDS 1 hits",
        ]);
        following.wait_until("they have true deadlines, or have expired", || {
            let replies = reader.pipeline(&["PTTL hits", "PTTL set", "HPTTL hash FIELDS 1 hits"]);
            [&replies[0], &replies[1], &replies[2].items()[0]]
                .iter()
                .all(|it| matches!(it.integer(), -2 | 0..=3000))
        });
        // The place in the record moves past a batch only with the next.
        following.wait_for_a_write(&source, &target);
        drop(following);
        #[rustfmt::skip]
        let replies = client.pipeline(&[
            "INCR hits", "PEXPIRE hits 600000", "SUNIONSTORE union set", "DEL set",
            "HINCRBY hash hits 1", "HPERSIST hash FIELDS 1 hits",
        ]);
        replies[..5] == [101, 1, 1, 1, 101].map(Reply::Integer)
            && replies[5].items() == [Reply::Integer(1)]
    });
    wait_until("the target expires them", || {
        reader.ok("EXISTS hits set").integer() + reader.ok("HEXISTS hash hits").integer() == 0
    });
    migrate(&source, &target, "").exits(0);
    assert_eq!(reader.ok("GET hits").text(), "101");
    assert_same_content(&source, &target);
}

/// `PERDURE_SEED` picks the commands.
#[test]
fn every_command_with_near_deadlines_flushes_and_kills_ends_in_the_same_content() {
    let (source, target) = pair();
    let seed = from_env("PERDURE_SEED").unwrap_or(0);
    let mut workload = Workload::new(seed, Deadlines::NearToo);
    let load = Load::start(&source, move |client, round| {
        for command in workload.filling(10, now_ms()) {
            client.try_call(&command.args)?;
        }
        if round == 150 {
            client.try_call(&["FLUSHDB"])?;
        }
        sleep(Duration::from_millis(2));
        Ok(())
    });
    for _ in 0..3 {
        load.wait_for_rounds(60);
        let mut following = Migration::start(&source, &target, "--follow");
        following.wait_for("commands/s");
        load.wait_for_rounds(120);
    }
    load.stop();
    let calm_ms = now_ms() + 4100;
    migrate(&source, &target, "").exits(0);
    wait_until("the near deadlines have passed", || now_ms() > calm_ms);
    assert_same_content(&source, &target);
}
