//! A new file or folder, as a sink.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::new_folder::NewFolder;
use super::{
    Format, Item, NewFile, PIPE, RepeatFinder, Repeats, Sink, TransferError, counted, jsonl,
};
use crate::interop::{CommandWriter, Dialect, RdbWriter, Unfit, WriteError};
use crate::resp::encode;
use crate::value::Kind;

/// Nothing appears at its path before `finish`.
pub struct Output {
    path: PathBuf,
    pub format: Format,
    pub dialect: Option<Dialect>,
    writer: Writer,
    /// The bookkeeping that the dialect has no place for, and how many keys lost each kind.
    dropped: Vec<(Unfit, u64)>,
    repeats: Option<RepeatFinder>,
}

enum Writer {
    Rdb(Box<RdbWriter<NewFile>>),
    Aof(AofWriter),
    Jsonl(NewFile),
    Folder(Box<NewFolder>),
}

impl Output {
    /// `create` checks this too. It is for failing before a long read.
    pub fn refuse_to_overwrite(
        path: &Path,
        format: Format,
        may_replace: bool,
    ) -> Result<(), TransferError> {
        let problem = match (format, path == Path::new(PIPE)) {
            (Format::Folder, true) => "cannot take a folder",
            (Format::Rdb, true) if io::stdout().is_terminal() => {
                "is a terminal, and an RDB is not text"
            }
            (Format::Folder, false) if !NewFolder::is_free(path) => {
                "is not a new or empty folder. Name another, or move this one away first"
            }
            (Format::Folder, _) | (_, true) => return Ok(()),
            _ if may_replace || !path.exists() => return Ok(()),
            _ => "exists. Give --replace to overwrite it",
        };
        Err(TransferError::Refused(format!("{} {problem}.", name_of(path))))
    }

    /// An RDB and an AOF need a dialect, and nothing else has one.
    pub fn create(
        path: &Path,
        format: Format,
        dialect: Option<Dialect>,
        may_replace: bool,
    ) -> Result<Self, TransferError> {
        Self::refuse_to_overwrite(path, format, may_replace)?;
        let file = || NewFile::create(path, may_replace);
        let writer = match (format, dialect) {
            (Format::Rdb, Some(dialect)) => Writer::Rdb(Box::new(
                RdbWriter::new(file()?, dialect).map_err(TransferError::io("write", path))?,
            )),
            (Format::Aof, Some(dialect)) => {
                let commands = CommandWriter::new(dialect);
                Writer::Aof(AofWriter {
                    file: file()?,
                    dialect,
                    commands,
                    db: None,
                    buffer: Vec::new(),
                })
            }
            (Format::Jsonl, None) => Writer::Jsonl(file()?),
            (Format::Folder, None) => Writer::Folder(Box::new(NewFolder::create(path)?)),
            _ => unreachable!("the caller chooses a format that can be written"),
        };
        Ok(Self { path: path.into(), format, dialect, writer, dropped: Vec::new(), repeats: None })
    }

    /// Makes `finish` fail if a source of this format has put a key into an RDB twice. No server
    /// would load that. A folder finds repeats by itself, and in an AOF the last one counts.
    pub fn fed_from(mut self, source: Format) -> Self {
        let is_at_risk = self.format == Format::Rdb && source.may_repeat_keys();
        self.repeats = is_at_risk.then(RepeatFinder::start);
        self
    }

    /// Publishes the output, and returns what its user should know.
    pub fn finish(self) -> Result<Vec<String>, TransferError> {
        if let Some(finder) = self.repeats
            && let Some(Repeats { count, example }) = finder.finish()?
        {
            return Err(TransferError::Refused(format!(
                "the source repeats {}, such as {example}, and no server loads such an RDB. \
                 Remove the repeats, or keep each first value with `perdure check --repair`.",
                counted(count, "name")
            )));
        }
        match self.writer {
            Writer::Rdb(rdb) => {
                rdb.finish().map_err(TransferError::io("write", &self.path))?.publish()?
            }
            Writer::Aof(AofWriter { file, .. }) | Writer::Jsonl(file) => file.publish()?,
            Writer::Folder(folder) => folder.publish()?,
        }
        let note = |(unfit, keys)| format!("{unfit}, so {} went without.", counted(keys, "key"));
        Ok(self.dropped.into_iter().map(note).collect())
    }
}

impl Sink for Output {
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        let written = match (&mut self.writer, item) {
            (_, Item::Foreign { reason, .. }) => return Err(item.uncarried(reason)),
            (Writer::Folder(folder), Item::Key(key)) => return folder.add_key(key),
            (Writer::Folder(folder), Item::Library(code)) => return folder.add_library(code),
            (Writer::Rdb(rdb), Item::Key(key)) => {
                rdb.key(key.db, key.name, key.deadline_ms, key.value)
            }
            (Writer::Rdb(rdb), Item::Library(code)) => rdb.function(code),
            (Writer::Aof(aof), Item::Key(key)) => aof.key(key),
            (Writer::Aof(aof), Item::Library(code)) => aof.library(code),
            (Writer::Jsonl(file), Item::Key(key)) => {
                jsonl::write_key(file, key).map_err(Into::into)
            }
            (Writer::Jsonl(file), Item::Library(code)) => {
                jsonl::write_library(file, code).map_err(Into::into)
            }
        };
        written.map_err(|error| match error {
            WriteError::Io(error) => TransferError::io("write", &self.path)(error),
            WriteError::Unfit(unfit) => item.uncarried(unfit),
        })?;
        if let Some(finder) = &mut self.repeats {
            finder.note(item);
        }
        if let Some(unfit) = self.dialect.and_then(|dialect| dialect.drops(item.needs())) {
            match self.dropped.iter_mut().find(|(known, _)| *known == unfit) {
                Some((_, keys)) => *keys += 1,
                None => self.dropped.push((unfit, 1)),
            }
        }
        Ok(())
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&name_of(&self.path))
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new(PIPE) { "standard output".into() } else { path.display().to_string() }
}

/// Piped into a server that has data, its commands replace what has the same name.
struct AofWriter {
    file: NewFile,
    dialect: Dialect,
    commands: CommandWriter,
    db: Option<usize>,
    buffer: Vec<u8>,
}

impl AofWriter {
    fn key(&mut self, key: super::Key<'_>) -> Result<(), WriteError> {
        self.dialect.check(Item::Key(key).needs())?;
        if self.db.replace(key.db) != Some(key.db) {
            self.command(&[b"SELECT", itoa::Buffer::new().format(key.db).as_bytes()])?;
        }
        if key.value.kind() != Kind::String {
            self.command(&[b"DEL", key.name])?;
        }
        self.commands
            .write(key.name, key.deadline_ms, key.value, |bytes| self.file.write_all(bytes))
    }

    fn library(&mut self, code: &[u8]) -> Result<(), WriteError> {
        self.dialect.check(Item::Library(code).needs())?;
        Ok(self.command(&[b"FUNCTION", b"LOAD", b"REPLACE", code])?)
    }

    fn command(&mut self, args: &[&[u8]]) -> io::Result<()> {
        self.buffer.clear();
        encode::command(&mut self.buffer, args);
        self.file.write_all(&self.buffer)
    }
}
