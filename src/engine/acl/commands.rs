//! The ACL command.

use super::definitions::{BAD_NAME, is_name};
use super::selector::Selector;
use super::user::{RuleError, User};
use crate::engine::args::{self, Keyword};
use crate::engine::catalogue::{self, CATEGORIES};
use crate::engine::command::InTransaction::Refused;
use crate::engine::{Args, Call, Command, Error, Flow, Outcome, table};
use crate::log::random_bytes;
use crate::resp::Reply;

pub const COMMANDS: &[Command] = &[Command::container(
    "acl",
    &[
        Command::control("acl|cat", -2, cat),
        Command::control("acl|deluser", -3, deluser),
        Command::control("acl|dryrun", -4, dryrun),
        Command::control("acl|genpass", -2, genpass),
        Command::control("acl|getuser", 3, getuser),
        Command::control("acl|list", 2, list),
        Command::control("acl|load", 2, load).in_transaction(Refused),
        Command::control("acl|log", -2, log),
        Command::control("acl|save", 2, save).in_transaction(Refused),
        Command::control("acl|setuser", -3, setuser),
        Command::control("acl|users", 2, users),
        Command::control("acl|whoami", 2, whoami),
        Command::help("acl|help"),
    ],
)];

const NO_FILE: Error = Error::new(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users \
     via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis \
     configuration file set) in order to store users in the Redis configuration.",
);

/// `ACL SETUSER name [rule ...]`
fn setuser(call: &mut Call, args: Args) -> Outcome {
    let (name, channels) = (args[2], call.config.security.new_user_channels);
    if !is_name(name) {
        return Err(Error::formatted(format_args!("ERR {BAD_NAME}")));
    }
    let user = call.acl.named(name).cloned().unwrap_or_else(|| User::new(name, channels));
    call.acl.put(user.with(&args[3..], channels).map_err(|error| match error {
        RuleError::Unmatched { rule } => Error::joined(&[
            b"ERR Unmatched parenthesis in acl selector starting at '",
            &rule,
            b"'.",
        ]),
        RuleError::Invalid { rule, reason, .. } => Error::joined(&[
            b"ERR Error in ACL SETUSER modifier '",
            &rule,
            b"': ",
            reason.as_bytes(),
        ]),
    })?);
    if call.config.security.needs_password != call.acl.needs_password() {
        let old = call.config.clone();
        call.config.security.needs_password = call.acl.needs_password();
        call.host.reconfigure(&old, call.config, false);
    }
    close_outlaws(call);
    call.reply.ok();
    Ok(())
}

fn deluser(call: &mut Call, args: Args) -> Outcome {
    if args[2..].contains(&&b"default"[..]) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    call.reply.integer(args[2..].iter().filter(|name| call.acl.remove(name)).count());
    close_outlaws(call);
    Ok(())
}

fn close_outlaws(call: &mut Call) {
    call.acl.outlaws(call.clients).into_iter().for_each(|id| call.close_client(id));
}

fn getuser(call: &mut Call, args: Args) -> Outcome {
    let reply = &mut *call.reply;
    let Some(user) = call.acl.named(args[2]) else {
        reply.null();
        return Ok(());
    };
    reply.map(6);
    reply.bulk("flags");
    reply.set(user.flags().len());
    user.flags().iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.bulks(&user.password_hashes);
    describe(reply, &user.selectors[0]);
    reply.bulk("selectors");
    reply.array(user.selectors.len() - 1);
    for selector in &user.selectors[1..] {
        reply.map(3);
        describe(reply, selector);
    }
    Ok(())
}

fn describe(reply: &mut Reply, selector: &Selector) {
    for (name, rules) in [
        ("commands", selector.command_rules()),
        ("keys", selector.key_rules()),
        ("channels", selector.channel_rules()),
    ] {
        reply.bulk(name);
        reply.bulk(rules.join(&b' '));
    }
}

fn list(call: &mut Call, _: Args) -> Outcome {
    call.reply.bulks(call.acl.sorted().map(User::line));
    Ok(())
}

fn users(call: &mut Call, _: Args) -> Outcome {
    call.reply.bulks(call.acl.ids.keys());
    Ok(())
}

fn whoami(call: &mut Call, _: Args) -> Outcome {
    call.reply.bulk(call.acl.name_of(call.session.user));
    Ok(())
}

/// `ACL DRYRUN user command [arg ...]`
fn dryrun(call: &mut Call, args: Args) -> Outcome {
    let (name, request) = (args[2], &args[3..]);
    let missing = |kind: &[u8], name| Error::joined(&[b"ERR ", kind, b" '", name, b"' not found"]);
    let user = call.acl.named(name).ok_or_else(|| missing(b"User", name))?;
    let command = table::find(request).ok_or_else(|| missing(b"Command", request[0]))?;
    if !command.accepts(request.len()) {
        return Err(Error::wrong_arity(command.name));
    }
    match user.check(command, request) {
        Ok(()) => call.reply.ok(),
        Err(denial) => call.reply.bulk(denial.explain(name, command, true)),
    }
    Ok(())
}

/// The one argument that a subcommand may have.
fn optional<'a>(args: Args<'a>) -> Result<Option<&'a [u8]>, Error> {
    if args.len() > 3 {
        return Err(Error::bad_subcommand(args));
    }
    Ok(args.get(2).copied())
}

fn cat(call: &mut Call, args: Args) -> Outcome {
    let Some(name) = optional(args)? else {
        call.reply.bulks(CATEGORIES);
        return Ok(());
    };
    let unknown =
        || Error::joined(&[b"ERR Unknown category '", &name[..name.len().min(128)], b"'"]);
    let bit = catalogue::category(name).ok_or_else(unknown)?;
    let members = table::every().filter(|command| command.about().is_in(bit));
    call.reply.bulks(members.map(|command| command.name).collect::<Vec<_>>());
    Ok(())
}

fn genpass(call: &mut Call, args: Args) -> Outcome {
    let bits @ 1..=4096 = optional(args)?.map_or(Ok(256), args::integer)? else {
        return Err(Error::new(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to 4096",
        ));
    };
    call.reply.bulk(&hex::encode(random_bytes::<512>())[..(bits as usize).div_ceil(4)]);
    Ok(())
}

/// `ACL LOG [count | RESET]`
fn log(call: &mut Call, args: Args) -> Outcome {
    let option = optional(args)?;
    if option.is_some_and(|it| Keyword::new(it).as_str() == "RESET") {
        call.acl.log.clear();
        call.reply.ok();
    } else {
        let count = option.map_or(Ok(10), args::integer)?.try_into().unwrap_or(0);
        call.acl.log.reply(call.reply, count, call.db.now_ms());
    }
    Ok(())
}

fn load(call: &mut Call, _: Args) -> Outcome {
    *call.flow = Flow::Await(call.host.load_users(call.config.aclfile().ok_or(NO_FILE)?));
    Ok(())
}

fn save(call: &mut Call, _: Args) -> Outcome {
    *call.flow = Flow::Await(call.host.save_users(call.config.aclfile().ok_or(NO_FILE)?));
    Ok(())
}
