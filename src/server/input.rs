//! The bytes that a client has sent and that have not been run yet.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::engine::MAX_BATCH_REQUESTS;
use crate::resp::{self, Batch, Limits, Parser, ProtocolError};

const MIN_READ_BYTES: usize = 8 << 10;
/// A client that streams gets this much run, and so synced, at a time.
const MAX_READ_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Input {
    received: Unread,
    /// Inline commands, rewritten as arrays. They come before what is left in `received`.
    translated: Unread,
    parser: Parser,
    last_read_bytes: usize,
    pub has_ended: bool,
}

#[derive(Default)]
struct Unread {
    bytes: Vec<u8>,
    start: usize,
}

impl Unread {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl Input {
    pub fn len(&self) -> usize {
        self.received.rest().len() + self.translated.rest().len()
    }

    /// The next whole requests. Call `consume` with the bytes of those that ran.
    #[inline]
    pub fn batch(&mut self, limits: Limits) -> Result<Batch<'_>, ProtocolError> {
        if self.translated.rest().is_empty()
            && self.received.rest().first().is_some_and(|&first| first != b'*')
        {
            self.translated = Unread::default();
            self.received.start +=
                resp::translate_inline(self.received.rest(), &mut self.translated.bytes)?;
        }
        match self.translated.rest() {
            [] => self.parser.parse(self.received.rest(), limits, MAX_BATCH_REQUESTS),
            arrays => self.parser.parse(arrays, Limits::NONE, MAX_BATCH_REQUESTS),
        }
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        let source = if self.translated.rest().is_empty() {
            &mut self.received
        } else {
            &mut self.translated
        };
        source.start += bytes;
    }

    /// Reads once. The buffer grows only with what arrives, and shrinks when little does.
    pub async fn receive(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        let Unread { bytes, start } = &mut self.received;
        if *start >= bytes.len() / 2 {
            bytes.drain(..std::mem::take(start));
        }
        let room = (self.last_read_bytes * 2).clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        if bytes.capacity() > 4 * (bytes.len() + room) {
            bytes.shrink_to(bytes.len() + room);
        }
        bytes.reserve(room);
        self.last_read_bytes = socket.read_buf(bytes).await?;
        self.has_ended = self.last_read_bytes == 0;
        Ok(())
    }
}
