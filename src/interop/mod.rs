//! Redis's and Valkey's formats: RDB files, DUMP payloads and append-only files.
//!
//! - Everything that either family has written is read. What is written depends on a [`Dialect`].
//! - Input is never trusted: memory is reserved for bytes that have arrived, not for announced ones.
//! - Nothing here knows the time. Expired keys and fields are read and written like live ones.
//!
//! `docs/redis-formats.md` says what is carried and what is not.

mod aof;
mod commands;
mod decode;
mod dialect;
pub mod dump;
mod encode;
mod error;
mod frame;
mod lzf;
mod manifest;
mod rdb_reader;
mod rdb_writer;
mod record;
mod source;
#[cfg(test)]
mod tests;
mod vocabulary;
mod wire;

pub use aof::{AofReader, TornTail};
pub use commands::CommandWriter;
pub use decode::Decoder;
pub use dialect::{Dialect, Needs, Unfit};
pub use error::{Cause, ReadError, WriteError};
pub use manifest::{Manifest, ManifestError};
pub use rdb_reader::{RdbReader, Version};
pub use rdb_writer::RdbWriter;
pub use record::{Event, RawBatch, RawValue, Record, Uncarried};
pub use source::Source;
