//! Serves one replica: answers its PSYNC, sends it the stream, and hears its acknowledgements.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use super::dialect::{dialect_of, first_unknown};
use super::{Link, Replica, full_sync};
use crate::engine::{Greeting, SyncRequest};
use crate::interop::Dialect;
use crate::resp::Limits;
use crate::resp::number::parse_i64;
use crate::server::Server;
use crate::server::buffers::OWN_BYTES;
use crate::server::input::Input;
use crate::store::{Feed, FeedError};

/// A timed feed reads the disk, which is worth doing only for many writes at once.
const TIMED_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub(super) enum Dropped {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has closed the link")]
    Closed,
    #[error("it was silent for longer than `repl-timeout`")]
    Silent,
    #[error(transparent)]
    Feed(#[from] FeedError),
    #[error("{0}")]
    Snapshot(String),
    #[error(
        "{dialect} would not understand a {command} in the stream. It can come back with a full sync"
    )]
    Foreign { dialect: Dialect, command: String },
}

/// A replica's place in the server's list, for as long as it is connected.
pub(super) struct Attached<'a> {
    pub server: &'a Arc<Server>,
    client_id: u64,
    pub greeting: Greeting,
    pub dialect: Option<Dialect>,
    first_ack: Notify,
}

/// Takes over a connection that has sent SYNC or PSYNC, until the replica goes or is dropped.
pub async fn serve_replica(
    server: &Arc<Server>,
    client_id: u64,
    peer: String,
    request: SyncRequest,
    input: &mut Input,
    reader: &mut (impl AsyncRead + Unpin),
    writer: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    if server
        .replication
        .state
        .lock()
        .upstream
        .as_ref()
        .is_some_and(|upstream| upstream.link != Link::Up)
    {
        return writer
            .write_all(b"-NOMASTERLINK Can't SYNC while not connected with my master\r\n")
            .await;
    }
    let name = format!("{peer}:{}", request.greeting.port);
    let dialect = dialect_of(server, &peer, &request.greeting).await;
    let attached = Attached::new(server, client_id, peer, request.greeting.clone(), dialect);
    tracing::info!("Replica {name} has connected");
    let outcome = tokio::select! {
        outcome = attached.send(&request, writer) => outcome,
        outcome = attached.listen(input, reader, request.is_psync) => outcome,
    };
    match outcome {
        Ok(()) | Err(Dropped::Closed) => tracing::info!("Replica {name} has left"),
        Err(reason) => tracing::warn!("Replica {name} is dropped: {reason}"),
    }
    Ok(())
}

impl<'a> Attached<'a> {
    fn new(
        server: &'a Arc<Server>,
        client_id: u64,
        peer: String,
        greeting: Greeting,
        dialect: Option<Dialect>,
    ) -> Self {
        let sent = server.store.with_engine(|engine| {
            engine.replicas += 1;
            engine.journal.repl_offset()
        });
        let (host, port) = (greeting.host.clone().unwrap_or(peer), greeting.port);
        let replica = Replica {
            client_id,
            host,
            port,
            is_online: false,
            sent,
            applied: 0,
            synced: None,
            last_heard: Instant::now(),
        };
        server.replication.state.lock().replicas.push(replica);
        server.store.log.add_recent_reader();
        server.review_replicas(Some(sent));
        Self { server, client_id, greeting, dialect, first_ack: Notify::new() }
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.server.config.read().repl_timeout_seconds)
    }

    pub async fn write(
        &self,
        writer: &mut (impl AsyncWrite + Unpin),
        bytes: &[u8],
    ) -> Result<(), Dropped> {
        // The limit is on a silence, not on the whole of a large write.
        for piece in bytes.chunks(1 << 20) {
            let write = async { writer.write_all(piece).await.and(writer.flush().await) };
            tokio::pin!(write);
            // A replica that is loading its snapshot reads nothing, but it sends newlines.
            loop {
                match tokio::time::timeout(self.timeout(), &mut write).await {
                    Ok(written) => break written?,
                    Err(_) if self.is_silent() => return Err(Dropped::Silent),
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    fn is_silent(&self) -> bool {
        self.update(|replica| replica.last_heard).elapsed() >= self.timeout()
    }

    /// A replica misses an end mark that has commands right behind it.
    pub async fn wait_for_first_ack(&self) -> Result<(), Dropped> {
        while tokio::time::timeout(self.timeout(), self.first_ack.notified()).await.is_err() {
            if self.is_silent() {
                return Err(Dropped::Silent);
            }
        }
        Ok(())
    }

    async fn send(
        &self,
        request: &SyncRequest,
        writer: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Dropped> {
        let feed = match self.resume(request).await {
            Some(feed) => {
                let id = if self.greeting.takes_new_id {
                    format!(" {}", feed.history())
                } else {
                    String::new()
                };
                self.write(writer, format!("+CONTINUE{id}\r\n").as_bytes()).await?;
                self.server.replication.state.lock().partial_syncs += 1;
                feed
            }
            None => {
                {
                    let mut state = self.server.replication.state.lock();
                    state.full_syncs += 1;
                    state.refused_partial_syncs += u64::from(request.position.is_some());
                }
                let feed = full_sync::send(self, request.is_psync, writer).await?;
                if self.greeting.wants_snapshot_only {
                    return Ok(());
                }
                feed
            }
        };
        self.update(|replica| (replica.is_online, replica.last_heard) = (true, Instant::now()));
        self.server.review_replicas(None);
        self.server.replication.acknowledged.notify_waiters();
        self.stream(feed, writer).await
    }

    async fn resume(&self, request: &SyncRequest) -> Option<Feed> {
        let refused_at = self.dialect.and(self.server.replication.state.lock().refused_at);
        let position = request
            .position
            .filter(|at| refused_at.is_none_or(|refused| at.repl_offset > refused))?;
        let (feed, offset) = self.server.store.resume_feed(position)?;
        self.update(|replica| replica.sent = feed.next);
        self.server.wait_until_acknowledged(offset).await;
        self.on_disk(feed, |feed, store| feed.locate(store)).await.ok().map(|(feed, ())| feed)
    }

    async fn stream(
        &self,
        mut feed: Feed,
        writer: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Dropped> {
        let (store, dialect, mut units) = (&self.server.store, self.dialect, Vec::new());
        feed.is_timed = self.greeting.wants_times;
        loop {
            if feed.is_timed && feed.is_drained() {
                tokio::time::sleep(TIMED_PAUSE).await;
            }
            self.update(|replica| replica.sent = feed.next);
            self.server.wait_until(|store| feed.has_news(store)).await;
            units.clear();
            units.shrink_to(1 << 20);
            if !feed.read_recent(store, &mut units)? {
                (feed, units) = self
                    .on_disk(feed, move |feed, store| {
                        feed.read_from_disk(store, &mut units).map(|()| units)
                    })
                    .await?;
            }
            if let Some((dialect, command)) =
                dialect.and_then(|dialect| Some((dialect, first_unknown(&units, dialect)?)))
            {
                self.server.replication.state.lock().refused_at = Some(feed.next - 1);
                return Err(Dropped::Foreign { dialect, command });
            }
            self.write(writer, &units).await?;
        }
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        mut feed: Feed,
        work: impl FnOnce(&mut Feed, &crate::store::Store) -> Result<T, FeedError> + Send + 'static,
    ) -> Result<(Feed, T), FeedError> {
        let server = self.server.clone();
        let read = move || work(&mut feed, &server.store).map(|result| (feed, result));
        tokio::task::spawn_blocking(read).await.unwrap_or(Err(FeedError::HistoryChanged))
    }

    /// A replica sends only `REPLCONF ACK offset [FACK offset]`, and bare newlines while it loads.
    async fn listen(
        &self,
        input: &mut Input,
        reader: &mut (impl AsyncRead + Unpin),
        sends_acks: bool,
    ) -> Result<(), Dropped> {
        const LIMITS: Limits = Limits { max_bulk_bytes: 1024, authenticated: false };
        loop {
            let batch = input.batch(LIMITS).map_err(io::Error::other)?;
            batch.iter().for_each(|request| self.hear(request.args));
            let used_bytes = batch.byte_len();
            input.consume(used_bytes);
            if used_bytes > 0 {
                continue;
            }
            let received = input.receive(reader, &self.server.buffers, OWN_BYTES);
            match tokio::time::timeout(super::TICK * 5, received).await {
                Ok(received) => {
                    received?;
                    self.update(|replica| replica.last_heard = Instant::now());
                }
                Err(_) if sends_acks && self.update(|it| it.is_online) && self.is_silent() => {
                    return Err(Dropped::Silent);
                }
                Err(_) => {}
            }
            if input.has_ended {
                return Err(Dropped::Closed);
            }
        }
    }

    fn hear(&self, args: &[&[u8]]) {
        let offset_after = |word: &[u8]| {
            let pair =
                args.get(1..)?.chunks_exact(2).find(|pair| pair[0].eq_ignore_ascii_case(word))?;
            u64::try_from(parse_i64(pair[1])?).ok()
        };
        let (applied, synced) = (offset_after(b"ack"), offset_after(b"fack"));
        self.update(|replica| {
            (replica.applied, replica.synced) =
                (replica.applied.max(applied.unwrap_or(0)), replica.synced.max(synced));
        });
        if applied.is_some() {
            self.first_ack.notify_one();
            self.server.replication.acknowledged.notify_waiters();
        }
    }

    fn update<R>(&self, change: impl FnOnce(&mut Replica) -> R) -> R {
        let replicas = &mut self.server.replication.state.lock().replicas;
        change(
            replicas
                .iter_mut()
                .find(|replica| replica.client_id == self.client_id)
                .expect("it is attached"),
        )
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        let mut state = self.server.replication.state.lock();
        state.replicas.retain(|replica| replica.client_id != self.client_id);
        if !self.greeting.wants_snapshot_only {
            state.last_replica_left = Some(Instant::now());
        }
        drop(state);
        self.server.store.log.remove_recent_reader();
        let repl_offset = self.server.store.with_engine(|engine| {
            engine.replicas -= 1;
            engine.journal.repl_offset()
        });
        self.server.review_replicas(Some(repl_offset));
    }
}
