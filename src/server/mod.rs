//! The network server: listeners, connections, and the host that the engine's commands call on.

mod buffers;
mod busy;
mod connection;
mod embedded;
mod held_replies;
mod host;
mod input;
mod io_threads;
mod lifecycle;
mod listener;
pub mod logging;
mod memory;
mod migrate;
mod replication;
mod security;
pub mod service;
#[cfg(test)]
mod tests;
mod transport;

use std::io;
use std::sync::{Arc, Weak};
use std::time::Instant;

pub use embedded::Embedded;
use io_threads::IoThreads;
use parking_lot::RwLock;
use tokio::sync::{Notify, mpsc};

use crate::config::{Config, Fsync};
use crate::disk::{Disk, DiskError};
use crate::log::random_bytes;
use crate::repository::Repository;
use crate::store::folder::CONTROL_NAME;
use crate::store::{RecoveryError, Store, StoreError};
use crate::transfer::now_ms;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Folder(#[from] DiskError),
    #[error("{0}. Give --dir a folder that this user can write.")]
    UnusableFolder(DiskError),
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "cannot listen on {address}, port {port}: {source}. Choose another with --port or --bind."
    )]
    Listen { address: String, port: u16, source: io::Error },
    #[error("cannot listen on {}: {source}. Choose another `unixsocket`.", .path.display())]
    UnixSocket { path: std::path::PathBuf, source: io::Error },
    #[error(
        "there is nowhere to listen. Give a `port` and an address of this machine in `bind`, or a `unixsocket`."
    )]
    NoListener,
    #[error("{0}")]
    Rules(String),
    #[error(transparent)]
    Tls(#[from] crate::transfer::tls::TlsError),
    #[error(
        "{0} is a backup repository, not a data folder. Run `perdure restore {0} NEW_FOLDER`, and serve that."
    )]
    Repository(String),
    #[error("the stop has lost the writes that were not on disk: {0}")]
    Unsaved(String),
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

struct Server {
    this: Weak<Self>,
    store: Store,
    /// A copy of the engine's, for connections to read without its lock.
    config: RwLock<Config>,
    /// Wakes every connection that waits for the store.
    progress: Notify,
    held_replies: held_replies::HeldReplies,
    buffers: buffers::Buffers,
    replication: replication::Replication,
    stop_requests: mpsc::UnboundedSender<lifecycle::StopRequest>,
    errands: busy::Errands,
    certificates: security::Certificates,
    run_id: String,
    started: Instant,
}

/// Serves until a signal or SHUTDOWN stops it. `config.dir` is created if need be.
pub fn serve(mut config: Config) -> Result<(), ServeError> {
    let descriptors = listener::reserve_descriptors(&mut config);
    let threads = IoThreads::start(config.io_threads)?;
    let runtime = threads.first();
    let _context = runtime.enter();
    let signals = lifecycle::Signals::new()?;
    let disk = lock_folder(&mut config)?;
    let listeners = listener::bind_all(&config)?;
    let (server, requested_stops) = Server::new(disk, config)?;
    announce(&server.config.read(), &listeners);
    let _pid_file = service::announce_start(&server.config.read())?;
    server.spawn_tasks();
    let gate = listener::Gate { server: server.clone(), descriptors, threads: threads.spawner() };
    listeners.into_iter().for_each(|listener| drop(runtime.spawn(gate.clone().accept(listener))));
    runtime.spawn(memory::return_unused(server.clone()));
    let outcome = runtime.block_on(async {
        tokio::select! {
            outcome = lifecycle::run(&server, requested_stops) => outcome,
            never = signals.relay(&server) => never,
        }
    });
    // The process is about to end, which frees the data far sooner than dropping it would.
    std::mem::forget(server);
    outcome
}

/// Also makes `config.dir` absolute.
fn lock_folder(config: &mut Config) -> Result<Disk, ServeError> {
    // It would be served as an empty folder, and look as if the data were lost.
    if Repository::is_at(&config.dir) && !config.dir.join(CONTROL_NAME).exists() {
        return Err(ServeError::Repository(config.dir.display().to_string()));
    }
    let disk = Disk::lock(&config.dir).map_err(|error| match error.source.kind() {
        io::ErrorKind::ResourceBusy => ServeError::Folder(error),
        _ => ServeError::UnusableFolder(error),
    })?;
    config.dir = disk.root().into();
    Ok(disk)
}

impl Server {
    fn new(
        disk: Disk,
        config: Config,
    ) -> Result<(Arc<Self>, mpsc::UnboundedReceiver<lifecycle::StopRequest>), ServeError> {
        let rules = security::Rules::read(&config)?;
        let certificates = security::Certificates::read(&config)?;
        let (stop_requests, requested_stops) = mpsc::unbounded_channel();
        let store = Store::open(disk, config.clone(), Box::new(now_ms))?;
        let server = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            store,
            config: RwLock::new(config),
            progress: Notify::new(),
            held_replies: held_replies::HeldReplies::default(),
            buffers: buffers::Buffers::default(),
            replication: replication::Replication::default(),
            stop_requests,
            errands: busy::Errands::default(),
            certificates,
            run_id: hex::encode(random_bytes::<20>()),
            started: Instant::now(),
        });
        server.set_users(rules.users);
        server.store.with_engine(|engine| engine.renames = rules.renames);
        Ok((server, requested_stops))
    }

    /// Starts what runs beside the connections.
    fn spawn_tasks(&self) {
        self.replication.retarget(&self.config.read().clone(), false);
        tokio::spawn(security::renew_certificates(self.shared()));
        tokio::spawn(relay_progress(self.shared()));
        tokio::spawn(memory::drop_unused_buffers(self.shared()));
        tokio::spawn(replication::follow_primaries(self.shared()));
        tokio::spawn(replication::tend_replicas(self.shared()));
    }

    async fn wait_until_acknowledged(&self, offset: u64) {
        if self.store.log.acknowledged() < offset {
            self.store.log.write_soon();
            self.held_replies.wait(&self.store.log, offset).await;
        }
    }

    /// For work that outlasts a call.
    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("the server is in use")
    }

    /// Waits until the store's progress has made `condition` true.
    async fn wait_until(&self, condition: impl Fn(&Store) -> bool) {
        loop {
            let progress = self.progress.notified();
            if condition(&self.store) {
                return;
            }
            progress.await;
        }
    }
}

/// Waking a task from another thread costs a system call, so the store wakes only this one.
async fn relay_progress(server: Arc<Server>) {
    loop {
        server.store.progress.notified().await;
        server.held_replies.release(&server.store.log);
        server.progress.notify_waiters();
    }
}

fn announce(config: &Config, listeners: &[listener::Listener]) {
    let addresses: Vec<_> = listeners.iter().flat_map(listener::Listener::address).collect();
    let durability = match (config.appendonly, config.appendfsync) {
        (true, Fsync::Always) => "Every write is synced to disk before it is acknowledged",
        (true, Fsync::Everysec) => {
            "appendfsync is everysec: a power cut can lose the last second of writes"
        }
        (true, Fsync::No) => "appendfsync is no: a power cut can lose recent writes",
        (false, _) => "appendonly is no: a crash loses the writes since the last snapshot",
    };
    tracing::info!(
        "Perdure {} is listening on {}",
        env!("CARGO_PKG_VERSION"),
        addresses.join(" and ")
    );
    tracing::info!("The data is in {}. {durability}", config.dir.display());
    if let ignored @ [_, ..] = &config.ignored()[..] {
        tracing::info!("These settings have no effect here: {}", ignored.join(", "));
    }
}
