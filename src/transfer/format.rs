//! The formats of sources and outputs, and how each is recognised.

use std::path::Path;

use super::PIPE;
use crate::interop::Version;
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Rdb,
    /// One file, or the files that a manifest names.
    Aof,
    Jsonl,
    Snapshot,
    Folder,
    Server,
}

impl Format {
    pub const FILES: &[Self] = &[Self::Rdb, Self::Aof, Self::Jsonl, Self::Snapshot];
    pub const WRITABLE: &[Self] = &[Self::Rdb, Self::Aof, Self::Jsonl, Self::Folder];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rdb => "rdb",
            Self::Aof => "aof",
            Self::Jsonl => "jsonl",
            Self::Snapshot => "snapshot",
            Self::Folder => "folder",
            Self::Server => "server",
        }
    }

    /// Whether its reader hands out a key as often as the file holds it.
    pub fn may_repeat_keys(self) -> bool {
        matches!(self, Self::Rdb | Self::Jsonl)
    }

    pub fn has_dialects(self) -> bool {
        matches!(self, Self::Rdb | Self::Aof)
    }

    /// A name without an extension is a folder's.
    pub fn for_output(path: &Path) -> Option<Self> {
        let is_folder = path.extension().is_none() && path != Path::new(PIPE) || path.is_dir();
        if is_folder { Some(Self::Folder) } else { Self::by_extension(path) }
    }

    /// By a file's first bytes, or by its name where those are damaged or do not settle it.
    pub(super) fn of_file(path: &Path, start: &[u8]) -> Option<Self> {
        match (Self::by_extension(path), start) {
            _ if Snapshot::is_announced_by(start) => Some(Self::Snapshot),
            (Some(Self::Aof), _) => Some(Self::Aof),
            _ if Version::is_announced_by(start) => Some(Self::Rdb),
            (_, [b'*' | b'#', ..]) => Some(Self::Aof),
            (_, [b'{', ..]) => Some(Self::Jsonl),
            // After a byte order mark. The reader explains that it takes no UTF-16.
            (
                _,
                [0xef, 0xbb, 0xbf, b'{', ..] | [0xff, 0xfe, b'{', ..] | [0xfe, 0xff, 0, b'{', ..],
            ) => Some(Self::Jsonl),
            (named, _) => named,
        }
    }

    fn by_extension(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::FILES.iter().copied().find(|it| *it != Self::Snapshot && extension == it.name())
    }
}
