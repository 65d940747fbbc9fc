//! Setting and removing fields.

use super::deadlines::Change;
use super::options::Access;
use crate::engine::args;
use crate::engine::{Args, Call, Effects, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::number::parse_i64;
use crate::value::hash::{Expiry, Fields, Hash};
use crate::value::long_double::LongDouble;

const NO_DEADLINE: Expiry = Expiry::Set(None);

/// `HSET key (field value)...`
pub fn hset(call: &mut Call, args: Args) -> Outcome {
    let added = set_pairs(call, args)?;
    call.reply.integer(added);
    Ok(())
}

pub fn hmset(call: &mut Call, args: Args) -> Outcome {
    set_pairs(call, args)?;
    call.reply.ok();
    Ok(())
}

#[inline]
fn set_pairs(call: &mut Call, args: Args) -> Result<usize, Error> {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::wrong_arity(call.name)) };
    call.db.update(args[1], |hash: &mut Hash| {
        Ok(Edit::Changed(hash.set_all(pairs, NO_DEADLINE, &call.config.encodings)))
    })
}

/// `HSETNX key field value`
pub fn hsetnx(call: &mut Call, args: Args) -> Outcome {
    let (field, value) = (args[2], args[3]);
    call.db.update(args[1], |hash: &mut Hash| {
        let added = hash.fields().get(field).is_none()
            && hash.set(field, value, NO_DEADLINE, &call.config.encodings);
        call.reply.integer(added);
        Ok(Edit::changed_if(added, ()))
    })
}

/// `HSETEX key [NX | XX] [FNX | FXX] [EX | PX | EXAT | PXAT time | KEEPTTL] FIELDS numfields
/// (field value)...`, logged without its conditions and with the absolute deadline.
pub fn hsetex(call: &mut Call, args: Args) -> Outcome {
    let (key, options) = (args[1], Access::parse_hsetex(call, &args[2..])?);
    let (pairs, expiry) = (options.fields.as_chunks().0, options.expiry.unwrap_or(NO_DEADLINE));
    let is_past = matches!(expiry, Expiry::Set(Some(at_ms)) if call.db.is_past(at_ms));
    call.db.update(key, |hash: &mut Hash| {
        let applies = conditions_hold(&options, hash.fields());
        call.reply.integer(applies);
        if !applies || (is_past && hash.fields().is_empty()) {
            return Ok(Edit::Unchanged(()));
        }
        if is_past {
            // Redis stores each field before it drops it, which shows in the encoding.
            for &[field, value] in pairs {
                hash.set(field, value, expiry, &call.config.encodings);
                hash.remove(field);
            }
            let fields: Vec<_> = pairs.iter().map(|&[field, _]| field).collect();
            Change::Delete.log(call.effects, key, &fields);
        } else {
            hash.set_all(pairs, expiry, &call.config.encodings);
            log_set(call.effects, key, pairs, expiry);
        }
        Ok::<_, Error>(Edit::Changed(()))
    })?;
    if let Expiry::Set(Some(_)) = expiry {
        call.db.name_write(&["hset", if is_past { "hdel" } else { "hexpire" }]);
    }
    Ok(())
}

fn conditions_hold(options: &Access, hash: Fields) -> bool {
    let mut fields = options.fields.iter().step_by(2);
    options.key_exists.is_none_or(|exists| exists != hash.is_empty())
        && options.fields_exist.is_none_or(|exist| fields.all(|it| hash.get(it).is_some() == exist))
}

fn log_set(effects: &mut Effects, key: &[u8], pairs: &[[&[u8]; 2]], expiry: Expiry) {
    let (count, items) = (pairs.len(), pairs.as_flattened());
    match expiry {
        Expiry::Set(None) => effects.start(2 + items.len()).arg("HSET").arg(key),
        Expiry::Set(Some(deadline_ms)) => {
            let command = effects.start(6 + items.len()).arg("HSETEX").arg(key);
            command.arg("PXAT").integer(deadline_ms).arg("FIELDS").integer(count)
        }
        Expiry::Keep => {
            let command = effects.start(5 + items.len()).arg("HSETEX").arg(key);
            command.args(["KEEPTTL", "FIELDS"]).integer(count)
        }
    }
    .args(items);
}

/// `HINCRBY key field increment`. A missing field counts as zero; a deadline is kept.
pub fn hincrby(call: &mut Call, args: Args) -> Outcome {
    let (field, increment) = (args[2], args::integer(args[3])?);
    call.db.update(args[1], |hash: &mut Hash| {
        let current = hash.fields().get(field).map_or(Some(0), parse_i64);
        let current = current.ok_or(Error::new("ERR hash value is not an integer"))?;
        let next = current.checked_add(increment).ok_or(Error::OVERFLOW)?;
        let mut digits = itoa::Buffer::new();
        hash.set(field, digits.format(next).as_bytes(), Expiry::Keep, &call.config.encodings);
        call.reply.integer(next);
        Ok(Edit::Changed(()))
    })
}

/// `HINCRBYFLOAT key field increment`, logged as its result, as a replica may round differently.
pub fn hincrbyfloat(call: &mut Call, args: Args) -> Outcome {
    let (key, field) = (args[1], args[2]);
    let increment = LongDouble::parse(args[3]).ok_or(Error::NOT_FLOAT)?;
    if !increment.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    call.db.update(key, |hash: &mut Hash| {
        let (current, deadline_ms) = hash.fields().get_timed(field).unwrap_or((b"0", None));
        let next = LongDouble::parse(current)
            .ok_or(Error::new("ERR hash value is not a float"))?
            .checked_add(increment)
            .ok_or(Error::new("ERR increment would produce NaN or Infinity"))?
            .to_string();
        hash.set(field, next.as_bytes(), Expiry::Keep, &call.config.encodings);
        call.effects.log(&[b"HSET", key, field, next.as_bytes()]);
        if let Some(deadline_ms) = deadline_ms {
            Change::ExpireAt(deadline_ms).log(call.effects, key, &[field]);
        }
        call.reply.bulk(next);
        Ok(Edit::Changed(()))
    })
}

/// `HDEL key field...`
pub fn hdel(call: &mut Call, args: Args) -> Outcome {
    call.db.update(args[1], |hash: &mut Hash| {
        let removed = args[2..].iter().filter(|field| hash.remove(field)).count();
        call.reply.integer(removed);
        Ok(Edit::changed_if(removed > 0, ()))
    })
}
