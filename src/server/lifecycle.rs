//! Runs the store, and stops it cleanly on a signal or SHUTDOWN.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use super::{ServeError, Server, service};
use crate::config::ShutdownSave;
use crate::engine::SaveKind;
use crate::store::{Pause, Store};

/// Lets the replies that the last sync released go out.
const LAST_REPLIES: Duration = Duration::from_millis(5);

pub struct StopRequest {
    pub save: ShutdownSave,
    pub force: bool,
    /// Told why, if the server goes on instead.
    pub refusal: Option<oneshot::Sender<Result<(), String>>>,
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    /// Held so that these are ignored, as Redis ignores the first. The second would kill the
    /// process where a write should fail.
    _ignored: [Signal; 2],
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            _ignored: [signal(SignalKind::hangup())?, signal(SignalKind::from_raw(libc::SIGXFSZ))?],
        })
    }

    /// Turns each signal into a request to stop. It never returns.
    pub async fn relay<Never>(mut self, server: &Server) -> Never {
        loop {
            let save = tokio::select! {
                _ = self.terminate.recv() => server.config.read().shutdown_on_sigterm,
                _ = self.interrupt.recv() => server.config.read().shutdown_on_sigint,
            };
            let _ = server.stop_requests.send(StopRequest { save, force: false, refusal: None });
        }
    }
}

pub async fn run(
    server: &Arc<Server>,
    mut requests: mpsc::UnboundedReceiver<StopRequest>,
) -> Result<(), ServeError> {
    let ((sender, mut ended), owner) = (oneshot::channel(), server.clone());
    std::thread::Builder::new().name("log-writer".into()).spawn(move || {
        let outcome = owner.store.run();
        // Whoever hears of the end may open the folder again at once.
        drop(owner);
        sender.send(outcome)
    })?;
    let ready = server.clone();
    tokio::spawn(async move {
        ready.wait_until(Store::is_loaded).await;
        service::notify(&ready.config.read(), NotifyState::Ready);
    });
    let stop = async {
        loop {
            let request = requests.recv().await.expect("the server holds a sender");
            if prepare_to_stop(server, request).await {
                return service::notify(&server.config.read(), NotifyState::Stopping);
            }
        }
    };
    let outcome = tokio::select! {
        outcome = &mut ended => outcome,
        () = stop => {
            // Recovery may be cut off at any point, and nothing has been acknowledged yet.
            if !server.store.is_loaded() {
                return Ok(());
            }
            server.store.stop();
            ended.await
        }
    };
    outcome.expect("the store does not panic")?;
    tokio::time::sleep(LAST_REPLIES).await;
    tracing::info!("Stopped");
    Ok(())
}

/// Saves what the log does not hold. Returns false if a stop would lose data, and the server must go on.
async fn prepare_to_stop(server: &Server, request: StopRequest) -> bool {
    let store = &server.store;
    tracing::info!("Stopping");
    store.pause(Pause::Shutdown, true);
    let Err(reason) = secure_data(store, request.save).await else { return true };
    if !request.force {
        tracing::warn!(
            "Not stopping, because data would be lost. To stop anyway, send SHUTDOWN NOSAVE"
        );
        store.pause(Pause::Shutdown, false);
        request.refusal.map(|refusal| refusal.send(Err(reason)));
    }
    request.force
}

async fn secure_data(store: &Store, save: ShutdownSave) -> Result<(), String> {
    let saves = match save {
        ShutdownSave::Default => store.has_unsaved_writes() || store.owes_save(),
        ShutdownSave::Save => store.is_loaded(),
        ShutdownSave::NoSave => return Ok(()),
    };
    if saves
        && let Ok(Err(reason)) = store.request_save(SaveKind::Snapshot).await
        && (save == ShutdownSave::Save || store.has_unsaved_writes())
    {
        return Err(reason);
    }
    store.check_for_removals().map_or(Ok(()), Err)
}
