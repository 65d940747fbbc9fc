//! Keeps the target from expiring what the source may still renew.
//!
//! - While the target lags, a near deadline is *held*: written with `HOLD_MS` added. The target thus
//!   stores the true deadline itself, carries it through renames, and keeps it if this process dies.
//! - Once it has caught up, held deadlines are *released*, a few at a time.
//! - A true deadline can still pass on the target before a renewal arrives. So a write to a key that
//!   `may_expire` must check that the key is there.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::hash_sets::Sketch;
use crate::transfer::client::Response;
use crate::transfer::deadlines::{self, Life};
use crate::transfer::{LiveServer, Scan, TransferError, key_counts, now_ms};
use crate::value::hash::PagedHash;
use crate::value::{Value, ValueRef};

/// Moves a deadline to a time that nothing else uses, and that a hash field can still have.
const HOLD_MS: u64 = 61_000_000_000_000;
const HELD: Range<u64> = HOLD_MS..HOLD_MS + (1 << 42);
pub const RESERVED: &str = "deadlines from the year 3903 to 4042 are reserved for those held back";
/// A later deadline is written as it is, which saves releasing it.
const NEAR_MS: u64 = 3_600_000;
/// With more held keys than this, the whole target is scanned for them.
const MAX_LISTED_BYTES: usize = 16 << 20;
const LISTED_OVERHEAD_BYTES: usize = 64;
const RELEASED_AT_ONCE: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum On {
    Key,
    Field,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kinds {
    keys: bool,
    fields: bool,
}

pub struct Deadlines {
    /// Deadlines before this are held. It is 0 while none are.
    hold_before_ms: u64,
    pub written: Kinds,
    /// The names that were ever given a deadline.
    timed: Sketch,
    /// What an earlier run wrote, so that any name may have it.
    inherited: Kinds,
    /// Keys with a held deadline, by the target's databases, that a sweep would not be sure to meet.
    listed: BTreeSet<(usize, Vec<u8>)>,
    listed_bytes: usize,
    sweep: Option<Sweep>,
}

#[derive(Default)]
struct Sweep {
    /// The databases that are left, the current one last. `None` before the start.
    databases: Option<Vec<usize>>,
    scan: Scan,
}

impl Kinds {
    fn has(self, on: On) -> bool {
        if on == On::Key { self.keys } else { self.fields }
    }
}

impl Deadlines {
    pub fn new(inherited: Kinds) -> Self {
        Self {
            hold_before_ms: 0,
            written: inherited,
            timed: Sketch::default(),
            inherited,
            listed: BTreeSet::new(),
            listed_bytes: 0,
            sweep: (inherited != Kinds::default()).then(Sweep::default),
        }
    }

    /// While holding goes on, this must be called again now and then.
    pub fn hold(&mut self, is_lagging: bool) {
        self.hold_before_ms = if is_lagging { now_ms() + NEAR_MS } else { 0 };
    }

    pub fn has_held(&self) -> bool {
        self.sweep.is_some() || !self.listed.is_empty()
    }

    /// For when nothing is held, and the stream has passed the moment at which that became so. A key
    /// that expired before the sweep met it is then gone from the source too, or has been noticed.
    pub fn trust_own_knowledge(&mut self) {
        self.inherited = Kinds::default();
    }

    #[inline]
    pub fn may_expire(&self, name: &[u8], on: On) -> bool {
        self.written.has(on) && (self.inherited.has(on) || self.timed.may_contain((name, on)))
    }

    /// The deadline to write in the target's database `db`. `None` if it is `RESERVED`.
    #[inline]
    pub fn adapt(&mut self, db: usize, name: &[u8], on: On, deadline_ms: u64) -> Option<u64> {
        self.note_timed(name, on);
        if deadline_ms >= self.hold_before_ms {
            return (!HELD.contains(&deadline_ms)).then_some(deadline_ms);
        }
        self.list(db, name);
        Some(deadline_ms + HOLD_MS)
    }

    /// Like `adapt`, for the fields of a hash.
    pub fn adapt_fields(&mut self, db: usize, name: &[u8], value: ValueRef) -> Option<Value> {
        let (fields, mut hash) =
            (value.view::<PagedHash>()?, value.to_value().into_owned::<PagedHash>()?);
        for entry in fields.at(0).iter() {
            let Some(deadline_ms) = entry.deadline_ms else { continue };
            let adapted_ms = self.adapt(db, name, On::Field, deadline_ms)?;
            if adapted_ms != deadline_ms {
                hash.set_deadline(entry.field, Some(adapted_ms));
            }
        }
        Some(hash.into())
    }

    /// For a key that may take on the deadlines of the key `from`.
    pub fn note_heir(&mut self, from: &[u8], db: usize, name: &[u8]) {
        for on in [On::Key, On::Field] {
            if self.may_expire(from, on) {
                self.note_timed(name, on);
                if self.has_held() {
                    self.list(db, name);
                }
            }
        }
    }

    /// Gives some held deadlines their true value.
    pub fn release_some(&mut self, server: &mut LiveServer) -> Result<(), TransferError> {
        if let Some(&(db, _)) = self.listed.first() {
            let mut names = Vec::new();
            while names.len() < RELEASED_AT_ONCE && self.listed.first().is_some_and(|it| it.0 == db)
            {
                let (_, name) = self.listed.pop_first().expect("there is a first");
                self.listed_bytes -= name.len() + LISTED_OVERHEAD_BYTES;
                names.push(name);
            }
            return self.release(server, db, &names);
        }
        let Some(Sweep { databases, scan }) = &mut self.sweep else { return Ok(()) };
        if databases.is_none() {
            *databases = Some(key_counts(server.reader(0)?)?.iter().map(|it| it.0).collect());
        }
        let Some(&db) = databases.iter().flatten().last() else {
            self.sweep = None;
            return Ok(());
        };
        match scan.next(server.reader(db)?, &[b"SCAN"])? {
            Some(names) => self.release(server, db, &names)?,
            None => {
                databases.iter_mut().for_each(|left| _ = left.pop());
                *scan = Scan::default();
            }
        }
        Ok(())
    }

    fn release(
        &mut self,
        server: &mut LiveServer,
        db: usize,
        names: &[Vec<u8>],
    ) -> Result<(), TransferError> {
        let timed = |this: &Self, on| -> Vec<&[u8]> {
            names.iter().map(Vec::as_slice).filter(|name| this.may_expire(name, on)).collect()
        };
        let (hashes, names) = (timed(self, On::Field), timed(self, On::Key));
        let dialect = server.dialects.general;
        let (are_hashes, lives) = server.reader(db)?.run(async |client| {
            let mut are_hashes = Vec::new();
            hashes.iter().for_each(|name| client.queue(&[b"TYPE", *name]));
            for _ in &hashes {
                are_hashes.push(client.receive().await? == Response::Status("hash".into()));
            }
            deadlines::queue(client, dialect, &names);
            Ok((are_hashes, deadlines::receive(client, dialect, &names).await?))
        })?;
        let hashes: Vec<_> =
            hashes.iter().zip(are_hashes).filter(|it| it.1).map(|it| *it.0).collect();
        self.release_fields(server, db, &hashes)?;
        for (name, life) in names.into_iter().zip(lives) {
            if let Life::Until(Some(deadline_ms)) = life {
                self.note_timed(name, On::Key);
                if let Some(true_ms) = true_deadline(deadline_ms) {
                    server.queue(db, &[b"PEXPIREAT", name, true_ms.as_bytes()]);
                }
            }
        }
        server.settle()
    }

    /// Small hashes, which are most, take three round trips between them all.
    fn release_fields(
        &mut self,
        server: &mut LiveServer,
        db: usize,
        hashes: &[&[u8]],
    ) -> Result<(), TransferError> {
        const HASHES_AT_ONCE: usize = 100;
        const FIELDS_AT_ONCE: usize = 1000;
        let mut left: Vec<_> =
            hashes.iter().map(|&name| (name, Scan::new(FIELDS_AT_ONCE, &[b"NOVALUES"]))).collect();
        while !left.is_empty() {
            let mut round = left.split_off(left.len().saturating_sub(HASHES_AT_ONCE));
            let pages = server.reader(db)?.run(async |client| {
                let mut pages = Vec::new();
                round.iter().for_each(|(name, scan)| scan.queue(client, &[b"HSCAN", name]));
                for (name, scan) in &mut round {
                    pages.push((*name, scan.receive(client).await?, Vec::new()));
                }
                pages.retain(|(_, fields, _)| !fields.is_empty());
                for (name, fields, _) in &pages {
                    let count = fields.len().to_string();
                    let head = [b"HPEXPIRETIME", *name, b"FIELDS", count.as_bytes()];
                    client.queue(
                        &head
                            .into_iter()
                            .chain(fields.iter().map(Vec::as_slice))
                            .collect::<Vec<_>>(),
                    );
                }
                for (_, _, times) in &mut pages {
                    *times = client.receive().await?.into_elements()?;
                }
                Ok(pages)
            })?;
            for (name, fields, times) in pages {
                for (field, time) in fields.iter().zip(times) {
                    let Response::Integer(deadline_ms @ 0..) = time else { continue };
                    self.note_timed(name, On::Field);
                    if let Some(at) = true_deadline(deadline_ms as u64) {
                        server.queue(
                            db,
                            &[b"HPEXPIREAT", name, at.as_bytes(), b"FIELDS", b"1", field],
                        );
                    }
                    server.send_if_full()?;
                }
            }
            left.extend(round.into_iter().filter(|(_, scan)| !scan.has_ended()));
        }
        Ok(())
    }

    fn list(&mut self, db: usize, name: &[u8]) {
        if self.sweep.as_ref().is_some_and(|sweep| sweep.databases.is_none()) {
            return;
        }
        if self.listed.insert((db, name.into())) {
            self.listed_bytes += name.len() + LISTED_OVERHEAD_BYTES;
        }
        if self.listed_bytes > MAX_LISTED_BYTES {
            (self.listed, self.listed_bytes) = Default::default();
            self.sweep = Some(Sweep::default());
        }
    }

    #[inline]
    fn note_timed(&mut self, name: &[u8], on: On) {
        *if on == On::Key { &mut self.written.keys } else { &mut self.written.fields } = true;
        self.timed.insert((name, on));
    }
}

/// As an argument. `None` if the deadline is not a held one.
fn true_deadline(stored_ms: u64) -> Option<String> {
    HELD.contains(&stored_ms).then(|| (stored_ms - HOLD_MS).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_near_deadlines_are_held_and_each_comes_back_exactly() {
        let (mut deadlines, near_ms) = (Deadlines::new(Kinds::default()), now_ms() + 2000);
        deadlines.hold(true);
        let far_ms = near_ms + 2 * NEAR_MS;
        assert_eq!(deadlines.adapt(0, b"far", On::Key, far_ms), Some(far_ms));
        assert!(!deadlines.has_held() && true_deadline(far_ms).is_none());
        for true_ms in [1, near_ms] {
            let held_ms = deadlines.adapt(0, b"near", On::Field, true_ms).unwrap();
            assert!(held_ms > far_ms && held_ms <= crate::value::hash::MAX_DEADLINE_MS);
            assert_eq!(true_deadline(held_ms), Some(true_ms.to_string()));
            assert_eq!(deadlines.adapt(0, b"odd", On::Key, held_ms), None);
        }
        deadlines.note_heir(b"near", 3, b"renamed");
        assert!(deadlines.may_expire(b"renamed", On::Field));
        assert!(deadlines.listed.contains(&(3, b"renamed".into())));
    }
}
