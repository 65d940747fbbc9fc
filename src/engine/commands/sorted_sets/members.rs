//! Commands on single members, and those that list members in no order.

use super::pop::End;
use super::{Listing, read};
use crate::engine::args::{Scan, ScanOf, check_draw, draw_of_pairs};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::resp::float::FloatText;
use crate::value::sorted_set::SortedSet;

const MAX_SCORE_REPLY_BYTES: usize = 32;

pub fn zcard(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(read(call.db, args[1])?.len());
    Ok(())
}

pub fn zscore(call: &mut Call, args: Args) -> Outcome {
    reply_score(call.reply, read(call.db, args[1])?.score(args[2]));
    Ok(())
}

pub fn zmscore(call: &mut Call, args: Args) -> Outcome {
    let (set, members) = (read(call.db, args[1])?, &args[2..]);
    call.reply.array(members.len());
    members.iter().for_each(|member| reply_score(call.reply, set.score(member)));
    Ok(())
}

pub fn reply_score(reply: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

/// `ZRANK key member [WITHSCORE]`, counted from one end.
pub fn zrank(call: &mut Call, args: Args, from: End) -> Outcome {
    let with_score = match args[3..] {
        [] => false,
        [option] if option.eq_ignore_ascii_case(b"withscore") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity(call.name)),
    };
    let set = read(call.db, args[1])?;
    let counted = |rank| if from == End::Min { rank } else { set.len() - 1 - rank };
    match (set.rank(args[2]), with_score) {
        (None, false) => call.reply.null(),
        (None, true) => call.reply.null_array(),
        (Some((rank, _)), false) => call.reply.integer(counted(rank)),
        (Some((rank, score)), true) => {
            call.reply.array(2);
            call.reply.integer(counted(rank));
            call.reply.double(score);
        }
    }
    Ok(())
}

pub fn zrem(call: &mut Call, args: Args) -> Outcome {
    let removed = call.db.update(args[1], |set: &mut SortedSet| {
        let removed = args[2..].iter().filter(|member| set.remove(member)).count();
        Ok::<_, Error>(Edit::changed_if(removed > 0, removed))
    })?;
    call.reply.integer(removed);
    Ok(())
}

/// `ZRANDMEMBER key [count [WITHSCORES]]`
pub fn zrandmember(call: &mut Call, args: Args) -> Outcome {
    if args.len() == 2 {
        let set = read(call.db, args[1])?;
        let element = set.get(call.random.usize(..set.len().max(1)));
        call.reply.bulk_or_null(element.map(|(member, _)| member));
        return Ok(());
    }
    let (draw, with_scores) = draw_of_pairs(&args[2..], "WITHSCORES")?;
    let (set, listing) = (read(call.db, args[1])?, Listing::new(with_scores, call.reply));
    let score_bytes = if with_scores { MAX_SCORE_REPLY_BYTES } else { 0 };
    check_draw(call, draw, set.len(), |rng, size| {
        set.sample(draw, rng, |(member, _)| size(member.len() + score_bytes));
    })?;
    listing.start(call.reply, draw.size(set.len()));
    set.sample(draw, call.random, |element| listing.element(call.reply, element));
    Ok(())
}

/// `ZSCAN key cursor [MATCH pattern] [COUNT count] [NOSCORES]`
pub fn zscan(call: &mut Call, args: Args) -> Outcome {
    let (cursor, set) = (Scan::cursor(args[2])?, read(call.db, args[1])?);
    let scan = Scan::parse(if set.is_empty() { &[] } else { &args[3..] }, ScanOf::SortedSet)?;
    let with_scores = !scan.no_values;
    Scan::reply(call.reply, |reply| {
        let mut len = 0;
        let cursor = set.scan(cursor, scan.count, |(member, score)| {
            if scan.matches(member) {
                reply.bulk(member);
                if with_scores {
                    reply.bulk(FloatText::default().format(score));
                }
                len += 1 + usize::from(with_scores);
            }
        });
        (cursor, len)
    });
    Ok(())
}
