//! Intersections, unions and differences.

use super::members::reply_with_set;
use super::read;
use crate::config::Encodings;
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Expiry, Keyspace};
use crate::resp::Reply;
use crate::resp::number::parse_i64;
use crate::value::set::{Encoding, Member, Set, SetView};

/// Roughly how many lookups cost as much as adding a member to a set.
const LOOKUPS_PER_ADD: usize = 2;

pub fn sinter(call: &mut Call, args: Args) -> Outcome {
    reply_with_members(call.reply, intersection(read_all(call.db, &args[1..])?));
    Ok(())
}

pub fn sunion(call: &mut Call, args: Args) -> Outcome {
    let union = union(&read_all(call.db, &args[1..])?, &call.config.encodings);
    reply_with_set(call.reply, union.view());
    Ok(())
}

pub fn sdiff(call: &mut Call, args: Args) -> Outcome {
    let sets = read_all(call.db, &args[1..])?;
    reply_with_members(call.reply, difference(&sets, &call.config.encodings));
    Ok(())
}

/// As in Redis, the result is an intset only if all of it fits one.
pub fn sinterstore(call: &mut Call, args: Args) -> Outcome {
    let limits = &call.config.encodings;
    let mut members = intersection(read_all(call.db, &args[2..])?);
    let head: Vec<_> =
        members.by_ref().take(limits.set_max_intset_entries.saturating_add(1)).collect();
    let is_intset = head.len() <= limits.set_max_intset_entries
        && head.iter().all(|member| parse_i64(member).is_some());
    let encoding = if is_intset { Encoding::Intset } else { Encoding::Listpack };
    let result = collect(encoding, head.into_iter().chain(members), limits);
    store(call, args[1], result)
}

pub fn sunionstore(call: &mut Call, args: Args) -> Outcome {
    let result = union(&read_all(call.db, &args[2..])?, &call.config.encodings);
    store(call, args[1], result)
}

pub fn sdiffstore(call: &mut Call, args: Args) -> Outcome {
    let (sets, limits) = (read_all(call.db, &args[2..])?, &call.config.encodings);
    let result = collect(Encoding::Intset, difference(&sets, limits), limits);
    store(call, args[1], result)
}

/// `SINTERCARD numkeys key... [LIMIT limit]`. A limit of 0 is no limit.
pub fn sintercard(call: &mut Call, args: Args) -> Outcome {
    let key_count = args::at_least(args[1], 1, Error::new("ERR numkeys should be greater than 0"))?;
    let (keys, options) = args[2..]
        .split_at_checked(key_count)
        .ok_or(Error::new("ERR Number of keys can't be greater than number of args"))?;
    let (mut options, mut limit) = (Options(options), 0);
    while let Some(keyword) = options.keyword() {
        if keyword.as_str() != "LIMIT" {
            return Err(Error::SYNTAX);
        }
        limit = args::at_least(options.value()?, 0, Error::new("ERR LIMIT can't be negative"))?;
    }
    let members = intersection(read_all(call.db, keys)?);
    call.reply.integer(members.take(if limit == 0 { usize::MAX } else { limit }).count());
    Ok(())
}

fn read_all<'a>(db: &'a Keyspace, keys: Args) -> Result<Vec<SetView<'a>>, Error> {
    keys.iter().map(|key| read(db, key)).collect()
}

/// The smallest set is walked, and the next smallest is asked first.
fn intersection(mut sets: Vec<SetView<'_>>) -> impl Iterator<Item = Member<'_>> {
    sets.sort_by_cached_key(|set| set.len());
    sets[0].iter().filter(move |member| sets[1..].iter().all(|set| set.contains(member)))
}

fn union(sets: &[SetView], limits: &Encodings) -> Set {
    collect(Encoding::Intset, sets.iter().flat_map(|set| set.iter()), limits)
}

fn difference<'a>(sets: &[SetView<'a>], limits: &Encodings) -> impl Iterator<Item = Member<'a>> {
    let (first, others) = (sets[0], &sets[1..]);
    let lookups = first.len().saturating_mul(others.len().saturating_sub(1));
    let adds: usize = others.iter().map(|set| set.len()).sum();
    // Many small sets are quicker to merge than to ask one by one.
    let merged = (lookups > adds * LOOKUPS_PER_ADD).then(|| union(others, limits));
    first.iter().filter(move |member| match &merged {
        Some(merged) => !merged.view().contains(member),
        None => !others.iter().any(|set| set.contains(member)),
    })
}

fn collect<'a>(
    least: Encoding,
    members: impl Iterator<Item = Member<'a>>,
    limits: &Encodings,
) -> Set {
    let mut set = Set::with_encoding(least);
    members.for_each(|member| {
        set.add(&member, limits);
    });
    set
}

fn reply_with_members<'a>(reply: &mut Reply, members: impl Iterator<Item = Member<'a>>) {
    let start = reply.start();
    let len = members.inspect(|member| reply.bulk(&**member)).count();
    reply.finish(start, |reply| reply.set(len));
}

fn store(call: &mut Call, destination: &[u8], result: Set) -> Outcome {
    call.reply.integer(result.view().len());
    call.db.set(destination, result, Expiry::Clear);
    Ok(())
}
