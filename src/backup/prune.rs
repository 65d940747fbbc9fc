//! Removes what no moment after a cutoff needs, and merges the small objects that stay.
//!
//! One small object raises the repository's floor, and only then is anything removed. So a prune
//! that is killed leaves a whole repository, and the next one finishes its work.

use std::fmt;

use indicatif::DecimalBytes;
use serde::Serialize;

use crate::repository::{Catalog, Chain, Repository, RepositoryError, sequence_of};
use crate::transfer::{Progress, counted, timestamp};

/// The newest backup is kept however old it is.
#[derive(Clone, Copy)]
pub struct Retention {
    /// Every moment from then on is kept.
    pub cutoff_ms: u64,
    /// So is the newest backup of each server that an unrelated one has followed.
    pub keeps_displaced: bool,
}

#[derive(Serialize)]
pub struct Pruned {
    repository: String,
    dry_run: bool,
    removed_bases: u64,
    removed_objects: u64,
    removed_bytes: u64,
    /// Small log objects whose contents are now in larger ones.
    merged_objects: u64,
    /// The moment of the oldest base that is kept.
    from_ms: Option<u64>,
    /// The servers whose last backup is older than the cutoff and stays.
    kept_displaced: Vec<Displaced>,
}

#[derive(Serialize)]
struct Displaced {
    server: String,
    until_ms: u64,
}

impl Pruned {
    pub fn to(
        Retention { cutoff_ms, keeps_displaced }: Retention,
        repository: &Repository,
        dry_run: bool,
        progress: &Progress,
    ) -> Result<Self, RepositoryError> {
        let catalog = repository.catalog()?;
        let mut chains = needed_chains(&catalog, cutoff_ms);
        let floor_of = |chains: &[Chain]| chains.iter().map(Chain::floor).min().unwrap_or(0);
        let mut displaced = if keeps_displaced { catalog.displaced_chains() } else { Vec::new() };
        displaced.retain(|chain| chain.floor() < floor_of(&chains));
        let describe =
            |it: &Chain| Displaced { server: it.base.source.clone(), until_ms: it.last_ms() };
        let kept_displaced = displaced.iter().map(describe).collect();
        chains.extend(displaced);
        let floor = floor_of(&chains).max(catalog.floor);
        let is_old = |name: &str| sequence_of(name) < Some(floor);
        let old = || catalog.objects.iter().filter(|(name, _)| is_old(name));
        let (removed, kept): (Vec<_>, Vec<_>) =
            catalog.bases.iter().partition(|it| is_old(&it.name));
        let mut pruned = Self {
            repository: repository.to_string(),
            dry_run,
            removed_bases: removed.len() as u64,
            removed_objects: old().count() as u64,
            removed_bytes: old().map(|(_, bytes)| bytes).sum(),
            merged_objects: 0,
            from_ms: kept.iter().map(|base| base.time_ms).min(),
            kept_displaced,
        };
        // An older base is of use for as long as the one that takes its place may be damaged.
        for chain in chains.iter().filter(|_| !removed.is_empty()) {
            super::check::verify_base(repository, chain.base, &progress.loaded_bytes)?;
        }
        if !dry_run && pruned.removed_objects > 0 {
            repository.raise_floor(floor)?;
            repository.remove_all(&old().map(|(name, _)| name.as_str()).collect::<Vec<_>>())?;
        }
        for run in catalog.small_runs(floor) {
            if dry_run || repository.merge(run)? {
                pruned.merged_objects += run.len() as u64;
            }
        }
        Ok(pruned)
    }
}

/// On every branch: the bases after the cutoff, and the last one before it if its log gets there.
fn needed_chains(catalog: &Catalog, cutoff_ms: u64) -> Vec<Chain<'_>> {
    let mut chains = Vec::from_iter(catalog.newest_chain());
    for lineage in &catalog.lineages() {
        let bases: Vec<_> = catalog.bases_on(lineage).collect();
        // If the clock went back, a base with an early time may follow ones that must stay.
        let first_later = bases.iter().position(|it| it.time_ms > cutoff_ms).unwrap_or(bases.len());
        let candidates = bases[first_later.saturating_sub(1)..].iter();
        let mut reaching = candidates.map(|base| catalog.chain(base, lineage));
        chains.extend(reaching.find(|chain| chain.last_ms() >= cutoff_ms));
    }
    chains
}

impl fmt::Display for Pruned {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        let (bases, objects) =
            (counted(self.removed_bases, "base"), counted(self.removed_objects, "object"));
        writeln!(
            out,
            "{verb} {objects} ({bases}, {}) from {}.",
            DecimalBytes(self.removed_bytes),
            self.repository
        )?;
        if self.merged_objects > 0 {
            let verb = if self.dry_run { "Would merge" } else { "Merged" };
            writeln!(
                out,
                "{verb} {} into larger ones.",
                counted(self.merged_objects, "log object")
            )?;
        }
        for Displaced { server, until_ms } in &self.kept_displaced {
            writeln!(
                out,
                "Warning: kept the last backup of {server}, which reaches {}, since an unrelated \
                 server has displaced it. Nothing later can be removed while it stays. Once it is \
                 not needed, prune with --drop-displaced.",
                timestamp(*until_ms)
            )?;
        }
        self.from_ms.map_or(Ok(()), |ms| writeln!(out, "What is kept starts at {}.", timestamp(ms)))
    }
}
