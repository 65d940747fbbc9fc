//! Sources and sinks of keys and effects: other servers, files and folders.
//!
//! A [`Location`] opens as a `Source`, which hands each [`Item`] to a [`Sink`]. A [`Passage`] is
//! the sink that filters, counts and writes an [`Output`].
//!
//! - A source is never changed, and streams unless it has commands to replay.
//! - Checksums may come last, so what a sink was given counts only once the source has ended well.
//! - Nothing here expires a key: deadlines are carried as they are.

mod advice;
mod aof;
pub mod client;
pub mod dialects;
mod facts;
mod filter;
mod folder;
mod format;
mod item;
pub mod jsonl;
mod link;
mod live;
mod location;
mod new_file;
mod new_folder;
mod output;
mod passage;
pub mod psync;
mod rdb;
mod repeats;
mod scan;
mod server;
mod server_url;
mod source;
mod spill;
mod stop_signals;
mod text;
pub mod tls;

use std::io;
use std::path::{Path, PathBuf};

pub use facts::info_field;
pub use filter::{DbMap, Filter};
pub use folder::{LaterWrites, observe as observe_folder};
pub use format::Format;
pub use item::{Dumped, Item, Key, Sink, Subject, Uncarried};
pub use jsonl::Bytes;
pub use link::{Link, failure as link_failure};
pub use live::{Fence, LiveServer, Remark, is_bookkeeping, library_name};
pub use location::{Location, refuse_output_among};
pub use new_file::NewFile;
pub use new_folder::FolderDraft;
pub use output::Output;
pub use passage::{Counts, Passage, Passed};
pub use rdb::read_sent as read_sent_rdb;
pub use repeats::{RepeatFinder, Repeats};
pub use scan::Scan;
pub use server::{KeyReader, Server, ask_sizes, deadlines, key_counts};
pub use server_url::ServerUrl;
pub use source::Source;
pub use spill::{Records, Spill};
pub use stop_signals::StopSignals;
pub use text::{Shown, counted, timestamp};

use crate::config::Config;
use crate::disk::{DiskError, ReadError};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::log::random_bytes;
pub use crate::store::recovery::Progress;

/// In place of a path, standard input or output.
pub const PIPE: &str = "-";
const BUFFER_BYTES: usize = 256 << 10;
/// The most that a server can be set to.
const MAX_DATABASES: usize = 65_536;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("{0}. With --skip-unsupported, such items are left out and listed.")]
    Uncarried(#[from] Uncarried),
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}")]
    Refused(String),
    /// A server cannot be reached or cannot serve just now, so another try may work.
    #[error("{0}")]
    Lost(String),
    /// Names the server. It may be in use by now, so another try could destroy data.
    #[error(
        "another run has taken over {0} or finished the job, so leave it to that one. If there was \
         none, the server has lost data: check it with perdure verify."
    )]
    Overtaken(String),
}

impl TransferError {
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.into(), source }
    }
}

/// The settings under which any server's commands can be replayed.
pub fn replay_config() -> Config {
    Config { databases: MAX_DATABASES, ..Config::default() }
}

pub fn empty_keyspace() -> Keyspace {
    Keyspace::new(MAX_DATABASES, KeyHasher::new(u64::from_le_bytes(random_bytes())))
}

pub fn now_ms() -> u64 {
    jiff::Timestamp::now().as_millisecond().max(0) as u64
}
