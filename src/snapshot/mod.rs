//! The snapshot file: the exact state at one position of the log. `docs/formats.md` has the tables.
//!
//! The file is a set of *runs*, in no order. Each holds keys of one partition of one database in a
//! chain of compressed blocks, so that threads can write and load them independently.

mod reader;
mod reindex;
mod run_reader;
mod writer;

use bincode::{Decode, Encode};
pub use reader::{Record, Snapshot};
pub use writer::{Compressor, SnapshotWriter};

use crate::disk::envelope::{self, Metadata, Unreadable, checksum};
use crate::keyspace::{Keyspace, Libraries, LocalDeadlines};
use crate::log::StreamPlace;

pub const SNAPSHOT_PREFIX: &str = "snapshot-";
const BLOCK_HEADER_BYTES: usize = 40;

pub fn snapshot_name(generation: u64) -> String {
    format!("{SNAPSHOT_PREFIX}{generation:010}")
}

/// Starts the file, so that it can be recognised from its first bytes.
#[derive(Encode, Decode)]
struct Header;

#[derive(Encode, Decode)]
struct Footer {
    summary: Summary,
    runs: Vec<Run>,
}

impl Metadata for Header {
    const MAGIC: [u8; 8] = *b"PERDSNAP";
    const VERSION: u32 = 1;
}

impl Metadata for Footer {
    const MAGIC: [u8; 8] = *b"PERDFOOT";
    const VERSION: u32 = Header::VERSION;
}

/// What a snapshot says of itself.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Summary {
    pub folder: [u8; 16],
    pub generation: u64,
    pub stream: StreamPlace,
    pub offset: u64,
    pub time_ms: u64,
    /// Whether the log on disk reached `offset`. If not, no older segment is of use after this.
    pub logged: bool,
    pub partition_seed: u64,
    pub libraries: Libraries,
    pub local_deadlines: LocalDeadlines,
}

impl Summary {
    /// An envelope is no larger.
    pub const MAX_FOOTER_BYTES: usize = 1 << 30;

    /// Reads it from a file's bytes from `start` on; `None` if the footer begins earlier.
    pub fn in_tail(tail: &[u8], start: u64) -> Option<Result<Self, Unreadable>> {
        let at = u64::from_le_bytes(*tail.last_chunk()?).checked_sub(start)?;
        let footer = envelope::open::<Footer>(tail.get(at as usize..).unwrap_or_default());
        Some(footer.map(|footer| footer.summary))
    }

    /// For `keyspace` as it now stands, which no log is yet known to reach.
    pub fn of(
        keyspace: &Keyspace,
        folder: [u8; 16],
        generation: u64,
        offset: u64,
        stream: StreamPlace,
        time_ms: u64,
    ) -> Self {
        Self {
            folder,
            generation,
            stream,
            offset,
            time_ms,
            logged: false,
            partition_seed: keyspace.hasher().partition_seed(),
            libraries: keyspace.libraries().clone(),
            local_deadlines: keyspace.local.deadlines.clone(),
        }
    }
}

#[derive(Encode, Decode)]
struct Run {
    db: u32,
    partition: u8,
    keys: u64,
    /// Where each block starts.
    blocks: Vec<u64>,
}

/// Covers the block's place too, so that one written to the wrong place shows.
fn block_checksum(at: u64, lengths_and_body: &[u8]) -> [u8; 8] {
    (checksum(&[lengths_and_body]) ^ at).to_le_bytes()
}
