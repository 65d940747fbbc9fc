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
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_NESTING: usize = 32;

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
                Box::new(within(timeout, tls::handshake(connector, host, socket)).await?)
            }
            None => Box::new(socket),
        };
        Ok(Self::over(transport, timeout))
    }

    pub fn over(transport: Box<dyn Transport>, timeout: Duration) -> Self {
        let stream = BufReader::with_capacity(BUFFER_BYTES, transport);
        Self { stream, queued: Vec::new(), timeout }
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
        self.queued.shrink_to(16 * BUFFER_BYTES);
        within(self.timeout, self.stream.flush()).await
    }

    /// The reply to the oldest unanswered command.
    pub async fn receive(&mut self) -> Result<Response, ClientError> {
        self.flush().await?;
        // The arrays that are open, each with its length.
        let mut open: Vec<(Vec<Response>, usize)> = Vec::new();
        loop {
            let line = self.read_line().await?;
            let text = || String::from_utf8_lossy(&line[1..]).into_owned();
            let mut response = match (line[0], parse_i64(&line[1..])) {
                (b'+', _) => Response::Status(text()),
                (b'-', _) => Response::Error(text()),
                (b':', Some(value)) => Response::Integer(value),
                (b'$' | b'*', Some(-1)) => Response::Null,
                (b'$', Some(len @ 0..)) => Response::Bulk(self.read_bulk(len as usize).await?),
                (b'*', Some(0)) => Response::Array(Vec::new()),
                (b'*', Some(len @ 1..)) if open.len() < MAX_NESTING => {
                    open.push((Vec::new(), len as usize));
                    continue;
                }
                (b'*', Some(1..)) => return Err(ClientError::Protocol("arrays nest too deeply")),
                _ => return Err(ClientError::Protocol("a reply starts with an invalid line")),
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

    /// The next line that is not empty, without its ending. A primary sends empty ones while it
    /// prepares a snapshot.
    pub async fn read_line(&mut self) -> Result<Vec<u8>, ClientError> {
        let mut line = Vec::new();
        while line.len() <= MAX_LINE_BYTES {
            let received = self.fill().await?;
            let end = memchr::memchr(b'\n', received);
            let used = end.map_or(received.len(), |end| end + 1);
            line.extend_from_slice(&received[..end.unwrap_or(used)]);
            self.stream.consume(used);
            if end.is_some() {
                line.pop_if(|last| *last == b'\r');
                if !line.is_empty() {
                    return Ok(line);
                }
            }
        }
        Err(ClientError::Protocol("a line is too long"))
    }

    /// For what is not a reply, such as a snapshot or the replication stream.
    pub fn stream(&mut self) -> &mut Stream {
        &mut self.stream
    }

    async fn read_bulk(&mut self, len: usize) -> Result<Vec<u8>, ClientError> {
        let mut bytes = Vec::new();
        while bytes.len() < len + 2 {
            let received = self.fill().await?;
            let used = received.len().min(len + 2 - bytes.len());
            bytes.extend_from_slice(&received[..used]);
            self.stream.consume(used);
        }
        if !bytes.ends_with(b"\r\n") {
            return Err(ClientError::Protocol("a string is longer than it says"));
        }
        bytes.truncate(len);
        Ok(bytes)
    }

    /// At least one byte.
    async fn fill(&mut self) -> Result<&[u8], ClientError> {
        if self.stream.buffer().is_empty()
            && within(self.timeout, self.stream.fill_buf()).await?.is_empty()
        {
            return Err(ClientError::Closed);
        }
        Ok(self.stream.buffer())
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
