//! Why reading or writing stopped. The caller adds the file's name.

use std::{fmt, io};

use super::{Uncarried, Unfit};
use crate::value::Malformed;

#[derive(Debug, thiserror::Error)]
pub struct ReadError {
    /// Where the record that cannot be read begins. All before it was read.
    pub offset: u64,
    pub key: Option<Vec<u8>>,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Io(io::Error),
    #[error("the data ends early")]
    Truncated,
    #[error("it does not begin as an RDB file does")]
    NotRdb,
    #[error("{0} is a version of the format that is not known")]
    Version(String),
    #[error("the type or opcode {0} is not known")]
    UnknownType(u8),
    #[error("the checksum is {stored:016x}, but the data gives {computed:016x}")]
    Checksum { stored: u64, computed: u64 },
    /// The extent of a record is in doubt, so nothing after it can be read.
    #[error(transparent)]
    Malformed(Malformed),
    /// One value breaks the rules of its type. The reader can go on with the next record.
    #[error(transparent)]
    Value(Malformed),
    #[error(transparent)]
    Uncarried(Uncarried),
}

impl From<Malformed> for Cause {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN_BYTES: usize = 200;
        write!(f, "at byte {}", self.offset)?;
        if let Some(key) = &self.key {
            let shown = key.get(..MAX_SHOWN_BYTES).unwrap_or(key);
            let more = if shown.len() < key.len() { "..." } else { "" };
            write!(f, ", in the key \"{}{more}\"", shown.escape_ascii())?;
        }
        write!(f, ": {}", self.cause)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Nothing of the value was written, so the caller may go on without it.
    #[error(transparent)]
    Unfit(#[from] Unfit),
}
