//! Commands on a range of ranks, scores or members.

use std::ops::{Bound, Range};

use super::{Listing, collect, read, store};
use crate::engine::args::{Options, index_range, integer};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::float::parse_f64_leniently;
use crate::value::sorted_set::{LexBound, SortedSet, SortedSetView};

#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Rank,
    Score,
    Member,
}

/// What a command's name says about its range.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Options say it all.
    Open,
    Rising(By),
    Falling(By),
}

enum Interval<'a> {
    Ranks(i64, i64),
    Scores(Bound<f64>, Bound<f64>),
    Members(LexBound<'a>, LexBound<'a>),
}

impl<'a> Interval<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self, Error> {
        Ok(match by {
            By::Rank => Self::Ranks(integer(min)?, integer(max)?),
            By::Score => Self::Scores(score_bound(min)?, score_bound(max)?),
            By::Member => Self::Members(member_bound(min)?, member_bound(max)?),
        })
    }

    fn ranks(&self, set: SortedSetView, reverse: bool) -> Range<usize> {
        match *self {
            Self::Ranks(start, stop) if reverse => {
                let from_top = index_range(start, stop, set.len());
                set.len() - from_top.end..set.len() - from_top.start
            }
            Self::Ranks(start, stop) => index_range(start, stop, set.len()),
            Self::Scores(min, max) => set.ranks_by_score(min, max),
            Self::Members(min, max) => set.ranks_by_member(min, max, reverse),
        }
    }
}

fn score_bound(arg: &[u8]) -> Result<Bound<f64>, Error> {
    match arg {
        [b'(', score @ ..] => parse_f64_leniently(score).map(Bound::Excluded),
        score => parse_f64_leniently(score).map(Bound::Included),
    }
    .ok_or(Error::new("ERR min or max is not a float"))
}

fn member_bound(arg: &[u8]) -> Result<LexBound<'_>, Error> {
    match arg {
        b"-" => Ok(LexBound::BeforeAll),
        b"+" => Ok(LexBound::AfterAll),
        [b'[', member @ ..] => Ok(LexBound::Included(member)),
        [b'(', member @ ..] => Ok(LexBound::Excluded(member)),
        _ => Err(Error::new("ERR min or max not valid string range item")),
    }
}

struct Query<'a> {
    interval: Interval<'a>,
    reverse: bool,
    with_scores: bool,
    /// A negative offset selects nothing; a negative count, everything.
    offset: i64,
    count: i64,
}

impl<'a> Query<'a> {
    /// `start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]`
    fn parse(args: Args<'a>, form: Form, may_list_scores: bool) -> Result<Self, Error> {
        let (mut by, mut reverse) = match form {
            Form::Open => (None, None),
            Form::Rising(by) => (Some(by), Some(false)),
            Form::Falling(by) => (Some(by), Some(true)),
        };
        let (mut with_scores, mut offset, mut count) = (false, 0, -1);
        let mut options = Options(&args[2..]);
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "WITHSCORES" if may_list_scores => with_scores = true,
                "LIMIT" => {
                    let given = (options.value()?, options.value()?);
                    (offset, count) = (integer(given.0)?, integer(given.1)?);
                }
                "REV" if reverse.is_none() => reverse = Some(true),
                "BYSCORE" if by.is_none() => by = Some(By::Score),
                "BYLEX" if by.is_none() => by = Some(By::Member),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, reverse) = (by.unwrap_or(By::Rank), reverse.unwrap_or(false));
        let interval = match by {
            By::Rank if count != -1 => return Err(LIMIT_BY_RANK),
            By::Member if with_scores => return Err(SCORES_BY_MEMBER),
            By::Rank => {
                offset = 0;
                Interval::parse(by, args[0], args[1])?
            }
            _ if reverse => Interval::parse(by, args[1], args[0])?,
            _ => Interval::parse(by, args[0], args[1])?,
        };
        Ok(Self { interval, reverse, with_scores, offset, count })
    }

    fn ranks(&self, set: SortedSetView) -> Range<usize> {
        let all = self.interval.ranks(set, self.reverse);
        let skipped = usize::try_from(self.offset).unwrap_or(usize::MAX).min(all.len());
        let len = usize::try_from(self.count).unwrap_or(usize::MAX).min(all.len() - skipped);
        let start = if self.reverse { all.end - skipped - len } else { all.start + skipped };
        start..start + len
    }
}

const LIMIT_BY_RANK: Error = Error::new(
    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
);
const SCORES_BY_MEMBER: Error =
    Error::new("ERR syntax error, WITHSCORES not supported in combination with BYLEX");

/// ZRANGE and its older variants.
pub fn list(call: &mut Call, args: Args, form: Form) -> Outcome {
    let query = Query::parse(&args[2..], form, true)?;
    let set = read(call.db, args[1])?;
    let (elements, listing) =
        (set.range(query.ranks(set)), Listing::new(query.with_scores, call.reply));
    if query.reverse {
        listing.all(call.reply, elements.rev());
    } else {
        listing.all(call.reply, elements);
    }
    Ok(())
}

pub fn zrangestore(call: &mut Call, args: Args) -> Outcome {
    let query = Query::parse(&args[3..], Form::Open, false)?;
    let source = read(call.db, args[2])?;
    let set = collect(source.range(query.ranks(source)), call.config);
    store(call, args[1], set)
}

pub fn count(call: &mut Call, args: Args, by: By) -> Outcome {
    let interval = Interval::parse(by, args[2], args[3])?;
    call.reply.integer(interval.ranks(read(call.db, args[1])?, false).len());
    Ok(())
}

pub fn remove(call: &mut Call, args: Args, by: By) -> Outcome {
    let interval = Interval::parse(by, args[2], args[3])?;
    let removed = call.db.update(args[1], |set: &mut SortedSet| {
        let ranks = interval.ranks(set.view(), false);
        set.remove_range(ranks.clone());
        Ok::<_, Error>(Edit::changed_if(!ranks.is_empty(), ranks.len()))
    })?;
    call.reply.integer(removed);
    Ok(())
}
