//! Finds the cut in the log that a time or a position names.

use std::fmt;
use std::str::FromStr;

use jiff::{SpanRelativeTo, Timestamp};

use super::{Result, Span, Timeline};
use crate::log::HistoryId;
use crate::transfer::{now_ms, timestamp};

/// A smaller time was probably meant as Unix seconds.
const LIKELY_SECONDS: u64 = 100_000_000_000;

#[derive(Clone, Copy)]
pub enum Wanted {
    Latest,
    /// The log before the first frame that is later than these Unix milliseconds.
    At(u64),
    Before(Mark),
}

/// A position as people see it: the start of a history's id, and an offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    history: [u8; 4],
    pub offset: u64,
}

pub struct Moment<'a> {
    pub(super) timeline: &'a Timeline,
    pub(super) span: &'a Span,
    pub mark: Mark,
    pub time_ms: u64,
    /// What its user should know.
    pub notes: Vec<String>,
}

/// Takes RFC 3339, Unix milliseconds, or the like of "10 minutes ago".
pub fn parse_time(text: &str) -> Result<u64, &'static str> {
    parse_time_at(text.trim(), now_ms())
        .ok_or("give a time such as 2030-01-31T14:05:00Z, Unix milliseconds, or \"10 minutes ago\"")
}

fn parse_time_at(text: &str, now_ms: u64) -> Option<u64> {
    if let Some(length) = text.strip_suffix(" ago") {
        let length = length.parse::<jiff::Span>().ok()?;
        let length = length.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        return now_ms.checked_sub(length.as_millis().try_into().ok()?);
    }
    text.parse().ok().or_else(|| text.parse::<Timestamp>().ok()?.as_millisecond().try_into().ok())
}

impl Mark {
    pub(super) fn new(HistoryId([a, b, c, d, ..]): HistoryId, offset: u64) -> Self {
        Self { history: [a, b, c, d], offset }
    }
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(history, offset): (&str, &str)| {
            Some(Self {
                history: hex::FromHex::from_hex(history).ok()?,
                offset: offset.parse().ok()?,
            })
        };
        let mark = text.split_once(':').and_then(parse);
        mark.ok_or("give a position as `perdure history` shows it, such as 3fa81c07:52114")
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{}:{}", hex::encode(self.history), self.offset))
    }
}

impl serde::Serialize for Mark {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl Timeline {
    /// An abandoned branch is used only for what the newest history does not cover.
    pub fn find(&self, wanted: Wanted) -> Result<Moment<'_>> {
        let mut notes: Vec<_> = self.faults.iter().map(|it| format!("{}.", it.text)).collect();
        for (index, branch) in self.branches.iter().enumerate() {
            for span in branch {
                let cut = match wanted {
                    Wanted::At(time_ms) => self.cut_at(span, time_ms)?,
                    Wanted::Before(mark) => self.cut_before(span, mark)?,
                    Wanted::Latest => {
                        let is_last =
                            index == 0 && branch.last().is_some_and(|it| it.end() == span.end());
                        let is_known = !self.faults.iter().any(|it| it.hides_end);
                        (is_last && is_known).then(|| (span.last_mark(), span.last_stored_ms()))
                    }
                };
                let Some((mark, time_ms)) = cut else { continue };
                if index > 0 {
                    notes.push("That moment is on a branch that the source has abandoned.".into());
                }
                notes.extend(span.server.as_ref().map(|server| {
                    format!("That moment is from {server}. `perdure history` lists the backups from other addresses.")
                }));
                if let Wanted::At(_) = wanted {
                    notes.extend(note_on_late_times(span, mark, time_ms));
                }
                return Ok(Moment { timeline: self, span, mark, time_ms, notes });
            }
        }
        Err(match wanted {
            _ if self.branches.is_empty() && self.faults.is_empty() => {
                self.refusal("there is no complete backup; take one with `perdure backup`")
            }
            Wanted::At(time_ms @ ..LIKELY_SECONDS) => self.refusal(format_args!(
                "{} is not covered; a plain number counts milliseconds",
                timestamp(time_ms)
            )),
            Wanted::At(time_ms) => {
                self.refusal(format_args!("{} is not covered", timestamp(time_ms)))
            }
            Wanted::Before(mark) => self.refusal(format_args!("position {mark} is not covered")),
            Wanted::Latest => {
                self.refusal("the latest state is not there. Put back an intact copy of any file named here, or name an earlier moment with --at")
            }
        })
    }

    fn cut_at(&self, span: &Span, time_ms: u64) -> Result<Option<(Mark, u64)>> {
        if !(span.first_ms()..=span.last_ms).contains(&time_ms) {
            return Ok(None);
        }
        for piece in span.pieces.iter().filter(|it| it.last_ms > time_ms && !it.offsets.is_empty())
        {
            let mut cut = piece.offsets.start;
            let is_all_earlier = piece.first_ms <= time_ms
                && self
                    .walk(piece, piece.offsets.clone(), |it| {
                        cut = it.unit_offset;
                        it.time_ms <= time_ms
                    })
                    .map_err(|error| span.with_remedy(piece, error))?;
            if !is_all_earlier {
                return Ok(Some((Mark::new(piece.history, cut), time_ms)));
            }
        }
        Ok(Some((span.last_mark(), time_ms)))
    }

    /// A position inside a transaction stands for its start.
    fn cut_before(&self, span: &Span, mark: Mark) -> Result<Option<(Mark, u64)>> {
        let is_named = |history| Mark::new(history, mark.offset) == mark;
        let mut pieces = span.pieces.iter().filter(|it| is_named(it.history));
        if let Some(piece) = pieces.clone().find(|it| it.offsets.contains(&mark.offset)) {
            let mut cut = (piece.offsets.end, piece.last_ms);
            self.walk(piece, piece.offsets.clone(), |it| {
                let is_before = it.end_offset <= mark.offset;
                cut = if is_before { cut } else { (it.unit_offset, it.time_ms) };
                is_before
            })?;
            return Ok(Some((Mark { offset: cut.0, ..mark }, cut.1)));
        }
        let base = span.bases.iter().find(|it| is_named(it.history) && it.offset == mark.offset);
        let end_ms = pieces.find(|it| it.offsets.end == mark.offset).map(|it| it.last_ms);
        Ok(base.map(|it| it.time_ms).or(end_ms).map(|time_ms| (mark, time_ms)))
    }
}

/// For a time at which no backup listened to a source that keeps no times.
fn note_on_late_times(span: &Span, cut: Mark, time_ms: u64) -> Option<String> {
    let (before, after) =
        span.pieces.split_at(span.pieces.partition_point(|it| it.offsets.end <= cut.offset));
    let next = after.first().filter(|it| it.is_timed_late && it.first_ms > time_ms)?;
    let bases = span.bases.iter().filter(|it| it.offset <= cut.offset).map(|it| it.time_ms);
    let certain_ms = before.iter().map(|it| it.last_ms).chain(bases).max()?;
    (certain_ms < time_ms).then(|| {
        format!(
            "The last moment that is certain is {}, and this is its data. No backup is known to have \
             been connected from then until {}, so writes that it received later may have run before \
             {}, and are left out. To cut at a write, give --before its position from `perdure history`.",
            timestamp(certain_ms),
            timestamp(next.first_ms),
            timestamp(time_ms)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::parse_time_at;

    #[test]
    fn a_time_is_exact_to_the_millisecond_and_never_guessed() {
        const NOW_MS: u64 = 1_800_000_000_000;
        for (text, expected) in [
            ("1799999999123", Some(1_799_999_999_123)),
            ("2027-01-15T08:00:00.001Z", Some(NOW_MS + 1)),
            ("2027-01-15T09:00:00+01:00", Some(NOW_MS)),
            ("10 minutes ago", Some(NOW_MS - 600_000)),
            ("1 day 2h ago", Some(NOW_MS - 26 * 3_600_000)),
            ("2027-01-15T08:00:00", None),
            ("10 minutes", None),
            ("-5m ago", None),
            ("1 month ago", None),
            ("99999 days ago", None),
            ("1960-01-01T00:00:00Z", None),
        ] {
            assert_eq!(parse_time_at(text, NOW_MS), expected, "{text}");
        }
    }
}
