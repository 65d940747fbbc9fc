//! A server inside another program: it has no sockets, and takes no signals.
//!
//! Its clients are ordinary connections over a pipe in memory, so every promise of the server
//! holds for them. One thread owns the server, and its end closes them and releases the folder.

use std::io;
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};

use tokio::io::DuplexStream;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::io_threads::{IoThreads, Spawner};
use super::lifecycle::{self, StopRequest};
use super::transport::Transport;
use super::{ServeError, Server, connection, lock_folder};
use crate::config::{Config, ShutdownSave, Supervised};
use crate::engine::Endpoints;
use crate::store::Store;

const PIPE_BYTES: usize = 256 << 10;
/// As CLIENT LIST shows it.
const ADDRESS: &str = "in-process:0";

pub struct Embedded {
    server: Weak<Server>,
    threads: Spawner,
    stop_requests: UnboundedSender<StopRequest>,
    /// `None` once it has been stopped.
    owner: Option<JoinHandle<Result<(), ServeError>>>,
}

impl Embedded {
    /// Returns once the data is loaded.
    pub fn start(mut config: Config) -> Result<Self, ServeError> {
        config.service.supervised = Supervised::No;
        let (threads, disk) = (IoThreads::start(config.io_threads)?, lock_folder(&mut config)?);
        let (server, requested_stops) = Server::new(disk, config)?;
        let (loaded, has_loaded) = mpsc::channel();
        let (weak, spawner) = (Arc::downgrade(&server), threads.spawner());
        let stop_requests = server.stop_requests.clone();
        let owner = thread::Builder::new().name("perdure".into()).spawn(move || {
            let outcome = threads.first().block_on(async {
                server.spawn_tasks();
                let loading = server.clone();
                tokio::spawn(async move {
                    loading.wait_until(Store::is_loaded).await;
                    loaded.send(())
                });
                lifecycle::run(&server, requested_stops).await
            });
            drop((threads, server));
            outcome
        })?;
        let mut this = Self { server: weak, threads: spawner, stop_requests, owner: Some(owner) };
        if has_loaded.recv().is_err() {
            this.stop()?;
        }
        Ok(this)
    }

    /// The client's end of a new connection. It is closed at once if the server has stopped.
    pub fn connect(&self) -> DuplexStream {
        let ((near, far), server) = (tokio::io::duplex(PIPE_BYTES), self.server.clone());
        let serve = async move {
            let (peer, local) = (ADDRESS.into(), ADDRESS.into());
            let endpoints = Endpoints { peer, local, descriptor: -1, is_unix: true };
            let server = server.upgrade().ok_or(io::ErrorKind::NotConnected)?;
            connection::serve(Transport::layered(far), endpoints, &server).await
        };
        self.threads.spawn(async {
            // A panic may leave the data half changed, so nothing more may be served from it.
            if tokio::spawn(serve).await.is_err_and(|error| error.is_panic()) {
                std::process::abort();
            }
        });
        near
    }

    /// Stops as SIGTERM does, except that it stops even if the last save fails.
    pub fn stop(&mut self) -> Result<(), ServeError> {
        let Some(owner) = self.owner.take() else { return Ok(()) };
        let request = |save, refusal| {
            // This fails only if the server has stopped already.
            let _ = self.stop_requests.send(StopRequest { save, force: false, refusal });
        };
        let (refusal, mut refused) = oneshot::channel();
        request(ShutdownSave::Default, Some(refusal));
        request(ShutdownSave::NoSave, None);
        owner.join().expect("the server does not panic")?;
        refused.try_recv().unwrap_or(Ok(())).map_err(ServeError::Unsaved)
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::error!("{error}");
        }
    }
}
