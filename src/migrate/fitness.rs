//! Refuses a source that would cost the target its data, before anything is changed.
//!
//! Swapped arguments are the usual cause: the source is then empty, or an unfinished copy.

use super::record::RECORD_KEY;
use super::status::Migrated;
use super::{Existing, Job};
use crate::transfer::client::Response;
use crate::transfer::{
    Link, LiveServer, Scan, Server, Shown, TransferError, info_field, is_bookkeeping, key_counts,
};

/// False too if its user may not read the record.
pub fn is_being_filled(server: &Server) -> Result<bool, TransferError> {
    let record = Link::connect(&server.url)?.ask(&[b"GET", RECORD_KEY])?;
    Ok(matches!(record, Response::Bulk(text) if !text.trim_ascii().is_empty()))
}

/// What a reader of `server` should know, if a migration into it is unfinished.
pub fn unfinished_copy(server: &Server) -> Result<Option<String>, TransferError> {
    Ok(is_being_filled(server)?.then(|| {
        format!(
            "{server} is the target of an unfinished migration, so it may lack keys and hold \
             deadlines that are 1,933 years late."
        )
    }))
}

pub fn refuse_unfinished(source: &Server) -> Result<(), TransferError> {
    let Some(doubt) = unfinished_copy(source)? else { return Ok(()) };
    Err(TransferError::Refused(format!(
        "{doubt} Nothing was changed. Are the arguments swapped? If not, finish that migration \
         first. If its source is lost, delete the key {} to use the copy as it is.",
        Shown(RECORD_KEY)
    )))
}

pub fn refuse_stale(source: &Server) -> Result<(), TransferError> {
    let Some(doubt) = source.staleness() else { return Ok(()) };
    Err(TransferError::Refused(format!(
        "{doubt} Nothing was changed. Name its primary, or wait for the link. If the primary is \
         lost, send this one REPLICAOF NO ONE."
    )))
}

impl Job<'_> {
    /// A job that `goes_on` may have followed its source into being empty.
    pub fn check_source(
        &self,
        source: &Server,
        target: &mut LiveServer,
        goes_on: bool,
    ) -> Result<(), TransferError> {
        refuse_unfinished(source)?;
        if source.staleness().is_some() && !self.may_copy_stale(source, target, goes_on)? {
            refuse_stale(source)?;
        }
        if goes_on {
            return Ok(());
        }
        if !self.has_keys_to_copy(source)? {
            self.refuse_to_empty(target)?;
        }
        // A dry run reads every key, and so has more to say.
        if self.options.is_dry_run { Ok(()) } else { self.check_map(source, target) }
    }

    /// A replica that is cut off has no stream, and may be all that is left of its primary.
    fn may_copy_stale(
        &self,
        source: &Server,
        target: &mut LiveServer,
        goes_on: bool,
    ) -> Result<bool, TransferError> {
        let harms_target = match self.options.existing {
            Existing::Refuse => false,
            Existing::Replace => self.would_delete_keys(target)?,
            Existing::Merge => !goes_on && !key_counts(target.reader(0)?)?.is_empty(),
        };
        Ok(!harms_target
            && (goes_on || (!self.options.needs_stream() && self.has_keys_to_copy(source)?)))
    }

    /// Whether any of the chosen databases has a key.
    fn has_keys_to_copy(&self, source: &Server) -> Result<bool, TransferError> {
        for url in &source.primaries {
            let counts = key_counts(&mut Link::connect(url)?)?;
            if counts.iter().any(|&(db, _)| self.options.filter.passes_database(db)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For a source that has no keys.
    pub fn refuse_to_empty(&self, target: &mut LiveServer) -> Result<(), TransferError> {
        if !self.would_delete_keys(target)? {
            return Ok(());
        }
        Err(TransferError::Refused(format!(
            "{} has no keys to copy, and {target} has data. Nothing was changed. Are the \
             arguments swapped? If not, delete the keys that are to be replaced there yourself.",
            self.source
        )))
    }

    /// Tells beforehand what may go wrong, and again in the result.
    pub fn warn(&self, target: &mut LiveServer, done: &mut Migrated) -> Result<(), TransferError> {
        let staleness = self.source.server().and_then(Server::staleness);
        for warning in staleness.into_iter().chain(self.risk_of_eviction(target)?) {
            if !self.options.is_dry_run {
                self.meter.note(&warning);
            }
            done.notes.push(warning);
        }
        Ok(())
    }

    fn risk_of_eviction(&self, target: &mut LiveServer) -> Result<Option<String>, TransferError> {
        let link = target.reader(0)?;
        if !self.options.spares_keys() || key_counts(link)?.is_empty() {
            return Ok(None);
        }
        let info = link.info("memory")?;
        let bytes = |name| info_field(&info, name).and_then(|it| it.parse::<u64>().ok());
        let limit = bytes("maxmemory").filter(|&limit| limit > 0);
        let policy = info_field(&info, "maxmemory_policy").filter(|&it| it != "noeviction");
        Ok(limit.zip(policy).map(|(limit, policy)| {
            format!(
                "{target} has {} left under its maxmemory. If the copy needs more, it will evict \
                 its own keys ({}), and those are lost. To rule that out, set its \
                 maxmemory-policy to noeviction until the job is done.",
                indicatif::DecimalBytes(limit.saturating_sub(bytes("used_memory").unwrap_or(0))),
                Shown(policy.as_bytes())
            )
        }))
    }

    /// Whether `--replace` would, even if it is not given.
    fn would_delete_keys(&self, target: &mut LiveServer) -> Result<bool, TransferError> {
        if self.options.existing == Existing::Merge {
            return Ok(false);
        }
        for (db, _) in key_counts(target.reader(0)?)? {
            if let Some(source_db) = self.options.source_db(db)
                && self.covers_a_key(target.reader(db)?, source_db)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if the map leaves keys of the source without a database to go to.
    fn check_map(&self, source: &Server, target: &LiveServer) -> Result<(), TransferError> {
        for url in &source.primaries {
            let mut link = Link::connect(url)?;
            for (db, _) in key_counts(&mut link)? {
                if self.options.filter.passes_database(db)
                    && let Err(error) = self.check_destination(db, target)
                {
                    link.call(&["SELECT", &db.to_string()])?;
                    if self.covers_a_key(&mut link, db)? {
                        return Err(error);
                    }
                }
            }
        }
        Ok(())
    }

    fn check_destination(&self, db: usize, target: &LiveServer) -> Result<(), TransferError> {
        let to = self.options.db_map.check(db)?;
        if to == db || to < target.databases || self.options.skips_unsupported {
            return Ok(());
        }
        Err(TransferError::Refused(format!(
            "{target} has no database {to}. Send {db} elsewhere with --map-db."
        )))
    }

    /// Whether the filters pass a key of the link's database, as if that were `source_db`.
    fn covers_a_key(&self, link: &mut Link, source_db: usize) -> Result<bool, TransferError> {
        let (mut scan, filter) = (Scan::default(), &self.options.filter);
        while let Some(names) = scan.next(link, &[b"SCAN"])? {
            if names.iter().any(|it| filter.passes_name(source_db, it) && !is_bookkeeping(it)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
