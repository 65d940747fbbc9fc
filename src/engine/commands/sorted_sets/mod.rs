//! Commands on sorted sets.

mod add;
mod combine;
mod members;
mod pop;
mod ranges;

pub(super) use add::{AddOptions, add_all};
use combine::{Operation, combine, combine_and_store};
use pop::End;
use ranges::{By, Form};

use crate::config::Config;
use crate::engine::{Call, Command, Elements, Error, Keys, Outcome};
use crate::keyspace::{Expiry, Keyspace};
use crate::resp::Reply;
use crate::value::sorted_set::{PagedSortedSet, Scored, SortedSet, SortedSetView};

const COUNTED_AFTER_DESTINATION: Keys = Keys::Counted { at: 2, step: 1, destination: true };

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::write("zadd", -4, |call, args| add::zadd(call, args, false)).elements(Elements::every(2, 3).ranked()),
    Command::write("zincrby", 4, |call, args| add::zadd(call, args, true)).elements(Elements::at(3).ranked()),

    Command::read("zcard", 2, members::zcard),
    Command::read("zscore", 3, members::zscore).elements(Elements::ONE),
    Command::read("zmscore", -3, members::zmscore).elements(Elements::ALL),
    Command::read("zrank", -3, |call, args| members::zrank(call, args, End::Min)).elements(Elements::ONE.ranked()),
    Command::read("zrevrank", -3, |call, args| members::zrank(call, args, End::Max)).elements(Elements::ONE.ranked()),
    Command::read("zrandmember", -2, members::zrandmember),
    Command::read("zscan", -3, members::zscan),
    Command::delete("zrem", -3, members::zrem).elements(Elements::ALL.ranked()),

    Command::read("zrange", -4, |call, args| ranges::list(call, args, Form::Open)),
    Command::read("zrevrange", -4, |call, args| ranges::list(call, args, Form::Falling(By::Rank))),
    Command::read("zrangebyscore", -4, |call, args| ranges::list(call, args, Form::Rising(By::Score))),
    Command::read("zrevrangebyscore", -4, |call, args| ranges::list(call, args, Form::Falling(By::Score))),
    Command::read("zrangebylex", -4, |call, args| ranges::list(call, args, Form::Rising(By::Member))),
    Command::read("zrevrangebylex", -4, |call, args| ranges::list(call, args, Form::Falling(By::Member))),
    Command::write("zrangestore", -5, ranges::zrangestore).keys(Keys::FIRST_TWO),
    Command::read("zcount", 4, |call, args| ranges::count(call, args, By::Score)),
    Command::read("zlexcount", 4, |call, args| ranges::count(call, args, By::Member)),
    Command::delete("zremrangebyrank", 4, |call, args| ranges::remove(call, args, By::Rank)),
    Command::delete("zremrangebyscore", 4, |call, args| ranges::remove(call, args, By::Score)),
    Command::delete("zremrangebylex", 4, |call, args| ranges::remove(call, args, By::Member)),

    Command::delete("zpopmin", -2, |call, args| pop::zpop(call, args, End::Min)),
    Command::delete("zpopmax", -2, |call, args| pop::zpop(call, args, End::Max)),
    Command::delete("bzpopmin", -3, |call, args| pop::bzpop(call, args, End::Min)).keys(Keys::ALL_BUT_LAST),
    Command::delete("bzpopmax", -3, |call, args| pop::bzpop(call, args, End::Max)).keys(Keys::ALL_BUT_LAST),
    Command::delete("zmpop", -4, pop::zmpop).keys(Keys::counted(1)),
    Command::delete("bzmpop", -5, pop::bzmpop).keys(Keys::counted(2)),

    Command::read("zunion", -3, |call, args| combine(call, args, Operation::Union)).keys(Keys::counted(1)),
    Command::read("zinter", -3, |call, args| combine(call, args, Operation::Intersection)).keys(Keys::counted(1)),
    Command::read("zdiff", -3, |call, args| combine(call, args, Operation::Difference)).keys(Keys::counted(1)),
    Command::read("zintercard", -3, combine::zintercard).keys(Keys::counted(1)),
    Command::write("zunionstore", -4, |call, args| combine_and_store(call, args, Operation::Union))
        .keys(COUNTED_AFTER_DESTINATION),
    Command::write("zinterstore", -4, |call, args| combine_and_store(call, args, Operation::Intersection))
        .keys(COUNTED_AFTER_DESTINATION),
    Command::write("zdiffstore", -4, |call, args| combine_and_store(call, args, Operation::Difference))
        .keys(COUNTED_AFTER_DESTINATION),
];

/// The key's sorted set, which is empty if the key is missing.
#[inline]
pub(super) fn read<'a>(db: &'a Keyspace, key: &[u8]) -> Result<SortedSetView<'a>, Error> {
    Ok(db.get::<PagedSortedSet>(key)?.unwrap_or_default())
}

/// A set of elements whose members are distinct.
pub(super) fn collect<'a>(
    elements: impl Iterator<Item = Scored<'a>>,
    config: &Config,
) -> SortedSet {
    SortedSet::from_elements(elements.collect(), &config.encodings).expect("members are distinct")
}

/// Replaces whatever the key holds, and replies with the set's length.
pub(super) fn store(call: &mut Call, key: &[u8], set: SortedSet) -> Outcome {
    call.reply.integer(set.view().len());
    call.db.set(key, set, Expiry::Clear);
    Ok(())
}

/// How a reply lists elements.
#[derive(Clone, Copy, PartialEq)]
enum Listing {
    Members,
    Flat,
    Pairs,
}

impl Listing {
    fn new(with_scores: bool, reply: &Reply) -> Self {
        match with_scores {
            false => Self::Members,
            true if reply.is_resp3() => Self::Pairs,
            true => Self::Flat,
        }
    }

    fn start(self, reply: &mut Reply, len: usize) {
        reply.array(if self == Self::Flat { 2 * len } else { len });
    }

    #[inline]
    fn element(self, reply: &mut Reply, (member, score): Scored) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(member);
        if self != Self::Members {
            reply.double(score);
        }
    }

    fn all<'a>(self, reply: &mut Reply, elements: impl ExactSizeIterator<Item = Scored<'a>>) {
        self.start(reply, elements.len());
        elements.for_each(|element| self.element(reply, element));
    }
}
