//! Applies one primary's stream to the target.
//!
//! A batch stores the place where it starts, with its end as `doubt_until`. The place moves on only
//! in a later batch, together with the keys that this one's replies have shown to be stale. So
//! however a run ends, the next one neither repeats a command nor trusts one whose reply was lost.

use std::collections::VecDeque;

use ahash::AHashSet;

use super::feed::{Feed, News};
use super::ledger::Ledger;
use super::recopy::Copies;
use super::relay::Relay;
use super::rewrite::{Args, Control, Rewriter, Step};
use super::spool::Piece;
use super::stale::{self, Stale};
use crate::migrate::record::{Part, Place};
use crate::migrate::target::{Destination, Target};
use crate::resp::{Limits, Parser};
use crate::transfer::client::{ClientError, Response};
use crate::transfer::{Link, Scan, Server, Shown, TransferError};

pub struct Shard {
    /// Its place among the source's primaries.
    pub index: usize,
    pub feed: Feed,
    pub link: Link,
    /// As it will be once all that is queued has been applied.
    pub place: Place,
    /// By rising offset.
    pub copies: VecDeque<Copies>,
}

/// What all shards write to.
pub struct Shared<'a, 'b> {
    pub source: &'a Server,
    pub target: &'a mut Target<'b>,
    pub refused: &'a AHashSet<Vec<u8>>,
    pub stale: Stale,
    pub ledger: Ledger,
    pub has_stale_libraries: bool,
    /// How many commands have come that change data.
    pub writes: u64,
}

impl Shared<'_, '_> {
    /// The error after which the next try takes a new snapshot.
    pub fn start_over(&mut self, reason: &str) -> TransferError {
        self.target.give_up_places().err().unwrap_or(TransferError::Lost(reason.into()))
    }
}

impl Shard {
    /// Applies about a batch of what has come. Tells whether there was anything.
    pub fn pump(&mut self, shared: &mut Shared) -> Result<bool, TransferError> {
        const MAX_BYTES: u64 = 512 << 10;
        let start = self.place.offset;
        let outcome = loop {
            match self.feed.pop() {
                Ok(Some(Piece::Bytes(bytes))) => self.apply(&bytes, shared)?,
                Ok(Some(Piece::News(News::Continues(history)))) => self.place.history = history.0,
                other => break other.map(drop),
            }
            if shared.target.server.is_full() || self.place.offset - start >= MAX_BYTES {
                break Ok(());
            }
        };
        self.commit(shared)?;
        self.install_until(self.place.offset, shared)?;
        outcome.map(|()| self.place.offset > start)
    }

    fn apply(&mut self, mut bytes: &[u8], shared: &mut Shared) -> Result<(), TransferError> {
        while !bytes.is_empty() {
            let batch = Parser::default().parse(bytes, Limits::NONE, 256);
            let batch = batch
                .map_err(|_| self.link.failed(&ClientError::Protocol("its stream is broken")))?;
            for request in batch.iter() {
                if self.copies.front().is_some_and(|it| it.offset <= self.place.offset) {
                    self.commit(shared)?;
                    self.install_until(self.place.offset, shared)?;
                }
                self.run(request.args, shared)?;
                self.advance(request.bytes.len());
            }
            // All that can stand between commands is a newline.
            self.advance(usize::from(batch.is_empty()));
            bytes = &bytes[batch.byte_len().max(1)..];
        }
        Ok(())
    }

    fn advance(&mut self, bytes: usize) {
        self.place.offset = self.place.offset.saturating_add(bytes as u64);
    }

    fn run(&mut self, args: Args, shared: &mut Shared) -> Result<(), TransferError> {
        let (source, db) = (shared.source.dialects.general, self.place.db);
        let (target, mut is_write) = (shared.target.server.dialects.general, false);
        let mut relay = self.relay(shared);
        let emit = &mut |step: Step| {
            is_write = true;
            relay.take(step)
        };
        let control = Rewriter { source, target, db, emit }.rewrite(args);
        shared.writes += u64::from(is_write || !matches!(control, None | Some(Control::Select(_))));
        match control {
            None => {}
            Some(Control::Select(db)) => self.place.db = db,
            Some(Control::Libraries) => shared.has_stale_libraries = true,
            Some(Control::FlushDb) => self.flush(shared, |other| other == db)?,
            Some(Control::FlushAll) => self.flush(shared, |_| true)?,
            Some(Control::Swap(one, other)) if one != other => self.swap(shared, [one, other])?,
            Some(Control::Swap(..)) => {}
            Some(Control::Unknown) => self.recopy_keys_of(args, shared)?,
        }
        Ok(())
    }

    fn relay<'a, 'b>(&self, shared: &'a mut Shared<'_, 'b>) -> Relay<'a, 'b> {
        let Shared { target, stale, ledger, refused, .. } = shared;
        let is_in_doubt = self.place.offset < self.place.doubt_until;
        Relay { target, stale, ledger, refused, db: self.place.db, is_in_doubt }
    }

    fn recopy_keys_of(&mut self, args: Args, shared: &mut Shared) -> Result<(), TransferError> {
        let name = args[0].to_ascii_lowercase();
        if [&b"restore-asking"[..], b"trimslots", b"cluster"].contains(&&name[..]) {
            return Err(shared.start_over("the cluster is moving keys between its nodes"));
        }
        // A script that is sent as such may write keys that it does not name.
        let is_script = name.starts_with(b"eval");
        let keys = self.link.ask(&[&[&b"COMMAND"[..], b"GETKEYS"], args].concat())?;
        match (if is_script { Response::Null } else { keys }).into_strings() {
            Ok(keys) => keys
                .iter()
                .for_each(|key| self.relay(shared).take(Step::Recopy((self.place.db, key)))),
            Err(_) if shared.target.options.skips_unsupported && !is_script => {
                shared.target.losses.commands.insert(name);
            }
            Err(_) => {
                shared.target.give_up_places()?;
                return Err(TransferError::Refused(format!(
                    "{} has replicated {}, and does not say which keys that changes. \
                     Stop its use, or give --skip-unsupported.",
                    self.link,
                    Shown(args[0])
                )));
            }
        }
        Ok(())
    }

    /// The target may hold other keys, and holds the record, so it is never flushed itself.
    fn flush(
        &mut self,
        shared: &mut Shared,
        is_flushed: impl Fn(usize) -> bool,
    ) -> Result<(), TransferError> {
        self.commit(shared)?;
        let Shared { source, target, stale, .. } = shared;
        for key in target.losses.keys() {
            let (db, name, _) = key?;
            if is_flushed(db) {
                stale.mark((db, &name), Part::Whole);
            }
        }
        target.clear(|db, name| is_flushed(db) && source.primary_of(name) == self.index)
    }

    /// A key that the scan misses was written between the swap and the scan's end.
    fn swap(&mut self, shared: &mut Shared, databases: [usize; 2]) -> Result<(), TransferError> {
        let filter = &shared.target.options.filter;
        if !databases.iter().any(|&db| filter.passes_database(db)) {
            return Ok(());
        }
        self.flush(shared, |db| databases.contains(&db))?;
        for db in databases.into_iter().filter(|&db| filter.passes_database(db)) {
            self.link.call(&["SELECT", &db.to_string()])?;
            let mut scan = Scan::default();
            while let Some(names) = scan.next(&mut self.link, &[b"SCAN"])? {
                let is_copied = |name: &&Vec<u8>| {
                    shared.target.destination(db, name) != Destination::FilteredOut
                };
                names
                    .iter()
                    .filter(is_copied)
                    .for_each(|name| _ = shared.stale.mark((db, name), Part::Whole));
                self.commit(shared)?;
                shared.target.server.settle()?;
            }
        }
        self.place.doubt_until = self.link.repl_offset()?;
        Ok(())
    }

    /// Afterwards the next batch, whatever it holds, stores the new place.
    fn commit(&mut self, shared: &mut Shared) -> Result<(), TransferError> {
        let Shared { target, stale, ledger, .. } = shared;
        if !ledger.is_empty() {
            target.record.places[self.index].doubt_until =
                self.place.doubt_until.max(self.place.offset);
            target.save();
            ledger.settle(&target.server.commit()?, stale);
        }
        stale.save(&mut target.server);
        if std::mem::replace(&mut target.record.places[self.index], self.place) != self.place {
            target.save();
        }
        if stale.len() > stale::MAX_KEYS {
            return Err(shared.start_over("too many keys would have to be copied one by one"));
        }
        Ok(())
    }

    pub fn install_until(&mut self, offset: u64, shared: &mut Shared) -> Result<(), TransferError> {
        while let Some(copies) = self.copies.pop_front_if(|copies| copies.offset <= offset) {
            let [right, unfinished] = copies.install(shared.target)?;
            unfinished.iter().for_each(|it| _ = shared.stale.mark((it.db, &it.name), Part::Whole));
            shared.stale.clear(&mut shared.target.server, &right);
        }
        Ok(())
    }
}
