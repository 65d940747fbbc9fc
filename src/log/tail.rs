//! Puts frames at the end of the newest segment.
//!
//! Only whole blocks are written, so the last, partly filled one is written again with each group.
//! That repeats its earlier bytes exactly, and so cannot harm them however the write is torn.

use super::format::{
    FRAME_HEADER_BYTES, FrameHeader, FrameKind, SegmentEnd, SegmentHeader, frame_bytes,
};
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
        let byte = BLOCK_BYTES as u64;
        Self {
            end: SegmentEnd { generation: header.generation, byte, offset: header.start_offset },
            header,
            is_unsealed: false,
            file,
            bypasses_cache: false,
            buffer: AlignedBuffer::new(BUFFER_BYTES),
            buffer_at: byte,
            filled: 0,
        }
    }

    /// Whether effects at `offset` can come next, with room left for their seal.
    pub fn takes(&self, offset: u64, payload_bytes: usize) -> bool {
        let needed = frame_bytes(payload_bytes) + frame_bytes(0);
        offset == self.end.offset && self.end.byte + needed as u64 <= self.header.file_bytes
    }

    /// Worth it when every write is synced at once, since the cache then only adds a copy.
    pub fn bypass_cache(&mut self, bypass: bool) {
        if std::mem::replace(&mut self.bypasses_cache, bypass) != bypass {
            self.file.handle.bypass_cache(bypass);
        }
    }

    /// An empty payload makes a seal.
    pub fn put(
        &mut self,
        db: u32,
        time_ms: u64,
        synced_byte: u64,
        payload: &[u8],
        retry: Retry,
    ) -> Result<(), DiskError> {
        let header = FrameHeader {
            kind: if payload.is_empty() { FrameKind::Seal } else { FrameKind::Effects },
            db,
            payload_bytes: payload.len() as u64,
            time_ms,
            offset: self.end.offset,
            synced_byte,
            payload_checksum: checksum(&[payload]),
        };
        let size = frame_bytes(payload.len());
        let padding = &[0; 8][..size - FRAME_HEADER_BYTES - payload.len()];
        for mut bytes in [&header.encode(&self.header, self.end.byte), payload, padding] {
            while !bytes.is_empty() {
                let (now, later) = bytes.split_at(bytes.len().min(BUFFER_BYTES - self.filled));
                self.buffer.bytes()[self.filled..][..now.len()].copy_from_slice(now);
                (self.filled, bytes) = (self.filled + now.len(), later);
                if self.filled == BUFFER_BYTES {
                    self.flush(retry)?;
                }
            }
        }
        self.end.byte += size as u64;
        self.end.offset += payload.len() as u64;
        self.is_unsealed = !payload.is_empty();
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
