//! What `perdure history` says: the ranges that can be restored, and what happened in them.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::walk::Logged;
use super::{Mark, RestoreError, Result, Span, Timeline};
use crate::resp::glob;
use crate::transfer::{Bytes, Progress, Shown, counted, timestamp};

#[derive(Serialize)]
pub struct History {
    source: String,
    /// Those of the newest history, oldest first, and then those of abandoned branches.
    ranges: Vec<Range>,
    /// Damaged and missing files.
    pub faults: Vec<String>,
}

#[derive(Serialize)]
struct Range {
    from: Point,
    to: Point,
    abandoned: bool,
    /// The index in the timeline's branches.
    #[serde(skip)]
    branch: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    /// Whether the writes between the range before and this one are not stored.
    follows_gap: bool,
    bases: usize,
    events: VecDeque<Event>,
    /// How many older events are left out.
    omitted: u64,
}

#[derive(Serialize)]
struct Point {
    time: String,
    time_ms: u64,
    position: Mark,
}

#[derive(Serialize)]
struct Event {
    #[serde(flatten)]
    at: Point,
    #[serde(flatten)]
    what: What,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum What {
    Destructive {
        db: usize,
        command: String,
    },
    /// Values are left out, since a listing may end up in a mail or a ticket.
    Write {
        db: usize,
        command: String,
        key: Bytes<'static>,
    },
    ClockStep {
        back_ms: u64,
    },
}

struct Lister<'a> {
    timeline: &'a Timeline,
    globs: &'a [Vec<u8>],
    limit: usize,
    progress: &'a Progress,
    /// How far each piece has been listed. Branches share their beginnings.
    listed: HashMap<usize, u64>,
    faults: Vec<String>,
}

impl History {
    /// Lists the writes to keys that match one of `globs` too, and the last `limit` events per range.
    pub fn of(
        timeline: &Timeline,
        globs: &[Vec<u8>],
        limit: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let faults = timeline.faults.iter().map(|it| it.text.clone()).collect();
        let mut lister =
            Lister { timeline, globs, limit, progress, listed: HashMap::new(), faults };
        let log_bytes = |span: &Span| span.end() - span.first_mark().offset;
        progress
            .total_bytes
            .fetch_add(timeline.branches.iter().flatten().map(log_bytes).sum(), Relaxed);
        let mut ranges = Vec::<Range>::new();
        for (branch, spans) in timeline.branches.iter().enumerate() {
            for (index, span) in spans.iter().enumerate() {
                let mut range = Range {
                    from: Point::new(span.first_ms(), span.first_mark()),
                    to: Point::new(span.last_ms, span.last_mark()),
                    abandoned: branch > 0,
                    branch,
                    server: span.server.clone(),
                    follows_gap: index > 0,
                    bases: span.bases.len(),
                    events: VecDeque::new(),
                    omitted: 0,
                };
                if !ranges.iter().any(|it| it.to.position == range.to.position) {
                    lister.list(span, &mut range)?;
                    ranges.push(range);
                }
            }
        }
        Ok(Self { source: timeline.name.clone(), ranges, faults: lister.faults })
    }
}

impl Lister<'_> {
    fn list(&mut self, span: &Span, range: &mut Range) -> Result<()> {
        let mut last_ms = 0;
        for piece in &span.pieces {
            let listed = self.listed.entry(piece.index).or_default();
            let offsets = std::mem::replace(listed, piece.offsets.end.max(*listed))..u64::MAX;
            let walked = self.timeline.walk(piece, offsets, |logged| {
                let back_ms =
                    std::mem::replace(&mut last_ms, logged.time_ms).saturating_sub(logged.time_ms);
                let step = (back_ms > 0).then_some(What::ClockStep { back_ms });
                for what in step.into_iter().chain(self.describe(logged)) {
                    let at =
                        Point::new(logged.time_ms, Mark::new(piece.history, logged.unit_offset));
                    range.events.push_back(Event { at, what });
                    if range.events.len() > self.limit {
                        range.events.pop_front();
                        range.omitted += 1;
                    }
                }
                true
            });
            match walked {
                Err(RestoreError::Unreadable(error)) => self.faults.push(error.to_string()),
                walked => drop(walked?),
            }
            self.progress.loaded_bytes.fetch_add(piece.offsets.end - piece.offsets.start, Relaxed);
        }
        Ok(())
    }

    fn describe(&self, logged: &Logged) -> Option<What> {
        let (db, args, command) = (logged.db, logged.args, logged.command?);
        if matches!(command.name, "flushall" | "flushdb" | "swapdb") {
            let words: Vec<_> =
                args.iter().take(3).map(|it| Shown(it).to_string().to_uppercase()).collect();
            return Some(What::Destructive { db, command: words.join(" ") });
        }
        let mut found = None;
        command.keys.visit(args, |key| {
            found = self.globs.iter().any(|it| glob::matches(it, key)).then_some(key);
            found.is_none() && !self.globs.is_empty()
        });
        let key = found?.to_vec().into();
        Some(What::Write { db, command: command.name.replace('|', " ").to_uppercase(), key })
    }
}

impl Point {
    fn new(time_ms: u64, position: Mark) -> Self {
        Self { time: timestamp(time_ms), time_ms, position }
    }
}

impl fmt::Display for History {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.ranges.is_empty() {
            writeln!(out, "{} holds nothing that can be restored.", self.source)?;
        }
        // People and scripts take the last line for the latest, so the newest history comes last.
        for range in self.ranges.chunk_by(|one, next| one.branch == next.branch).rev().flatten() {
            let Range { from, to, abandoned, server, follows_gap, bases, events, omitted, .. } =
                range;
            if *follows_gap {
                writeln!(out, "Gap: no moment between these ranges can be restored.")?;
            }
            let title = if *abandoned { "Abandoned branch" } else { "Restorable" };
            let bases = counted(*bases as u64, "base");
            write!(out, "{title}: {} to {}", from.time, to.time)?;
            let server = server.as_ref().map_or(String::new(), |it| format!(" from {it}"));
            writeln!(out, " (positions {} to {}, {bases}{server})", from.position, to.position)?;
            if *omitted > 0 {
                writeln!(out, "  Left out by --limit: {}", counted(*omitted, "earlier event"))?;
            }
            for Event { at, what } in events {
                writeln!(out, "  {}  {:<20}  {what}", at.time, at.position)?;
            }
        }
        self.faults.iter().try_for_each(|fault| writeln!(out, "Damage: {fault}."))
    }
}

impl fmt::Display for What {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Destructive { db, command } => write!(out, "db {db}  {command}"),
            Self::Write { db, command, key } => write!(out, "db {db}  {command} {}", Shown(key)),
            Self::ClockStep { back_ms } => write!(out, "the clock stepped back by {back_ms} ms"),
        }
    }
}
