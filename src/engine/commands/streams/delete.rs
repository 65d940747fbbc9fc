//! Deleting entries by id.

use super::trim::parse_references;
use super::{get, ids, update};
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::value::stream::{Id, PagedStream, References};

/// What XDELEX and XACKDEL report for each id.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    NotFound = -1,
    Deleted = 1,
    StillNeeded = 2,
}

pub fn xdel(call: &mut Call, args: Args) -> Outcome {
    let deleted = update(call.db, args[1], |stream| {
        let ids = ids::all(&args[2..])?;
        let deleted = ids.into_iter().filter(|&id| stream.entries.delete(id)).count();
        Ok(Edit::changed_if(deleted > 0, deleted))
    })?;
    call.reply.integer(deleted.unwrap_or(0));
    Ok(())
}

/// `XDELEX key [KEEPREF|DELREF|ACKED] IDS count id...`
pub fn xdelex(call: &mut Call, args: Args) -> Outcome {
    let exists = get(call.db, args[1])?.is_some();
    delete_each(call, args[1], &args[2..], exists, delete)
}

/// `XACKDEL key group [KEEPREF|DELREF|ACKED] IDS count id...`
pub fn xackdel(call: &mut Call, args: Args) -> Outcome {
    let exists = get(call.db, args[1])?.is_some_and(|it| it.groups.get(args[2]).is_some());
    delete_each(call, args[1], &args[3..], exists, |stream, id, references| {
        if stream.groups.edit(args[2], |group| group.pending.remove(id)) != Some(true) {
            return (Fate::NotFound, false);
        }
        let is_needed = delete(stream, id, references).0 == Fate::StillNeeded;
        (if is_needed { Fate::StillNeeded } else { Fate::Deleted }, true)
    })
}

/// Also tells whether anything changed.
fn delete(stream: &mut PagedStream, id: Id, references: References) -> (Fate, bool) {
    if references == References::Respect && stream.groups.still_need(id) {
        return (Fate::StillNeeded, false);
    }
    let was_pending = references == References::Delete && stream.groups.forget(id);
    if stream.entries.delete(id) { (Fate::Deleted, true) } else { (Fate::NotFound, was_pending) }
}

fn delete_each(
    call: &mut Call,
    key: &[u8],
    options: Args,
    exists: bool,
    delete: impl Fn(&mut PagedStream, Id, References) -> (Fate, bool),
) -> Outcome {
    let (references, ids) = parse(Options(options))?;
    call.reply.array(ids.len());
    if !exists {
        ids.iter().for_each(|_| call.reply.integer(Fate::NotFound as i64));
        return Ok(());
    }
    let ids = ids::all(ids)?;
    let has_shrunk = update(call.db, key, |stream| {
        let (mut any_changed, len) = (false, stream.entries.len());
        for id in ids {
            let (fate, changed) = delete(stream, id, references);
            call.reply.integer(fate as i64);
            any_changed |= changed;
        }
        Ok(Edit::changed_if(any_changed, stream.entries.len() < len))
    })?;
    call.db.name_write(&[if has_shrunk == Some(true) { "xdel" } else { "" }]);
    Ok(())
}

fn parse(mut options: Options<'_>) -> Result<(References, Args<'_>), Error> {
    let (mut references, mut ids) = (None, None);
    while let Some(keyword) = options.keyword() {
        if keyword.as_str() == "IDS" {
            let error = Error::new("ERR Number of IDs must be a positive integer");
            let count = args::at_least(options.value()?, 1, error)?;
            ids = Some(options.0.split_off(..count).ok_or(Error::new(
                "ERR The `numids` parameter must match the number of arguments",
            ))?);
        } else {
            let given = parse_references(keyword.as_str()).filter(|_| references.is_none());
            references = Some(given.ok_or(Error::SYNTAX)?);
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(Error::new("ERR IDS option is required"))?))
}
