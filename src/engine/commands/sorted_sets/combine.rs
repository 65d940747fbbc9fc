//! Unions, intersections and differences of sorted sets and plain sets.
//!
//! Scores are added from the smallest input to the largest, as Redis adds them. So the rounding of
//! a sum does not depend on hash order, and a stored result replays exactly.

use std::borrow::Cow;

use ahash::HashMap;

use super::{Listing, collect, store};
use crate::engine::args::{Keyword, Options, cardinality_limit, integer};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Keyspace;
use crate::resp::float::parse_f64;
use crate::value::set::{Member, SetView};
use crate::value::sorted_set::SortedSetView;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

/// The members of a plain set all have the score 1.
#[derive(Clone, Copy)]
enum Source<'a> {
    Sorted(SortedSetView<'a>),
    Plain(SetView<'a>),
}

type Element<'a> = (Cow<'a, [u8]>, f64);

impl<'a> Source<'a> {
    fn read(db: &'a Keyspace, key: &[u8]) -> Result<Self, Error> {
        let Some(entry) = db.lookup(key) else { return Ok(Self::Sorted(SortedSetView::default())) };
        let value = entry.value();
        value.view().map(Self::Sorted).or(value.view().map(Self::Plain)).ok_or(Error::WRONG_TYPE)
    }

    fn len(self) -> usize {
        match self {
            Self::Sorted(set) => set.len(),
            Self::Plain(set) => set.len(),
        }
    }

    fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Sorted(set) => set.score(member),
            Self::Plain(set) => set.contains(member).then_some(1.0),
        }
    }

    fn elements(self) -> Box<dyn Iterator<Item = Element<'a>> + 'a> {
        match self {
            Self::Sorted(set) => Box::new(set.iter().map(|(member, score)| (member.into(), score))),
            Self::Plain(set) => Box::new(set.iter().map(|member| match member {
                Member::Text(text) => (text.into(), 1.0),
                digits => (digits.to_vec().into(), 1.0),
            })),
        }
    }
}

fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Aggregate {
    fn parse(arg: &[u8]) -> Result<Self, Error> {
        match Keyword::new(arg).as_str() {
            "SUM" => Ok(Self::Sum),
            "MIN" => Ok(Self::Min),
            "MAX" => Ok(Self::Max),
            "COUNT" => Ok(Self::Count),
            _ => Err(Error::SYNTAX),
        }
    }

    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    fn fold(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            Self::Min | Self::Max => total,
        }
    }
}

struct Inputs<'a> {
    /// At least one, each with its weight.
    sources: Vec<(Source<'a>, f64)>,
    aggregate: Aggregate,
    with_scores: bool,
}

impl<'a> Inputs<'a> {
    /// Reads `numkeys key ...`, and returns the options that follow.
    fn read<'b>(
        db: &'a Keyspace,
        command: &str,
        args: Args<'b>,
    ) -> Result<(Self, Options<'b>), Error> {
        let Ok(count @ 1..) = usize::try_from(integer(args[0])?) else {
            let text = format_args!("ERR at least 1 input key is needed for '{command}' command");
            return Err(Error::formatted(text));
        };
        let (keys, options) = args[1..].split_at_checked(count).ok_or(Error::SYNTAX)?;
        let sources = keys.iter().map(|key| Ok((Source::read(db, key)?, 1.0)));
        let sources = sources.collect::<Result<_, Error>>()?;
        Ok((Self { sources, aggregate: Aggregate::Sum, with_scores: false }, Options(options)))
    }

    fn apply(
        &mut self,
        mut options: Options,
        operation: Operation,
        may_list_scores: bool,
    ) -> Outcome {
        let weighs = operation != Operation::Difference;
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "WEIGHTS" if weighs && options.0.len() >= self.sources.len() => {
                    for (_, weight) in &mut self.sources {
                        *weight = parse_f64(options.value()?)
                            .ok_or(Error::new("ERR weight value is not a float"))?;
                    }
                }
                "AGGREGATE" if weighs => self.aggregate = Aggregate::parse(options.value()?)?,
                "WITHSCORES" if may_list_scores => self.with_scores = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(())
    }

    /// The result's elements, in no order.
    fn evaluate(&mut self, operation: Operation) -> Vec<Element<'a>> {
        match operation {
            Operation::Union => self.union().into_iter().collect(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        }
    }

    fn union(&mut self) -> HashMap<Cow<'a, [u8]>, f64> {
        self.sources.sort_by_key(|(source, _)| source.len());
        let mut totals = HashMap::default();
        totals.reserve(self.sources.iter().rev().take(2).map(|(large, _)| large.len()).sum());
        for &(source, weight) in &self.sources {
            for (member, score) in source.elements() {
                let score = zero_if_nan(self.aggregate.weigh(score, weight));
                let entry = totals.entry(member);
                entry
                    .and_modify(|total| *total = self.aggregate.fold(*total, score))
                    .or_insert(score);
            }
        }
        totals
    }

    fn intersection(&mut self) -> impl Iterator<Item = Element<'a>> {
        self.sources.sort_by_key(|(source, _)| source.len());
        let ((smallest, weight), others) = (self.sources[0], &self.sources[1..]);
        let aggregate = self.aggregate;
        smallest.elements().filter_map(move |(member, score)| {
            let first = zero_if_nan(aggregate.weigh(score, weight));
            let total = others.iter().try_fold(first, |total, &(source, weight)| {
                Some(aggregate.fold(total, aggregate.weigh(source.score(&member)?, weight)))
            })?;
            Some((member, total))
        })
    }

    fn difference(&self) -> Vec<Element<'a>> {
        if let [(first, _), (second, _)] = self.sources[..] {
            return first.elements().filter(|(member, _)| second.score(member).is_none()).collect();
        }
        let mut rest: HashMap<_, _> = self.sources[0].0.elements().collect();
        for &(source, _) in &self.sources[1..] {
            if source.len() < rest.len() {
                source.elements().for_each(|(member, _)| _ = rest.remove(&member));
            } else {
                rest.retain(|member, _| source.score(member).is_none());
            }
        }
        rest.into_iter().collect()
    }
}

/// `ZUNION numkeys key ... [WEIGHTS weight ...] [AGGREGATE how] [WITHSCORES]` and its kin.
pub fn combine(call: &mut Call, args: Args, operation: Operation) -> Outcome {
    let (mut inputs, options) = Inputs::read(call.db, call.name, &args[1..])?;
    inputs.apply(options, operation, true)?;
    let mut elements = inputs.evaluate(operation);
    // Adding zero makes -0 and 0 tie.
    elements
        .sort_unstable_by(|a, b| (a.1 + 0.0).total_cmp(&(b.1 + 0.0)).then_with(|| a.0.cmp(&b.0)));
    let elements = elements.iter().map(|(member, score)| (&**member, *score));
    Listing::new(inputs.with_scores, call.reply).all(call.reply, elements);
    Ok(())
}

pub fn combine_and_store(call: &mut Call, args: Args, operation: Operation) -> Outcome {
    let (mut inputs, options) = Inputs::read(call.db, call.name, &args[2..])?;
    inputs.apply(options, operation, false)?;
    let elements = inputs.evaluate(operation);
    let set = collect(elements.iter().map(|(member, score)| (&**member, *score)), call.config);
    store(call, args[1], set)
}

/// `ZINTERCARD numkeys key ... [LIMIT limit]`
pub fn zintercard(call: &mut Call, args: Args) -> Outcome {
    let (mut inputs, options) = Inputs::read(call.db, call.name, &args[1..])?;
    let limit = cardinality_limit(options)?;
    call.reply.integer(inputs.intersection().take(limit).count());
    Ok(())
}
