//! Joins runs of small log objects, of which light writes under `--follow` make two a second.
//!
//! - A merged object holds the same bytes and times, so no moment is lost or blurred.
//! - Only objects that were read into one are removed, and only once it has been read back. So a
//!   merge that is killed, or a second one beside it, loses nothing.
//! - Its sequence is that of the last of them, so it is kept for as long as any of them would be.

use super::name::DIGITS;
use super::{
    BaseFormat, Catalog, Log, LogContents, Repository, Result, note_damage, sequence_of, writer_of,
};
use crate::log::random_bytes;

/// Starts the writer's mark in a merged object's name. It sorts after any other mark.
const MERGED: &str = "merged";
const SMALL_BYTES: u64 = 64 << 10;
/// Fewer are not worth rewriting.
const MIN_OBJECTS: usize = 16;
const MAX_MERGED_BYTES: u64 = 4 << 20;
/// A longer silence stays between two objects, where a restore sees it and warns of it.
pub const PAUSE_MS: u64 = 60_000;

impl Catalog {
    /// The runs of objects from the sequence `floor` on that are worth merging.
    pub fn small_runs(&self, floor: u64) -> Vec<&[Log]> {
        // The next backup reads the newest.
        let logs = self.logs.split_last().map_or(&[][..], |(_, older)| older);
        let kept = &logs[logs.partition_point(|it| sequence_of(&it.name) < Some(floor))..];
        // Log from before a base must be free to go with the base before that.
        let bases_before = |log: &Log| self.bases.partition_point(|base| base.name < log.name);
        // Where times are those of receipt, a restore must still see where a connection began.
        let has_own_times = self.bases.iter().all(|base| base.format == BaseFormat::Snapshot);
        let continues = |one: &Log, next: &Log| {
            (next.history, next.offsets.start, next.parent) == (one.history, one.offsets.end, None)
                && one.stream_bytes().max(next.stream_bytes()) < SMALL_BYTES
                && one.offsets.start / MAX_MERGED_BYTES == next.offsets.start / MAX_MERGED_BYTES
                && next.first_ms.saturating_sub(one.last_ms) <= PAUSE_MS
                && (has_own_times || writer_of(&one.name) == writer_of(&next.name))
                && bases_before(one) == bases_before(next)
        };
        kept.chunk_by(continues).filter(|run| run.len() >= MIN_OBJECTS).collect()
    }

    pub fn merger_of(&self, log: &Log) -> Option<&Log> {
        let from = self.logs.partition_point(|it| sequence_of(&it.name) < sequence_of(&log.name));
        self.logs[from..].iter().find(|it| it.is_merger_of(log))
    }
}

impl Log {
    /// Whether this is a merged object that holds all of `log`, and so may have taken its place.
    pub fn is_merger_of(&self, log: &Self) -> bool {
        (self.history == log.history && log.last_ms <= self.last_ms && self.name != log.name)
            && (self.offsets.start <= log.offsets.start && log.offsets.end <= self.offsets.end)
            && writer_of(&self.name).is_some_and(|writer| writer.starts_with(MERGED))
    }
}

impl Repository {
    /// Puts one object in the place of `run`. Returns false, having changed nothing, if one of them
    /// is damaged or gone.
    pub fn merge(&self, run: &[Log]) -> Result<bool> {
        let (Some(first), Some(last)) = (run.first(), run.last()) else { return Ok(false) };
        let mut merged = None::<LogContents>;
        for (_, read) in self.read_logs(run) {
            let Some(contents) = note_damage(read, &mut Vec::new())? else { return Ok(false) };
            match &mut merged {
                Some(merged) => merged.append(contents),
                None => merged = Some(contents),
            }
        }
        let (merged, sequence) = (merged.unwrap_or_default(), sequence_of(&last.name).unwrap_or(0));
        let stem = format!("{sequence:0DIGITS$}-{MERGED}{}", hex::encode(random_bytes::<6>()));
        let last_ms = run.iter().map(|it| it.last_ms).fold(0, u64::max);
        let from = first.parent.unwrap_or(first.history);
        self.write_log(&Log::of(&stem, &merged, from, first.history, last_ms).name, &merged)?;
        self.remove_all(&run.iter().map(|it| it.name.as_str()).collect::<Vec<_>>())?;
        Ok(true)
    }
}
