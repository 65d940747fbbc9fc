//! Fills a repository from a running server, checks it and prunes it.
//!
//! - The tool announces no port and acknowledges offset 0, so `WAIT` never counts it.
//! - A repository's own objects say where the next run goes on. There is no other state.

mod check;
mod event;
mod prune;
mod run;
mod shipper;
mod take;
pub mod timeline;

pub use check::Check;
pub use event::{Event, Taken};
use parking_lot::Mutex;
pub use prune::Pruned;
pub use run::{Options, back_up};

use crate::repository::{Namer, Repository, RepositoryError};
use crate::transfer::client::ClientError;
use crate::transfer::{Progress, ServerUrl};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Repository(#[from] RepositoryError),
    #[error("cannot back up the source: {0}")]
    Source(#[from] ClientError),
    #[error("the source's snapshot cannot be used: {0}")]
    Snapshot(String),
    #[error("stopped with log that the repository did not take")]
    Unshipped,
    #[error(transparent)]
    System(std::io::Error),
}

/// What the tasks of one run share.
struct Context {
    repository: Repository,
    source: ServerUrl,
    options: Options,
    namer: Namer,
    progress: Progress,
    taken: Mutex<Taken>,
    listener: Box<dyn Fn(&Event) + Send + Sync>,
}

impl Context {
    fn tell(&self, event: Event) {
        (self.listener)(&event);
        self.taken.lock().note(event, self.options.follow);
    }

    fn warn(&self, message: impl ToString) {
        self.tell(Event::Warning { message: message.to_string() });
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("it does not panic")
}

/// For many small requests, whose time is all waiting. Stops at the first error.
fn in_parallel<T: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), RepositoryError> + Sync,
) -> Result<(), RepositoryError> {
    const THREADS: usize = 8;
    let items = Mutex::new(Some(items));
    let next = || items.lock().as_mut()?.next();
    let work =
        || std::iter::from_fn(next).try_for_each(&work).inspect_err(|_| *items.lock() = None);
    std::thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(work));
        threads.into_iter().try_for_each(|it| it.join().expect("it does not panic"))
    })
}
