//! DEBUG, for tests of clients and tools. It can stall the server, so it is off by default.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::Exposure;
use crate::engine::args::{self, Keyword};
use crate::engine::{Args, Call, Command, Error, Outcome};

pub const COMMANDS: &[Command] = &[Command::control("debug", -2, debug)];

const NOT_ALLOWED: Error = Error::new(
    "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can \
     run it from a local connection, otherwise you need to set this option in the configuration \
     file, and then restart the server.",
);

fn debug(call: &mut Call, args: Args) -> Outcome {
    match call.config.security.debug_command {
        Exposure::Everybody => {}
        Exposure::Local if is_local(call) => {}
        _ => return Err(NOT_ALLOWED),
    }
    match (Keyword::new(args[1]).as_str(), &args[2..]) {
        ("SLEEP", [seconds]) => {
            let pause = Duration::try_from_secs_f64(args::float(seconds)?);
            std::thread::sleep(pause.map_err(|_| Error::NOT_POSITIVE)?);
        }
        ("SET-ACTIVE-EXPIRE", [flag]) => call.config.expires_actively = args::integer(flag)? != 0,
        ("ERROR", [text]) => return Err(Error::joined(&[text])),
        ("HELP", []) => {
            return call.help(&[
                "SLEEP <seconds>",
                "    Stall the whole server.",
                "SET-ACTIVE-EXPIRE <0|1>",
                "    With 0, an expired key is deleted only when a command meets it.",
                "ERROR <text>",
                "    Reply with this error.",
            ]);
        }
        _ => return Err(Error::bad_subcommand(args)),
    }
    call.reply.ok();
    Ok(())
}

fn is_local(call: &Call) -> bool {
    let is_loopback = |peer: SocketAddr| peer.ip().to_canonical().is_loopback();
    let endpoints = call.clients.get(call.session.id).map(|record| &record.endpoints);
    endpoints.is_some_and(|it| it.is_unix || it.peer.parse().is_ok_and(is_loopback))
}
