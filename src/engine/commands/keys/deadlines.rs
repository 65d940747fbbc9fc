//! Setting and reading a key's deadline.

use smallvec::SmallVec;

use super::delete_as_effect;
use crate::engine::args::{self, Condition, Keyword, TimeUnit};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Entry;

type Conditions = SmallVec<[Condition; 8]>;

/// `EXPIRE key time [NX | XX | GT | LT]...`, logged with the absolute deadline.
pub fn expire(call: &mut Call, args: Args, unit: TimeUnit) -> Outcome {
    let (key, conditions) = (args[1], parse_conditions(&args[3..])?);
    let deadline_ms = unit.deadline_ms(args::integer(args[2])?, call.db.now_ms());
    let deadline_ms =
        deadline_ms.ok_or_else(|| args::invalid_expire_time(call.name))?.max(0) as u64;
    let is_met =
        |entry: &Entry| conditions.iter().all(|it| it.holds(entry.deadline_ms(), deadline_ms));
    let applies = (conditions.is_empty() || call.db.lookup(key).is_some_and(is_met))
        && expire_as_effect(call, key, deadline_ms);
    call.reply.integer(applies);
    Ok(())
}

/// Sets the deadline, or deletes the key if that is past, and logs which in place of the request.
/// Tells whether the key existed.
pub fn expire_as_effect(call: &mut Call, key: &[u8], deadline_ms: u64) -> bool {
    if call.db.is_past(deadline_ms) {
        return delete_as_effect(call, key);
    }
    let exists = call.db.set_deadline(key, Some(deadline_ms));
    if exists {
        call.effects.start(3).arg("PEXPIREAT").arg(key).integer(deadline_ms);
    }
    exists
}

fn parse_conditions(options: Args) -> Result<Conditions, Error> {
    let parse = |&option: &&[u8]| {
        let unsupported = || Error::joined(&[b"ERR Unsupported option ", option]);
        Condition::from_keyword(Keyword::new(option).as_str()).ok_or_else(unsupported)
    };
    let conditions = options.iter().map(parse).collect::<Result<Conditions, _>>()?;
    let has = |condition| conditions.contains(&condition);
    if has(Condition::Unset) && conditions.iter().any(|&other| other != Condition::Unset) {
        return Err(Error::new(
            "ERR NX and XX, GT or LT options at the same time are not compatible",
        ));
    }
    if has(Condition::Later) && has(Condition::Earlier) {
        return Err(Error::new("ERR GT and LT options at the same time are not compatible"));
    }
    Ok(conditions)
}

pub fn persist(call: &mut Call, args: Args) -> Outcome {
    let has_deadline = call.db.lookup(args[1]).is_some_and(|entry| entry.deadline_ms().is_some());
    call.reply.integer(has_deadline && call.db.set_deadline(args[1], None));
    Ok(())
}

/// `TTL key` and its kin, rounded to the nearest unit.
pub fn time_left(call: &mut Call, args: Args, unit: TimeUnit) -> Outcome {
    match call.db.peek(args[1]).map(|entry| entry.deadline_ms()) {
        None => call.reply.integer(-2),
        Some(None) => call.reply.integer(-1),
        Some(Some(deadline_ms)) => {
            let (millis, unit_ms) = unit.measure(deadline_ms, call.db.now_ms());
            call.reply.integer(millis.saturating_add(unit_ms / 2) / unit_ms);
        }
    }
    Ok(())
}
