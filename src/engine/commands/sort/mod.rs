//! `SORT` and `SORT_RO`.
//!
//! Text is compared byte by byte, as Redis does in the C locale.

mod pattern;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use pattern::Pattern;
use smallvec::SmallVec;

use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Command, Error, KeyIndexes, Keys, Outcome, cluster};
use crate::keyspace::{Expiry, Keyspace};
use crate::resp::float::{parse_f64, parse_f64_leniently};
use crate::value::list::{End, List, PagedList};
use crate::value::set::{Member, PagedSet};
use crate::value::sorted_set::PagedSortedSet;

pub const COMMANDS: &[Command] = &[
    Command::write("sort", -2, |call, args| sort(call, args, true)).keys(Keys::Found(keys)),
    Command::read("sort_ro", -2, |call, args| sort(call, args, false)),
];

fn keys(args: Args) -> KeyIndexes {
    let stores = args::after_keywords(args, 2, &["STORE"], &[("LIMIT", 2), ("BY", 1), ("GET", 1)]);
    args::source_and_destination(args, stores)
}

struct Query<'a> {
    by: Pattern<'a>,
    gets: SmallVec<[Pattern<'a>; 2]>,
    keeps_order: bool,
    descending: bool,
    as_text: bool,
    parse_weight: fn(&[u8]) -> Option<f64>,
    offset: usize,
    count: usize,
    destination: Option<&'a [u8]>,
    /// Patterns can find a large value for each element, any number of times.
    max_found_bytes: usize,
}

type Found<'v> = Option<Cow<'v, [u8]>>;

/// What each place in the result takes while it is built.
const CELL_BYTES: usize = 48;
const FINDS_TOO_MUCH: Error = Error::new(
    "ERR what the patterns of SORT find does not fit in memory; use LIMIT or fewer patterns",
);
const NOT_NUMBERS: Error = Error::new("ERR One or more scores can't be converted into double");

impl<'a> Query<'a> {
    fn parse(
        mut options: Options<'a>,
        may_store: bool,
        check: impl Fn(&str, &[u8]) -> Outcome,
    ) -> Result<Self, Error> {
        let mut query = Self {
            by: Pattern::Element,
            gets: SmallVec::new(),
            keeps_order: false,
            descending: false,
            as_text: false,
            parse_weight: parse_f64,
            offset: 0,
            count: usize::MAX,
            destination: None,
            max_found_bytes: usize::MAX,
        };
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "ASC" => query.descending = false,
                "DESC" => query.descending = true,
                "ALPHA" => query.as_text = true,
                "LIMIT" => {
                    let (offset, count) = (options.value()?, options.value()?);
                    query.offset = args::count_or(offset, 0)?;
                    query.count = args::count_or(count, usize::MAX)?;
                }
                "BY" => {
                    let pattern = options.value()?;
                    if pattern.contains(&b'*') {
                        check("BY", pattern)?;
                    }
                    query.by = Pattern::parse(pattern);
                    query.keeps_order |= !matches!(query.by, Pattern::Key { .. });
                }
                "GET" => {
                    let pattern = options.value()?;
                    check("GET", pattern)?;
                    query.gets.push(Pattern::parse(pattern));
                }
                "STORE" if may_store => query.destination = Some(options.value()?),
                _ => return Err(Error::SYNTAX),
            }
        }
        if query.gets.is_empty() {
            query.gets.push(Pattern::Element);
        }
        Ok(query)
    }

    /// Passes found values on until they are too large together.
    fn bounded<'v>(
        &self,
        values: impl Iterator<Item = Found<'v>>,
    ) -> impl Iterator<Item = Result<Found<'v>, Error>> {
        let mut left_bytes = self.max_found_bytes;
        values.map(move |value| {
            let bytes = value.as_ref().map_or(0, |it| it.len());
            left_bytes = left_bytes.checked_sub(bytes).ok_or(FINDS_TOO_MUCH)?;
            Ok(value)
        })
    }

    /// The positions that `LIMIT` keeps.
    fn window(&self, len: usize) -> Range<usize> {
        self.offset.min(len)..self.offset.saturating_add(self.count).min(len)
    }

    /// The elements to list, in their final order.
    fn select<'v>(
        &mut self,
        db: &'v Keyspace,
        key: &[u8],
        in_script: bool,
    ) -> Result<Vec<Member<'v>>, Error> {
        let Some(value) = db.lookup(key).map(|entry| entry.value()) else { return Ok(Vec::new()) };
        let all = if let Some(list) = value.view::<PagedList>() {
            if self.keeps_order {
                let end = if self.descending { End::Back } else { End::Front };
                let window = self.window(list.len());
                return Ok(list
                    .iter_from(end, window.start)
                    .take(window.len())
                    .map(Member::Text)
                    .collect());
            }
            listed(list.len(), list.iter().map(Member::Text))
        } else if let Some(set) = value.view::<PagedSortedSet>() {
            let members = |ranks| set.range(ranks).map(|(member, _)| Member::Text(member));
            let (len, window) = (set.len(), self.window(set.len()));
            match (self.keeps_order, self.descending) {
                (true, false) => return Ok(members(window).collect()),
                (true, true) => {
                    return Ok(members(len - window.end..len - window.start).rev().collect());
                }
                (false, _) => members(0..len).collect(),
            }
        } else {
            let set = value.view::<PagedSet>().ok_or(Error::WRONG_TYPE)?;
            if self.keeps_order && self.destination.is_none() && !in_script {
                return Ok(set.iter().skip(self.offset).take(self.count).collect());
            }
            // A set has no order to keep, so Redis sorts it for STORE and for scripts.
            if self.keeps_order {
                (self.by, self.as_text) = (Pattern::Element, true);
            }
            listed(set.len(), set.iter())
        };
        self.sorted(db, all)
    }

    fn sorted<'v>(&self, db: &Keyspace, all: Vec<Member<'v>>) -> Result<Vec<Member<'v>>, Error> {
        let mut key = Vec::new();
        let weights = all.iter().map(|element| self.by.resolve(db, element, &mut key));
        let mut ranked = Ranked::with_capacity(all.len());
        if !self.as_text {
            for weight in weights {
                let number = weight.map_or(Some(0.0), |text| (self.parse_weight)(&text));
                ranked.push((rank_of_number(number.ok_or(NOT_NUMBERS)?), ranked.len()));
            }
            self.order(&mut ranked, |a, b| all[a][..].cmp(&all[b]));
        } else if let Pattern::Element = self.by {
            ranked.extend(all.iter().map(|text| rank_of_text(text)).zip(0..));
            self.order(&mut ranked, |a, b| all[a][..].cmp(&all[b]));
        } else {
            let texts = self.bounded(weights).collect::<Result<Vec<_>, _>>()?;
            ranked.extend(texts.iter().map(|it| it.as_deref().map_or(0, rank_of_text)).zip(0..));
            self.order(&mut ranked, |a, b| texts[a].cmp(&texts[b]));
        }
        Ok(ranked[self.window(all.len())].iter().map(|&(_, index)| all[index]).collect())
    }

    /// Sorts as far as the window's end. `compare` decides between the indexes of equal rank, and
    /// ties keep the order they came in.
    fn order(&self, ranked: &mut [(u128, usize)], compare: impl Fn(usize, usize) -> Ordering) {
        if self.descending {
            ranked.iter_mut().for_each(|(rank, _)| *rank = !*rank);
        }
        let compare = |&(a_rank, a): &(u128, usize), &(b_rank, b): &(u128, usize)| {
            a_rank.cmp(&b_rank).then_with(|| {
                if self.descending { compare(b, a) } else { compare(a, b) }.then(a.cmp(&b))
            })
        };
        let end = self.window(ranked.len()).end;
        if end < ranked.len() {
            ranked.select_nth_unstable_by(end, compare);
        }
        ranked[..end].sort_unstable_by(compare);
    }
}

fn listed<T>(len: usize, items: impl Iterator<Item = T>) -> Vec<T> {
    let mut all = Vec::with_capacity(len);
    items.for_each(|item| all.push(item));
    all
}

/// For each element, an integer that settles most comparisons, and its index.
type Ranked = SmallVec<[(u128, usize); 16]>;

fn rank_of_number(number: f64) -> u128 {
    // Adding zero makes -0 and 0 tie.
    let bits = (number + 0.0).to_bits();
    u128::from(if number < 0.0 { !bits } else { bits | 1 << 63 })
}

fn rank_of_text(text: &[u8]) -> u128 {
    let (mut start, len) = ([0; 16], text.len().min(16));
    start[..len].copy_from_slice(&text[..len]);
    u128::from_be_bytes(start)
}

/// A pattern reads keys that the request does not name, which neither ACL nor slots have seen.
fn check_pattern(call: &Call, args: Args, option: &str, pattern: &[u8]) -> Outcome {
    let why = if call.is_replay() {
        return Ok(());
    } else if call.config.cluster_enabled && !cluster::shares_slot(pattern, args[1]) {
        "in Cluster mode when keys formed by the pattern may be in different slots"
    } else if !call.may_read_any_key(args) {
        "due to insufficient ACL permissions"
    } else {
        return Ok(());
    };
    Err(Error::formatted(format_args!("ERR {option} option of SORT denied {why}.")))
}

/// `SORT key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC|DESC] [ALPHA] [STORE key]`
fn sort(call: &mut Call, args: Args, may_store: bool) -> Outcome {
    let check = |option: &str, pattern: &[u8]| check_pattern(call, args, option, pattern);
    let mut query = Query::parse(Options(&args[2..]), may_store, check)?;
    if call.is_replay() {
        // Older primaries take more for a number, such as the empty string.
        query.parse_weight = parse_f64_leniently;
    }
    query.max_found_bytes = call.reply.max_bytes.map_or(usize::MAX, usize::from);
    let (db, mut key) = (&*call.db, Vec::new());
    let elements = query.select(db, args[1], call.session.is_running_script)?;
    if let ([Pattern::Element], None) = (&query.gets[..], query.destination) {
        call.reply.bulks(elements.iter().map(|element| &**element));
        return Ok(());
    }
    let repeated_cells = elements.len().saturating_mul(query.gets.len() - 1);
    if repeated_cells.saturating_mul(CELL_BYTES) > query.max_found_bytes {
        return Err(FINDS_TOO_MUCH);
    }
    let cells =
        elements.iter().flat_map(|element| query.gets.iter().map(move |get| (get, element)));
    let mut values = query.bounded(cells.map(|(get, element)| get.resolve(db, element, &mut key)));
    let Some(destination) = query.destination else {
        call.reply.array(elements.len() * query.gets.len());
        return values.try_for_each(|value| value.map(|it| call.reply.bulk_or_null(it)));
    };
    let values = values.map(|value| value.map(Option::unwrap_or_default));
    let values = values.collect::<Result<Vec<_>, _>>()?;
    let values: Vec<&[u8]> = values.iter().map(AsRef::as_ref).collect();
    let mut list = List::default();
    // The result is logged, because the order of ties in a set differs between processes.
    if !values.is_empty() {
        list.push(End::Back, &values, &call.config.encodings);
        call.effects.log(&[b"DEL", destination]);
        call.effects.start(2 + values.len()).arg("RPUSH").arg(destination).args(&values);
    }
    call.reply.integer(values.len());
    call.db.set(destination, list, Expiry::Clear);
    Ok(())
}
