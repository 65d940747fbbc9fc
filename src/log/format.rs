//! The bytes of a segment: a header block, frames, and zeros. `docs/formats.md` has the tables.

use bincode::{Decode, Encode};

use super::Lineage;
use crate::disk::envelope::{Metadata, checksum};

pub const SEGMENT_PREFIX: &str = "log-";
pub const FRAME_HEADER_BYTES: usize = 56;
pub const FRAME_ALIGN: usize = 8;
pub const FRAME_MAGIC: [u8; 3] = *b"\xf5PF";

pub fn segment_name(generation: u64) -> String {
    format!("{SEGMENT_PREFIX}{generation:010}")
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct SegmentHeader {
    /// Shows a file that was copied in from another folder.
    pub folder: [u8; 16],
    pub generation: u64,
    /// Keeps a client's bytes, or another segment's, from passing for a frame.
    pub salt: [u8; 8],
    pub file_bytes: u64,
    pub lineage: Lineage,
    pub start_offset: u64,
    /// How much of the segment before counts. All of that was synced before this one was made.
    pub previous: Option<SegmentEnd>,
}

impl Metadata for SegmentHeader {
    const MAGIC: [u8; 8] = *b"PERDLOG\n";
    const VERSION: u32 = 1;
}

/// A place between two frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SegmentEnd {
    pub generation: u64,
    pub byte: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// Whole transactions.
    Effects = 1,
    /// Empty. It is there to say that the frames before it were synced.
    Seal = 2,
}

#[derive(Clone, Copy, Debug)]
pub struct FrameHeader {
    pub kind: FrameKind,
    /// The database selected at the start of the payload.
    pub db: u32,
    pub payload_bytes: u64,
    pub time_ms: u64,
    pub offset: u64,
    /// How much of this segment was synced when the frame was written.
    pub synced_byte: u64,
    pub payload_checksum: u64,
}

/// The bytes that a frame with this payload takes in its segment.
pub fn frame_bytes(payload_bytes: usize) -> usize {
    FRAME_HEADER_BYTES + payload_bytes.next_multiple_of(FRAME_ALIGN)
}

impl FrameHeader {
    pub fn encode(&self, segment: &SegmentHeader, at: u64) -> [u8; FRAME_HEADER_BYTES] {
        let [m0, m1, m2] = FRAME_MAGIC;
        let [d0, d1, d2, d3] = self.db.to_le_bytes();
        let first = u64::from_le_bytes([m0, m1, m2, self.kind as u8, d0, d1, d2, d3]);
        let words = [
            first,
            self.payload_bytes,
            self.time_ms,
            self.offset,
            self.synced_byte,
            self.payload_checksum,
            0,
        ];
        let mut words = words.map(u64::to_le_bytes);
        words[6] = header_checksum(words[..6].as_flattened(), segment, at);
        words.as_flattened().try_into().expect("seven words make a header")
    }

    /// The header at byte `at`, if a frame of this segment was written there.
    pub fn decode(bytes: &[u8], segment: &SegmentHeader, at: u64) -> Option<Self> {
        let words: &[[u8; 8]; 7] = bytes.as_chunks().0.first_chunk()?;
        let [m0, m1, m2, kind, db @ ..] = words[0];
        if [m0, m1, m2] != FRAME_MAGIC
            || words[6] != header_checksum(words[..6].as_flattened(), segment, at)
        {
            return None;
        }
        let kind =
            [FrameKind::Effects, FrameKind::Seal].into_iter().find(|&known| known as u8 == kind)?;
        let [_, payload_bytes, time_ms, offset, synced_byte, payload_checksum, _] =
            words.map(u64::from_le_bytes);
        Some(Self {
            kind,
            db: u32::from_le_bytes(db),
            payload_bytes,
            time_ms,
            offset,
            synced_byte,
            payload_checksum,
        })
    }
}

fn header_checksum(fields: &[u8], segment: &SegmentHeader, at: u64) -> [u8; 8] {
    checksum(&[&segment.salt, &segment.lineage.id.0, &at.to_le_bytes(), fields]).to_le_bytes()
}
