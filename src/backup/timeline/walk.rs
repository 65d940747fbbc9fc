//! Reads the commands of the log without running them.

use std::ops::Range;

use super::{Piece, RestoreError, Result, Timeline};
use crate::engine::{Args, Command, table};
use crate::log::Frame;
use crate::resp::number::parse_i64;
use crate::resp::{Limits, Parser};

const BATCH_COMMANDS: usize = 64;

pub struct Logged<'a> {
    /// Where its transaction starts, or else the command itself.
    pub unit_offset: u64,
    pub end_offset: u64,
    pub time_ms: u64,
    pub db: usize,
    pub args: Args<'a>,
    /// `None` for one that Perdure does not have.
    pub command: Option<&'static Command>,
}

impl Logged<'_> {
    /// False only for what is known to change no data.
    pub fn may_write(&self) -> bool {
        const IDLE: [&str; 7] =
            ["select", "ping", "replconf", "multi", "exec", "publish", "spublish"];
        self.command.is_none_or(|it| !IDLE.contains(&it.name))
    }
}

impl Timeline {
    /// Visits the commands of `piece` within `offsets`. Returns false as soon as `visit` does.
    pub(super) fn walk(
        &self,
        piece: &Piece,
        offsets: Range<u64>,
        mut visit: impl FnMut(&Logged) -> bool,
    ) -> Result<bool> {
        let offsets = offsets.start.max(piece.offsets.start)..offsets.end.min(piece.offsets.end);
        let mut goes_on = true;
        if offsets.is_empty() {
            return Ok(goes_on);
        }
        let mut visit_within = |it: &Logged| {
            goes_on = !offsets.contains(&it.unit_offset) || visit(it);
            goes_on && it.unit_offset < offsets.end
        };
        self.archive.read(piece, &mut |frames| {
            let reaches = |it: &&Frame| it.stamp.after(it.payload.len() as u64).0 > offsets.start;
            for frame in frames.iter().filter(reaches) {
                let walked = walk_frame(frame, &mut visit_within).ok_or_else(|| {
                    let name = self.archive.name_of(piece);
                    RestoreError::Refused(format!("{name} does not hold whole commands."))
                })?;
                if !walked {
                    return Ok(false);
                }
            }
            Ok(true)
        })?;
        Ok(goes_on)
    }
}

/// `None` if the frame is malformed.
fn walk_frame(frame: &Frame, visit: &mut impl FnMut(&Logged) -> bool) -> Option<bool> {
    let (mut at, mut db, mut transaction) = (0, frame.stamp.db as usize, None);
    while let Some(rest @ [first, ..]) = frame.payload.get(at..) {
        if matches!(first, b'\n' | b'\r') {
            at += 1;
            continue;
        }
        let batch = Parser::default().parse(rest, Limits::NONE, BATCH_COMMANDS).ok();
        for request in batch.filter(|it| !it.is_empty())?.iter() {
            let (args, command) = (request.args, table::find(request.args));
            let offset = frame.stamp.offset.saturating_add(at as u64);
            let unit_offset = transaction.unwrap_or(offset);
            match command.map_or("", |it| it.name) {
                "multi" => transaction = Some(offset),
                "exec" => transaction = None,
                "select" => db = parse_i64(args.get(1)?)?.try_into().ok()?,
                _ => {}
            }
            at += request.bytes.len();
            let (end_offset, time_ms) =
                (offset.saturating_add(request.bytes.len() as u64), frame.stamp.time_ms);
            if !visit(&Logged { unit_offset, end_offset, time_ms, db, args, command }) {
                return Some(false);
            }
        }
    }
    Some(true)
}
