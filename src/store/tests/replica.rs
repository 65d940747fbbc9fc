//! A replica with a clock and a disk of its own, fed by hand from a primary's files.

use std::sync::Arc;

use super::rig::{
    Clock, HOUR_MS, Node, Reply, assert_same, primary_address, snapshot_for_replica, with_node,
};
use crate::config::Config;
use crate::disk::sim::SimDisk;
use crate::log::Position;
use crate::store::{Feed, SyncError};

fn replica_config() -> Config {
    Config { replicaof: Some(primary_address()), ..Config::default() }
}

/// A new snapshot of the primary's, as a file of ours or as an RDB, and the feed that follows it.
fn offer(primary: &mut Node, as_rdb: bool) -> (Vec<u8>, Position, Feed) {
    primary.save().unwrap();
    let (payload, place) = snapshot_for_replica(primary.store, as_rdb).unwrap();
    let position = Position { history: place.lineage.id, repl_offset: place.repl_offset };
    (payload, position, Feed::new(Arc::new(place.lineage), place.repl_offset))
}

fn take_full_sync(
    replica: &mut Node,
    payload: &[u8],
    position: Position,
    may_wipe: bool,
) -> Result<(), SyncError> {
    replica.write_log().unwrap();
    let sync = replica.store.receive_full_sync(payload, position)?;
    replica.store.adopt(sync, &primary_address(), may_wipe)
}

fn news(primary: &mut Node, feed: &mut Feed) -> Vec<u8> {
    let mut units = Vec::new();
    primary.write_log().unwrap();
    while feed.has_news(primary.store) {
        feed.read_from_disk(primary.store, &mut units).unwrap();
    }
    units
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
        let units = news(self.primary, &mut self.feed);
        self.replica.store.with_engine(|engine| engine.follow(&units)).unwrap();
        self.replica.write_log().unwrap();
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
            take_full_sync(replica, &payload, position, true).unwrap();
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
                    ("SCAN", Reply::Array(mut parts)) => (parts[1].sort(1), Reply::Array(parts)).1,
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
fn a_stricter_appendfsync_on_the_primary_does_not_break_the_feed() {
    with_pair(|pair| {
        pair.primary.configure("appendfsync everysec");
        pair.write(&["SET unsynced 1"]);
        pair.primary.configure("appendfsync always");
        assert!(!pair.feed.has_news(pair.primary.store));
        pair.write(&["SET synced 1"]);
        pair.assert_equal("after the change");
    });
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

#[test]
fn a_redis_that_has_lost_its_data_stays_refused_across_restarts_until_it_is_asked_for() {
    let disk = SimDisk::default();
    // Each is a new start of the replica, and an RDB in a new history. Returns the keys it ends with.
    let sync = |keys: usize, may_wipe: bool| {
        let fill = |primary: &mut Node| {
            (0..keys).for_each(|key| drop(primary.run(&format!("SET {key} value"))));
            offer(primary, true)
        };
        let (payload, position, _) =
            with_node(&SimDisk::default(), &Config::default(), &Clock::default(), fill).unwrap();
        let take = |replica: &mut Node| {
            let outcome = take_full_sync(replica, &payload, position, may_wipe);
            assert!(matches!(outcome, Ok(()) | Err(SyncError::PrimaryLostData)));
            replica.run("DBSIZE").integer()
        };
        with_node(&disk, &replica_config(), &Clock::default(), take).unwrap()
    };
    assert_eq!([sync(40, false), sync(30, false)], [40, 30]);
    assert_eq!([sync(0, false), sync(25, false), sync(25, true)], [30, 30, 25]);
    assert_eq!([sync(24, false), sync(2, false), sync(23, false)], [24, 24, 24]);
}
