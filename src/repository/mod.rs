//! Backups in a folder or a bucket: *bases*, and the log between them.
//! `docs/formats/repository.md` has the tables.
//!
//! - An object appears whole or not at all, under a name that no other writer uses, and never
//!   changes. So there is no lock, and neither a killed writer nor a second one can do harm.
//! - Whatever a name says is repeated inside the object, and compared when that is read.
//! - Every call blocks, and must not be made from an async task.

mod base;
mod bucket;
mod catalog;
mod folder;
mod key;
mod log;
#[cfg(feature = "fuzzing")]
mod memory;
mod merge;
mod name;
mod parallel;
mod servers;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub use base::{Base, BaseFormat, Gap};
use bincode::{Decode, Encode};
pub use catalog::{Catalog, Chain, Stretch, note_damage};
pub use key::Key;
pub use log::{Log, LogContents, TimedUnits};
pub use merge::PAUSE_MS;
pub use name::{Namer, sequence_of, writer_of};
pub use servers::Origin;

use crate::disk::ReadError;
use crate::disk::envelope::{self, Metadata};

const MARKER_NAME: &str = "perdure.repository";
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum RepositoryError {
    /// An object is damaged, missing or of a newer format.
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    /// The storage has failed, and may work again later.
    #[error("cannot {action} {}: {source}. Check that the storage is there, has room and lets this user in", path.display())]
    Storage { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{0}")]
    Refused(String),
}

type Result<T, E = RepositoryError> = std::result::Result<T, E>;

/// A flat set of named objects.
trait Storage: Send + Sync {
    /// Names and sizes. Of one writer's objects, none is shown without the earlier ones.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    fn get(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Atomic, and durable once it returns.
    fn put(&self, name: &str, bytes: &[u8], may_replace: bool) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
}

/// Makes a place a repository. It is the one object that is never encrypted.
#[derive(Encode, Decode)]
struct Marker {
    /// In an encrypted repository, an age file that the key opens.
    key_check: Option<Vec<u8>>,
}

impl Metadata for Marker {
    const MAGIC: [u8; 8] = *b"PERDREPO";
    const VERSION: u32 = VERSION;
}

pub struct Repository {
    storage: Box<dyn Storage>,
    /// As messages name it, without credentials.
    root: PathBuf,
    key: Option<Key>,
    /// What is wrong with the marker. It holds no data, so the rest can be used without it.
    marker_fault: Option<&'static str>,
}

impl Repository {
    /// Whether `place` is an `s3://` URL or a repository's folder.
    pub fn is_at(place: &Path) -> bool {
        let has_base = || {
            let objects = folder::Folder(place.into()).list().unwrap_or_default();
            objects.iter().any(|(name, _)| is_manifest(name))
        };
        bucket::url_in(place).is_some() || place.join(MARKER_NAME).exists() || has_base()
    }

    /// `place` is a folder or an `s3://` URL.
    pub fn open(place: &Path, key: Option<Key>) -> Result<Self> {
        let mut repository = Self::at(place, key)?;
        if !repository.read_marker()? {
            return Err(
                repository.refusal(format_args!("is no repository: it has no {MARKER_NAME}. Name the place that `perdure backup` filled"))
            );
        }
        Ok(repository)
    }

    /// Makes a repository where there is nothing yet, encrypted if there is a key.
    pub fn open_or_create(place: &Path, key: Option<Key>) -> Result<Self> {
        let mut repository = Self::at(place, key)?;
        if repository.read_marker()? {
            if repository.marker_fault.take().is_some() {
                repository.write_marker(true).map_err(repository.failed("write", MARKER_NAME))?;
            }
            return Ok(repository);
        }
        let is_foreign = |name: &str| !name.starts_with(crate::disk::DRAFT_PREFIX);
        if !repository.list()?.iter().any(|(name, _)| is_foreign(name)) {
            match repository.write_marker(false) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                put => put.map_err(repository.failed("write", MARKER_NAME))?,
            }
        }
        // Another writer may have been first.
        if !repository.read_marker()? {
            return Err(repository.refusal(format_args!(
                "holds files, but no {MARKER_NAME}. Name a new or empty place"
            )));
        }
        Ok(repository)
    }

    fn at(place: &Path, key: Option<Key>) -> Result<Self> {
        if let Some(url) = bucket::url_in(place) {
            let (bucket, shown) = bucket::Bucket::open(url).map_err(RepositoryError::Refused)?;
            return Ok(Self::new(bucket, shown.into(), key));
        }
        if place.is_file() || place.to_string_lossy().contains("://") {
            return Err(RepositoryError::Refused(
                "a repository is a folder or an s3:// URL".into(),
            ));
        }
        Ok(Self::new(folder::Folder(place.into()), place.into(), key))
    }

    fn new(storage: impl Storage + 'static, root: PathBuf, key: Option<Key>) -> Self {
        Self { storage: Box::new(storage), root, key, marker_fault: None }
    }

    fn write_marker(&self, may_replace: bool) -> io::Result<()> {
        let key_check = self.key.as_ref().map(|key| key.encrypt(&Marker::MAGIC));
        self.storage.put(MARKER_NAME, &envelope::seal(&Marker { key_check }), may_replace)
    }

    pub fn marker_fault(&self) -> Option<ReadError> {
        let problem = format_args!("{}. The next backup writes it again", self.marker_fault?);
        Some(ReadError::damaged(&self.path(MARKER_NAME), 0, problem))
    }

    /// A manifest that can be read shows as well that this is a repository, and the right key.
    fn do_without_marker(&mut self, is_missing: bool) -> Result<bool> {
        let mut manifests = self.list()?;
        manifests.retain(|(name, _)| is_manifest(name));
        if is_missing && manifests.is_empty() {
            return Ok(false);
        }
        let opening =
            |(name, _): &(String, u64)| self.key.as_ref()?.opening(&self.get_stored(name).ok()?);
        if let Some(key) = manifests.iter().find_map(opening) {
            self.key = Some(key);
        }
        if !manifests.iter().any(|(name, _)| self.read_manifest(name).is_ok()) {
            return Err(self.refusal(format_args!(
                "has no intact {MARKER_NAME}, and no backup in it can be read. If it is encrypted, give its key with --key-file, and else none"
            )));
        }
        self.marker_fault =
            Some(if is_missing { "the file is missing" } else { "the header is damaged" });
        Ok(true)
    }

    /// Returns whether this is a repository.
    fn read_marker(&mut self) -> Result<bool> {
        let stored = self.get_stored(MARKER_NAME);
        let marker = match stored.and_then(|bytes| self.unseal::<Marker>(MARKER_NAME, &bytes)) {
            Err(RepositoryError::Unreadable(
                fault @ (ReadError::Missing { .. } | ReadError::Damaged { .. }),
            )) => return self.do_without_marker(matches!(fault, ReadError::Missing { .. })),
            marker => marker?,
        };
        match (marker.key_check, &self.key) {
            (None, None) => Ok(true),
            (Some(check), Some(key)) => {
                let other = || self.refusal("is encrypted with another key. Give --key-file the one that it was made with");
                self.key = Some(key.opening(&check).ok_or_else(other)?);
                Ok(true)
            }
            (Some(_), None) => Err(self.refusal("is encrypted. Give its key with --key-file")),
            (None, Some(_)) => Err(self.refusal("is not encrypted, but a key was given. Leave out --key-file and PERDURE_KEY_FILE, or name a new repository")),
        }
    }

    /// An object as messages name it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn list(&self) -> Result<Vec<(String, u64)>> {
        self.storage.list().map_err(self.failed("list", ""))
    }

    fn get_stored(&self, name: &str) -> Result<Vec<u8>> {
        self.storage.get(name).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => self.missing(name).into(),
            _ => self.failed("read", name)(error),
        })
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        let stored = self.get_stored(name)?;
        let Some(key) = &self.key else { return Ok(stored) };
        key.decrypt(&stored).ok_or_else(|| self.damaged(name, "it fails authentication"))
    }

    fn get_sealed<M: Metadata>(&self, name: &str) -> Result<M> {
        self.unseal(name, &self.get(name)?)
    }

    fn unseal<M: Metadata>(&self, name: &str, bytes: &[u8]) -> Result<M> {
        envelope::open(bytes)
            .map_err(|why| ReadError::in_envelope(&self.path(name), 0, "the header", why).into())
    }

    /// Returns the stored size, once the object has been read back. It can be tried again.
    fn put(&self, name: &str, bytes: &[u8]) -> Result<u64> {
        let stored = self.put_unchecked(name, bytes)?;
        match self.storage.get(name).map_err(self.failed("read back", name))? == *stored {
            true => Ok(stored.len() as u64),
            false => {
                self.remove(name)?;
                Err(self.failed("read back", name)(io::Error::other("it is not what was written")))
            }
        }
    }

    fn put_unchecked<'a>(&self, name: &str, bytes: &'a [u8]) -> Result<std::borrow::Cow<'a, [u8]>> {
        let stored: std::borrow::Cow<_> =
            self.key.as_ref().map_or(bytes.into(), |key| key.encrypt(bytes).into());
        self.storage.put(name, &stored, true).map_err(self.failed("write", name))?;
        Ok(stored)
    }

    pub fn remove_all(&self, names: &[&str]) -> Result<()> {
        let batches = names.chunks(parallel::BATCH_OBJECTS);
        batches.flat_map(|batch| parallel::in_parallel(batch, |name| self.remove(name))).collect()
    }

    fn remove(&self, name: &str) -> Result<()> {
        match self.storage.remove(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(self.failed("remove", name)),
        }
    }

    pub fn missing(&self, name: &str) -> ReadError {
        ReadError::Missing { path: self.path(name) }
    }

    fn damaged(&self, name: &str, problem: impl std::fmt::Display) -> RepositoryError {
        ReadError::damaged(&self.path(name), 0, problem).into()
    }

    fn failed(
        &self,
        action: &'static str,
        name: &str,
    ) -> impl FnOnce(io::Error) -> RepositoryError {
        move |source| RepositoryError::Storage { action, path: self.path(name), source }
    }

    fn refusal(&self, problem: impl std::fmt::Display) -> RepositoryError {
        RepositoryError::Refused(format!("{self} {problem}."))
    }
}

fn is_manifest(name: &str) -> bool {
    sequence_of(name).is_some() && name.ends_with(base::SUFFIX)
}

impl std::fmt::Display for Repository {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.root.display().fmt(out)
    }
}
