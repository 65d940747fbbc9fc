//! The data folder's files, and the control file that names the newest of each kind so that a
//! removed one shows.
//!
//! The control file has two slots, written in turn, so a torn update leaves the one before. It is
//! only a lower bound: a newer segment or snapshot in the folder counts too.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bincode::{Decode, Encode};
use parking_lot::Mutex;

use super::import::Originals;
use super::rdb_copy::WrittenRdb;
use crate::disk::envelope::{self, Metadata, Unreadable};
use crate::disk::{BLOCK_BYTES, Disk, DiskError, File, ReadError};
use crate::log::{Registry, SEGMENT_PREFIX, Segment, random_bytes, segment_name};
use crate::snapshot::{SNAPSHOT_PREFIX, Snapshot, snapshot_name};

pub const CONTROL_NAME: &str = "perdure.control";

#[derive(Clone, Encode, Decode)]
pub struct Control {
    sequence: u64,
    folder: [u8; 16],
    pub segment: Option<u64>,
    pub snapshot: Base,
    pub originals: Originals,
    pub rdb_copy: WrittenRdb,
}

impl Metadata for Control {
    const MAGIC: [u8; 8] = *b"PERDCTRL";
    const VERSION: u32 = 1;
}

/// A snapshot, as the point that replay starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Base {
    pub generation: u64,
    pub offset: u64,
    /// Whether the log on disk reached `offset`.
    pub logged: bool,
}

impl Base {
    /// Before the first snapshot, the log starts from no data at all.
    pub const EMPTY: Self = Self { generation: 0, offset: 0, logged: true };
}

impl From<&Snapshot> for Base {
    fn from(Snapshot { summary, .. }: &Snapshot) -> Self {
        Self { generation: summary.generation, offset: summary.offset, logged: summary.logged }
    }
}

pub struct Folder {
    pub disk: Disk,
    id: [u8; 16],
    control: Mutex<(Control, File)>,
    last_generation: AtomicU64,
}

/// The generations of the files whose names start with `prefix`, oldest first.
pub fn generations(names: &[String], prefix: &str) -> Vec<u64> {
    let generation =
        |name: &String| name.strip_prefix(prefix).filter(|digits| digits.len() >= 10)?.parse().ok();
    let mut generations: Vec<u64> = names.iter().filter_map(generation).collect();
    generations.sort_unstable();
    generations
}

impl Folder {
    /// Makes a new store if the folder holds none.
    pub fn open(disk: Disk) -> Result<Self, ReadError> {
        // A killed process may have left names that are not durable yet, and we build on them.
        disk.sync()?;
        let names = disk.list()?;
        let (control, file) = if names.iter().any(|name| name == CONTROL_NAME) {
            read_control(&disk)?
        } else if [SEGMENT_PREFIX, SNAPSHOT_PREFIX]
            .iter()
            .any(|prefix| !generations(&names, prefix).is_empty())
        {
            return Err(ReadError::Missing { path: disk.path(CONTROL_NAME) });
        } else {
            let control = Control {
                sequence: 0,
                folder: random_bytes(),
                segment: None,
                snapshot: Base::EMPTY,
                originals: Originals::default(),
                rdb_copy: WrittenRdb::default(),
            };
            let file = disk.publish(CONTROL_NAME, &slot(&control).repeat(2))?;
            (control, file)
        };
        // Files that were set aside keep their generations.
        let stems: Vec<_> =
            names.iter().filter_map(|name| name.split('.').next()).map(String::from).collect();
        let found = [SEGMENT_PREFIX, SNAPSHOT_PREFIX]
            .into_iter()
            .flat_map(|prefix| generations(&stems, prefix));
        let last = found.chain(control.segment).fold(control.snapshot.generation, u64::max);
        Ok(Self {
            disk,
            id: control.folder,
            control: Mutex::new((control, file)),
            last_generation: last.into(),
        })
    }

    pub fn control(&self) -> Control {
        self.control.lock().0.clone()
    }

    pub fn control_file(&self) -> File {
        self.control.lock().1.clone()
    }

    pub fn update_control(&self, change: impl FnOnce(&mut Control)) -> Result<(), DiskError> {
        let (current, file) = &mut *self.control.lock();
        let mut control = Control { sequence: current.sequence + 1, ..current.clone() };
        change(&mut control);
        file.write_at(&slot(&control), control.sequence % 2 * BLOCK_BYTES as u64)?;
        file.sync()?;
        *current = control;
        Ok(())
    }

    pub fn open_snapshot(&self, generation: u64) -> Result<Snapshot, ReadError> {
        let name = snapshot_name(generation);
        let snapshot = Snapshot::open(self.disk.map(&name)?)?;
        self.check_identity(
            &name,
            snapshot.summary.folder,
            snapshot.summary.generation == generation,
        )?;
        Ok(snapshot)
    }

    pub fn open_segment(&self, generation: u64) -> Result<Segment, ReadError> {
        let name = segment_name(generation);
        let segment = Segment::open(self.disk.map(&name)?)?;
        self.check_identity(&name, segment.header.folder, segment.header.generation == generation)?;
        Ok(segment)
    }

    /// The segments that hold what came after `base`, oldest first.
    pub fn segments_after(
        &self,
        base: Base,
        newest: Option<u64>,
    ) -> Result<Vec<Segment>, ReadError> {
        let mut segments = Vec::new();
        let mut next = newest.filter(|&generation| base.logged || generation > base.generation);
        while let Some(generation) = next {
            let segment = self.open_segment(generation)?;
            let previous = segment.header.previous.filter(|end| end.offset > base.offset);
            next = previous.map(|end| end.generation).filter(|&previous| previous < generation);
            segments.push(segment);
        }
        segments.reverse();
        Ok(segments)
    }

    fn check_identity(
        &self,
        name: &str,
        folder: [u8; 16],
        is_own_name: bool,
    ) -> Result<(), ReadError> {
        let problem = match (folder == self.id, is_own_name) {
            (true, true) => return Ok(()),
            (false, _) => "the file says that it belongs to another data folder",
            (_, false) => "the file says that it had another name",
        };
        Err(ReadError::damaged(&self.disk.path(name), 0, problem))
    }
}

impl Registry for Folder {
    fn folder_id(&self) -> [u8; 16] {
        self.id
    }

    fn next_generation(&self) -> u64 {
        self.last_generation.fetch_add(1, Relaxed) + 1
    }

    fn segment_opened(&self, generation: u64) -> Result<(), DiskError> {
        self.update_control(|control| control.segment = Some(generation))
    }
}

fn slot(control: &Control) -> Vec<u8> {
    let mut slot = envelope::seal(control);
    slot.resize(BLOCK_BYTES, 0);
    slot
}

fn read_control(disk: &Disk) -> Result<(Control, File), ReadError> {
    let file = disk.open_as_stored(CONTROL_NAME)?;
    let mapped = disk.map(CONTROL_NAME)?;
    let mut newest: Option<Control> = None;
    for at in [0, BLOCK_BYTES] {
        match envelope::open::<Control>(mapped.read(at, BLOCK_BYTES)?) {
            Ok(slot) => {
                newest = newest.filter(|other| other.sequence > slot.sequence).or(Some(slot))
            }
            Err(Unreadable::Damaged) => {}
            Err(newer) => return Err(ReadError::in_envelope(&mapped.path, at, "a slot", newer)),
        }
    }
    Ok((newest.ok_or_else(|| ReadError::damaged(&mapped.path, 0, "both slots are damaged"))?, file))
}
