//! A new data folder as an output. Keys go straight into its first snapshot, a piece at a time.
//!
//! It is built in a draft folder and read back before it takes its place.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use tempfile::TempDir;

use super::new_file::{parent_of, sync_parent_of};
use super::{Item, Key, MAX_DATABASES, TransferError, now_ms};
use crate::disk::{DRAFT_PREFIX, Disk, ReadError};
use crate::keyspace::{KeyHasher, Libraries, Piece};
use crate::log::random_bytes;
use crate::snapshot::{Compressor, Snapshot, SnapshotWriter, snapshot_name};
use crate::store::folder::{CONTROL_NAME, Folder};
use crate::store::publish_first_snapshot;

/// Room for full pieces of every partition of one database.
const MAX_HELD_BYTES: usize = 8 << 20;

pub struct NewFolder {
    writer: SnapshotWriter,
    compressor: Compressor,
    hasher: KeyHasher,
    /// By database and partition.
    pieces: BTreeMap<(usize, usize), Piece>,
    held_bytes: usize,
    libraries: Libraries,
    draft: FolderDraft,
}

/// An empty data folder that takes its place once it has a snapshot.
pub struct FolderDraft {
    path: PathBuf,
    folder: Folder,
    /// The lock on a folder that was there before. The draft is then inside it, since it may be a
    /// mount point or have an owner to keep.
    existing: Option<Disk>,
    draft: TempDir,
}

impl NewFolder {
    pub fn is_free(path: &Path) -> bool {
        match fs::read_dir(path) {
            Ok(mut entries) => entries.all(|it| it.is_ok_and(|it| it.file_name() == "lost+found")),
            Err(_) => !path.exists(),
        }
    }

    pub fn create(path: &Path) -> Result<Self, TransferError> {
        let draft = FolderDraft::create(path)?;
        Ok(Self {
            writer: SnapshotWriter::create(draft.disk())?,
            compressor: Compressor::default(),
            hasher: KeyHasher::new(u64::from_le_bytes(random_bytes())),
            pieces: BTreeMap::new(),
            held_bytes: 0,
            libraries: Libraries::default(),
            draft,
        })
    }

    pub fn add_key(&mut self, key: Key<'_>) -> Result<(), TransferError> {
        if key.db >= MAX_DATABASES {
            return Err(Item::Key(key).uncarried("Perdure has no database of that number"));
        }
        let (db, partition) = (key.db, self.hasher.hash(key.name).partition());
        let piece = self.pieces.entry((db, partition)).or_insert_with(|| Piece::new(db, partition));
        self.held_bytes += piece.push(key.name, key.value, key.deadline_ms);
        if self.held_bytes >= MAX_HELD_BYTES { self.write_pieces() } else { Ok(()) }
    }

    pub fn add_library(&mut self, code: &[u8]) -> Result<(), TransferError> {
        self.libraries
            .add(code, false)
            .map(drop)
            .map_err(|error| Item::Library(code).uncarried(error))
    }

    fn write_pieces(&mut self) -> Result<(), TransferError> {
        self.held_bytes = 0;
        let mut pieces = std::mem::take(&mut self.pieces).into_values();
        Ok(pieces.try_for_each(|mut piece| self.writer.write(&mut piece, &mut self.compressor))?)
    }

    pub fn publish(mut self) -> Result<(), TransferError> {
        self.write_pieces()?;
        // This is also where a key that the source has twice shows.
        let verify = |snapshot: Snapshot| snapshot.verify(&AtomicU64::default());
        self.draft.publish(self.writer, &self.hasher, self.libraries, verify)
    }
}

impl FolderDraft {
    pub fn create(path: &Path) -> Result<Self, TransferError> {
        let existing = path.exists().then(|| Disk::lock(path)).transpose()?;
        let home = if existing.is_some() { path } else { parent_of(path) };
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(DRAFT_PREFIX)
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let draft = builder.tempdir_in(home).map_err(TransferError::io("create", path))?;
        let folder = Folder::open(Disk::lock(draft.path())?)?;
        Ok(Self { path: path.into(), folder, existing, draft })
    }

    pub fn disk(&self) -> &Disk {
        &self.folder.disk
    }

    /// `writer` is on `disk()`, and `check` gets its finished file.
    pub fn publish(
        self,
        writer: SnapshotWriter,
        hasher: &KeyHasher,
        libraries: Libraries,
        check: impl FnOnce(Snapshot) -> Result<(), ReadError>,
    ) -> Result<(), TransferError> {
        let generation = publish_first_snapshot(&self.folder, writer, hasher, libraries, now_ms())?;
        check(self.folder.open_snapshot(generation)?).map_err(|error| match error {
            ReadError::Damaged { problem, .. } => TransferError::Refused(format!(
                "{} would not load, because {problem}. Run perdure check on the source.",
                self.path.display()
            )),
            error => error.into(),
        })?;
        let moved = match self.existing {
            // A server refuses a snapshot without its control file, so that goes last.
            Some(_) => {
                [&snapshot_name(generation), CONTROL_NAME].into_iter().try_for_each(|name| {
                    let path = self.path.join(name);
                    fs::rename(self.draft.path().join(name), &path)
                        .and_then(|()| sync_parent_of(&path))
                })
            }
            None => {
                fs::rename(self.draft.path(), &self.path).and_then(|()| sync_parent_of(&self.path))
            }
        };
        moved.map_err(TransferError::io("create", &self.path))
    }
}
