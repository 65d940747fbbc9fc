//! A data folder's timeline. All of its log is read once, since only frames have times.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Archive, Base, Fault, Piece, RestoreError, Result, Span, Timeline};
use crate::config::Family;
use crate::disk::{Draft, ReadError};
use crate::keyspace::Keyspace;
use crate::log::{Frame, HistoryId, SEGMENT_PREFIX, Segment, SegmentEnd, segment_name};
use crate::snapshot::{SNAPSHOT_PREFIX, Snapshot, snapshot_name};
use crate::store::folder::{CONTROL_NAME, Folder, generations};
use crate::transfer::{
    Progress, TransferError, empty_keyspace, now_ms, observe_folder, replay_config,
};

const BATCH_BYTES: u64 = 4 << 20;
/// The index of the base that a folder's first write follows. Any other's is its generation.
const EMPTY: usize = 0;

struct Files {
    folder: Folder,
    /// Each with the place where its intact frames end.
    segments: Vec<(Segment, SegmentEnd)>,
}

/// A fault, and the offset up to which the data may depend on its file.
type Loss = (ReadError, u64);

pub fn open(path: &Path, progress: &Progress) -> Result<Timeline> {
    let observed_ms = now_ms();
    let disk = observe_folder(path)?;
    if !disk.holds(CONTROL_NAME)? {
        let problem = format!(
            "{} is no repository, and has no {CONTROL_NAME}. Name a Perdure's `dir`, or the place that `perdure backup` filled.",
            path.display()
        );
        return Err(RestoreError::Refused(problem));
    }
    let (mut files, mut losses) =
        (Files { folder: Folder::open(disk)?, segments: Vec::new() }, Vec::new());
    let mut bases = files.find_snapshots(&mut losses)?;
    let pieces = files.scan_log(bases.first().map_or(0, |it| it.offset), &mut losses, progress)?;
    if let Some(first) = pieces.first().filter(|it| it.offsets.start == 0) {
        let times = pieces.iter().map(|it| it.first_ms).chain(bases.iter().map(|it| it.time_ms));
        let time_ms = times.fold(observed_ms, u64::min);
        bases.insert(0, Base { index: EMPTY, history: first.history, offset: 0, time_ms });
    }
    let mut spans = Span::all(bases, |base| following(&pieces, base.offset));

    let end = spans.last().map_or(0, Span::end);
    let fault = |(error, until): Loss| Fault { text: error.to_string(), hides_end: until > end };
    let faults: Vec<_> = losses.into_iter().map(fault).collect();
    // Where the log goes on, no frame since its last means no write since.
    if let Some(last) = spans.last_mut()
        && pieces.last().is_some_and(|it| it.offsets.end == end)
        && !faults.iter().any(|it| it.hides_end)
    {
        last.last_ms = last.last_ms.max(observed_ms);
    }
    let (name, archive) = (path.display().to_string(), Box::new(files));
    Ok(Timeline { name, archive, branches: vec![spans], faults })
}

fn following(pieces: &[Piece], mut reach: u64) -> Vec<Piece> {
    let mut unbroken = Vec::new();
    for piece in pieces {
        if piece.offsets.start > reach {
            break;
        }
        if piece.offsets.end > reach {
            unbroken.push(Piece { offsets: reach..piece.offsets.end, ..piece.clone() });
            reach = piece.offsets.end;
        }
    }
    unbroken
}

impl Files {
    fn find_snapshots(&self, losses: &mut Vec<Loss>) -> Result<Vec<Base>> {
        let newest = self.folder.control().snapshot;
        let mut found = generations(&self.folder.disk.list()?, SNAPSHOT_PREFIX);
        if newest.generation != EMPTY as u64 && !found.contains(&newest.generation) {
            found.push(newest.generation);
        }
        let open = |generation| match self.folder.open_snapshot(generation) {
            Ok(Snapshot { summary, .. }) => Some(Base {
                index: generation as usize,
                history: own(summary.stream.lineage.id),
                offset: summary.offset,
                time_ms: summary.time_ms,
            }),
            Err(error) => {
                losses
                    .push((error, if generation < newest.generation { 0 } else { newest.offset }));
                None
            }
        };
        Ok(found.into_iter().filter_map(open).collect())
    }

    /// Log from before the `oldest` offset of any base may be gone.
    fn scan_log(
        &mut self,
        oldest: u64,
        losses: &mut Vec<Loss>,
        progress: &Progress,
    ) -> Result<Vec<Piece>> {
        let mut found = generations(&self.folder.disk.list()?, SEGMENT_PREFIX);
        let control = self.folder.control();
        // Without a log, the segment that the control file names is removed in time.
        let is_needed = |&it: &u64| control.snapshot.logged || it > control.snapshot.generation;
        found.extend(control.segment.filter(|it| found.last() < Some(it)).filter(is_needed));
        let opened: Vec<_> = found.iter().map(|&it| self.folder.open_segment(it)).collect();
        let total_bytes = opened.iter().flatten().map(|it| it.header.file_bytes).sum();
        progress.total_bytes.fetch_add(total_bytes, Relaxed);

        let (mut opened, mut pieces) = (opened.into_iter().peekable(), Vec::new());
        while let Some(segment) = opened.next() {
            let next = opened.peek().and_then(|next| next.as_ref().ok()?.header.previous);
            let until = next.map_or(u64::MAX, |end| end.offset);
            let Ok(segment) = segment.map_err(|error| losses.push((error, until))) else {
                continue;
            };
            if let Some(previous) = segment.header.previous
                && previous.offset > oldest
                && !found.contains(&previous.generation)
            {
                let path = self.folder.disk.path(&segment_name(previous.generation));
                losses.push((ReadError::Missing { path }, previous.offset));
            }
            let expected = next.filter(|end| end.generation == segment.header.generation);
            let (mut frames, mut first_ms, mut last_ms) = (segment.frames(expected), u64::MAX, 0);
            for Frame { stamp, .. } in frames.by_ref() {
                (first_ms, last_ms) = (first_ms.min(stamp.time_ms), last_ms.max(stamp.time_ms));
            }
            let ended = match expected {
                Some(end) => frames.finish_at(end),
                None => frames.torn_tail().map(drop),
            };
            losses.extend(ended.err().map(|error| (error, until)));
            let (end, history) = (frames.end(), own(segment.header.lineage.id));
            let offsets = segment.header.start_offset..end.offset;
            let index = self.segments.len();
            pieces.push(Piece { index, history, offsets, first_ms, last_ms, is_timed_late: false });
            progress.loaded_bytes.fetch_add(segment.header.file_bytes, Relaxed);
            self.segments.push((segment, end));
        }
        Ok(pieces)
    }
}

impl Archive for Files {
    fn read(&self, piece: &Piece, visit: &mut dyn FnMut(&[Frame]) -> Result<bool>) -> Result<()> {
        let (segment, end) = &self.segments[piece.index];
        let mut frames = segment.frames(Some(*end));
        loop {
            let batch = frames.next_batch(BATCH_BYTES);
            if batch.is_empty() {
                return Ok(frames.finish_at(*end)?);
            }
            if !visit(&batch)? {
                return Ok(());
            }
        }
    }

    fn load(&self, base: &Base, progress: &Progress) -> Result<(Keyspace, Family)> {
        let keyspace = match self.snapshot(base, progress)? {
            Some(snapshot) => snapshot.load(replay_config().databases, &progress.loaded_bytes)?,
            None => empty_keyspace(),
        };
        Ok((keyspace, Family::Redis))
    }

    fn snapshot(&self, base: &Base, _: &Progress) -> Result<Option<Snapshot>> {
        let generation = (base.index != EMPTY).then_some(base.index as u64);
        let snapshot = generation.map(|it| self.folder.open_snapshot(it)).transpose()?;
        match snapshot {
            Some(it) if it.databases() > replay_config().databases => {
                Err(ReadError::damaged(&it.file.path, 0, "a database's number is impossible")
                    .into())
            }
            snapshot => Ok(snapshot),
        }
    }

    fn copy(&self, base: &Base, to: &Draft, copied_bytes: &AtomicU64) -> Result<bool> {
        if base.index == EMPTY {
            return Ok(false);
        }
        let (file, mut out) =
            (self.folder.open_snapshot(base.index as u64)?.file, to.file.appender());
        for at in (0..file.len()).step_by(BATCH_BYTES as usize) {
            let bytes = file.read(at, BATCH_BYTES as usize)?;
            out.write_all(bytes).map_err(TransferError::io("copy", &file.path))?;
            copied_bytes.fetch_add(bytes.len() as u64, Relaxed);
        }
        Ok(true)
    }

    fn stored_bytes(&self, base: &Base) -> u64 {
        self.folder.disk.map(&snapshot_name(base.index as u64)).map_or(0, |it| it.len() as u64)
    }

    fn name_of(&self, piece: &Piece) -> String {
        self.segments[piece.index].0.file.path.display().to_string()
    }
}

/// A folder's offsets are not its repository's, so a position from one must not pass in the other.
fn own(HistoryId(mut id): HistoryId) -> HistoryId {
    id[0] ^= 0xff;
    HistoryId(id)
}
