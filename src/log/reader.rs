//! Reads a segment's frames, and tells a torn tail from damage. It never changes a file.

use std::borrow::Cow;

use super::format::{
    FRAME_ALIGN, FRAME_HEADER_BYTES, FrameHeader, FrameKind, SegmentEnd, SegmentHeader, Stamp,
};
use crate::disk::envelope::{self, checksum};
use crate::disk::{BLOCK_BYTES, DiskError, Mapped, ReadError, lz4, written_len};

const READ_AHEAD_BYTES: usize = 4 << 20;

pub struct Segment {
    pub header: SegmentHeader,
    pub file: Mapped,
}

/// Whole transactions, as they first ran.
pub struct Frame<'a> {
    pub at: usize,
    pub stamp: Stamp,
    pub payload: Cow<'a, [u8]>,
}

/// The frames of a segment, up to the first that is not intact.
pub struct Frames<'a> {
    segment: &'a Segment,
    limit: usize,
    /// The bytes read in last, and where they start.
    window: (usize, &'a [u8]),
    end: SegmentEnd,
    failure: Option<DiskError>,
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
    pub fn frames(&self, end: Option<SegmentEnd>) -> Frames<'_> {
        self.frames_from(self.header.start(), end)
    }

    pub fn frames_from(&self, start: SegmentEnd, end: Option<SegmentEnd>) -> Frames<'_> {
        let limit = end
            .map_or(u64::MAX, |end| end.byte)
            .min(self.header.file_bytes)
            .min(self.file.len() as u64) as usize;
        Frames { segment: self, limit, window: (0, &[]), end: start, failure: None }
    }
}

impl<'a> Frames<'a> {
    /// Where the frames read so far end.
    pub fn end(&self) -> SegmentEnd {
        self.end
    }

    /// The next frames, up to about `payload_bytes`. There are none only at the end.
    pub fn next_batch(&mut self, payload_bytes: u64) -> Vec<Frame<'a>> {
        let (mut frames, start) = (Vec::new(), self.end.offset);
        while self.end.offset - start < payload_bytes
            && let Some(frame) = self.next()
        {
            frames.push(frame);
        }
        frames
    }

    /// After the last frame of a segment that has a successor: checks that none is lacking.
    pub fn finish_at(&mut self, expected: SegmentEnd) -> Result<(), ReadError> {
        self.failure.take().map_or(Ok(()), Err)?;
        if self.end == expected { Ok(()) } else { Err(self.damage("the next segment")) }
    }

    /// After the last frame of the newest segment: returns the bytes of a write that a crash tore.
    /// They are damage instead if a later frame says that they had been synced.
    pub fn torn_tail(&mut self) -> Result<&'a [u8], ReadError> {
        self.failure.take().map_or(Ok(()), Err)?;
        let end = self.end.byte as usize;
        let rest = self.segment.file.read(end, self.limit.saturating_sub(end))?;
        let used = &rest[..written_len(rest)];
        let torn = &used[..used.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        let header_at =
            |at: usize| FrameHeader::decode(&rest[at..], &self.segment.header, (end + at) as u64);
        if (0..torn.len())
            .step_by(FRAME_ALIGN)
            .filter_map(header_at)
            .any(|header| header.synced_byte > self.end.byte)
        {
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
        let mut later = (self.end.byte as usize + FRAME_ALIGN..self.limit).step_by(FRAME_ALIGN);
        let Some((at, Stamp { offset, repl_offset, .. })) =
            later.find_map(|at| Some((at, self.header_at(at)?.stamp)))
        else {
            return false;
        };
        self.end = SegmentEnd { byte: at as u64, offset, repl_offset, ..self.end };
        true
    }

    fn header_at(&mut self, at: usize) -> Option<FrameHeader> {
        FrameHeader::decode(self.read(at, FRAME_HEADER_BYTES)?, &self.segment.header, at as u64)
    }

    fn read(&mut self, at: usize, len: usize) -> Option<&'a [u8]> {
        let available = self.limit.checked_sub(at).filter(|&available| available >= len)?;
        if at < self.window.0 || at + len > self.window.0 + self.window.1.len() {
            let bytes = self.segment.file.read(at, len.max(READ_AHEAD_BYTES).min(available));
            self.window = (at, bytes.map_err(|error| self.failure = Some(error)).ok()?);
        }
        self.window.1[at - self.window.0..].get(..len)
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    fn next(&mut self) -> Option<Frame<'a>> {
        loop {
            let at = self.end.byte as usize;
            let header = self.header_at(at)?;
            let stored = self.read(at + FRAME_HEADER_BYTES, header.stored_bytes as usize)?;
            let follows = (header.stamp.offset, header.stamp.repl_offset)
                == (self.end.offset, self.end.repl_offset);
            if !follows || checksum(&[stored]) != header.stored_checksum {
                return None;
            }
            let payload = expand(stored, header.payload_bytes as usize)?;
            self.end = header.end(self.end);
            if header.stamp.kind != FrameKind::Seal {
                return Some(Frame { at, stamp: header.stamp, payload });
            }
        }
    }
}

fn expand(stored: &[u8], payload_bytes: usize) -> Option<Cow<'_, [u8]>> {
    if payload_bytes == stored.len() {
        return Some(stored.into());
    }
    lz4::expand(stored, payload_bytes).map(Cow::Owned)
}
