//! One client: read, run in batches, wait for the log, reply.
//!
//! - No byte is sent before the log is acknowledged through the session's `wait_offset`.
//! - Reading goes on while sending is held up, since many clients send a whole pipeline first.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::oneshot;

use super::Server;
use super::input::Input;
use crate::engine::{Deferred, Flow, Link, Plan, Served, Session, SyncRequest};
use crate::log::Membership;
use crate::resp::{Limits, Reply};

/// How many batches one client runs before the others get a turn.
const BATCHES_PER_TURN: usize = 16;
/// Replies past this size are sent before more requests run.
const SEND_BYTES: usize = 256 << 10;
const MAX_UNAUTHENTICATED_BYTES: usize = 1 << 20;

struct Connection<'a> {
    server: &'a Server,
    reader: OwnedReadHalf,
    writer: Arc<OwnedWriteHalf>,
    input: Input,
    reply: Reply,
    session: Session,
    membership: Membership,
    max_input_bytes: usize,
}

/// Why a connection has stopped running requests.
enum Pause {
    NeedsInput,
    TurnIsOver,
    Congested,
    Blocked(Option<Duration>, oneshot::Receiver<Served>),
    Awaiting(Deferred),
    Replicating(Box<SyncRequest>),
    Closing,
}

pub async fn serve(stream: TcpStream, server: &Server) -> io::Result<()> {
    let (reader, writer) = stream.into_split();
    let is_open = server.config.read().requirepass.is_none();
    server.connected_clients.fetch_add(1, Relaxed);
    server.connections_received.fetch_add(1, Relaxed);
    let mut connection = Connection {
        server,
        reader,
        writer: Arc::new(writer),
        input: Input::default(),
        reply: Reply::default(),
        session: Session::new(server.last_client_id.fetch_add(1, Relaxed) + 1, is_open),
        membership: Membership::default(),
        max_input_bytes: 0,
    };
    let outcome = connection.run().await;
    server.store.with_engine(|engine| engine.disconnect(&mut connection.session));
    server.connected_clients.fetch_sub(1, Relaxed);
    outcome
}

impl Connection<'_> {
    async fn run(&mut self) -> io::Result<()> {
        loop {
            let pause = self.run_requests();
            if let Pause::TurnIsOver = pause
                && self.reply.bytes.len() < SEND_BYTES
            {
                tokio::task::yield_now().await;
                continue;
            }
            let received_more = self.send().await?;
            match pause {
                Pause::NeedsInput if received_more => {}
                Pause::NeedsInput if self.input.has_ended => return Ok(()),
                Pause::NeedsInput => self.receive().await?,
                Pause::TurnIsOver => tokio::task::yield_now().await,
                Pause::Congested => self.server.wait_until(|store| !store.is_congested()).await,
                Pause::Blocked(timeout, served) => self.wait_until_served(timeout, served).await?,
                Pause::Awaiting(work) => match work.await {
                    Ok(answer) => answer(&mut self.reply),
                    Err(error) => self.reply.error(error.text()),
                },
                Pause::Replicating(request) => return self.serve_replica(*request).await,
                Pause::Closing => return Ok(()),
            }
        }
    }

    fn run_requests(&mut self) -> Pause {
        let (store, config) = (&self.server.store, self.server.config.read());
        let (max_bulk_bytes, is_open) = (config.proto_max_bulk_len, config.requirepass.is_none());
        self.max_input_bytes = config.client_query_buffer_limit;
        drop(config);
        for _ in 0..BATCHES_PER_TURN {
            if self.input.len() == 0 {
                return Pause::NeedsInput;
            }
            let authenticated = self.session.authenticated || is_open;
            let batch = match self.input.batch(Limits { max_bulk_bytes, authenticated }) {
                Ok(batch) if batch.is_empty() => return Pause::NeedsInput,
                Ok(batch) => batch,
                Err(error) => {
                    self.reply.error(format!("ERR Protocol error: {error}").as_bytes());
                    return Pause::Closing;
                }
            };
            let plan = Plan::new(&batch);
            if store.is_congested() && plan.may_write(&self.session) {
                return Pause::Congested;
            }
            let (used_bytes, pause) = store.with_engine(|engine| {
                let (used_bytes, flow) =
                    engine.run(&plan, &mut self.session, &mut self.reply, self.server);
                let pause = match flow {
                    Flow::Continue => {
                        (self.reply.bytes.len() >= SEND_BYTES).then_some(Pause::TurnIsOver)
                    }
                    Flow::Close => Some(Pause::Closing),
                    Flow::Await(work) => Some(Pause::Awaiting(work)),
                    Flow::Replicate(request) => Some(Pause::Replicating(request)),
                    Flow::Block(block) => {
                        let ((sender, served), timeout) = (oneshot::channel(), block.timeout);
                        let link = Box::new(BlockedClient { socket: self.writer.clone(), sender });
                        engine.park(block, &self.session, self.reply.protocol, link);
                        Some(Pause::Blocked(timeout, served))
                    }
                };
                (used_bytes, pause)
            });
            self.input.consume(used_bytes);
            if let Some(pause) = pause {
                return pause;
            }
        }
        Pause::TurnIsOver
    }

    /// Sends all replies, once the log allows. Returns whether more input came meanwhile.
    async fn send(&mut self) -> io::Result<bool> {
        let (log, wait_offset) = (&self.server.store.log, self.session.wait_offset);
        if log.acknowledged() < wait_offset {
            log.join_group(&mut self.membership);
            self.server.wait_until(|store| store.log.acknowledged() >= wait_offset).await;
        } else {
            after_other_ready_tasks().await;
        }
        let (mut sent, mut received_more) = (0, false);
        while sent < self.reply.bytes.len() {
            match self.writer.try_write(&self.reply.bytes[sent..]) {
                Ok(bytes) => sent += bytes,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let writer = self.writer.clone();
                    tokio::select! {
                        writable = writer.writable() => writable?,
                        received = self.receive(), if !self.input.has_ended => {
                            received?;
                            received_more = true;
                        }
                    }
                }
                Err(error) => return Err(error),
            }
        }
        self.reply.bytes.clear();
        if self.reply.bytes.capacity() > 4 * sent.clamp(16 << 10, SEND_BYTES * 4) {
            self.reply.bytes = Vec::new();
        }
        Ok(received_more)
    }

    async fn serve_replica(&mut self, request: SyncRequest) -> io::Result<()> {
        let (server, peer) = (self.server.shared(), self.reader.peer_addr()?.ip().to_string());
        let writer =
            Arc::get_mut(&mut self.writer).expect("only a blocked client shares its socket");
        super::replication::serve_replica(
            &server,
            self.session.id,
            peer,
            request,
            &mut self.input,
            &mut self.reader,
            writer,
        )
        .await
    }

    async fn receive(&mut self) -> io::Result<()> {
        self.input.receive(&mut self.reader).await?;
        let limit = if self.session.authenticated {
            self.max_input_bytes
        } else {
            MAX_UNAUTHENTICATED_BYTES
        };
        if self.input.len() + self.session.queued_bytes() > limit {
            tracing::warn!(
                "Closing client {}, whose waiting requests passed {limit} bytes (client-query-buffer-limit)",
                self.session.id
            );
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(())
    }

    async fn wait_until_served(
        &mut self,
        timeout: Option<Duration>,
        mut served: oneshot::Receiver<Served>,
    ) -> io::Result<()> {
        let timer = tokio::time::sleep(timeout.unwrap_or(Duration::MAX));
        tokio::pin!(timer);
        let served = loop {
            if self.input.has_ended {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            tokio::select! {
                biased;
                served = &mut served => break served,
                () = &mut timer => match self.server.store.with_engine(|engine| engine.unpark(self.session.id)) {
                    Some(reply) => break Ok(Served { reply, wait_offset: 0, repl_offset: 0 }),
                    None => break served.await,
                },
                received = self.receive() => received?,
            }
        };
        let served = served.map_err(|_| io::ErrorKind::UnexpectedEof)?;
        self.reply.bytes.extend(served.reply);
        self.session.last_write_repl_offset =
            self.session.last_write_repl_offset.max(served.repl_offset);
        self.session.wait_offset = self.session.wait_offset.max(served.wait_offset);
        Ok(())
    }
}

/// Sending all clients' replies in a row is quicker than alternating with reading and running.
/// Unlike `yield_now`, this does not poll the sockets first.
async fn after_other_ready_tasks() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

struct BlockedClient {
    socket: Arc<OwnedWriteHalf>,
    sender: oneshot::Sender<Served>,
}

impl Link for BlockedClient {
    /// Asks the kernel, since the connection's task may not have seen the end yet.
    fn is_gone(&self) -> bool {
        let stream: &TcpStream = (*self.socket).as_ref();
        match SockRef::from(stream).peek(&mut [MaybeUninit::uninit()]) {
            Ok(bytes) => bytes == 0,
            Err(error) => {
                !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
            }
        }
    }

    fn deliver(self: Box<Self>, served: Served) {
        // The client can still hang up between the pop and the reply, as it can after any command.
        let _ = self.sender.send(served);
    }
}
