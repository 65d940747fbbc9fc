//! The store's background work in a running server.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::{Pause, Store, StoreError};
use crate::keyspace::Garbage;

const TICK: Duration = Duration::from_millis(100);
const BUSY_COMMANDS_PER_TICK: u64 = 50;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Each tick, expiry may always take this long, and longer only while it finds much to delete.
const SWEEP_ALLOWANCE: Duration = Duration::from_millis(1);
const MAX_SWEEP: Duration = Duration::from_millis(50);
/// "Much" is one in this many of the keys with a deadline.
const WORTH_SWEEPING: usize = 20;

impl Store {
    /// Recovers, and then does the store's work until `stop` is called or the log fails.
    pub fn run(&self) -> Result<(), StoreError> {
        let started = Instant::now();
        let writer = thread::scope(|scope| {
            let (_finished, unfinished) = mpsc::channel();
            spawn(scope, "progress", move || self.report_progress(&unfinished));
            self.recover()
        })?;
        let keys: usize =
            self.with_engine(|engine| engine.keyspace.totals().map(|totals| totals.keys).sum());
        tracing::info!(
            "Loaded {keys} keys in {:.2?}. Ready to accept connections",
            started.elapsed()
        );

        let (collector, garbage) = mpsc::channel::<Vec<Garbage>>();
        self.collector.get_or_init(|| collector);
        // Nothing waits for this thread, since freeing memory is no reason to delay an exit.
        let pending = self.pending_garbage.clone();
        let collect = move || {
            for item in garbage.into_iter().flatten() {
                drop(item);
                pending.fetch_sub(1, Relaxed);
            }
        };
        thread::Builder::new()
            .name("collector".into())
            .spawn(collect)
            .expect("the system can start a thread");
        thread::scope(|scope| {
            let saver = spawn(scope, "saves", || self.run_saves());
            let ticker = spawn(scope, "ticks", || self.run_ticks());
            spawn(scope, "retention", || self.run_retention());
            spawn(scope, "log-syncs", || self.log.run_syncs());
            spawn(scope, "log-spares", || self.log.run_spares());
            let stopper = spawn(scope, "stopper", || {
                // These two may still add to the log or wait for it.
                drop((saver.join(), ticker.join()));
                self.log.stop();
            });
            let written = writer.run();
            self.stop();
            drop(stopper.join());
            written
        })?;
        self.log
            .failure()
            .map_or(Ok(()), |reason| Err(crate::log::LogError::Stopped(reason).into()))
    }

    /// Makes `run` cancel any save, write out the log and return.
    pub fn stop(&self) {
        self.pause(Pause::Shutdown, true);
        let _saves = self.saves.lock();
        self.is_stopping.store(true, Relaxed);
        self.wake_saver.notify_all();
        self.wake_ticker.notify_all();
    }

    fn report_progress(&self, unfinished: &Receiver<()>) {
        while unfinished.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let (loaded, total) =
                (self.loading.loaded_bytes.load(Relaxed), self.loading.total_bytes.load(Relaxed));
            tracing::info!("Loading: {} of {} MB", loaded >> 20, total >> 20);
        }
    }

    fn run_ticks(&self) {
        let mut commands_before = 0;
        loop {
            let mut saves = self.saves.lock();
            self.wake_ticker.wait_while_for(&mut saves, |_| !self.is_stopping.load(Relaxed), TICK);
            drop(saves);
            if self.is_stopping.load(Relaxed) {
                return;
            }
            let commands = self.with_engine(|engine| {
                self.request_due_save(engine);
                engine.commands_run()
            });
            self.is_busy
                .store(commands.abs_diff(commands_before) > BUSY_COMMANDS_PER_TICK, Relaxed);
            commands_before = commands;
            self.with_engine(|engine| engine.tend_clients());
            self.sweep();
        }
    }

    /// Deletes expired keys, taking the lock for one segment at a time.
    fn sweep(&self) {
        let (started, mut examined, mut deleted) = (Instant::now(), 0, 0);
        while !self.is_congested() {
            let step = self.with_engine(|engine| engine.sweep());
            (examined, deleted) = (examined + step.examined, deleted + step.deleted);
            let allowed =
                if deleted * WORTH_SWEEPING >= examined { MAX_SWEEP } else { SWEEP_ALLOWANCE };
            if step.wrapped || started.elapsed() > allowed {
                break;
            }
            thread::yield_now();
        }
    }
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    thread::Builder::new()
        .name(name.into())
        .spawn_scoped(scope, work)
        .expect("the system can start a thread")
}
