//! What a repository holds, and which of its log continues which base.
//!
//! Writers may overlap. Where two objects cover the same offsets of a lineage they hold the same
//! bytes, so a chain can take either.

use std::collections::BTreeMap;
use std::ops::Range;

use bincode::{Decode, Encode};

use super::name::DIGITS;
use super::{Base, Log, Repository, RepositoryError, Result, VERSION, base, sequence_of};
use crate::disk::ReadError;
use crate::disk::envelope::{self, Metadata};
use crate::log::{HistoryId, Lineage, Position};

const NEWEST_NAME: &str = "newest";
const PRUNED_SUFFIX: &str = ".pruned";

#[derive(Default)]
pub struct Catalog {
    /// The complete ones, in the order in which they were begun.
    pub bases: Vec<Base>,
    /// In the order in which they were written.
    pub logs: Vec<Log>,
    /// Manifests that cannot be read, and the newest object if that is missing. With any of these,
    /// the newest state that is here may not be the newest that was backed up.
    pub faults: Vec<ReadError>,
    /// Objects with a lower sequence are pruned, and count as gone even if they are still there.
    pub floor: u64,
    /// The size of every object that has a sequence, pruned or not.
    pub objects: BTreeMap<String, u64>,
    /// For an object and an offset in it at which another history branches off, the last time before that.
    forks_ms: BTreeMap<(String, u64), u64>,
}

/// The log that follows a base without a break.
pub struct Chain<'a> {
    pub base: &'a Base,
    pub stretches: Vec<Stretch<'a>>,
    /// The first log object after a hole that no base bridges.
    pub broken_before: Option<&'a Log>,
}

/// The part of a log object that a chain uses. It starts and ends between units.
pub struct Stretch<'a> {
    pub log: &'a Log,
    pub offsets: Range<u64>,
    /// The last moment that it covers. The rest of the object may belong to an abandoned branch.
    pub last_ms: u64,
}

/// Names recent objects, so that a loss at the end shows. It is the one object that is replaced.
#[derive(Encode, Decode)]
struct Newest(Vec<String>);

impl Metadata for Newest {
    const MAGIC: [u8; 8] = *b"PERDLAST";
    const VERSION: u32 = VERSION;
}

impl Repository {
    /// Lists the objects, and reads the bases' manifests.
    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        // What it names was there before the listing begins.
        let newest = match self.get_sealed::<Newest>(NEWEST_NAME) {
            Err(RepositoryError::Unreadable(ReadError::Missing { .. })) => None,
            newest => note_damage(newest, &mut catalog.faults)?,
        };
        catalog.objects =
            self.list()?.into_iter().filter(|it| sequence_of(&it.0).is_some()).collect();
        let floors = catalog.objects.keys().filter(|name| name.ends_with(PRUNED_SUFFIX));
        catalog.floor = floors.filter_map(|name| sequence_of(name)).max().unwrap_or(0);
        for (name, &bytes) in &catalog.objects {
            if catalog.is_pruned(name) {
                continue;
            } else if name.ends_with(base::SUFFIX) {
                catalog.bases.extend(note_damage(self.read_manifest(name), &mut catalog.faults)?);
            } else {
                catalog.logs.extend(Log::named(name, bytes));
            }
        }
        for name in newest.into_iter().flat_map(|newest| newest.0) {
            catalog.faults.extend(catalog.lacks(&name).then(|| self.missing(&name)));
        }
        catalog.forks_ms = self.read_forks(&catalog)?;
        Ok(catalog)
    }

    /// A name gives only the times of a whole object. Damage is left for its readers to report.
    fn read_forks(&self, catalog: &Catalog) -> Result<BTreeMap<(String, u64), u64>> {
        let mut forks_ms = BTreeMap::new();
        for fork in catalog.lineages().into_iter().flat_map(|lineage| lineage.ancestors) {
            let Position { history, repl_offset: at } = fork;
            let is_cut =
                |it: &&Log| it.offsets.start < at && at < it.offsets.end && it.history == history;
            for log in catalog.logs.iter().filter(is_cut) {
                let Some(read) = note_damage(self.read_log(log), &mut Vec::new())? else {
                    continue;
                };
                let before = read.iter().take_while(|units| units.repl_offset < at);
                let last_ms = before.map(|units| units.time_ms).max();
                forks_ms.extend(last_ms.map(|ms| ((log.name.clone(), at), ms)));
            }
        }
        Ok(forks_ms)
    }

    pub fn record_newest(&self, names: Vec<String>) -> Result<()> {
        self.put_unchecked(NEWEST_NAME, &envelope::seal(&Newest(names))).map(drop)
    }

    /// From now on, objects with a lower sequence count as gone.
    pub fn raise_floor(&self, floor: u64) -> Result<()> {
        self.put(&format!("{floor:0DIGITS$}{PRUNED_SUFFIX}"), &[]).map(drop)
    }
}

/// Moves a damaged or missing object to `faults`, and leaves other errors as they are.
pub fn note_damage<T>(read: Result<T>, faults: &mut Vec<ReadError>) -> Result<Option<T>> {
    match read {
        Err(RepositoryError::Unreadable(
            fault @ (ReadError::Damaged { .. } | ReadError::Missing { .. }),
        )) => {
            faults.push(fault);
            Ok(None)
        }
        read => read.map(Some),
    }
}

impl Catalog {
    pub fn is_pruned(&self, name: &str) -> bool {
        sequence_of(name).is_some_and(|sequence| sequence < self.floor)
    }

    /// Whether an object that was once written should be here, and is not.
    pub fn lacks(&self, name: &str) -> bool {
        let is_merged = || Log::named(name, 0).is_some_and(|log| self.merger_of(&log).is_some());
        !self.is_pruned(name) && !self.objects.contains_key(name) && !is_merged()
    }

    /// The lineage of every history that none here continues to its end, the one written to last first.
    pub fn lineages(&self) -> Vec<Lineage> {
        let bases = self.bases.iter().map(|base| (&base.name, base.position()));
        let end_of = |log: &Log| Position { history: log.history, repl_offset: log.offsets.end };
        let mut written: Vec<_> =
            bases.chain(self.logs.iter().map(|log| (&log.name, end_of(log)))).collect();
        written.sort_by_key(|(name, _)| *name);
        let mut lineages = Vec::<Lineage>::new();
        for (_, end) in written.into_iter().rev() {
            if !lineages.iter().any(|lineage| lineage.continues(end, u64::MAX)) {
                lineages.push(self.lineage_of(end.history));
            }
        }
        lineages
    }

    /// With all the ancestors that the bases and the log know of.
    pub fn lineage_of(&self, id: HistoryId) -> Lineage {
        let mut links = Vec::new();
        for Base { place, .. } in &self.bases {
            links.extend(place.lineage.ids().zip(place.lineage.ancestors.iter().copied()));
        }
        links.extend(self.logs.iter().filter_map(|log| {
            Some((log.history, Position { history: log.parent?, repl_offset: log.offsets.start }))
        }));
        // Each link says that a history shares another's bytes at least up to an offset.
        let (mut ancestors, mut open) = (Vec::<Position>::new(), vec![(id, u64::MAX)]);
        while let Some((child, limit)) = open.pop() {
            for (_, parent) in
                links.iter().filter(|(it, parent)| *it == child && parent.history != id)
            {
                let shared = Position { repl_offset: parent.repl_offset.min(limit), ..*parent };
                match ancestors.iter_mut().find(|it| it.history == shared.history) {
                    Some(known) if known.repl_offset >= shared.repl_offset => continue,
                    Some(known) => *known = shared,
                    None => ancestors.push(shared),
                }
                open.push((shared.history, shared.repl_offset));
            }
        }
        ancestors.sort_by_key(|it| std::cmp::Reverse(it.repl_offset));
        Lineage { id, ancestors }
    }

    /// The bases that lie on `lineage`, oldest first.
    pub fn bases_on<'a>(&'a self, lineage: &Lineage) -> impl DoubleEndedIterator<Item = &'a Base> {
        self.bases.iter().filter(|base| lineage.continues(base.position(), u64::MAX))
    }

    /// The newest base of the history written to last, and its log.
    pub fn newest_chain(&self) -> Option<Chain<'_>> {
        let lineage = self.lineages().into_iter().next()?;
        let base = self.bases_on(&lineage).next_back()?;
        Some(self.chain(base, &lineage))
    }

    /// Follows `lineage` from one of its bases, past any later ones, for as long as there is log.
    pub fn chain<'a>(&'a self, base: &'a Base, lineage: &Lineage) -> Chain<'a> {
        let mut chain = Chain { base, stretches: Vec::new(), broken_before: None };
        let mut candidates: Vec<_> =
            self.logs.iter().filter_map(|log| self.stretch_on(lineage, log)).collect();
        candidates.sort_by_key(|it| (it.offsets.start, it.offsets.end, it.log.last_ms));
        let mut reach = base.place.repl_offset;
        for Stretch { log, offsets, last_ms } in candidates {
            if offsets.start > reach {
                let bridges =
                    |it: &Base| (reach + 1..=offsets.start).contains(&it.place.repl_offset);
                chain.broken_before = (!self.bases_on(lineage).any(bridges)).then_some(log);
                break;
            }
            let only_shows_time = offsets == (reach..reach) && offsets == log.offsets;
            if offsets.end > reach || only_shows_time {
                chain.stretches.push(Stretch { log, offsets: reach..offsets.end, last_ms });
                reach = offsets.end;
            }
        }
        chain
    }

    /// As much of `log` as belongs to `lineage`.
    fn stretch_on<'a>(&self, lineage: &Lineage, log: &'a Log) -> Option<Stretch<'a>> {
        let limit = match lineage.id == log.history {
            true => u64::MAX,
            false => lineage.ancestors.iter().find(|it| it.history == log.history)?.repl_offset,
        };
        let Range { start, end } = log.offsets;
        let fork_ms = || self.forks_ms.get(&(log.name.clone(), limit)).copied();
        (start <= limit).then(|| {
            let last_ms =
                if end <= limit { log.last_ms } else { fork_ms().unwrap_or(log.first_ms) };
            Stretch { log, offsets: start..end.min(limit), last_ms }
        })
    }
}

impl Chain<'_> {
    /// The lowest sequence among its objects.
    pub fn floor(&self) -> u64 {
        let names = self.stretches.iter().map(|it| &it.log.name).chain([&self.base.name]);
        names.filter_map(|name| sequence_of(name)).min().unwrap_or(0)
    }

    pub fn end(&self) -> Position {
        let end = |it: &Stretch| Position { history: it.log.history, repl_offset: it.offsets.end };
        self.stretches.last().map_or(self.base.position(), end)
    }

    /// The last moment that it covers.
    pub fn last_ms(&self) -> u64 {
        self.stretches.iter().map(|it| it.last_ms).fold(self.base.time_ms, u64::max)
    }
}
