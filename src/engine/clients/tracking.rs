//! CLIENT TRACKING: tells clients when keys change that they may have cached.
//!
//! - As in Redis, a key is tracked by name, whatever its database, and until its next change.
//! - The table is bounded by telling clients that some keys have changed though they have not.

use std::collections::{BTreeMap, BTreeSet};

use super::mail::Records;
use super::{Clients, Postage};
use crate::keyspace::{Change, Event, Garbage};
use crate::resp::{Protocol, Reply};

/// After the limit has been lowered, one command forgets no more keys than this.
const MAX_EVICTIONS: usize = 1000;

type Key = Box<[u8]>;

/// One client's options.
#[derive(Clone, Default)]
pub struct Tracker {
    /// The client that gets the invalidations instead.
    pub redirect: Option<u64>,
    pub mode: TrackingMode,
    /// Only for `Broadcast`.
    pub prefixes: BTreeSet<Key>,
    pub skips_own_writes: bool,
    pub has_lost_redirect: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TrackingMode {
    #[default]
    Reads,
    OptIn,
    OptOut,
    Broadcast,
}

#[derive(Default)]
pub(super) struct Tracking {
    pub clients: usize,
    /// The ids are sorted, and may be of clients that have stopped tracking.
    pub readers: BTreeMap<Key, Vec<u64>>,
    pub reader_count: usize,
    /// Evictions go round the table from here.
    last_evicted: Key,
    pub prefixes: BTreeMap<Key, BTreeSet<u64>>,
    /// By prefix, the keys that the unit in progress has changed, and by which client.
    broadcasts: BTreeMap<Key, BTreeMap<Key, Option<u64>>>,
}

impl Clients {
    /// Replaces a client's options, or ends its tracking.
    pub fn track(&mut self, id: u64, tracker: Option<Tracker>) {
        let Some(record) = self.records.by_id.get_mut(&id) else { return };
        let tracking = &mut self.tracking;
        if let Some(old) = std::mem::replace(&mut record.tracker, tracker) {
            tracking.clients -= 1;
            for prefix in &old.prefixes {
                if tracking
                    .prefixes
                    .get_mut(prefix)
                    .is_some_and(|ids| ids.remove(&id) && ids.is_empty())
                {
                    tracking.prefixes.remove(prefix);
                }
            }
        }
        if let Some(new) = &record.tracker {
            tracking.clients += 1;
            for prefix in &new.prefixes {
                tracking.prefixes.entry(prefix.clone()).or_default().insert(id);
            }
        }
    }

    /// Whether the keys that a client's command reads are to be remembered.
    pub(super) fn tracks_reads(&self, id: u64, has_sent_caching: bool) -> bool {
        self.records.tracker(id).is_some_and(|tracker| match tracker.mode {
            TrackingMode::Reads => true,
            TrackingMode::OptIn => has_sent_caching,
            TrackingMode::OptOut => !has_sent_caching,
            TrackingMode::Broadcast => false,
        })
    }

    pub(super) fn remember_read(&mut self, id: u64, key: &[u8]) {
        let Tracking { readers, reader_count, .. } = &mut self.tracking;
        let ids = match readers.get_mut(key) {
            Some(ids) if ids.binary_search(&id).is_ok() => return,
            Some(ids) => ids,
            None => readers.entry(key.into()).or_default(),
        };
        *reader_count -= ids.len();
        if ids.len() == ids.capacity() {
            ids.retain(|&other| self.records.tracker(other).is_some());
        }
        ids.insert(ids.partition_point(|&other| other < id), id);
        *reader_count += ids.len();
    }

    /// `max_keys` of 0 means no limit.
    pub(super) fn bound_tracking(&mut self, max_keys: usize, postage: Postage) {
        let excess =
            if max_keys == 0 { 0 } else { self.tracking.readers.len().saturating_sub(max_keys) };
        for _ in 0..excess.min(MAX_EVICTIONS) {
            let Tracking { readers, last_evicted, .. } = &mut self.tracking;
            let next = readers.range(last_evicted.clone()..).chain(readers.iter()).next();
            let Some(key) = next.map(|(key, _)| key.clone()) else { return };
            self.invalidate_reads(&key, None, postage);
            self.tracking.last_evicted = key;
        }
    }

    /// `writer` is the client whose command made the changes.
    pub(super) fn invalidate(&mut self, changes: &[Change], writer: Option<u64>, postage: Postage) {
        for Change { key, event, .. } in changes {
            let writer = match event {
                Event::Missed | Event::Flushed => continue,
                Event::Expired | Event::FieldsExpired | Event::Evicted => None,
                _ => writer,
            };
            self.invalidate_reads(key, writer, postage);
            let Tracking { prefixes, broadcasts, .. } = &mut self.tracking;
            for prefix in prefixes.keys().filter(|prefix| key.starts_with(prefix)) {
                let sole_writer = broadcasts
                    .entry(prefix.clone())
                    .or_default()
                    .entry(key.clone())
                    .or_insert(writer);
                *sole_writer = writer.filter(|_| *sole_writer == writer);
            }
        }
    }

    /// Tells every tracking client to drop all that it has cached. Returns the table.
    pub(super) fn invalidate_all(&mut self, postage: Postage) -> Garbage {
        let ids: Vec<_> = self.iter().filter(|it| it.tracker.is_some()).map(|it| it.id).collect();
        ids.into_iter().for_each(|id| self.records.send_invalidation(id, None, postage));
        self.tracking.reader_count = 0;
        Box::new(std::mem::take(&mut self.tracking.readers))
    }

    /// Sends one message for each prefix under which keys have changed.
    pub(super) fn broadcast_invalidations(&mut self, postage: Postage) {
        for (prefix, changed) in std::mem::take(&mut self.tracking.broadcasts) {
            for &id in self.tracking.prefixes.get(&prefix).into_iter().flatten() {
                let wanted = changed.iter().filter(|&(_, &writer)| self.records.wants(id, writer));
                let keys: Vec<&[u8]> = wanted.map(|(key, _)| &**key).collect();
                if !keys.is_empty() {
                    self.records.send_invalidation(id, Some(&keys), postage);
                }
            }
        }
    }

    fn invalidate_reads(&mut self, key: &[u8], writer: Option<u64>, postage: Postage) {
        let ids = self.tracking.readers.remove(key).unwrap_or_default();
        self.tracking.reader_count -= ids.len();
        for id in ids {
            let broadcasts =
                self.records.tracker(id).is_some_and(|it| it.mode == TrackingMode::Broadcast);
            if !broadcasts && self.records.wants(id, writer) {
                self.records.send_invalidation(id, Some(&[key]), postage);
            }
        }
    }
}

impl Records {
    fn tracker(&self, id: u64) -> Option<&Tracker> {
        self.by_id.get(&id)?.tracker.as_ref()
    }

    fn wants(&self, id: u64, writer: Option<u64>) -> bool {
        self.tracker(id).is_some_and(|tracker| !tracker.skips_own_writes || writer != Some(id))
    }

    /// `None` stands for all keys. RESP2 has no pushes, so it needs a subscriber to redirect to.
    fn send_invalidation(&mut self, id: u64, keys: Option<&[&[u8]]>, postage: Postage) {
        let redirect = self.tracker(id).and_then(|tracker| tracker.redirect);
        let Some(receiver) = self.by_id.get(&redirect.unwrap_or(id)) else {
            return self.report_lost_redirect(id, postage);
        };
        let mut message = Reply::new(receiver.protocol);
        let head: &[&str] = match receiver.protocol {
            Protocol::Resp3 => &["invalidate"],
            _ if redirect.is_some() && receiver.is_subscribed() => {
                &["message", "__redis__:invalidate"]
            }
            _ => return,
        };
        message.array(head.len() + 1);
        head.iter().for_each(|word| message.bulk(word));
        match keys {
            Some(keys) => message.bulks(keys),
            None => message.null(),
        }
        self.push(receiver.id, &message.bytes, postage);
    }

    fn report_lost_redirect(&mut self, id: u64, postage: Postage) {
        let Some(record) = self.by_id.get_mut(&id) else { return };
        let Some(tracker) = &mut record.tracker else { return };
        tracker.has_lost_redirect = true;
        if record.protocol == Protocol::Resp3 {
            let mut message = Reply::default();
            message.array(2);
            message.bulk("tracking-redir-broken");
            message.integer(tracker.redirect.unwrap_or_default());
            self.push(id, &message.bytes, postage);
        }
    }
}
