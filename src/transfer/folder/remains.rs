//! What is left of a damaged folder. No file is trusted to be there, whole, or the folder's own.

use crate::disk::{Disk, ReadError};
use crate::log::{Frame, Registry, SEGMENT_PREFIX, Segment, segment_name};
use crate::snapshot::{SNAPSHOT_PREFIX, Snapshot, snapshot_name};
use crate::store::folder::{Base, Folder, generations};
use crate::transfer::{MAX_DATABASES, counted};

/// The files that can be opened and belong together, oldest first.
pub struct Remains<'a> {
    pub disk: &'a Disk,
    pub snapshots: Vec<Snapshot>,
    segments: Vec<Segment>,
    /// The newest snapshot and the newest segment that are known to have existed.
    pub last_snapshot: u64,
    last_segment: Option<u64>,
    /// The furthest that a snapshot is known to have been.
    pub snapshot_offset: u64,
    pub has_control: bool,
    /// The snapshot that the control file names.
    pub named: Base,
}

/// A newer format is no damage, and nothing to repair around.
pub fn unless_damaged<T>(read: Result<T, ReadError>) -> Result<Option<T>, ReadError> {
    match read {
        Err(error @ ReadError::Newer { .. }) => Err(error),
        read => Ok(read.ok()),
    }
}

impl<'a> Remains<'a> {
    pub fn find(disk: &'a Disk) -> Result<Self, ReadError> {
        let names = disk.list()?;
        let (snapshot_numbers, segment_numbers) =
            (generations(&names, SNAPSHOT_PREFIX), generations(&names, SEGMENT_PREFIX));
        let (mut snapshots, mut segments) = (Vec::new(), Vec::new());
        for &generation in &snapshot_numbers {
            let snapshot =
                unless_damaged(Snapshot::open_by_footer(disk.map(&snapshot_name(generation))?))?;
            snapshots.extend(snapshot.filter(|it| {
                it.summary.generation == generation && it.databases() <= MAX_DATABASES
            }));
        }
        for &generation in &segment_numbers {
            let segment = Segment::open_at_any_length(disk.map(&segment_name(generation))?);
            segments
                .extend(unless_damaged(segment)?.filter(|it| it.header.generation == generation));
        }
        let folder = unless_damaged(Folder::open(disk.clone()))?;

        // The most common identity counts, and in a tie the control file's.
        let mut ids: Vec<_> = snapshots.iter().map(|it| it.summary.folder).collect();
        ids.extend(
            segments.iter().map(|it| it.header.folder).chain(folder.iter().map(Folder::folder_id)),
        );
        let id = ids.iter().copied().max_by_key(|id| ids.iter().filter(|it| *it == id).count());
        snapshots.retain(|it| Some(it.summary.folder) == id);
        segments.retain(|it| Some(it.header.folder) == id);
        let control = folder.filter(|it| Some(it.folder_id()) == id).map(|it| it.control());

        let named = control.as_ref().map_or(Base::EMPTY, |it| it.snapshot);
        Ok(Self {
            disk,
            last_snapshot: snapshot_numbers.into_iter().fold(named.generation, u64::max),
            last_segment: segment_numbers
                .last()
                .copied()
                .max(control.as_ref().and_then(|it| it.segment)),
            snapshot_offset: snapshots.last().map_or(0, |it| it.summary.offset).max(named.offset),
            has_control: control.is_some(),
            named,
            snapshots,
            segments,
        })
    }

    /// Visits every intact frame of the log that follows `base`, also those behind damage.
    pub fn for_each_frame(
        &self,
        base: Base,
        mut visit: impl FnMut(&Segment, Frame),
    ) -> Result<(), ReadError> {
        let segments = self.segments_after(base);
        for (index, segment) in segments.iter().enumerate() {
            let end = segments.get(index + 1).and_then(|next| next.header.previous);
            let mut frames =
                segment.frames(end.filter(|end| end.generation == segment.header.generation));
            frames.by_ref().for_each(|frame| visit(segment, frame));
            while frames.skip_damage() {
                frames.by_ref().for_each(|frame| visit(segment, frame));
            }
        }
        Ok(())
    }

    /// How far the log goes from `base` without a gap.
    pub fn unbroken_end(&self, base: Base) -> Result<u64, ReadError> {
        let mut end = base.offset;
        self.for_each_frame(base, |_, frame| {
            if frame.stamp.offset <= end {
                end = end.max(frame.stamp.offset + frame.payload.len() as u64);
            }
        })?;
        Ok(end)
    }

    /// Why there may have been writes after `offset`, where the last intact frame ends.
    pub fn why_more_may_follow(
        &self,
        base: Base,
        offset: u64,
    ) -> Result<Option<String>, ReadError> {
        let last = self.segments_after(base).last();
        let expected = self.last_segment.filter(|&it| base.logged || it > base.generation);
        if let Some(generation) =
            expected.filter(|&it| Some(it) != last.map(|it| it.header.generation))
        {
            let path = self.disk.path(&segment_name(generation));
            return Ok(Some(format!("{} is missing or unreadable", path.display())));
        }
        let mut known_end = self.snapshot_offset;
        if let Some(segment) = last {
            let mut frames = segment.frames(None);
            frames.by_ref().for_each(drop);
            while frames.skip_damage() {
                frames.by_ref().for_each(drop);
            }
            known_end = known_end.max(frames.end().offset);
            let is_short = (segment.file.len() as u64) < segment.header.file_bytes;
            if is_short || !frames.torn_tail().is_ok_and(<[u8]>::is_empty) {
                let (path, at) = (segment.file.path.display(), frames.end().byte);
                return Ok(Some(format!("{path} breaks off at byte {at}")));
            }
        }
        Ok(match known_end.saturating_sub(offset) {
            0 if self.has_control => None,
            0 => Some("without the control file, a removed newest file would not show".into()),
            bytes => Some(format!("{} of commands cannot be read", counted(bytes, "byte"))),
        })
    }

    /// Unlike recovery's, this chain goes on past a missing link.
    fn segments_after(&self, base: Base) -> &[Segment] {
        let is_useless = |it: &Segment| !base.logged && it.header.generation < base.generation;
        let segments = &self.segments[self.segments.partition_point(is_useless)..];
        let is_first =
            |it: &Segment| it.header.previous.is_none_or(|end| end.offset <= base.offset);
        &segments[segments.iter().rposition(is_first).unwrap_or(0)..]
    }
}
