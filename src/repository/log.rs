//! A log object: a piece of one history's replication stream, with the time of each write.

use std::ops::Range;

use bincode::{Decode, Encode};

use super::parallel::{BATCH_OBJECTS, in_parallel};
use super::{Repository, RepositoryError, Result, VERSION};
use crate::disk::envelope::{self, Metadata, checksum};
use crate::disk::lz4;
use crate::log::HistoryId;

const SUFFIX: &str = ".log";
/// How much of the stream is fetched at once, unless one object has more.
const BATCH_BYTES: u64 = 16 << 20;

/// What a log object's name says, and its size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    pub name: String,
    pub history: HistoryId,
    /// The history from which this one took over, at the start of `offsets`.
    pub parent: Option<HistoryId>,
    /// Replication offsets. They are empty if the object only shows that time has passed.
    pub offsets: Range<u64>,
    /// The earliest time in it.
    pub first_ms: u64,
    /// The latest time in it, or a later one until which the source is known to have been idle.
    pub last_ms: u64,
    pub stored_bytes: u64,
}

/// Whole commands and transactions of one time, as `Replayer::apply` takes them.
pub struct TimedUnits<'a> {
    pub time_ms: u64,
    /// The database selected at the start of `bytes`.
    pub db: u32,
    pub repl_offset: u64,
    pub bytes: &'a [u8],
}

#[derive(Default)]
pub struct LogContents {
    /// The object that this one continues.
    pub previous: String,
    pub start_offset: u64,
    /// The database selected at the end.
    pub end_db: u32,
    stamps: Vec<Stamp>,
    stream: Vec<u8>,
}

#[derive(Clone, Encode, Decode)]
struct Stamp {
    time_ms: u64,
    db: u32,
    bytes: u64,
}

#[derive(Encode, Decode)]
struct Header {
    name: String,
    previous: String,
    end_db: u32,
    stamps: Vec<Stamp>,
    /// Of the LZ4 block that ends the object.
    block_bytes: u64,
    block_checksum: u64,
}

impl Metadata for Header {
    const MAGIC: [u8; 8] = *b"PERDRLOG";
    const VERSION: u32 = VERSION;
}

impl Log {
    /// Describes `contents`, which continue the history `from` as `history`. `stem` is a `Namer`'s.
    pub fn of(
        stem: &str,
        contents: &LogContents,
        from: HistoryId,
        history: HistoryId,
        idle_until_ms: u64,
    ) -> Self {
        let times = || contents.stamps.iter().map(|stamp| stamp.time_ms);
        let last_ms = times().fold(idle_until_ms, u64::max);
        let first_ms = times().min().unwrap_or(last_ms);
        let (start, end) = (contents.start_offset, contents.end_offset());
        let parent = (from != history).then_some(from);
        let branch = parent.map_or(String::new(), |parent| format!("-{parent}"));
        let name = format!("{stem}-{history}-{start}-{end}-{first_ms}-{last_ms}{branch}{SUFFIX}");
        Self { name, history, parent, offsets: start..end, first_ms, last_ms, stored_bytes: 0 }
    }

    pub(super) fn named(name: &str, stored_bytes: u64) -> Option<Self> {
        let fields: Vec<_> = name.strip_suffix(SUFFIX)?.split('-').collect();
        let [_, _, history, start, end, first_ms, last_ms, ref branch @ ..] = fields[..] else {
            return None;
        };
        let parent = match branch {
            [] => None,
            [parent] => Some(HistoryId::parse(parent.as_bytes())?),
            _ => return None,
        };
        let number = |text: &str| text.parse::<i64>().ok()?.try_into().ok();
        let log = Self {
            name: name.into(),
            history: HistoryId::parse(history.as_bytes())?,
            parent,
            offsets: number(start)?..number(end)?,
            first_ms: number(first_ms)?,
            last_ms: number(last_ms)?,
            stored_bytes,
        };
        (log.offsets.start <= log.offsets.end).then_some(log)
    }

    pub fn stream_bytes(&self) -> u64 {
        self.offsets.end - self.offsets.start
    }
}

impl LogContents {
    pub fn starting(previous: String, start_offset: u64, db: u32) -> Self {
        Self { previous, start_offset, end_db: db, ..Self::default() }
    }

    /// Adds bytes that start in `end_db`. A transaction's commands must all have one time.
    pub fn push(&mut self, time_ms: u64, bytes: &[u8]) {
        match self.stamps.last_mut() {
            Some(last) if last.time_ms == time_ms => last.bytes += bytes.len() as u64,
            _ => self.stamps.push(Stamp { time_ms, db: self.end_db, bytes: bytes.len() as u64 }),
        }
        self.stream.extend_from_slice(bytes);
    }

    /// Adds the contents that follow these.
    pub(super) fn append(&mut self, next: Self) {
        self.stamps.extend(next.stamps);
        self.stream.extend(next.stream);
        self.end_db = next.end_db;
    }

    pub fn stream_bytes(&self) -> usize {
        self.stream.len()
    }

    pub fn end_offset(&self) -> u64 {
        self.start_offset.saturating_add(self.stream.len() as u64)
    }

    pub fn iter(&self) -> impl Iterator<Item = TimedUnits<'_>> {
        self.stamps.iter().scan(0, |at, &Stamp { time_ms, db, bytes }| {
            let start = std::mem::replace(at, *at + bytes as usize);
            let repl_offset = self.start_offset + start as u64;
            Some(TimedUnits { time_ms, db, repl_offset, bytes: &self.stream[start..*at] })
        })
    }
}

impl Repository {
    pub fn read_log(&self, log: &Log) -> Result<LogContents> {
        let (bytes, damaged) = (self.get(&log.name)?, |problem| self.damaged(&log.name, problem));
        let Header { name, previous, end_db, stamps, block_bytes, block_checksum } =
            self.unseal(&log.name, &bytes)?;
        if name != log.name {
            return Err(damaged("it holds another part of the log than its name says"));
        }
        let block = &bytes[bytes.len().saturating_sub(block_bytes as usize)..];
        if checksum(&[block]) != block_checksum {
            return Err(damaged("it fails its checksum"));
        }
        let len = log.stream_bytes();
        let stamped = stamps.iter().try_fold(0u64, |sum, stamp| sum.checked_add(stamp.bytes));
        let stream = lz4::expand(block, len as usize)
            .filter(|_| stamped == Some(len))
            .ok_or_else(|| damaged("its lengths disagree"))?;
        Ok(LogContents { previous, start_offset: log.offsets.start, end_db, stamps, stream })
    }

    /// Reads the first of `logs`, and with it as many more as fit in a batch.
    pub fn read_batch(&self, logs: &[Log]) -> Vec<Result<LogContents>> {
        let mut bytes = 0u64;
        let fitting = logs.iter().take(BATCH_OBJECTS).take_while(|log| {
            bytes = bytes.saturating_add(log.stream_bytes());
            bytes <= BATCH_BYTES
        });
        in_parallel(&logs[..fitting.count().max(1).min(logs.len())], |log| self.read_log(log))
    }

    /// Reads all of `logs` in order, a batch at a time.
    pub fn read_logs<'a>(
        &'a self,
        logs: &'a [Log],
    ) -> impl Iterator<Item = (&'a Log, Result<LogContents>)> {
        let mut unread = logs;
        let batches = std::iter::from_fn(move || {
            let batch = self.read_batch(unread);
            unread = &unread[batch.len()..];
            (!batch.is_empty()).then_some(batch)
        });
        logs.iter().zip(batches.flatten())
    }

    /// Names what is missing where a `Chain` is broken before `log`.
    pub fn missing_before(&self, log: &Log) -> RepositoryError {
        self.read_log(log).map_or_else(|error| error, |it| self.missing(&it.previous).into())
    }

    /// Returns the stored size, once it has been read back. It can be tried again.
    pub fn write_log(&self, name: &str, contents: &LogContents) -> Result<u64> {
        let block = lz4_flex::block::compress(&contents.stream);
        let header = Header {
            name: name.into(),
            previous: contents.previous.clone(),
            end_db: contents.end_db,
            stamps: contents.stamps.clone(),
            block_bytes: block.len() as u64,
            block_checksum: checksum(&[&block]),
        };
        let object = [envelope::seal(&header), block].concat();
        self.put(name, &object)
    }
}
