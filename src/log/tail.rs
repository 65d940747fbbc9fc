//! Puts frames at the end of the newest segment.
//!
//! Only whole blocks are written, so the last, partly filled one is written again with each group.
//! That repeats its earlier bytes exactly, and so cannot harm them however the write is torn.

use super::format::{
    FRAME_HEADER_BYTES, FrameHeader, FrameKind, SegmentEnd, SegmentHeader, Stamp, frame_bytes,
};
use super::queue::QueuedFrame;
use crate::disk::envelope::checksum;
use crate::disk::{AlignedBuffer, BLOCK_BYTES, DiskError, File};

const BUFFER_BYTES: usize = if cfg!(test) { 2 * BLOCK_BYTES } else { 1 << 20 };

pub struct Tail {
    pub header: SegmentHeader,
    /// Where the frames put so far end.
    pub end: SegmentEnd,
    /// Effects have been put since the last seal.
    pub is_unsealed: bool,
    file: File,
    bypasses_cache: bool,
    buffer: AlignedBuffer,
    /// The byte of the file that the buffer starts at.
    buffer_at: u64,
    filled: usize,
}

/// How to go on after a write has failed: returns once it is worth another try.
pub type Retry<'a> = &'a dyn Fn(DiskError) -> Result<(), DiskError>;

impl Tail {
    pub fn new(file: File, header: SegmentHeader) -> Self {
        Self {
            end: header.start(),
            header,
            is_unsealed: false,
            file,
            bypasses_cache: false,
            buffer: AlignedBuffer::new(BUFFER_BYTES),
            buffer_at: BLOCK_BYTES as u64,
            filled: 0,
        }
    }

    /// Whether the frame can come next, with room left for its seal.
    pub fn takes(&self, frame: &QueuedFrame) -> bool {
        let needed = frame_bytes(frame.payload.len()) + frame_bytes(0);
        (frame.stamp.offset, frame.stamp.repl_offset) == (self.end.offset, self.end.repl_offset)
            && frame.lineage.id == self.header.lineage.id
            && self.end.byte + needed as u64 <= self.header.file_bytes
    }

    /// Worth it when every write is synced at once, since the cache then only adds a copy.
    pub fn bypass_cache(&mut self, bypass: bool) {
        if std::mem::replace(&mut self.bypasses_cache, bypass) != bypass {
            self.file.handle.bypass_cache(bypass);
        }
    }

    /// Must follow a sync of all that was put.
    pub fn seal(&mut self, time_ms: u64, retry: Retry) -> Result<(), DiskError> {
        let SegmentEnd { byte, offset, repl_offset, .. } = self.end;
        self.put(
            Stamp { kind: FrameKind::Seal, db: 0, time_ms, offset, repl_offset },
            byte,
            0,
            &[],
            retry,
        )
    }

    /// `stored` is the payload, or something shorter that it was compressed to.
    pub fn put(
        &mut self,
        stamp: Stamp,
        synced_byte: u64,
        payload_bytes: usize,
        stored: &[u8],
        retry: Retry,
    ) -> Result<(), DiskError> {
        let header = FrameHeader {
            stamp,
            payload_bytes: payload_bytes as u64,
            stored_bytes: stored.len() as u64,
            synced_byte,
            stored_checksum: checksum(&[stored]),
        };
        let padding = &[0; 8][..frame_bytes(stored.len()) - FRAME_HEADER_BYTES - stored.len()];
        for mut bytes in [&header.encode(&self.header, self.end.byte), stored, padding] {
            while !bytes.is_empty() {
                let (now, later) = bytes.split_at(bytes.len().min(BUFFER_BYTES - self.filled));
                self.buffer.bytes()[self.filled..][..now.len()].copy_from_slice(now);
                (self.filled, bytes) = (self.filled + now.len(), later);
                if self.filled == BUFFER_BYTES {
                    self.flush(retry)?;
                }
            }
        }
        self.end = header.end(self.end);
        self.is_unsealed = stamp.kind != FrameKind::Seal;
        Ok(())
    }

    /// Hands all that was put to the kernel.
    pub fn flush(&mut self, retry: Retry) -> Result<(), DiskError> {
        let blocks = &mut self.buffer.bytes()[..self.filled.next_multiple_of(BLOCK_BYTES)];
        blocks[self.filled..].fill(0);
        while let Err(error) = self.file.write_at(blocks, self.buffer_at) {
            retry(error)?;
        }
        let whole = self.filled - self.filled % BLOCK_BYTES;
        blocks.copy_within(whole..self.filled, 0);
        self.buffer_at += whole as u64;
        self.filled -= whole;
        Ok(())
    }
}
