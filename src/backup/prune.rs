//! Removes what no moment after a cutoff needs, and merges the small objects that stay.
//!
//! One small object raises the repository's floor, and only then is anything removed. So a prune
//! that is killed leaves a whole repository, and the next one finishes its work.

use std::fmt;

use indicatif::DecimalBytes;
use serde::Serialize;

use crate::repository::{Catalog, Chain, Repository, RepositoryError, sequence_of};
use crate::transfer::{Progress, counted, timestamp};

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
}

impl Pruned {
    /// Keeps every moment from `cutoff_ms` on, and the newest backup however old that is.
    pub fn before(
        cutoff_ms: u64,
        repository: &Repository,
        dry_run: bool,
        progress: &Progress,
    ) -> Result<Self, RepositoryError> {
        let catalog = repository.catalog()?;
        let chains = needed_chains(&catalog, cutoff_ms);
        let needed = chains
            .iter()
            .flat_map(|it| it.stretches.iter().map(|it| &it.log.name).chain([&it.base.name]));
        let floor =
            needed.filter_map(|name| sequence_of(name)).min().unwrap_or(0).max(catalog.floor);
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
        self.from_ms.map_or(Ok(()), |ms| writeln!(out, "What is kept starts at {}.", timestamp(ms)))
    }
}
