//! Where a source is, and what it is.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::folder::{self, LaterWrites};
use super::new_file::parent_of;
use super::repeats::once_each;
use super::source::{Data, Source, read_keyspace};
use super::{
    Format, MAX_DATABASES, PIPE, Progress, Server, ServerUrl, Sink, TransferError, aof, jsonl, rdb,
};
use crate::config::Family;
use crate::disk::{Disk, Mapped, ReadError};
use crate::keyspace::Keyspace;
use crate::snapshot::Snapshot;

/// Enough to tell the formats apart.
const START_BYTES: u64 = 8;

pub struct Location {
    /// As messages name it.
    pub(super) path: PathBuf,
    pub format: Format,
    place: Place,
}

type Past = (Data, Family, Vec<String>);

enum Place {
    /// Kept open, so that every pass reads the same file even if a server replaces it.
    File(File),
    /// Can be read once.
    Pipe(Mutex<Option<Box<dyn Read + Send>>>),
    /// The manifest of an AOF in several files.
    Manifest,
    Folder(Disk),
    /// A past moment of a folder or a repository, with its notes. Can be opened once.
    Past(Mutex<Option<Box<Past>>>),
    Server(Server),
}

impl Location {
    /// `format` overrides what a file looks like.
    pub fn find(path: &Path, format: Option<Format>) -> Result<Self, TransferError> {
        if path == Path::new(PIPE) {
            let name = Path::new("standard input");
            let input = io::stdin()
                .as_fd()
                .try_clone_to_owned()
                .map_err(TransferError::io("read", name))?;
            Self::of_file(name, input.into(), format)
        } else if Server::is_named_by(path) {
            let url = ServerUrl::parse(&path.to_string_lossy()).map_err(TransferError::Refused)?;
            Server::discover(url).map(Self::of_server)
        } else if path.is_dir() {
            Self::of_folder(path)
        } else if aof::is_manifest(path) {
            Ok(Self { path: path.into(), format: Format::Aof, place: Place::Manifest })
        } else {
            Self::of_file(path, File::open(path).map_err(TransferError::io("open", path))?, format)
        }
    }

    pub fn of_server(server: Server) -> Self {
        Self {
            path: server.to_string().into(),
            format: Format::Server,
            place: Place::Server(server),
        }
    }

    pub fn server(&self) -> Option<&Server> {
        if let Place::Server(server) = &self.place { Some(server) } else { None }
    }

    /// The time that its keys expire by.
    pub fn now_ms(&self) -> u64 {
        self.server().map_or_else(super::now_ms, Server::now_ms)
    }

    /// A past moment of the folder or repository `name`.
    pub fn of_snapshot(name: &str, snapshot: Snapshot, notes: Vec<String>) -> Self {
        Self::of_past(name, (Data::Snapshot(snapshot), Family::Redis, notes))
    }

    pub fn of_keyspace(name: &str, keyspace: Keyspace, family: Family, notes: Vec<String>) -> Self {
        Self::of_past(name, (Data::Loaded(Box::new(keyspace)), family, notes))
    }

    fn of_past(name: &str, past: Past) -> Self {
        let place = Place::Past(Mutex::new(Some(Box::new(past))));
        Self { path: name.into(), format: Format::Folder, place }
    }

    fn of_file(path: &Path, file: File, format: Option<Format>) -> Result<Self, TransferError> {
        let mut start = Vec::new();
        (&file)
            .take(START_BYTES)
            .read_to_end(&mut start)
            .map_err(TransferError::io("read", path))?;
        let format = format.or_else(|| Format::of_file(path, &start)).ok_or_else(|| {
            let problem =
                if start.is_empty() { "is empty" } else { "is no RDB, AOF, JSONL or snapshot" };
            TransferError::Refused(format!(
                "{} {problem}. If it is meant as one, give --from.",
                path.display()
            ))
        })?;
        let place = match file.metadata().is_ok_and(|it| it.is_file()) {
            true => Place::File(file),
            false => Place::Pipe(Mutex::new(Some(Box::new(io::Cursor::new(start).chain(file))))),
        };
        let location = Self { path: path.into(), format, place };
        if format == Format::Snapshot { location.rereadable() } else { Ok(location) }
    }

    /// As for a server, Perdure's own files count once they hold data. Among Redis's there must be no doubt.
    fn of_folder(path: &Path) -> Result<Self, TransferError> {
        let disk = folder::observe(path)?;
        let mut found = aof::manifests_in(path).map_err(TransferError::io("list", path))?;
        if found.is_empty() {
            found.extend(
                ["appendonlydir", "appendonly.aof", "dump.rdb"].map(|name| path.join(name)),
            );
            found.retain(|path| path.exists());
        }
        if !disk.list()?.is_empty() && (found.is_empty() || !folder::is_unused(&disk)) {
            return Ok(Self {
                path: path.into(),
                format: Format::Folder,
                place: Place::Folder(disk),
            });
        }
        let problem = match &found[..] {
            [only] => return Self::find(only, None),
            [] => "holds neither Perdure's nor Redis's data. Name a data folder, or a file in it"
                .into(),
            [one, other, ..] => {
                format!("holds both {} and {}. Name one", one.display(), other.display())
            }
        };
        Err(TransferError::Refused(format!("{} {problem}.", path.display())))
    }

    /// Copies a pipe to a temporary file, so that it can be read more than once.
    pub fn rereadable(self) -> Result<Self, TransferError> {
        let Place::Pipe(pipe) = &self.place else { return Ok(self) };
        let Some(mut pipe) = pipe.lock().take() else { return Ok(self) };
        let copy =
            tempfile::tempfile().and_then(|mut file| io::copy(&mut pipe, &mut file).map(|_| file));
        let copy = copy.map_err(TransferError::io("make a temporary copy of", &self.path))?;
        Ok(Self { place: Place::File(copy), ..self })
    }

    /// Fails if writing `out` would replace the source or put a file among its files.
    pub fn refuse_as_output(&self, out: &Path) -> Result<(), TransferError> {
        match self.place {
            Place::File(_) | Place::Pipe(_) => refuse_if_same(&self.path, out, out),
            Place::Manifest => refuse_output_among(parent_of(&self.path), out),
            Place::Folder(_) | Place::Past(_) => refuse_output_among(&self.path, out),
            Place::Server(_) => Ok(()),
        }
    }

    /// Replays the source's commands, if it has any.
    pub fn open(&self, progress: &Progress) -> Result<Source<'_>, TransferError> {
        let (mut family, mut notes) = (Family::Redis, Vec::new());
        let data = match (&self.place, self.format) {
            (Place::Past(past), _) => {
                let data;
                (data, family, notes) = *past.lock().take().expect("a past moment is opened once");
                data
            }
            (Place::Server(_), _) => Data::Served(Box::default()),
            (Place::Folder(disk), _) => folder::open(disk.clone(), progress, &mut notes)?,
            (_, Format::Snapshot) => Data::Snapshot(self.snapshot(Snapshot::open)?),
            (_, Format::Aof) => Data::Replayed(aof::replay(self, progress)?),
            (_, Format::Jsonl) => Data::Jsonl,
            _ => Data::Rdb,
        };
        Ok(Source::new(self, data, family, notes))
    }

    /// The faults that reading the data would not come across.
    pub fn survey(&self, progress: &Progress) -> Result<Vec<ReadError>, TransferError> {
        Ok(match &self.place {
            Place::Folder(disk) => folder::survey(disk, progress)?,
            Place::Server(server) => {
                return Err(TransferError::Refused(format!(
                    "{server} is a server, and only files can be checked. Name its data folder."
                )));
            }
            _ if self.format == Format::Snapshot => self
                .snapshot(Snapshot::open)
                .and_then(|it| it.verify(&progress.loaded_bytes))
                .err()
                .into_iter()
                .collect(),
            _ => Vec::new(),
        })
    }

    /// Hands `sink` what damage has left, and tells what is lost.
    pub fn salvage(
        &self,
        later_writes: LaterWrites,
        progress: &Progress,
        sink: &mut dyn Sink,
    ) -> Result<Vec<String>, TransferError> {
        let mut losses = Vec::new();
        match (&self.place, self.format) {
            (Place::Folder(disk), _) => match self.open(progress) {
                Ok(mut source) => source.read(progress, sink)?,
                Err(TransferError::Unreadable(_)) => {
                    read_keyspace(
                        &mut folder::salvage(disk, later_writes, progress, &mut losses)?,
                        sink,
                    )?;
                }
                Err(error) => return Err(error),
            },
            (_, Format::Snapshot) => {
                read_keyspace(
                    &mut folder::salvage_snapshot(
                        &self.snapshot(Snapshot::open_by_footer)?,
                        progress,
                        &mut losses,
                    ),
                    sink,
                )?;
            }
            (_, Format::Aof) => aof::salvage(self, progress, sink, &mut losses)?,
            (_, Format::Jsonl) => once_each(sink, &mut losses, |sink, losses| {
                jsonl::read(self.reader(progress)?, &self.path, sink, Some(losses))
            })?,
            _ => rdb::salvage(self.reader(progress)?, &self.path, sink, &mut losses)?,
        }
        Ok(losses)
    }

    pub(super) fn is_manifest(&self) -> bool {
        matches!(self.place, Place::Manifest)
    }

    /// A file's bytes from the start.
    pub(super) fn reader<'a>(
        &'a self,
        progress: &'a Progress,
    ) -> Result<Box<dyn Read + 'a>, TransferError> {
        let input = match &self.place {
            Place::File(file) => {
                { file }.rewind().and_then(|()| Ok(metered(file, file.metadata()?.len(), progress)))
            }
            Place::Pipe(pipe) => pipe
                .lock()
                .take()
                .map(|it| metered(it, 0, progress))
                .ok_or(io::ErrorKind::NotSeekable.into()),
            Place::Manifest | Place::Folder(_) | Place::Past(_) | Place::Server(_) => {
                Err(io::ErrorKind::IsADirectory.into())
            }
        };
        input.map_err(TransferError::io("read", &self.path))
    }

    fn snapshot(
        &self,
        open: fn(Mapped) -> Result<Snapshot, ReadError>,
    ) -> Result<Snapshot, ReadError> {
        let Place::File(file) = &self.place else { unreachable!("a snapshot is made rereadable") };
        let snapshot = open(Mapped::of(file, &self.path)?)?;
        if snapshot.databases() > MAX_DATABASES {
            return Err(ReadError::damaged(&self.path, 0, "a database's number is impossible"));
        }
        Ok(snapshot)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.path.display().fmt(out)
    }
}

/// Fails if `out` would be one of the files of a source's `folder`.
pub fn refuse_output_among(folder: &Path, out: &Path) -> Result<(), TransferError> {
    refuse_if_same(folder, parent_of(out), out)
}

fn refuse_if_same(own: &Path, other: &Path, out: &Path) -> Result<(), TransferError> {
    let is_same =
        own.canonicalize().is_ok_and(|own| other.canonicalize().is_ok_and(|it| it == own));
    if is_same && out != Path::new(PIPE) {
        return Err(TransferError::Refused(format!(
            "writing {} would change the source. Name a place outside it.",
            out.display()
        )));
    }
    Ok(())
}

/// Counts what is read of `len` bytes as progress.
pub(super) fn metered<'a>(
    input: impl Read + 'a,
    len: u64,
    progress: &'a Progress,
) -> Box<dyn Read + 'a> {
    progress.total_bytes.fetch_add(len, Relaxed);
    Box::new(Metered(input, progress))
}

struct Metered<'a, R>(R, &'a Progress);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&len| _ = self.1.loaded_bytes.fetch_add(len as u64, Relaxed))
    }
}
