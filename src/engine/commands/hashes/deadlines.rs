//! Reading and changing the deadlines of fields.
//!
//! A change is logged with its absolute deadline, and for the fields that it changed alone.

use smallvec::SmallVec;

use super::options::{Access, Expire, only_fields};
use super::read;
use super::reading::reply_with_values;
use crate::engine::args::TimeUnit;
use crate::engine::{Args, Call, Effects, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::value::hash::{Expiry, Hash, MAX_DEADLINE_MS};

/// The replies for one field.
const NO_SUCH_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const CONDITION_FAILED: i64 = 0;
const UPDATED: i64 = 1;
const DELETED: i64 = 2;

/// What a command does to a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    ExpireAt(u64),
    Persist,
    Delete,
}

impl Change {
    fn expiring_at(call: &Call, deadline_ms: u64) -> Self {
        if call.db.is_past(deadline_ms) { Self::Delete } else { Self::ExpireAt(deadline_ms) }
    }

    fn apply(self, hash: &mut Hash, field: &[u8]) {
        match self {
            Self::ExpireAt(deadline_ms) => hash.set_deadline(field, Some(deadline_ms)),
            Self::Persist => hash.set_deadline(field, None),
            Self::Delete => drop(hash.remove(field)),
        }
    }

    pub fn log(self, effects: &mut Effects, key: &[u8], fields: Args) {
        let count = fields.len();
        match self {
            Self::ExpireAt(deadline_ms) => {
                let command = effects.start(5 + count).arg("HPEXPIREAT").arg(key);
                command.integer(deadline_ms).arg("FIELDS").integer(count)
            }
            Self::Persist => {
                effects.start(4 + count).arg("HPERSIST").arg(key).arg("FIELDS").integer(count)
            }
            Self::Delete => effects.start(2 + count).arg("HDEL").arg(key),
        }
        .args(fields);
    }
}

/// One command's work on the fields that it names.
struct Batch<'a> {
    key: &'a [u8],
    fields: Args<'a>,
    change: Change,
    /// Whether Redis reports `listpackex` after the command, whatever came of it.
    allows_deadlines: bool,
}

impl Batch<'_> {
    /// `answer` is shown each field's value and deadline. It writes the reply for that field, and
    /// tells whether to change it.
    fn run(
        self,
        call: &mut Call,
        mut answer: impl FnMut(&mut Reply, Option<(&[u8], Option<u64>)>) -> bool,
    ) -> Outcome {
        let has_changed = call.db.update(self.key, |hash: &mut Hash| {
            let reencoded =
                self.allows_deadlines && !hash.fields().is_empty() && hash.allow_deadlines();
            let mut changed = SmallVec::<[_; 8]>::new();
            call.reply.array(self.fields.len());
            for &field in self.fields {
                if answer(call.reply, hash.fields().get_timed(field)) {
                    self.change.apply(hash, field);
                    changed.push(field);
                }
            }
            if !changed.is_empty() {
                self.change.log(call.effects, self.key, &changed);
            } else if reencoded {
                // No field has a deadline yet, so `XX` makes this change the encoding alone.
                let command = call.effects.start(7).arg("HPEXPIREAT").arg(self.key);
                command.integer(MAX_DEADLINE_MS).args(["XX", "FIELDS", "1"]).arg(self.fields[0]);
            }
            Ok::<_, Error>(Edit::changed_if(reencoded || !changed.is_empty(), !changed.is_empty()))
        })?;
        call.db.name_write(&[match self.change {
            _ if !has_changed => "",
            Change::ExpireAt(_) => "hexpire",
            Change::Persist => "hpersist",
            Change::Delete => "hdel",
        }]);
        Ok(())
    }
}

/// `HEXPIRE key time [NX | XX | GT | LT] FIELDS numfields field...` and its kin.
pub fn expire(call: &mut Call, args: Args, unit: TimeUnit) -> Outcome {
    let Expire { deadline_ms, condition, fields } =
        type_first(call, args[1], Expire::parse(call, &args[2..], unit))?;
    let change = Change::expiring_at(call, deadline_ms);
    Batch { key: args[1], fields, change, allows_deadlines: true }.run(call, |reply, found| {
        let result = match found {
            None => NO_SUCH_FIELD,
            Some((_, old_ms)) if condition.is_some_and(|it| !it.holds(old_ms, deadline_ms)) => {
                CONDITION_FAILED
            }
            Some(_) if change == Change::Delete => DELETED,
            Some(_) => UPDATED,
        };
        reply.integer(result);
        result >= UPDATED
    })
}

/// `HPERSIST key FIELDS numfields field...`
pub fn hpersist(call: &mut Call, args: Args) -> Outcome {
    let fields = type_first(call, args[1], only_fields(&args[2..]))?;
    let batch = Batch { key: args[1], fields, change: Change::Persist, allows_deadlines: false };
    batch.run(call, |reply, found| {
        let result =
            found.map_or(NO_SUCH_FIELD, |(_, old_ms)| old_ms.map_or(NO_DEADLINE, |_| UPDATED));
        reply.integer(result);
        result == UPDATED
    })
}

/// `HGETEX key [EX | PX | EXAT | PXAT time | PERSIST] FIELDS numfields field...`
pub fn hgetex(call: &mut Call, args: Args) -> Outcome {
    let Access { expiry, fields, .. } =
        type_first(call, args[1], Access::parse_hgetex(call, &args[2..]))?;
    let Some(Expiry::Set(deadline_ms)) = expiry else {
        reply_with_values(call.reply, read(call.db, args[1])?, fields);
        return Ok(());
    };
    let change = deadline_ms.map_or(Change::Persist, |at_ms| Change::expiring_at(call, at_ms));
    Batch { key: args[1], fields, change, allows_deadlines: true }.run(call, |reply, found| {
        reply.bulk_or_null(found.map(|(value, _)| value));
        found.is_some_and(|(_, old_ms)| old_ms.or(deadline_ms).is_some())
    })
}

/// `HGETDEL key FIELDS numfields field...`
pub fn hgetdel(call: &mut Call, args: Args) -> Outcome {
    let fields = type_first(call, args[1], only_fields(&args[2..]))?;
    let batch = Batch { key: args[1], fields, change: Change::Delete, allows_deadlines: false };
    batch.run(call, |reply, found| {
        reply.bulk_or_null(found.map(|(value, _)| value));
        found.is_some()
    })
}

/// `HTTL key FIELDS numfields field...` and its kin, rounded up to a whole unit.
pub fn time_left(call: &mut Call, args: Args, unit: TimeUnit) -> Outcome {
    let (hash, fields) = (read(call.db, args[1])?, only_fields(&args[2..])?);
    call.reply.array(fields.len());
    for field in fields {
        match hash.get_timed(field) {
            None => call.reply.integer(NO_SUCH_FIELD),
            Some((_, None)) => call.reply.integer(NO_DEADLINE),
            Some((_, Some(deadline_ms))) => {
                let (millis, unit_ms) = unit.measure(deadline_ms, call.db.now_ms());
                call.reply.integer(millis.div_ceil(unit_ms));
            }
        }
    }
    Ok(())
}

/// These commands report a key of the wrong type ahead of a mistake in their arguments.
fn type_first<T>(call: &Call, key: &[u8], parsed: Result<T, Error>) -> Result<T, Error> {
    parsed.map_err(|mistake| read(call.db, key).err().unwrap_or(mistake))
}
