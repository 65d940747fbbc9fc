//! The target as a migration writes to it: by the source's names, and behind the fence of its record.
//!
//! A key is the job's *own* if the filters and the map of databases cover its name. In a merge, the
//! source must also have had it. Nothing else is ever deleted.

use super::deadlines::{Deadlines, On, RESERVED};
use super::hash_sets::KeySet;
use super::losses::Losses;
use super::record::{
    EXPIRED_KEY, Member, OWN_KEY, Part, RECORD_KEY, Record, SCRATCH_KEY, SKIPPED_KEY, UNLINK_SETS,
};
use super::{Existing, Options};
use crate::transfer::client::Response;
use crate::transfer::{
    Fence, Item, Key, Link, LiveServer, Scan, Server, Subject, TransferError, Uncarried, counted,
    info_field, is_bookkeeping, key_counts, library_name,
};

/// Follows the news of an eviction, where the target had keys that are not the job's.
pub const OWN_KEYS_LOST: &str = "The target's own keys may be among them, and no run brings \
                                 those back: restore them from a backup.";

pub struct Target<'a> {
    pub server: LiveServer,
    pub options: &'a Options,
    pub record: Record,
    pub deadlines: Deadlines,
    pub losses: Losses,
    /// Keys that the stream may name although they were not copied, since they had expired.
    expired: KeySet,
    /// Whether writes may follow the copy. Without any, a deadline needs no care.
    pub is_followed: bool,
    /// As of the last `beat`.
    pub upheavals: Option<Vec<String>>,
}

/// Where a key of the source goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Db(usize),
    FilteredOut,
    /// The target lacks its database, or that is another's.
    Nowhere,
}

impl<'a> Target<'a> {
    pub fn new(mut server: LiveServer, options: &'a Options, record: Record) -> Self {
        server.scratch_name = SCRATCH_KEY.into();
        let (deadlines, losses) = (Deadlines::new(record.deadlines), Losses::default());
        Self {
            server,
            options,
            record,
            deadlines,
            losses,
            expired: KeySet::default(),
            is_followed: false,
            upheavals: None,
        }
    }

    /// Makes the next batch, and those after it, store the record as it is now.
    pub fn save(&mut self) {
        self.record.deadlines = self.deadlines.written;
        let value = serde_json::to_vec(&self.record).expect("it has only plain fields");
        self.server.fence = Some(Fence { key: RECORD_KEY.into(), value: Some(value) });
    }

    /// Saves the record, and sends it with all that is queued.
    pub fn save_now(&mut self) -> Result<(), TransferError> {
        self.save();
        self.server.send()?;
        self.server.settle()
    }

    #[inline]
    pub fn merges(&self) -> bool {
        self.options.existing == Existing::Merge
    }

    #[inline]
    pub fn destination(&self, db: usize, name: &[u8]) -> Destination {
        if !self.options.filter.passes_name(db, name) || is_bookkeeping(name) {
            return Destination::FilteredOut;
        }
        let db = self.options.db_map.check(db).ok().filter(|&db| db < self.server.databases);
        db.map_or(Destination::Nowhere, Destination::Db)
    }

    /// Writes a key that passes the filters. Tells whether it was carried, and not skipped.
    #[inline]
    pub fn put(&mut self, item: Item<'_>) -> Result<bool, TransferError> {
        match self.write(item) {
            Err(TransferError::Uncarried(item)) if self.options.skips_unsupported => {
                self.skip(item).map(|()| false)
            }
            written => written.map(|()| true),
        }
    }

    /// Like `put`, for a key that was read anew at the source's time `read_at_ms`. One that was
    /// passed over stays so while the source deletes it field by field.
    pub fn put_again(&mut self, item: Item<'_>, read_at_ms: u64) -> Result<(), TransferError> {
        let is_still_expired = matches!(item, Item::Key(key)
            if self.expired.contains(key.db, key.name) && key.has_expired(read_at_ms));
        if is_still_expired { Ok(()) } else { self.put(item).map(drop) }
    }

    #[inline]
    fn write(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        let db = self.options.db_map.check(item.db())?;
        self.server.check(item, db)?;
        let Item::Key(Key { name, mut value, mut deadline_ms, .. }) = item else { return Ok(()) };
        let adapted;
        if self.is_followed {
            let reserved = || item.uncarried(RESERVED);
            if let Some(at) = &mut deadline_ms {
                *at = self.deadlines.adapt(db, name, On::Key, *at).ok_or_else(reserved)?;
            }
            if value.next_deadline_ms().is_some() {
                adapted = self.deadlines.adapt_fields(db, name, value).ok_or_else(reserved)?;
                value = adapted.as_ref();
            }
            if self.record.deadlines != self.deadlines.written {
                self.save();
            }
        }
        self.losses.note_carried(item, self.server.dialects.for_item(item));
        if self.merges() {
            self.server.queue(db, &[b"SADD", OWN_KEY, name]);
        }
        self.server.put(Key { db, name, value, deadline_ms })?;
        self.unskip(item.db(), name);
        self.expired.remove(item.db(), name);
        Ok(())
    }

    /// In place of `put`. The stream has yet to delete the key, which must spare a namesake here.
    pub fn pass_over_expired(
        &mut self,
        Key { db, name, .. }: Key<'_>,
    ) -> Result<(), TransferError> {
        if self.is_followed {
            self.expired.insert(db, name);
            self.server.queue(0, &[b"SADD", EXPIRED_KEY, &Member::encode(db, name, Part::Whole)]);
        }
        self.server.send_if_full()
    }

    /// Takes up what an earlier run has passed over.
    pub fn load_expired(&mut self) -> Result<(), TransferError> {
        Member::visit_all(&mut self.server, EXPIRED_KEY, |_, page| {
            page.iter().for_each(|it| _ = self.expired.insert(it.db, &it.name));
        })
    }

    /// Whether a key of the source was not copied, so that no command on it can be passed on.
    #[inline]
    pub fn has_left_out(&self, db: usize, name: &[u8]) -> bool {
        self.losses.has(db, name) || self.expired.contains(db, name)
    }

    /// For a key that the source does not have.
    pub fn remove(&mut self, source_db: usize, name: &[u8]) -> Result<(), TransferError> {
        self.unskip(source_db, name);
        let Destination::Db(db) = self.destination(source_db, name) else { return Ok(()) };
        if self.merges() {
            if self.server.reader(db)?.call(&[b"SISMEMBER", OWN_KEY, name])? == Response::Integer(0)
            {
                return Ok(());
            }
            self.server.queue(db, &[b"SREM", OWN_KEY, name]);
        }
        self.server.delete(db, name)
    }

    fn skip(&mut self, item: Uncarried) -> Result<(), TransferError> {
        if let Subject::Key { db, name } = &item.subject
            && self.is_followed
        {
            self.remove(*db, name)?;
            self.server.queue(0, &[b"SADD", SKIPPED_KEY, &Member::encode(*db, name, Part::Whole)]);
        }
        self.losses.skip(item)?;
        self.server.send_if_full()
    }

    #[inline]
    fn unskip(&mut self, db: usize, name: &[u8]) {
        if self.losses.forget(db, name) {
            self.server.queue(0, &[b"SREM", SKIPPED_KEY, &Member::encode(db, name, Part::Whole)]);
        }
    }

    /// Deletes the job's own keys that `is_wanted` by their database in the source and their name.
    pub fn clear(&mut self, is_wanted: impl Fn(usize, &[u8]) -> bool) -> Result<(), TransferError> {
        let merges = self.merges();
        self.visit_own_keys(is_wanted, |server, db, names| {
            server.queue(db, &[&[&b"UNLINK"[..]], names].concat());
            if merges {
                server.queue(db, &[&[&b"SREM"[..], OWN_KEY], names].concat());
            }
        })?;
        self.server.settle()
    }

    /// About how many of the job's own keys belong to each of the source's primaries.
    pub fn count_own_keys(&mut self, source: &Server) -> Result<Vec<u64>, TransferError> {
        let mut counts = vec![0; source.primaries.len()];
        self.visit_own_keys(
            |_, _| true,
            |_, _, names| names.iter().for_each(|name| counts[source.primary_of(name)] += 1),
        )?;
        Ok(counts)
    }

    /// Hands `visit` the wanted ones a page at a time, with their database in the target.
    fn visit_own_keys(
        &mut self,
        is_wanted: impl Fn(usize, &[u8]) -> bool,
        mut visit: impl FnMut(&mut LiveServer, usize, &[&[u8]]),
    ) -> Result<(), TransferError> {
        let head: &[&[u8]] = if self.merges() { &[b"SSCAN", OWN_KEY] } else { &[b"SCAN"] };
        for (db, _) in key_counts(self.server.reader(0)?)? {
            let Some(source_db) = self.options.source_db(db) else { continue };
            let mut scan = Scan::default();
            while let Some(names) = scan.next(self.server.reader(db)?, head)? {
                let is_own =
                    |name: &&[u8]| self.destination(source_db, name) == Destination::Db(db);
                let names = names.iter().map(Vec::as_slice).filter(is_own);
                let names: Vec<_> = names.filter(|name| is_wanted(source_db, name)).collect();
                if !names.is_empty() {
                    visit(&mut self.server, db, &names);
                }
            }
        }
        Ok(())
    }

    /// Makes the job's libraries these, in one step. Returns how many were carried.
    pub fn set_libraries(&mut self, codes: &[Vec<u8>]) -> Result<u64, TransferError> {
        self.losses.libraries.clear();
        let mut fitting = Vec::new();
        for code in codes {
            match self.server.check(Item::Library(code), 0).and_then(|()| library_name(code)) {
                Ok(name) => fitting.push((name, code)),
                Err(error) => self.skip_library(error)?,
            }
        }
        if fitting.is_empty() && self.record.libraries.is_empty() {
            return Ok(0);
        }
        self.server.settle()?;
        let names = fitting.iter().map(|(name, _)| name.clone()).collect();
        for name in std::mem::replace(&mut self.record.libraries, names) {
            self.server.queue(0, &[b"FUNCTION", b"DELETE", name.as_bytes()]);
        }
        let indexes: Vec<_> = fitting.iter().map(|it| self.server.queue_library(it.1)).collect();
        self.save();
        let mut carried = fitting.len() as u64;
        for remark in self.server.commit()? {
            if let (Ok(at), Some(error)) = (indexes.binary_search(&remark.index), remark.error) {
                let reason = format!("{} replied: {error}", self.server);
                self.skip_library(Item::Library(fitting[at].1).uncarried(reason))?;
                carried -= 1;
            }
        }
        Ok(carried)
    }

    fn skip_library(&mut self, error: TransferError) -> Result<(), TransferError> {
        match error {
            TransferError::Uncarried(item) if self.options.skips_unsupported => self.skip(item),
            error => Err(error),
        }
    }

    /// Saves the record. That it was still there shows that the upheavals so far have spared it.
    pub fn beat(&mut self) -> Result<(), TransferError> {
        let upheavals = upheavals(self.server.reader(0)?)?;
        self.save_now()?;
        self.upheavals = Some(upheavals);
        Ok(())
    }

    pub fn count_evicted_keys(&mut self) -> Result<u64, TransferError> {
        count_evicted_keys(self.server.reader(0)?)
    }

    /// Nothing tells which keys were evicted, so the next run copies them all.
    pub fn check_evictions(&mut self) -> Result<(), TransferError> {
        let evicted = self.count_evicted_keys()?.saturating_sub(self.record.evicted_keys);
        if evicted == 0 {
            return Ok(());
        }
        self.give_up_places()?;
        let loss =
            if self.options.spares_keys() { format!(" {OWN_KEYS_LOST}") } else { String::new() };
        Err(TransferError::Refused(format!(
            "{} has evicted {} meanwhile.{loss} Raise its maxmemory, and run this command again.",
            self.server,
            counted(evicted, "key")
        )))
    }

    /// Makes the next try take a new snapshot. What fails in the batch no longer matters then.
    pub fn give_up_places(&mut self) -> Result<(), TransferError> {
        self.record.places.clear();
        self.save();
        self.server.commit().map(drop)
    }

    /// Releases every deadline and removes all bookkeeping. The job cannot go on after this.
    pub fn finish(&mut self) -> Result<(), TransferError> {
        self.check_evictions()?;
        self.deadlines.hold(false);
        while self.deadlines.has_held() {
            self.deadlines.release_some(&mut self.server)?;
        }
        for (db, _) in key_counts(self.server.reader(0)?)? {
            self.server.queue(db, &[b"UNLINK", OWN_KEY, SCRATCH_KEY]);
        }
        self.server.queue(0, UNLINK_SETS);
        self.server.fence = Some(Fence { key: RECORD_KEY.into(), value: None });
        self.server.settle()
    }
}

pub fn count_evicted_keys(link: &mut Link) -> Result<u64, TransferError> {
    let stats = link.info("stats")?;
    Ok(info_field(&stats, "evicted_keys").and_then(|count| count.parse().ok()).unwrap_or(0))
}

/// What changes when the server restarts, or a database is emptied or swapped.
pub fn upheavals(link: &mut Link) -> Result<Vec<String>, TransferError> {
    let info = link.info("server")? + &link.info("commandstats")?;
    let names = ["run_id", "cmdstat_flushall", "cmdstat_flushdb", "cmdstat_swapdb"];
    Ok(names.map(|name| info_field(&info, name).unwrap_or_default().into()).into())
}
