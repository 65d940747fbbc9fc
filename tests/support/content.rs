//! A server's whole logical content, read with plain commands so that any two servers compare.
//! Encodings, hash order and statistics are left out.

use std::collections::{BTreeMap, BTreeSet};

use super::{Client, Reply, quote};

const DATABASES: usize = 16;

/// Only Valkey takes a later deadline for a field. It becomes this one anywhere else.
const LAST_FIELD_DEADLINE_MS: i64 = (1 << 46) - 1;

/// Parts of `XINFO STREAM` that describe the implementation or move with the clock.
const NOT_CONTENT: &[&str] = &[
    "radix-tree-keys",
    "radix-tree-nodes",
    "seen-time",
    "active-time",
    "pids-tracked",
    "iids-tracked",
    "iids-duplicates",
];

/// Parts of `XINFO STREAM` that Valkey does not have.
const REDIS_ONLY: &[&str] = &[
    "idmp-duration",
    "idmp-maxsize",
    "pids-tracked",
    "iids-tracked",
    "iids-added",
    "iids-duplicates",
    "nacked-count",
];

pub struct Content {
    keys: BTreeMap<(usize, Vec<u8>), Value>,
}

struct Value {
    data: Reply,
    /// The key's deadline, then its fields' deadlines or its pending entries' delivery times.
    times_ms: Reply,
}

impl Content {
    /// Reads every database through a RESP2 connection. No key may change meanwhile.
    pub fn read(client: Client) -> Self {
        Self::read_first(client, DATABASES)
    }

    /// Like `read`, for a server with fewer databases.
    pub fn read_first(mut client: Client, databases: usize) -> Self {
        let mut keys = BTreeMap::new();
        for database in 0..databases {
            client.ok(&format!("SELECT {database}"));
            for key in client.ok("KEYS *").items() {
                let value = Key { client: &mut client, name: key.bytes() }.read();
                let repeated = keys.insert((database, key.bytes().to_vec()), value).is_some();
                assert!(!repeated, "KEYS gave {key:?} twice");
            }
        }
        Self { keys }
    }

    /// Adds what another node of the same cluster holds.
    pub fn with(mut self, other: Self) -> Self {
        self.keys.extend(other.keys);
        self
    }

    /// Leaves what can be compared with Valkey's.
    pub fn shared_with_valkey(mut self) -> Self {
        for value in self.keys.values_mut() {
            for time_ms in value.times_ms.as_items_mut().into_iter().flatten().skip(1) {
                *time_ms = Reply::Integer(time_ms.integer().min(LAST_FIELD_DEADLINE_MS));
            }
        }

        self.without(REDIS_ONLY)
    }

    /// Leaves out these parts of `XINFO STREAM`.
    pub fn without(mut self, labels: &[&str]) -> Self {
        fn prune(reply: &mut Reply, labels: &[&str]) {
            let Some(items) = reply.as_items_mut() else { return };
            let is_label = |item: &Reply| labels.iter().any(|&it| *item == Reply::bulk(it));
            while let Some(at) = items.iter().position(is_label) {
                items.drain(at..at + 2);
            }
            items.iter_mut().for_each(|item| prune(item, labels));
        }
        self.keys.values_mut().for_each(|value| prune(&mut value.data, labels));
        self
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// Describes the first difference. Times may be `tolerance_ms` apart, since two servers turn a
    /// relative deadline into different absolute ones.
    pub fn difference(&self, other: &Self, tolerance_ms: u64) -> Option<String> {
        let close = |ours: &Reply, theirs: &Reply| {
            let (ours, theirs) = (ours.integer(), theirs.integer());
            ours.min(theirs) >= 0 && ours.abs_diff(theirs) <= tolerance_ms
        };
        let names: BTreeSet<_> = self.keys.keys().chain(other.keys.keys()).collect();
        names.into_iter().find_map(|name| {
            let difference = match (self.keys.get(name), other.keys.get(name)) {
                (None, _) => "only the second has it".to_owned(),
                (_, None) => "only the first has it".to_owned(),
                (Some(ours), Some(theirs)) => {
                    ours.data.difference(&theirs.data, &|_, _| false).or_else(|| {
                        let times = ours.times_ms.difference(&theirs.times_ms, &close)?;
                        Some(format!("times: {times}"))
                    })?
                }
            };
            Some(format!("key {} in database {}: {difference}", quote(&name.1), name.0))
        })
    }
}

struct Key<'a> {
    client: &'a mut Client,
    name: &'a [u8],
}

impl Key<'_> {
    fn read(mut self) -> Value {
        let mut times_ms = vec![self.ask("PEXPIRETIME", "")];
        let kind = self.ask("TYPE", "");
        let data = match kind.text().as_str() {
            "string" => self.ask("GET", ""),
            "list" => self.ask("LRANGE", "0 -1"),
            "zset" => self.ask("ZRANGE", "0 -1 WITHSCORES"),
            "hash" => self.read_hash(&mut times_ms),
            "stream" => self.read_stream(&mut times_ms),
            "set" => {
                let mut members = self.ask("SMEMBERS", "");
                members.sort(1);
                members
            }
            other => panic!("{} has the unknown type {other}", quote(self.name)),
        };
        Value { data: Reply::Array(vec![kind, data]), times_ms: Reply::Array(times_ms) }
    }

    fn read_hash(&mut self, times_ms: &mut Vec<Reply>) -> Reply {
        let mut pairs = self.ask("HGETALL", "");
        pairs.sort(2);
        let count = (pairs.items().len() / 2).to_string();
        let mut args = vec![b"HPEXPIRETIME", self.name, b"FIELDS", count.as_bytes()];
        args.extend(pairs.items().iter().step_by(2).map(Reply::bytes));
        times_ms.extend_from_slice(self.client.call(&args).items());
        pairs
    }

    fn read_stream(&mut self, times_ms: &mut Vec<Reply>) -> Reply {
        let mut stream = self.ask("XINFO STREAM", "FULL COUNT 0");
        stream.mask(NOT_CONTENT);
        let mut take_times = |owner: &mut Reply, column: usize| {
            for entry in items_under(owner, "pending") {
                times_ms.push(entry.as_items_mut().expect("a pending entry").remove(column));
            }
        };
        for group in items_under(&mut stream, "groups") {
            take_times(group, 2);
            for consumer in items_under(group, "consumers") {
                take_times(consumer, 1);
            }
        }
        stream
    }

    fn ask(&mut self, command: &str, options: &str) -> Reply {
        let mut args: Vec<_> = command.split_whitespace().map(str::as_bytes).collect();
        args.push(self.name);
        args.extend(options.split_whitespace().map(str::as_bytes));
        let reply = self.client.call(&args);
        assert!(!reply.is_error(), "{command} {} {options}: {reply:?}", quote(self.name));
        reply
    }
}

fn items_under<'a>(map: &'a mut Reply, label: &str) -> &'a mut Vec<Reply> {
    let mut pairs = map.as_items_mut().expect("a map").chunks_mut(2);
    let pair = pairs.find(|pair| pair[0] == Reply::bulk(label));
    pair.and_then(|pair| pair[1].as_items_mut()).unwrap_or_else(|| panic!("no list of {label}"))
}
