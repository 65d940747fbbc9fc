//! The subcommands of CLIENT that look at or act on other connections.

use crate::engine::args::{self, Keyword};
use crate::engine::clients::{Interruption, Record, State};
use crate::engine::{Args, Call, Error, Outcome};
use crate::resp::number::parse_i64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Normal,
    Subscriber,
    Replica,
    /// The link to this server's primary, which has no record.
    Primary,
}

enum Filter<'a> {
    Id(u64),
    Type(Type),
    Peer(&'a [u8]),
    Local(&'a [u8]),
    User(&'a [u8]),
    CreatedBy { time_ms: u64 },
}

impl Type {
    fn parse(arg: &[u8]) -> Result<Self, Error> {
        match Keyword::new(arg).as_str() {
            "NORMAL" => Ok(Self::Normal),
            "PUBSUB" => Ok(Self::Subscriber),
            "REPLICA" | "SLAVE" => Ok(Self::Replica),
            "MASTER" | "PRIMARY" => Ok(Self::Primary),
            _ => Err(Error::joined(&[b"ERR Unknown client type '", arg, b"'"])),
        }
    }

    fn of(record: &Record) -> Self {
        match record.state {
            State::Replica => Self::Replica,
            _ if record.is_subscribed() => Self::Subscriber,
            _ => Self::Normal,
        }
    }
}

impl<'a> Filter<'a> {
    fn parse(name: &str, value: &'a [u8], now_ms: u64) -> Result<Self, Error> {
        Ok(match name {
            "ID" => {
                let error = Error::new("ERR client-id should be greater than 0");
                Self::Id(args::at_least(value, 1, error)? as u64)
            }
            "TYPE" => Self::Type(Type::parse(value)?),
            "ADDR" => Self::Peer(value),
            "LADDR" => Self::Local(value),
            "USER" => Self::User(value),
            "MAXAGE" => {
                let seconds = parse_i64(value)
                    .ok_or(Error::new("ERR maxage is not an integer or out of range"))?;
                if seconds <= 0 {
                    return Err(Error::new("ERR maxage should be greater than 0"));
                }
                Self::CreatedBy {
                    time_ms: now_ms.saturating_sub((seconds as u64).saturating_mul(1000)),
                }
            }
            _ => return Err(Error::SYNTAX),
        })
    }

    fn passes(&self, record: &Record) -> bool {
        match *self {
            Self::Id(id) => record.id == id,
            Self::Type(wanted) => Type::of(record) == wanted,
            Self::Peer(address) => record.endpoints.peer.as_bytes() == address,
            Self::Local(address) => record.endpoints.local.as_bytes() == address,
            Self::User(name) => *record.user == *name,
            Self::CreatedBy { time_ms } => record.created_ms <= time_ms,
        }
    }
}

/// `CLIENT LIST [TYPE type | ID id [id ...]]`
pub fn list(call: &mut Call, args: Args) -> Outcome {
    call.record()?;
    let option = Keyword::new(args.get(2).copied().unwrap_or_default());
    let mut records: Vec<_> = match (option.as_str(), &args[2..]) {
        (_, []) => call.clients.iter().collect(),
        ("TYPE", [_, name]) => {
            let filter = Filter::Type(Type::parse(name)?);
            call.clients.iter().filter(|record| filter.passes(record)).collect()
        }
        ("ID", [_, ids @ ..]) if !ids.is_empty() => {
            let ids: Option<Vec<_>> = ids.iter().map(|id| parse_i64(id)).collect();
            let ids = ids.ok_or(Error::new("ERR Invalid client ID"))?;
            ids.into_iter().filter_map(|id| call.clients.get(id as u64)).collect()
        }
        _ => return Err(Error::SYNTAX),
    };
    records.sort_by_key(|record| record.id);
    records.dedup_by_key(|record| record.id);
    let mut lines = String::new();
    for record in records {
        record.describe(call.db.now_ms(), &mut lines);
        lines.push('\n');
    }
    call.reply.verbatim(&lines);
    Ok(())
}

/// `CLIENT KILL address`, or `CLIENT KILL filter value [filter value ...]`
pub fn kill(call: &mut Call, args: Args) -> Outcome {
    if let [_, _, address] = args {
        if close_matching(call, &[Filter::Peer(address)], false) == 0 {
            return Err(Error::new("ERR No such client"));
        }
        call.reply.ok();
        return Ok(());
    }
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let (mut filters, mut skips_self) = (Vec::new(), true);
    for &[name, value] in pairs {
        match (Keyword::new(name).as_str(), Keyword::new(value).as_str()) {
            ("SKIPME", answer @ ("YES" | "NO")) => skips_self = answer == "YES",
            ("USER", _) if call.acl.id_of(value).is_none() => {
                return Err(Error::joined(&[b"ERR No such user '", value, b"'"]));
            }
            (name, _) => filters.push(Filter::parse(name, value, call.db.now_ms())?),
        }
    }
    let closed = match filters[..] {
        [Filter::Type(Type::Primary)] => usize::from(call.host.drop_primary_link()),
        _ => close_matching(call, &filters, skips_self),
    };
    call.reply.integer(closed);
    Ok(())
}

fn close_matching(call: &mut Call, filters: &[Filter], skips_self: bool) -> usize {
    let matching = call.clients.iter().filter(|it| filters.iter().all(|filter| filter.passes(it)));
    let ids = matching.map(|record| record.id).filter(|&id| !skips_self || id != call.session.id);
    let ids: Vec<_> = ids.collect();
    ids.iter().for_each(|&id| call.close_client(id));
    ids.len()
}

/// `CLIENT UNBLOCK id [TIMEOUT | ERROR]`
pub fn unblock(call: &mut Call, args: Args) -> Outcome {
    let interruption = match &args[3..] {
        [] => Interruption::Timeout,
        [reason] => match Keyword::new(reason).as_str() {
            "TIMEOUT" => Interruption::Timeout,
            "ERROR" => Interruption::Error,
            _ => return Err(Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
        },
        _ => return Err(Error::SYNTAX),
    };
    let record = call.clients.get_mut(args::integer(args[2])? as u64);
    let blocked = record.filter(|it| it.state == State::Blocked && it.interruption.is_none());
    call.reply.integer(blocked.is_some());
    if let Some(record) = blocked {
        record.interruption = Some(interruption);
        record.bell.ring();
    }
    Ok(())
}

/// `CLIENT PAUSE milliseconds [WRITE | ALL]`
pub fn pause(call: &mut Call, args: Args) -> Outcome {
    let only_writes = match &args[3..] {
        [] => false,
        [mode] => match Keyword::new(mode).as_str() {
            "WRITE" => true,
            "ALL" => false,
            _ => return Err(Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL")),
        },
        _ => return Err(Error::SYNTAX),
    };
    let length = args::timeout_ms(args[2], call.db.now_ms())?.unwrap_or_default();
    call.clients.pause(call.db.now_ms(), length, only_writes);
    call.reply.ok();
    Ok(())
}

pub fn unpause(call: &mut Call, _: Args) -> Outcome {
    call.clients.unpause();
    call.reply.ok();
    Ok(())
}
