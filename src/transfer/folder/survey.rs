//! Verifies each file of a folder, also the older ones that recovery reads only as a fallback.

use std::sync::atomic::Ordering::Relaxed;

use crate::disk::{Disk, ReadError};
use crate::log::{SEGMENT_PREFIX, Segment, SegmentEnd, segment_name};
use crate::snapshot::{SNAPSHOT_PREFIX, Snapshot, snapshot_name};
use crate::store::folder::{Base, Folder, generations};
use crate::transfer::Progress;

/// Everything that is wrong with a file. One fault can be found more than once.
pub fn survey(disk: &Disk, progress: &Progress) -> Result<Vec<ReadError>, ReadError> {
    let (names, mut faults) = (disk.list()?, Vec::new());
    for name in &names {
        progress.total_bytes.fetch_add(disk.map(name)?.len() as u64, Relaxed);
    }
    let folder = Folder::open(disk.clone()).map_err(|fault| faults.push(fault)).ok();
    let segments = generations(&names, SEGMENT_PREFIX);
    let newest_segment =
        segments.last().copied().max(folder.as_ref().and_then(|it| it.control().segment));

    for generation in generations(&names, SNAPSHOT_PREFIX) {
        let snapshot = match &folder {
            Some(folder) => folder.open_snapshot(generation),
            None => Snapshot::open(disk.map(&snapshot_name(generation))?),
        };
        let Ok(snapshot) = snapshot.map_err(|fault| faults.push(fault)) else { continue };
        faults.extend(snapshot.verify(&progress.loaded_bytes).err());
        let log =
            folder.as_ref().map(|it| it.segments_after(Base::from(&snapshot), newest_segment));
        faults.extend(log.and_then(Result::err));
    }
    if let Some(base) = folder.map(|it| it.control().snapshot).filter(|it| *it != Base::EMPTY) {
        faults.extend(disk.map(&snapshot_name(base.generation)).err().map(Into::into));
    }

    // Each segment says where the one before it ends.
    let mut end = None::<SegmentEnd>;
    for generation in segments.into_iter().rev() {
        let file = disk.map(&segment_name(generation))?;
        progress.loaded_bytes.fetch_add(file.len() as u64, Relaxed);
        let expected = end.take().filter(|end| end.generation == generation);
        let Ok(segment) = Segment::open(file).map_err(|fault| faults.push(fault)) else { continue };
        end = segment.header.previous;
        faults.extend(verify_frames(&segment, expected).err());
    }
    Ok(faults)
}

fn verify_frames(segment: &Segment, end: Option<SegmentEnd>) -> Result<(), ReadError> {
    let mut frames = segment.frames(end);
    frames.by_ref().for_each(drop);
    match end {
        Some(end) => frames.finish_at(end),
        None => frames.torn_tail().map(drop),
    }
}
