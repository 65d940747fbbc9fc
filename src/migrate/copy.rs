//! The first copy: every key of a snapshot, a file or a scan.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use super::record::{Place, UNLINK_SETS};
use super::status::{Meter, Phase};
use super::stream::{Feed, News, Piece};
use super::target::Target;
use crate::disk::Mapped;
use crate::log::Position;
use crate::snapshot::Snapshot;
use crate::transfer::{Counts, Item, Location, Progress, Sink, TransferError, read_sent_rdb};

const WAIT: Duration = Duration::from_millis(50);

pub struct Copier<'a, 'b> {
    target: &'a mut Target<'b>,
    meter: &'a Meter<'a>,
    expected_keys: Option<u64>,
    read_keys: u64,
    /// Those that pass the filters, and were left out for their deadlines.
    pub expired_keys: u64,
    counts: Counts,
    libraries: Vec<Vec<u8>>,
    expired_before_ms: u64,
    /// When the first key was written.
    start: Option<Instant>,
}

/// The bytes of an RDB, as a feed hands them on.
struct Arriving<'a> {
    feed: &'a Feed,
    meter: &'a Meter<'a>,
    piece: io::Cursor<Vec<u8>>,
    /// Set at the end of the bytes.
    outcome: Option<Result<(), TransferError>>,
}

/// Waits for what a feed has next.
pub fn next_piece(feed: &Feed, meter: &Meter, phase: Phase) -> Result<Piece<News>, TransferError> {
    loop {
        if let Some(piece) = feed.pop()? {
            return Ok(piece);
        }
        meter.tick(phase)?;
        std::thread::park_timeout(WAIT);
    }
}

impl<'a, 'b> Copier<'a, 'b> {
    /// Deletes the job's own keys first: the source may no longer have them.
    pub fn begin(
        target: &'a mut Target<'b>,
        meter: &'a Meter<'a>,
        expected_keys: Option<u64>,
        source_now_ms: u64,
    ) -> Result<Self, TransferError> {
        target.record.evicted_keys = target.count_evicted_keys()?;
        target.record.places.clear();
        target.server.queue(0, UNLINK_SETS);
        target.save_now()?;
        target.clear(|_, _| true)?;
        target.deadlines.hold(target.is_followed);
        meter.count_keys(0, expected_keys);
        let (counts, libraries) = Default::default();
        // A stream may yet renew a key, so it is left out only if it could displace the target's.
        let expired_before_ms =
            if target.is_followed && !target.merges() { 0 } else { source_now_ms };
        Ok(Self {
            target,
            meter,
            expired_before_ms,
            expected_keys,
            read_keys: 0,
            expired_keys: 0,
            counts,
            libraries,
            start: None,
        })
    }

    /// Copies the snapshot that a feed has announced. Returns where its stream begins.
    pub fn copy_snapshot(
        &mut self,
        feed: &Feed,
        position: Position,
        name: &str,
    ) -> Result<Place, TransferError> {
        let db = match next_piece(feed, self.meter, Phase::Waiting)? {
            Piece::News(News::Snapshot(file)) => self.copy_native(&file, name)?,
            Piece::Bytes(bytes) => {
                let mut input = Arriving {
                    feed,
                    meter: self.meter,
                    piece: io::Cursor::new(bytes),
                    outcome: None,
                };
                let db = self.copy_rdb(&mut input, name);
                if db.is_ok() {
                    // A failure shows in the outcome.
                    let _ = io::copy(&mut input, &mut io::sink());
                }
                input.outcome.unwrap_or(Ok(())).and(db)?
            }
            Piece::News(_) => {
                return Err(TransferError::Refused(format!(
                    "{name} has sent an empty snapshot. Its log may say why."
                )));
            }
        };
        Ok(Place::new(position, db))
    }

    fn copy_native(&mut self, file: &File, name: &str) -> Result<usize, TransferError> {
        let snapshot = Snapshot::open(Mapped::of(file, Path::new(name))?)?;
        let (db, progress) = (snapshot.summary.stream.db as usize, Progress::default());
        Location::of_snapshot(name, snapshot, Vec::new()).open(&progress)?.read(&progress, self)?;
        Ok(db)
    }

    fn copy_rdb(&mut self, input: impl Read, name: &str) -> Result<usize, TransferError> {
        let (db, notes) = read_sent_rdb(input, name, self)?;
        notes.iter().for_each(|note| self.meter.note(note));
        Ok(db)
    }

    pub fn finish(mut self) -> Result<Counts, TransferError> {
        self.meter.count_keys(self.read_keys, self.expected_keys);
        self.counts.libraries = self.target.set_libraries(&self.libraries)?;
        self.target.server.settle().map(|()| self.counts)
    }

    #[cold]
    fn add_library(&mut self, code: &[u8]) -> Result<(), TransferError> {
        if !self.target.options.skips_unsupported {
            self.target.server.check(Item::Library(code), 0)?;
        }
        // Each node of a cluster has them all.
        if !self.libraries.iter().any(|known| known == code) {
            self.libraries.push(code.into());
        }
        Ok(())
    }

    fn keep_to_rate(&mut self, keys_per_second: u64) -> Result<(), TransferError> {
        let due = Duration::from_secs_f64(self.counts.keys as f64 / keys_per_second as f64);
        let start = *self.start.get_or_insert_with(Instant::now);
        if due > start.elapsed() + WAIT / 5 {
            self.target.server.settle()?;
            std::thread::sleep(due.saturating_sub(start.elapsed()));
            self.tick()?;
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<(), TransferError> {
        self.target.deadlines.hold(self.target.is_followed);
        self.meter.count_keys(self.read_keys, self.expected_keys);
        self.meter.tick(Phase::Copying)
    }
}

impl Sink for Copier<'_, '_> {
    #[inline]
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        let options = self.target.options;
        if let Item::Library(code) = item {
            return if options.passes(item) { self.add_library(code) } else { Ok(()) };
        }
        if self.read_keys.is_multiple_of(256) {
            self.tick()?;
        }
        self.read_keys += 1;
        if !options.passes(item) {
            return Ok(());
        }
        if let Item::Key(key) = item
            && key.has_expired(self.expired_before_ms)
        {
            self.expired_keys += 1;
            return self.target.pass_over_expired(key);
        }
        if self.target.put(item)? {
            self.counts.keys += 1;
            options.keys_per_second.map_or(Ok(()), |rate| self.keep_to_rate(rate))?;
        }
        Ok(())
    }
}

impl Read for Arriving<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 && self.outcome.is_none() {
            match next_piece(self.feed, self.meter, Phase::Copying) {
                Ok(Piece::Bytes(bytes)) => self.piece = io::Cursor::new(bytes),
                ended => self.outcome = Some(ended.map(drop)),
            }
        }
        self.piece.read(out)
    }
}
