//! The recent refusals, for ACL LOG and INFO.

use std::collections::VecDeque;

use super::Context;
use crate::config::Config;
use crate::engine::Fields;
use crate::engine::clients::Record;
use crate::resp::Reply;

/// A refusal like one of the last few, within a minute of it, only adds to its count.
const GROUPING_ENTRIES: usize = 10;
const GROUPING_MS: u64 = 60_000;
/// A key or name may be huge, and comes from someone without permission.
const MAX_QUOTED_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

#[derive(PartialEq, Eq)]
pub struct Refusal {
    reason: Reason,
    context: Context,
    object: Vec<u8>,
    user: Vec<u8>,
}

struct Entry {
    refusal: Refusal,
    client: String,
    id: u64,
    count: u64,
    created_ms: u64,
    updated_ms: u64,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
    /// By `Reason`.
    totals: [u64; 4],
}

impl Refusal {
    pub fn new(reason: Reason, context: Context, object: &[u8], user: &[u8]) -> Self {
        let quoted = |text: &[u8]| text[..text.len().min(MAX_QUOTED_BYTES)].to_vec();
        Self { reason, context, object: quoted(object), user: quoted(user) }
    }
}

impl Log {
    pub fn add(&mut self, refusal: Refusal, sender: Option<&Record>, now_ms: u64, config: &Config) {
        let mut client = String::new();
        sender.inspect(|record| record.describe(now_ms, &mut client));
        self.totals[refusal.reason as usize] += 1;
        let is_alike =
            |it: &Entry| it.refusal == refusal && now_ms.abs_diff(it.updated_ms) <= GROUPING_MS;
        let alike = self.entries.iter().take(GROUPING_ENTRIES).position(is_alike);
        let (id, count, created_ms) = match alike.and_then(|at| self.entries.remove(at)) {
            Some(entry) => (entry.id, entry.count + 1, entry.created_ms),
            None => (self.next_id, 1, now_ms),
        };
        self.next_id = self.next_id.max(id + 1);
        self.entries.push_front(Entry {
            refusal,
            client,
            id,
            count,
            created_ms,
            updated_ms: now_ms,
        });
        self.entries.truncate(config.security.acllog_max_len);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn reset_stats(&mut self) {
        self.totals = Default::default();
    }

    pub fn describe(&self, fields: &mut Fields) {
        for (name, total) in ["auth", "cmd", "key", "channel"].into_iter().zip(self.totals) {
            fields.add(format_args!("acl_access_denied_{name}"), total);
        }
    }

    pub fn reply(&self, reply: &mut Reply, count: usize, now_ms: u64) {
        reply.array(count.min(self.entries.len()));
        for entry in self.entries.iter().take(count) {
            let refusal = &entry.refusal;
            reply.map(10);
            reply.bulk("count");
            reply.integer(entry.count);
            for (name, text) in [
                (
                    "reason",
                    ["auth", "command", "key", "channel"][refusal.reason as usize].as_bytes(),
                ),
                ("context", ["toplevel", "multi", "lua"][refusal.context as usize].as_bytes()),
                ("object", &refusal.object),
                ("username", &refusal.user),
            ] {
                reply.bulk(name);
                reply.bulk(text);
            }
            reply.bulk("age-seconds");
            reply.double(now_ms.saturating_sub(entry.updated_ms) as f64 / 1000.0);
            reply.bulk("client-info");
            reply.bulk(&entry.client);
            for (name, number) in [
                ("entry-id", entry.id),
                ("timestamp-created", entry.created_ms),
                ("timestamp-last-updated", entry.updated_ms),
            ] {
                reply.bulk(name);
                reply.integer(number);
            }
        }
    }
}
