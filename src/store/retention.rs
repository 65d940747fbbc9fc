//! Decides which older snapshots and segments stay, as a history to restore from.
//!
//! - The newest snapshot, the one before it, the log since, and the log that replicas need, stay
//!   whatever the settings and the disk say.
//! - A base goes before its log, and the oldest first, so all log after a base can be replayed.
//! - Times come from the files' contents, since copying a folder changes those of the files.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::{Duration, Instant};

use super::Store;
use super::folder::{Base, Folder, generations};
use crate::config::Config;
use crate::disk::{DiskError, ReadError};
use crate::log::{SEGMENT_PREFIX, segment_name};
use crate::snapshot::{SNAPSHOT_PREFIX, snapshot_name};

/// A full disk is noticed within one step, and everything else within one interval.
const STEP: Duration = Duration::from_millis(50);
const INTERVAL: Duration = Duration::from_secs(1);
/// History leaves this much of the disk free, on top of room for two snapshots.
const HEADROOM_BYTES: u64 = if cfg!(test) { 32 << 10 } else { 256 << 20 };
/// Thinning leaves this many snapshots per `history-max-age`, so that history still ends in steps.
const MIN_SNAPSHOTS_PER_AGE: u64 = 8;

pub struct Retention {
    limits: Limits,
    /// What the files say of themselves, by generation. They never change, so each is read once.
    snapshots: BTreeMap<u64, Option<Start>>,
    segments: BTreeMap<u64, Stretch>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    age_ms: u64,
    bytes: u64,
}

/// A base that replay can start from.
#[derive(Clone, Copy)]
struct Start {
    base: Base,
    time_ms: u64,
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Stretch {
    bytes: u64,
    /// Where the log before it ends, and where it starts. Unknown if its header is damaged.
    joint: Option<(u64, u64)>,
}

impl Stretch {
    fn has_first_write(&self) -> bool {
        self.joint == Some((0, 0))
    }
}

impl Limits {
    pub fn of(config: &Config) -> Self {
        let age_ms = config.history_max_age_seconds.saturating_mul(1000);
        Self { age_ms, bytes: config.history_max_size }
    }

    pub fn allow_history(self) -> bool {
        self.age_ms > 0 && self.bytes > 0
    }
}

impl Retention {
    pub fn new(config: &Config) -> Self {
        Self { limits: Limits::of(config), snapshots: BTreeMap::new(), segments: BTreeMap::new() }
    }

    fn take_stock(&mut self, folder: &Folder) -> Result<(), ReadError> {
        fn unless_damaged<T>(opened: Result<T, ReadError>) -> Result<Option<T>, ReadError> {
            match opened {
                Err(error @ ReadError::Disk(_)) => Err(error),
                opened => Ok(opened.ok()),
            }
        }
        let names = folder.disk.list()?;
        let (snapshots, segments) =
            (generations(&names, SNAPSHOT_PREFIX), generations(&names, SEGMENT_PREFIX));
        self.snapshots.retain(|generation, _| snapshots.binary_search(generation).is_ok());
        self.segments.retain(|generation, _| segments.binary_search(generation).is_ok());
        for generation in snapshots {
            if let Entry::Vacant(new) = self.snapshots.entry(generation) {
                new.insert(unless_damaged(folder.open_snapshot(generation))?.map(|it| Start {
                    base: Base::from(&it),
                    time_ms: it.summary.time_ms,
                    bytes: it.file_bytes(),
                }));
            }
        }
        for generation in segments {
            if let Entry::Vacant(new) = self.segments.entry(generation) {
                let header = unless_damaged(folder.open_segment(generation))?.map(|it| it.header);
                new.insert(Stretch {
                    bytes: header.as_ref().map_or(0, |it| it.file_bytes),
                    joint: header
                        .map(|it| (it.previous.map_or(0, |end| end.offset), it.start_offset)),
                });
            }
        }
        Ok(())
    }

    /// The bases before `newest`, oldest first.
    fn starts_before(&self, newest: Base) -> Vec<Start> {
        let has_first_write = self.segments.values().next().is_some_and(Stretch::has_first_write);
        let empty = has_first_write.then_some(Start { base: Base::EMPTY, time_ms: 0, bytes: 0 });
        let snapshots = self.snapshots.range(..newest.generation).filter_map(|(_, start)| *start);
        empty.into_iter().chain(snapshots).collect()
    }

    /// The generation from which on segments are needed after `base`.
    fn first_segment(&self, base: Base) -> u64 {
        if base == Base::EMPTY
            || !base.logged && self.segments.range(base.generation..).next().is_none()
        {
            return base.generation;
        }
        let follows_only_older = |it: &Stretch| it.joint.is_some_and(|(end, _)| end <= base.offset);
        self.segments.iter().rfind(|(_, it)| follows_only_older(it)).map_or(0, |(first, _)| *first)
    }

    /// Those that were there at the last look.
    pub fn segments_after(&self, base: Base) -> impl Iterator<Item = u64> {
        self.segments.range(self.first_segment(base)..).map(|(generation, _)| *generation)
    }

    fn log_bytes(&self, from: Base, to: Base) -> u64 {
        let (first, last) = (self.first_segment(from), self.first_segment(to));
        self.segments.range(first..last.max(first)).map(|(_, it)| it.bytes).sum()
    }

    /// Whether the middle one only makes a restore faster, and takes more room than the log around it.
    fn is_dispensable(&self, [before, middle, after]: &[Start; 3]) -> bool {
        let is_gap = |it: &Stretch| {
            it.joint.is_none_or(|(end, start)| {
                end != start && start > before.base.offset && end < middle.base.offset
            })
        };
        middle.base.logged
            && after.time_ms.abs_diff(before.time_ms) <= self.limits.age_ms / MIN_SNAPSHOTS_PER_AGE
            && self.log_bytes(before.base, after.base) < middle.bytes
            && !self.segments.values().any(is_gap)
    }

    /// Leaves those of `starts` that stay. The last is recovery's fallback, and always does.
    /// `lacking_bytes` must be freed on top of what the limits ask.
    fn choose(&self, starts: &mut Vec<Start>, now_ms: u64, lacking_bytes: u64) {
        let history_bytes = |starts: &[Start]| match starts {
            [history @ .., fallback] if !history.is_empty() => {
                history.iter().map(|it| it.bytes).sum::<u64>()
                    + self.log_bytes(history[0].base, fallback.base)
            }
            _ => 0,
        };
        let budget = self.limits.bytes.min(history_bytes(starts).saturating_sub(lacking_bytes));
        // A base serves the moments up to the next one.
        while let [_, next, ..] = starts[..]
            && (!self.limits.allow_history()
                || now_ms.saturating_sub(next.time_ms) >= self.limits.age_ms)
        {
            starts.remove(0);
        }
        while history_bytes(starts) > budget {
            let dispensable = starts.array_windows().position(|it| self.is_dispensable(it));
            starts.remove(dispensable.map_or(0, |before| before + 1));
        }
    }
}

impl Store {
    /// Applies the limits as time passes, as settings change and as the disk fills.
    pub(super) fn run_retention(&self) {
        let (mut last, mut has_warned) = (Instant::now(), false);
        while self.rest(STEP) {
            let is_full = self.log.has_met_full_disk();
            if is_full || last.elapsed() >= INTERVAL {
                last = Instant::now();
                // Older files may then be all that is left.
                if self.check_for_removals().is_some() {
                    continue;
                }
                let failure = self.apply_retention(is_full).err();
                if let Some(error) = failure.as_ref().filter(|_| !has_warned) {
                    tracing::warn!("Older files were kept: {error}");
                }
                has_warned = failure.is_some();
            }
        }
    }

    /// After a save, or after one that failed because the disk `is_full`.
    pub(super) fn drop_older_files(&self, is_full: bool) {
        if let Err(error) = self.apply_retention(is_full) {
            tracing::warn!("Older files were kept: {error}");
        }
    }

    /// If the disk `is_full`, all history goes: a quota does not show in the free space.
    fn apply_retention(&self, is_full: bool) -> Result<(), ReadError> {
        // A long script must not keep a full disk full.
        let limits = self.engine.try_lock_for(STEP).map(|engine| Limits::of(&engine.config));
        let (disk, mut retention) = (&self.folder.disk, self.retention.lock());
        retention.limits = limits.unwrap_or(retention.limits);
        let newest = self.saves.lock().last;
        retention.take_stock(&self.folder)?;
        let wanted_bytes = HEADROOM_BYTES + 2 * newest.file_bytes;
        let lacking_bytes = match is_full {
            true => u64::MAX,
            false => disk.free_bytes().map_or(0, |free| wanted_bytes.saturating_sub(free)),
        };
        let starts = retention.starts_before(newest.base);
        let mut kept = starts.clone();
        retention.choose(&mut kept, (self.clock)(), lacking_bytes);
        let Some(oldest) = kept.first().map(|it| it.base) else { return Ok(()) };
        if lacking_bytes > 0 && kept.len() < starts.len() {
            tracing::warn!("The disk is running low, so older history is released");
        }

        for (&generation, start) in retention.snapshots.range(..newest.base.generation) {
            let is_kept = kept.binary_search_by_key(&generation, |it| it.base.generation).is_ok();
            if generation < oldest.generation || start.is_some() && !is_kept {
                disk.remove(&snapshot_name(generation))?;
            }
        }
        Ok(self.drop_log_before(retention.first_segment(oldest), &retention.segments)?)
    }

    /// Keeps what replicas need.
    fn drop_log_before(
        &self,
        first: u64,
        segments: &BTreeMap<u64, Stretch>,
    ) -> Result<(), DiskError> {
        if segments.range(..first).next().is_none() {
            return Ok(());
        }
        // A power cut must not bring back a base without its log. The first segment is a base too.
        let (disk, mut may_follow_base) = (&self.folder.disk, true);
        for (&generation, stretch) in segments.range(..self.first_for_replicas(first)) {
            if may_follow_base {
                disk.sync().inspect_err(|error| self.stop_if_final(error))?;
            }
            disk.remove(&segment_name(generation))?;
            may_follow_base = stretch.has_first_write();
        }
        Ok(())
    }
}
