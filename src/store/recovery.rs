//! Rebuilds the data from a snapshot and the log after it.
//!
//! | It finds | It does |
//! |---|---|
//! | Damage or zeros, and nothing says that spot was synced | Keeps the bytes aside, says so, starts |
//! | Damage before a place known to be synced; a missing or shortened file | Refuses |
//! | A damaged snapshot, and an older one with an unbroken log past it | Uses those, and says so |
//! | Log that was waiting for its first snapshot | Sets it aside, says so, starts |
//! | A newer format version | Refuses |
//!
//! `read` changes nothing, so a refusal leaves the folder as it was. `tidy` makes the changes.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use super::folder::{Base, Folder, generations};
use super::forecast::Forecast;
use super::import::ImportError;
use crate::config::Config;
use crate::disk::{DiskError, ReadError};
use crate::engine::{ReplayError, Replayer};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::log::{
    Frame, Frames, SEGMENT_PREFIX, Segment, SegmentEnd, StreamPlace, random_bytes, segment_name,
};
use crate::snapshot::{SNAPSHOT_PREFIX, snapshot_name};

const REMEDY: &str = "Nothing was changed. Put back an intact copy of that file, restore the whole folder from a backup, or run `perdure check FOLDER --repair NEW_FOLDER` to save what is left";

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error("{0}. {REMEDY}.")]
    Damaged(ReadError),
    #[error("{0}. Nothing was changed. Run that version on this folder.")]
    Newer(ReadError),
    #[error("{} holds keys in database {}. Nothing was changed. Set `databases` to {needed} or more.", path.display(), needed - 1)]
    Databases { path: PathBuf, needed: usize },
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(
        "{0}. Check the disk: it must work, have room, and let this user write the folder. Then start again."
    )]
    Disk(#[from] DiskError),
}

impl From<ReadError> for RecoveryError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Disk(error) => Self::Disk(error),
            ReadError::Newer { .. } => Self::Newer(error),
            _ => Self::Damaged(error),
        }
    }
}

/// How far recovery has come, in bytes of files.
#[derive(Default)]
pub struct Progress {
    pub total_bytes: AtomicU64,
    pub loaded_bytes: AtomicU64,
}

impl Progress {
    /// How many are loaded, and of how many.
    pub fn bytes(&self) -> (u64, u64) {
        (self.loaded_bytes.load(Relaxed), self.total_bytes.load(Relaxed))
    }
}

pub struct Recovered {
    pub keyspace: Keyspace,
    pub offset: u64,
    pub stream: StreamPlace,
    pub log_end: Option<SegmentEnd>,
    pub base: Base,
    pub base_bytes: u64,
    /// Newer snapshots than `base`, and what is wrong with each.
    pub damaged_snapshots: Vec<(u64, ReadError)>,
    pub torn_tail: Vec<u8>,
    pub(super) last_segment: Option<u64>,
    /// Segments after a gap, which `appendonly no` left and no snapshot bridged.
    pub stranded_segments: Vec<u64>,
}

/// Reads the folder's data without changing a file.
pub fn read(
    folder: &Folder,
    config: &Config,
    progress: &Progress,
) -> Result<Recovered, RecoveryError> {
    let (names, control) = (folder.disk.list()?, folder.control());
    let newest_segment = generations(&names, SEGMENT_PREFIX).pop().max(control.segment);
    if let Some(name) = newest_segment.map(segment_name).filter(|name| names.contains(name)) {
        folder.disk.open_as_stored(&name)?;
    }
    let mut candidates = generations(&names, SNAPSHOT_PREFIX);
    candidates.extend([Base::EMPTY.generation, control.snapshot.generation]);
    candidates.sort_unstable();
    candidates.dedup();

    let mut damaged = Vec::new();
    let mut recovered = loop {
        let generation = candidates.pop().expect("the empty base always loads");
        match load_base(folder, generation, config, progress) {
            Err(RecoveryError::Damaged(error)) => damaged.push((generation, error)),
            loaded => break loaded?,
        }
    };
    let replayed = recovered.catch_up(folder, newest_segment, config, progress);
    let is_whole = replayed.is_ok()
        && recovered.stranded_segments.is_empty()
        && recovered.offset >= control.snapshot.offset;
    if !damaged.is_empty() && !is_whole && !matches!(replayed, Err(RecoveryError::Databases { .. }))
    {
        return Err(damaged.swap_remove(0).1.into());
    }
    replayed.map(|()| Recovered { damaged_snapshots: damaged, ..recovered })
}

fn load_base(
    folder: &Folder,
    generation: u64,
    config: &Config,
    progress: &Progress,
) -> Result<Recovered, RecoveryError> {
    if generation == Base::EMPTY.generation {
        let keyspace =
            Keyspace::new(config.databases, KeyHasher::new(u64::from_le_bytes(random_bytes())));
        return Ok(Recovered::at(Base::EMPTY, keyspace));
    }
    let snapshot = folder.open_snapshot(generation)?;
    if snapshot.databases() > config.databases {
        let path = folder.disk.path(&snapshot_name(generation));
        return Err(RecoveryError::Databases { path, needed: snapshot.databases() });
    }
    progress.total_bytes.fetch_add(snapshot.file_bytes(), Relaxed);
    let mut keyspace = snapshot.load(config.databases, &progress.loaded_bytes)?;
    keyspace.local.deadlines = snapshot.summary.local_deadlines.clone();
    let base = Base::from(&snapshot);
    let stream = snapshot.summary.stream.clone();
    Ok(Recovered { stream, base_bytes: snapshot.file_bytes(), ..Recovered::at(base, keyspace) })
}

impl Recovered {
    fn at(base: Base, keyspace: Keyspace) -> Self {
        Self {
            keyspace,
            offset: base.offset,
            stream: StreamPlace::unrelated(),
            log_end: None,
            base,
            base_bytes: 0,
            damaged_snapshots: Vec::new(),
            torn_tail: Vec::new(),
            last_segment: None,
            stranded_segments: Vec::new(),
        }
    }

    /// Applies the log after the base.
    fn catch_up(
        &mut self,
        folder: &Folder,
        newest_segment: Option<u64>,
        config: &Config,
        progress: &Progress,
    ) -> Result<(), RecoveryError> {
        let segments = folder.segments_after(self.base, newest_segment)?;
        let keyspace = std::mem::replace(&mut self.keyspace, Keyspace::new(0, KeyHasher::new(0)));
        let mut replayer = Replayer::new(keyspace, config);
        self.replay(segments, &mut replayer, progress)?;
        self.keyspace = replayer.into_keyspace();
        Ok(())
    }

    fn replay(
        &mut self,
        segments: Vec<Segment>,
        replayer: &mut Replayer,
        progress: &Progress,
    ) -> Result<(), RecoveryError> {
        progress
            .total_bytes
            .fetch_add(segments.iter().map(|segment| segment.header.file_bytes).sum(), Relaxed);
        let end_of = |index: usize| segments.get(index + 1).and_then(|next| next.header.previous);
        let last = segments.last().map(|segment| &segment.header);
        let end_offset = last.map_or(0, |it| it.start_offset.saturating_add(it.file_bytes / 2));
        let mut forecast = Forecast::new(replayer.keyspace(), self.offset, end_offset);
        std::thread::scope(|scope| {
            // Frames are read, checked and expanded while those before them are applied.
            let (sender, reads) = mpsc::sync_channel(1);
            let mut readers =
                segments.iter().enumerate().map(|(index, segment)| segment.frames(end_of(index)));
            scope.spawn(move || readers.try_for_each(|reader| read_ahead(reader, &sender)));

            for (index, segment) in segments.iter().enumerate() {
                if segment.header.start_offset > self.offset {
                    self.log_end = segment.header.previous;
                    self.stranded_segments =
                        segments[index..].iter().map(|segment| segment.header.generation).collect();
                    break;
                }
                let mut reader = loop {
                    match reads.recv().expect("every segment is read") {
                        Read::Frames(frames) => {
                            self.apply(segment, &frames, replayer, &mut forecast)?
                        }
                        Read::End(reader) => break reader,
                    }
                };
                match end_of(index) {
                    Some(end) => reader.finish_at(end)?,
                    None => self.torn_tail = reader.torn_tail()?.to_vec(),
                }
                if reader.end().offset >= self.offset {
                    self.offset = reader.end().offset;
                    (self.stream.lineage, self.stream.repl_offset) =
                        (segment.header.lineage.clone(), reader.end().repl_offset);
                } else if self.base.logged && end_of(index).is_none() {
                    return Err(reader.damage("the snapshot").into());
                }
                (self.log_end, self.last_segment) =
                    (Some(reader.end()), Some(segment.header.generation));
                progress.loaded_bytes.fetch_add(segment.header.file_bytes, Relaxed);
            }
            forecast.finish(replayer.keyspace());
            Ok(())
        })
    }

    fn apply(
        &mut self,
        segment: &Segment,
        frames: &[Frame],
        replayer: &mut Replayer,
        forecast: &mut Forecast,
    ) -> Result<(), RecoveryError> {
        // A frame may begin before the snapshot, which falls between two of its units.
        let pending = frames
            .iter()
            .map(|frame| (frame, self.offset.saturating_sub(frame.stamp.offset) as usize));
        let pending: Vec<_> =
            pending.filter(|(frame, skip_bytes)| *skip_bytes < frame.payload.len()).collect();
        replayer
            .apply_frames(&pending)
            .map_err(|(index, error)| replay_failure(segment, pending[index].0.at, error))?;
        self.stream.db = replayer.stream_db.unwrap_or(self.stream.db);
        if let Some((last, _)) = pending.last() {
            forecast.follow(replayer.keyspace(), last.stamp.after(last.payload.len() as u64).0);
        }
        Ok(())
    }
}

enum Read<'a> {
    Frames(Vec<Frame<'a>>),
    /// The segment has no more.
    End(Frames<'a>),
}

/// Returns `None` once nobody listens.
fn read_ahead<'a>(mut reader: Frames<'a>, sender: &mpsc::SyncSender<Read<'a>>) -> Option<()> {
    /// The threads that replay a batch wait for each other at its end.
    const BATCH_BYTES: u64 = if cfg!(test) { 200 } else { 16 << 20 };
    loop {
        let frames = reader.next_batch(BATCH_BYTES);
        if frames.is_empty() {
            return sender.send(Read::End(reader)).ok();
        }
        sender.send(Read::Frames(frames)).ok()?;
    }
}

fn replay_failure(segment: &Segment, at: usize, error: ReplayError) -> RecoveryError {
    match error {
        ReplayError::Database(db) => {
            RecoveryError::Databases { path: segment.file.path.clone(), needed: db + 1 }
        }
        _ => ReadError::damaged(
            &segment.file.path,
            at,
            format_args!("a frame cannot be replayed: {error}"),
        )
        .into(),
    }
}
