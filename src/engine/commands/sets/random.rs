//! Picking members at random.

use smallvec::SmallVec;

use super::members::reply_with_set;
use super::read;
use crate::engine::args::{self, check_draw};
use crate::engine::commands::keys::delete_as_effect;
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Edit, Event};
use crate::value::Kind;
use crate::value::sample::Draw;
use crate::value::set::Set;

/// Keeps each logged command well within what any replica takes.
const MEMBERS_PER_SREM: usize = 1024;

/// `SPOP key [count]`, logged as the removal of the members it picked.
pub fn spop(call: &mut Call, args: Args) -> Outcome {
    let key = args[1];
    let count = match args[2..] {
        [] => None,
        [count] => Some(args::at_least(count, 0, Error::NOT_POSITIVE)?),
        _ => return Err(Error::SYNTAX),
    };
    let set = read(call.db, key)?;
    match count {
        None if set.is_empty() => call.reply.null(),
        None => pop(call, key, 1)?,
        Some(count) if count < set.len() => {
            call.reply.set(count);
            pop(call, key, count)?;
        }
        Some(_) => {
            reply_with_set(call.reply, set);
            if !set.is_empty() {
                call.db.report(key, Event::Named(Kind::Set, "spop"));
            }
            delete_as_effect(call, key);
        }
    }
    Ok(())
}

/// Removes `count` members, which the set must have, and replies with each.
fn pop(call: &mut Call, key: &[u8], count: usize) -> Outcome {
    call.db.update(key, |set: &mut Set| {
        let mut member = SmallVec::<[u8; 64]>::new();
        for popped in 0..count {
            if popped % MEMBERS_PER_SREM == 0 {
                call.effects.start(2 + MEMBERS_PER_SREM.min(count - popped)).arg("SREM").arg(key);
            }
            member.clear();
            set.view()
                .sample(Draw::Distinct(1), call.random, |pick| member.extend_from_slice(&pick));
            set.remove(&member);
            call.effects.arg(&member);
            call.reply.bulk(&member);
        }
        Ok(Edit::changed_if(count > 0, ()))
    })
}

/// `SRANDMEMBER key [count]`
pub fn srandmember(call: &mut Call, args: Args) -> Outcome {
    let draw = match args[2..] {
        [] => None,
        [count] => Some(args::draw(count)?),
        _ => return Err(Error::SYNTAX),
    };
    let set = read(call.db, args[1])?;
    match draw {
        None if set.is_empty() => call.reply.null(),
        None => {}
        Some(draw) => {
            let len = set.len();
            check_draw(call, draw, len, |rng, size| {
                set.sample(draw, rng, |pick| size(pick.len()))
            })?;
            call.reply.array(draw.size(len));
        }
    }
    set.sample(draw.unwrap_or(Draw::Distinct(1)), call.random, |pick| call.reply.bulk(&*pick));
    Ok(())
}
