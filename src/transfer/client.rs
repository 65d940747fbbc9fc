//! A client of Redis, Valkey or Perdure, speaking RESP2.
//!
//! - Memory grows only as bytes arrive, whatever lengths the peer announces.
//! - The timeout bounds each silence, not a whole transfer.
//! - After any error but `Refused`, or a cancelled call, the connection must be dropped.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::tls::{self, TlsConnector};
use crate::resp::encode;
use crate::resp::number::parse_i64;

const BUFFER_BYTES: usize = 64 << 10;
/// A buffer that has grown past this is given back after use.
const MAX_KEPT_BYTES: usize = 1 << 20;
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_NESTING: usize = 32;
/// A port without TLS takes a handshake for the start of a command, and waits for the rest.
const MAX_HANDSHAKE: Duration = Duration::from_secs(10);
const WRONG_TYPE: ClientError = ClientError::Protocol("a reply is of the wrong type");

/// What carries the bytes.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// A connection, with any bytes that were received but not read yet.
pub type Stream = BufReader<Box<dyn Transport>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Status(String),
    /// The text starts with its code, such as `ERR`.
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Null,
    Array(Vec<Response>),
}

/// A reply, or one step through an array, borrowed from the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Status(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Bulk(&'a [u8]),
    Null,
    /// This many elements follow.
    Array(usize),
}

impl Part<'_> {
    /// The error of a caller that cannot go on with this reply.
    pub fn unexpected(self) -> ClientError {
        match self {
            Self::Error(text) => ClientError::Refused(String::from_utf8_lossy(text).into()),
            _ => WRONG_TYPE,
        }
    }
}

impl Response {
    /// Like `Part::unexpected`.
    pub fn unexpected(self) -> ClientError {
        if let Self::Error(text) = self { ClientError::Refused(text) } else { WRONG_TYPE }
    }

    pub fn into_bulk(self) -> Result<Vec<u8>, ClientError> {
        if let Self::Bulk(bytes) = self { Ok(bytes) } else { Err(self.unexpected()) }
    }

    pub fn into_elements(self) -> Result<Vec<Self>, ClientError> {
        if let Self::Array(items) = self { Ok(items) } else { Err(self.unexpected()) }
    }

    pub fn into_strings(self) -> Result<Vec<Vec<u8>>, ClientError> {
        self.into_elements()?.into_iter().map(Self::into_bulk).collect()
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub user: Option<Vec<u8>>,
    pub password: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("there was no answer within {0:?}")]
    Timeout(Duration),
    #[error("there was no answer to the TLS handshake within {0:?}")]
    NoHandshake(Duration),
    #[error("the server closed the connection")]
    Closed,
    #[error("the server does not speak Redis's protocol: {0}")]
    Protocol(&'static str),
    #[error("the server replied: {0}")]
    Refused(String),
}

pub struct Client {
    stream: Stream,
    queued: Vec<u8>,
    /// The line or string that was last read.
    received: Vec<u8>,
    pub timeout: Duration,
}

impl Client {
    pub async fn connect(
        host: &str,
        port: u16,
        timeout: Duration,
        tls: Option<&TlsConnector>,
    ) -> Result<Self, ClientError> {
        let socket = within(timeout, TcpStream::connect((host, port))).await?;
        socket.set_nodelay(true)?;
        let transport: Box<dyn Transport> = match tls {
            Some(connector) => {
                let limit = timeout.min(MAX_HANDSHAKE);
                let stream = tokio::time::timeout(limit, tls::handshake(connector, host, socket));
                Box::new(stream.await.map_err(|_| ClientError::NoHandshake(limit))??)
            }
            None => Box::new(socket),
        };
        Ok(Self::over(transport, timeout))
    }

    pub fn over(transport: Box<dyn Transport>, timeout: Duration) -> Self {
        let stream = BufReader::with_capacity(BUFFER_BYTES, transport);
        Self { stream, queued: Vec::new(), received: Vec::new(), timeout }
    }

    pub async fn authenticate(&mut self, credentials: &Credentials) -> Result<(), ClientError> {
        let Credentials { user, password } = credentials;
        let args = [Some(&b"AUTH"[..]), user.as_deref(), Some(password)];
        self.call(&args.into_iter().flatten().collect::<Vec<_>>()).await.map(drop)
    }

    /// Runs one command, once all earlier ones are answered. An error reply becomes `Refused`.
    pub async fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Response, ClientError> {
        self.queue(args);
        match self.receive().await? {
            Response::Error(text) => Err(ClientError::Refused(text)),
            response => Ok(response),
        }
    }

    /// Adds a command to the pipeline, which `flush` or `receive` sends.
    pub fn queue(&mut self, args: &[impl AsRef<[u8]>]) {
        encode::command(&mut self.queued, args);
    }

    /// Like `queue`, for a command that is in RESP already.
    pub fn queue_encoded(&mut self, command: &[u8]) {
        self.queued.extend_from_slice(command);
    }

    pub async fn flush(&mut self) -> Result<(), ClientError> {
        if self.queued.is_empty() {
            return Ok(());
        }
        for chunk in self.queued.chunks(BUFFER_BYTES) {
            within(self.timeout, self.stream.write_all(chunk)).await?;
        }
        self.queued.clear();
        self.queued.shrink_to(MAX_KEPT_BYTES);
        within(self.timeout, self.stream.flush()).await
    }

    /// The reply to the oldest unanswered command.
    pub async fn receive(&mut self) -> Result<Response, ClientError> {
        // The arrays that are open, each with its length.
        let mut open: Vec<(Vec<Response>, usize)> = Vec::new();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        loop {
            let mut response = match self.receive_part().await? {
                Part::Status(line) => Response::Status(text(line)),
                Part::Error(line) => Response::Error(text(line)),
                Part::Integer(value) => Response::Integer(value),
                Part::Bulk(bytes) => Response::Bulk(bytes.into()),
                Part::Null => Response::Null,
                Part::Array(0) => Response::Array(Vec::new()),
                Part::Array(len) if open.len() < MAX_NESTING => {
                    open.push((Vec::new(), len));
                    continue;
                }
                Part::Array(_) => return Err(ClientError::Protocol("arrays nest too deeply")),
            };
            loop {
                let Some((items, _)) = open.last_mut() else { return Ok(response) };
                items.push(response);
                match open.pop_if(|(items, len)| items.len() == *len) {
                    Some((items, _)) => response = Response::Array(items),
                    None => break,
                }
            }
        }
    }

    /// Like `receive`, but it allocates nothing, and an array's elements come by further calls.
    #[inline]
    pub async fn receive_part(&mut self) -> Result<Part<'_>, ClientError> {
        if !self.queued.is_empty() {
            self.flush().await?;
        }
        self.receive_line().await?;
        Ok(match (self.received[0], parse_i64(&self.received[1..])) {
            (b'+', _) => Part::Status(&self.received[1..]),
            (b'-', _) => Part::Error(&self.received[1..]),
            (b':', Some(value)) => Part::Integer(value),
            (b'$' | b'*', Some(-1)) => Part::Null,
            (b'$', Some(len @ 0..)) => Part::Bulk(self.read_bulk(len as usize).await?),
            (b'*', Some(len @ 0..)) => Part::Array(len as usize),
            _ => return Err(ClientError::Protocol("a reply starts with an invalid line")),
        })
    }

    /// The next part, which must be an integer. After an error, the rest of a reply may be unread.
    #[inline]
    pub async fn receive_integer(&mut self) -> Result<i64, ClientError> {
        let part = self.receive_part().await?;
        if let Part::Integer(value) = part { Ok(value) } else { Err(part.unexpected()) }
    }

    /// Like `receive_integer`, for a string.
    #[inline]
    pub async fn receive_bulk(&mut self) -> Result<&[u8], ClientError> {
        let part = self.receive_part().await?;
        if let Part::Bulk(bytes) = part { Ok(bytes) } else { Err(part.unexpected()) }
    }

    /// Like `receive_integer`, for the length of an array.
    pub async fn receive_array(&mut self) -> Result<usize, ClientError> {
        let part = self.receive_part().await?;
        if let Part::Array(len) = part { Ok(len) } else { Err(part.unexpected()) }
    }

    /// The next line that is not empty, without its ending. A primary sends empty ones while it
    /// prepares a snapshot.
    pub async fn read_line(&mut self) -> Result<Vec<u8>, ClientError> {
        self.receive_line().await.map(|()| self.received.clone())
    }

    /// For what is not a reply, such as a snapshot or the replication stream.
    pub fn stream(&mut self) -> &mut Stream {
        &mut self.stream
    }

    #[inline]
    async fn receive_line(&mut self) -> Result<(), ClientError> {
        self.received.clear();
        self.received.shrink_to(MAX_KEPT_BYTES);
        while self.received.len() <= MAX_LINE_BYTES {
            if self.stream.buffer().is_empty() {
                self.fill().await?;
            }
            let buffered = self.stream.buffer();
            let end = buffered.iter().position(|&byte| byte == b'\n');
            let used = end.map_or(buffered.len(), |end| end + 1);
            self.received.extend_from_slice(&buffered[..end.unwrap_or(used)]);
            self.stream.consume(used);
            if end.is_some() {
                self.received.pop_if(|last| *last == b'\r');
                if !self.received.is_empty() {
                    return Ok(());
                }
            }
        }
        Err(ClientError::Protocol("a line is too long"))
    }

    #[inline]
    async fn read_bulk(&mut self, len: usize) -> Result<&[u8], ClientError> {
        self.received.clear();
        while self.received.len() < len + 2 {
            if self.stream.buffer().is_empty() {
                self.fill().await?;
            }
            let buffered = self.stream.buffer();
            let used = buffered.len().min(len + 2 - self.received.len());
            self.received.extend_from_slice(&buffered[..used]);
            self.stream.consume(used);
        }
        let bytes = self.received.strip_suffix(b"\r\n");
        bytes.ok_or(ClientError::Protocol("a string is longer than it says"))
    }

    /// Waits for at least one byte.
    async fn fill(&mut self) -> Result<(), ClientError> {
        let is_closed = within(self.timeout, self.stream.fill_buf()).await?.is_empty();
        if is_closed { Err(ClientError::Closed) } else { Ok(()) }
    }
}

async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, ClientError> {
    Ok(tokio::time::timeout(timeout, work).await.map_err(|_| ClientError::Timeout(timeout))??)
}

#[cfg(test)]
mod tests {
    use super::Response::{Array, Bulk, Error, Integer, Null, Status};
    use super::*;

    /// Reads one reply from a peer that sends `bytes`, `step` at a time, and hangs up.
    async fn reply_in(bytes: &[u8], step: usize) -> Result<Response, ClientError> {
        let ((near, mut far), bytes) = (tokio::io::duplex(step), bytes.to_vec());
        tokio::spawn(async move { far.write_all(&bytes).await });
        Client::over(Box::new(near), Duration::from_secs(10)).receive().await
    }

    #[tokio::test]
    async fn a_reply_reads_the_same_however_it_arrives_and_no_prefix_of_it_passes() {
        let bytes =
            b"\n\n*4\r\n+OK\r\n*2\r\n:-7\r\n*1\r\n$4\r\na\r\nb\r\n*0\r\n*2\r\n$-1\r\n-ERR no\r\n";
        let expected = Array(vec![
            Status("OK".into()),
            Array(vec![Integer(-7), Array(vec![Bulk(b"a\r\nb".into())])]),
            Array(vec![]),
            Array(vec![Null, Error("ERR no".into())]),
        ]);
        for len in 1..bytes.len() {
            assert_eq!(reply_in(bytes, len).await.unwrap(), expected, "{len} at a time");
            assert!(matches!(reply_in(&bytes[..len], 64).await, Err(ClientError::Closed)));
        }
    }

    #[tokio::test]
    async fn announced_sizes_allocate_nothing_and_nonsense_is_an_error() {
        for huge in ["$9223372036854775807\r\nab", "*9223372036854775807\r\n:1\r\n"] {
            assert!(matches!(reply_in(huge.as_bytes(), 64).await, Err(ClientError::Closed)));
        }
        let (deep, long) = ("*1\r\n".repeat(100), "+".repeat(200_000));
        for bad in [&deep, &long, "HTTP/1.1 400\r\n", "$-2\r\n", ":x\r\n", "$1\r\nabc\r\n"] {
            let outcome = reply_in(bad.as_bytes(), 4096).await;
            assert!(matches!(outcome, Err(ClientError::Protocol(_))), "{bad:.20}: {outcome:?}");
        }
    }

    #[tokio::test]
    async fn a_silent_peer_times_out() {
        let (near, _far) = tokio::io::duplex(64);
        let outcome = Client::over(Box::new(near), Duration::from_millis(5)).call(&["PING"]).await;
        assert!(matches!(outcome, Err(ClientError::Timeout(_))));
    }
}
