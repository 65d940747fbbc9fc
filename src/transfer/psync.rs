//! The replica's side of Redis's replication protocol, for the server and for tools.

use std::io::{self, Read};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use super::client::{Client, ClientError, Credentials, Response};
use crate::log::{HistoryId, Position};
use crate::resp::number::parse_i64;
use crate::resp::{Limits, Parser};

const MARK_BYTES: usize = 40;
const CHUNK_BYTES: usize = 256 << 10;
/// A primary drops a replica that is silent for its `repl-timeout`.
pub const HEARTBEAT: Duration = Duration::from_secs(1);

/// What a replica says of itself. A tool gives no port, so that it does not pass for a replica.
#[derive(Default)]
pub struct Introduction {
    pub credentials: Option<Credentials>,
    pub port: Option<u16>,
    pub host: Option<String>,
    /// Asks a Perdure for marks of time in the stream. Others ignore this.
    pub wants_times: bool,
    /// Spares Redis 8 the work of compressing the snapshot. Others ignore this.
    pub wants_uncompressed: bool,
}

pub enum Start {
    /// The stream goes on from the position offered, in this history.
    Continue(HistoryId),
    /// A snapshot at this position comes first.
    Full(Position),
}

/// Asks for the stream from `position`, or from a new snapshot.
pub async fn handshake(
    client: &mut Client,
    replica: &Introduction,
    position: Option<Position>,
) -> Result<Start, ClientError> {
    if let Some(credentials) = &replica.credentials {
        client.authenticate(credentials).await?;
    }
    match client.call(&["PING"]).await {
        // That is a sign of life too, and must not pass for a refusal of PSYNC.
        Err(ClientError::Refused(reply)) if reply.starts_with("NOPERM") => {}
        reply => _ = reply?,
    }
    let port = replica.port.map(|port| port.to_string());
    let options = [
        port.as_ref().map(|port| vec!["REPLCONF", "listening-port", port]),
        replica.host.as_ref().map(|host| vec!["REPLCONF", "ip-address", host]),
        Some(vec!["REPLCONF", "capa", "eof", "capa", "psync2", "capa", "perdure"]),
        replica.wants_times.then(|| vec!["REPLCONF", "capa", "perdure-time"]),
        replica.wants_uncompressed.then(|| vec!["REPLCONF", "rdb-no-compress", "1"]),
        // Without this, Valkey cannot send the deadlines of hash fields. Redis answers with an error.
        Some(vec!["REPLCONF", "version", "9.0.0"]),
    ];
    options.iter().flatten().for_each(|option| client.queue(option));
    for _ in options.iter().flatten() {
        client.receive().await?;
    }
    let (id, next) = position.map_or(("?".into(), "-1".into()), |at| {
        (at.history.to_string(), at.repl_offset.saturating_add(1).to_string())
    });
    let Response::Status(status) = client.call(&["PSYNC", &id, &next]).await? else {
        return Err(ClientError::Protocol("PSYNC has no such reply"));
    };
    let start = match status.split(' ').map(str::as_bytes).collect::<Vec<_>>()[..] {
        [b"CONTINUE"] => position.map(|position| Start::Continue(position.history)),
        [b"CONTINUE", id] => position.and(HistoryId::parse(id)).map(Start::Continue),
        [b"FULLRESYNC", id, offset] => {
            let repl_offset = parse_i64(offset).and_then(|offset| offset.try_into().ok());
            HistoryId::parse(id)
                .zip(repl_offset)
                .map(|(history, repl_offset)| Start::Full(Position { history, repl_offset }))
        }
        _ => None,
    };
    start.ok_or(ClientError::Protocol("PSYNC has no such reply"))
}

/// A full sync's snapshot, as a blocking thread reads it. It ends with an error unless it is whole.
pub struct Payload {
    /// An empty chunk is the end.
    chunks: mpsc::Receiver<Vec<u8>>,
    chunk: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for Payload {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 && !self.has_ended {
            let chunk = self.chunks.blocking_recv().ok_or(io::ErrorKind::UnexpectedEof)?;
            (self.has_ended, self.chunk) = (chunk.is_empty(), io::Cursor::new(chunk));
        }
        Read::read(&mut self.chunk, out)
    }
}

/// After `Start::Full`: runs `consume` on another thread, and keeps the link alive until it returns.
pub async fn receive_snapshot<T: Send + 'static>(
    client: &mut Client,
    consume: impl FnOnce(Payload) -> T + Send + 'static,
) -> Result<T, ClientError> {
    let (head, timeout) = (client.read_line().await?, client.timeout);
    let (mark, len) =
        match (head.strip_prefix(b"$EOF:"), head.strip_prefix(b"$").and_then(parse_i64)) {
            (Some(mark), _) if mark.len() == MARK_BYTES => (mark, u64::MAX),
            (_, Some(len @ 0..)) => (&[][..], len as u64),
            _ if head[0] == b'-' => {
                return Err(ClientError::Refused(String::from_utf8_lossy(&head[1..]).into()));
            }
            _ => return Err(ClientError::Protocol("a snapshot starts with an invalid line")),
        };
    let (sender, chunks) = mpsc::channel(8);
    let mut consumer = tokio::task::spawn_blocking(|| {
        consume(Payload { chunks, chunk: io::Cursor::default(), has_ended: false })
    });
    let (reader, mut writer) = tokio::io::split(client.stream());
    let receive = async {
        pump(reader.take(len), mark, sender, timeout).await?;
        Ok((&mut consumer).await.expect("the consumer does not panic"))
    };
    let keep_alive = async {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            // A primary that has sent all and hung up is no reason to drop what came.
            let _ = writer.write_all(b"\n").await.and(writer.flush().await);
        }
    };
    tokio::select! {
        outcome = receive => outcome,
        never = keep_alive => never,
    }
}

/// Nothing follows an end mark until the replica has acknowledged, so it can only end a read.
async fn pump(
    mut reader: tokio::io::Take<impl AsyncRead + Unpin>,
    mark: &[u8],
    chunks: mpsc::Sender<Vec<u8>>,
    timeout: Duration,
) -> Result<(), ClientError> {
    let mut chunk = Vec::new();
    while if mark.is_empty() { reader.limit() > 0 } else { !chunk.ends_with(mark) } {
        if chunk.len() >= CHUNK_BYTES / 2 {
            let held_back = chunk.split_off(chunk.len() - mark.len());
            if chunks.send(std::mem::replace(&mut chunk, held_back)).await.is_err() {
                return Ok(());
            }
        }
        chunk.reserve(CHUNK_BYTES - chunk.len());
        let read = tokio::time::timeout(timeout, reader.read_buf(&mut chunk)).await;
        if read.map_err(|_| ClientError::Timeout(timeout))?? == 0 {
            return Err(ClientError::Closed);
        }
    }
    chunk.truncate(chunk.len() - mark.len());
    // If the consumer has stopped, it has an error of its own to tell.
    let _ = chunks.send(chunk).await.and(chunks.send(Vec::new()).await);
    Ok(())
}

/// Cuts the replication stream into whole units: commands, and transactions with their EXEC.
#[derive(Default)]
pub struct Units {
    bytes: Vec<u8>,
    /// `start <= whole <= scanned`: handed out, made of whole units, and made of whole commands.
    start: usize,
    whole: usize,
    scanned: usize,
    in_transaction: bool,
    parser: Parser,
}

pub struct Chunk<'a> {
    pub bytes: &'a [u8],
    /// If the chunk ends with a request for an acknowledgement, the length of that request.
    pub getack_bytes: Option<usize>,
}

impl Units {
    /// A transaction is held until it is whole, and no primary's can be larger than this.
    const MAX_HELD_BYTES: usize = 4 << 30;

    pub async fn receive(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin),
        timeout: Duration,
    ) -> Result<(), ClientError> {
        let start = std::mem::take(&mut self.start);
        self.bytes.drain(..start);
        (self.whole, self.scanned) = (self.whole - start, self.scanned - start);
        if self.bytes.len() > Self::MAX_HELD_BYTES {
            return Err(ClientError::Protocol("a transaction is over 4 GB"));
        }
        self.bytes.shrink_to((self.bytes.len() + CHUNK_BYTES) * 2);
        self.bytes.reserve(CHUNK_BYTES);
        let read = tokio::time::timeout(timeout, reader.read_buf(&mut self.bytes)).await;
        if read.map_err(|_| ClientError::Timeout(timeout))?? == 0 {
            Err(ClientError::Closed)
        } else {
            Ok(())
        }
    }

    /// The next whole units, about `max_bytes` of them; `None` if more must be received first.
    pub fn next(&mut self, max_bytes: usize) -> Result<Option<Chunk<'_>>, ClientError> {
        let invalid =
            || ClientError::Protocol("the replication stream holds something that is no command");
        let mut getack_bytes = None;
        'scan: while self.whole - self.start < max_bytes {
            let rest = &self.bytes[self.scanned..];
            if let [b'\n' | b'\r', ..] = rest {
                self.scanned += 1;
                self.whole = if self.in_transaction { self.whole } else { self.scanned };
                continue;
            }
            let batch = self.parser.parse(rest, Limits::NONE, 64).map_err(|_| invalid())?;
            if batch.is_empty() {
                if rest.first().is_some_and(|&first| first != b'*') {
                    return Err(invalid());
                }
                break;
            }
            for request in batch.iter() {
                let is = |index: usize, word: &[u8]| {
                    request.args.get(index).is_some_and(|arg| arg.eq_ignore_ascii_case(word))
                };
                self.scanned += request.bytes.len();
                self.in_transaction = is(0, b"multi") || (self.in_transaction && !is(0, b"exec"));
                if !self.in_transaction {
                    self.whole = self.scanned;
                    if is(0, b"replconf") && is(1, b"getack") {
                        getack_bytes = Some(request.bytes.len());
                        break 'scan;
                    }
                }
            }
        }
        let bytes = &self.bytes[std::mem::replace(&mut self.start, self.whole)..self.whole];
        Ok((!bytes.is_empty()).then_some(Chunk { bytes, getack_bytes }))
    }
}
