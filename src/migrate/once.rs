//! What reads a source through once, without its stream: a copy of a file, a scan, and a dry run.

use super::claim::Found;
use super::copy::Copier;
use super::losses::Losses;
use super::rights::forbids_psync;
use super::run::{Run, count_keys};
use super::status::{Ending, Migrated};
use super::{Existing, Job};
use crate::transfer::{Counts, Item, LiveServer, Progress, Source, TransferError, counted};

/// What a source would give.
#[derive(Default)]
struct Survey {
    counts: Counts,
    losses: Losses,
    expired_keys: u64,
}

impl Job<'_> {
    pub fn scan(
        &self,
        server: LiveServer,
        found: Found,
        reply: &str,
        run: &mut Run,
    ) -> Result<(), TransferError> {
        let refusal = format!(
            "{} does not allow PSYNC ({})",
            self.source,
            reply.split(", with args").next().unwrap_or(reply)
        );
        self.do_without_stream(&refusal)?;
        self.copy_once(server, found, run)?;
        run.done.notes.insert(
            0,
            format!(
                "{refusal}, so this copy is no snapshot. To complete it, stop the writers and run perdure verify --fix."
            ),
        );
        Ok(())
    }

    /// Fails if the options need the stream that the source has refused.
    fn do_without_stream(&self, refusal: &str) -> Result<(), TransferError> {
        if self.options.needs_stream() {
            return Err(TransferError::Refused(format!(
                "{refusal}, so it cannot be followed. Copy it once without --follow and --cutover, then \
                 stop its writers and run perdure verify --fix."
            )));
        }
        Ok(())
    }

    /// For a source that has no stream.
    pub fn copy_once(
        &self,
        mut server: LiveServer,
        found: Found,
        run: &mut Run,
    ) -> Result<(), TransferError> {
        let progress = Progress::default();
        let mut source = self.source.open(&progress)?.narrowed(&self.options.filter);
        let is_mapped = !self.options.db_map.pairs().is_empty();
        if (matches!(found, Found::Data) || is_mapped) && self.source.server().is_none() {
            // What is there should not make way for a file that turns out to be unfit or damaged,
            // and a wrong map should leave no claim in the way of the right one.
            self.survey(&mut source, &mut server)?;
        }
        let mut target = self.claim(server, &found)?;
        if matches!(found, Found::ThisJob) {
            self.note_recopy("An earlier copy is unfinished", run);
        }
        run.copies += 1;
        let expected_keys =
            self.source.server().filter(|_| self.options.filter.passes_all()).map(count_keys);
        let mut copier = Copier::begin(
            &mut target,
            self.meter,
            expected_keys.transpose()?,
            self.source.now_ms(),
        )?;
        source.read(&progress, &mut copier)?;
        run.done.notes.extend(note_on_expired(copier.expired_keys));
        run.done.counts = copier.finish()?;
        let mut warnings = source.into_warnings();
        warnings.retain(|it| !run.done.notes.contains(it));
        run.done.notes.extend(warnings);
        target.finish().map(|()| target.losses.tell(&mut run.done))
    }

    /// Changes nothing, and does not make the source take a snapshot.
    pub fn dry_run(&self, done: &mut Migrated) -> Result<(), TransferError> {
        let (mut server, found) = self.inspect(self.source.server())?;
        self.check_rights(done)?;
        let mut source = self.source.open(&Progress::default())?.narrowed(&self.options.filter);
        let Survey { counts, losses, expired_keys } = self.survey(&mut source, &mut server)?;
        done.counts = counts;
        done.notes.extend(note_on_expired(expired_keys));
        if let Some(source) = self.source.server() {
            let (dialect, nodes) =
                (source.dialects.general, counted(source.primaries.len() as u64, "primary"));
            done.notes.push(format!("The source speaks {dialect}, and has {nodes}."));
            if forbids_psync(source)? {
                self.do_without_stream(&format!("{source} does not allow PSYNC"))?;
                done.notes
                    .push("It does not allow PSYNC, so it can be scanned but not followed.".into());
            }
        }
        done.notes.push(format!("The target speaks {}.", server.dialects.general));
        if !server.takes_payloads {
            done.notes.push("It does not allow RESTORE, so it would get plain commands.".into());
        }
        let fate = match (found, self.options.existing) {
            (Found::Nothing, _) => "It is empty.",
            (Found::ThisJob, _) => "It holds an unfinished run of this job, which would go on.",
            (Found::Data, Existing::Merge) => "Its keys would stay, unless the source has them.",
            (Found::Data, _) => "Its keys would be deleted, as far as the filters cover them.",
        };
        done.notes.push(fate.into());
        self.warn(&mut server, done)?;
        losses.tell(done);
        done.outcome = Ending::DryRun;
        Ok(())
    }

    /// Finds what would be carried and what would not. Fails if a file would only empty the target.
    fn survey(
        &self,
        source: &mut Source,
        server: &mut LiveServer,
    ) -> Result<Survey, TransferError> {
        let (mut survey, mut has_keys) = (Survey::default(), false);
        let Survey { counts, losses, expired_keys } = &mut survey;
        let may_skip = self.options.is_dry_run || self.options.skips_unsupported;
        let now_ms = self.source.now_ms();
        source.read(&Progress::default(), &mut |item: Item| {
            let has_expired = matches!(item, Item::Key(key) if key.has_expired(now_ms));
            has_keys |= !has_expired && !matches!(item, Item::Library(_));
            if !self.options.passes(item) {
                return Ok(());
            }
            if has_expired {
                *expired_keys += 1;
                return Ok(());
            }
            let is_library = matches!(item, Item::Library(_));
            let db = if is_library { 0 } else { self.options.db_map.check(item.db())? };
            match server.check(item, db) {
                Ok(()) => {
                    counts.add(item);
                    losses.note_carried(item, server.dialects.for_item(item));
                }
                Err(TransferError::Uncarried(item)) if may_skip => losses.skip(item)?,
                Err(error) => return Err(error),
            }
            Ok(())
        })?;
        if !has_keys && self.source.server().is_none() {
            self.refuse_to_empty(server)?;
        }
        Ok(survey)
    }
}

fn note_on_expired(keys: u64) -> Option<String> {
    (keys > 0).then(|| format!("Left out {} that had expired.", counted(keys, "key")))
}
