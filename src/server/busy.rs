//! Serving clients while a script holds the engine past `busy-reply-threshold`.
//!
//! The script's thread hands its other tasks to a new one. Those cannot get the engine, so they
//! leave errands, which the script runs between its instructions.

use std::mem::{replace, take};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Server;
use crate::engine::{Engine, Session};
use crate::resp::Reply;

/// Lua's own limit on nested calls allows a few megabytes of C stack.
pub const SCRIPT_STACK_BYTES: usize = 16 << 20;

type Errand = Box<dyn FnOnce(&mut Engine, &Server) + Send>;

/// `None` while no script is busy.
#[derive(Default)]
pub struct Errands(Mutex<Option<Vec<Errand>>>);

impl Server {
    /// Called by the busy script, often and once more when it `has_ended`.
    pub(super) fn run_errands(&self, engine: &mut Engine, has_ended: bool) {
        let mut errands = self.errands.0.lock();
        self.store.has_busy_script.store(!has_ended, Relaxed);
        let waiting = replace(&mut *errands, (!has_ended).then(Vec::new));
        drop(errands);
        match waiting {
            None => hand_over_tasks(),
            Some(waiting) if waiting.is_empty() => {}
            // Otherwise a task that an errand wakes could be queued behind the script.
            Some(waiting) => tokio::task::block_in_place(|| {
                waiting.into_iter().for_each(|errand| errand(engine, self));
            }),
        }
    }

    /// Like `Store::with_engine`, for work that touches neither the data nor the journal.
    pub(super) async fn with_engine_even_if_busy<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> R + Send + 'static,
    ) -> R {
        self.with_engine_or_script(|engine, _| work(engine)).await
    }

    /// Returns whether the client stays, or `None` if the script ended before the requests ran.
    pub(super) async fn run_beside_script(
        &self,
        requests: Vec<u8>,
        session: &mut Session,
        reply: &mut Reply,
    ) -> Option<bool> {
        // The id stays, for a client that is closed meanwhile.
        let mut lent = (replace(session, Session::new(session.id, false)), take(reply));
        let run = move |engine: &mut Engine, server: &Self| {
            let stays = engine.run_beside_script(&requests, &mut lent.0, &mut lent.1, server);
            (lent, stays)
        };
        let stays;
        ((*session, *reply), stays) = self.with_engine_or_script(run).await;
        stays
    }

    async fn with_engine_or_script<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine, &Self) -> R + Send + 'static,
    ) -> R {
        let (sender, done) = oneshot::channel();
        let mut errand: Option<Errand> =
            Some(Box::new(|engine, server| drop(sender.send(work(engine, server)))));
        while errand.is_some() {
            self.store.with_engine_unless_busy(|engine| errand.take().map(|run| run(engine, self)));
            self.errands.0.lock().iter_mut().for_each(|errands| errands.extend(errand.take()));
        }
        done.await.expect("a script runs every errand before it ends")
    }

    /// A clean stop needs the engine, and would log half of the script. Ending like this leaves
    /// out all of it, and nothing that was acknowledged.
    pub(super) fn exit_during_script(&self) -> ! {
        tracing::warn!("Stopping during a script, whose writes are discarded");
        let synced = self.store.log.sync().inspect_err(|error| tracing::error!("{error}"));
        std::process::exit(synced.is_err().into())
    }
}

/// Tokio passes this thread's tasks on while it blocks. Once one has run, some other thread serves.
fn hand_over_tasks() {
    let (sender, has_run) = mpsc::channel();
    tokio::task::block_in_place(|| {
        tokio::spawn(async move { sender.send(()) });
        let _ = has_run.recv();
    });
}
