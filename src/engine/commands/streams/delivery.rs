//! Hands entries to a consumer. Every change made here is logged here, as its effect.

use crate::engine::Effects;
use crate::keyspace::{Event, Keyspace};
use crate::value::Kind;
use crate::value::stream::{Group, Id, Pending};

/// An attempt that gets nothing renews a consumer's seen time only once it is this old. Renewing
/// it is a write, and idle consumers may poll without pause.
const SEEN_STEP_MS: u64 = 50;

/// Who asks, and when.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
    pub now_ms: u64,
}

impl Visit<'_> {
    /// Announces the consumer if `Delivery::start` is about to create it.
    pub fn announce(self, db: &Keyspace) {
        let group = || super::get(db, self.key).ok()??.groups.get(self.group);
        if db.changes.is_on && group().is_some_and(|group| group.consumer(self.consumer).is_none())
        {
            db.report(self.key, Event::Named(Kind::Stream, "xgroup-createconsumer"));
        }
    }
}

pub struct Delivery<'a> {
    pub group: &'a mut Group,
    pub has_changed: bool,
    visit: Visit<'a>,
    effects: &'a mut Effects,
}

impl<'a> Delivery<'a> {
    /// Creates the consumer if it is new.
    pub fn start(visit: Visit<'a>, group: &'a mut Group, effects: &'a mut Effects) -> Self {
        let Visit { key, group: name, consumer, now_ms } = visit;
        let seen_ms = group.consumer(consumer).map(|consumer| consumer.seen_ms);
        let has_changed = seen_ms.is_none_or(|seen_ms| seen_ms.abs_diff(now_ms) >= SEEN_STEP_MS);
        if has_changed {
            group.see_consumer(consumer, now_ms);
            match seen_ms {
                None => effects.log(&[b"XGROUP", b"CREATECONSUMER", key, name, consumer]),
                // No entry has this id, so the claim is an attempt and nothing more.
                Some(_) => effects.log(&[b"XCLAIM", key, name, consumer, b"0", b"0-0"]),
            }
        }
        Self { group, has_changed, visit, effects }
    }

    /// Makes an entry of the stream pending for the consumer.
    pub fn assign(&mut self, id: Id, delivered_ms: u64, deliveries: u64) {
        self.deliver(id, delivered_ms, deliveries, true);
    }

    /// Like `assign`, for an entry that the consumer reads again, which does not make it active.
    /// Only this is logged without FORCE, and so replay can tell.
    pub fn redeliver(&mut self, id: Id, delivered_ms: u64, deliveries: u64) {
        self.deliver(id, delivered_ms, deliveries, false);
    }

    fn deliver(&mut self, id: Id, delivered_ms: u64, deliveries: u64, is_new: bool) {
        let Visit { key, group, consumer: name, now_ms } = self.visit;
        let consumer = self.group.see_consumer(name, now_ms);
        if is_new {
            consumer.active_ms = Some(now_ms);
        }
        let owner = Some(consumer.owner);
        self.group.pending.put(Pending { id, owner, delivered_ms, deliveries });
        self.log(11 + usize::from(is_new)).args([b"XCLAIM", key, group, name, b"0", &id.text()]);
        self.effects.arg("TIME").integer(delivered_ms).arg("RETRYCOUNT").integer(deliveries);
        self.effects.args(is_new.then_some("FORCE")).arg("JUSTID");
    }

    /// Drops a pending entry whose message is gone.
    pub fn drop_pending(&mut self, id: Id) {
        let Visit { key, group, .. } = self.visit;
        if self.group.pending.remove(id) {
            self.log(4).args([b"XACK", key, group, &id.text()]);
        }
    }

    /// Must follow any change to the group's last delivered id.
    pub fn log_position(&mut self) {
        let Visit { key, group, .. } = self.visit;
        let id = self.group.last_delivered_id.text();
        let entries_read = self.group.entries_read.map_or(-1, |count| count as i64);
        self.log(7).args([b"XGROUP", &b"SETID"[..], key, group, &id, b"ENTRIESREAD"]);
        self.effects.integer(entries_read);
    }

    fn log(&mut self, arg_count: usize) -> &mut Effects {
        self.has_changed = true;
        self.effects.start(arg_count)
    }
}
