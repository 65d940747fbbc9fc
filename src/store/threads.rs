//! The store's background work in a running server.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Condvar;

use super::panics::or_abort;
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

/// How the threads are woken and stopped. Both condition variables go with the saves' lock.
#[derive(Default)]
pub struct Threads {
    pub wake_saver: Condvar,
    wake_sleepers: Condvar,
    is_stopping: AtomicBool,
    /// Clients are sending commands at more than a trickle.
    pub are_clients_busy: AtomicBool,
    collector: OnceLock<mpsc::Sender<Vec<Garbage>>>,
    pending_garbage: Arc<AtomicU64>,
}

impl Threads {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    /// Frees `garbage` on a thread of its own, or here if the store is not running.
    pub fn collect(&self, garbage: Vec<Garbage>) {
        if let Some(collector) = self.collector.get() {
            self.pending_garbage.fetch_add(garbage.len() as u64, Relaxed);
            let _ = collector.send(garbage);
        }
    }
}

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
        self.threads.collector.get_or_init(|| collector);
        // Nothing waits for this thread, since freeing memory is no reason to delay an exit.
        let pending = self.threads.pending_garbage.clone();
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
            let written = or_abort(|| writer.run());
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
        self.threads.is_stopping.store(true, Relaxed);
        self.threads.wake_saver.notify_all();
        self.threads.wake_sleepers.notify_all();
    }

    /// How many values and tables the collector has yet to free.
    pub fn pending_garbage(&self) -> u64 {
        self.threads.pending_garbage.load(Relaxed)
    }

    /// Sleeps for `time`, and returns false as soon as the store is stopping.
    pub(super) fn rest(&self, time: Duration) -> bool {
        let is_running = |_: &mut _| !self.threads.is_stopping();
        self.threads.wake_sleepers.wait_while_for(&mut self.saves.lock(), is_running, time);
        !self.threads.is_stopping()
    }

    fn report_progress(&self, unfinished: &Receiver<()>) {
        while unfinished.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let (loaded, total) = self.startup.progress.bytes();
            tracing::info!("Loading: {} of {} MB", loaded >> 20, total >> 20);
        }
    }

    fn run_ticks(&self) {
        let mut commands_before = 0;
        while self.rest(TICK) {
            let commands = self.with_engine(|engine| {
                self.request_due_save(engine);
                engine.commands_run()
            });
            let are_busy = commands.abs_diff(commands_before) > BUSY_COMMANDS_PER_TICK;
            self.threads.are_clients_busy.store(are_busy, Relaxed);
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
        .spawn_scoped(scope, || or_abort(work))
        .expect("the system can start a thread")
}
