//! COMMAND: describes the table to clients, which use it to find the keys of a request.

use std::sync::LazyLock;

use crate::engine::args::{Keyword, pattern};
use crate::engine::catalogue;
use crate::engine::command::InTransaction;
use crate::engine::{Access, Args, Call, Command, Error, Keys, Outcome, lua, table};
use crate::resp::number::parse_i64;
use crate::resp::{Protocol, Reply, glob};

pub const COMMANDS: &[Command] = &[Command {
    subcommands: &[
        Command::control("command|count", 2, count),
        Command::control("command|docs", -2, docs),
        Command::control("command|getkeys", -3, |call, args| getkeys(call, args, false)),
        Command::control("command|getkeysandflags", -3, |call, args| getkeys(call, args, true)),
        Command::control("command|info", -2, info),
        Command::control("command|list", -2, list),
        Command::help("command|help"),
    ],
    ..Command::control("command", -1, info)
}];

/// What COMMAND INFO says in RESP2 and RESP3, by `Command::id`. Many clients ask as they connect.
static DESCRIPTIONS: LazyLock<Vec<[Vec<u8>; 2]>> = LazyLock::new(|| {
    let in_protocol = |command, protocol| {
        let mut reply = Reply::new(protocol);
        describe(&mut reply, command);
        reply.bytes
    };
    table::every()
        .map(|it| [Protocol::Resp2, Protocol::Resp3].map(|protocol| in_protocol(it, protocol)))
        .collect()
});

fn count(call: &mut Call, _: Args) -> Outcome {
    call.reply.integer(table::all().count());
    Ok(())
}

/// The commands that the arguments name, or all if they name none.
fn chosen(args: Args) -> Vec<Option<&'static Command>> {
    let named = |name: &&[u8]| table::named(str::from_utf8(name).ok()?);
    match args {
        [_] | [_, _] => table::all().map(Some).collect(),
        _ => args[2..].iter().map(named).collect(),
    }
}

fn info(call: &mut Call, args: Args) -> Outcome {
    let (commands, start) = (chosen(args), call.reply.bytes.len());
    call.reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => {
                let description = &DESCRIPTIONS[command.id][usize::from(call.reply.is_resp3())];
                call.reply.bytes.extend_from_slice(description)
            }
            None => call.reply.null(),
        }
        call.check_reply_bytes(call.reply.bytes.len() - start)?;
    }
    Ok(())
}

fn docs(call: &mut Call, args: Args) -> Outcome {
    let mut commands: Vec<_> = chosen(args).into_iter().flatten().collect();
    commands.sort_by_key(|command| command.name);
    commands.dedup_by_key(|command| command.name);
    document(call.reply, &commands);
    Ok(())
}

fn document(reply: &mut Reply, commands: &[&Command]) {
    reply.map(commands.len());
    for command in commands {
        let (about, subcommands) = (command.about(), Vec::from_iter(command.subcommands));
        reply.bulk(command.name);
        let arguments = command.arguments();
        reply.map(2 + usize::from(!arguments.is_empty()) + usize::from(!subcommands.is_empty()));
        ["summary", about.summary, "group", about.group].iter().for_each(|text| reply.bulk(text));
        catalogue::Argument::describe_all(&arguments, reply);
        if !subcommands.is_empty() {
            reply.bulk("subcommands");
            document(reply, &subcommands);
        }
    }
}

/// `COMMAND LIST [FILTERBY MODULE name | ACLCAT category | PATTERN pattern]`
fn list(call: &mut Call, args: Args) -> Outcome {
    let mut commands: Vec<_> = table::every().collect();
    match args[2..] {
        [] => {}
        [option, kind, value] if Keyword::new(option).as_str() == "FILTERBY" => {
            let (bit, pattern) = (catalogue::category(value), pattern(value)?.to_ascii_lowercase());
            match Keyword::new(kind).as_str() {
                "MODULE" => commands.clear(),
                "ACLCAT" => commands.retain(|it| it.about().is_in(bit.unwrap_or(0))),
                "PATTERN" => commands.retain(|it| glob::matches(&pattern, it.name.as_bytes())),
                _ => return Err(Error::SYNTAX),
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    call.reply.bulks(commands.iter().map(|command| command.name));
    Ok(())
}

fn getkeys(call: &mut Call, args: Args, with_flags: bool) -> Outcome {
    let request = &args[2..];
    let command = table::find(request).ok_or(Error::new("ERR Invalid command specified"))?;
    if matches!(command.keys, Keys::None) {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !command.accepts(request.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let mut keys = Vec::new();
    command.visit_key_uses(request, |key, usage| {
        keys.push((key, usage));
        true
    });
    let is_complete = match command.keys {
        Keys::Counted { at, destination, .. } => {
            let found = keys.len() as i64 - i64::from(destination);
            request.get(at).and_then(|count| parse_i64(count)) == Some(found)
        }
        _ => true,
    };
    if command.about().group != "scripting" && (keys.is_empty() || !is_complete) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    call.reply.array(keys.len());
    for (key, usage) in keys {
        if with_flags {
            call.reply.array(2);
            call.reply.bulk(key);
            statuses(call.reply, &usage.names());
        } else {
            call.reply.bulk(key);
        }
    }
    Ok(())
}

fn statuses(reply: &mut Reply, names: &[impl AsRef<str>]) {
    reply.set(names.len());
    names.iter().for_each(|name| reply.status(name.as_ref()));
}

fn describe(reply: &mut Reply, command: &Command) {
    let about = command.about();
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity);
    statuses(reply, &flags(command));
    let (first, last, step) = fixed_keys(command).unwrap_or_default();
    [first as isize, last, step as isize].into_iter().for_each(|number| reply.integer(number));
    statuses(reply, &about.categories().map(|name| format!("@{name}")).collect::<Vec<_>>());
    reply.set(0);
    let specs = key_specs(command);
    reply.set(specs.len());
    for (keys, usage) in specs.into_iter().zip(about.key_uses) {
        let is_channel = command.shard_channels().is_some();
        describe_keys(reply, keys, &if is_channel { vec!["not_key"] } else { usage.names() });
    }
    reply.array(command.subcommands.len());
    command.subcommands.iter().for_each(|subcommand| describe(reply, subcommand));
}

fn flags(command: &Command) -> Vec<&'static str> {
    let is_in = |name: &str| command.about().categories().any(|it| it == name);
    let has_movable_keys =
        matches!(command.keys, Keys::Counted { .. } | Keys::Found(_)) || command.name == "sort_ro";
    let flags = [
        ("write", is_in("write")),
        ("readonly", is_in("read") || command.name.ends_with("_ro")),
        ("denyoom", is_in("write") && command.access == Access::Write),
        ("admin", is_in("admin") && !is_in("fast")),
        ("pubsub", is_in("pubsub")),
        ("noscript", command.subcommands.is_empty() && !lua::is_callable(command)),
        ("blocking", is_in("blocking")),
        ("loading", command.while_loading),
        ("stale", command.is_control),
        ("fast", is_in("fast")),
        ("no_auth", command.before_auth),
        ("no_multi", command.in_transaction == InTransaction::Refused),
        ("movablekeys", has_movable_keys),
    ];
    flags.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| name).collect()
}

/// The first, last and step of the keys whose place does not depend on other arguments.
fn fixed_keys(command: &Command) -> Option<(usize, isize, usize)> {
    let only = |at: usize| (at, at as isize, 1);
    match command.shard_channels().unwrap_or(command.keys) {
        Keys::None => None,
        Keys::Range { first, last, step } => Some((first, last, step)),
        Keys::Counted { destination, .. } => destination.then(|| only(1)),
        Keys::Found(find) => {
            find(&vec![&b""[..]; command.arity.unsigned_abs() as usize]).first().copied().map(only)
        }
    }
}

/// The keys in at most two parts, to go with `About::key_uses`.
fn key_specs(command: &Command) -> Vec<Keys> {
    let only = |at: usize| Keys::Range { first: at, last: at as isize, step: 1 };
    let [first_use, other_use] = command.about().key_uses;
    match command.shard_channels().unwrap_or(command.keys) {
        Keys::None => Vec::new(),
        Keys::Range { first, last, step } if first_use != other_use => {
            vec![only(first), Keys::Range { first: first + step, last, step }]
        }
        keys @ Keys::Range { .. } => vec![keys],
        keys => fixed_keys(command).map(|(at, ..)| only(at)).into_iter().chain([keys]).collect(),
    }
}

fn describe_keys(reply: &mut Reply, keys: Keys, flags: &[&str]) {
    reply.map(3);
    reply.bulk("flags");
    statuses(reply, flags);
    let mut part = |name: &str, kind: &str, fields: &[(&str, isize)]| {
        reply.bulk(name);
        reply.map(2);
        ["type", kind, "spec"].iter().for_each(|text| reply.bulk(text));
        reply.map(fields.len());
        for &(field, number) in fields {
            reply.bulk(field);
            reply.integer(number);
        }
    };
    match keys {
        Keys::Range { first, last, step } => {
            let last = if last < 0 { last } else { last - first as isize };
            part("begin_search", "index", &[("index", first as isize)]);
            part(
                "find_keys",
                "range",
                &[("lastkey", last), ("keystep", step as isize), ("limit", 0)],
            );
        }
        Keys::Counted { at, step, .. } => {
            part("begin_search", "index", &[("index", at as isize)]);
            part(
                "find_keys",
                "keynum",
                &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)],
            );
        }
        Keys::None | Keys::Found(_) => {
            part("begin_search", "unknown", &[]);
            part("find_keys", "unknown", &[]);
        }
    }
}
