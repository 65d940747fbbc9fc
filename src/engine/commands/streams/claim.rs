//! Taking over the entries that other consumers have left pending.

use super::delivery::{Delivery, Visit};
use super::{get_group, ids, no_key_or_group, reply_entry, update_group};
use crate::engine::args::{self, Keyword, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::resp::number::parse_i64;
use crate::value::stream::{Entry, Id, Pending};

/// How many pending entries XAUTOCLAIM looks at for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;

struct Terms {
    min_idle_ms: u64,
    now_ms: u64,
    is_replay: bool,
    force: bool,
    delivered_ms: u64,
    deliveries: Option<u64>,
    just_id: bool,
}

fn integer(arg: &[u8], what: &str, call: &Call) -> Result<i64, Error> {
    let error = || format!("ERR Invalid {what} argument for {}", call.name.to_uppercase());
    parse_i64(arg).ok_or_else(|| Error::formatted(error()))
}

fn visit<'a>(args: Args<'a>, now_ms: u64) -> Visit<'a> {
    Visit { key: args[1], group: args[2], consumer: args[3], now_ms }
}

impl Terms {
    fn new(call: &Call, min_idle: &[u8]) -> Result<Self, Error> {
        let min_idle_ms = integer(min_idle, "min-idle-time", call)?.try_into().unwrap_or(0);
        let now_ms = call.db.now_ms();
        Ok(Self {
            min_idle_ms,
            now_ms,
            is_replay: call.is_replay(),
            force: false,
            delivered_ms: now_ms,
            deliveries: None,
            just_id: false,
        })
    }

    /// A time that makes no sense counts as now: the client's clock may differ from ours. So may a
    /// primary's, but its word stands.
    fn backdate(&mut self, time_ms: i64) {
        let latest_ms = if self.is_replay { u64::MAX } else { self.now_ms };
        self.delivered_ms = time_ms.try_into().unwrap_or(self.now_ms).min(latest_ms);
    }

    /// Claims an entry if it has been idle for long enough, and tells whether it had.
    fn claim(
        &self,
        delivery: &mut Delivery,
        reply: &mut Reply,
        entry: Entry,
        was: Pending,
    ) -> bool {
        if !was.has_idled(self.min_idle_ms, self.now_ms) {
            return false;
        }
        let counted = if self.just_id { was.deliveries } else { was.deliveries_after_one_more() };
        let deliver =
            if self.is_replay && !self.force { Delivery::redeliver } else { Delivery::assign };
        deliver(delivery, entry.id, self.delivered_ms, self.deliveries.unwrap_or(counted));
        if self.just_id {
            reply.bulk(&*entry.id.text());
        } else {
            reply_entry(reply, entry, 0);
        }
        true
    }
}

/// `XCLAIM key group consumer min-idle id... [IDLE ms] [TIME ms] [RETRYCOUNT count] [FORCE]
/// [JUSTID] [LASTID id]`
pub fn xclaim(call: &mut Call, args: Args) -> Outcome {
    get_group(call.db, args)?;
    let mut terms = Terms::new(call, args[4])?;
    let ids: ids::Ids = args[5..].iter().map_while(|text| ids::one(text).ok()).collect();
    let (mut options, mut last_id) = (Options(&args[5 + ids.len()..]), Id::MIN);
    while let Ok(option) = options.value() {
        match (Keyword::new(option).as_str(), options.0) {
            ("FORCE", _) => terms.force = true,
            ("JUSTID", _) => terms.just_id = true,
            ("IDLE", [_, ..]) => {
                let idle_ms = integer(options.value()?, "IDLE option", call)?;
                terms.backdate((terms.now_ms as i64).saturating_sub(idle_ms));
            }
            ("TIME", [_, ..]) => terms.backdate(integer(options.value()?, "TIME option", call)?),
            ("RETRYCOUNT", [_, ..]) => {
                let count = integer(options.value()?, "RETRYCOUNT option", call)?;
                terms.deliveries = count.try_into().ok();
            }
            ("LASTID", [_, ..]) => last_id = ids::one(options.value()?)?,
            _ => return Err(Error::joined(&[b"ERR Unrecognized XCLAIM option '", option, b"'"])),
        }
    }
    visit(args, terms.now_ms).announce(call.db);
    update_group(call.db, (args[1], args[2]), |group, entries| {
        let mut delivery = Delivery::start(visit(args, terms.now_ms), group, call.effects);
        let (start, mut claimed) = (call.reply.start(), 0);
        for id in ids {
            let Some(entry) = entries.get(id) else {
                delivery.drop_pending(id);
                continue;
            };
            let forced =
                terms.force.then_some(Pending { id, owner: None, delivered_ms: 0, deliveries: 1 });
            if let Some(pending) = delivery.group.pending.get(id).or(forced) {
                claimed += usize::from(terms.claim(&mut delivery, call.reply, entry, pending));
            }
        }
        call.reply.finish(start, |reply| reply.array(claimed));
        if last_id > delivery.group.last_delivered_id {
            delivery.group.last_delivered_id = last_id;
            delivery.log_position();
        }
        Ok(Edit::changed_if(delivery.has_changed, ()))
    })
    .map(drop)
}

/// `XAUTOCLAIM key group consumer min-idle start [COUNT count] [JUSTID]`
pub fn xautoclaim(call: &mut Call, args: Args) -> Outcome {
    let (mut terms, start_id) = (Terms::new(call, args[4])?, ids::low(args[5])?);
    let (mut options, mut count) = (Options(&args[6..]), 100);
    while let Some(keyword) = options.keyword() {
        match keyword.as_str() {
            "JUSTID" => terms.just_id = true,
            "COUNT" => {
                const BAD_COUNT: Error = Error::new("ERR COUNT must be > 0");
                count = args::at_least(options.value()?, 1, BAD_COUNT)?;
                if count > i64::MAX as usize / size_of::<Id>() {
                    return Err(BAD_COUNT);
                }
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    visit(args, terms.now_ms).announce(call.db);
    let found = update_group(call.db, (args[1], args[2]), |group, entries| {
        let mut delivery = Delivery::start(visit(args, terms.now_ms), group, call.effects);
        let (start, mut claimed, mut gone) = (call.reply.start(), 0, Vec::new());
        let mut next = delivery.group.pending.from(start_id).next();
        for _ in 0..count * ATTEMPTS_PER_CLAIM {
            let Some(pending) = next.filter(|_| claimed + gone.len() < count) else { break };
            next = delivery.group.pending.from(pending.id).nth(1);
            if let Some(entry) = entries.get(pending.id) {
                claimed += usize::from(terms.claim(&mut delivery, call.reply, entry, pending));
            } else {
                delivery.drop_pending(pending.id);
                gone.push(pending.id);
            }
        }
        call.reply.finish(start, |reply| {
            reply.array(3);
            reply.bulk(&*next.map_or(Id::MIN, |pending| pending.id).text());
            reply.array(claimed);
        });
        call.reply.array(gone.len());
        gone.iter().for_each(|id| call.reply.bulk(&*id.text()));
        Ok(Edit::changed_if(delivery.has_changed, ()))
    })?;
    found.ok_or_else(|| no_key_or_group(args[1], args[2], b""))
}
