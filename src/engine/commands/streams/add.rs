//! Adding entries, and setting the counters that adding keeps.

use super::idempotency::Identity;
use super::ids::{self, NewId};
use super::trim::{TrimOptions, Trimmed};
use super::{initial_retention, open, update};
use crate::engine::args::{self, Keyword, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::value::stream::{End, Id, Stream, Trim};

struct Addition<'a> {
    may_create: bool,
    trim: Option<Trim>,
    identity: Option<Identity<'a>>,
    id: NewId,
    fields: Args<'a>,
}

impl<'a> Addition<'a> {
    #[inline]
    fn parse(call: &Call, args: Args<'a>) -> Result<Self, Error> {
        let (mut options, mut trim) = (Options(&args[2..]), TrimOptions::default());
        let (mut may_create, mut identity, mut id) = (true, None, NewId::FromClock);
        while let Ok(arg) = options.value()
            && arg != b"*"
        {
            match Keyword::new(arg).as_str() {
                keyword if trim.take(keyword, &mut options)? => {}
                "NOMKSTREAM" => may_create = false,
                keyword if Identity::take(&mut identity, keyword, &mut options, args)? => {}
                _ => {
                    id = ids::new(arg)?;
                    break;
                }
            }
        }
        if identity.is_some() && id != NewId::FromClock && !call.is_replay() {
            return Err(Error::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        let (trim, fields) = (trim.finish(call)?, options.0);
        if fields.is_empty() || fields.len() % 2 == 1 {
            return Err(Error::wrong_arity(call.name));
        }
        if id == NewId::Exactly(Id::MIN) {
            return Err(Error::new("ERR The ID specified in XADD must be greater than 0-0"));
        }
        Ok(Self { may_create, trim, identity, id, fields })
    }
}

#[inline]
fn choose_id(wanted: NewId, last_id: Id, now_ms: u64) -> Result<Id, Error> {
    let next = last_id.next().ok_or(Error::new(
        "ERR The stream has exhausted the last possible ID, unable to add more items",
    ))?;
    let id = match wanted {
        NewId::FromClock => next.max(Id { ms: now_ms, seq: 0 }),
        NewId::NextIn { ms } if ms == next.ms => next,
        NewId::NextIn { ms } => Id { ms, seq: 0 },
        NewId::Exactly(id) => id,
    };
    (id >= next).then_some(id).ok_or(Error::new(
        "ERR The ID specified in XADD is equal or smaller than the target stream top item",
    ))
}

/// `XADD key [NOMKSTREAM] [trimming] [IDMP producer id|IDMPAUTO producer] *|id field value...`
pub fn xadd(call: &mut Call, args: Args) -> Outcome {
    let Addition { may_create, trim, identity, id: wanted, fields } = Addition::parse(call, args)?;
    let (key, now_ms) = (args[1], call.db.now_ms());
    let (retention, is_replay) = (initial_retention(call), call.is_replay());
    let message = identity.map(|identity| (identity.producer(), identity.message(fields)));
    let mut garbage = None;
    let events = call.db.update(key, |stream: &mut Stream| -> Result<Edit<&[&str]>, Error> {
        if stream.existing().is_none() && !may_create {
            call.reply.null();
            return Ok(Edit::Unchanged(&[]));
        }
        if let (Some(stream), Some((producer, message)), NewId::FromClock) =
            (stream.existing(), &message, wanted)
        {
            let earlier = stream.idempotency.find(producer, message, now_ms);
            // The log has `*` only for a duplicate, even if we would not recognise it now.
            if earlier.is_some() || is_replay {
                stream.idempotency.count_duplicate();
                call.reply.bulk(&*earlier.unwrap_or_default().text());
                return Ok(Edit::Changed(&[""]));
            }
        }
        let last_id = stream.existing().map_or(Id::MIN, |stream| stream.entries.last_id);
        let id = choose_id(wanted, last_id, now_ms)?;
        let stream = open(stream, key, retention, call.effects);
        stream.entries.append(id, fields, &call.config.encodings);
        if let Some((producer, message)) = &message {
            stream.idempotency.record(producer, message, id, now_ms);
        }
        let trimmed = (trim.filter(|&trim| stream.trim(trim, &mut garbage) > 0))
            .map(|trim| Trimmed { references: trim.references, len: stream.entries.len() });

        let (id, identity) = (id.text(), identity.map_or(&[][..], |identity| identity.args));
        let arg_count = 3 + trimmed.map_or(0, Trimmed::arg_count) + identity.len() + fields.len();
        call.effects.start(arg_count).arg("XADD").arg(key);
        trimmed.inspect(|trimmed| trimmed.log(call.effects));
        call.effects.args(identity).arg(&*id).args(fields);
        call.reply.bulk(&*id);
        Ok(Edit::Changed(if trimmed.is_some() { &["xadd", "xtrim"] } else { &["xadd"] }))
    })?;
    call.db.garbage.extend(garbage);
    call.db.name_write(events);
    Ok(())
}

fn refuse_if(is_wrong: bool, text: &'static str) -> Outcome {
    if is_wrong { Err(Error::new(text)) } else { Ok(()) }
}

/// `XSETID key last-id [ENTRIESADDED count] [MAXDELETEDID id]`
pub fn xsetid(call: &mut Call, args: Args) -> Outcome {
    let last_id = ids::one(args[2])?;
    let (mut options, mut added, mut max_deleted_id) = (Options(&args[3..]), None, Id::MIN);
    while let Some(keyword) = options.keyword() {
        match keyword.as_str() {
            "ENTRIESADDED" => {
                added =
                    Some(args::integer_as(options.value()?, "ERR entries_added must be positive")?);
            }
            "MAXDELETEDID" => max_deleted_id = ids::one(options.value()?)?,
            _ => return Err(Error::SYNTAX),
        }
        refuse_if(
            last_id < max_deleted_id,
            "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id",
        )?;
    }
    let found = update(call.db, args[1], |stream| {
        let entries = &mut stream.entries;
        refuse_if(
            last_id < entries.max_deleted_id,
            "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id",
        )?;
        refuse_if(
            entries.peek(End::Back).is_some_and(|top| last_id < top.id),
            "ERR The ID specified in XSETID is smaller than the target stream top item",
        )?;
        refuse_if(
            added.is_some_and(|added| added < entries.len() as u64),
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        )?;
        entries.last_id = last_id;
        entries.added = added.unwrap_or(entries.added);
        if max_deleted_id != Id::MIN {
            entries.max_deleted_id = max_deleted_id;
        }
        Ok(Edit::Changed(()))
    })?;
    found.ok_or(Error::NO_SUCH_KEY)?;
    call.reply.ok();
    Ok(())
}
