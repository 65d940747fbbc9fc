//! A disk in memory that can lose power, fill up, fail or stall.
//!
//! It keeps only what `docs/formats.md` assumes: after a power cut each unsynced sector holds its
//! old or its new bytes, and any of the unsynced changes to the folder may be undone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard, RwLock};

use super::{DRAFT_PREFIX, Disk, Handle, Mapping, Volume};

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub struct SimDisk {
    state: Arc<Mutex<State>>,
    /// Syncs of files wait while a test holds this for writing.
    pub stall: Arc<RwLock<()>>,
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
    fails_at: Option<u64>,
    capacity_bytes: Option<usize>,
}

/// A name that goes, and one that comes. A file in a subfolder is named `folder/file`.
type NameChange = (Option<String>, Option<(String, usize)>);

#[derive(Default)]
struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// What a sync would make durable. After a failed sync the cache holds more than this.
    written: Vec<u8>,
}

struct SimFile(SimDisk, usize);

impl SimDisk {
    pub fn disk(&self) -> Disk {
        Disk::new(Arc::new(self.clone()), "sim".as_ref())
    }

    /// How many operations that change the disk have been tried.
    pub fn steps(&self) -> u64 {
        self.state.lock().steps
    }

    /// Operation number `step`, counted from now, and all after it fail.
    pub fn lose_power_after(&self, step: u64) {
        let mut state = self.state.lock();
        state.power_ends_at = Some(state.steps + step);
    }

    /// Operation number `step`, counted from now, fails.
    pub fn fail_once_after(&self, step: u64) {
        let mut state = self.state.lock();
        state.fails_at = Some(state.steps + step);
    }

    /// Lets the files grow by this much more, or without limit.
    pub fn set_free_bytes(&self, free_bytes: Option<usize>) {
        let mut state = self.state.lock();
        state.capacity_bytes = free_bytes.map(|free| free + state.used_bytes());
    }

    /// The disk as it may be found after a power cut now.
    pub fn after_power_cut(&self, random: &mut fastrand::Rng) -> Self {
        let state = self.state.lock();
        // Losing all and losing nothing find different faults than losing half.
        let keep_percent = [0, 50, 50, 90, 100][random.usize(..5)];
        let mut kept = || random.u32(..100) < keep_percent;
        let mut names = state.durable_names.clone();
        state
            .unsynced
            .iter()
            .filter(|_| kept())
            .flatten()
            .for_each(|change| apply(&mut names, change));
        let survivor = Self::default();
        for (name, file) in names {
            let Contents { durable, written, .. } = &state.files[file];
            let mut bytes = durable.clone();
            if kept() {
                bytes.resize(written.len(), 0);
            }
            for (old, new) in bytes.chunks_mut(SECTOR_BYTES).zip(written.chunks(SECTOR_BYTES)) {
                if old != new && kept() {
                    old.copy_from_slice(&new[..old.len()]);
                }
            }
            survivor.put(&name, bytes);
        }
        survivor
    }

    /// The process has died but the machine runs on, its cache intact.
    pub fn after_kill(&self) -> Self {
        let state = std::mem::take(&mut *self.state.lock());
        self.lose_power_after(0);
        let state = State { power_ends_at: None, fails_at: None, ..state };
        Self { state: Arc::new(Mutex::new(state)), ..Self::default() }
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.state.lock();
        state
            .names
            .iter()
            .map(|(name, &file)| (name.clone(), state.files[file].cached.clone()))
            .collect()
    }

    pub fn with_files(files: BTreeMap<String, Vec<u8>>) -> Self {
        let disk = Self::default();
        files.into_iter().for_each(|(name, bytes)| disk.put(&name, bytes));
        disk
    }

    fn put(&self, name: &str, bytes: Vec<u8>) {
        let mut state = self.state.lock();
        let file = state.files.len();
        state.files.push(Contents {
            cached: bytes.clone(),
            durable: bytes.clone(),
            written: bytes,
        });
        state.names.insert(name.into(), file);
        state.durable_names.insert(name.into(), file);
    }

    fn step(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        let step = state.steps;
        state.steps += 1;
        if state.power_ends_at.is_some_and(|end| step >= end) || state.fails_at == Some(step) {
            return Err(io::Error::other("simulated failure"));
        }
        Ok(state)
    }
}

impl State {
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

    fn extend(&mut self, file: usize, len: usize) -> io::Result<&mut Contents> {
        let growth = len.saturating_sub(self.files[file].cached.len());
        if growth > 0
            && self.capacity_bytes.is_some_and(|capacity| self.used_bytes() + growth > capacity)
        {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let contents = &mut self.files[file];
        for bytes in [&mut contents.cached, &mut contents.written] {
            bytes.extend_from_slice(&vec![0; len.saturating_sub(bytes.len())]);
        }
        Ok(contents)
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
        let state = self.state.lock();
        let tops: BTreeSet<_> =
            state.names.keys().flat_map(|name| name.split('/').next()).collect();
        Ok(tops.into_iter().map(String::from).collect())
    }

    fn files_in(&self, folder: &str) -> io::Result<Vec<String>> {
        let (state, prefix) = (self.state.lock(), format!("{folder}/"));
        Ok(state
            .names
            .keys()
            .flat_map(|name| name.strip_prefix(&prefix))
            .map(String::from)
            .collect())
    }

    fn create(&self) -> io::Result<(String, Arc<dyn Handle>)> {
        let mut state = self.step()?;
        let file = state.files.len();
        let name = format!("{DRAFT_PREFIX}{file}-{}", state.steps);
        state.files.push(Contents::default());
        state.change_names(vec![(None, Some((name.clone(), file)))]);
        Ok((name, Arc::new(SimFile(self.clone(), file))))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn Handle>> {
        Ok(Arc::new(SimFile(self.clone(), self.state.lock().find(name)?)))
    }

    fn map(&self, name: &str) -> io::Result<Box<dyn Mapping>> {
        let state = self.state.lock();
        Ok(Box::new(state.files[state.find(name)?].cached.clone()))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.step()?;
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
        let mut state = self.step()?;
        state.find(name)?;
        state.change_names(vec![(Some(name.into()), None)]);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.step()?;
        state.durable_names = state.names.clone();
        state.unsynced.clear();
        Ok(())
    }
}

impl Handle for SimFile {
    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        let range = at as usize..at as usize + bytes.len();
        let mut state = self.0.step()?;
        let contents = state.extend(self.1, range.end)?;
        contents.cached[range.clone()].copy_from_slice(bytes);
        contents.written[range].copy_from_slice(bytes);
        Ok(())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.0.step()?.extend(self.1, len as usize).map(drop)
    }

    fn sync(&self) -> io::Result<()> {
        drop(self.0.stall.read());
        let outcome = self.0.step().map(drop);
        let mut state = self.0.state.lock();
        let has_power = state.power_ends_at.is_none_or(|end| state.steps <= end);
        let Some(contents) = state.files.get_mut(self.1).filter(|_| has_power) else {
            return outcome;
        };
        match outcome {
            Ok(()) => contents.durable.clone_from(&contents.written),
            // As Linux does: the pages count as clean, and stay in the cache.
            Err(_) => contents.written.clone_from(&contents.durable),
        }
        outcome
    }

    fn drop_cache(&self) -> io::Result<()> {
        let mut state = self.0.step()?;
        let contents = &mut state.files[self.1];
        contents.cached.clone_from(&contents.written);
        Ok(())
    }
}
