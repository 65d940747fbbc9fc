//! The bytes of a segment: a header block, frames, and zeros. `docs/formats.md` has the tables.

use bincode::{Decode, Encode};

use super::Lineage;
use crate::disk::BLOCK_BYTES;
use crate::disk::envelope::{Metadata, checksum};

pub const SEGMENT_PREFIX: &str = "log-";
const HEADER_WORDS: usize = 9;
pub const FRAME_HEADER_BYTES: usize = HEADER_WORDS * 8;
pub const FRAME_ALIGN: usize = 8;
const FRAME_MAGIC: [u8; 3] = *b"\xf5PF";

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
    /// The history of every frame in the segment.
    pub lineage: Lineage,
    pub start_offset: u64,
    pub start_repl_offset: u64,
    /// How much of the segment before counts. All of that was synced before this one was made.
    pub previous: Option<SegmentEnd>,
}

impl Metadata for SegmentHeader {
    const MAGIC: [u8; 8] = *b"PERDLOG\n";
    const VERSION: u32 = 1;
}

impl SegmentHeader {
    /// The place before the first frame.
    pub fn start(&self) -> SegmentEnd {
        let (offset, repl_offset) = (self.start_offset, self.start_repl_offset);
        SegmentEnd { generation: self.generation, byte: BLOCK_BYTES as u64, offset, repl_offset }
    }
}

/// A place between two frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SegmentEnd {
    pub generation: u64,
    pub byte: u64,
    pub offset: u64,
    pub repl_offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// Whole transactions of the replication stream.
    Stream = 1,
    /// Empty. It is there to say that the frames before it were synced.
    Seal = 2,
    /// Whole transactions that only this server has: those of a writable replica's own clients.
    Local = 3,
}

/// What a frame says of its payload.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub kind: FrameKind,
    /// The database selected at the start of the payload.
    pub db: u32,
    pub time_ms: u64,
    pub offset: u64,
    pub repl_offset: u64,
}

impl Stamp {
    /// The offset and the replication offset after a payload of this size.
    #[inline]
    pub fn after(&self, payload_bytes: u64) -> (u64, u64) {
        let streamed = if self.kind == FrameKind::Stream { payload_bytes } else { 0 };
        (self.offset.saturating_add(payload_bytes), self.repl_offset.saturating_add(streamed))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FrameHeader {
    pub stamp: Stamp,
    pub payload_bytes: u64,
    /// Less than `payload_bytes` if the payload is compressed.
    pub stored_bytes: u64,
    /// How much of this segment was synced when the frame was written.
    pub synced_byte: u64,
    pub stored_checksum: u64,
}

/// The bytes that a frame takes in its segment.
pub fn frame_bytes(stored_bytes: usize) -> usize {
    FRAME_HEADER_BYTES + stored_bytes.next_multiple_of(FRAME_ALIGN)
}

impl FrameHeader {
    pub fn encode(&self, segment: &SegmentHeader, at: u64) -> [u8; FRAME_HEADER_BYTES] {
        let Stamp { kind, db, time_ms, offset, repl_offset } = self.stamp;
        let ([m0, m1, m2], [d0, d1, d2, d3]) = (FRAME_MAGIC, db.to_le_bytes());
        let first = u64::from_le_bytes([m0, m1, m2, kind as u8, d0, d1, d2, d3]);
        let words = [
            first,
            self.payload_bytes,
            self.stored_bytes,
            time_ms,
            offset,
            repl_offset,
            self.synced_byte,
            self.stored_checksum,
            0,
        ];
        let mut words = words.map(u64::to_le_bytes);
        words[HEADER_WORDS - 1] = header_checksum(&words, segment, at);
        words.as_flattened().try_into().expect("the words make a header")
    }

    /// The header at byte `at`, if a frame of this segment was written there.
    pub fn decode(bytes: &[u8], segment: &SegmentHeader, at: u64) -> Option<Self> {
        let words: &[[u8; 8]; HEADER_WORDS] = bytes.as_chunks().0.first_chunk()?;
        let [m0, m1, m2, kind, db @ ..] = words[0];
        if [m0, m1, m2] != FRAME_MAGIC
            || words[HEADER_WORDS - 1] != header_checksum(words, segment, at)
        {
            return None;
        }
        let kind = [FrameKind::Stream, FrameKind::Seal, FrameKind::Local]
            .into_iter()
            .find(|&known| known as u8 == kind)?;
        let [
            _,
            payload_bytes,
            stored_bytes,
            time_ms,
            offset,
            repl_offset,
            synced_byte,
            stored_checksum,
            _,
        ] = words.map(u64::from_le_bytes);
        let stamp = Stamp { kind, db: u32::from_le_bytes(db), time_ms, offset, repl_offset };
        Some(Self { stamp, payload_bytes, stored_bytes, synced_byte, stored_checksum })
    }

    /// The place after this frame, which starts at `start`.
    pub fn end(&self, start: SegmentEnd) -> SegmentEnd {
        let (offset, repl_offset) = self.stamp.after(self.payload_bytes);
        SegmentEnd {
            byte: start.byte + frame_bytes(self.stored_bytes as usize) as u64,
            offset,
            repl_offset,
            ..start
        }
    }
}

fn header_checksum(words: &[[u8; 8]; HEADER_WORDS], segment: &SegmentHeader, at: u64) -> [u8; 8] {
    let fields = words[..HEADER_WORDS - 1].as_flattened();
    checksum(&[&segment.salt, &segment.lineage.id.0, &at.to_le_bytes(), fields]).to_le_bytes()
}
