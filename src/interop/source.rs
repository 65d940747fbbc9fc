//! A buffer over a reader that keeps the record being read in one piece, so that it can be lent.
//!
//! It reads only when it lacks a byte that was asked for, so it never waits on a socket for more
//! than the sender owes, and it grows only when bytes that have arrived fill it.

use std::io::{self, BufRead, Read};

use crc_fast::{CrcAlgorithm, Digest};

use super::Cause;
use super::wire::{Input, TRUNCATED};
use crate::value::Malformed;

const FIRST_BUFFER_BYTES: usize = 4 << 10;
const USUAL_BUFFER_BYTES: usize = 256 << 10;

/// As a `BufRead` it gives the input from the first byte that has not been consumed.
pub struct Source<R> {
    reader: R,
    buffer: Vec<u8>,
    /// The offset of the buffer's first byte in the input.
    base: u64,
    /// `record <= at <= end`, all in the buffer.
    record: usize,
    at: usize,
    end: usize,
    /// Covers all that came before the buffer.
    digest: Digest,
    failure: Option<io::Error>,
}

impl<R: Read> Source<R> {
    pub(super) fn new(reader: R) -> Self {
        let digest = Digest::new(CrcAlgorithm::Crc64Redis);
        let buffer = vec![0; FIRST_BUFFER_BYTES];
        Self { reader, buffer, base: 0, record: 0, at: 0, end: 0, digest, failure: None }
    }

    /// How many bytes have been consumed.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    /// Lets go of all that has been consumed.
    #[inline]
    pub(super) fn start_record(&mut self) {
        self.record = self.at;
    }

    /// What has been consumed since [`Self::start_record`].
    #[inline]
    pub(super) fn record(&self) -> &[u8] {
        &self.buffer[self.record..self.at]
    }

    #[inline]
    pub(super) fn record_offset(&self) -> u64 {
        self.base + self.record as u64
    }

    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.at..self.end]
    }

    /// The CRC of all that has been consumed.
    pub(super) fn checksum(&self) -> u64 {
        let mut digest = self.digest;
        digest.update(&self.buffer[..self.at]);
        digest.finalize()
    }

    /// Reads until `len` bytes are unread, and tells whether the input had that many.
    #[cold]
    pub(super) fn fill(&mut self, len: usize) -> io::Result<bool> {
        while self.end - self.at < len {
            if self.end == self.buffer.len() {
                self.make_room();
            }
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Ok(false),
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn make_room(&mut self) {
        let dropped = self.record;
        self.digest.update(&self.buffer[..dropped]);
        self.buffer.copy_within(dropped..self.end, 0);
        self.base += dropped as u64;
        (self.record, self.at, self.end) = (0, self.at - dropped, self.end - dropped);
        let usual = (self.buffer.len() * 4).min(USUAL_BUFFER_BYTES);
        let size = usual.max(self.end + self.end / 2);
        self.buffer.resize(size, 0);
        self.buffer.shrink_to(size * 2);
    }

    /// Tells a failed read from the end of the input, which are alike to an [`Input`].
    pub(super) fn explain(&mut self, cause: Cause) -> Cause {
        match cause {
            Cause::Malformed(TRUNCATED) => self.failure.take().map_or(Cause::Truncated, Cause::Io),
            other => other,
        }
    }

    #[cold]
    fn require(&mut self, len: usize) -> Result<(), Malformed> {
        match self.fill(len) {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) => self.failure = Some(error),
        }
        Err(TRUNCATED)
    }
}

impl<R: Read> Input for Source<R> {
    #[inline(always)]
    fn next_bytes(&mut self, len: usize) -> Result<&[u8], Malformed> {
        if self.end - self.at < len {
            self.require(len)?;
        }
        self.at += len;
        Ok(&self.buffer[self.at - len..self.at])
    }
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: Read> BufRead for Source<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.start_record();
        self.fill(1)?;
        Ok(self.unread())
    }

    fn consume(&mut self, count: usize) {
        self.at = self.end.min(self.at + count);
    }
}
