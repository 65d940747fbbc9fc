//! Publishing and subscribing.

use std::sync::Arc;

use crate::engine::args::pattern;
use crate::engine::clients::{Postage, Scope};
use crate::engine::{Args, Call, Command, Error, Outcome};
use crate::resp::glob;

pub const COMMANDS: &[Command] = &[
    Command::control("subscribe", -2, |call, args| subscribe(call, args, Scope::Channel)),
    Command::control("psubscribe", -2, |call, args| subscribe(call, args, Scope::Pattern)),
    Command::control("ssubscribe", -2, |call, args| subscribe(call, args, Scope::ShardChannel)),
    Command::control("unsubscribe", -1, |call, args| unsubscribe(call, args, Scope::Channel)),
    Command::control("punsubscribe", -1, |call, args| unsubscribe(call, args, Scope::Pattern)),
    Command::control("sunsubscribe", -1, |call, args| unsubscribe(call, args, Scope::ShardChannel)),
    Command::control("publish", 3, |call, args| publish(call, args, Scope::Channel)).replayed(),
    Command::control("spublish", 3, |call, args| publish(call, args, Scope::ShardChannel))
        .replayed(),
    Command::container(
        "pubsub",
        &[
            Command::control("pubsub|channels", -2, |call, args| list(call, args, Scope::Channel)),
            Command::control("pubsub|shardchannels", -2, |call, args| {
                list(call, args, Scope::ShardChannel)
            }),
            Command::control("pubsub|numsub", -2, |call, args| count(call, args, Scope::Channel)),
            Command::control("pubsub|shardnumsub", -2, |call, args| {
                count(call, args, Scope::ShardChannel)
            }),
            Command::control("pubsub|numpat", 2, numpat),
            Command::help("pubsub|help"),
        ],
    ),
];

fn subscribe(call: &mut Call, args: Args, scope: Scope) -> Outcome {
    if scope == Scope::ShardChannel && call.session.is_executing_transaction {
        return Err(Error::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    if scope == Scope::Pattern {
        args[1..].iter().try_for_each(|name| pattern(name).map(drop))?;
    }
    args[1..].iter().try_for_each(|name| {
        call.clients.subscribe(call.session.id, scope, name);
        confirm(call, scope, Some(name))
    })
}

/// Without names, it ends every subscription of the scope.
fn unsubscribe(call: &mut Call, args: Args, scope: Scope) -> Outcome {
    let end = |call: &mut Call, name: &[u8]| {
        call.clients.unsubscribe(call.session.id, scope, name);
        confirm(call, scope, Some(name))
    };
    if args.len() > 1 {
        return args[1..].iter().try_for_each(|name| end(call, name));
    }
    let names = call.record()?.subscribed(scope).clone();
    if names.is_empty() {
        return confirm(call, scope, None);
    }
    names.iter().try_for_each(|name| end(call, name))
}

fn confirm(call: &mut Call, scope: Scope, name: Option<&[u8]>) -> Outcome {
    let record = call.record()?;
    let [channels, patterns, shard_channels] = Scope::ALL.map(|it| record.subscribed(it).len());
    call.session.is_subscribed = channels + patterns + shard_channels > 0;
    call.reply.push(3);
    call.reply.bulk(call.name);
    call.reply.bulk_or_null(name);
    call.reply.integer(if scope == Scope::ShardChannel {
        shard_channels
    } else {
        channels + patterns
    });
    Ok(())
}

fn publish(call: &mut Call, args: Args, scope: Scope) -> Outcome {
    // A message may announce its sender's writes, including later ones of the same unit.
    let shares_unit = call.session.is_executing_transaction || call.is_replay();
    let wait_offset = if shares_unit { call.db.pending.stamp } else { call.session.wait_offset };
    let postage = Postage { wait_offset, limit: call.config.output_limits.pubsub };
    call.reply.integer(call.clients.publish(scope, args[1], args[2], postage));
    call.broadcast(args);
    Ok(())
}

fn list(call: &mut Call, args: Args, scope: Scope) -> Outcome {
    if args.len() > 3 {
        return Err(Error::bad_subcommand(args));
    }
    let pattern = args.get(2).copied().map(pattern).transpose()?;
    let names = call.clients.subscribers(scope).keys();
    let matches = |name: &&Arc<[u8]>| pattern.is_none_or(|pattern| glob::matches(pattern, name));
    call.reply.bulks(names.filter(matches).collect::<Vec<_>>());
    Ok(())
}

fn count(call: &mut Call, args: Args, scope: Scope) -> Outcome {
    call.reply.array(args[2..].len() * 2);
    for &name in &args[2..] {
        call.reply.bulk(name);
        call.reply.integer(call.clients.subscribers(scope).get(name).map_or(0, |ids| ids.len()));
    }
    Ok(())
}

fn numpat(call: &mut Call, _: Args) -> Outcome {
    call.reply.integer(call.clients.subscribers(Scope::Pattern).len());
    Ok(())
}
