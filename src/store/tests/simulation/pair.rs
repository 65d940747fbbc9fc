//! The machines of one seed, and the link between them, as the server's replication tasks run it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ledger::{Moment, Survives};
use super::machine::Machine;
use super::requests::Requests;
use super::run::{Run, one_in, one_of};
use crate::config::Config;
use crate::log::Position;
use crate::store::Feed;
use crate::store::tests::rig::{primary_address, snapshot_for_replica};

/// Each is in force in about one seed in so many.
const SETTINGS: [(u32, &str); 5] = [
    (4, "--history-max-age 0"),
    (3, "--history-max-size 40000"),
    (8, "--dbfilename dump.rdb"),
    (8, "--maxmemory 150000 --maxmemory-policy allkeys-random"),
    (
        3,
        "--hash-max-listpack-entries 2 --set-max-intset-entries 3 --zset-max-listpack-entries 4 \
         --set-max-listpack-entries 1 --list-max-listpack-size 2 --stream-node-max-entries 3",
    ),
];

struct Pair<'a> {
    primary: Machine<'a>,
    replica: Machine<'a>,
    link: Option<Feed>,
    run: &'a Run,
}

pub fn live_through(run: &Run) {
    let chosen = SETTINGS.iter().filter(|(odds, _)| one_in(*odds));
    let words: Vec<_> = chosen.flat_map(|it| it.1.split_whitespace()).map(Into::into).collect();
    run.trace(format_args!("{words:?}"));
    let (config, mut requests) = (Config::from_args(&words).unwrap(), Requests::new());
    if one_in(3) {
        let replica = Config { replicaof: Some(primary_address()), ..config.clone() };
        let (primary, replica) =
            (Machine::new(&config, true, run), Machine::new(&replica, true, run));
        return Pair { primary, replica, link: None, run }.live(&mut requests);
    }
    let mut machine = Machine::new(&config, one_in(2), run);
    while !run.is_over() {
        if !machine.is_alive() || machine.step(&mut requests) {
            machine.restart();
        }
    }
}

impl Pair<'_> {
    fn live(mut self, requests: &mut Requests) {
        let mut ends = [false; 2];
        loop {
            self.restart(ends);
            if self.run.is_over() {
                return self.converge();
            }
            ends = [false; 2];
            match fastrand::u32(..300) {
                0..170 => ends[0] = self.primary.step(requests),
                170..240 => {
                    self.run.trace(format_args!("on the replica:"));
                    ends[1] = self.replica.step(requests);
                }
                240..290 if self.link.is_some() => self.relay(),
                240..265 => self.connect(),
                265..290 => {}
                290..295 => self.primary.turn(|engine| engine.broadcast(&["ping"])),
                295..298 => self.disconnect(),
                298 => self.converge(),
                _ => self.fail_over(),
            }
        }
    }

    /// Restarts each machine that `ends` or cannot go on.
    fn restart(&mut self, ends: [bool; 2]) {
        if ends[0] || !self.primary.is_alive() {
            self.link = None;
            self.primary.restart();
        }
        if ends[1] || !self.replica.is_alive() {
            self.run.trace(format_args!("on the replica:"));
            self.link = None;
            self.replica.restart();
            self.assert_replica_mirrors();
        }
    }

    fn connect(&mut self) {
        let store = self.primary.node.store;
        store.replication.needs_log.store(true, Relaxed);
        if one_in(2) {
            store.log.add_recent_reader();
        }
        self.link = self.resume().or_else(|| self.sync_fully());
    }

    fn disconnect(&mut self) {
        self.link = None;
        let replication = &self.primary.node.store.replication;
        if one_in(2) {
            replication.needs_log.store(false, Relaxed);
            replication.log_floor.store(u64::MAX, Relaxed);
        }
    }

    fn resume(&mut self) -> Option<Feed> {
        let (store, position) = (self.primary.node.store, self.replica.ledger.latest().position);
        let (mut feed, _) = store.resume_feed(position)?;
        self.primary.write_log().then_some(())?;
        feed.locate(store).ok()?;
        self.replica.node.store.continue_as(feed.history(), position, &primary_address()).unwrap();
        self.replica.turn(|_| ());
        self.run.count("resumed syncs");
        Some(feed)
    }

    fn sync_fully(&mut self) -> Option<Feed> {
        let (primary, replica) = (&mut self.primary, &mut self.replica);
        (primary.save() && primary.write_log()).then_some(())?;
        let (payload, place) = snapshot_for_replica(primary.node.store, one_in(4)).ok()?;
        let position = Position { history: place.lineage.id, repl_offset: place.repl_offset };
        replica.finish_save();
        let is_written = replica.write_log();
        let (store, failures) = (replica.node.store, replica.disk.failures());
        // A crash can leave the new data on the disk before memory has had it.
        let offset = replica.ledger.latest().offset + 1;
        replica.ledger.record(Moment {
            offset,
            position,
            data: self.run.streamed.borrow().at(position),
        });
        let adopted = store
            .receive_full_sync(&payload[..], position)
            .and_then(|sync| replica.at_risk(10, |_| store.adopt(sync, &primary_address(), true)));
        if let Err(error) = adopted {
            let has_cause = replica.disk.failures() > failures || !is_written;
            assert!(has_cause || !replica.is_alive(), "a full sync fails: {error}");
            if replica.is_alive() {
                replica.ledger.retract();
            }
            return None;
        }
        replica.ledger.secure(replica.ledger.now(), Survives::PowerCut);
        replica.turn(|_| ());
        self.run.count("full syncs");
        self.assert_replica_mirrors();
        Some(Feed::new(Arc::new(place.lineage), place.repl_offset))
    }

    /// Passes on some of the stream, and has the replica acknowledge it.
    fn relay(&mut self) {
        let (store, mut units) = (self.primary.node.store, Vec::new());
        let Some(feed) = self.link.as_mut() else { return };
        while units.is_empty() && feed.has_news(store) && self.replica.node.store.can_follow() {
            let read = feed.read_recent(store, &mut units).and_then(|is_read| match is_read {
                true => Ok(()),
                false => feed.read_from_disk(store, &mut units),
            });
            if let Err(error) = read {
                self.run.trace(format_args!("  the link is dropped: {error}"));
                return self.link = None;
            }
        }
        if units.is_empty() {
            return;
        }
        self.run.trace(format_args!("  the replica follows to {}", feed.next));
        store.replication.log_floor.store(one_of(&[feed.next, feed.next, u64::MAX]), Relaxed);
        self.primary
            .ledger
            .send_stream(Position { history: feed.history(), repl_offset: feed.next });
        let logged_end = self.replica.turn(|engine| {
            engine.follow(&units).unwrap();
            engine.journal.logged_end()
        });
        self.replica.ledger.hold_reply(logged_end, None);
        assert_eq!(self.replica.ledger.latest().position.repl_offset, feed.next);
        if one_in(8) {
            self.assert_replica_mirrors();
        }
    }

    fn fail_over(&mut self) {
        let address = primary_address();
        self.disconnect();
        self.replica.change_role(&["REPLICAOF", "NO", "ONE"]);
        self.primary.change_role(&["REPLICAOF", &address.host, &address.port.to_string()]);
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.run.count("failovers");
    }

    /// Once both disks are well, the replica must catch up.
    fn converge(&mut self) {
        for _ in 0..100 {
            self.primary.recuperate();
            self.replica.recuperate();
            match self.link {
                Some(_) => self.relay_all(),
                None => self.connect(),
            }
            self.restart([false; 2]);
            if self.replica.ledger.latest().position == self.primary.ledger.latest().position {
                return self.assert_replica_mirrors();
            }
        }
        panic!("the replica never catches up");
    }

    fn relay_all(&mut self) {
        self.primary.write_log();
        let store = self.primary.node.store;
        while self.link.as_ref().is_some_and(|feed| feed.has_news(store)) {
            self.relay();
            self.replica.write_log();
        }
    }

    fn assert_replica_mirrors(&self) {
        let Moment { position, data, .. } = self.replica.ledger.latest();
        if let Some(difference) = self.run.streamed.borrow().at(*position).difference(data) {
            panic!(
                "the replica differs from its primary at {}: {difference}",
                position.repl_offset
            );
        }
    }
}
