//! Reads stale keys from the source together with the offset at which its stream then ended.
//!
//! A copy is written when the stream has been applied to exactly that offset. It thus holds every
//! command before it and none after, so no write is lost or doubled, however busy the key is.

use std::collections::BTreeMap;

use crate::config::Encodings;
use crate::engine::slot_of;
use crate::interop::{Decoder, Dialect};
use crate::migrate::deadlines::On;
use crate::migrate::record::{Member, Part};
use crate::migrate::target::{Destination, Target};
use crate::transfer::client::{Client, ClientError, Response};
use crate::transfer::deadlines::Life;
use crate::transfer::{Dumped, Item, Key, Link, Server, TransferError, ask_sizes};
use crate::value::Value;

/// The most that a round asks of one primary, unless one value is larger.
const ROUND_BYTES: usize = 4 << 20;
/// A larger value is read in pieces if it stands still for that long.
const LARGE_BYTES: usize = 1 << 20;
/// For a source that does not tell sizes. A round is one transaction there, so this is cautious.
const ASSUMED_BYTES: usize = 16 << 10;

/// Keys as they were at one offset.
pub struct Copies {
    pub offset: u64,
    /// By the source's clock.
    read_at_ms: u64,
    keys: Vec<(Member, Life, Content)>,
}

enum Content {
    Nothing,
    Payload(Vec<u8>),
    Value(Value),
}

/// Reads as many of `members` as make a round, from the primary that `link` is to.
pub fn fetch(
    source: &Server,
    link: &mut Link,
    members: Vec<Member>,
) -> Result<Vec<Copies>, TransferError> {
    let sizes = link.run(async |client| sizes(client, &members).await)?;
    // A cluster takes a transaction only within a slot.
    let (mut by_slot, mut fetched, mut round_bytes) =
        (BTreeMap::<_, Vec<_>>::new(), Vec::new(), 0usize);
    for (member, bytes) in members.into_iter().zip(sizes) {
        if round_bytes >= ROUND_BYTES && bytes > 0 {
            continue;
        }
        round_bytes = round_bytes.saturating_add(bytes);
        if bytes > LARGE_BYTES
            && let Some(copies) = fetch_in_pieces(source, link, &member)?
        {
            fetched.push(copies);
        } else {
            by_slot
                .entry(source.is_cluster.then(|| slot_of(&member.name)))
                .or_default()
                .push(member);
        }
    }
    let is_relative = source.dialects.general == Dialect::Redis62;
    link.run(async |client| {
        let counts: Vec<_> =
            by_slot.values().map(|members| queue_reads(client, members, is_relative)).collect();
        for (members, count) in by_slot.into_values().zip(counts) {
            for _ in 0..count {
                if let refusal @ Response::Error(_) = client.receive().await? {
                    return Err(refusal.unexpected());
                }
            }
            let replies = client.receive().await?.into_elements()?;
            fetched.push(copies_in(replies, members, is_relative, source.now_ms())?);
        }
        Ok(fetched)
    })
}

/// How much is to be read of each.
async fn sizes(client: &mut Client, members: &[Member]) -> Result<Vec<usize>, ClientError> {
    let (mut sizes, is_whole) = (Vec::new(), |member: &Member| member.part == Part::Whole);
    for members in members.chunk_by(|one, other| one.db == other.db) {
        client.call(&["SELECT", &members[0].db.to_string()]).await?;
        let names: Vec<_> =
            members.iter().filter(|it| is_whole(it)).map(|it| &it.name[..]).collect();
        let mut told = ask_sizes(client, &names, ASSUMED_BYTES, &mut true).await?.into_iter();
        sizes.extend(
            members.iter().map(|it| if is_whole(it) { told.next().unwrap_or(0) } else { 0 }),
        );
    }
    Ok(sizes)
}

/// `None` if the key changed meanwhile. Changes to a stream's groups would go unnoticed.
fn fetch_in_pieces(
    source: &Server,
    link: &mut Link,
    member: &Member,
) -> Result<Option<Copies>, TransferError> {
    link.call(&["SELECT", &member.db.to_string()])?;
    if link.call(&[&b"TYPE"[..], &member.name])? == Response::Status("stream".into()) {
        return Ok(None);
    }
    link.call(&[&b"WATCH"[..], &member.name])?;
    let mut read = None;
    source.reader()?.read_keys(member.db, &[&member.name], &mut |item: Item| {
        if let Item::Key(key) = item {
            read = Some((
                member.clone(),
                Life::Until(key.deadline_ms),
                Content::Value(key.value.to_value()),
            ));
        }
        Ok(())
    })?;
    link.call(&["MULTI"])?;
    link.call(&["INFO", "replication"])?;
    link.run(async |client| match (client.call(&["EXEC"]).await?, read) {
        (Response::Array(mut replies), Some(key)) => {
            let offset = replies.pop().unwrap_or(Response::Null).into_repl_offset()?;
            Ok(Some(Copies { offset, read_at_ms: source.now_ms(), keys: vec![key] }))
        }
        _ => Ok(None),
    })
}

/// Returns how many replies come before that to `EXEC`.
fn queue_reads(client: &mut Client, members: &[Member], is_relative: bool) -> usize {
    let mut count = 0;
    let mut queue = |args: &[&[u8]]| {
        count += 1;
        client.queue(args)
    };
    queue(&[b"MULTI"]);
    for members in members.chunk_by(|one, other| one.db == other.db) {
        queue(&[b"SELECT", members[0].db.to_string().as_bytes()]);
        for Member { name, part, .. } in members {
            if *part == Part::Whole {
                queue(&[b"DUMP", name]);
            }
            if is_relative {
                queue(&[b"TIME"]);
                queue(&[b"PTTL", name]);
                queue(&[b"TIME"]);
            } else {
                queue(&[b"PEXPIRETIME", name]);
            }
        }
    }
    queue(&[b"INFO", b"replication"]);
    client.queue(&["EXEC"]);
    count
}

fn copies_in(
    replies: Vec<Response>,
    members: Vec<Member>,
    is_relative: bool,
    read_at_ms: u64,
) -> Result<Copies, ClientError> {
    let (mut replies, mut keys, mut db) = (replies.into_iter(), Vec::new(), None);
    let mut next = || replies.next().unwrap_or(Response::Null);
    for member in members {
        if db.replace(member.db) != Some(member.db)
            && let refusal @ Response::Error(_) = next()
        {
            return Err(refusal.unexpected());
        }
        let content = match if member.part == Part::Whole { next() } else { Response::Null } {
            Response::Bulk(payload) => Content::Payload(payload),
            Response::Null => Content::Nothing,
            other => return Err(other.unexpected()),
        };
        let origin_ms = if is_relative { next().into_time_ms()? } else { 0 };
        let life = match next() {
            Response::Integer(reply) => Life::of(reply, origin_ms),
            other => return Err(other.unexpected()),
        };
        // If the clock moved on meanwhile, the key stays stale until the next round.
        let is_exact = !is_relative || next().into_time_ms()? == origin_ms;
        if is_exact || !matches!(life, Life::Until(Some(_))) {
            keys.push((member, life, content));
        }
    }
    Ok(Copies { offset: next().into_repl_offset()?, read_at_ms, keys })
}

impl Copies {
    /// Writes them to the target. Returns those that are right now, and those whose value must follow.
    pub fn install(self, target: &mut Target) -> Result<[Vec<Member>; 2], TransferError> {
        let (mut decoder, [mut right, mut unfinished]) =
            (Decoder::new(&Encodings::default()), [const { Vec::new() }; 2]);
        for (member, life, content) in self.keys {
            let (db, name) = (member.db, &member.name[..]);
            match (life, &content) {
                (Life::Until(deadline_ms), _) if member.part == Part::Deadline => {
                    if set_deadline(target, db, name, deadline_ms).is_none() {
                        unfinished.push(member.clone());
                    }
                }
                (Life::Gone, _) | (_, Content::Nothing) => target.remove(db, name)?,
                (Life::Until(deadline_ms), Content::Value(value)) => {
                    let key = Key { db, name, value: value.as_ref(), deadline_ms };
                    target.put_again(Item::Key(key), self.read_at_ms)?;
                }
                (Life::Until(deadline_ms), Content::Payload(payload)) => {
                    let put = &mut |item: Item| target.put_again(item, self.read_at_ms);
                    Dumped { db, name, payload, deadline_ms }.decode(
                        &"the source",
                        &mut decoder,
                        put,
                    )?
                }
            }
            right.push(member);
        }
        target.server.settle().map(|()| [right, unfinished])
    }
}

fn set_deadline(
    target: &mut Target,
    db: usize,
    name: &[u8],
    deadline_ms: Option<u64>,
) -> Option<()> {
    let Destination::Db(db) = target.destination(db, name) else { return None };
    match deadline_ms {
        Some(ms) => {
            let at = target.deadlines.adapt(db, name, On::Key, ms)?.to_string();
            target.server.queue(db, &[b"PEXPIREAT", name, at.as_bytes()])
        }
        None => target.server.queue(db, &[b"PERSIST", name]),
    };
    Some(())
}
