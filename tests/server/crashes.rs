//! `kill -9` loses nothing that a client was told, and leaves no transaction half done.

use std::io;
use std::ops::RangeInclusive;
use std::thread;
use std::time::Duration;

use crate::support::{Client, Launch, Reply, Server, seeded, wait_until};

const WRITERS: usize = 4;
const CRASHES: usize = 6;

/// Each step adds an item and deletes the one this many steps back.
const KEPT_ITEMS: i64 = 100;

#[test]
fn a_crash_loses_no_acknowledged_write_with_fsync_always() {
    crash_repeatedly(Launch::perdure().set("appendfsync", "always"));
}

#[test]
fn a_crash_loses_no_acknowledged_write_with_fsync_everysec() {
    crash_repeatedly(Launch::perdure().set("appendfsync", "everysec"));
}

#[test]
fn a_crash_loses_no_acknowledged_write_with_fsync_no() {
    crash_repeatedly(Launch::perdure().set("appendfsync", "no"));
}

#[test]
fn a_crash_loses_no_acknowledged_write_with_several_io_threads() {
    crash_repeatedly(Launch::perdure().set("io-threads", "4"));
}

fn crash_repeatedly(launch: Launch) {
    let mut rng = seeded();
    let mut server = launch.set("appendonly", "yes").start();
    let mut steps = [0; WRITERS];
    for _ in 0..CRASHES {
        let allowed = write_until_killed(&mut server, steps, &mut rng);
        if rng.bool() {
            // A second crash, during recovery.
            server.spawn();
            thread::sleep(Duration::from_micros(rng.u64(..30_000)));
            server.kill();
        }
        server.start();
        let mut client = server.client();
        for (writer, allowed) in allowed.iter().enumerate() {
            steps[writer] = recovered_steps(&mut client, writer);
            assert!(allowed.contains(&steps[writer]), "writer {writer}: {steps:?}, {allowed:?}");
        }
    }
}

/// Returns for each writer the steps that may survive: from those that any client saw, to those sent.
fn write_until_killed(
    server: &mut Server,
    steps: [i64; WRITERS],
    rng: &mut fastrand::Rng,
) -> [RangeInclusive<i64>; WRITERS] {
    thread::scope(|scope| {
        let writers: [_; WRITERS] = std::array::from_fn(|writer| {
            let client = server.client();
            scope.spawn(move || write(client, writer, steps[writer]))
        });
        let (reader, saver, saver_rng) = (server.client(), server.client(), rng.fork());
        let reader = scope.spawn(|| read(reader));
        scope.spawn(|| save_and_rewrite(saver, saver_rng));
        let mut observer = server.client();
        for (writer, &before) in steps.iter().enumerate() {
            let line = format!("STRLEN tally:{writer}");
            wait_until("each writer has got through", || observer.ok(&line).integer() > before);
        }
        thread::sleep(Duration::from_millis(rng.u64(..380)));
        assert!(!server.has_exited(), "the server ended by itself");
        server.kill();
        let seen = reader.join().unwrap();
        let written = writers.map(|writer| writer.join().unwrap());
        std::array::from_fn(|index| {
            seen[index].max(*written[index].start())..=*written[index].end()
        })
    })
}

fn item(step: i64) -> String {
    // Some are larger than a disk page.
    format!("{step}.").repeat(if step % 16 == 0 { 2000 } else { 5 })
}

/// Returns the steps from the last acknowledged to the last sent.
fn write(mut client: Client, writer: usize, mut done: i64) -> RangeInclusive<i64> {
    let pipeline = 1 + 3 * writer as i64;
    loop {
        let transaction = |step| {
            [
                "MULTI".to_owned(),
                format!("INCR steps:{writer}"),
                format!("SET item:{writer}:{step} {}", item(step)),
                format!("DEL item:{writer}:{}", step - KEPT_ITEMS),
                format!("APPEND tally:{writer} x"),
                "EXEC".to_owned(),
            ]
        };
        let commands: Vec<_> = (done + 1..=done + pipeline).flat_map(transaction).collect();
        let Ok(replies) = client.try_pipeline(&commands) else { return done..=done + pipeline };
        done += pipeline;
        assert_eq!(replies.last().unwrap().items()[0], Reply::Integer(done));
    }
}

/// Returns the most steps that it saw of each writer.
fn read(mut client: Client) -> [i64; WRITERS] {
    let mut seen = [0; WRITERS];
    for writer in (0..WRITERS).cycle() {
        let Ok(reply) = client.try_call(&["STRLEN", &format!("tally:{writer}")]) else { break };
        seen[writer] = reply.integer();
    }
    seen
}

fn save_and_rewrite(mut client: Client, mut rng: fastrand::Rng) -> io::Result<()> {
    loop {
        // Either is refused while the other runs, which is fine.
        client.try_call(&[if rng.bool() { "BGSAVE" } else { "BGREWRITEAOF" }])?;
        thread::sleep(Duration::from_millis(rng.u64(..60)));
    }
}

/// Checks that a writer's keys are exactly what some number of whole steps make, and returns it.
fn recovered_steps(client: &mut Client, writer: usize) -> i64 {
    let steps = client.ok(&format!("STRLEN tally:{writer}")).integer();
    let counter = client.ok(&format!("GET steps:{writer}"));
    assert_eq!(counter, if steps == 0 { Reply::NullBulk } else { Reply::bulk(steps.to_string()) });
    let items = client.ok(&format!("KEYS item:{writer}:*"));
    assert_eq!(items.items().len() as i64, steps.min(KEPT_ITEMS));
    for step in (steps - KEPT_ITEMS).max(0) + 1..=steps {
        assert_eq!(client.ok(&format!("GET item:{writer}:{step}")), Reply::bulk(item(step)));
    }
    steps
}
