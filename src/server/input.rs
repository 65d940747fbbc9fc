//! The bytes that a client has sent and that have not been run yet.

use std::io;
use std::pin::pin;
use std::task::Poll;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::buffers::{Buffers, OWN_BYTES};
use crate::engine::MAX_BATCH_REQUESTS;
use crate::resp::{self, Batch, Limits, Parser, ProtocolError};

const MIN_READ_BYTES: usize = 4 << 10;
/// A client that streams gets this much run, and so synced, at a time.
const MAX_READ_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Input {
    received: Unread,
    /// Inline commands, rewritten as arrays. They come before what is left in `received`.
    translated: Unread,
    parser: Parser,
    /// A client that sends much gets room for that in its first read.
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

    /// Waits for bytes, and takes what has arrived, up to a small part of `max_unread_bytes`. The
    /// buffer grows only with that.
    pub async fn receive(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
        buffers: &Buffers,
        max_unread_bytes: usize,
    ) -> io::Result<()> {
        let Unread { bytes, start } = &mut self.received;
        if *start == bytes.len() {
            buffers.clear(bytes);
            *start = 0;
        } else if *start >= bytes.len() / 2 {
            bytes.drain(..std::mem::take(start));
            if bytes.capacity() > 8 * (bytes.len() + MAX_READ_BYTES) {
                bytes.shrink_to_fit();
            }
        }
        let mut socket = socket.take((max_unread_bytes / 16).clamp(1, MAX_READ_BYTES) as u64);
        let mut read_bytes = 0;
        std::future::poll_fn(|context| {
            loop {
                if bytes.capacity() - bytes.len() < MIN_READ_BYTES {
                    if bytes.len() >= OWN_BYTES / 2 {
                        buffers.enlarge(bytes);
                    }
                    bytes.reserve(self.last_read_bytes.clamp(2 * MIN_READ_BYTES, OWN_BYTES / 2));
                }
                match pin!(socket.read_buf(bytes)).poll(context) {
                    Poll::Ready(Ok(len)) => {
                        read_bytes += len;
                        // A short read has most likely emptied the socket.
                        if len < MIN_READ_BYTES || socket.limit() == 0 {
                            return Poll::Ready(Ok(()));
                        }
                    }
                    // The next call meets the end or the error again.
                    _ if read_bytes > 0 => return Poll::Ready(Ok(())),
                    other => return other.map_ok(drop),
                }
            }
        })
        .await?;
        (self.last_read_bytes, self.has_ended) = (read_bytes, read_bytes == 0);
        Ok(())
    }
}
