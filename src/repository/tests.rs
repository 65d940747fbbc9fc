use std::sync::atomic::AtomicU64;

use super::*;
use crate::log::{HistoryId, Lineage, StreamPlace};

const OLD: HistoryId = HistoryId([1; 20]);
const NEW: HistoryId = HistoryId([2; 20]);

struct Fixture {
    repository: Repository,
    namer: Namer,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::open_or_create(folder.path(), None).unwrap();
        Self { repository, namer: Namer::after(0), _folder: folder }
    }

    fn base(&self, repl_offset: u64, bytes: &[u8]) -> Base {
        let name = Base::name_for(&self.namer.next(0));
        let fill = |out: &mut dyn io::Write| Ok::<_, RepositoryError>(out.write_all(bytes));
        let (parts, _) = self.repository.write_parts(&name, fill).unwrap();
        let place = StreamPlace { lineage: Lineage::root(OLD), repl_offset, db: 0 };
        let (format, source, previous) = (BaseFormat::Rdb, String::new(), Vec::new());
        let base = Base { name, time_ms: 1, place, format, source, previous, gap: None, parts };
        self.repository.complete_base(&base).unwrap();
        base
    }

    fn log(&self, from: HistoryId, history: HistoryId, offsets: std::ops::Range<u64>) -> Log {
        let mut contents = LogContents::starting(String::new(), offsets.start, 0);
        offsets.for_each(|offset| contents.push(offset / 4, &[offset as u8]));
        let log = Log::of(&self.namer.next(0), &contents, from, history, 0);
        self.repository.write_log(&log.name, &contents).unwrap();
        log
    }

    /// The newest chain's stretches, and whether it is broken.
    fn chain(&self) -> (Vec<(HistoryId, u64, u64)>, bool) {
        let catalog = self.repository.catalog().unwrap();
        let chain = catalog.newest_chain().unwrap();
        let stretches =
            chain.stretches.iter().map(|it| (it.log.history, it.offsets.start, it.offsets.end));
        (stretches.collect(), chain.broken_before.is_some())
    }
}

#[test]
fn a_base_of_any_length_comes_back_as_it_was() {
    let fixture = Fixture::new();
    for len in [1, 99, 100, 101, 1000] {
        let (bytes, mut copy) = (Vec::from_iter((0..len).map(|it| (it % 251) as u8)), Vec::new());
        let base = fixture.base(0, &bytes);
        fixture.repository.copy_base(&base, &mut copy, &AtomicU64::default()).unwrap();
        assert_eq!(copy, bytes);
    }
}

#[test]
fn a_base_whose_parts_cannot_be_stored_fails_instead_of_hanging() {
    let Fixture { repository, .. } = Fixture::new();
    let gone = Repository::at(&repository.path("gone"), None).unwrap();
    let written =
        gone.write_parts("base", |out| Ok::<_, RepositoryError>(out.write_all(&[0; 5000])));
    assert!(matches!(written, Err(RepositoryError::Storage { .. })));
}

#[test]
fn a_chain_takes_each_offset_once_and_leaves_an_abandoned_branch() {
    let fixture = Fixture::new();
    fixture.base(5, b"base");
    for offsets in [0..10, 7..15, 10..20, 20..30] {
        fixture.log(OLD, OLD, offsets);
    }
    fixture.log(OLD, NEW, 17..40);
    assert_eq!(
        fixture.chain(),
        (vec![(OLD, 5, 10), (OLD, 10, 15), (OLD, 15, 17), (NEW, 17, 40)], false)
    );
    assert_eq!(fixture.repository.catalog().unwrap().lineages().len(), 2);
    fixture.log(NEW, NEW, 41..50);
    assert!(fixture.chain().1, "one byte is missing");
}

#[test]
fn any_change_to_a_log_object_is_damage() {
    let fixture = Fixture::new();
    let (log, repository) = (fixture.log(OLD, OLD, 3..9), &fixture.repository);
    let contents = repository.read_log(&log).unwrap();
    let units: Vec<_> = contents.iter().map(|it| (it.time_ms, it.repl_offset, it.bytes)).collect();
    assert_eq!(units, [(0, 3, &[3][..]), (1, 4, &[4, 5, 6, 7]), (2, 8, &[8])]);
    let intact = repository.get(&log.name).unwrap();
    for at in 0..intact.len() {
        let mut flipped = intact.clone();
        flipped[at] ^= 0x40;
        for bytes in [&flipped[..], &intact[..at]] {
            std::fs::write(repository.path(&log.name), bytes).unwrap();
            let read = repository.read_log(&log);
            assert!(
                matches!(read, Err(RepositoryError::Unreadable(ReadError::Damaged { .. }))),
                "at {at}"
            );
        }
    }
}

#[test]
fn objects_below_the_floor_count_as_gone_before_they_are_removed() {
    let fixture = Fixture::new();
    let (old, new) = (fixture.base(0, b"old"), fixture.base(9, b"new"));
    fixture.repository.raise_floor(sequence_of(&new.name).unwrap()).unwrap();
    fixture.repository.remove(&old.part_names().next().unwrap()).unwrap();
    let catalog = fixture.repository.catalog().unwrap();
    assert_eq!(Vec::from_iter(catalog.bases.iter().map(|it| &it.name)), [&new.name]);
    assert!(!old.part_names().any(|name| catalog.lacks(&name)));
}
