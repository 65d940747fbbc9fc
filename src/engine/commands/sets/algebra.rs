//! Intersections, unions and differences.

use ahash::AHashSet;
use smallvec::SmallVec;

use super::members::reply_with_set;
use super::read;
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Expiry, Keyspace};
use crate::resp::Reply;
use crate::value::set::{Member, Set, SetView, difference, intersection, union};

pub fn sinter(call: &mut Call, args: Args) -> Outcome {
    reply_with_members(call.reply, intersection(&read_all(call.db, &args[1..])?));
    Ok(())
}

pub fn sunion(call: &mut Call, args: Args) -> Outcome {
    let (sets, limits) = (read_all(call.db, &args[1..])?, &call.config.encodings);
    let members = union(&sets);
    // Redis replies from a set, which keeps a few integers in order.
    let has_order = members.len() <= limits.set_max_intset_entries
        && !members.iter().map_while(Member::number).is_sorted();
    if has_order {
        reply_with_set(call.reply, Set::grown_from(members, limits).view());
    } else {
        call.reply.set(members.len());
        members.iter().for_each(|member| call.reply.bulk(&**member));
    }
    Ok(())
}

pub fn sdiff(call: &mut Call, args: Args) -> Outcome {
    reply_with_members(call.reply, difference(&read_all(call.db, &args[1..])?));
    Ok(())
}

/// As in Redis, the result is an intset only if all of it fits one.
pub fn sinterstore(call: &mut Call, args: Args) -> Outcome {
    let members: Vec<_> = intersection(&read_all(call.db, &args[2..])?).collect();
    let result = Set::from_distinct(&members, &call.config.encodings);
    store(call, args[1], result)
}

pub fn sunionstore(call: &mut Call, args: Args) -> Outcome {
    let members = union(&read_all(call.db, &args[2..])?);
    let result = Set::grown_from(members, &call.config.encodings);
    store(call, args[1], result)
}

pub fn sdiffstore(call: &mut Call, args: Args) -> Outcome {
    let members = difference(&read_all(call.db, &args[2..])?).collect();
    let result = Set::grown_from(members, &call.config.encodings);
    store(call, args[1], result)
}

/// `SINTERCARD numkeys key... [LIMIT limit]`
pub fn sintercard(call: &mut Call, args: Args) -> Outcome {
    let (keys, options) = args[2..]
        .split_at_checked(args::key_count(args[1])?)
        .ok_or(Error::new("ERR Number of keys can't be greater than number of args"))?;
    let limit = args::cardinality_limit(Options(options))?;
    call.reply.integer(intersection(&read_all(call.db, keys)?).take(limit).count());
    Ok(())
}

/// Working with a set takes memory, so among many keys those after the first count only once.
fn read_all<'a>(db: &'a Keyspace, keys: Args) -> Result<SmallVec<[SetView<'a>; 4]>, Error> {
    const FEW_KEYS: usize = 8;
    let (mut sets, mut seen) = (SmallVec::new(), (keys.len() > FEW_KEYS).then(AHashSet::new));
    for key in keys {
        let set = read(db, key)?;
        if sets.is_empty() || seen.as_mut().is_none_or(|seen| seen.insert(key)) {
            sets.push(set);
        }
    }
    Ok(sets)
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
