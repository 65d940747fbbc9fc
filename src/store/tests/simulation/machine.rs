//! One server with its disk and clock. Each step is a piece of the work of one of its threads.

use std::sync::mpsc;

use tokio::sync::oneshot;

use super::ledger::{Ledger, Moment, Read, Survives};
use super::requests::{Request, Requests, args, show};
use super::run::{Mutation, Run, one_in, one_of};
use super::trouble;
use crate::config::{Config, Fsync};
use crate::disk::sim::SimDisk;
use crate::engine::{Engine, Flow, Link, SaveKind, Served, Session};
use crate::resp::Protocol;
use crate::store::Pause;
use crate::store::checkpoint::Worker;
use crate::store::saver::Save;
use crate::store::saves::SaveResult;
use crate::store::tests::rig::{Clock, HOUR_MS, Node, respond};

const POLICIES: [&str; 4] = ["always", "always", "everysec", "no"];

pub struct Machine<'a> {
    pub disk: SimDisk,
    pub clock: Clock,
    pub node: Node<'a>,
    pub ledger: Ledger,
    /// Whether `appendonly` is ever off, or the data ever replaced.
    has_gaps_in_log: bool,
    /// The save that is running, and the moment that it holds.
    save: Option<(Save<'a>, usize)>,
    /// A client has been told that the log is on.
    is_log_promised: bool,
    /// Clients that wait to be told so.
    log_waiters: Vec<oneshot::Receiver<SaveResult>>,
    woken: (mpsc::Sender<Served>, mpsc::Receiver<Served>),
    last_client: u64,
    run: &'a Run,
}

struct Mailbox(mpsc::Sender<Served>);

impl Link for Mailbox {
    fn is_gone(&self) -> bool {
        false
    }

    fn deliver(self: Box<Self>, served: Served) {
        self.0.send(served).expect("the machine outlives its clients");
    }
}

impl<'a> Machine<'a> {
    pub fn new(config: &Config, has_gaps_in_log: bool, run: &'a Run) -> Self {
        let (mut disk, clock) = (run.new_disk(), Clock::default());
        clock.advance(one_of(&[0, 0, 700, HOUR_MS]));
        let config = varied(config, has_gaps_in_log);
        let (node, _) = trouble::start(&mut disk, &config, &clock, run);
        let mut machine = Self {
            ledger: Ledger::new(node.store.with_engine(Moment::of)),
            disk,
            clock,
            node,
            has_gaps_in_log,
            save: None,
            is_log_promised: config.appendonly,
            log_waiters: Vec::new(),
            woken: mpsc::channel(),
            last_client: 0,
            run,
        };
        machine.turn(|_| ());
        machine
    }

    /// Returns whether the process is to end.
    pub fn step(&mut self, requests: &mut Requests) -> bool {
        let choice = fastrand::u32(..200);
        self.run.trace(format_args!("  step {choice}"));
        match choice {
            0..110 if self.node.store.is_congested() => {}
            0..110 => drop(self.serve(requests.next(self.clock.now_ms()))),
            110..144 => self.at_risk(one_of(&[2, 2, 12]), |it| drop(it.node.writer.write())),
            144..152 => self.at_risk(6, |it| _ = it.node.store.log.prepare_spare(drop)),
            152..156 => self.at_risk(3, |it| drop(it.node.writer.seal())),
            156..160 => self.sync(),
            160..176 => self.advance_save(),
            176..186 => self.tick(),
            186..189 => self.at_risk(4, |it| {
                let store = it.node.store;
                store.drop_older_files(store.log.has_met_full_disk());
            }),
            189..192 => self.reconfigure(),
            192..196 => trouble::provoke(&self.disk, self.run),
            196 | 197 => self.recuperate(),
            198 => return self.stop_cleanly(),
            _ => return true,
        }
        false
    }

    /// Sends the replies that may now leave. Returns whether the process can go on.
    pub fn is_alive(&mut self) -> bool {
        self.send_replies();
        self.disk.has_power() && self.node.store.log.failure().is_none()
    }

    /// Crashes, starts again, and checks what the start finds.
    pub fn restart(&mut self) {
        let (run, mut config) = (self.run, self.node.store.engine.lock().config.clone());
        if !self.is_alive() && self.disk.has_power() {
            run.count("stops for a failed disk");
        }
        let crash = trouble::crash(&mut self.disk, run);
        (self.save, self.log_waiters) = (None, Vec::new());
        if one_in(5) {
            let copy = self.disk.after_power_cut(&mut fastrand::Rng::new());
            trouble::check_damaged_copy(&copy, &config, &self.ledger, !self.has_gaps_in_log, run);
            if !self.has_gaps_in_log {
                trouble::check_history(&copy, &config, &self.ledger, run);
            }
        }
        if one_in(4) {
            config = varied(&config, self.has_gaps_in_log);
        }
        self.clock.advance(one_of(&[1, 100, 5000]));
        let (node, later_crash) = trouble::start(&mut self.disk, &config, &self.clock, run);
        let found = node.store.with_engine(Moment::of);
        run.trace(format_args!("  started at offset {}: {:?}", found.offset, self.disk.names()));
        self.ledger.check(&found, crash.max(later_crash), run);
        (self.node, self.ledger) = (node, Ledger::new(found));
        self.is_log_promised = config.appendonly;
        self.turn(|_| ());
    }

    /// Runs `work` under the engine's lock, and records the moment after it.
    pub fn turn<R>(&mut self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let (result, moment, fsync) = self.node.store.with_engine(|engine| {
            let (result, moment, journal) = (work(engine), Moment::of(engine), &engine.journal);
            if !journal.is_replica() {
                let mut streamed = self.run.streamed.borrow_mut();
                streamed.record(journal.lineage(), journal.repl_offset(), moment.data.clone());
            }
            (result, moment, engine.config.appendfsync)
        });
        self.ledger.record(moment);
        self.ledger.promise(match fsync {
            _ if !self.is_log_promised => Survives::Nothing,
            Fsync::Always => Survives::PowerCut,
            Fsync::Everysec | Fsync::No => Survives::Kill,
        });
        for served in self.woken.1.try_iter().filter(|served| !served.reply.starts_with(b"-")) {
            self.ledger.hold_reply(served.wait_offset, None);
            self.run.count("clients woken");
        }
        result
    }

    /// Returns the replies. If the last command blocks, its client stays to be woken.
    pub fn serve(&mut self, request: Request) -> Vec<u8> {
        self.last_client += 1;
        let (mut session, mutation) = (Session::new(self.last_client, true), self.run.mutation);
        let (mut reply, mailbox) = (Vec::new(), Box::new(Mailbox(self.woken.0.clone())));
        let moment = self.ledger.now();
        let has_written = self.turn(|engine| {
            if mutation == Some(Mutation::ReplyGateForReads) {
                engine.keyspace.pending.durable = u64::MAX;
            }
            let (changes, mut flow) = (engine.keyspace.stats.changes, Flow::Continue);
            for args in &request {
                let bytes;
                (bytes, flow) = respond(engine, &mut session, args);
                reply.extend(bytes);
            }
            if let Flow::Block(block) = flow {
                engine.park(block, &session, Protocol::default(), mailbox);
            }
            engine.keyspace.stats.changes != changes
        });
        if self.run.is_traced {
            let (offset, shown) = (self.ledger.latest().offset, &reply[..reply.len().min(60)]);
            println!("    {} => {} @{offset}", show(&request), shown.escape_ascii());
        }
        let wait_offset =
            if mutation == Some(Mutation::ReplyGate) { 0 } else { session.wait_offset };
        let says = |word: &str| memchr::memmem::find(&reply, word.as_bytes()).is_some();
        if has_written {
            self.ledger.hold_reply(wait_offset, None);
        } else if !["MISCONF", "READONLY", "OOM "].into_iter().any(says) {
            let read = Read { moment, request, reply: reply.clone(), now_ms: self.clock.now_ms() };
            self.ledger.hold_reply(wait_offset, Some(read));
        }
        reply
    }

    /// Sometimes has the power fail within the next so many operations, and then does `work`.
    pub fn at_risk<R>(&mut self, operations: u64, work: impl FnOnce(&mut Self) -> R) -> R {
        if one_in(10) && self.disk.has_power() {
            self.disk.lose_power_after(fastrand::u64(..operations));
        }
        work(self)
    }

    /// Returns whether all that was queued is now acknowledged.
    pub fn write_log(&mut self) -> bool {
        self.node.write_log().is_ok() && self.node.store.log.backlog_bytes() == 0
    }

    /// Takes a new snapshot, and returns whether that succeeded.
    pub fn save(&mut self) -> bool {
        self.finish_save();
        self.begin_save();
        self.finish_save()
    }

    /// Returns whether a save was running, and succeeded.
    pub fn finish_save(&mut self) -> bool {
        let Some((save, moment)) = self.save.take() else { return false };
        let is_saved = self.node.finish_save(save).is_ok();
        self.run.count(if is_saved { "snapshots" } else { "failed snapshots" });
        if is_saved {
            self.ledger.secure(moment, Survives::PowerCut);
        }
        let waiting = self.log_waiters.len();
        // After a failure, a primary refuses writes until it can keep the promise.
        let is_primary = !self.node.store.engine.lock().journal.is_replica();
        self.log_waiters.retain_mut(|waiter| waiter.try_recv().is_err());
        self.is_log_promised |= self.log_waiters.len() < waiting && (is_saved || is_primary);
        self.turn(|_| ());
        is_saved
    }

    /// A replica applies its primary's stream whatever it refuses its own clients.
    pub fn change_role(&mut self, command: &[&str]) {
        self.is_log_promised &= self.node.store.log_has_base();
        self.serve(vec![args(command)]);
    }

    /// Once the disk is well again, writes must resume without a restart.
    pub fn recuperate(&mut self) {
        trouble::heal(&self.disk);
        self.finish_save();
        let _ = self.node.write_log();
        assert!(self.write_log(), "the log stays stalled");
        if self.node.store.pauses.has(Pause::FailedSave) {
            assert!(self.save(), "snapshots go on failing");
        }
        assert!(self.node.store.can_follow(), "writes stay held back");
        let reply = self.serve(vec![args(&["DEL", "counter"])]);
        assert!(!reply.starts_with(b"-MISCONF"), "{}", reply.escape_ascii());
    }

    fn send_replies(&mut self) {
        let sent = self.ledger.send_replies(self.node.store.log.acknowledged());
        self.run.add("writes acknowledged", sent);
    }

    fn sync(&mut self) {
        if self.at_risk(1, |it| it.node.store.log.sync()).is_ok() {
            self.ledger.secure_acknowledged();
        }
    }

    fn begin_save(&mut self) {
        self.node.store.request_save(one_of(&[SaveKind::Snapshot, SaveKind::Rewrite]));
        self.save = Some((self.node.store.begin_save(), self.ledger.now()));
        self.turn(|_| ());
    }

    fn advance_save(&mut self) {
        let Some((Save { checkpoint, .. }, _)) = &self.save else { return self.begin_save() };
        let (mut worker, pieces) = (Worker::default(), one_of(&[1, 10, 50, u32::MAX, u32::MAX]));
        let goes_on = checkpoint.as_ref().is_ok_and(|it| (0..pieces).all(|_| it.step(&mut worker)));
        if !goes_on {
            self.at_risk(14, Self::finish_save);
        }
    }

    fn tick(&mut self) {
        let backwards_ms = 2000u64.wrapping_neg();
        self.clock.advance(one_of(&[1, 1, 30, 30, 400, 400, 3000, 9 * HOUR_MS, backwards_ms]));
        let steps = one_of(&[0, 1, 100]);
        self.turn(|engine| (0..steps).any(|_| engine.sweep().wrapped));
    }

    fn reconfigure(&mut self) {
        let change = match self.has_gaps_in_log && !one_in(3) {
            true => one_of(&["appendonly yes", "appendonly yes", "appendonly no"]).into(),
            false => format!("appendfsync {}", one_of(&POLICIES)),
        };
        self.run.trace(format_args!("    CONFIG SET {change}"));
        match (self.node.configure(&change), change.as_str()) {
            (Some(waiter), _) => self.log_waiters.push(waiter),
            (None, "appendonly yes") => self.is_log_promised = true,
            (None, "appendonly no") => {
                (self.is_log_promised, self.log_waiters) = (false, Vec::new())
            }
            (None, _) => {}
        }
        self.turn(|_| ());
    }

    /// Returns whether it stopped. It then has lost nothing, whatever the settings.
    fn stop_cleanly(&mut self) -> bool {
        let store = self.node.store;
        store.pause(Pause::Shutdown, true);
        if store.has_unsaved_writes() && !self.save() {
            store.pause(Pause::Shutdown, false);
            return false;
        }
        if self.write_log() && self.node.writer.seal().is_ok() {
            self.ledger.secure(self.ledger.now(), Survives::PowerCut);
            self.run.count("clean stops");
        }
        true
    }
}

/// `config` with another choice of what is promised.
fn varied(config: &Config, may_turn_log_off: bool) -> Config {
    let appendonly = if may_turn_log_off && one_in(4) { "no" } else { "yes" };
    let changes = ["appendonly", appendonly, "appendfsync", one_of(&POLICIES)];
    config.with_changes(&changes.map(str::as_bytes)).unwrap()
}
