//! Frames that wait to be written.

use std::ops::Range;
use std::sync::Arc;

use super::Lineage;
use super::format::{Stamp, frame_bytes};

/// A frame is read whole before it is applied, so it should fit in the processor's cache.
const MAX_MERGED_BYTES: usize = 64 << 10;

/// Units this large are taken with their buffer, since a copy would double their memory.
const HUGE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Queue {
    pub payloads: Vec<u8>,
    pub frames: Vec<QueuedFrame>,
}

#[derive(Clone)]
pub struct QueuedFrame {
    pub stamp: Stamp,
    pub lineage: Arc<Lineage>,
    pub payload: Range<usize>,
}

impl Queue {
    /// Takes the bytes of `units`. Those of one millisecond share a frame.
    #[inline]
    pub fn push(&mut self, stamp: Stamp, lineage: &Arc<Lineage>, units: &mut Vec<u8>) {
        let payload = self.payloads.len()..self.payloads.len() + units.len();
        if self.payloads.is_empty() && units.len() > HUGE_BYTES {
            std::mem::swap(&mut self.payloads, units);
        } else {
            self.payloads.extend_from_slice(units);
        }
        match self.frames.last_mut() {
            Some(last)
                if (last.stamp.time_ms, last.stamp.kind) == (stamp.time_ms, stamp.kind)
                    && last.stamp.after(last.payload.len() as u64)
                        == (stamp.offset, stamp.repl_offset)
                    && Arc::ptr_eq(&last.lineage, lineage)
                    && payload.end - last.payload.start <= MAX_MERGED_BYTES =>
            {
                last.payload.end = payload.end;
            }
            _ => self.frames.push(QueuedFrame { stamp, lineage: lineage.clone(), payload }),
        }
    }

    /// At least the room that these frames need in a segment.
    #[inline]
    pub fn disk_bytes(&self) -> usize {
        self.payloads.len() + self.frames.len() * frame_bytes(1)
    }

    /// Keeps a buffer that was well used, since growing one again is slow.
    pub fn clear(&mut self) {
        let used_bytes = self.payloads.len().clamp(1 << 20, 2 * HUGE_BYTES);
        self.frames.clear();
        self.payloads.clear();
        if self.payloads.capacity() > 8 * used_bytes {
            self.shrink();
        }
    }

    pub fn shrink(&mut self) {
        if self.payloads.is_empty() {
            self.payloads = Vec::new();
        }
    }
}
