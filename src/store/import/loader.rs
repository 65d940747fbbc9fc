//! Turns Redis's files into a keyspace, as Redis would have loaded them.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use super::found::Found;
use crate::config::Config;
use crate::disk::{self, Disk, Mapped};
use crate::engine::ReplayError;
use crate::interop::{Manifest, ManifestError, RdbReader, ReadError, TornTail, Uncarried};
use crate::keyspace::{Keyspace, LibraryError};
use crate::store::recovery::Progress;

pub struct Loader<'a> {
    pub config: &'a Config,
    /// With a list here, a key of a type that Perdure lacks goes on it and is no error.
    pub skipped: Option<Vec<Skipped>>,
    /// What the replay of an AOF has left out, as Redis would.
    pub torn_tail: Option<TornTail>,
    pub ignored_commands: u64,
}

pub struct Skipped {
    pub db: usize,
    pub key: Vec<u8>,
    pub reason: Uncarried,
}

/// What is wrong with one file or stream.
#[derive(Debug, thiserror::Error)]
pub enum Unloadable {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("it has keys in database {0}, so `databases` must be at least {min}", min = .0 + 1)]
    Database(usize),
    #[error("it has the key \"{}\" twice", .0[..200.min(.0.len())].escape_ascii())]
    Duplicate(Vec<u8>),
    #[error("a function library cannot be stored: {0}")]
    Library(#[from] LibraryError),
    #[error("at byte {offset}, {error}")]
    Command { offset: u64, error: ReplayError },
    #[error("it breaks off at byte {0}, and other files follow it")]
    Torn(u64),
    #[error("it begins with an RDB, which only the first file may")]
    LateRdb,
    #[error("it should be an RDB, and does not begin as one")]
    NoRdb,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: Unloadable },
    #[error(transparent)]
    Disk(#[from] disk::ReadError),
}

/// A file of the data folder, read once from start to end.
struct Input<'a> {
    file: Mapped,
    at: usize,
    progress: &'a Progress,
}

impl<'a> Loader<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, skipped: None, torn_tail: None, ignored_commands: 0 }
    }

    /// Loads what Redis would have. Where that is nothing, whatever there is.
    pub(super) fn load_found(
        &mut self,
        disk: &Disk,
        found: &Found,
        now_ms: u64,
        progress: &Progress,
    ) -> Result<Keyspace, LoadError> {
        let aof = found.aof_folder.as_ref().or(found.aof_file.as_ref());
        let rdb = found.rdb.as_ref().filter(|_| !self.config.appendonly || aof.is_none());
        let chosen = rdb.or(aof).expect("something was found");
        tracing::info!("Importing {}", disk.path(&chosen.name).display());
        for other in found.marks().filter(|&other| other != chosen) {
            let appendonly = if self.config.appendonly { "yes" } else { "no" };
            tracing::warn!(
                "{} is not loaded, as in Redis with `appendonly {appendonly}`",
                other.name
            );
        }
        let open = |name: &String| Input::open(disk, name, progress);
        if rdb.is_some() {
            let (path, input) = open(&chosen.name)?;
            let reader = RdbReader::new(input, &self.config.encodings).map_err(Unloadable::Read);
            let loaded = reader.and_then(|mut reader| self.load_rdb(&mut reader, now_ms));
            return loaded.map_err(|problem| LoadError::File { path, problem });
        }
        let names = match &found.aof_folder {
            Some(folder) => self.names_in_manifest(disk, &folder.name)?,
            None => vec![chosen.name.clone()],
        };
        self.load_aof(names.iter().map(open).collect::<Result<_, _>>()?, now_ms)
    }

    fn names_in_manifest(&self, disk: &Disk, folder: &str) -> Result<Vec<String>, LoadError> {
        let stem = self.config.appendfilename.as_str();
        let file = disk.map(&format!("{folder}/{stem}.manifest")).map_err(disk::ReadError::from)?;
        let text = file.read(0, usize::MAX).map_err(disk::ReadError::from)?;
        let manifest = Manifest::parse(text)
            .map_err(|error| LoadError::File { path: file.path.clone(), problem: error.into() })?;
        let present = disk.files_in(folder).map_err(disk::ReadError::from)?;
        let locate = |name: &str| match name == stem && !present.iter().any(|other| other == name) {
            // Redis 7 writes the manifest before it moves an older version's file into the folder.
            true => name.into(),
            false => format!("{folder}/{name}"),
        };
        Ok(manifest.files().map(locate).collect())
    }
}

impl<'a> Input<'a> {
    fn open(
        disk: &Disk,
        name: &str,
        progress: &'a Progress,
    ) -> Result<(PathBuf, Self), disk::ReadError> {
        let file = disk.map(name)?;
        progress.total_bytes.fetch_add(file.len() as u64, Relaxed);
        Ok((file.path.clone(), Self { file, at: 0, progress }))
    }
}

impl Read for Input<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(self.at, out.len()).map_err(|error| error.source)?.read(out)?;
        self.at += count;
        self.progress.loaded_bytes.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
