//! Receives one primary's snapshot and stream on a thread of its own, as fast as they come.
//!
//! It acknowledges offset 0 only, so that `WAIT` on the source never counts it as a replica.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::spool::{Inlet, Piece, Spool};
use crate::log::{HistoryId, Position};
use crate::snapshot::Snapshot;
use crate::transfer::client::{Client, ClientError};
use crate::transfer::psync::{self, Introduction, Payload, Start, Units};
use crate::transfer::{ServerUrl, TransferError, link_failure};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Redis starts the stream only at an acknowledgement after its snapshot, so they are frequent.
const TICK: Duration = Duration::from_millis(100);
/// For this long a broken link is mended here, so that what waits in the spool is not lost.
const MENDING: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 256 << 10;

pub struct Feed {
    spool: Arc<Spool<News>>,
    /// The thread ends when this is dropped.
    _running: oneshot::Sender<()>,
}

pub enum News {
    /// The stream goes on from where it was, in this history. Its bytes come in whole transactions.
    Continues(HistoryId),
    /// A snapshot at this position follows: the bytes of an RDB and its end, or a Perdure's file.
    Starts(Position),
    RdbEnds,
    Snapshot(File),
    /// The server will not let a replica attach.
    Forbidden(String),
    Failed(TransferError),
}

enum Failure {
    Link(ClientError),
    Spool(io::Error),
    /// The server has not kept the stream from where the link broke.
    Gap,
}

struct Receiver {
    url: ServerUrl,
    inlet: Inlet<News>,
    /// Where what has been received ends.
    position: Option<Position>,
    has_started: bool,
    /// When the stream was last known to be up.
    linked_at: Option<Instant>,
}

impl Feed {
    /// Unparks the calling thread whenever something has come.
    pub fn start(url: &ServerUrl, position: Option<Position>, max_memory_bytes: usize) -> Self {
        let (spool, (running, ended)) =
            (Arc::new(Spool::new(max_memory_bytes)), oneshot::channel());
        let (url, inlet) = (url.clone(), Inlet::new(spool.clone()));
        let mut receiver = Receiver { url, inlet, position, has_started: false, linked_at: None };
        std::thread::spawn(move || {
            let news = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    tokio::select! {
                        news = receiver.run() => Some(news),
                        _ = ended => None,
                    }
                }),
                Err(error) => Some(News::Failed(TransferError::Refused(error.to_string()))),
            };
            news.into_iter().for_each(|news| receiver.inlet.spool.announce(news));
        });
        Self { spool, _running: running }
    }

    /// `None` if nothing more has come yet. `News::Failed` is returned as the error.
    pub fn pop(&self) -> Result<Option<Piece<News>>, TransferError> {
        match self.spool.pop().map_err(spool_failure)? {
            Some(Piece::News(News::Failed(error))) => Err(error),
            piece => Ok(piece),
        }
    }
}

fn spool_failure(error: io::Error) -> TransferError {
    TransferError::Refused(format!(
        "cannot keep what the source has sent in {}: {error}. Set TMPDIR to a folder with room for it.",
        std::env::temp_dir().display()
    ))
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        Self::Link(error)
    }
}

impl Receiver {
    /// Returns why it has ended.
    async fn run(&mut self) -> News {
        loop {
            let Err(failure) = self.receive().await;
            let can_mend =
                self.position.is_some() && self.linked_at.is_some_and(|at| at.elapsed() < MENDING);
            return match failure {
                Failure::Link(ClientError::Refused(reply))
                    if !self.has_started && is_prohibition(&reply) =>
                {
                    News::Forbidden(reply)
                }
                Failure::Link(_) if can_mend => {
                    sleep(TICK).await;
                    continue;
                }
                Failure::Link(error) => News::Failed(link_failure(&self.url.to_string(), &error)),
                Failure::Spool(error) => News::Failed(spool_failure(error)),
                Failure::Gap => News::Failed(TransferError::Lost(format!(
                    "the link to {} broke, and it has not kept its stream from there",
                    self.url
                ))),
            };
        }
    }

    async fn receive(&mut self) -> Result<Infallible, Failure> {
        let mut client = self.url.connect(TIMEOUT).await?;
        let introduction = Introduction { wants_uncompressed: true, ..Introduction::default() };
        let start = psync::handshake(&mut client, &introduction, self.position).await?;
        let position = match (start, std::mem::replace(&mut self.has_started, true)) {
            (Start::Continue(history), _) => {
                self.inlet.spool.announce(News::Continues(history));
                Position { history, ..self.position.expect("it was offered") }
            }
            (Start::Full(_), true) => return Err(Failure::Gap),
            (Start::Full(position), false) => {
                self.position = None;
                self.inlet.spool.announce(News::Starts(position));
                let inlet = Inlet::new(self.inlet.spool.clone());
                let end =
                    psync::receive_snapshot(&mut client, |it| keep_snapshot(it, inlet)).await?;
                self.inlet.spool.announce(end.map_err(Failure::Spool)?);
                position
            }
        };
        self.stream(&mut client, position).await
    }

    async fn stream(
        &mut self,
        client: &mut Client,
        start: Position,
    ) -> Result<Infallible, Failure> {
        let (position, mut units, mut ticks) =
            (self.position.insert(start), Units::default(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut received_at = Instant::now();
        loop {
            self.linked_at = Some(Instant::now());
            tokio::select! {
                received = units.receive(client.stream(), TIMEOUT) => {
                    received?;
                    received_at = Instant::now();
                    while let Some(chunk) = units.next(READ_BYTES)? {
                        self.inlet.push(chunk.bytes).map_err(Failure::Spool)?;
                        position.repl_offset = position.repl_offset.saturating_add(chunk.bytes.len() as u64);
                    }
                }
                _ = ticks.tick() => {
                    if received_at.elapsed() > TIMEOUT {
                        return Err(ClientError::Timeout(TIMEOUT).into());
                    }
                    client.queue(&["REPLCONF", "ACK", "0"]);
                    client.flush().await?;
                }
            }
        }
    }
}

/// Managed services word this in many ways.
fn is_prohibition(reply: &str) -> bool {
    reply.starts_with("NOPERM")
        || (reply.starts_with("ERR") && !reply.starts_with("ERR max number"))
}

/// An RDB can be read as it comes. A Perdure's snapshot has its index at the end.
fn keep_snapshot(mut payload: Payload, mut inlet: Inlet<News>) -> io::Result<News> {
    let mut start = Vec::new();
    payload.by_ref().take(8).read_to_end(&mut start)?;
    let mut input = BufReader::with_capacity(READ_BYTES, start.as_slice().chain(payload));
    if !Snapshot::is_announced_by(&start) {
        return io::copy(&mut input, &mut inlet).map(|_| News::RdbEnds);
    }
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input, &mut file).map(|_| News::Snapshot(file))
}
