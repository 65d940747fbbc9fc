//! Commands about the client's own connection.

use super::client::parse_name;
use crate::engine::args::{self, Keyword};
use crate::engine::command::InTransaction::Immediate;
use crate::engine::{Args, Call, Command, Error, Flow, Outcome, REDIS_VERSION, Session};
use crate::resp::Protocol;
use crate::resp::number::parse_i64;

pub const COMMANDS: &[Command] = &[
    // Health checks take PING's answer to mean that the data is there.
    Command::control("ping", -1, ping).while_loading(false),
    Command::control("echo", 2, echo),
    Command::control("select", 2, select),
    Command::control("auth", -2, auth).before_auth(),
    Command::control("hello", -1, hello).before_auth(),
    Command::control("monitor", 1, monitor),
    Command::control("quit", -1, quit).before_auth().in_transaction(Immediate),
    Command::control("reset", 1, reset).before_auth().in_transaction(Immediate),
];

fn ping(call: &mut Call, args: Args) -> Outcome {
    match args {
        [_] | [_, _] if call.session.is_subscribed && !call.reply.is_resp3() => {
            call.reply.bulks([b"pong", args.get(1).copied().unwrap_or_default()]);
        }
        [_] => call.reply.status("PONG"),
        [_, message] => call.reply.bulk(message),
        _ => return Err(Error::wrong_arity(call.name)),
    }
    Ok(())
}

fn echo(call: &mut Call, args: Args) -> Outcome {
    call.reply.bulk(args[1]);
    Ok(())
}

fn select(call: &mut Call, args: Args) -> Outcome {
    call.session.db = args::database(args[1], call.db.databases())?;
    call.reply.ok();
    Ok(())
}

/// `AUTH [username] password`
fn auth(call: &mut Call, args: Args) -> Outcome {
    match args {
        [_, password] => call.authenticate(None, password)?,
        [_, user, password] => call.authenticate(Some(user), password)?,
        _ => return Err(Error::SYNTAX),
    }
    call.reply.ok();
    Ok(())
}

/// `HELLO [protover [AUTH username password] [SETNAME name]]`
fn hello(call: &mut Call, args: Args) -> Outcome {
    let protocol = match args.get(1).map(|version| parse_i64(version)) {
        None => call.reply.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::new("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut credentials, mut name) = (None, None);
    let mut options = args.get(2..).unwrap_or_default();
    while let [option, rest @ ..] = options {
        match (Keyword::new(option).as_str(), rest) {
            ("AUTH", [user, password, rest @ ..]) => {
                (credentials, options) = (Some((user, password)), rest)
            }
            ("SETNAME", [text, rest @ ..]) => (name, options) = (Some(parse_name(text)?), rest),
            _ => return Err(Error::joined(&[b"ERR Syntax error in HELLO option '", option, b"'"])),
        }
    }
    if let Some((user, password)) = credentials {
        call.authenticate(Some(user), password)?;
    }
    if !call.session.authenticated && call.acl.needs_password() {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.set_client_name(name);
    }
    call.reply.protocol = protocol;
    // Mail takes its form from the record.
    let _ = call.record();
    greet(call);
    Ok(())
}

/// Some clients turn features off unless the server is called `redis`.
fn greet(call: &mut Call) {
    let reply = &mut *call.reply;
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|text| reply.bulk(text));
    reply.integer(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.integer(call.session.id);
    let role = if call.journal.is_replica() { "replica" } else { "master" };
    ["mode", call.config.mode(), "role", role, "modules"].iter().for_each(|text| reply.bulk(text));
    reply.array(0);
}

fn monitor(call: &mut Call, _: Args) -> Outcome {
    if call.session.is_executing_transaction {
        return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    call.clients.add_monitor(call.session.id);
    call.reply.ok();
    Ok(())
}

fn quit(call: &mut Call, _: Args) -> Outcome {
    call.reply.ok();
    *call.flow = Flow::Close;
    Ok(())
}

fn reset(call: &mut Call, _: Args) -> Outcome {
    call.session.unwatch(call.db);
    let fresh = Session::new(call.session.id, !call.acl.needs_password());
    *call.session = Session { wait_offset: call.session.wait_offset, ..fresh };
    call.reply.protocol = Protocol::Resp2;
    call.clients.reset(call.session.id);
    call.set_client_name(None);
    call.show_user();
    call.reply.status("RESET");
    Ok(())
}
