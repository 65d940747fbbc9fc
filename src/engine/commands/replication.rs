//! Commands about replication. The work is the host's.

use std::time::Duration;

use crate::config::Address;
use crate::engine::args::{self, Keyword};
use crate::engine::command::InTransaction::Refused;
use crate::engine::{Args, Call, Command, Error, Flow, Outcome, SyncRequest, Wait};
use crate::log::{HistoryId, Position};
use crate::resp::number::parse_i64;

pub const COMMANDS: &[Command] = &[
    Command::control("replicaof", 3, replicaof).while_loading(false),
    Command::control("slaveof", 3, replicaof).while_loading(false),
    Command::control("role", 1, role),
    Command::control("replconf", -1, replconf),
    Command::control("sync", 1, sync).while_loading(false).in_transaction(Refused),
    Command::control("psync", -3, sync).while_loading(false).in_transaction(Refused),
    Command::control("wait", 3, wait).while_loading(false),
    Command::control("waitaof", 4, waitaof).while_loading(false),
];

/// `REPLICAOF host port | NO ONE`. Naming the current primary again lifts a refusal to follow it.
fn replicaof(call: &mut Call, args: Args) -> Outcome {
    let primary = match (Keyword::new(args[1]).as_str(), Keyword::new(args[2]).as_str()) {
        ("NO", "ONE") => None,
        _ => {
            let port = parse_i64(args[2]).and_then(|port| port.try_into().ok());
            let host = str::from_utf8(args[1]).ok().filter(|host| Address::is_host(host));
            let host = host.ok_or(Error::new("ERR Invalid master host"))?.into();
            Some(Address { host, port: port.ok_or(Error::new("ERR Invalid master port"))? })
        }
    };
    let is_same = primary.is_some() && primary == call.config.replicaof;
    call.config.replicaof = primary;
    let is_unchanged = !call.host.follow(call.config) && is_same;
    call.reply.status(if is_unchanged { "OK Already connected to specified master" } else { "OK" });
    Ok(())
}

fn role(call: &mut Call, _: Args) -> Outcome {
    call.host.role(call.reply, call.journal.repl_offset());
    Ok(())
}

/// What a replica says of itself before it asks for the stream.
fn replconf(call: &mut Call, args: Args) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::SYNTAX) };
    let greeting = call.session.greeting.get_or_insert_default();
    for &[option, value] in pairs {
        match Keyword::new(option).as_str() {
            "LISTENING-PORT" => greeting.port = args::integer_in(value, 0..=65_535)? as u16,
            "IP-ADDRESS" => {
                let host = str::from_utf8(value).ok().filter(|host| Address::is_host(host));
                greeting.host = Some(
                    host.ok_or(Error::new("ERR REPLCONF ip-address is not a host name"))?.into(),
                );
            }
            "CAPA" => match Keyword::new(value).as_str() {
                "EOF" => greeting.takes_end_mark = true,
                "PSYNC2" => greeting.takes_new_id = true,
                "PERDURE-TIME" => greeting.wants_times = true,
                "PERDURE" => greeting.is_perdure = true,
                "RDB-CHANNEL-REPL" => greeting.is_redis_8 = true,
                _ => {}
            },
            "VERSION" => {
                let major = value.split(|&byte| byte == b'.').next().and_then(parse_i64);
                greeting.valkey_major =
                    Some(major.ok_or(Error::new("ERR Unrecognized version format"))?);
            }
            "RDB-ONLY" => greeting.wants_snapshot_only = args::integer_in(value, 0..=1)? == 1,
            "RDB-FILTER-ONLY" => {
                greeting.wants_keys = false;
                greeting.wants_functions = match Keyword::new(value).as_str() {
                    _ if value.is_empty() => false,
                    "FUNCTIONS" => true,
                    _ => {
                        return Err(Error::joined(&[
                            b"ERR Unsupported rdb-filter-only option: ",
                            value,
                        ]));
                    }
                };
            }
            "RDB-NO-COMPRESS" | "RDB-NO-CHECKSUM" => {}
            // Only a replication link has a use for these, and they get no reply.
            "ACK" | "GETACK" => return Ok(()),
            _ => return Err(Error::joined(&[b"ERR Unrecognized REPLCONF option: ", option])),
        }
    }
    call.reply.ok();
    Ok(())
}

/// `SYNC`, or `PSYNC id offset` with the offset of the first byte wanted, counted from 1.
fn sync(call: &mut Call, args: Args) -> Outcome {
    let mut position = None;
    if let [_, id, offset, rest @ ..] = args {
        if !rest.is_empty() {
            return Err(Error::new(
                "ERR PSYNC FAILOVER is not supported; use Sentinel or REPLICAOF",
            ));
        }
        let repl_offset =
            args::integer(offset)?.checked_sub(1).and_then(|offset| offset.try_into().ok());
        position = HistoryId::parse(id)
            .zip(repl_offset)
            .map(|(history, repl_offset)| Position { history, repl_offset });
    }
    let greeting = call.session.greeting.take().map_or_else(Default::default, |greeting| *greeting);
    *call.flow =
        Flow::Replicate(Box::new(SyncRequest { greeting, is_psync: args.len() > 1, position }));
    Ok(())
}

/// `WAIT replicas timeout`
fn wait(call: &mut Call, args: Args) -> Outcome {
    if call.journal.is_replica() {
        return Err(Error::new(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a \
             replica is configured to be writable (which is not the default) writes to replicas are just \
             local and are not propagated.",
        ));
    }
    let replicas = args::integer(args[1])?.max(0) as usize;
    let timeout = args::timeout_ms(args[2], call.db.now_ms())?;
    start_wait(call, replicas, None, timeout)
}

/// `WAITAOF local replicas timeout`
fn waitaof(call: &mut Call, args: Args) -> Outcome {
    let local = args::integer_in(args[1], 0..=1)? == 1;
    let replicas = args::at_least(args[2], 0, Error::NOT_POSITIVE)?;
    let timeout = args::timeout_ms(args[3], call.db.now_ms())?;
    if call.journal.is_replica() {
        return Err(Error::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas \
             are just local and are not propagated.",
        ));
    }
    if local && !call.config.appendonly {
        return Err(Error::new(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    start_wait(call, replicas, Some(local), timeout)
}

fn start_wait(
    call: &mut Call,
    replicas: usize,
    synced_locally: Option<bool>,
    timeout: Option<Duration>,
) -> Outcome {
    let wait = Wait {
        repl_offset: call.session.last_write_repl_offset,
        replicas,
        synced_locally,
        timeout,
    };
    let is_met = call.host.reply_to_wait(&wait, call.reply, call.session.is_executing_transaction);
    if !is_met {
        *call.flow = Flow::Wait(wait);
    }
    Ok(())
}
