//! One client: read, run in batches, wait for the log, reply.
//!
//! - No byte is sent before the log is acknowledged through the session's `wait_offset`.
//! - Reading goes on while sending is held up, since many clients send a whole pipeline first.

mod waiting;

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;

use super::Server;
use super::buffers::OWN_BYTES;
use super::input::Input;
use super::transport::{Reader, TOO_MANY_CLIENTS, Transport, Writer, say_farewell};
use crate::engine::{
    Answer, Bell, Deferred, Endpoints, Engine, Error, Flow, Interruption, Plan, Session,
    SyncRequest, Wait,
};
use crate::log::Membership;
use crate::resp::{Limits, Reply};
use waiting::{BlockedClient, Parked};

/// How many batches one client runs before the others get a turn.
const BATCHES_PER_TURN: usize = 16;
/// Replies past this size are sent before more requests run.
const SEND_BYTES: usize = 256 << 10;
/// Replies past this size are sent while they are still in the processor's cache.
const PROMPT_BYTES: usize = 16 << 10;
/// More than a socket takes at once.
const PARTS_PER_WRITE: usize = 128;
const MAX_UNAUTHENTICATED_BYTES: usize = 1 << 20;
const TOO_MUCH_INPUT: &str = "-ERR the waiting requests passed client-query-buffer-limit; \
    send less at a time, or raise it\r\n";

struct Connection<'a> {
    server: &'a Server,
    bell: &'a Arc<Bell>,
    reader: Reader,
    writer: Writer,
    input: Input,
    reply: Reply,
    session: Session,
    membership: Membership,
    max_input_bytes: usize,
    has_large_replies: bool,
}

/// Why a connection has stopped running requests.
enum Pause {
    NeedsInput,
    TurnIsOver,
    Congested,
    HeldBack(Duration),
    Blocked(Parked),
    WaitingForReplicas(Wait),
    Awaiting(Deferred),
    Replicating(Box<SyncRequest>),
    /// These requests found a script holding the engine.
    BusyScript(Vec<u8>),
    Closing,
}

/// Serves a client until it leaves or is closed. It must have a task of its own.
pub async fn serve(transport: Transport, endpoints: Endpoints, server: &Server) -> io::Result<()> {
    let Transport { reader, mut writer } = transport;
    let bell = Arc::new(Bell::for_this_task().await);
    let host = endpoints.peer_host().to_owned();
    let its_bell = bell.clone();
    let connect = move |engine: &mut Engine| engine.connect(endpoints, its_bell);
    let Some(session) = server.with_engine_even_if_busy(connect).await else {
        say_farewell(&mut writer, TOO_MANY_CLIENTS).await;
        return Ok(());
    };
    let mut connection = Connection {
        server,
        bell: &bell,
        reader,
        writer,
        input: Input::default(),
        reply: Reply::sharing(),
        session,
        membership: Membership::default(),
        max_input_bytes: 0,
        has_large_replies: false,
    };
    let outcome = tokio::select! {
        biased;
        () = bell.closed() => Ok(()),
        outcome = connection.run(host) => outcome,
    };
    let mut session = std::mem::take(&mut connection.session);
    server.with_engine_even_if_busy(move |engine| engine.disconnect(&mut session)).await;
    // In the middle of a reply there is no place for an error.
    if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::OutOfMemory)
        && connection.reply.bytes.is_empty()
    {
        say_farewell(&mut connection.writer, TOO_MUCH_INPUT).await;
    }
    outcome
}

impl Connection<'_> {
    async fn run(&mut self, host: String) -> io::Result<()> {
        let bell = self.bell;
        loop {
            let pause = self.run_requests();
            if let Pause::TurnIsOver = pause
                && self.reply.byte_len() < SEND_BYTES
            {
                tokio::task::yield_now().await;
                continue;
            }
            if matches!(pause, Pause::NeedsInput) && bell.is_ringing() {
                self.collect();
            }
            let received_more = self.send().await?;
            match pause {
                Pause::NeedsInput if received_more => {}
                Pause::NeedsInput if self.input.has_ended => return Ok(()),
                Pause::NeedsInput => tokio::select! {
                    biased;
                    received = self.receive() => received?,
                    () = bell.rung() => {}
                },
                Pause::TurnIsOver => tokio::task::yield_now().await,
                Pause::Congested => self.server.wait_until(|store| !store.is_congested()).await,
                Pause::HeldBack(length) => self.wait_out_pause(length).await?,
                Pause::Blocked(parked) => self.wait_until_served(parked).await?,
                Pause::WaitingForReplicas(wait) => self.wait_for_replicas(wait).await?,
                Pause::Awaiting(work) => self.answer(work.await),
                Pause::Replicating(request) => return self.serve_replica(host, *request).await,
                Pause::BusyScript(requests) => {
                    let (bytes, Self { server, session, reply, .. }) = (requests.len(), &mut *self);
                    match server.run_beside_script(requests, session, reply).await {
                        Some(true) => self.input.consume(bytes),
                        Some(false) => return self.send().await.map(drop),
                        None => {}
                    }
                }
                Pause::Closing => return self.writer.shutdown().await,
            }
        }
    }

    fn run_requests(&mut self) -> Pause {
        let (store, config) = (&self.server.store, self.server.config.read());
        let (max_bulk_bytes, is_open) =
            (config.proto_max_bulk_len, !config.security.needs_password);
        self.max_input_bytes = config.client_query_buffer_limit;
        drop(config);
        self.bell.waiting_input_bytes.store(0, Relaxed);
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
            if self.has_large_replies {
                self.server.buffers.enlarge(&mut self.reply.bytes);
            }
            let plan = Plan::new(&batch);
            let is_replicated = || plan.may_publish() && self.server.replication.has_replicas();
            if store.is_congested() && (plan.may_write(&self.session) || is_replicated()) {
                return Pause::Congested;
            }
            let ran = store.with_engine_unless_busy(|engine| {
                if self.bell.is_closed() {
                    return (0, Some(Pause::Closing));
                }
                if self.bell.is_ringing() {
                    engine.collect(&mut self.session, &mut self.reply);
                }
                let (used_bytes, flow) =
                    engine.run(&plan, &mut self.session, &mut self.reply, self.server);
                let pause = match flow {
                    Flow::Continue => {
                        (self.reply.byte_len() >= SEND_BYTES).then_some(Pause::TurnIsOver)
                    }
                    Flow::Close => Some(Pause::Closing),
                    Flow::Await(work) => Some(Pause::Awaiting(work)),
                    Flow::Wait(wait) => Some(Pause::WaitingForReplicas(wait)),
                    Flow::Paused(length) => Some(Pause::HeldBack(length)),
                    Flow::Replicate(request) => Some(Pause::Replicating(request)),
                    Flow::Block(block) => {
                        let ((sender, served), timeout) = (oneshot::channel(), block.timeout);
                        let (socket, bell) = (self.writer.socket(), self.bell.clone());
                        let link = Box::new(BlockedClient { socket, bell, sender });
                        let retry_in = engine.park(block, &self.session, self.reply.protocol, link);
                        Some(Pause::Blocked(Parked { timeout, retry_in, served }))
                    }
                };
                (used_bytes, pause)
            });
            let Some((used_bytes, pause)) = ran else {
                return Pause::BusyScript(batch.iter().flat_map(|it| it.bytes).copied().collect());
            };
            self.input.consume(used_bytes);
            if let Some(pause) = pause {
                return pause;
            }
        }
        Pause::TurnIsOver
    }

    /// Sends all replies, once the log allows. Returns whether more input came meanwhile.
    async fn send(&mut self) -> io::Result<bool> {
        self.bell.held_bytes.store(self.reply.byte_len(), Relaxed);
        self.note_waiting_input();
        let (log, wait_offset) = (&self.server.store.log, self.session.wait_offset);
        if log.acknowledged() < wait_offset {
            log.join_group(&mut self.membership);
            self.server.held_replies.wait(log, wait_offset).await;
        } else if self.reply.byte_len() < PROMPT_BYTES {
            after_other_ready_tasks().await;
        }
        let (mut received_more, mut has_stalled) = (false, false);
        let (mut parts, mut unsent_bytes) = (self.reply.parts(), self.reply.byte_len());
        let mut unsent = &mut parts[..];
        let (buffers, limit) = (&self.server.buffers, self.input_limit());
        loop {
            let (writer, bell) = (&mut self.writer, self.bell);
            let write = std::future::poll_fn(|context| {
                while unsent_bytes > 0 {
                    let next = &unsent[..unsent.len().min(PARTS_PER_WRITE)];
                    let written = Pin::new(&mut *writer).poll_write_vectored(context, next);
                    if written.is_pending() {
                        bell.unsent_bytes.store(unsent_bytes, Relaxed);
                        has_stalled = true;
                    }
                    let len = ready!(written)?;
                    IoSlice::advance_slices(&mut unsent, len);
                    unsent_bytes -= len;
                }
                Pin::new(&mut *writer).poll_flush(context)
            });
            tokio::select! {
                biased;
                written = write => break written?,
                received = self.input.receive(&mut self.reader, buffers, limit), if !self.input.has_ended => received?,
            }
            self.check_input_size()?;
            received_more = true;
        }
        if has_stalled {
            self.bell.unsent_bytes.store(0, Relaxed);
        }
        drop(parts);
        if !self.reply.bytes.is_empty() {
            self.has_large_replies = self.reply.bytes.len() > OWN_BYTES / 2;
        }
        self.reply.truncate(0);
        self.server.buffers.clear(&mut self.reply.bytes);
        self.bell.held_bytes.store(0, Relaxed);
        Ok(received_more)
    }

    fn collect(&mut self) -> Option<Interruption> {
        self.server.store.with_engine(|engine| engine.collect(&mut self.session, &mut self.reply))
    }

    /// Ends a wait for the host.
    fn answer(&mut self, outcome: Result<Answer, Error>) {
        self.server.store.with_engine(|engine| engine.resume(self.session.id));
        match outcome {
            Ok(answer) => answer(&mut self.reply),
            Err(error) => self.reply.error(error.text()),
        }
    }

    async fn serve_replica(&mut self, host: String, request: SyncRequest) -> io::Result<()> {
        let Self { server, session, input, reader, writer, .. } = self;
        let server = server.shared();
        super::replication::serve_replica(&server, session.id, host, request, input, reader, writer)
            .await
    }

    async fn receive(&mut self) -> io::Result<()> {
        let limit = self.input_limit();
        self.input.receive(&mut self.reader, &self.server.buffers, limit).await?;
        self.check_input_size()
    }

    fn input_limit(&self) -> usize {
        if self.session.authenticated { self.max_input_bytes } else { MAX_UNAUTHENTICATED_BYTES }
    }

    fn note_waiting_input(&self) -> usize {
        let bytes = self.input.len() + self.session.queued_bytes();
        self.bell.waiting_input_bytes.store(bytes, Relaxed);
        bytes
    }

    fn check_input_size(&self) -> io::Result<()> {
        let limit = self.input_limit();
        if self.note_waiting_input() > limit {
            tracing::warn!(
                "Closing client {}, whose waiting requests passed {limit} bytes (client-query-buffer-limit)",
                self.session.id
            );
            return Err(io::ErrorKind::OutOfMemory.into());
        }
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
