//! A client that waits: for a key, for replicas, or for a pause to end.
//!
//! It still gets its mail, and if it hangs up the wait ends.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Connection;
use crate::engine::{Bell, Error, Interruption, Link, Served, Wait};
use crate::server::transport::Socket;

const UNBLOCKED: Error = Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK");

/// The connection's side of a blocked command.
pub struct Parked {
    pub timeout: Option<Duration>,
    pub retry_in: Option<Duration>,
    pub served: oneshot::Receiver<Served>,
}

/// The engine's side of it.
pub struct BlockedClient {
    pub socket: Option<Socket>,
    pub bell: Arc<Bell>,
    pub sender: oneshot::Sender<Served>,
}

impl Link for BlockedClient {
    fn is_gone(&self) -> bool {
        self.bell.is_closed() || self.socket.as_ref().is_some_and(Socket::has_ended)
    }

    fn deliver(self: Box<Self>, served: Served) {
        // The client can still hang up between the pop and the reply, as it can after any command.
        let _ = self.sender.send(served);
    }
}

impl Connection<'_> {
    pub(super) async fn wait_until_served(&mut self, parked: Parked) -> io::Result<()> {
        let Parked { timeout, mut retry_in, mut served } = parked;
        let (store, id) = (&self.server.store, self.session.id);
        let mut timer = pin!(sleep_for(timeout));
        let interruption = loop {
            let next = async {
                tokio::select! {
                    biased;
                    served = &mut served => Some(Ok(served)),
                    () = &mut timer => Some(Err(Interruption::Timeout)),
                    () = sleep_for(retry_in) => None,
                }
            };
            match self.until_rung(pin!(next)).await?.flatten() {
                Some(Ok(served)) => return self.take_served(served),
                Some(Err(interruption)) => break interruption,
                None => {}
            }
            if let Some(interruption) = self.collect() {
                break interruption;
            }
            retry_in = store.with_engine(|engine| engine.retry_if_due(id));
            self.send().await?;
        };
        match (store.with_engine(|engine| engine.unpark(id)), interruption) {
            (Some(reply), Interruption::Timeout) => self.reply.bytes.extend(reply),
            (Some(_), Interruption::Error) => self.reply.error(UNBLOCKED.text()),
            (None, _) => return self.take_served(served.await),
        }
        Ok(())
    }

    pub(super) async fn wait_for_replicas(&mut self, wait: Wait) -> io::Result<()> {
        let server = self.server;
        let mut confirmed = pin!(server.wait_for_replicas(wait));
        let outcome = loop {
            if let Some(outcome) = self.until_rung(confirmed.as_mut()).await? {
                break outcome;
            }
            match self.collect() {
                Some(Interruption::Timeout) => {
                    break server
                        .wait_for_replicas(Wait { timeout: Some(Duration::ZERO), ..wait })
                        .await;
                }
                Some(Interruption::Error) => break Err(UNBLOCKED),
                None => drop(self.send().await?),
            }
        };
        self.answer(outcome);
        Ok(())
    }

    /// It may end early. The request then finds the pause still in force.
    pub(super) async fn wait_out_pause(&mut self, length: Duration) -> io::Result<()> {
        self.until_rung(pin!(sleep(length))).await.map(drop)
    }

    /// `None` if the bell rings before `work` is done.
    async fn until_rung<T>(
        &mut self,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> io::Result<Option<T>> {
        let bell = self.bell;
        while !self.input.has_ended {
            tokio::select! {
                biased;
                done = &mut work => return Ok(Some(done)),
                received = self.receive() => received?,
                () = bell.rung() => return Ok(None),
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    fn take_served(&mut self, served: Result<Served, oneshot::error::RecvError>) -> io::Result<()> {
        let (served, session) =
            (served.map_err(|_| io::ErrorKind::UnexpectedEof)?, &mut self.session);
        self.reply.bytes.extend(served.reply);
        session.last_write_repl_offset = session.last_write_repl_offset.max(served.repl_offset);
        session.wait_offset = session.wait_offset.max(served.wait_offset);
        Ok(())
    }
}

async fn sleep_for(length: Option<Duration>) {
    match length {
        Some(length) => sleep(length).await,
        None => std::future::pending().await,
    }
}
