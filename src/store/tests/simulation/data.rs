//! The model: a copy of all that an engine holds, taken from memory without any stored format.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::requests::Request;
use super::run::apart;
use crate::config::Config;
use crate::engine::{Engine, Session};
use crate::keyspace::{Expiry, KeyHasher, Keyspace, Libraries};
use crate::log::{Lineage, Position};
use crate::store::tests::rig::{content_of, respond};
use crate::value::Value;

type Name = (usize, Vec<u8>);

#[derive(Default)]
pub struct Data {
    /// Each key's value and deadline.
    keys: BTreeMap<Name, (Value, Option<u64>)>,
    libraries: Libraries,
}

/// What the primaries held at each place in their streams.
#[derive(Default)]
pub struct Streamed {
    data: BTreeMap<([u8; 20], u64), Rc<Data>>,
    /// Where each history branched off.
    parents: BTreeMap<[u8; 20], Position>,
}

impl Streamed {
    pub fn record(&mut self, lineage: &Lineage, repl_offset: u64, data: Rc<Data>) {
        self.data.insert((lineage.id.0, repl_offset), data);
        for (id, parent) in lineage.ids().zip(&lineage.ancestors) {
            self.parents.entry(id.0).or_insert(*parent);
        }
    }

    /// In a history that no primary had, there is no data.
    pub fn at(&self, Position { history, repl_offset }: Position) -> Rc<Data> {
        match (self.data.get(&(history.0, repl_offset)), self.parents.get(&history.0)) {
            (Some(data), _) => data.clone(),
            (None, Some(parent)) if repl_offset <= parent.repl_offset => {
                self.at(Position { repl_offset, ..*parent })
            }
            _ => Rc::default(),
        }
    }
}

impl Data {
    /// Includes what has expired. No reply comes to wait for this reading.
    pub fn of(keyspace: &mut Keyspace) -> Self {
        let (mut keys, now_ms) = (BTreeMap::new(), keyspace.now_ms());
        keyspace.set_time(now_ms, false);
        for db in 0..keyspace.databases() {
            keyspace.select(db);
            keyspace.scan(0, usize::MAX, |entry| {
                let held = (entry.value().to_value(), entry.deadline_ms());
                keys.insert((db, entry.key().to_vec()), held);
            });
        }
        let libraries = keyspace.libraries().clone();
        keyspace.pending.take_revealed();
        keyspace.set_time(now_ms, true);
        Self { keys, libraries }
    }

    /// Describes the first difference that a client could see.
    pub fn difference(&self, other: &Self) -> Option<String> {
        if self.libraries != other.libraries {
            return Some("the function libraries differ".into());
        }
        let needs_reading = |name: &Name| match (self.keys.get(name), other.keys.get(name)) {
            (Some((Value::Packed(a, ours), a_ms)), Some((Value::Packed(b, theirs), b_ms))) => {
                (a, ours, a_ms) != (b, theirs, b_ms)
            }
            _ => true,
        };
        self.keys.keys().chain(other.keys.keys()).find(|name| needs_reading(name))?;
        let [ours, theirs] = [self, other].map(|data| content_of(data.keyspace(needs_reading)));
        ours.difference(&theirs, 0)
    }

    /// What a server with this data would reply. Chance falls the same way for any data.
    pub fn reply_to(&self, request: &Request, now_ms: u64) -> Vec<u8> {
        apart(|| {
            fastrand::seed(0);
            let mut engine = Engine::new(self.keyspace(|_| true), Config::default());
            engine.keyspace.set_time(now_ms, true);
            let session = &mut Session::new(1, true);
            request.iter().flat_map(|args| respond(&mut engine, session, args).0).collect()
        })
    }

    fn keyspace(&self, is_wanted: impl Fn(&Name) -> bool) -> Keyspace {
        let mut keyspace = Keyspace::new(Config::default().databases, KeyHasher::new(0));
        for (name, (value, deadline_ms)) in self.keys.iter().filter(|(name, _)| is_wanted(name)) {
            keyspace.select(name.0);
            keyspace.set(&name.1, value.clone(), deadline_ms.map_or(Expiry::Clear, Expiry::At));
        }
        keyspace.set_libraries(self.libraries.clone());
        keyspace
    }
}
