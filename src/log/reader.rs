//! Reads a segment's frames, and tells a torn tail from damage. It never changes a file.

use super::format::{
    FRAME_ALIGN, FRAME_HEADER_BYTES, FrameHeader, FrameKind, SegmentEnd, SegmentHeader, frame_bytes,
};
use crate::disk::envelope::{self, checksum};
use crate::disk::{BLOCK_BYTES, Mapped, ReadError};

pub struct Segment {
    pub header: SegmentHeader,
    pub file: Mapped,
}

/// Whole transactions, as they first ran.
pub struct Frame<'a> {
    pub at: usize,
    pub offset: u64,
    pub time_ms: u64,
    pub db: usize,
    pub payload: &'a [u8],
}

/// The frames of a segment, up to the first that is not intact.
pub struct Frames<'a> {
    segment: &'a Segment,
    bytes: &'a [u8],
    end: SegmentEnd,
}

impl Segment {
    pub fn open(file: Mapped) -> Result<Self, ReadError> {
        let Self { header, file } = Self::open_at_any_length(file)?;
        if (file.len() as u64) < header.file_bytes.max(BLOCK_BYTES as u64) {
            let problem =
                format!("the file ends, though it was made {} bytes long", header.file_bytes);
            return Err(ReadError::damaged(&file.path, file.len(), problem));
        }
        Ok(Self { header, file })
    }

    /// For saving what is left of a file that was cut short.
    pub fn open_at_any_length(file: Mapped) -> Result<Self, ReadError> {
        let header = envelope::open(file.read(0, BLOCK_BYTES)?).map_err(|unreadable| {
            ReadError::in_envelope(&file.path, 0, "the header", unreadable)
        })?;
        Ok(Self { header, file })
    }

    /// `end` is where the next segment says that this one ends.
    pub fn frames(&self, end: Option<SegmentEnd>) -> Result<Frames<'_>, ReadError> {
        let bytes =
            self.file.read(0, end.map_or(self.header.file_bytes, |end| end.byte) as usize)?;
        let SegmentHeader { generation, start_offset, .. } = self.header;
        Ok(Frames {
            segment: self,
            bytes,
            end: SegmentEnd { generation, byte: BLOCK_BYTES as u64, offset: start_offset },
        })
    }
}

impl<'a> Frames<'a> {
    /// Where the frames read so far end.
    pub fn end(&self) -> SegmentEnd {
        self.end
    }

    /// After the last frame of a segment that has a successor: checks that none is lacking.
    pub fn finish_at(&self, expected: SegmentEnd) -> Result<(), ReadError> {
        if self.end == expected { Ok(()) } else { Err(self.damage("the next segment")) }
    }

    /// After the last frame of the newest segment: returns the bytes of a write that a crash tore.
    /// They are damage instead if a later frame says that they had been synced.
    pub fn torn_tail(&self) -> Result<&'a [u8], ReadError> {
        let end = self.end.byte as usize;
        let rest = self.bytes.get(end..).unwrap_or_default();
        let last_block =
            rest.chunks(BLOCK_BYTES).rposition(|block| block != &[0; BLOCK_BYTES][..block.len()]);
        let rest = &rest[..last_block.map_or(0, |index| rest.len().min((index + 1) * BLOCK_BYTES))];
        let torn = &rest[..rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        let mut later =
            (end..end + torn.len()).step_by(FRAME_ALIGN).filter_map(|at| self.header_at(at));
        if later.any(|header| header.synced_byte > self.end.byte) {
            return Err(self.damage("a later frame"));
        }
        Ok(torn)
    }

    /// The error for frames that end here, though `witness` shows that more were synced.
    pub fn damage(&self, witness: &str) -> ReadError {
        let problem = format!("a frame is damaged, and {witness} shows that it had been synced");
        ReadError::damaged(&self.segment.file.path, self.end.byte as usize, problem)
    }

    /// After the last frame: moves past the damage to the next frame's header, if there is one.
    pub fn skip_damage(&mut self) -> bool {
        let later = (self.end.byte as usize + FRAME_ALIGN..self.bytes.len()).step_by(FRAME_ALIGN);
        let found = later.into_iter().find_map(|at| Some((at as u64, self.header_at(at)?.offset)));
        found.map(|place| (self.end.byte, self.end.offset) = place).is_some()
    }

    fn header_at(&self, at: usize) -> Option<FrameHeader> {
        FrameHeader::decode(self.bytes.get(at..)?, &self.segment.header, at as u64)
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    fn next(&mut self) -> Option<Frame<'a>> {
        loop {
            let at = self.end.byte as usize;
            let header = self.header_at(at).filter(|header| header.offset == self.end.offset)?;
            let payload =
                self.bytes[at + FRAME_HEADER_BYTES..].get(..header.payload_bytes as usize)?;
            if checksum(&[payload]) != header.payload_checksum {
                return None;
            }
            self.end.offset = header.offset.checked_add(header.payload_bytes)?;
            self.end.byte += frame_bytes(payload.len()) as u64;
            if header.kind == FrameKind::Effects {
                let (offset, time_ms, db) = (header.offset, header.time_ms, header.db as usize);
                return Some(Frame { at, offset, time_ms, db, payload });
            }
        }
    }
}
