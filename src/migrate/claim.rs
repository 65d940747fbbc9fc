//! Decides whether a job may write to a target, and takes the target over from any earlier run.

use super::record::{OWN_KEY, RECORD_KEY, Record, UNLINK_SETS};
use super::target::Target;
use super::{Existing, Job};
use crate::transfer::client::Response;
use crate::transfer::{
    Link, LiveServer, Scan, Server, ServerUrl, Shown, TransferError, counted, info_field,
    is_bookkeeping, key_counts, library_name,
};

/// What a target that may be used holds.
pub enum Found {
    Nothing,
    /// An earlier run of this job has left its record.
    ThisJob,
    /// What the options allow to be replaced or merged with.
    Data,
}

fn refuse<T>(problem: String) -> Result<T, TransferError> {
    Err(TransferError::Refused(problem))
}

impl Job<'_> {
    /// Changes nothing.
    pub fn inspect(&self, source: Option<&Server>) -> Result<(LiveServer, Found), TransferError> {
        let mut link = Link::connect(self.target)?;
        self.check_standing(&mut link, source)?;
        let mut server = LiveServer::over(link, self.target)?;
        let record = read_record(&mut server)?;
        if let Some(source) = source.filter(|_| !self.has_claimed.get()) {
            let goes_on = record.as_ref().is_some_and(|it| it.job == self.description());
            self.check_source(source, &mut server, goes_on)?;
        }
        let found = match (record, self.options.existing) {
            (Some(record), _) if self.has_claimed.get() && record.run != self.run => {
                return Err(server.overtaken());
            }
            (Some(record), _) if record.job == self.description() => Found::ThisJob,
            (Some(_), Existing::Replace) => Found::Data,
            (Some(record), _) => {
                return refuse(format!(
                    "{server} holds an unfinished migration of {}. Run that one again to finish it, \
                     or {}.",
                    Shown(record.job.as_bytes()),
                    self.options.way_to_start_anew()
                ));
            }
            (None, _) if self.has_claimed.get() => return Err(server.overtaken()),
            (None, _) if self.has_admissible_data(&mut server)? => Found::Data,
            (None, _) => Found::Nothing,
        };
        Ok((server, found))
    }

    fn check_standing(
        &self,
        link: &mut Link,
        source: Option<&Server>,
    ) -> Result<(), TransferError> {
        let (info, target) = (link.info("default")?, self.target);
        let is_same = |other: &str, name| {
            info_field(&info, name).is_some_and(|it| info_field(other, name) == Some(it))
        };
        let is_the_source = || {
            refuse(format!(
                "{target} is the source, or shares its data by replication. Name another target."
            ))
        };
        if info_field(&info, "cluster_enabled") == Some("1") {
            return refuse(format!(
                "{target} is in cluster mode, and a cluster cannot be the target. Name a standalone server."
            ));
        }
        for url in source.iter().flat_map(|source| &source.primaries) {
            let theirs = Link::connect(url)?.info("default")?;
            if is_same(&theirs, "run_id") || is_same(&theirs, "master_replid") {
                return is_the_source();
            }
            if self.options.cutover.is_some() && info_field(&theirs, "role") != Some("master") {
                return refuse(format!(
                    "{url} is a replica, so pausing it stops no writes. Name its primary."
                ));
            }
        }
        if info_field(&info, "role") != Some("master") {
            return refuse(format!("{target} is not a primary. Name one that takes writes."));
        }
        if source.is_none()
            && let Response::Array(setting) = link.ask(&["CONFIG", "GET", "dir"])?
            && let [_, Response::Bulk(dir)] = &setting[..]
            && let Ok(folder) = std::fs::canonicalize(self.source.to_string())
            && std::fs::canonicalize(&*String::from_utf8_lossy(dir)).is_ok_and(|dir| dir == folder)
            && info_field(&info, "process_id").is_some_and(is_running_here)
        {
            return is_the_source();
        }
        Ok(())
    }

    /// Tells whether the target has data, and fails if the options do not allow for that.
    fn has_admissible_data(&self, server: &mut LiveServer) -> Result<bool, TransferError> {
        match self.data_in(server)? {
            Some(data) if self.options.existing == Existing::Refuse => refuse(format!(
                "{server} already holds {data}. Nothing was changed. Give --replace to delete what \
                 is there, or --merge to keep what the source does not have."
            )),
            data => Ok(data.is_some()),
        }
    }

    fn data_in(&self, server: &mut LiveServer) -> Result<Option<String>, TransferError> {
        let counts = key_counts(server.reader(0)?)?;
        for &(db, _) in &counts {
            let mut scan = Scan::default();
            while let Some(names) = scan.next(server.reader(db)?, &[b"SCAN"])? {
                if !names.iter().all(|name| is_bookkeeping(name)) {
                    let keys = counts.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1));
                    return Ok(Some(counted(keys, "key")));
                }
            }
        }
        let libraries = server.libraries()?.len() as u64;
        Ok((libraries > 0).then(|| counted(libraries, "function library")))
    }

    /// After this, no batch of an earlier run can land. The record is as the last one left it.
    pub fn claim(
        &self,
        mut server: LiveServer,
        found: &Found,
    ) -> Result<Target<'_>, TransferError> {
        let link = server.reader(0)?;
        if !matches!(found, Found::Nothing) {
            // Any change trips the fence of a run that is still writing.
            link.call(&[b"APPEND", RECORD_KEY, b" "])?;
        }
        link.call(&[b"WATCH", RECORD_KEY])?;
        let (earlier, job) = (read_record(&mut server)?, self.description());
        let record = match (found, earlier) {
            (Found::ThisJob, Some(record)) if record.job == job => record,
            (Found::Nothing | Found::Data, None) => {
                // The source may have kept this run waiting for long.
                self.has_admissible_data(&mut server)?;
                self.begin(&mut server, Record::default())?
            }
            (Found::Data, Some(record)) if self.options.existing == Existing::Replace => self
                .begin(&mut server, Record { deadlines: record.deadlines, ..Record::default() })?,
            _ => return Err(server.overtaken()),
        };
        let mut target =
            Target::new(server, self.options, Record { job, run: self.run.clone(), ..record });
        target.save_now()?;
        self.has_claimed.set(true);
        Ok(target)
    }

    /// Leaves what it queues to the batch that stores the new record.
    fn begin(&self, server: &mut LiveServer, mut record: Record) -> Result<Record, TransferError> {
        if self.options.existing == Existing::Replace && self.options.filter.passes_all() {
            record.libraries =
                server.libraries()?.iter().flat_map(|code| library_name(code)).collect();
        }
        for (db, _) in key_counts(server.reader(0)?)? {
            server.queue(db, &[b"UNLINK", OWN_KEY]);
        }
        server.queue(0, UNLINK_SETS);
        Ok(record)
    }
}

/// False too if that cannot be found out.
pub fn is_claimed_by(target: &ServerUrl, run: &str) -> bool {
    let record = LiveServer::connect(target).and_then(|mut server| read_record(&mut server));
    matches!(record, Ok(Some(record)) if record.run == run)
}

fn is_running_here(process_id: &str) -> bool {
    let id = process_id.parse().ok().filter(|&id| id > 0).and_then(rustix::process::Pid::from_raw);
    id.is_some_and(|id| rustix::process::test_kill_process(id) != Err(rustix::io::Errno::SRCH))
}

fn read_record(server: &mut LiveServer) -> Result<Option<Record>, TransferError> {
    match server.reader(0)?.call(&[b"GET", RECORD_KEY])? {
        Response::Bulk(text) if !text.trim_ascii().is_empty() => serde_json::from_slice(&text)
            .map_err(|_| {
                TransferError::Refused(format!(
                    "{server} has a record of a migration that this version cannot read. \
                     Finish that one, or delete the key {}.",
                    Shown(RECORD_KEY)
                ))
            }),
        _ => Ok(None),
    }
}
