//! What one process has held and promised, and whether the next start keeps those promises.
//!
//! It learns from the server only when each reply may leave. What that reply then obliges a later
//! start to find is worked out from the data.

use std::rc::Rc;

use super::data::Data;
use super::requests::{Request, show};
use super::run::Run;
use crate::engine::Engine;
use crate::log::Position;

/// The worst that a write is to survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Survives {
    Nothing,
    Kill,
    PowerCut,
}

pub struct Moment {
    pub offset: u64,
    pub position: Position,
    pub data: Rc<Data>,
}

/// A request that changed nothing.
pub struct Read {
    /// What it found. It may itself have deleted what had expired, which no reply waits for.
    pub moment: usize,
    pub request: Request,
    pub reply: Vec<u8>,
    pub now_ms: u64,
}

/// Moments are named by their place in `Ledger::moments`.
struct Reply {
    moment: usize,
    wait_offset: u64,
    promise: Survives,
    promised_since: usize,
    read: Option<Read>,
}

pub struct Ledger {
    moments: Vec<Moment>,
    /// The earliest moment that a start may find after a kill, and after a power cut.
    floor_after_kill: usize,
    floor_after_power_cut: usize,
    promise: Survives,
    /// What was written up to this moment had a weaker promise.
    promised_since: usize,
    held_replies: Vec<Reply>,
    sent_reads: Vec<Reply>,
}

impl Moment {
    pub fn of(engine: &mut Engine) -> Self {
        let (offset, position) = (engine.journal.offset(), engine.journal.position());
        Self { offset, position, data: Data::of(&mut engine.keyspace).into() }
    }
}

impl Ledger {
    /// What a start serves must survive anything.
    pub fn new(first: Moment) -> Self {
        Self {
            moments: vec![first],
            floor_after_kill: 0,
            floor_after_power_cut: 0,
            promise: Survives::Nothing,
            promised_since: 0,
            held_replies: Vec::new(),
            sent_reads: Vec::new(),
        }
    }

    pub fn now(&self) -> usize {
        self.moments.len() - 1
    }

    pub fn latest(&self) -> &Moment {
        &self.moments[self.now()]
    }

    /// A change that took no offset replaces the moment before, so that its loss shows.
    pub fn record(&mut self, moment: Moment) {
        self.moments.pop_if(|last| last.offset == moment.offset);
        self.moments.push(moment);
    }

    /// Takes back the latest moment, which was recorded in case it came.
    pub fn retract(&mut self) {
        self.moments.pop();
    }

    pub fn promise(&mut self, promise: Survives) {
        if promise > self.promise {
            self.promised_since = self.now();
        }
        self.promise = promise;
        self.held_replies.iter_mut().for_each(|reply| reply.promise = reply.promise.min(promise));
    }

    /// Notes a reply to what has just run, which is a write unless it is a `read`.
    pub fn hold_reply(&mut self, wait_offset: u64, read: Option<Read>) {
        let moment = read.as_ref().map_or(self.now(), |read| read.moment);
        let (promise, promised_since) = (self.promise, self.promised_since);
        self.held_replies.push(Reply { moment, wait_offset, promise, promised_since, read });
    }

    /// Returns how many writes that acknowledges.
    pub fn send_replies(&mut self, acknowledged: u64) -> u64 {
        let is_due = |reply: &mut Reply| reply.wait_offset <= acknowledged;
        let (reads, writes): (Vec<_>, _) =
            self.held_replies.extract_if(.., is_due).partition(|reply| reply.read.is_some());
        self.sent_reads.extend(reads);
        writes.iter().for_each(|write| self.secure(write.moment, write.promise));
        writes.len() as u64
    }

    /// Bytes for a replica are held back just as replies are.
    pub fn send_stream(&mut self, end: Position) {
        let moment = self.moments.iter().position(|moment| moment.position == end);
        if let Some(moment) = moment.filter(|&moment| moment > self.promised_since) {
            self.secure(moment, self.promise);
        }
    }

    pub fn secure(&mut self, moment: usize, survives: Survives) {
        if survives >= Survives::Kill {
            self.floor_after_kill = self.floor_after_kill.max(moment);
        }
        if survives == Survives::PowerCut {
            self.floor_after_power_cut = self.floor_after_power_cut.max(moment);
        }
    }

    /// After a sync of the log, all that was acknowledged is as safe as under `always`.
    pub fn secure_acknowledged(&mut self) {
        self.secure(self.floor_after_kill, Survives::PowerCut);
    }

    /// Panics unless `found` is one of the moments, and holds all that was to survive the `crash`.
    pub fn check(&self, found: &Moment, crash: Survives, run: &Run) {
        let at = self.moments.iter().rposition(|moment| moment.offset <= found.offset);
        let Some(at) = at else {
            return assert_eq!(crash, Survives::Nothing, "what the last start served is undone");
        };
        if let Some(difference) = self.moments[at].data.difference(&found.data) {
            panic!("the data is not as it was at offset {}: {difference}", found.offset);
        }
        let floor = match crash {
            Survives::Nothing => return,
            Survives::Kill => self.floor_after_kill,
            Survives::PowerCut => self.floor_after_power_cut,
        };
        assert!(
            at >= floor,
            "an acknowledged write is lost: the data is at offset {}, not {}",
            found.offset,
            self.moments[floor].offset
        );
        let is_at_risk =
            |it: &&Reply| it.promise >= crash && (it.promised_since..it.moment).contains(&at);
        for sent in self.sent_reads.iter().filter(is_at_risk) {
            let Read { request, reply, now_ms, .. } = sent.read.as_ref().expect("it is a read");
            let reply_at = |moment: usize| self.moments[moment].data.reply_to(request, *now_ms);
            let after_crash = reply_at(at);
            // A reply that depends on chance or on settings is compared with one made the same way.
            let stands = after_crash == *reply || after_crash == reply_at(sent.moment);
            assert!(stands, "what a client read is undone: {:.200}", show(request));
            run.count("reads checked against a loss");
        }
    }
}
