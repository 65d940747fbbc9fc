//! A base: a source's snapshot as it was sent, cut into parts, and the manifest that completes it.

use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bincode::{Decode, Encode};
use parking_lot::Mutex;

use super::{Repository, RepositoryError, Result, VERSION};
use crate::config::{Config, Family};
use crate::disk::envelope::{self, Metadata, checksum};
use crate::disk::{Mapped, ReadError};
use crate::interop::RdbReader;
use crate::keyspace::Keyspace;
use crate::log::{Position, StreamPlace};
use crate::snapshot::{Snapshot, Summary};
use crate::store::{Loader, Unloadable};

pub const SUFFIX: &str = ".base";
const PART_BYTES: usize = if cfg!(test) { 100 } else { 8 << 20 };
/// How many parts are on their way at once.
const TRANSFERS: usize = 3;

#[derive(Clone, Debug, Encode, Decode)]
pub struct Base {
    /// Of the manifest.
    pub name: String,
    /// The moment that it shows.
    pub time_ms: u64,
    pub place: StreamPlace,
    pub format: BaseFormat,
    /// The server's address.
    pub source: String,
    /// The newest base and the newest object that the writer knew of, so that their loss shows.
    pub previous: Vec<String>,
    pub gap: Option<Gap>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum BaseFormat {
    /// From a Perdure, whose log has the times at which it ran each write.
    Snapshot,
    /// From a Redis or Valkey, whose log has the times of receipt.
    Rdb,
}

/// The source no longer had the log from `after` to the base that records this.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Gap {
    pub after: Position,
    /// The last moment that is covered before it.
    pub from_ms: u64,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Part {
    pub bytes: u64,
    checksum: u64,
}

impl Metadata for Base {
    const MAGIC: [u8; 8] = *b"PERDBASE";
    const VERSION: u32 = VERSION;
}

impl Base {
    /// The manifest's name, for one from a `Namer`.
    pub fn name_for(stem: &str) -> String {
        format!("{stem}{SUFFIX}")
    }

    pub fn position(&self) -> Position {
        Position { history: self.place.lineage.id, repl_offset: self.place.repl_offset }
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().fold(0, |sum, part| sum.saturating_add(part.bytes))
    }

    pub fn part_names(&self) -> impl Iterator<Item = String> {
        (0..self.parts.len()).map(|index| part_name(&self.name, index))
    }
}

fn part_name(base: &str, index: usize) -> String {
    format!("{base}.{index:06}")
}

impl Repository {
    pub(super) fn read_manifest(&self, name: &str) -> Result<Base> {
        let base: Base = self.get_sealed(name)?;
        if base.name != name {
            return Err(self.damaged(name, "it is another base's manifest"));
        }
        Ok(base)
    }

    pub fn read_part(&self, base: &str, parts: &[Part], index: usize) -> Result<Vec<u8>> {
        let name = part_name(base, index);
        let bytes = self.get(&name)?;
        if (bytes.len() as u64, checksum(&[&bytes])) != (parts[index].bytes, parts[index].checksum)
        {
            return Err(self.damaged(&name, "it fails its checksum"));
        }
        Ok(bytes)
    }

    /// Writes the snapshot or RDB as the source sent it. Only verified bytes reach `out`.
    pub fn copy_base(&self, base: &Base, out: &mut impl Write, progress: &AtomicU64) -> Result<()> {
        std::thread::scope(|scope| {
            let mut fetches = (0..base.parts.len())
                .map(|index| scope.spawn(move || self.read_part(&base.name, &base.parts, index)));
            let mut running: std::collections::VecDeque<_> =
                fetches.by_ref().take(TRANSFERS).collect();
            while let Some(fetch) = running.pop_front() {
                let bytes = fetch.join().expect("it does not panic")?;
                running.extend(fetches.next());
                out.write_all(&bytes).map_err(self.failed("make a copy of", &base.name))?;
                progress.fetch_add(bytes.len() as u64, Relaxed);
            }
            Ok(())
        })
    }

    /// The base as a temporary file, ready to be read from its start.
    pub fn fetch_base(&self, base: &Base, progress: &AtomicU64) -> Result<std::fs::File> {
        let failed = || self.failed("make a temporary copy of", &base.name);
        let mut file = tempfile::tempfile().map_err(failed())?;
        self.copy_base(base, &mut file, progress)?;
        io::Seek::rewind(&mut file).map_err(failed())?;
        Ok(file)
    }

    /// For a base in `BaseFormat::Snapshot`.
    pub fn open_snapshot(&self, base: &Base, progress: &AtomicU64) -> Result<Snapshot> {
        let file = Mapped::of(&self.fetch_base(base, progress)?, &self.path(&base.name));
        Ok(Snapshot::open(file.map_err(ReadError::from)?)?)
    }

    /// For a base in either format. No key is expired. A Perdure counts as of Redis's family.
    pub fn load_base(
        &self,
        base: &Base,
        config: &Config,
        progress: &AtomicU64,
    ) -> Result<(Keyspace, Family)> {
        let unloadable = |problem: Unloadable| {
            RepositoryError::Refused(format!("{}: {problem}", self.path(&base.name).display()))
        };
        if base.format == BaseFormat::Rdb {
            let reader = RdbReader::new(self.fetch_base(base, progress)?, &config.encodings);
            let mut reader = reader.map_err(|error| unloadable(error.into()))?;
            let keyspace = Loader::new(config).load_rdb(&mut reader, 0).map_err(unloadable)?;
            return Ok((keyspace, reader.version().family));
        }
        let snapshot = self.open_snapshot(base, progress)?;
        if snapshot.databases() > config.databases {
            return Err(unloadable(Unloadable::Database(snapshot.databases() - 1)));
        }
        Ok((snapshot.load(config.databases, &AtomicU64::default())?, Family::Redis))
    }

    /// Stores and reads back all that `fill` writes. It counts only after `complete_base`.
    pub fn write_parts<T, E: From<RepositoryError>>(
        &self,
        base: &str,
        fill: impl FnOnce(&mut dyn Write) -> Result<T, E>,
    ) -> Result<(Vec<Part>, T), E> {
        let (sender, receiver) = std::sync::mpsc::sync_channel::<(usize, Vec<u8>)>(0);
        // The first worker to fail takes the receiver away, which stops the others and `fill`.
        let receiver = Mutex::new(Some(receiver));
        let work = || {
            let mut parts = Vec::new();
            loop {
                let next = receiver.lock().as_ref().and_then(|it| it.recv().ok());
                let Some((index, bytes)) = next else { return Ok(parts) };
                self.put(&part_name(base, index), &bytes)
                    .inspect_err(|_| *receiver.lock() = None)?;
                parts.push((
                    index,
                    Part { bytes: bytes.len() as u64, checksum: checksum(&[&bytes]) },
                ));
            }
        };
        std::thread::scope(|scope| {
            let workers = [(); TRANSFERS].map(|()| scope.spawn(work));
            let mut cutter = Cutter { sender, part: Vec::new(), index: 0 };
            let filled = fill(&mut cutter);
            if filled.is_ok() && !cutter.part.is_empty() {
                // A failure is some worker's, who tells it.
                let _ = cutter.cut();
            }
            drop(cutter);
            let written: Result<Vec<_>> =
                workers.into_iter().map(|it| it.join().expect("it does not panic")).collect();
            let mut parts = written?.concat();
            parts.sort_by_key(|(index, _)| *index);
            Ok((parts.into_iter().map(|(_, part)| part).collect(), filled?))
        })
    }

    /// What a snapshot in these parts says of itself. Only its end is read.
    pub fn summary_in(&self, base: &str, parts: &[Part]) -> Result<Summary> {
        let (mut start, mut tail) = (parts.iter().map(|part| part.bytes).sum::<u64>(), Vec::new());
        for index in (0..parts.len()).rev().take(Summary::MAX_FOOTER_BYTES / PART_BYTES + 2) {
            tail.splice(..0, self.read_part(base, parts, index)?);
            start -= parts[index].bytes;
            if let Some(summary) = Summary::in_tail(&tail, start) {
                return summary.map_err(|why| {
                    ReadError::in_envelope(&self.path(base), start as usize, "the footer", why)
                        .into()
                });
            }
        }
        Err(self.damaged(base, "the snapshot has no footer"))
    }

    pub fn complete_base(&self, base: &Base) -> Result<()> {
        self.put(&base.name, &envelope::seal(base)).map(drop)
    }
}

/// Hands out each part as it fills.
struct Cutter {
    sender: std::sync::mpsc::SyncSender<(usize, Vec<u8>)>,
    part: Vec<u8>,
    index: usize,
}

impl Cutter {
    fn cut(&mut self) -> io::Result<()> {
        self.index += 1;
        let sent = self.sender.send((self.index - 1, std::mem::take(&mut self.part)));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Cutter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = PART_BYTES - self.part.len();
        self.part.reserve_exact(room);
        let taken = room.min(bytes.len());
        self.part.extend_from_slice(&bytes[..taken]);
        if taken == room {
            self.cut()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
