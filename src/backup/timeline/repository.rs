//! A repository's timeline. It comes from the objects' names, so no log is read for it.

use std::sync::atomic::AtomicU64;

use super::{Archive, Base, Fault, Piece, Result, Span, Timeline};
use crate::disk::Draft;
use crate::keyspace::Keyspace;
use crate::log::{Frame, FrameKind, Lineage, Stamp};
use crate::repository::{BaseFormat, Catalog, Log, Repository, Stretch, TimedUnits};
use crate::snapshot::Snapshot;
use crate::transfer::{Progress, replay_config};

struct Objects {
    repository: Repository,
    catalog: Catalog,
}

pub fn open(repository: Repository) -> Result<Timeline> {
    let objects = Objects { catalog: repository.catalog()?, repository };
    let (mut faults, mut branches) = (Vec::<Fault>::new(), Vec::new());
    let mut note = |text: String, hides_end| {
        if !faults.iter().any(|it| it.text == text) {
            faults.push(Fault { text, hides_end });
        }
    };
    objects.catalog.faults.iter().for_each(|error| note(error.to_string(), true));
    objects.repository.marker_fault().inspect(|error| note(error.to_string(), false));
    for lineage in objects.catalog.lineages() {
        let (spans, broken_before) = objects.spans_on(&lineage);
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

impl Objects {
    /// With the object after the hole that ends the last of them, if one does.
    fn spans_on(&self, lineage: &Lineage) -> (Vec<Span>, Option<&Log>) {
        let Catalog { bases, logs, .. } = &self.catalog;
        let own = self.catalog.bases_on(lineage).map(|base| Base {
            index: bases.element_offset(base).expect("it is the catalog's"),
            history: base.place.lineage.id,
            offset: base.place.repl_offset,
            time_ms: base.time_ms,
        });
        let piece = |Stretch { log, offsets }| Piece {
            index: logs.element_offset(log).expect("it is the catalog's"),
            history: log.history,
            offsets,
            first_ms: log.first_ms,
            last_ms: log.last_ms,
        };
        let mut broken_before = None;
        let spans = Span::all(own.collect(), |base| {
            let chain = self.catalog.chain(&bases[base.index], lineage);
            broken_before = chain.broken_before;
            chain.stretches.into_iter().map(piece).collect()
        });
        (spans, broken_before)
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
        let contents = self.repository.read_log(&self.catalog.logs[piece.index])?;
        visit(&contents.iter().map(frame).collect::<Vec<_>>()).map(drop)
    }

    fn load(&self, base: &Base, progress: &Progress) -> Result<Keyspace> {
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
