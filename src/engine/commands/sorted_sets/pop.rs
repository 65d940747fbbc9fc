//! Popping the lowest or highest scores, at once or when there are any.

use std::time::Duration;

use super::Listing;
use crate::engine::args::{Keyword, MultiPop, at_least, timeout_seconds};
use crate::engine::{Args, Block, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::value::Kind;
use crate::value::sorted_set::SortedSet;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Min,
    Max,
}

impl End {
    fn parse(arg: &[u8]) -> Result<Self, Error> {
        match Keyword::new(arg).as_str() {
            "MIN" => Ok(Self::Min),
            "MAX" => Ok(Self::Max),
            _ => Err(Error::SYNTAX),
        }
    }

    fn command(self) -> &'static [u8] {
        if self == Self::Min { b"ZPOPMIN" } else { b"ZPOPMAX" }
    }
}

/// Pops up to `count` elements and lists them after what `start` writes for their number.
/// Returns that number, or `None` without a reply if the key is missing.
fn pop(
    call: &mut Call,
    key: &[u8],
    (end, count): (End, usize),
    listing: Listing,
    start: impl FnOnce(&mut Reply, usize),
) -> Result<Option<usize>, Error> {
    let popped = call.db.update_existing(key, |set: &mut SortedSet| {
        let (len, count) = (set.view().len(), count.min(set.view().len()));
        let ranks = if end == End::Min { 0..count } else { len - count..len };
        start(call.reply, count);
        let elements = set.view().range(ranks.clone());
        let list = |element| listing.element(call.reply, element);
        if end == End::Min {
            elements.for_each(list)
        } else {
            elements.rev().for_each(list)
        }
        set.remove_range(ranks);
        Ok(Edit::changed_if(count > 0, count))
    });
    call.db.name_write(&[if end == End::Min { "zpopmin" } else { "zpopmax" }]);
    popped
}

/// `ZPOPMIN key [count]`
pub fn zpop(call: &mut Call, args: Args, end: End) -> Outcome {
    let (count, listing) = match args[2..] {
        [] => (1, Listing::Flat),
        [count] => (at_least(count, 0, Error::NOT_POSITIVE)?, Listing::new(true, call.reply)),
        _ => return Err(Error::SYNTAX),
    };
    if pop(call, args[1], (end, count), listing, |reply, len| listing.start(reply, len))?.is_none()
    {
        call.reply.array(0);
    }
    Ok(())
}

/// `BZPOPMIN key ... timeout`
pub fn bzpop(call: &mut Call, args: Args, end: End) -> Outcome {
    let (keys, timeout) = (&args[1..args.len() - 1], args[args.len() - 1]);
    let timeout = timeout_seconds(timeout, call.db.now_ms())?;
    for key in keys {
        let start = |reply: &mut Reply, _| {
            reply.array(3);
            reply.bulk(key);
        };
        if pop(call, key, (end, 1), Listing::Flat, start)?.is_some() {
            call.effects.log(&[end.command(), key]);
            return Ok(());
        }
    }
    call.reply.null_array();
    wait(call, keys, timeout)
}

/// `ZMPOP numkeys key ... MIN|MAX [COUNT count]`
pub fn zmpop(call: &mut Call, args: Args) -> Outcome {
    pop_first(call, &MultiPop::parse(&args[1..], End::parse)?).map(drop)
}

/// `BZMPOP timeout numkeys key ... MIN|MAX [COUNT count]`
pub fn bzmpop(call: &mut Call, args: Args) -> Outcome {
    let request = MultiPop::parse(&args[2..], End::parse)?;
    let timeout = timeout_seconds(args[1], call.db.now_ms())?;
    if pop_first(call, &request)? { Ok(()) } else { wait(call, request.keys, timeout) }
}

/// Pops from the first key that exists, and tells whether one did.
fn pop_first(
    call: &mut Call,
    &MultiPop { keys, end, count }: &MultiPop<End>,
) -> Result<bool, Error> {
    for key in keys {
        let start = |reply: &mut Reply, len| {
            reply.array(2);
            reply.bulk(key);
            reply.array(len);
        };
        if let Some(popped) = pop(call, key, (end, count), Listing::Pairs, start)? {
            call.effects.start(3).arg(end.command()).arg(key).integer(popped);
            return Ok(true);
        }
    }
    call.reply.null_array();
    Ok(false)
}

fn wait(call: &mut Call, keys: Args, timeout: Option<Duration>) -> Outcome {
    call.block(Block::new(keys, Kind::SortedSet, timeout));
    Ok(())
}
