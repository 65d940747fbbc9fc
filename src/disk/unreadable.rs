//! Why a stored file cannot be used.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::DiskError;
use super::envelope::Unreadable;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{}: at byte {at}, {problem}", path.display())]
    Damaged { path: PathBuf, at: u64, problem: String },
    #[error("{} is missing", path.display())]
    Missing { path: PathBuf },
    #[error("{} has format version {version}, which only a newer Perdure reads", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error(transparent)]
    Disk(DiskError),
}

impl ReadError {
    pub fn damaged(path: &Path, at: usize, problem: impl Display) -> Self {
        Self::Damaged { path: path.into(), at: at as u64, problem: problem.to_string() }
    }

    /// For the envelope at byte `at`, which holds `what`.
    pub fn in_envelope(path: &Path, at: usize, what: &str, unreadable: Unreadable) -> Self {
        match unreadable {
            Unreadable::Damaged => Self::damaged(path, at, format_args!("{what} is damaged")),
            Unreadable::Newer { version } => Self::Newer { path: path.into(), version },
        }
    }
}

impl From<DiskError> for ReadError {
    fn from(error: DiskError) -> Self {
        match error.source.kind() {
            std::io::ErrorKind::NotFound => Self::Missing { path: error.path },
            _ => Self::Disk(error),
        }
    }
}
