//! An AOF as a source: a lone file, or the files that a manifest names, replayed as the server would.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::location::metered;
use super::new_file::parent_of;
use super::source::read_keyspace;
use super::{Item, Location, Progress, Sink, TransferError, counted, now_ms, rdb, replay_config};
use crate::disk::ReadError;
use crate::interop::{Dialect, Manifest, RdbWriter, WriteError};
use crate::keyspace::Keyspace;
use crate::store::{LoadError, Loader, Skipped, Unloadable};

pub struct Replayed {
    keyspace: Box<Keyspace>,
    foreign: Vec<Skipped>,
    /// An unfinished write at the very end, which servers leave out.
    pub torn_tail: Option<ReadError>,
    pub ignored_commands: u64,
}

type Inputs<'a> = Vec<(PathBuf, Box<dyn Read + 'a>)>;

pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "manifest")
}

/// Without the draft that a rewrite may have left.
pub fn manifests_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let is_draft = |path: &Path| {
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"temp-"))
    };
    paths.retain(|path| is_manifest(path) && !is_draft(path));
    Ok(paths)
}

pub fn replay(location: &Location, progress: &Progress) -> Result<Replayed, TransferError> {
    let open = |path: PathBuf| open(location, &path, progress).map(|input| (path, input));
    load(files_of(location)?.into_iter().map(open).collect::<Result<_, _>>()?)
}

impl Replayed {
    pub fn read(&mut self, sink: &mut dyn Sink) -> Result<(), TransferError> {
        for Skipped { db, key, reason } in &self.foreign {
            sink.put(Item::Foreign { db: *db, name: key, reason: &reason.to_string() })?;
        }
        read_keyspace(&mut self.keyspace, sink)
    }
}

/// Keeps the commands before the first damage. A damaged RDB base keeps the keys that can be read,
/// and the files after it are replayed on those.
pub fn salvage(
    location: &Location,
    progress: &Progress,
    sink: &mut dyn Sink,
    losses: &mut Vec<String>,
) -> Result<(), TransferError> {
    let paths = match files_of(location) {
        Err(TransferError::Unreadable(damage)) => {
            losses.push(format!(
                "Certainty about which files count: they were chosen by their names ({damage})."
            ));
            guess_files(&location.path)
                .map_err(TransferError::io("list the folder of", &location.path))?
        }
        paths => paths?,
    };
    let mut files: Vec<_> = paths.into_iter().map(|path| (path, u64::MAX)).collect();
    let mut base = None;
    if let Some((path, _)) = files.first() {
        base = salvage_base(location, path, progress, sink, losses)?;
    }
    // Each failure shortens the input, and the next try starts over.
    let mut replayed = loop {
        let inputs = files.iter().enumerate().map(|(index, (path, len))| {
            let input = match base.as_ref().filter(|_| index == 0) {
                Some(mut base) => base
                    .rewind()
                    .map(|()| Box::new(base) as _)
                    .map_err(TransferError::io("read", path))?,
                None => open(location, path, progress)?,
            };
            Ok((path.clone(), Box::new(input.take(*len)) as _))
        });
        let damage = match inputs.collect::<Result<_, _>>().and_then(load) {
            Ok(replayed) => break replayed,
            Err(TransferError::Unreadable(damage)) => damage,
            Err(error) => return Err(error),
        };
        let (path, at) = match &damage {
            ReadError::Damaged { path, at, .. } => (path, *at),
            ReadError::Missing { path } => (path, 0),
            _ => return Err(damage.into()),
        };
        let index = files.iter().position(|file| file.0 == *path && at < file.1);
        let Some(index) = index else { return Err(damage.into()) };
        let len_of = |path: &Path| path.metadata().map_or(0, |file| file.len());
        let bytes =
            files[index..].iter().map(|file| len_of(&file.0)).sum::<u64>().saturating_sub(at);
        losses.push(format!(
            "All commands from the damage on, which take {} ({damage}).",
            counted(bytes, "byte")
        ));
        files[index].1 = at;
        files.truncate(index + usize::from(at > 0));
    };
    losses.extend(replayed.torn_tail.iter().map(|tail| format!("The end of the file ({tail}).")));
    replayed.read(sink)
}

/// If the file begins with a damaged RDB, makes a sound one of what that has left.
fn salvage_base(
    location: &Location,
    path: &Path,
    progress: &Progress,
    sink: &mut dyn Sink,
    losses: &mut Vec<String>,
) -> Result<Option<File>, TransferError> {
    let Ok(input) = open(location, path, progress) else { return Ok(None) };
    if !rdb::begins_damaged(input) {
        return Ok(None);
    }
    let failed = |error| TransferError::io("make a temporary copy of", path)(error);
    let mut copy = tempfile::tempfile()
        .and_then(|file| RdbWriter::new(file, Dialect::Redis8))
        .map_err(failed)?;
    let mut keep = |item: Item| {
        let written = match item {
            Item::Key(key) => copy.key(key.db, key.name, key.deadline_ms, key.value),
            Item::Library(code) => copy.function(code),
            Item::Foreign { .. } => return sink.put(item),
        };
        written.map_err(|error| match error {
            WriteError::Io(error) => failed(error),
            WriteError::Unfit(unfit) => item.uncarried(unfit),
        })
    };
    rdb::salvage(open(location, path, progress)?, path, &mut keep, losses)?;
    if !location.is_manifest() || path.extension().is_none_or(|extension| extension != "rdb") {
        losses.push(format!("Any commands that follow the RDB in {}.", path.display()));
    }
    copy.finish().map(Some).map_err(failed)
}

fn files_of(location: &Location) -> Result<Vec<PathBuf>, TransferError> {
    let path = &location.path;
    if !location.is_manifest() {
        return Ok(vec![path.clone()]);
    }
    let text = fs::read(path).map_err(TransferError::io("read", path))?;
    let manifest = Manifest::parse(&text).map_err(|error| {
        let lines_before = text.split_inclusive(|&byte| byte == b'\n').take(error.line - 1);
        ReadError::damaged(path, lines_before.map(<[u8]>::len).sum(), error)
    })?;
    Ok(manifest.files().map(|name| parent_of(path).join(name)).collect())
}

/// The newest `NAME.N.base.*` and every `NAME.N.incr.aof` beside `NAME.manifest`.
fn guess_files(manifest: &Path) -> io::Result<Vec<PathBuf>> {
    let stem = format!("{}.", manifest.file_stem().unwrap_or_default().display());
    let (mut base, mut incremental) = (None, BTreeSet::new());
    for entry in fs::read_dir(parent_of(manifest))? {
        let path = entry?.path();
        let name =
            path.file_name().and_then(|name| name.to_str()?.strip_prefix(&stem)?.split_once('.'));
        match name.map(|(number, kind)| (number.parse::<u64>(), kind)) {
            Some((Ok(number), "base.rdb" | "base.aof")) => base = base.max(Some((number, path))),
            Some((Ok(number), "incr.aof")) => drop(incremental.insert((number, path))),
            _ => {}
        }
    }
    Ok(base.into_iter().chain(incremental).map(|(_, path)| path).collect())
}

fn open<'a>(
    location: &'a Location,
    path: &Path,
    progress: &'a Progress,
) -> Result<Box<dyn Read + 'a>, TransferError> {
    if !location.is_manifest() {
        return location.reader(progress);
    }
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    match opened {
        Ok((len, file)) => Ok(metered(file, len, progress)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(ReadError::Missing { path: path.into() }.into())
        }
        Err(error) => Err(TransferError::io("open", path)(error)),
    }
}

fn load(inputs: Inputs) -> Result<Replayed, TransferError> {
    let (config, last) =
        (replay_config(), inputs.last().map(|input| input.0.clone()).unwrap_or_default());
    let mut loader = Loader { skipped: Some(Vec::new()), ..Loader::new(&config) };
    let keyspace = loader.load_aof(inputs, now_ms()).map_err(|error| match error {
        LoadError::Disk(error) => error.into(),
        LoadError::File { path, problem } => match problem {
            Unloadable::Read(error) => rdb::located(&path, error),
            Unloadable::Command { offset, error } => ReadError::damaged(
                &path,
                offset as usize,
                format_args!("a write cannot be replayed: {error}"),
            )
            .into(),
            Unloadable::Torn(at) => {
                ReadError::damaged(&path, at as usize, "it breaks off, and other files follow")
                    .into()
            }
            problem => ReadError::damaged(&path, 0, problem).into(),
        },
    })?;
    let torn_tail = loader.torn_tail.map(|tail| {
        let problem = format!(
            "the last {} make no whole write, and servers leave them out",
            counted(tail.bytes, "byte")
        );
        ReadError::damaged(&last, tail.offset as usize, problem)
    });
    let (keyspace, foreign) = (Box::new(keyspace), loader.skipped.unwrap_or_default());
    Ok(Replayed { keyspace, foreign, torn_tail, ignored_commands: loader.ignored_commands })
}
