//! Runs a search, and lists or stores what it finds.

use super::query::{Form, Order, Query};
use super::{reply_distance, reply_point};
use crate::engine::commands::sorted_sets::{collect, read, store};
use crate::engine::{Args, Call, Outcome};
use crate::resp::Reply;
use crate::resp::float::FloatText;
use crate::value::geo::{Found, Point, score_bits};
use crate::value::sorted_set::SortedSetView;

pub fn search(call: &mut Call, args: Args, form: Form) -> Outcome {
    let set = read(call.db, args[1])?;
    let mut query = Query::parse(args, form, false, set)?;
    list(call.reply, &find(&mut query, set), &query);
    Ok(())
}

/// For the commands that store their result if they are given a destination.
pub fn search_and_store(call: &mut Call, args: Args, form: Form) -> Outcome {
    let source = read(call.db, args[if form == Form::Search { 2 } else { 1 }])?;
    let mut query = Query::parse(args, form, true, source)?;
    let found = find(&mut query, source);
    let Some(destination) = query.destination else {
        list(call.reply, &found, &query);
        return Ok(());
    };
    let score_of = |found: &Found| {
        if query.stores_distance { found.meters / query.unit_meters } else { found.score }
    };
    let set = collect(found.iter().map(|found| (found.member, score_of(found))), call.config);
    // The result is logged, because the last bit of a distance depends on the maths library.
    if !found.is_empty() {
        call.effects.log(&[b"DEL", destination]);
        call.effects.start(2 + 2 * found.len()).arg("ZADD").arg(destination);
        for (member, score) in set.view().iter() {
            call.effects.arg(FloatText::default().format(score)).arg(member);
        }
    } else if call.db.lookup(destination).is_some() {
        call.effects.log(&[b"DEL", destination]);
    }
    store(call, destination, set)
}

fn find<'a>(query: &mut Query, set: SortedSetView<'a>) -> Vec<Found<'a>> {
    let Some(area) = query.take_area() else { return Vec::new() };
    let count = query.count.unwrap_or(usize::MAX);
    let mut found: Vec<_> =
        area.search(set).take(if query.any { count } else { usize::MAX }).collect();
    let wants_nearest = query.count.is_some() && !query.any;
    if let Some(order) = query.order.or(wants_nearest.then_some(Order::Nearest)) {
        // A distance is never negative, so its bits are in its order.
        let flip = if order == Order::Farthest { u64::MAX } else { 0 };
        let key = |found: &Found| found.meters.to_bits() ^ flip;
        if count < found.len() / 2 {
            let last = *found.iter().map(key).collect::<Vec<_>>().select_nth_unstable(count).1;
            found.retain(|found| key(found) <= last);
        }
        found.sort_by_key(key);
    }
    found.truncate(count);
    found
}

fn list(reply: &mut Reply, found: &[Found], query: &Query) {
    let details = [query.with_distance, query.with_score, query.with_point].map(usize::from);
    let details: usize = details.iter().sum();
    reply.array(found.len());
    for &Found { member, score, meters } in found {
        if details > 0 {
            reply.array(1 + details);
        }
        reply.bulk(member);
        if query.with_distance {
            reply_distance(reply, meters / query.unit_meters);
        }
        if query.with_score {
            reply.integer(score_bits(score));
        }
        if query.with_point {
            reply_point(reply, Point::from_score(score));
        }
    }
}
