//! A replica with a clock and a disk of its own, fed by hand from a primary's files.

use std::sync::Arc;

use super::rig::{Clock, Content, Node, Reply, assert_same, with_node};
use super::workload::{Deadlines, Workload};
use crate::config::{Address, Config, Family};
use crate::disk::sim::SimDisk;
use crate::log::Position;
use crate::store::{Feed, RdbOptions};

const HOUR_MS: u64 = 3_600_000;

fn address() -> Address {
    Address { host: "primary".into(), port: 1 }
}

fn replica_config() -> Config {
    Config { replicaof: Some(address()), ..Config::default() }
}

/// A new snapshot of the primary's, as a file of ours or as an RDB, and the feed that follows it.
fn offer(primary: &mut Node, as_rdb: bool) -> (Vec<u8>, Position, Feed) {
    primary.save().unwrap();
    let (snapshot, mut payload) = (primary.store.newest_snapshot().unwrap(), Vec::new());
    if as_rdb {
        let dialect = Box::new(|needs: crate::interop::Needs| needs.widest(Family::Redis));
        let options = RdbOptions { dialect, keys: true, functions: true, for_replica: true };
        primary.store.write_rdb(&snapshot, &options, &mut payload).unwrap();
    } else {
        payload.extend(snapshot.file.read(0, usize::MAX).unwrap());
    }
    let place = snapshot.summary.stream.clone();
    let position = Position { history: place.lineage.id, repl_offset: place.repl_offset };
    (payload, position, Feed::new(Arc::new(place.lineage), place.repl_offset))
}

fn take_full_sync(replica: &mut Node, payload: &[u8], position: Position) -> Option<()> {
    replica.write_log().ok()?;
    let sync = replica.store.receive_full_sync(payload, position).ok()?;
    replica.store.adopt(sync, &address(), true).ok()
}

fn news(primary: &mut Node, feed: &mut Feed) -> Vec<u8> {
    let mut units = Vec::new();
    primary.write_log().unwrap();
    while feed.has_news(primary.store) {
        feed.read_from_disk(primary.store, &mut units).unwrap();
    }
    units
}

fn follow(replica: &mut Node, units: &[u8]) -> Option<()> {
    replica.store.with_engine(|engine| engine.follow(units)).unwrap();
    replica.write_log().ok()
}

fn sweep(node: &Node) {
    while !node.store.with_engine(|engine| engine.sweep()).wrapped {}
}

struct Pair<'a, 'p, 'r> {
    primary: &'a mut Node<'p>,
    replica: &'a mut Node<'r>,
    feed: Feed,
    primary_clock: Clock,
    replica_clock: Clock,
    replica_disk: &'a SimDisk,
}

impl Pair<'_, '_, '_> {
    fn relay(&mut self) {
        follow(self.replica, &news(self.primary, &mut self.feed)).unwrap();
    }

    fn write(&mut self, lines: &[&str]) {
        lines.iter().for_each(|line| assert!(!self.primary.run(line).is_error(), "{line}"));
        self.relay();
    }

    /// Compares all that is stored, expired or not, also after a restart of the replica.
    #[track_caller]
    fn assert_equal(&mut self, context: &str) {
        let (expected, disk) = (self.primary.content(), self.replica_disk.after_kill());
        assert_same(&expected, &self.replica.content(), context);
        let restarted = with_node(&disk, &replica_config(), &self.replica_clock, |it| it.content());
        assert_same(&expected, &restarted.unwrap(), context);
    }
}

fn with_pair(test: impl FnOnce(&mut Pair)) {
    let (primary_clock, replica_clock) = (Clock::default(), Clock::default());
    let replica_disk = &SimDisk::default();
    with_node(&SimDisk::default(), &Config::default(), &primary_clock.clone(), |primary| {
        with_node(replica_disk, &replica_config(), &replica_clock.clone(), |replica| {
            let (payload, position, feed) = offer(primary, false);
            take_full_sync(replica, &payload, position).unwrap();
            test(&mut Pair { primary, replica, feed, primary_clock, replica_clock, replica_disk });
        })
    })
    .flatten()
    .unwrap();
}

/// Every key but `kept`, `some` and `list` is gone in a minute, and so is the field `brief`.
fn write_timed(pair: &mut Pair, value: &str) {
    pair.write(&[
        "SET string 1 EX 60",
        "SET kept 1",
        &format!("HSET all brief {value}"),
        &format!("HSET some brief {value} kept 1"),
        "HEXPIRE all 60 FIELDS 1 brief",
        "HEXPIRE some 60 FIELDS 1 brief",
        "RPUSH list ing",
        "SADD set m",
        "ZADD sorted 1 m",
        "XADD stream 1-1 f v",
        "EXPIRE set 60",
        "EXPIRE sorted 60",
        "EXPIRE stream 60",
    ]);
}

#[test]
fn a_replica_that_is_ahead_hides_what_is_due_from_every_read_and_deletes_nothing() {
    let reads = [
        "GET string",
        "MGET kept string",
        "STRLEN string",
        "TTL string",
        "TYPE all",
        "KEYS *",
        "EXISTS string all set sorted stream",
        "TOUCH all",
        "SCAN 0 COUNT 1000",
        "DUMP string",
        "DUMP all",
        "DUMP some",
        "HLEN all",
        "HLEN some",
        "HGETALL all",
        "HGETALL some",
        "HGET some brief",
        "HMGET some brief kept",
        "HEXISTS some brief",
        "HSTRLEN some brief",
        "HKEYS some",
        "HVALS some",
        "HSCAN some 0",
        "HRANDFIELD some -9",
        "HRANDFIELD all",
        "HTTL some FIELDS 2 brief kept",
        "SUNION set",
        "SCARD set",
        "ZRANGE sorted 0 -1",
        "XLEN stream",
        "XREAD STREAMS stream 0",
        "OBJECT ENCODING all",
        "MEMORY USAGE string",
        "SORT_RO list BY nosort GET str*",
        "SORT_RO names BY nosort GET *->brief",
        "SORT_RO set",
        "EVAL return(redis.call('GET','string')) 0",
        "EVAL_RO return(redis.call('HLEN','some')) 0",
    ];
    for value in ["v".into(), "v".repeat(10_000)] {
        with_pair(|pair| {
            write_timed(pair, &value);
            pair.write(&["RPUSH names some all"]);
            let read = |node: &mut Node| {
                reads.map(|line| match (&line[..4], node.run(line)) {
                    ("KEYS", mut keys) => (keys.sort(1), keys).1,
                    (_, reply) => reply,
                })
            };
            let before = read(pair.replica);
            pair.replica_clock.advance(HOUR_MS);
            let hidden = read(pair.replica);
            for _ in 0..50 {
                let key = pair.replica.run("RANDOMKEY").text();
                assert!(["kept", "some", "list", "names"].contains(&key.as_str()), "{key}");
            }
            sweep(pair.replica);
            pair.assert_equal("after the reads");

            // The replies must be those of a primary that has really deleted it all.
            pair.primary_clock.advance(HOUR_MS);
            sweep(pair.primary);
            assert_eq!(pair.primary.run("DBSIZE").integer(), 4);
            for (index, expected) in read(pair.primary).iter().enumerate() {
                assert_eq!(&hidden[index], expected, "{}", reads[index]);
                assert_ne!(&before[index], expected, "{} shows nothing", reads[index]);
            }
        });
    }
}

#[test]
fn late_commands_of_the_primary_find_everything_live() {
    with_pair(|pair| {
        write_timed(pair, "1");
        pair.replica_clock.advance(HOUR_MS);
        pair.write(&[
            "INCR string",
            "COPY string copy",
            "PERSIST string",
            "HINCRBY all brief 1",
            "COPY some twin",
            "HPERSIST all FIELDS 1 brief",
            "SORT set ALPHA STORE stored",
            "SORT list BY nosort GET str* STORE found",
            "SET fresh 1 EX 60",
            "HSETEX some EX 60 FIELDS 1 fresh 1",
        ]);
        pair.assert_equal("late commands");
        for (line, expected) in
            [("GET string", "2"), ("HGET all brief", "2"), ("LINDEX stored 0", "m")]
        {
            assert_eq!(pair.replica.run(line), Reply::bulk(expected), "{line}");
        }
        assert_eq!(pair.replica.run("EXISTS copy fresh").integer(), 0);
        assert_eq!(pair.replica.run("HLEN twin").integer(), 1);
    });
}

#[test]
fn a_replica_that_is_behind_deletes_when_the_primary_does() {
    with_pair(|pair| {
        pair.primary_clock.advance(HOUR_MS);
        write_timed(pair, "1");
        for line in ["PEXPIRETIME string", "HPEXPIRETIME some FIELDS 1 brief"] {
            assert_eq!(pair.replica.run(line), pair.primary.run(line), "{line}");
        }
        pair.primary_clock.advance(HOUR_MS);
        pair.write(&["INCR string", "HINCRBY some brief 5"]);
        assert_eq!(pair.replica.run("GET string"), Reply::bulk("1"));
        assert_eq!(pair.replica.run("HGET some brief"), Reply::bulk("5"));
        assert_eq!(pair.replica.run("EXISTS all set").integer(), 2);
        sweep(pair.primary);
        pair.relay();
        assert_eq!(pair.replica.run("EXISTS all set").integer(), 0);
        pair.assert_equal("after the sweep");
    });
}

#[test]
fn random_writes_and_reads_leave_both_equal_under_any_skew() {
    for (seed, skews_ms) in (0..).zip([[0, HOUR_MS], [HOUR_MS, 0], [0, 700], [700, 0]]) {
        with_pair(|pair| {
            pair.primary_clock.advance(skews_ms[0]);
            pair.replica_clock.advance(skews_ms[1]);
            let mut workload = Workload::new(seed, Deadlines::NearToo);
            for _ in 0..60 {
                for command in workload.filling(10, pair.primary_clock.now_ms()) {
                    pair.primary.call(&command.args);
                    pair.replica.call(&command.args);
                }
                pair.relay();
                pair.primary_clock.advance(150);
                pair.replica_clock.advance(150);
                sweep(pair.primary);
                sweep(pair.replica);
            }
            pair.relay();
            pair.assert_equal(&format!("seed {seed}"));
        });
    }
}

#[test]
fn promotion_starts_expiry_at_once() {
    with_pair(|pair| {
        write_timed(pair, "1");
        pair.replica_clock.advance(HOUR_MS);
        sweep(pair.replica);
        assert_eq!(pair.replica.run("DBSIZE").integer(), 8);
        pair.replica.run("REPLICAOF NO ONE");
        sweep(pair.replica);
        assert_eq!(pair.replica.run("DBSIZE").integer(), 3);
        pair.primary_clock.advance(HOUR_MS);
        sweep(pair.primary);
        assert_same(&pair.primary.content(), &pair.replica.content(), "promoted");
    });
}

#[test]
fn a_writable_replica_expires_only_its_own_writes_also_after_a_restart() {
    let mut writable = replica_config();
    writable.replica_read_only = false;
    with_pair(|pair| {
        write_timed(pair, "1");
        pair.replica.run("CONFIG SET replica-read-only no");
        for line in ["SET saved 1 EX 60", "SET taken 1 EX 60", "HSETEX own EX 60 FIELDS 1 f 1"] {
            assert!(!pair.replica.run(line).is_error(), "{line}");
        }
        pair.replica.save().unwrap();
        assert_eq!(pair.replica.run("COPY saved logged").integer(), 1);
        pair.write(&["SET taken 2 EX 90"]);
        pair.replica_clock.advance(HOUR_MS);

        let (expected, disk) = (pair.primary.content(), pair.replica_disk.after_kill());
        let check = |node: &mut Node| {
            assert_eq!(node.run("DBSIZE").integer(), 12);
            sweep(node);
            assert_same(&expected, &node.content(), "after the sweep");
        };
        check(pair.replica);
        with_node(&disk, &writable, &pair.replica_clock, check).unwrap();
    });
}

/// What a primary held at one place of its stream, and what leads there from the place before.
struct Stage {
    position: Position,
    content: Content,
    payload: Vec<u8>,
    is_full_sync: bool,
}

/// Two full syncs of unrelated data, each with some of its stream.
fn stages() -> Vec<Stage> {
    let mut stages = Vec::new();
    for as_rdb in [true, false] {
        let record = |primary: &mut Node| {
            primary.run("SELECT 2");
            primary.run(&format!("HSET {as_rdb} f {}", "v".repeat(3000)));
            let (payload, position, mut feed) = offer(primary, as_rdb);
            stages.push(Stage {
                position,
                content: primary.content(),
                payload,
                is_full_sync: true,
            });
            for size in [1, 9000, 20] {
                let push = format!("RPUSH list {}", "x".repeat(size));
                for line in ["MULTI", "INCR count", &push, "EXEC"] {
                    primary.run(line);
                }
                let payload = news(primary, &mut feed);
                let position = Position { repl_offset: feed.next, ..position };
                let content = primary.content();
                stages.push(Stage { position, content, payload, is_full_sync: false });
            }
        };
        with_node(&SimDisk::default(), &Config::default(), &Clock::default(), record).unwrap();
    }
    stages
}

#[test]
fn a_power_cut_at_any_step_leaves_a_replica_whole_at_a_place_no_older_than_it_acknowledged() {
    let (stages, config, clock) = (stages(), replica_config(), Clock::default());
    let take = |replica: &mut Node, stage: &Stage| {
        if stage.is_full_sync {
            take_full_sync(replica, &stage.payload, stage.position)?;
            replica.write_log().ok()?;
        } else {
            follow(replica, &stage.payload)?;
        }
        let logged_end = replica.store.with_engine(|engine| engine.journal.logged_end());
        (replica.store.log.acknowledged() >= logged_end).then_some(())
    };
    // Returns how many stages were acknowledged.
    let run = |disk: &SimDisk| {
        let take_all = |replica: &mut Node| stages.iter().map_while(|it| take(replica, it)).count();
        with_node(disk, &config, &clock, take_all).unwrap_or(0)
    };
    let whole = SimDisk::default();
    assert_eq!(run(&whole), stages.len());
    for step in 0..=whole.steps() {
        let (disk, mut random) = (SimDisk::default(), fastrand::Rng::with_seed(step));
        disk.lose_power_after(step);
        let acknowledged = run(&disk);
        let check = |replica: &mut Node| {
            let position = replica.store.with_engine(|engine| engine.journal.position());
            let reached =
                stages.iter().position(|it| it.position == position).map_or(0, |at| at + 1);
            assert!((acknowledged..=acknowledged + 1).contains(&reached), "step {step}: {reached}");
            match stages[..reached].last() {
                Some(stage) => assert_same(&stage.content, &replica.content(), step),
                None => assert_eq!(replica.content().key_count(), 0, "step {step}"),
            }
            if let Some(next) = stages.get(reached) {
                take(replica, next).unwrap();
                assert_same(
                    &next.content,
                    &replica.content(),
                    format!("going on from step {step}"),
                );
            }
        };
        for _ in 0..2 {
            let found = with_node(&disk.after_power_cut(&mut random), &config, &clock, check);
            found.unwrap_or_else(|error| panic!("step {step}: {error}"));
        }
    }
}
