//! Saves what it can of a folder that recovery refuses.
//!
//! - The base is an intact snapshot whose log reaches the newest one. Failing that, it is the
//!   newest one whose index is readable, without its damaged blocks.
//! - The log is replayed up to its first gap, which gives a state that the data really had.
//! - Whatever is left out is told in `losses`.

use std::sync::atomic::Ordering::Relaxed;

use super::remains::{Remains, unless_damaged};
use crate::disk::{Disk, ReadError};
use crate::engine::Replayer;
use crate::keyspace::{Expiry, Keyspace};
use crate::log::{Frame, Segment};
use crate::resp::number::parse_i64;
use crate::resp::{Limits, Parser};
use crate::snapshot::{Snapshot, snapshot_name};
use crate::store::folder::Base;
use crate::transfer::{MAX_DATABASES, Progress, counted, empty_keyspace, replay_config, timestamp};

/// What becomes of intact writes behind a gap in the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LaterWrites {
    Drop,
    /// They run on data that lacks the writes in the gap.
    Keep,
}

pub fn salvage(
    disk: &Disk,
    later_writes: LaterWrites,
    progress: &Progress,
    losses: &mut Vec<String>,
) -> Result<Keyspace, ReadError> {
    let remains = Remains::find(disk)?;
    let (mut base, mut keyspace) = load_base(&remains, progress, losses)?;
    let is_newest_unreadable =
        remains.snapshots.last().map_or(0, |it| it.summary.generation) < remains.last_snapshot;
    if is_newest_unreadable
        && !(remains.has_control && remains.unbroken_end(base)? >= remains.snapshot_offset)
    {
        let name = snapshot_name(remains.last_snapshot);
        let path = disk.path(&name);
        let blocks =
            unless_damaged(disk.map(&name).map_err(ReadError::from).and_then(Snapshot::reindex))?;
        // Part of the newest state is better than none, but not than all of an older one.
        let is_best = |(snapshot, broken_at): &(Snapshot, Option<usize>)| {
            remains.named.generation == remains.last_snapshot
                && (1..=MAX_DATABASES).contains(&snapshot.databases())
                && (broken_at.is_none()
                    || (base == Base::EMPTY
                        && remains.unbroken_end(base).is_ok_and(|end| end == 0)))
        };
        if let Some((snapshot, broken_at)) = blocks.filter(is_best) {
            let rest =
                broken_at.map_or(String::new(), |at| format!(", and any keys from byte {at} on"));
            losses.push(format!(
                "Any function libraries in {}, whose index is gone{rest}.",
                path.display()
            ));
            (base, keyspace) = (remains.named, salvage_snapshot(&snapshot, progress, losses));
        } else {
            losses.push(format!(
                "Whatever only {} held, as the file or its index is gone. The repair starts from {} instead.",
                path.display(),
                if base == Base::EMPTY { "no data".into() } else { snapshot_name(base.generation) },
            ));
        }
    }
    let mut replay = Replay {
        replayer: Replayer::new(keyspace, &replay_config()),
        later_writes,
        offset: base.offset,
        time_ms: None,
        dropped_commands: None,
        losses,
    };
    remains.for_each_frame(base, |segment, frame| {
        progress.loaded_bytes.fetch_add(frame.payload.len() as u64, Relaxed);
        replay.add(segment, &frame);
    })?;
    let Replay { replayer, offset, time_ms, dropped_commands, .. } = replay;
    let since = time_ms.map_or("the snapshot".into(), timestamp);
    if let Some(commands) = dropped_commands {
        losses.push(format!(
            "{} behind the gap, up to {since}. They are intact, and --keep-later-writes applies them all the same.",
            counted(commands, "command"),
        ));
    }
    if let Some(reason) = remains.why_more_may_follow(base, offset)? {
        losses.push(format!("Any writes after {since}: {reason}."));
    }
    Ok(replayer.into_keyspace())
}

fn load_base(
    remains: &Remains,
    progress: &Progress,
    losses: &mut Vec<String>,
) -> Result<(Base, Keyspace), ReadError> {
    let Some(newest) = remains.snapshots.last() else { return Ok((Base::EMPTY, empty_keyspace())) };
    for snapshot in remains.snapshots.iter().rev() {
        if remains.unbroken_end(snapshot.into())? >= newest.summary.offset
            && let Some(keyspace) =
                unless_damaged(snapshot.load(MAX_DATABASES, &progress.loaded_bytes))?
        {
            return Ok((snapshot.into(), keyspace));
        }
    }
    if newest.summary.logged && remains.unbroken_end(Base::EMPTY)? >= newest.summary.offset {
        return Ok((Base::EMPTY, empty_keyspace()));
    }
    Ok((newest.into(), salvage_snapshot(newest, progress, losses)))
}

/// Loads the keys of the intact blocks of a snapshot that has no more than `MAX_DATABASES`.
pub fn salvage_snapshot(
    snapshot: &Snapshot,
    progress: &Progress,
    losses: &mut Vec<String>,
) -> Keyspace {
    let mut keyspace = empty_keyspace();
    keyspace.set_libraries(snapshot.summary.libraries.clone());
    let lost = snapshot.salvage(&progress.loaded_bytes, |db, record| {
        keyspace.select(db);
        keyspace.set(
            record.key,
            record.value().to_value(),
            record.deadline_ms.map_or(Expiry::Clear, Expiry::At),
        );
    });
    losses.extend(lost.into_iter().map(|lost| {
        let (keys, db, cause) = (counted(lost.keys, "key"), lost.db, lost.cause);
        format!("{keys} of database {db}, names included ({cause}).")
    }));
    keyspace
}

struct Replay<'a> {
    replayer: Replayer,
    later_writes: LaterWrites,
    /// Where the last intact frame ends, and when it first ran.
    offset: u64,
    time_ms: Option<u64>,
    /// `None` until a gap has stopped the replay.
    dropped_commands: Option<u64>,
    losses: &'a mut Vec<String>,
}

impl Replay<'_> {
    fn add(&mut self, segment: &Segment, frame: &Frame) {
        let place = || format!("byte {} of {}", frame.at, segment.file.path.display());
        if frame.stamp.offset > self.offset {
            self.losses.push(format!(
                "A gap of {} of commands, written {}up to {}. The log resumes at {}.",
                counted(frame.stamp.offset - self.offset, "byte"),
                self.time_ms.map_or(String::new(), |ms| format!("from {} ", timestamp(ms))),
                timestamp(frame.stamp.time_ms),
                place()
            ));
            if self.later_writes == LaterWrites::Drop {
                self.dropped_commands.get_or_insert(0);
            }
        }
        // One command at a time, so that one that fails for want of lost data stops no other.
        let (mut rest, mut offset, mut db) =
            (&frame.payload[..], frame.stamp.offset, frame.stamp.db as usize);
        while !rest.trim_ascii_start().is_empty() {
            offset += (rest.len() - rest.trim_ascii_start().len()) as u64;
            rest = rest.trim_ascii_start();
            let batch = Parser::default().parse(rest, Limits::NONE, 1).ok();
            let Some(request) = batch.as_ref().and_then(|batch| batch.iter().next()) else {
                self.losses
                    .push(format!("The rest of the frame at {}, which is not commands.", place()));
                break;
            };
            match (request.args, &mut self.dropped_commands) {
                ([name, number], _) if name.eq_ignore_ascii_case(b"select") => {
                    db = parse_i64(number).map_or(usize::MAX, |db| db as usize).min(MAX_DATABASES);
                }
                _ if offset < self.offset => {}
                (_, Some(dropped)) => *dropped += 1,
                (_, None) => {
                    if let Err(error) =
                        self.replayer.apply(request.bytes, 0, db, frame.stamp.time_ms)
                    {
                        self.losses.push(format!("A write in the frame at {}: {error}.", place()));
                    }
                }
            }
            (rest, offset) = (&rest[request.bytes.len()..], offset + request.bytes.len() as u64);
        }
        let offset = offset + rest.len() as u64;
        if offset > self.offset {
            (self.offset, self.time_ms) = (offset, Some(frame.stamp.time_ms));
        }
    }
}
