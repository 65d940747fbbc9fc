//! What goes wrong with a disk, and the start that follows.

use std::io::ErrorKind;

use super::ledger::{Ledger, Moment, Survives};
use super::run::{Run, apart, one_in, one_of};
use crate::config::Config;
use crate::disk::BLOCK_BYTES;
use crate::disk::sim::{Fault, Operation, SimDisk};
use crate::log::{SEGMENT_PREFIX, Segment, segment_name};
use crate::snapshot::SNAPSHOT_PREFIX;
use crate::store::StoreError;
use crate::store::folder::generations;
use crate::store::tests::rig::{Clock, Node, open_store, with_node};

const OPERATIONS: [Operation; 10] = {
    use Operation::*;
    [Open, Read, Create, Write, Allocate, Sync, DropCache, Rename, Remove, SyncFolder]
};

/// Makes an operation fail soon, once or for good, or leaves little space.
pub fn provoke(disk: &SimDisk, run: &Run) {
    if one_in(4) {
        let free_bytes = one_of(&[0, 100, 5000, 20_000, 50_000]);
        run.trace(format_args!("    {free_bytes} bytes are free"));
        return disk.set_free_bytes(Some(free_bytes));
    }
    let (operation, lasts) = (one_of(&OPERATIONS), one_in(3));
    // The writer waits for space without end, which here nothing would interrupt.
    let may_be_full = !(lasts && operation == Operation::Write);
    let error = if may_be_full && one_in(2) { ErrorKind::StorageFull } else { ErrorKind::Other };
    let fault = Fault { operation, after: one_of(&[0, 0, 1, 2, 3, 5, 9]), error, lasts };
    run.trace(format_args!("    {fault:?}"));
    disk.set_fault(Some(fault));
}

pub fn heal(disk: &SimDisk) {
    disk.set_fault(None);
    disk.set_free_bytes(None);
    disk.lose_power_after(u32::MAX.into());
}

/// Ends the process, and perhaps cuts the power. Returns what a write must survive to be left.
pub fn crash(disk: &mut SimDisk, run: &Run) -> Survives {
    run.count("crashes");
    run.add("disk operations", disk.steps());
    run.add("failed disk operations", disk.failures());
    let (cuts_power, has_lost_pages) = (!one_in(3), disk.has_lost_pages());
    run.count(if cuts_power { "power cuts" } else { "kills" });
    *disk = disk.after_kill();
    if cuts_power {
        *disk = disk.after_power_cut(&mut fastrand::Rng::new());
    }
    heal(disk);
    if cuts_power || has_lost_pages { Survives::PowerCut } else { Survives::Kill }
}

/// Starts a store, through any number of further crashes. Returns the worst of those with it.
pub fn start<'a>(
    disk: &mut SimDisk,
    config: &Config,
    clock: &Clock,
    run: &'a Run,
) -> (Node<'a>, Survives) {
    let mut worst = Survives::Nothing;
    loop {
        match fastrand::u32(..10) {
            _ if run.is_over() => {}
            0 | 1 => disk.lose_power_after(fastrand::u64(..24)),
            2 => provoke(disk, run),
            _ => {}
        }
        let torn_before = torn_tails(disk);
        match apart(|| Node::recover(run.keep(open_store(disk, config, clock)?))) {
            Ok(node) => {
                run.add("torn tails", torn_tails(disk) - torn_before);
                return (node, worst);
            }
            Err(error) => {
                assert!(disk.failures() > 0 || !disk.has_power(), "a start is refused: {error}");
                run.count("crashes during recovery");
                worst = worst.max(crash(disk, run));
            }
        }
    }
}

/// Damages one file in a copy of a disk that has lost power. A start there must find what it would
/// have found anyway, or refuse. With `has_fallback`, no snapshot is worth a refusal.
pub fn check_damaged_copy(
    disk: &SimDisk,
    config: &Config,
    ledger: &Ledger,
    has_fallback: bool,
    run: &Run,
) {
    let mut files = disk.files();
    let Some(name) = fastrand::choice(files.keys()).cloned() else { return };
    let bytes = files.get_mut(&name).expect("it was listed");
    let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let mut tear_offset = None;
    match fastrand::u32(..4) {
        0 => bytes.truncate(fastrand::usize(..=bytes.len())),
        1.. if used > 0 && !one_in(3) => {
            let byte = fastrand::usize(..used);
            tear_offset = frame_in_last_group(disk, &name, byte);
            bytes[byte] ^= 1 << fastrand::u32(..8);
        }
        _ => drop(files.remove(&name)),
    }
    run.trace(format_args!(
        "    {name} is damaged in a copy: {:?}",
        files.get(&name).map(Vec::len)
    ));
    let copy = SimDisk::with_files(files);
    match start_briefly(&copy, config) {
        Ok(found) => {
            // That damage cannot be told from a tear. It costs its frame and the rest of the group.
            let is_tear = tear_offset.is_some_and(|offset| found.offset >= offset)
                && torn_tails(&copy) > torn_tails(disk);
            ledger.check(&found, if is_tear { Survives::Nothing } else { Survives::PowerCut }, run);
            run.count("damaged copies recovered");
        }
        Err(error) => {
            assert!(error.to_string().contains(&name), "a refusal does not name {name}: {error}");
            assert!(!(has_fallback && name.starts_with(SNAPSHOT_PREFIX)), "no fallback: {error}");
            run.count("damaged copies refused");
        }
    }
}

/// Whichever of the snapshots that retention has left is the newest, the log must lead on from it.
pub fn check_history(disk: &SimDisk, config: &Config, ledger: &Ledger, run: &Run) {
    let mut files = disk.files();
    let snapshots: Vec<_> =
        disk.names().into_iter().filter(|it| it.starts_with(SNAPSHOT_PREFIX)).collect();
    let Some(kept) = fastrand::choice(1..snapshots.len()) else { return };
    files.retain(|name, _| !snapshots[kept..].contains(name));
    let found = start_briefly(&SimDisk::with_files(files), config);
    let found =
        found.unwrap_or_else(|error| panic!("{} lacks its log: {error}", snapshots[kept - 1]));
    ledger.check(&found, Survives::PowerCut, run);
    run.count("starts from older snapshots");
}

/// The offset of the frame that holds `byte` of the file, if no frame or segment after it says that
/// it was synced. The layout is that of `docs/formats.md`.
fn frame_in_last_group(disk: &SimDisk, name: &str, byte: usize) -> Option<u64> {
    let newest = generations(&disk.names(), SEGMENT_PREFIX).pop().map(segment_name);
    let segment = Segment::open(disk.disk().map(&newest.filter(|it| it == name)?).ok()?).ok()?;
    let mut frames = segment.frames(None);
    frames.by_ref().for_each(drop);
    let word = |at| u64::from_le_bytes(segment.file.read(at, 8).unwrap().try_into().unwrap());
    let (mut at, mut offset) = (BLOCK_BYTES, None);
    while at < frames.end().byte as usize {
        let next = at + 72 + word(at + 16).next_multiple_of(8) as usize;
        if (at..next).contains(&byte) {
            offset = Some(word(at + 32));
        } else if word(at + 48) > byte as u64 {
            return None;
        }
        at = next;
    }
    offset
}

fn start_briefly(disk: &SimDisk, config: &Config) -> Result<Moment, StoreError> {
    let read = |node: &mut Node| node.store.with_engine(Moment::of);
    apart(|| with_node(disk, config, &Clock::default(), read))
}

fn torn_tails(disk: &SimDisk) -> u64 {
    disk.names().iter().filter(|name| name.contains(".torn-at-")).count() as u64
}
