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
#[cfg(test)]
mod tests;
pub mod timeline;

pub use check::Check;
pub use event::{Event, Taken};
use parking_lot::Mutex;
pub use prune::{Pruned, Retention};
pub use run::{Options, back_up};

use crate::repository::{Namer, Repository, RepositoryError};
use crate::transfer::client::ClientError;
use crate::transfer::{Progress, ServerUrl};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Repository(#[from] RepositoryError),
    #[error("cannot back up the source: {0}{advice}", advice = advice_on(.0))]
    Source(#[from] ClientError),
    #[error("the source's snapshot cannot be used: {0}. Look in the source's log for the cause")]
    Snapshot(String),
    #[error("stopped with log that the repository did not take. Run the backup again to fetch it")]
    Unshipped,
    #[error(transparent)]
    System(std::io::Error),
}

fn advice_on(error: &ClientError) -> &'static str {
    match error {
        ClientError::Refused(reply)
            if (reply.starts_with("ERR") || reply.starts_with("NOPERM"))
                && reply.to_ascii_lowercase().contains("psync") =>
        {
            " - a backup needs PSYNC. Where that cannot be allowed, `perdure convert URL out.rdb` \
             copies the keys, though not as of one moment."
        }
        _ => error.advice(),
    }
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
