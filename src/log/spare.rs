//! Makes the next segment's file ahead of time. This is also how the log reserves its space.

use super::Log;
use crate::disk::{AlignedBuffer, Disk, DiskError, Draft};

pub const SPARE_NAME: &str = "spare-segment";

/// Segments start small, so that a small store stays small, and double as they fill.
pub const MIN_SEGMENT_BYTES: u64 = if cfg!(test) { 8 << 10 } else { 1 << 20 };
pub const MAX_SEGMENT_BYTES: u64 = if cfg!(test) { 16 << 10 } else { 32 << 20 };

/// A sync queues behind at most one such write.
const FILL_STEP_BYTES: u64 = if cfg!(test) { 4 << 10 } else { 256 << 10 };

/// The file of a segment that has no header yet.
pub struct Blank {
    pub draft: Draft,
    pub len: u64,
}

#[derive(Clone, Copy)]
pub struct BlankSpec {
    pub len: u64,
    /// Overwriting written blocks changes no metadata, which halves the time of a small sync. For
    /// large ones, writing everything twice costs more than that saves.
    pub zero_fill: bool,
}

#[derive(Default)]
pub struct Spare {
    pub ready: Option<Blank>,
    pub wanted: Option<BlankSpec>,
    pub failure: Option<String>,
    /// Somebody waits for the one that is wanted.
    pub is_awaited: bool,
}

impl Blank {
    /// `pace` is told what share of the zeros is written, and may wait.
    pub fn make(disk: &Disk, spec: BlankSpec, pace: impl Fn(f64)) -> Result<Self, DiskError> {
        let draft = disk.draft()?;
        draft.file.allocate(spec.len)?;
        if spec.zero_fill {
            let mut zeros = AlignedBuffer::new(FILL_STEP_BYTES as usize);
            draft.file.handle.bypass_cache(true);
            for at in (0..spec.len).step_by(FILL_STEP_BYTES as usize) {
                pace(at as f64 / spec.len as f64);
                draft.file.write_at(zeros.bytes(), at)?;
            }
            draft.file.handle.bypass_cache(false);
        }
        draft.sync()?;
        Ok(Self { draft, len: spec.len })
    }
}

impl Log {
    /// Makes the spare that the writer has asked for, or the smallest if that fails. Returns
    /// false if it should be tried again later.
    pub fn prepare_spare(&self, pace: impl Fn(f64)) -> bool {
        let Some(spec) = self.state.lock().spare.wanted else { return true };
        let smallest = BlankSpec { len: MIN_SEGMENT_BYTES, ..spec };
        let made = Blank::make(&self.disk, spec, pace).or_else(|error| {
            self.note_failure(&error);
            Blank::make(&self.disk, smallest, drop)
        });
        let made = made.and_then(|mut blank| blank.draft.rename(SPARE_NAME).map(|()| blank));
        let (succeeded, had_failed) = (made.is_ok(), self.state.lock().spare.failure.is_some());
        match &made {
            Err(error) if !had_failed => tracing::warn!("The log is running out of space: {error}"),
            Ok(_) if had_failed => tracing::info!("The log has space again"),
            _ => {}
        }
        self.update(|state| match made {
            Ok(blank) => state.spare = Spare { ready: Some(blank), ..Spare::default() },
            Err(error) => state.spare.failure = Some(error.source.to_string()),
        });
        succeeded
    }
}
