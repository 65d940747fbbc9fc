//! Adding to a list, and changing it in place.

use super::{existing_index, parse_directed};
use crate::engine::args::{self, Keyword};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Edit, Event};
use crate::value::Kind;
use crate::value::list::{End, List};

/// `LPUSH key element...` and its kin.
#[inline]
pub fn push(call: &mut Call, args: Args, end: End, may_create: bool) -> Outcome {
    let len = call.db.update(args[1], |list: &mut List| {
        let pushes = may_create || !list.view().is_empty();
        if pushes {
            list.push(end, &args[2..], &call.config.encodings);
        }
        Ok::<_, Error>(Edit::changed_if(pushes, list.view().len()))
    })?;
    call.reply.integer(len);
    Ok(())
}

/// `LINSERT key BEFORE|AFTER pivot element`
pub fn linsert(call: &mut Call, args: Args) -> Outcome {
    let offset = match Keyword::new(args[2]).as_str() {
        "BEFORE" => 0,
        "AFTER" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let len = call.db.update_existing(args[1], |list: &mut List| {
        let Some(pivot) = list.view().positions(args[3], End::Front, usize::MAX).next() else {
            return Ok::<_, Error>(Edit::Unchanged(-1));
        };
        list.insert(pivot + offset, args[4], &call.config.encodings);
        Ok(Edit::Changed(list.view().len() as i64))
    })?;
    call.reply.integer(len.unwrap_or(0));
    Ok(())
}

pub fn lset(call: &mut Call, args: Args) -> Outcome {
    let found = call.db.update_existing(args[1], |list: &mut List| {
        let index = existing_index(args::integer(args[2])?, list.view().len());
        let index = index.ok_or(Error::new("ERR index out of range"))?;
        list.set(index, args[3], &call.config.encodings);
        Ok::<_, Error>(Edit::Changed(()))
    })?;
    found.ok_or(Error::NO_SUCH_KEY)?;
    call.reply.ok();
    Ok(())
}

/// `LREM key count element`. A count of 0 removes every copy.
pub fn lrem(call: &mut Call, args: Args) -> Outcome {
    let (from, count) = parse_directed(args[2])?;
    let limit = args::unlimited_if_zero(count);
    let removed = call.db.update_existing(args[1], |list: &mut List| {
        let removed = list.remove(args[3], from, limit, &call.config.encodings);
        Ok::<_, Error>(Edit::changed_if(removed > 0, removed))
    })?;
    call.reply.integer(removed.unwrap_or(0));
    Ok(())
}

pub fn ltrim(call: &mut Call, args: Args) -> Outcome {
    let (start, stop) = (args::integer(args[2])?, args::integer(args[3])?);
    let (mut empties, mut garbage) = (false, None);
    let trimmed = call.db.update_existing(args[1], |list: &mut List| {
        let len = list.view().len();
        let kept = args::index_range(start, stop, len);
        empties = kept.is_empty();
        let trims = !empties && kept.len() < len;
        if trims {
            garbage = list.trim(kept, &call.config.encodings);
        }
        Ok::<_, Error>(Edit::changed_if(trims, trims))
    })?;
    call.db.garbage.extend(garbage.map(|pages| Box::new(pages) as _));
    if trimmed == Some(false) {
        call.db.report(args[1], Event::Named(Kind::List, "ltrim"));
    }
    // Deleting the key frees a long list in the background.
    if empties {
        call.db.remove(args[1]);
    }
    call.reply.ok();
    Ok(())
}
