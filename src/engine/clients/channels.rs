//! Who is subscribed to what. A message is encoded once for all who get it in the same form.

use std::sync::Arc;

use ahash::{HashMap, HashSet};

use super::{Clients, Postage};
use crate::resp::{encode, glob};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Channel,
    Pattern,
    ShardChannel,
}

pub type Subscribers = HashMap<Arc<[u8]>, HashSet<u64>>;

impl Scope {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];
}

impl Clients {
    pub fn subscribers(&self, scope: Scope) -> &Subscribers {
        &self.subscribers[scope as usize]
    }

    pub fn subscribe(&mut self, id: u64, scope: Scope, name: &[u8]) {
        let Some(record) = self.records.by_id.get_mut(&id) else { return };
        let entry = self.subscribers[scope as usize].entry(name.into());
        record.subscriptions[scope as usize].insert(entry.key().clone());
        entry.or_default().insert(id);
    }

    pub fn unsubscribe(&mut self, id: u64, scope: Scope, name: &[u8]) {
        let Some(record) = self.records.by_id.get_mut(&id) else { return };
        record.subscriptions[scope as usize].remove(name);
        let by_name = &mut self.subscribers[scope as usize];
        if by_name.get_mut(name).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            by_name.remove(name);
        }
    }

    pub(super) fn unsubscribe_from_all(&mut self, id: u64) {
        for scope in Scope::ALL {
            while let Some(name) = self.get(id).and_then(|it| it.subscribed(scope).first().cloned())
            {
                self.unsubscribe(id, scope, &name);
            }
        }
    }

    /// Returns how many subscriptions got the message. Patterns do not match shard channels.
    pub fn publish(
        &mut self,
        scope: Scope,
        channel: &[u8],
        text: &[u8],
        postage: Postage,
    ) -> usize {
        let mut receivers = 0;
        let mut send = |ids: &HashSet<u64>, parts: &[&[u8]]| {
            self.scratch.clear();
            encode::command(&mut self.scratch, parts);
            ids.iter().for_each(|&id| self.records.push(id, &self.scratch, postage));
            receivers += ids.len();
        };
        if let Some(ids) = self.subscribers[scope as usize].get(channel) {
            send(
                ids,
                &[if scope == Scope::Channel { b"message" } else { b"smessage" }, channel, text],
            );
        }
        if scope == Scope::Channel {
            for (pattern, ids) in &self.subscribers[Scope::Pattern as usize] {
                if glob::matches(pattern, channel) {
                    send(ids, &[b"pmessage", pattern, channel, text]);
                }
            }
        }
        self.scratch.clear();
        self.scratch.shrink_to(64 << 10);
        receivers
    }
}
