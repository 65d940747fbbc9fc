//! The threads that serve clients, each with a runtime of its own.
//!
//! A connection stays on one thread. Workers that share a runtime also share one poller, and wake
//! each other to steal tasks, which costs more than serving a small request does.

use std::io;
use std::sync::Arc;

use tokio::runtime::{Builder, Handle, Runtime};

use super::busy::SCRIPT_STACK_BYTES;

/// What a runtime keeps open for polling, waking and signals.
pub const DESCRIPTORS_PER_THREAD: usize = 4;

pub struct IoThreads(Vec<Runtime>);

#[derive(Clone)]
pub struct Spawner(Arc<[Handle]>);

impl IoThreads {
    pub fn start(count: usize) -> io::Result<Self> {
        let threads = Self((0..count).map(|_| new_runtime()).collect::<io::Result<_>>()?);
        threads.first().spawn_blocking(crate::engine::calibrate_clock);
        Ok(threads)
    }

    /// The one that also runs the server's own tasks.
    pub fn first(&self) -> &Runtime {
        &self.0[0]
    }

    pub fn spawner(&self) -> Spawner {
        Spawner(self.0.iter().map(|runtime| runtime.handle().clone()).collect())
    }
}

impl Spawner {
    /// Runs `task` on the thread that has the fewest.
    pub fn spawn(&self, task: impl Future<Output: Send + 'static> + Send + 'static) {
        let emptiest = self.0.iter().min_by_key(|thread| thread.metrics().num_alive_tasks());
        emptiest.expect("there is a thread").spawn(task);
    }
}

fn new_runtime() -> io::Result<Runtime> {
    // Only this scheduler can hand its tasks on during a slow script.
    Builder::new_multi_thread()
        .worker_threads(1)
        // During a slow script, each client that needs the engine parks a thread, and one must be left for SCRIPT KILL.
        .max_blocking_threads(1 << 20)
        .thread_stack_size(SCRIPT_STACK_BYTES)
        .enable_all()
        .build()
}
