//! XPENDING.

use super::{get_group, ids, reply_each};
use crate::engine::args::{self, Keyword};
use crate::engine::{Args, Call, Error, Outcome};
use crate::resp::Reply;
use crate::value::stream::{Group, Id, Pending};

/// `XPENDING key group [[IDLE ms] start end count [consumer]]`
pub fn xpending(call: &mut Call, args: Args) -> Outcome {
    let (min_idle_ms, query) = match args.len() {
        3 => {
            summarize(call.reply, get_group(call.db, args)?.1);
            return Ok(());
        }
        6..=9 if Keyword::new(args[3]).as_str() == "IDLE" => {
            (args::count_or(args[4], 0)? as u64, &args[5..])
        }
        6..=9 => (0, &args[3..]),
        _ => return Err(Error::SYNTAX),
    };
    let [low, high, count, consumer @ ..] = query else { return Err(Error::SYNTAX) };
    let count = args::count_or(count, 0)?;
    let (low, high) = (ids::low(low)?, ids::high(high)?);
    let (now_ms, (_, group)) = (call.db.now_ms(), get_group(call.db, args)?);

    let candidates: &mut dyn Iterator<Item = Pending> = match consumer.first() {
        Some(name) => &mut (group.consumer(name).into_iter())
            .flat_map(|consumer| group.pending.owned_from(consumer.owner, low)),
        None => &mut group.pending.from(low),
    };
    let listed = candidates
        .take_while(|pending| pending.id <= high)
        .filter(|pending| pending.has_idled(min_idle_ms, now_ms));
    reply_each(call.reply, listed.take(count), |reply, pending| {
        reply.array(4);
        reply.bulk(&*pending.id.text());
        reply.bulk(group.name_of(pending.owner));
        reply.integer(pending.owner.map_or(-1, |_| pending.idle_ms(now_ms) as i64));
        reply.integer(pending.deliveries);
    });
    Ok(())
}

fn summarize(reply: &mut Reply, group: &Group) {
    reply.array(4);
    reply.integer(group.pending.len());
    for end in [group.pending.from(Id::MIN).next(), group.pending.from(Id::MIN).next_back()] {
        reply.bulk_or_null(end.map(|pending| pending.id.text()).as_deref());
    }
    if group.pending.is_empty() {
        return reply.null_array();
    }
    let counts = group.consumers().map(|(name, it)| (name, group.pending.count_of(it.owner)));
    reply_each(reply, counts.filter(|&(_, count)| count > 0), |reply, (name, count)| {
        reply.bulks([name, itoa::Buffer::new().format(count).as_bytes()]);
    });
}
