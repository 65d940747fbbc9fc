//! EVAL, FCALL and SCRIPT.

use super::functions::check_flush_mode;
use crate::engine::lua::{self, Kind};
use crate::engine::{Args, Call, Command, Error, Outcome};

pub const COMMANDS: &[Command] = &[
    Command::script("eval", lua::eval, true),
    Command::script("eval_ro", lua::eval, false),
    Command::script("evalsha", lua::evalsha, true),
    Command::script("evalsha_ro", lua::evalsha, false),
    Command::script("fcall", lua::fcall, true),
    Command::script("fcall_ro", lua::fcall, false),
    Command::container(
        "script",
        &[
            Command::control("script|load", 3, load),
            Command::control("script|exists", -3, exists),
            Command::control("script|show", 3, show),
            Command::control("script|flush", -2, flush),
            Command::control("script|kill", 2, |call, _| kill(call, Kind::Script)),
            Command::help("script|help"),
        ],
    ),
];

fn load(call: &mut Call, args: Args) -> Outcome {
    call.reply.bulk(call.scripts.cache.load(args[2], call.config.lua_memory_limit)?);
    Ok(())
}

fn exists(call: &mut Call, args: Args) -> Outcome {
    call.reply.array(args.len() - 2);
    args[2..].iter().for_each(|sha| call.reply.integer(call.scripts.cache.find(sha).is_ok()));
    Ok(())
}

fn show(call: &mut Call, args: Args) -> Outcome {
    call.reply.bulk(call.scripts.cache.code(args[2])?);
    Ok(())
}

/// `SCRIPT FLUSH [ASYNC | SYNC]`
fn flush(call: &mut Call, args: Args) -> Outcome {
    check_flush_mode(args, "ERR SCRIPT FLUSH only support SYNC|ASYNC option")?;
    call.scripts.cache.flush();
    call.reply.ok();
    Ok(())
}

pub fn kill(call: &mut Call, kind: Kind) -> Outcome {
    let running = call.scripts.running.as_mut();
    running.ok_or(Error::new("NOTBUSY No scripts in execution right now."))?.kill(kind)?;
    call.reply.ok();
    Ok(())
}
