//! Follows the primary: connects, resumes or takes a full sync, applies the stream and acknowledges it.
//!
//! What is acknowledged is as durable here as `appendfsync` promises, so WAIT means that too.

use std::io::ErrorKind::{ConnectionReset, InvalidData};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, watch};

use super::{Link, Upstream};
use crate::config::Address;
use crate::engine::ReplayError;
use crate::log::Position;
use crate::resp::encode;
use crate::server::Server;
use crate::store::SyncError;
use crate::transfer::client::{Client, ClientError, Credentials};
use crate::transfer::psync::{self, HEARTBEAT, Introduction, Start, Units};

const FIRST_RETRY: Duration = Duration::from_millis(20);
const MAX_RETRY: Duration = Duration::from_secs(1);
/// Each failed full sync has cost the primary a snapshot.
const MAX_SYNC_RETRY: Duration = Duration::from_secs(60);
/// Bounds how long the stream keeps this server's own clients waiting.
const APPLY_BYTES: usize = 32 << 10;
/// Whoever needs the stream on disk sooner, such as a reader or WAIT, asks for that.
const WRITE_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error(transparent)]
    Link(#[from] ClientError),
    #[error(transparent)]
    Sync(#[from] SyncError),
    #[error(
        "the stream cannot be applied at offset {repl_offset}: {error}. Nothing was skipped. Send REPLICAOF again for a full sync"
    )]
    Apply { repl_offset: u64, error: ReplayError },
}

impl Broken {
    /// Words to append to the error as they are.
    fn advice(&self, was_up: bool) -> &'static str {
        const TLS: &str =
            ". If this lasts, check that `tls-replication` and the certificates suit that port.";
        match self {
            Self::Link(error) if error.is_about_password() => {
                " Set masterauth to the primary's password, and masteruser if that is an ACL user's."
            }
            Self::Link(ClientError::Refused(reply)) if reply.starts_with("NOMASTERLINK") => {
                ". It is a replica too. Check that it follows neither itself nor this server."
            }
            Self::Link(ClientError::Closed | ClientError::NoHandshake(_)) if !was_up => TLS,
            Self::Link(ClientError::Io(error))
                if !was_up && matches!(error.kind(), InvalidData | ConnectionReset) =>
            {
                TLS
            }
            _ => "",
        }
    }
}

/// The replication offset to acknowledge, and the offset of the log that must be durable first.
type Ack = (u64, u64);

pub async fn follow_primaries(server: Arc<Server>) {
    let current = || {
        let upstream = &server.replication.state.lock().upstream;
        upstream.as_ref().map(|upstream| (upstream.address.clone(), upstream.link))
    };
    let mut is_replica = current().is_some();
    server.wait_until(|store| store.is_loaded()).await;
    loop {
        let retargeted = server.replication.retargeted.notified();
        let upstream = current();
        if std::mem::replace(&mut is_replica, upstream.is_some()) && !is_replica {
            let server = server.clone();
            let _ = tokio::task::spawn_blocking(move || server.store.note_promotion()).await;
        }
        let Some((address, _)) = upstream.filter(|(_, link)| *link != Link::Halted) else {
            retargeted.await;
            continue;
        };
        let follower = Follower { server: &server, address };
        tokio::select! {
            () = follower.run() => {}
            () = retargeted => follower.set_link(Link::Connecting),
        }
    }
}

struct Follower<'a> {
    server: &'a Arc<Server>,
    address: Address,
}

impl Follower<'_> {
    /// Returns once it has halted.
    async fn run(&self) {
        let mut pause = FIRST_RETRY;
        loop {
            let Err(error) = self.follow().await;
            let text = error.to_string();
            let was_up = self.update(|upstream| upstream.link == Link::Up).unwrap_or(false);
            if self.update(|upstream| upstream.last_error.replace(text.clone())).flatten().as_ref()
                != Some(&text)
            {
                tracing::warn!("Not following {}: {text}{}", self.address, error.advice(was_up));
            }
            if let Broken::Apply { .. }
            | Broken::Sync(SyncError::PrimaryLostData | SyncError::WasPromoted) = error
            {
                self.update(|upstream| {
                    upstream.needs_full_sync = matches!(error, Broken::Apply { .. })
                });
                return self.set_link(Link::Halted);
            }
            self.set_link(Link::Connecting);
            pause = match error {
                _ if was_up => FIRST_RETRY,
                Broken::Sync(_) => (pause * 2).clamp(MAX_RETRY, MAX_SYNC_RETRY),
                _ => (pause * 2).min(MAX_RETRY),
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn follow(&self) -> Result<std::convert::Infallible, Broken> {
        let (introduction, timeout) = self.introduction();
        let tls = self.server.certificates.for_replication();
        let mut client =
            Client::connect(&self.address.host, self.address.port, timeout, tls.as_ref()).await?;
        let mut position = self.position()?;
        let offered =
            (self.update(|upstream| upstream.needs_full_sync) != Some(true)).then_some(position);
        match psync::handshake(&mut client, &introduction, offered).await? {
            Start::Continue(id) => {
                self.server.store.continue_as(id, position, &self.address)?;
                position.history = id;
                tracing::info!("Following {} from offset {}", self.address, position.repl_offset);
            }
            Start::Full(announced) => {
                self.take_full_sync(&mut client, announced).await?;
                position = announced;
            }
        }
        self.update(|upstream| {
            (upstream.may_wipe, upstream.needs_full_sync, upstream.last_error) =
                (false, false, None)
        });
        self.set_link(Link::Up);
        let (mut reader, mut writer) = tokio::io::split(client.stream());
        let ((asked, requests), applied_more) = (watch::channel((0, 0)), Notify::new());
        tokio::select! {
            broken = self.apply(&mut reader, position, timeout, asked, &applied_more) => broken,
            never = self.write_log(&applied_more) => never,
            broken = self.acknowledge(&mut writer, requests) => broken,
        }
    }

    async fn take_full_sync(&self, client: &mut Client, position: Position) -> Result<(), Broken> {
        self.set_link(Link::Syncing);
        tracing::info!("Taking a full sync from {}", self.address);
        let (server, address, started) =
            (self.server.clone(), self.address.clone(), Instant::now());
        let adopt = move |payload| {
            let sync = server.store.receive_full_sync(payload, position)?;
            let may_wipe = server
                .replication
                .state
                .lock()
                .upstream
                .as_ref()
                .is_some_and(|upstream| upstream.may_wipe);
            server.store.adopt(sync, &address, may_wipe)
        };
        psync::receive_snapshot(client, adopt).await??;
        tracing::info!("The full sync took {:.2?}", started.elapsed());
        Ok(())
    }

    async fn apply<T>(
        &self,
        reader: &mut (impl AsyncRead + Unpin),
        mut position: Position,
        timeout: Duration,
        asked: watch::Sender<Ack>,
        applied_more: &Notify,
    ) -> Result<T, Broken> {
        let (store, mut units) = (&self.server.store, Units::default());
        loop {
            units.receive(reader, timeout).await?;
            self.update(|upstream| upstream.last_heard = Instant::now());
            while let Some(chunk) = units.next(APPLY_BYTES)? {
                self.server.wait_until(|store| store.can_follow()).await;
                let logged_end = store.with_engine(|engine| {
                    if !engine.follows(&self.address) || engine.journal.position() != position {
                        return Err(SyncError::Cancelled.into());
                    }
                    let applied = engine.follow(chunk.bytes);
                    position = engine.journal.position();
                    applied.map_err(|error| Broken::Apply {
                        repl_offset: position.repl_offset,
                        error,
                    })?;
                    Ok::<_, Broken>(engine.journal.logged_end())
                })?;
                if let Some(getack_bytes) = chunk.getack_bytes {
                    asked.send_replace((position.repl_offset - getack_bytes as u64, logged_end));
                }
                tokio::task::consume_budget().await;
            }
            applied_more.notify_one();
        }
    }

    /// Syncing each piece of a busy stream would keep the disk busy for nobody's sake.
    async fn write_log<T>(&self, applied_more: &Notify) -> T {
        loop {
            applied_more.notified().await;
            self.server.store.log.write_soon();
            tokio::time::sleep(WRITE_INTERVAL).await;
        }
    }

    async fn acknowledge<T>(
        &self,
        writer: &mut (impl AsyncWrite + Unpin),
        mut requests: watch::Receiver<Ack>,
    ) -> Result<T, Broken> {
        let store = &self.server.store;
        let current = || {
            store.with_engine(|engine| (engine.journal.repl_offset(), engine.journal.logged_end()))
        };
        let mut ack = current();
        loop {
            self.server.wait_until_acknowledged(ack.1).await;
            let mut args = vec!["REPLCONF".into(), "ACK".into(), ack.0.to_string()];
            if let Some(synced) =
                store.log.synced().filter(|_| self.server.config.read().appendonly)
            {
                args.extend(["FACK".into(), synced.repl_offset.min(ack.0).to_string()]);
            }
            let mut request = Vec::new();
            encode::command(&mut request, &args);
            writer.write_all(&request).await.and(writer.flush().await).map_err(ClientError::Io)?;
            ack = match tokio::time::timeout(HEARTBEAT, requests.changed()).await {
                Ok(_) => *requests.borrow_and_update(),
                Err(_) => current(),
            };
        }
    }

    fn position(&self) -> Result<Position, SyncError> {
        self.server
            .store
            .with_engine(|engine| engine.follows(&self.address).then(|| engine.journal.position()))
            .ok_or(SyncError::Cancelled)
    }

    fn introduction(&self) -> (Introduction, Duration) {
        let config = self.server.config.read();
        let credentials = config
            .masterauth
            .clone()
            .map(|password| Credentials { user: config.masteruser.clone(), password });
        let port = Some(if config.replica_announce_port == 0 {
            config.replication_port()
        } else {
            config.replica_announce_port
        });
        let host =
            config.replica_announce_ip.as_ref().map(|host| String::from_utf8_lossy(host).into());
        (
            Introduction { credentials, port, host, ..Introduction::default() },
            Duration::from_secs(config.repl_timeout_seconds),
        )
    }

    fn set_link(&self, link: Link) {
        self.server.store.replication.link_is_up.store(link == Link::Up, Relaxed);
        self.update(|upstream| {
            if std::mem::replace(&mut upstream.link, link) == Link::Up {
                upstream.lost_at = Some(Instant::now());
            }
            upstream.last_heard = Instant::now();
        });
    }

    /// `None` if the server has been told to follow another primary, or none.
    fn update<R>(&self, change: impl FnOnce(&mut Upstream) -> R) -> Option<R> {
        self.server
            .replication
            .state
            .lock()
            .upstream
            .as_mut()
            .filter(|upstream| upstream.address == self.address)
            .map(change)
    }
}
