//! Adding members and changing their scores.

use ahash::AHashMap;

use super::collect;
use super::members::reply_score;
use crate::engine::args::{Keyword, float};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::value::MIN_BUILT_AT_ONCE;
use crate::value::sorted_set::{Scored, SortedSet};

#[derive(Clone, Copy, Default)]
pub struct AddOptions {
    pub only_new: bool,
    pub only_existing: bool,
    only_greater: bool,
    only_less: bool,
    count_changed: bool,
    increment: bool,
}

impl AddOptions {
    /// Also returns what follows the options. Those that concern scores are for ZADD alone.
    #[inline]
    pub fn parse(mut rest: Args<'_>, has_scores: bool) -> (Self, Args<'_>) {
        let mut options = Self::default();
        while let [word @ [b'A'..=b'z', ..], tail @ ..] = rest {
            match Keyword::new(word).as_str() {
                "NX" => options.only_new = true,
                "XX" => options.only_existing = true,
                "CH" => options.count_changed = true,
                "GT" if has_scores => options.only_greater = true,
                "LT" if has_scores => options.only_less = true,
                "INCR" if has_scores => options.increment = true,
                _ => break,
            }
            rest = tail;
        }
        (options, rest)
    }

    /// The member's next score, or `None` if a condition forbids one.
    #[inline]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increment { old + given } else { given };
        let forbidden =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!forbidden).then_some(new)
    }

    fn check(self, element_count: usize) -> Outcome {
        let text = if self.only_new && self.only_existing {
            "ERR XX and NX options at the same time are not compatible"
        } else if u8::from(self.only_new) + u8::from(self.only_greater) + u8::from(self.only_less)
            > 1
        {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.increment && element_count > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        };
        Err(Error::new(text))
    }
}

/// `ZADD key [NX|XX] [GT|LT] [CH] [INCR] score member ...` and `ZINCRBY key increment member`
pub fn zadd(call: &mut Call, args: Args, increment: bool) -> Outcome {
    let (mut options, rest) = AddOptions::parse(&args[2..], true);
    options.increment |= increment;
    let (pairs @ [_, ..], []) = rest.as_chunks() else { return Err(Error::SYNTAX) };
    options.check(pairs.len())?;
    add_all(call, args[1], pairs, options, |&[score, member]| Ok((member, float(score)?)))
}

/// Adds what `parse` makes of each group of arguments, unless it refuses any, and replies.
#[inline]
pub fn add_all<'a, Group>(
    call: &mut Call,
    key: &[u8],
    groups: &[Group],
    options: AddOptions,
    parse: impl Fn(&Group) -> Result<Scored<'a>, Error>,
) -> Outcome {
    // The usual single element is parsed once and allocates nothing.
    let (first, others) = groups.split_first().ok_or(Error::SYNTAX)?;
    let (first, others) = (parse(first)?, others.iter().map(parse).collect::<Result<Vec<_>, _>>()?);
    let limits = &call.config.encodings;
    let (mut added, mut changed, mut last_score) = (0usize, 0usize, None);
    call.db.update(key, |set: &mut SortedSet| {
        let mut elements = std::iter::once(first).chain(others);
        if groups.len() >= MIN_BUILT_AT_ONCE && set.view().is_empty() {
            let mut scores = AHashMap::with_capacity(groups.len());
            for (member, given) in elements.by_ref() {
                if let Some(score) = options.decide(scores.get(member).copied(), given) {
                    changed += usize::from(scores.insert(member, score) != Some(score));
                }
            }
            (added, *set) = (scores.len(), collect(scores.into_iter(), call.config));
        }
        for (member, given) in elements {
            added += usize::from(set.upsert(member, limits, |old| {
                last_score = options.decide(old, given);
                last_score
                    .filter(|&new| !new.is_nan() && Some(new) != old)
                    .inspect(|_| changed += 1)
            }));
        }
        if last_score.is_some_and(f64::is_nan) {
            return Err(Error::new("ERR resulting score is not a number (NaN)"));
        }
        if groups.len() > limits.zset_max_listpack_entries {
            set.mark_skiplist();
        }
        Ok(Edit::changed_if(changed > 0, ()))
    })?;
    if options.increment {
        call.db.name_write(&["zincr"]);
        reply_score(call.reply, last_score);
    } else {
        call.reply.integer(if options.count_changed { changed } else { added });
    }
    Ok(())
}
