//! CLIENT. The subcommands here are about the asking connection.

mod others;
mod tracking;

use crate::engine::args::Keyword;
use crate::engine::session::Replies;
use crate::engine::{Args, Call, Command, Error, Outcome};

pub const COMMANDS: &[Command] = &[Command::container(
    "client",
    &[
        Command::control("client|id", 2, id),
        Command::control("client|info", 2, info),
        Command::control("client|getname", 2, getname),
        Command::control("client|setname", 3, setname),
        Command::control("client|setinfo", 4, setinfo),
        Command::control("client|reply", 3, reply),
        Command::control("client|no-evict", 3, no_evict),
        Command::control("client|no-touch", 3, no_touch),
        Command::control("client|tracking", -3, tracking::tracking),
        Command::control("client|caching", 3, tracking::caching),
        Command::control("client|getredir", 2, tracking::getredir),
        Command::control("client|trackinginfo", 2, tracking::trackinginfo),
        Command::control("client|list", -2, others::list),
        Command::control("client|kill", -3, others::kill),
        Command::control("client|unblock", -3, others::unblock),
        Command::control("client|pause", -3, others::pause),
        Command::control("client|unpause", 2, others::unpause),
        Command::help("client|help"),
    ],
)];

impl Call<'_> {
    /// Ends a connection. The asking one gets its reply first.
    pub fn close_client(&mut self, id: u64) {
        if id == self.session.id {
            (self.session.is_closing, self.session.needs_follow_up) = (true, true);
        } else {
            self.clients.close(id);
        }
    }

    /// Gives the connection a name that `parse_name` returned, and shows others any other change.
    pub(super) fn set_client_name(&mut self, name: Option<Box<[u8]>>) {
        if let Ok(record) = self.record() {
            record.name.clone_from(&name);
        }
        self.session.name = name;
    }
}

/// An empty name removes the name.
pub fn parse_name(text: &[u8]) -> Result<Option<Box<[u8]>>, Error> {
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(Error::new(
            "ERR Client names cannot contain spaces, newlines or special characters.",
        ));
    }
    Ok((!text.is_empty()).then(|| text.into()))
}

fn on_or_off(arg: &[u8]) -> Result<bool, Error> {
    match Keyword::new(arg).as_str() {
        "ON" => Ok(true),
        "OFF" => Ok(false),
        _ => Err(Error::SYNTAX),
    }
}

fn id(call: &mut Call, _: Args) -> Outcome {
    call.reply.integer(call.session.id);
    Ok(())
}

fn info(call: &mut Call, _: Args) -> Outcome {
    let (now_ms, mut line) = (call.db.now_ms(), String::new());
    call.record()?.describe(now_ms, &mut line);
    call.reply.verbatim(&(line + "\n"));
    Ok(())
}

fn getname(call: &mut Call, _: Args) -> Outcome {
    call.reply.bulk_or_null(call.session.name.as_ref());
    Ok(())
}

fn setname(call: &mut Call, args: Args) -> Outcome {
    call.set_client_name(parse_name(args[2])?);
    call.reply.ok();
    Ok(())
}

/// `CLIENT SETINFO LIB-NAME name | LIB-VER version`
fn setinfo(call: &mut Call, args: Args) -> Outcome {
    let record = call.record()?;
    let field = match Keyword::new(args[2]).as_str() {
        "LIB-NAME" => &mut record.library_name,
        "LIB-VER" => &mut record.library_version,
        _ => return Err(Error::joined(&[b"ERR Unrecognized option '", args[2], b"'"])),
    };
    if !args[3].iter().all(u8::is_ascii_graphic) {
        let reason = b" cannot contain spaces, newlines or special characters.";
        return Err(Error::joined(&[b"ERR ", args[2], reason]));
    }
    *field = String::from_utf8_lossy(args[3]).into();
    call.reply.ok();
    Ok(())
}

/// `CLIENT REPLY ON | OFF | SKIP`
fn reply(call: &mut Call, args: Args) -> Outcome {
    call.session.replies = match Keyword::new(args[2]).as_str() {
        "ON" => Replies::On,
        "SKIP" if call.session.replies != Replies::Off => Replies::SkipNext,
        "OFF" | "SKIP" => Replies::Off,
        _ => return Err(Error::SYNTAX),
    };
    call.session.needs_follow_up = true;
    call.reply.ok();
    Ok(())
}

fn no_evict(call: &mut Call, args: Args) -> Outcome {
    call.record()?.has_no_evict = on_or_off(args[2])?;
    call.reply.ok();
    Ok(())
}

fn no_touch(call: &mut Call, args: Args) -> Outcome {
    call.session.has_no_touch = on_or_off(args[2])?;
    call.reply.ok();
    Ok(())
}
