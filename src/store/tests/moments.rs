//! A time means the log before the first later frame, whatever the clock has done.

use super::rig::{Clock, Node, config, with_node};
use crate::backup::timeline::{History, Timeline, Wanted};
use crate::disk::sim::SimDisk;
use crate::transfer::{Item, Progress};

#[test]
fn a_snapshot_from_after_the_clock_stepped_back_is_not_taken_for_an_earlier_moment() {
    let (disk, clock, folder) =
        (SimDisk::default(), Clock::default(), tempfile::tempdir().unwrap());
    let start_ms = clock.now_ms();
    let write = |node: &mut Node| {
        for (key, time_ms) in [10, 20, 50, 30, 35, 60].into_iter().enumerate() {
            clock.advance((start_ms + time_ms).wrapping_sub(clock.now_ms()));
            node.run(&format!("SET {key} value"));
            node.save().unwrap();
        }
    };
    with_node(&disk, &config(""), &clock, write).unwrap();
    for (name, bytes) in disk.files() {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }

    let progress = &Progress::default();
    let timeline = Timeline::open(folder.path(), None, progress).unwrap();
    for (time_ms, expected) in [(19, 1), (20, 2), (40, 2), (49, 2), (50, 5), (59, 5), (60, 6)] {
        let mut moment = timeline.find(Wanted::At(start_ms + time_ms)).unwrap();
        let (location, mut keys) = (moment.location(progress).unwrap(), 0);
        let mut count = |_: Item| {
            keys += 1;
            Ok(())
        };
        location.open(progress).unwrap().read(progress, &mut count).unwrap();
        assert_eq!(keys, expected, "at {time_ms}");
    }
    let history = History::of(&timeline, &[], 10, progress).unwrap().to_string();
    assert!(history.contains("the clock stepped back by 20 ms"), "{history}");
}
