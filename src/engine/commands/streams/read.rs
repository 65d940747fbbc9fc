//! Reading entries, alone or as a consumer in a group.

use std::time::Duration;

use super::delivery::{Delivery, Visit};
use super::{get, ids, no_key_or_group, reply_each, reply_entries, reply_entry, update_group};
use crate::engine::args::{self, Options};
use crate::engine::{Args, Block, Call, Error, KeyIndexes, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::resp::number::parse_i64;
use crate::value::Kind;
use crate::value::stream::{End, Entries, Entry, Group, Id, Pending};

pub fn xlen(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(get(call.db, args[1])?.map_or(0, |stream| stream.entries.len()));
    Ok(())
}

/// `XRANGE key low high [COUNT count]`, and XREVRANGE with the bounds swapped.
pub fn xrange(call: &mut Call, args: Args, from: End) -> Outcome {
    let (low, high) = if from == End::Front { (args[2], args[3]) } else { (args[3], args[2]) };
    let (low, high) = (ids::low(low)?, ids::high(high)?);
    let (mut options, mut count) = (Options(&args[4..]), usize::MAX);
    while options.next_is("COUNT")? {
        count = args::count_or(options.value()?, 0)?;
    }
    match get(call.db, args[1])? {
        None => call.reply.array(0),
        Some(_) if count == 0 => call.reply.null_array(),
        Some(it) => _ = reply_entries(call.reply, it.entries.range(low, high, from).take(count)),
    }
    Ok(())
}

/// The first half of what follows STREAMS.
pub fn keys(args: Args) -> KeyIndexes {
    const OTHERS: &[(&str, usize)] = &[("GROUP", 2), ("COUNT", 1), ("BLOCK", 1), ("CLAIM", 1)];
    let first = args::after_keywords(args, 1, &["STREAMS"], OTHERS).next().unwrap_or(args.len());
    (first..first.midpoint(args.len())).collect()
}

#[derive(Default)]
struct Read<'a> {
    /// 0 for no limit.
    count: usize,
    /// Whether to wait, and then whether for a limited time.
    wait: Option<Option<Duration>>,
    group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
    claim_idle_ms: Option<u64>,
    keys: Args<'a>,
    ids: Args<'a>,
}

impl<'a> Read<'a> {
    fn parse(call: &Call, args: Args<'a>, in_group: bool) -> Result<Self, Error> {
        let (mut options, mut read) = (Options(&args[1..]), Self::default());
        loop {
            let keyword = options.keyword().ok_or(Error::SYNTAX)?;
            match (keyword.as_str(), options.0.len()) {
                ("COUNT", _) => read.count = args::count_or(options.value()?, 0)?,
                ("BLOCK", _) => {
                    read.wait = Some(args::timeout_ms(options.value()?, call.db.now_ms())?)
                }
                (name @ "GROUP", 2..) | (name @ "CLAIM", 1..) | (name @ "NOACK", _)
                    if !in_group =>
                {
                    return Err(Error::formatted(format_args!(
                        "ERR The {name} option is only supported by XREADGROUP. You called XREAD \
                         instead."
                    )));
                }
                ("GROUP", _) => {
                    read.group_and_consumer = Some((options.value()?, options.value()?))
                }
                ("NOACK", _) => read.no_ack = true,
                ("CLAIM", _) => read.claim_idle_ms = Some(parse_min_idle_ms(options.value()?)?),
                ("STREAMS", left @ 1..) if left % 2 == 0 => {
                    (read.keys, read.ids) = options.0.split_at(left / 2);
                    return Ok(read);
                }
                ("STREAMS", 1..) => {
                    let ids = if in_group { "ID or '>'" } else { "ID, '+', or '$'" };
                    return Err(Error::formatted(format_args!(
                        "ERR Unbalanced '{}' list of streams: for each stream key an {ids} must be \
                         specified.",
                        call.name
                    )));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
    }

    fn limit(&self) -> usize {
        args::unlimited_if_zero(self.count)
    }
}

fn parse_min_idle_ms(arg: &[u8]) -> Result<u64, Error> {
    let idle_ms =
        parse_i64(arg).ok_or(Error::new("ERR min-idle-time is not an integer or out of range"))?;
    idle_ms.try_into().map_err(|_| Error::new("ERR min-idle-time must be a positive integer"))
}

fn entries_after(entries: &Entries, after: Id) -> impl Iterator<Item = Entry<'_>> {
    let low = after.next().filter(|&low| low <= entries.last_id);
    low.into_iter().flat_map(|low| entries.range(low, Id::MAX, End::Front))
}

/// Replies with the part that `serve` writes for each key, and tells whether there was any.
/// `serve` gets the key's index, and says whether to keep what it wrote.
fn reply_by_key(
    call: &mut Call,
    keys: Args,
    mut serve: impl FnMut(&mut Call, usize) -> Result<bool, Error>,
) -> Result<bool, Error> {
    let (start, mut served) = (call.reply.start(), 0);
    for (index, key) in keys.iter().enumerate() {
        if call.reply.has_overflowed {
            break;
        }
        let part_start = call.reply.bytes.len();
        if !call.reply.is_resp3() {
            call.reply.array(2);
        }
        call.reply.bulk(key);
        if serve(call, index)? {
            served += 1;
        } else {
            call.reply.bytes.truncate(part_start);
        }
    }
    call.reply.finish(start, |reply| match served {
        0 => reply.null_array(),
        _ if reply.is_resp3() => reply.map(served),
        _ => reply.array(served),
    });
    Ok(served > 0)
}

/// `XREAD [COUNT count] [BLOCK ms] STREAMS key... id...`
pub fn xread(call: &mut Call, args: Args) -> Outcome {
    let read = Read::parse(call, args, false)?;
    // Where each `$` stood, since a later attempt must still mean the same by it.
    let mut pinned = Vec::new();
    let served = reply_by_key(call, read.keys, |call, index| {
        let entries = get(call.db, read.keys[index])?.map(|stream| &stream.entries);
        let after = match read.ids[index] {
            b"$" => {
                pinned.push((index, entries.map_or(Id::MIN, |entries| entries.last_id).text()));
                return Ok(false);
            }
            b"+" => entries.and_then(|it| it.peek(End::Back)?.id.previous()).unwrap_or(Id::MIN),
            b">" => {
                return Err(Error::new(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP \
                     <group> <consumer> option.",
                ));
            }
            id => ids::one(id)?,
        };
        let found = entries.into_iter().flat_map(|entries| entries_after(entries, after));
        Ok(reply_entries(call.reply, found.take(read.limit())) > 0)
    })?;
    if let Some(timeout) = read.wait.filter(|_| !served) {
        let mut retry = args.to_vec();
        pinned.iter().for_each(|(index, id)| retry[args.len() - read.ids.len() + index] = id);
        call.block(Block::new(read.keys, Kind::Stream, timeout).retry_as(&retry));
    }
    Ok(())
}

/// `XREADGROUP GROUP group consumer [COUNT count] [BLOCK ms] [CLAIM ms] [NOACK] STREAMS key... id...`
pub fn xreadgroup(call: &mut Call, args: Args) -> Outcome {
    let read = Read::parse(call, args, true)?;
    let (group, consumer) =
        read.group_and_consumer.ok_or(Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    for (key, id) in read.keys.iter().zip(read.ids) {
        if get(call.db, key)?.and_then(|stream| stream.groups.get(group)).is_none() {
            return Err(no_key_or_group(key, group, b" in XREADGROUP with GROUP option"));
        }
        parse_history_start(id)?;
    }
    let (now_ms, mut claimable_in_ms) = (call.db.now_ms(), None);
    let served = reply_by_key(call, read.keys, |call, index| {
        let visit = Visit { key: read.keys[index], group, consumer, now_ms };
        let history_start = parse_history_start(read.ids[index])?;
        visit.announce(call.db);
        let served = update_group(call.db, (visit.key, group), |group, entries| {
            let mut delivery = Delivery::start(visit, group, call.effects);
            let served = match history_start {
                Some(after) => read.history(&mut delivery, call.reply, entries, after, visit),
                None => read.news(&mut delivery, call.reply, entries, now_ms),
            };
            if let (false, Some(min_idle_ms)) = (served, read.claim_idle_ms) {
                let oldest = claimable(delivery.group, entries, 0, now_ms).next();
                let wait_ms = oldest.map(|(it, _)| min_idle_ms.saturating_sub(it.idle_ms(now_ms)));
                claimable_in_ms = claimable_in_ms.into_iter().chain(wait_ms).min();
            }
            Ok(Edit::changed_if(delivery.has_changed, served))
        })?;
        Ok(served == Some(true))
    })?;
    if let Some(timeout) = read.wait.filter(|_| !served) {
        // No write marks the moment when an entry has idled long enough.
        let claimable_ms = claimable_in_ms.map(|wait_ms| now_ms.saturating_add(wait_ms));
        call.block(
            Block::new(read.keys, Kind::Stream, timeout).on_any_change().retry_at(claimable_ms),
        );
    }
    Ok(())
}

/// `None` asks for new entries.
fn parse_history_start(id: &[u8]) -> Result<Option<Id>, Error> {
    match id {
        b">" => Ok(None),
        &[sign @ (b'$' | b'+')] => Err(Error::formatted(format_args!(
            "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {0} ID would just return an empty result set.",
            char::from(sign)
        ))),
        _ => Ok(Some(ids::one(id)?).filter(|&id| id != Id::MAX)),
    }
}

/// The pending entries that have been idle for `min_idle_ms` and still exist, longest idle first.
fn claimable<'a>(
    group: &Group,
    entries: &'a Entries,
    min_idle_ms: u64,
    now_ms: u64,
) -> impl Iterator<Item = (Pending, Entry<'a>)> {
    let idle = group.pending.by_age().take_while(move |it| it.idle_ms(now_ms) >= min_idle_ms);
    idle.filter_map(|pending| Some((pending, entries.get(pending.id)?)))
}

impl Read<'_> {
    /// Replies with the consumer's own pending entries. That counts as served even without any.
    fn history(
        &self,
        delivery: &mut Delivery,
        reply: &mut Reply,
        entries: &Entries,
        after: Id,
        visit: Visit,
    ) -> bool {
        let group = &*delivery.group;
        let owned = (group.consumer(visit.consumer).zip(after.next()).into_iter())
            .flat_map(|(consumer, low)| group.pending.owned_from(consumer.owner, low));
        let mut redelivered = Vec::new();
        reply_each(reply, owned.take(self.limit()), |reply, pending| {
            if let Some(entry) = entries.get(pending.id) {
                reply_entry(reply, entry, 0);
                redelivered.push(pending);
            } else {
                reply.array(2);
                reply.bulk(&*pending.id.text());
                reply.null_array();
            }
        });
        for pending in redelivered {
            delivery.redeliver(pending.id, visit.now_ms, pending.deliveries_after_one_more());
        }
        true
    }

    /// Replies with what can be claimed, then with what the group has not read yet.
    fn news(
        &self,
        delivery: &mut Delivery,
        reply: &mut Reply,
        entries: &Entries,
        now_ms: u64,
    ) -> bool {
        let start = reply.start();
        let mut write = |entry, idle_ms: u64, deliveries: u64| {
            let details = self.claim_idle_ms.map(|_| [idle_ms, deliveries]);
            reply_entry(reply, entry, details.map_or(0, |details| details.len()));
            details.into_iter().flatten().for_each(|detail| reply.integer(detail));
        };
        let claimed: Vec<_> = (self.claim_idle_ms.into_iter())
            .flat_map(|min_idle_ms| claimable(delivery.group, entries, min_idle_ms, now_ms))
            .take(self.limit())
            .collect();
        for &(pending, entry) in &claimed {
            write(entry, pending.idle_ms(now_ms), pending.deliveries);
            delivery.assign(entry.id, now_ms, pending.deliveries_after_one_more());
        }
        let mut count = claimed.len();
        let unread = entries_after(entries, delivery.group.last_delivered_id);
        for entry in unread.take(self.limit() - count) {
            write(entry, 0, 0);
            delivery.group.advance_to(entry.id, entries);
            if !self.no_ack {
                delivery.assign(entry.id, now_ms, 1);
            }
            count += 1;
        }
        if count > claimed.len() {
            delivery.log_position();
        }
        reply.finish(start, |reply| reply.array(count));
        count > 0
    }
}
