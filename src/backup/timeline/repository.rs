//! A repository's timeline. It comes from the objects' names, so hardly any log is read for it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use serde::Serialize;

use super::{Archive, Base, Fault, Piece, Result, Span, Timeline};
use crate::config::Family;
use crate::disk::{Draft, ReadError};
use crate::keyspace::Keyspace;
use crate::log::{Frame, FrameKind, Lineage, Stamp};
use crate::repository::{
    BaseFormat, Catalog, Chain, Log, LogContents, PAUSE_MS, Repository, RepositoryError, Stretch,
    TimedUnits, writer_of,
};
use crate::snapshot::Snapshot;
use crate::transfer::{Progress, replay_config};

/// The contents of log objects, by their index.
type Batch = BTreeMap<usize, Rc<LogContents>>;

struct Objects {
    repository: Repository,
    catalog: Catalog,
    /// What was fetched last. Log objects are mostly read in order.
    fetched: RefCell<Batch>,
    /// A later listing, made if `prune` has merged objects since the first.
    relisted: RefCell<Catalog>,
}

/// Moments that can be restored, and whose they are.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ServerRange {
    pub from_ms: u64,
    pub to_ms: u64,
    pub server: String,
}

pub fn open(repository: Repository) -> Result<Timeline> {
    let (catalog, fetched, relisted) =
        (repository.catalog()?, Default::default(), Default::default());
    let objects = Objects { repository, catalog, fetched, relisted };
    let (mut faults, mut branches) = (Vec::<Fault>::new(), Vec::new());
    let mut note = |text: String, hides_end| {
        if !faults.iter().any(|it| it.text == text) {
            faults.push(Fault { text, hides_end });
        }
    };
    objects.catalog.faults.iter().for_each(|error| note(error.to_string(), true));
    objects.repository.marker_fault().inspect(|error| note(error.to_string(), false));
    for lineage in objects.catalog.lineages() {
        let (spans, broken_before) = spans_on(&objects.catalog, &lineage);
        if let Some(log) = broken_before {
            note(objects.repository.missing_before(log).to_string(), branches.is_empty());
        }
        for name in objects.lost_between(&spans, &lineage) {
            note(objects.repository.missing(&name).to_string(), false);
        }
        branches.push(spans);
    }
    let name = objects.repository.to_string();
    Ok(Timeline { name, archive: Box::new(objects), branches, faults })
}

/// The times between two spans of any branch.
pub fn gaps_ms(catalog: &Catalog) -> impl Iterator<Item = Range<u64>> {
    catalog.lineages().into_iter().flat_map(|lineage| {
        let (spans, _) = spans_on(catalog, &lineage);
        let gaps = spans.array_windows().map(|[before, after]| before.last_ms..after.first_ms());
        gaps.collect::<Vec<_>>()
    })
}

/// Oldest first. There are none if all the bases came from one address.
pub fn server_ranges(catalog: &Catalog) -> Vec<ServerRange> {
    let spans = catalog.lineages().into_iter().flat_map(|lineage| spans_on(catalog, &lineage).0);
    let range = |span: Span| {
        Some(ServerRange { from_ms: span.first_ms(), to_ms: span.last_ms, server: span.server? })
    };
    let mut ranges: Vec<_> = spans.filter_map(range).collect();
    ranges.sort();
    ranges.dedup();
    ranges
}

/// With the object after the hole that ends the last of them, if one does.
fn spans_on<'a>(catalog: &'a Catalog, lineage: &Lineage) -> (Vec<Span>, Option<&'a Log>) {
    let bases = &catalog.bases;
    let own = catalog.bases_on(lineage).map(|base| Base {
        index: bases.element_offset(base).expect("it is the catalog's"),
        history: base.place.lineage.id,
        offset: base.place.repl_offset,
        time_ms: base.time_ms,
    });
    let mut broken_before = None;
    let mut spans = Span::all(own.collect(), |base| {
        let chain = catalog.chain(&bases[base.index], lineage);
        broken_before = chain.broken_before;
        pieces_of(chain, catalog)
    });
    if bases.iter().any(|base| base.source != bases[0].source) {
        for span in &mut spans {
            span.server = span.bases.last().map(|it| bases[it.index].source.clone());
        }
    }
    (spans, broken_before)
}

fn pieces_of(Chain { base, stretches, .. }: Chain, catalog: &Catalog) -> Vec<Piece> {
    let (mut writer, mut heard_ms) = (writer_of(&base.name), base.time_ms);
    let piece = |Stretch { log, offsets, last_ms }: Stretch| {
        let index = catalog.logs.element_offset(log).expect("it is the catalog's");
        let Log { ref name, history, first_ms, .. } = catalog.logs[index];
        let was_connected =
            writer_of(name) == writer && first_ms.saturating_sub(heard_ms) <= PAUSE_MS;
        (writer, heard_ms) = (writer_of(name), last_ms);
        let is_timed_late = base.format == BaseFormat::Rdb && !was_connected;
        Piece { index, history, offsets, first_ms, last_ms, is_timed_late }
    };
    stretches.into_iter().map(piece).collect()
}

impl Objects {
    /// Fetches the log object at `index` and those after it. They fail only when their turn comes.
    fn fetch_from(&self, index: usize) -> Result<Batch> {
        let logs = &self.catalog.logs[index..];
        let mut batch = self.repository.read_batch(logs).into_iter().map(|it| it.map(Rc::new));
        let first = batch.next().expect("the index is the catalog's");
        if let Err(RepositoryError::Unreadable(ReadError::Missing { .. })) = first {
            let mut relisted = self.relisted.borrow_mut();
            if relisted.merger_of(&logs[0]).is_none() {
                *relisted = self.repository.catalog()?;
            }
            if let Some(merger) = relisted.merger_of(&logs[0]) {
                // A reader passes over the offsets that are not its piece's.
                let merged = Rc::new(self.repository.read_log(merger)?);
                let held = (index..).zip(logs).take_while(|(_, log)| merger.is_merger_of(log));
                return Ok(held.map(|(index, _)| (index, merged.clone())).collect());
            }
        }
        let rest = (index + 1..).zip(batch).filter_map(|(index, read)| Some((index, read.ok()?)));
        Ok(rest.chain([(index, first?)]).collect())
    }

    /// Where a gap is no recorded one, the objects after it name those that are missing.
    fn lost_between(&self, spans: &[Span], lineage: &Lineage) -> Vec<String> {
        let mut named = Vec::new();
        for [before, after] in spans.array_windows() {
            let later = self.catalog.logs.iter().filter(|log| {
                log.offsets.start > before.end() && lineage.ids().any(|id| id == log.history)
            });
            let next = later.min_by_key(|log| log.offsets.start);
            named.extend(next.and_then(|log| Some(self.repository.read_log(log).ok()?.previous)));
            named.extend_from_slice(&self.catalog.bases[after.bases[0].index].previous);
        }
        named.retain(|name| self.catalog.lacks(name));
        named
    }

    fn snapshot_base(&self, base: &Base) -> Option<&crate::repository::Base> {
        Some(&self.catalog.bases[base.index]).filter(|it| it.format == BaseFormat::Snapshot)
    }
}

impl Archive for Objects {
    fn read(&self, piece: &Piece, visit: &mut dyn FnMut(&[Frame]) -> Result<bool>) -> Result<()> {
        fn frame(TimedUnits { time_ms, db, repl_offset, bytes }: TimedUnits) -> Frame {
            let stamp =
                Stamp { kind: FrameKind::Stream, db, time_ms, offset: repl_offset, repl_offset };
            Frame { at: 0, stamp, payload: bytes.into() }
        }
        let mut fetched = self.fetched.borrow_mut();
        if !fetched.contains_key(&piece.index) {
            fetched.clear();
            *fetched = self.fetch_from(piece.index)?;
        }
        visit(&fetched[&piece.index].iter().map(frame).collect::<Vec<_>>()).map(drop)
    }

    fn load(&self, base: &Base, progress: &Progress) -> Result<(Keyspace, Family)> {
        let base = &self.catalog.bases[base.index];
        Ok(self.repository.load_base(base, &replay_config(), &progress.loaded_bytes)?)
    }

    fn snapshot(&self, base: &Base, progress: &Progress) -> Result<Option<Snapshot>> {
        let open = |base| self.repository.open_snapshot(base, &progress.loaded_bytes);
        Ok(self.snapshot_base(base).map(open).transpose()?)
    }

    fn copy(&self, base: &Base, to: &Draft, copied_bytes: &AtomicU64) -> Result<bool> {
        let copy = |base| self.repository.copy_base(base, &mut to.file.appender(), copied_bytes);
        Ok(self.snapshot_base(base).map(copy).transpose()?.is_some())
    }

    fn stored_bytes(&self, base: &Base) -> u64 {
        self.catalog.bases[base.index].bytes()
    }

    fn name_of(&self, piece: &Piece) -> String {
        self.repository.path(&self.catalog.logs[piece.index].name).display().to_string()
    }
}
