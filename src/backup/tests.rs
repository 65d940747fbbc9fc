//! Timelines of repositories that are made by hand, with times that a test cannot wait for.

use std::io::Write;

use super::timeline::{Timeline, Wanted};
use super::{Pruned, Retention};
use crate::interop::{Dialect, RdbWriter};
use crate::log::{HistoryId, Lineage, Position, StreamPlace};
use crate::repository::{Base, BaseFormat, Log, LogContents, Namer, Repository, RepositoryError};
use crate::resp::encode;
use crate::transfer::{Item, Progress};
use crate::value::{Kind, ValueRef};

const HISTORY: HistoryId = HistoryId([1; 20]);

struct Fixture {
    repository: Repository,
    namer: Namer,
    newest: String,
    offset: u64,
    folder: tempfile::TempDir,
}

impl Fixture {
    /// It has an empty base at time 0.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::open_or_create(folder.path(), None).unwrap();
        let mut this =
            Self { repository, namer: Namer::after(0), newest: String::new(), offset: 0, folder };
        this.add_base(0, Lineage::root(HISTORY), &empty_rdb());
        this
    }

    fn add_base(&mut self, time_ms: u64, lineage: Lineage, rdb: &[u8]) {
        let name = Base::name_for(&self.namer.next(0));
        let fill = |out: &mut dyn Write| Ok::<_, RepositoryError>(out.write_all(rdb));
        let (parts, _) = self.repository.write_parts(&name, fill).unwrap();
        let place = StreamPlace { lineage, repl_offset: self.offset, db: 0 };
        let (format, source, previous) = (BaseFormat::Rdb, String::new(), Vec::new());
        let base = Base { name, time_ms, place, format, source, previous, gap: None, parts };
        self.repository.complete_base(&base).unwrap();
        self.newest = base.name;
    }

    /// For each time, an object that adds a key.
    fn add_writes(&mut self, times_ms: impl IntoIterator<Item = u64>) {
        for time_ms in times_ms {
            let mut contents = LogContents::starting(self.newest.clone(), self.offset, 0);
            let mut command = Vec::new();
            encode::command(&mut command, &["SET", &time_ms.to_string(), "x"]);
            contents.push(time_ms, &command);
            let log = Log::of(&self.namer.next(0), &contents, HISTORY, HISTORY, 0);
            self.repository.write_log(&log.name, &contents).unwrap();
            (self.newest, self.offset) = (log.name, log.offsets.end);
        }
    }

    fn timeline(&self) -> Timeline {
        Timeline::open(self.folder.path(), None, &Progress::default()).unwrap()
    }

    fn prune(&self, cutoff_ms: u64) -> Result<usize, RepositoryError> {
        Pruned::to(
            Retention { cutoff_ms, keeps_displaced: true },
            &self.repository,
            false,
            &Progress::default(),
        )?;
        Ok(self.repository.catalog()?.logs.len())
    }
}

fn empty_rdb() -> Vec<u8> {
    RdbWriter::new(Vec::new(), Dialect::Redis62).unwrap().finish().unwrap()
}

fn keys_at(timeline: &Timeline, time_ms: u64) -> u64 {
    let (progress, mut keys) = (Progress::default(), 0);
    let location = timeline.find(Wanted::At(time_ms)).unwrap().location(&progress).unwrap();
    let mut count = |_: Item| {
        keys += 1;
        Ok(())
    };
    location.open(&progress).unwrap().read(&progress, &mut count).unwrap();
    keys
}

#[test]
fn a_restore_that_began_before_objects_were_merged_still_gets_its_moment() {
    let mut fixture = Fixture::new();
    fixture.add_writes(1..=40);
    let begun_before = fixture.timeline();
    assert_eq!(keys_at(&fixture.timeline(), 40), 40);
    assert_eq!(fixture.prune(0).unwrap(), 2);
    for timeline in [begun_before, fixture.timeline()] {
        for time_ms in [17, 0, 39, 40] {
            assert_eq!(keys_at(&timeline, time_ms), time_ms);
        }
    }
}

#[test]
fn a_moment_in_a_long_silence_comes_with_a_warning_that_merging_does_not_lose() {
    let mut fixture = Fixture::new();
    fixture.add_writes((1..=16).chain(200_001..=200_017));
    assert_eq!(fixture.prune(0).unwrap(), 3);
    let timeline = fixture.timeline();
    let notes = |time_ms| timeline.find(Wanted::At(time_ms)).unwrap().notes.concat();
    for time_ms in [17, 200_000] {
        assert!(notes(time_ms).contains("certain is 1970-01-01T00:00:00.016Z"), "{time_ms}");
    }
    assert_eq!(notes(16) + &notes(200_005), "");
}

#[test]
fn a_moment_between_two_connections_comes_with_a_warning_however_short_the_break() {
    let mut fixture = Fixture::new();
    fixture.add_writes((1..=16).map(|it| it * 10));
    fixture.namer.change_mark();
    fixture.add_writes((17..=33).map(|it| it * 10));
    for is_merged in [false, true] {
        let timeline = fixture.timeline();
        let notes = |time_ms| timeline.find(Wanted::At(time_ms)).unwrap().notes.concat();
        assert!(notes(165).contains("certain is 1970-01-01T00:00:00.160Z"), "{is_merged}");
        assert_eq!(notes(155) + &notes(160) + &notes(175), "");
        assert_eq!(fixture.prune(0).unwrap(), 3);
    }
}

#[test]
fn pruning_keeps_an_old_base_if_the_next_has_sound_checksums_but_cannot_be_loaded() {
    let mut twice = RdbWriter::new(Vec::new(), Dialect::Redis62).unwrap();
    for _ in 0..2 {
        twice.key(0, b"key", None, ValueRef::Packed(Kind::String, b"x")).unwrap();
    }
    for rdb in [&b"REDIS0009 but nothing that could follow"[..], &twice.finish().unwrap()] {
        let mut fixture = Fixture::new();
        fixture.add_writes(1..=2);
        fixture.add_base(3, Lineage::root(HISTORY), rdb);
        assert!(matches!(fixture.prune(10), Err(RepositoryError::Unreadable(_))));
        assert_eq!(keys_at(&fixture.timeline(), 1), 1);
    }
}

#[test]
fn after_a_failover_the_old_primarys_later_moments_are_an_abandoned_branch() {
    let mut fixture = Fixture::new();
    fixture.add_writes(1..=5);
    let ancestors = vec![Position { history: HISTORY, repl_offset: fixture.offset }];
    fixture.add_writes(6..=20);
    assert_eq!(fixture.prune(0).unwrap(), 2);
    fixture.add_base(100, Lineage { id: HistoryId([2; 20]), ancestors }, &empty_rdb());
    // The old primary's moments stay for as long as they are recent.
    assert_eq!(fixture.prune(10).unwrap(), 2);
    let timeline = fixture.timeline();
    for (time_ms, keys, is_abandoned) in
        [(5, 5, false), (6, 6, true), (20, 20, true), (100, 0, false)]
    {
        let notes = timeline.find(Wanted::At(time_ms)).unwrap().notes.concat();
        assert_eq!(
            (keys_at(&timeline, time_ms), notes.contains("abandoned")),
            (keys, is_abandoned)
        );
    }
    assert!(timeline.find(Wanted::At(50)).is_err());
}
