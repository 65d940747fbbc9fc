//! A consumer's last word on an entry: acknowledging it, or handing it back.

use super::{get_group, ids, update_group};
use crate::engine::args::{self, Keyword, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::value::stream::{MAX_COUNT, Pending};

pub fn xack(call: &mut Call, args: Args) -> Outcome {
    let acknowledged = update_group(call.db, (args[1], args[2]), |group, _| {
        let ids = ids::all(&args[3..])?;
        let acknowledged = ids.into_iter().filter(|&id| group.pending.remove(id)).count();
        Ok(Edit::changed_if(acknowledged > 0, acknowledged))
    })?;
    call.reply.integer(acknowledged.unwrap_or(0));
    Ok(())
}

struct Release {
    ids: ids::Ids,
    /// Gives the new count of deliveries from the old.
    recount: fn(u64) -> u64,
    deliveries: Option<u64>,
    force: bool,
}

impl Release {
    fn parse(args: Args) -> Result<Self, Error> {
        let recount: fn(u64) -> u64 = match Keyword::new(args[3]).as_str() {
            "SILENT" => |deliveries| deliveries.saturating_sub(1),
            "FAIL" => |deliveries| deliveries,
            "FATAL" => |_| MAX_COUNT,
            _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
        };
        let (mut options, mut ids, mut deliveries, mut force) =
            (Options(&args[4..]), None, None, false);
        while let Ok(option) = options.value() {
            match (Keyword::new(option).as_str(), options.0) {
                ("FORCE", _) => force = true,
                ("IDS", [_, ..]) => {
                    let error = Error::new("ERR numids must be a positive integer");
                    let count = args::at_least(options.value()?, 1, error)?;
                    let error = Error::new("ERR number of IDs doesn't match numids");
                    ids = Some(options.0.split_off(..count).ok_or(error)?);
                }
                ("RETRYCOUNT", [_, ..]) => {
                    let error = "ERR Invalid RETRYCOUNT value, must be >= 0";
                    deliveries = Some(args::integer_as(options.value()?, error)?);
                }
                _ => {
                    return Err(Error::joined(&[b"ERR Unrecognized XNACK option '", option, b"'"]));
                }
            }
        }
        let ids = ids::all(ids.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?)?;
        Ok(Self { ids, recount, deliveries, force })
    }
}

/// `XNACK key group SILENT|FAIL|FATAL IDS count id... [RETRYCOUNT count] [FORCE]`
pub fn xnack(call: &mut Call, args: Args) -> Outcome {
    get_group(call.db, args)?;
    let Release { ids, recount, deliveries, force } = Release::parse(args)?;
    let released = update_group(call.db, (args[1], args[2]), |group, entries| {
        let mut released = 0;
        for id in ids {
            let before = group.pending.get(id).map(|pending| pending.deliveries);
            if before.is_some() || (force && entries.get(id).is_some()) {
                let deliveries = deliveries.unwrap_or(recount(before.unwrap_or(0)));
                group.pending.put(Pending { id, owner: None, delivered_ms: 0, deliveries });
                released += 1;
            }
        }
        Ok(Edit::changed_if(released > 0, released))
    })?;
    call.reply.integer(released.unwrap_or(0));
    Ok(())
}
