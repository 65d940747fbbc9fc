//! Writes the data of a moment to a new folder, a file or a running server.

use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::{Mark, Moment, RestoreError, Result};
use crate::interop::Dialect;
use crate::keyspace::KeyHasher;
use crate::snapshot::Snapshot;
use crate::transfer::{
    Counts, Filter, FolderDraft, Format, Item, Key, LiveServer, Output, Progress, Sink, Source,
    TransferError, counted, now_ms, timestamp,
};
use crate::value::ValueRef;
use crate::value::hash::{MAX_DEADLINE_MS, PagedHash};

pub enum Target<'a> {
    Path(&'a Path, Format, Option<Dialect>),
    Server(&'a mut LiveServer),
}

pub struct Restore {
    pub filter: Filter,
    pub is_dry_run: bool,
    pub may_replace: bool,
    pub shifts_deadlines: bool,
}

#[derive(Serialize)]
pub struct Restored {
    source: String,
    target: String,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    dialect: Option<&'static str>,
    time: String,
    time_ms: u64,
    position: Mark,
    dry_run: bool,
    #[serde(flatten)]
    counts: Counts,
    /// Those of the keys that were alive at that moment, and whose deadline has passed since.
    expired_since: u64,
    /// How far the deadlines were moved.
    shifted_ms: Option<u64>,
    /// What a server had under the same names.
    replaced: u64,
    notes: Vec<String>,
}

impl Restore {
    pub fn run(&self, mut moment: Moment, target: Target, progress: &Progress) -> Result<Restored> {
        let elapsed_ms = now_ms().saturating_sub(moment.time_ms);
        let mut done = Restored {
            source: moment.timeline.name.clone(),
            target: match &target {
                Target::Path(path, ..) => path.display().to_string(),
                Target::Server(server) => server.to_string(),
            },
            dialect: None,
            time: timestamp(moment.time_ms),
            time_ms: moment.time_ms,
            position: moment.mark,
            dry_run: self.is_dry_run,
            counts: Counts::default(),
            expired_since: 0,
            shifted_ms: self.shifts_deadlines.then_some(elapsed_ms),
            replaced: 0,
            notes: Vec::new(),
        };
        let is_verbatim = self.filter.passes_all() && !self.shifts_deadlines && !self.is_dry_run;
        let is_copied = match target {
            Target::Path(path, Format::Folder, _) if is_verbatim => {
                copy_snapshot(&moment, path, &mut done, progress)?
            }
            _ => false,
        };
        if !is_copied {
            let location = moment.location(progress)?;
            let mut source = location.open(progress)?;
            match target {
                Target::Path(path, format, dialect) => {
                    self.write(&mut source, (path, format, dialect), &mut done, progress)?
                }
                Target::Server(server) => self.send(&mut source, server, &mut done, progress)?,
            }
        }
        if done.counts.keys == 0 {
            let chosen = if self.filter.passes_all() { "" } else { " that pass the filters" };
            done.notes.push(format!(
                "That moment has no keys{chosen}. If an earlier FLUSHALL or other write removed them, give --before its position from `perdure history`."
            ));
        }
        done.notes.splice(..0, moment.notes);
        Ok(done)
    }

    fn write(
        &self,
        source: &mut Source,
        (path, format, dialect): (&Path, Format, Option<Dialect>),
        done: &mut Restored,
        progress: &Progress,
    ) -> Result<()> {
        let dialect = match dialect {
            None if format.has_dialects() => Some(source.widest_dialect(&self.filter, progress)?),
            given => given,
        };
        done.dialect = dialect.map(|it| it.name());
        if self.is_dry_run {
            return self.pass(source, done, progress, &mut |item: Item| {
                let fits = dialect.map_or(Ok(()), |it| it.check(item.needs()));
                fits.map_err(|unfit| item.uncarried(unfit))
            });
        }
        let mut output = Output::create(path, format, dialect, self.may_replace)?;
        self.pass(source, done, progress, &mut output)?;
        done.notes.extend(output.finish()?);
        Ok(())
    }

    fn send(
        &self,
        source: &mut Source,
        server: &mut LiveServer,
        done: &mut Restored,
        progress: &Progress,
    ) -> Result<()> {
        let mut survey = server.survey();
        self.pass(source, done, progress, &mut survey)?;
        let clashes = survey.finish()?;
        if let Some(first) = clashes.first.filter(|_| !self.may_replace) {
            return Err(RestoreError::Refused(format!(
                "{} already has {} to be restored, such as {first}. Nothing was changed. Give --replace to overwrite them.",
                done.target,
                counted(clashes.count, "item")
            )));
        }
        done.replaced = clashes.count;
        if self.is_dry_run {
            return Ok(());
        }
        let mut upload = server.upload(self.may_replace);
        let sent = self.pass(source, done, progress, &mut upload);
        let kept = sent.and_then(|()| Ok(upload.finish()?)).map_err(|error| {
            RestoreError::Refused(format!(
                "the restore stopped with only some keys written: {error}"
            ))
        })?;
        done.notes.extend(kept.first.map(|first| {
            let count = counted(kept.count, "item");
            format!(
                "{count} appeared on the server meanwhile and stayed as there, such as {first}."
            )
        }));
        Ok(())
    }

    /// Hands `sink` the chosen items, and counts them.
    fn pass(
        &self,
        source: &mut Source,
        done: &mut Restored,
        progress: &Progress,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        (done.counts, done.expired_since) = (Counts::default(), 0);
        let since = done.time_ms..now_ms();
        let mut put = |item: Item| {
            if !self.filter.passes(item) {
                return Ok(());
            }
            done.counts.add(item);
            let Item::Key(key) = item else { return sink.put(item) };
            done.expired_since += u64::from(expired_within(&since, key.deadline_ms, key.value));
            match done.shifted_ms {
                Some(shift_ms) => put_shifted(key, shift_ms, sink),
                None => sink.put(item),
            }
        };
        source.read(progress, &mut put).map_err(|error| match error {
            TransferError::Uncarried(item) => RestoreError::Refused(format!("{item}.")),
            error => error.into(),
        })
    }
}

fn expired_within(time: &std::ops::Range<u64>, deadline_ms: Option<u64>, value: ValueRef) -> bool {
    value.has_expired(deadline_ms, time.end) && !value.has_expired(deadline_ms, time.start)
}

fn put_shifted(key: Key, shift_ms: u64, sink: &mut dyn Sink) -> Result<(), TransferError> {
    let shift = |deadline_ms: u64| deadline_ms.saturating_add(shift_ms).min(i64::MAX as u64);
    let key = Key { deadline_ms: key.deadline_ms.map(shift), ..key };
    let Some(fields) = key.value.next_deadline_ms().and(key.value.view::<PagedHash>()) else {
        return sink.put(Item::Key(key));
    };
    let mut hash = key.value.to_value().into_owned::<PagedHash>().expect("it is a hash");
    for entry in fields.at(0).iter().filter(|it| it.deadline_ms.is_some()) {
        // Redis takes no later deadline for a field.
        hash.set_deadline(
            entry.field,
            entry.deadline_ms.map(|it| shift(it).min(MAX_DEADLINE_MS).max(it)),
        );
    }
    sink.put(Item::Key(Key { value: crate::value::Value::from(hash).as_ref(), ..key }))
}

/// Makes the folder of a snapshot's blocks as they are. Returns false if no intact one holds all the data.
fn copy_snapshot(
    moment: &Moment,
    path: &Path,
    done: &mut Restored,
    progress: &Progress,
) -> Result<bool> {
    let Some(base) = moment.base_of_everything()? else { return Ok(false) };
    let (archive, folder) = (&moment.timeline.archive, FolderDraft::create(path)?);
    let (copy, expired) = (folder.disk().draft()?, AtomicU64::new(0));
    progress.total_bytes.fetch_add(2 * archive.stored_bytes(&base), Relaxed);
    // The slower way finds the same failure, and then reports it or tries an older base.
    let Ok(true) = archive.copy(&base, &copy, &progress.loaded_bytes) else { return Ok(false) };
    let Ok(snapshot) = Snapshot::open(copy.map()?) else { return Ok(false) };
    let since = done.time_ms..now_ms();
    let Ok(keys) = snapshot.visit_in_parallel(&progress.loaded_bytes, |record| {
        if expired_within(&since, record.deadline_ms, record.value()) {
            expired.fetch_add(1, Relaxed);
        }
    }) else {
        return Ok(false);
    };
    let (hasher, libraries) =
        (KeyHasher::new(snapshot.summary.partition_seed), snapshot.summary.libraries.clone());
    done.counts = Counts { keys, libraries: libraries.iter().len() as u64, foreign_keys: 0 };
    done.expired_since = expired.into_inner();
    folder.publish(snapshot.into_writer(copy), &hasher, libraries, |_| Ok(()))?;
    Ok(true)
}

impl fmt::Display for Restored {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { source, target, time, position, counts, .. } = self;
        let verb = if self.dry_run { "Would restore" } else { "Restored" };
        let dialect = self.dialect.map_or(String::new(), |it| format!(" (for {it})"));
        writeln!(
            out,
            "{verb} {counts} from {source} to {target}{dialect}, as of {time} (position {position})."
        )?;
        if self.replaced > 0 {
            writeln!(out, "The server had {} of the same name.", counted(self.replaced, "item"))?;
        }
        let expired = counted(self.expired_since, "key");
        match (self.expired_since, self.shifted_ms) {
            (0, None) => {}
            (_, None) => writeln!(
                out,
                "Expired since, and so not served: {expired}. --shift-ttl brings those back."
            )?,
            (_, Some(ms)) => {
                writeln!(out, "Deadlines move by {ms} ms, which brings back {expired}.")?
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))
    }
}
