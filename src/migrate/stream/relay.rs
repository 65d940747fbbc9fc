//! Adds the steps of the stream to the target's batch, or marks their keys as stale instead.
//!
//! A step is preceded by checks for each key that it reads and that the target may lack although the
//! source had it: one that can expire, and in a merge one that may be somebody else's.

use ahash::AHashSet;
use smallvec::SmallVec;

use super::ledger::{Ledger, Replies};
use super::rewrite::{Args, Flow, FlowKind, Name, Step, When, Words, joined};
use super::stale::Stale;
use crate::migrate::deadlines::On;
use crate::migrate::record::{OWN_KEY, Part};
use crate::migrate::target::{Destination, Target};
use crate::transfer::now_ms;

pub struct Relay<'a, 'b> {
    pub target: &'a mut Target<'b>,
    pub stale: &'a mut Stale,
    pub ledger: &'a mut Ledger,
    /// The names of the commands that the target has refused, in lower case.
    pub refused: &'a AHashSet<Vec<u8>>,
    /// The database that the stream has selected.
    pub db: usize,
    /// Whether the step may have been taken already.
    pub is_in_doubt: bool,
}

/// How a command on one key depends on what the target has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Overwrites,
    Edits,
    /// It fails to do its job if it finds nothing.
    MustFind,
}

impl Relay<'_, '_> {
    pub fn take(&mut self, step: Step<'_>) {
        let key = match step {
            Step::Flow(flow) => return self.flow(flow),
            Step::Recopy(name) => return self.recopy(name),
            Step::Set { key, .. }
            | Step::Delete { key, .. }
            | Step::Expire { key, .. }
            | Step::ExpireFields { key, .. }
            | Step::Edit { key, .. }
            | Step::NeedsField { key, .. }
            | Step::NeedsEntry { key, .. } => key,
        };
        let name = (self.db, key);
        if self.writable(name).and_then(|db| self.take_on(db, step)).is_none() {
            self.recopy(name);
        }
    }

    /// `db` is the target's. `None` if the key must be copied instead.
    fn take_on(&mut self, db: usize, step: Step<'_>) -> Option<()> {
        let mut digits = itoa::Buffer::new();
        match step {
            Step::Set { key, value, deadline: None } => {
                self.send(db, key, &[b"SET", key, value], Use::Overwrites)
            }
            Step::Set { key, value, deadline: Some(deadline) } => {
                let at = digits.format(self.adapt(db, key, deadline)?).as_bytes();
                self.send(db, key, &[b"SET", key, value, b"PXAT", at], Use::Overwrites)
            }
            Step::Delete { key, existed } if self.target.merges() => {
                existed.then_some(())?;
                self.send(db, key, &[b"UNLINK", key], Use::Overwrites)?;
                self.target.server.queue(db, &[b"SREM", OWN_KEY, key]);
                Some(())
            }
            Step::Delete { key, .. } => self.send(db, key, &[b"UNLINK", key], Use::Overwrites),
            Step::Expire { key, deadline } => {
                let at = digits.format(self.adapt(db, key, deadline)?).as_bytes();
                self.send(db, key, &[b"PEXPIREAT", key, at], Use::Edits)
            }
            Step::ExpireFields { key, deadline_ms, fields } => {
                let count = fields.len().to_string();
                let head: &[&[u8]] = match deadline_ms {
                    Some(ms) => {
                        let at =
                            digits.format(self.target.deadlines.adapt(db, key, On::Field, ms)?);
                        &[b"HPEXPIREAT", key, at.as_bytes(), b"FIELDS", count.as_bytes()]
                    }
                    None => &[b"HPERSIST", key, b"FIELDS", count.as_bytes()],
                };
                self.send(db, key, &joined(head, fields), Use::MustFind)
            }
            Step::Edit { key, args } => self.send(db, key, args, Use::Edits),
            Step::NeedsField { key, field } if self.target.deadlines.may_expire(key, On::Field) => {
                self.send(db, key, &[b"HEXISTS", key, field], Use::MustFind)
            }
            Step::NeedsEntry { key, id } => {
                self.send(db, key, &[b"XRANGE", key, id, id], Use::MustFind)
            }
            Step::NeedsField { .. } | Step::Flow(_) | Step::Recopy(_) => Some(()),
        }
    }

    fn adapt(&mut self, db: usize, key: &[u8], deadline: When) -> Option<u64> {
        let deadline_ms = match deadline {
            When::At(ms) => ms,
            When::In(ms) => {
                self.stale.mark((self.db, key), Part::Deadline);
                now_ms().saturating_add(ms).min(i64::MAX as u64)
            }
        };
        self.target.deadlines.adapt(db, key, On::Key, deadline_ms)
    }

    #[inline]
    fn send(&mut self, db: usize, key: &[u8], args: Args, usage: Use) -> Option<()> {
        let (name, place) = ([(self.db, key)], [(db, key)]);
        let read = usize::from(usage != Use::Overwrites);
        let replies = self.queue(db, args, &place[..read], &place, usage == Use::MustFind)?;
        self.ledger.add(replies, &[], &name);
        Some(())
    }

    fn flow(&mut self, flow: Flow<'_>) {
        if self.try_flow(&flow).is_none() {
            flow.outputs.iter().for_each(|&name| self.recopy(name));
        }
    }

    fn try_flow(&mut self, &Flow { args, inputs, outputs, kind }: &Flow<'_>) -> Option<()> {
        let (read, written) = (self.all_writable(inputs)?, self.all_writable(outputs)?);
        let (&(heir_db, heir), mut digits) = (written.last()?, itoa::Buffer::new());
        let mut args = Words::from_slice(args);
        if let FlowKind::MovesKey { names_db } = kind {
            self.target.deadlines.note_heir(read[0].1, heir_db, heir);
            if names_db {
                *args.last_mut()? = digits.format(heir_db).as_bytes();
            }
        }
        let db = read.first().map_or(heir_db, |it| it.0);
        let replies = self.queue(db, &args, &read, &written, kind != FlowKind::Computes)?;
        self.ledger.add(replies, inputs, outputs);
        Some(())
    }

    /// The keys are named by the target's databases.
    #[inline]
    fn queue(
        &mut self,
        db: usize,
        args: Args,
        read: &[Name],
        written: &[Name],
        must_find: bool,
    ) -> Option<Replies> {
        if !self.refused.is_empty() && self.refused.contains(&args[0].to_ascii_lowercase()) {
            return None;
        }
        let (merges, Target { server, deadlines, .. }) = (self.target.merges(), &mut *self.target);
        let mut first_check = None;
        for &(db, key) in read {
            if deadlines.may_expire(key, On::Key) || deadlines.may_expire(key, On::Field) {
                first_check.get_or_insert(server.queue(db, &[b"EXISTS", key]));
            }
            if merges {
                first_check.get_or_insert(server.queue(db, &[b"SISMEMBER", OWN_KEY, key]));
            }
        }
        let last = server.queue(db, args);
        for &(db, key) in written.iter().filter(|_| merges) {
            server.queue(db, &[b"SADD", OWN_KEY, key]);
        }
        Some(Replies {
            last,
            must_find: first_check.unwrap_or(last)..last + usize::from(must_find),
        })
    }

    /// The target's database, if commands on the key can be passed on.
    #[inline]
    fn writable(&self, (db, key): Name) -> Option<usize> {
        let Destination::Db(target_db) = self.target.destination(db, key) else { return None };
        (!self.is_in_doubt && !self.target.has_left_out(db, key)).then_some(target_db)
    }

    fn all_writable<'n>(&self, names: &[Name<'n>]) -> Option<SmallVec<[Name<'n>; 4]>> {
        names.iter().map(|&name| Some((self.writable(name)?, name.1))).collect()
    }

    fn recopy(&mut self, name: Name) {
        if self.target.destination(name.0, name.1) != Destination::FilteredOut {
            self.stale.mark(name, Part::Whole);
        }
    }
}
