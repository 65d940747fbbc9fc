//! A disk in memory that can lose power, fill up, fail or stall.
//!
//! It keeps only what `docs/durability.md` assumes: a power cut may lose, reorder or tear any
//! unsynced sector, and undo any unsynced change to the folder.

mod contents;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use contents::Contents;
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::{BLOCK_BYTES, DRAFT_PREFIX, Disk, Handle, Mapping, Volume};

#[derive(Clone, Default)]
pub struct SimDisk {
    state: Arc<Mutex<State>>,
    /// Syncs of files wait while a test holds this for writing.
    pub stall: Arc<RwLock<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Listing, opening or mapping.
    Open,
    /// Reading a mapped file past its first block.
    Read,
    Create,
    Write,
    Allocate,
    Sync,
    DropCache,
    Rename,
    Remove,
    SyncFolder,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub operation: Operation,
    /// How many such operations succeed first.
    pub after: u32,
    pub error: io::ErrorKind,
    /// Whether all later ones fail too.
    pub lasts: bool,
}

/// Syncs that report success and do nothing, as if the call had been removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skipped {
    /// Those of files whose names start with this.
    Files(&'static str),
    Folder,
}

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// Each group is atomic.
    unsynced: Vec<Vec<NameChange>>,
    steps: u64,
    power_ends_at: Option<u64>,
    fault: Option<Fault>,
    failures: u64,
    has_lost_pages: bool,
    capacity_bytes: Option<usize>,
    skipped: Option<Skipped>,
    random: fastrand::Rng,
}

/// A name that goes, and one that comes. A file in a subfolder is named `folder/file`.
type NameChange = (Option<String>, Option<(String, usize)>);

struct SimFile(SimDisk, usize);

struct SimMapping {
    bytes: Arc<Vec<u8>>,
    has_bad_sector: bool,
}

impl SimDisk {
    pub fn with_files(files: BTreeMap<String, Vec<u8>>) -> Self {
        let disk = Self::default();
        files.into_iter().for_each(|(name, bytes)| disk.put(name, bytes.into()));
        disk
    }

    pub fn disk(&self) -> Disk {
        Disk::new(Arc::new(self.clone()), "sim".as_ref())
    }

    pub fn names(&self) -> Vec<String> {
        self.state.lock().names.keys().cloned().collect()
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.state.lock();
        let bytes = |file: usize| state.files[file].cached.to_vec();
        state.names.iter().map(|(name, &file)| (name.clone(), bytes(file))).collect()
    }

    /// How many operations that change the disk this process has tried.
    pub fn steps(&self) -> u64 {
        self.state.lock().steps
    }

    /// Operation number `step`, counted from now, is cut off, and none after it has any effect.
    pub fn lose_power_after(&self, step: u64) {
        let mut state = self.state.lock();
        state.power_ends_at = Some(state.steps + step);
    }

    pub fn has_power(&self) -> bool {
        self.state.lock().has_power()
    }

    /// Replaces the fault that is waiting or lasting.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.state.lock().fault = fault;
    }

    /// How many operations have failed for a fault or for lack of space.
    pub fn failures(&self) -> u64 {
        self.state.lock().failures
    }

    /// Whether a sync has failed, so that the cache may hold what the disk never will.
    pub fn has_lost_pages(&self) -> bool {
        self.state.lock().has_lost_pages
    }

    /// Lets the files grow by this much more, or without limit.
    pub fn set_free_bytes(&self, free_bytes: Option<usize>) {
        let mut state = self.state.lock();
        state.capacity_bytes = free_bytes.map(|free| free + state.used_bytes());
    }

    /// This holds after crashes too.
    pub fn skip_syncs(&self, skipped: Skipped) {
        self.state.lock().skipped = Some(skipped);
    }

    /// The disk as it may be found after a power cut now.
    pub fn after_power_cut(&self, random: &mut fastrand::Rng) -> Self {
        let state = self.state.lock();
        // Losing all and losing nothing find different faults than losing half.
        let keep_percent = [0, 50, 50, 90, 100][random.usize(..5)];
        let mut names = state.durable_names.clone();
        let kept = state.unsynced.iter().filter(|_| random.u32(..100) < keep_percent);
        kept.flatten().for_each(|change| apply(&mut names, change));
        let survivor = Self::default();
        survivor.state.lock().skipped = state.skipped;
        for (name, file) in names {
            survivor.put(name, state.files[file].after_power_cut(keep_percent, random));
        }
        survivor
    }

    /// The process has died but the machine runs on, its cache intact.
    pub fn after_kill(&self) -> Self {
        let dead = State { power_ends_at: Some(0), steps: 1, ..State::default() };
        let state = std::mem::replace(&mut *self.state.lock(), dead);
        let State { files, names, durable_names, unsynced, capacity_bytes, skipped, .. } = state;
        let state = State {
            files,
            names,
            durable_names,
            unsynced,
            capacity_bytes,
            skipped,
            ..State::default()
        };
        Self { state: Arc::new(Mutex::new(state)), ..Self::default() }
    }

    fn put(&self, name: String, bytes: Arc<Vec<u8>>) {
        let mut state = self.state.lock();
        let file = state.files.len();
        state.files.push(Contents::synced(bytes));
        state.names.insert(name.clone(), file);
        state.durable_names.insert(name, file);
    }

    fn attempt(&self, operation: Operation) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        state.attempt(operation).map(|()| state)
    }
}

impl State {
    fn has_power(&self) -> bool {
        self.power_ends_at.is_none_or(|end| self.steps <= end)
    }

    fn attempt(&mut self, operation: Operation) -> io::Result<()> {
        self.steps += u64::from(!matches!(operation, Operation::Open | Operation::Read));
        if !self.has_power() {
            return Err(io::Error::other("the power is off"));
        }
        match &mut self.fault {
            Some(fault) if fault.operation != operation => {}
            Some(Fault { after: after @ 1.., .. }) => *after -= 1,
            &mut Some(Fault { error, .. }) => {
                self.fault.take_if(|fault| !fault.lasts);
                self.failures += 1;
                return Err(io::Error::new(error, "simulated failure"));
            }
            None => {}
        }
        Ok(())
    }

    fn used_bytes(&self) -> usize {
        self.names.values().map(|&file| self.files[file].cached.len()).sum()
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn change_names(&mut self, changes: Vec<NameChange>) {
        changes.iter().for_each(|change| apply(&mut self.names, change));
        self.unsynced.push(changes);
    }

    fn find_room(&mut self, file: usize, len: usize) -> io::Result<()> {
        let growth = len.saturating_sub(self.files[file].cached.len());
        let is_full = |capacity| growth > 0 && self.used_bytes() + growth > capacity;
        if self.capacity_bytes.is_some_and(is_full) {
            self.failures += 1;
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn skips_sync_of(&self, file: usize) -> bool {
        let Some(Skipped::Files(prefix)) = self.skipped else { return false };
        self.names.iter().any(|(name, &other)| other == file && name.starts_with(prefix))
    }
}

fn apply(names: &mut BTreeMap<String, usize>, (gone, added): &NameChange) {
    if let Some(name) = gone {
        names.remove(name);
    }
    names.extend(added.clone());
}

impl Volume for SimDisk {
    fn free_bytes(&self) -> Option<u64> {
        let state = self.state.lock();
        state.capacity_bytes.map(|capacity| capacity.saturating_sub(state.used_bytes()) as u64)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let state = self.attempt(Operation::Open)?;
        let tops: BTreeSet<_> =
            state.names.keys().flat_map(|name| name.split('/').next()).collect();
        Ok(tops.into_iter().map(String::from).collect())
    }

    fn files_in(&self, folder: &str) -> io::Result<Vec<String>> {
        let (state, prefix) = (self.attempt(Operation::Open)?, format!("{folder}/"));
        let inside = state.names.keys().flat_map(|name| name.strip_prefix(&prefix));
        Ok(inside.map(String::from).collect())
    }

    fn create(&self) -> io::Result<(String, Arc<dyn Handle>)> {
        let mut state = self.attempt(Operation::Create)?;
        let file = state.files.len();
        let name = format!("{DRAFT_PREFIX}{:016x}", state.random.u64(..));
        state.files.push(Contents::default());
        state.change_names(vec![(None, Some((name.clone(), file)))]);
        Ok((name, Arc::new(SimFile(self.clone(), file))))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn Handle>> {
        Ok(Arc::new(SimFile(self.clone(), self.attempt(Operation::Open)?.find(name)?)))
    }

    fn map(&self, name: &str) -> io::Result<Box<dyn Mapping>> {
        let mut state = self.attempt(Operation::Open)?;
        let bytes = state.files[state.find(name)?].cached.clone();
        // Decided here, since other threads do the reading and a seed does not fix their order.
        Ok(Box::new(SimMapping { bytes, has_bad_sector: state.attempt(Operation::Read).is_err() }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.attempt(Operation::Rename)?;
        let renamed = state.names.iter().filter_map(|(name, &file)| {
            let rest =
                name.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some((Some(name.clone()), Some((format!("{to}{rest}"), file))))
        });
        let changes: Vec<_> = renamed.collect();
        changes.first().ok_or(io::ErrorKind::NotFound)?;
        state.change_names(changes);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.attempt(Operation::Remove)?;
        state.find(name)?;
        state.change_names(vec![(Some(name.into()), None)]);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.attempt(Operation::SyncFolder)?;
        if state.skipped != Some(Skipped::Folder) {
            state.durable_names = state.names.clone();
            state.unsynced.clear();
        }
        Ok(())
    }
}

impl Handle for SimFile {
    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        let (state, at) = (&mut *self.0.state.lock(), at as usize);
        let (had_power, outcome) = (state.has_power(), state.attempt(Operation::Write));
        if had_power {
            state.find_room(self.1, at + bytes.len())?;
            match outcome {
                Ok(()) => state.files[self.1].write(bytes, at),
                Err(_) => state.files[self.1].write_partly(bytes, at, &mut state.random),
            }
        }
        outcome
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        let mut state = self.0.attempt(Operation::Allocate)?;
        state.find_room(self.1, len as usize)?;
        state.files[self.1].extend(len as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        drop(self.0.stall.read());
        let state = &mut *self.0.state.lock();
        let outcome = state.attempt(Operation::Sync);
        match outcome {
            _ if !state.has_power() || state.skips_sync_of(self.1) => {}
            Ok(()) => state.files[self.1].sync(),
            Err(_) => {
                state.files[self.1].fail_sync(&mut state.random);
                state.has_lost_pages = true;
            }
        }
        outcome
    }

    fn drop_cache(&self) -> io::Result<()> {
        self.0.attempt(Operation::DropCache)?.files[self.1].drop_cache();
        Ok(())
    }
}

impl Mapping for SimMapping {
    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn load(&self, at: usize, len: usize) -> io::Result<()> {
        let fails = self.has_bad_sector && at + len > BLOCK_BYTES;
        if fails { Err(io::Error::other("simulated bad sector")) } else { Ok(()) }
    }
}
