//! The `redis` table, which is also `server`.

use smallvec::SmallVec;

use super::cache::sha_of;
use super::context::{Context, Scratch};
use super::native::{Native, Raise, Returned};
use super::replies::push_reply;
use super::vm::{Stack, Value};
use crate::engine::{Error, Outcome};
use crate::resp::float::FloatText;
use crate::resp::{Protocol, Request, encode};

/// Commands can take long without Lua counting many instructions.
const COMMANDS_PER_POLL: u32 = 16;

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("call", |stack, context| call(stack, context)),
    ("pcall", |stack, context| match call(stack, context) {
        Err(error @ Raise::Reply(_)) => {
            error.push(stack);
            Ok(())
        }
        other => other,
    }),
    ("error_reply", |stack, _| text_reply(stack, "err")),
    ("status_reply", |stack, _| text_reply(stack, "ok")),
    ("sha1hex", sha1hex),
    ("log", log),
    ("setresp", set_protocol),
    ("set_repl", set_repl),
    ("acl_check_cmd", acl_check_cmd),
];

type ArgList<'a> = SmallVec<[&'a [u8]; 16]>;

fn call(stack: &mut Stack, context: &mut Context) -> Returned {
    let run = context.task.run()?;
    run.command_count = run.command_count.wrapping_add(1);
    if run.command_count % COMMANDS_PER_POLL == 0 || run.engine.scripts.running.is_some() {
        context.poll()?;
    }
    let (Scratch { buffer, reply, .. }, mut args) = (&mut *context.scratch, ArgList::new());
    let bytes = encode_request(stack, buffer, &mut args)?;
    reply.bytes.clear();
    let outcome = context.task.run()?.call(Request { args: &args, bytes }, reply);
    let error = match (outcome, &reply.bytes[..]) {
        (Err(error), _) => error,
        (_, [b'-', text @ .., _, _]) => Error::joined(&[text]),
        (_, []) => return stack.give(Value::Boolean(false)),
        (_, mut bytes) => return push_reply(stack, &mut bytes),
    };
    Err(context.command_error.insert(error).clone().into())
}

/// Fills `args`, and returns them as a request, which the log may take as it is.
#[inline]
fn encode_request<'a, 'stack: 'a>(
    stack: &Stack<'stack>,
    out: &'a mut Vec<u8>,
    args: &mut ArgList<'a>,
) -> Result<&'a [u8], Raise> {
    if stack.arg_count() == 0 {
        return refuse("ERR Please specify at least one argument for this call");
    }
    out.clear();
    encode::line(out, b'*', stack.arg_count().into());
    // The text of a number is found in the request once that has stopped growing.
    let mut numbers = SmallVec::<[_; 4]>::new();
    for index in 1..=stack.arg_count() {
        match stack.arg(index) {
            Value::String(text) => {
                stack.check_memory(out.len() + text.len())?;
                encode::bulk(out, text);
                args.push(text);
            }
            Value::Number(number) => {
                let mut float = FloatText::default();
                let text = float.format(if number == 0.0 { 0.0 } else { number });
                encode::bulk(out, text);
                numbers.push((args.len(), out.len() - 2 - text.len()..out.len() - 2));
                args.push(b"");
            }
            _ => return refuse("ERR Command arguments must be strings or integers"),
        }
    }
    let request = out.as_slice();
    numbers.iter().for_each(|(index, span)| args[*index] = &request[span.clone()]);
    Ok(request)
}

fn refuse<T>(text: &'static str) -> Result<T, Raise> {
    Err(Error::new(text).into())
}

fn require(is_met: bool, refusal: &'static str) -> Outcome {
    if is_met { Ok(()) } else { Err(Error::new(refusal)) }
}

fn text_reply(stack: &mut Stack, tag: &str) -> Returned {
    let (1, Value::String(text)) = (stack.arg_count(), stack.arg(1)) else {
        stack.push_tagged("err", Value::String(b"ERR wrong number or type of arguments"));
        return Ok(());
    };
    if tag == "ok" {
        stack.push_tagged(tag, Value::String(text));
    } else {
        let text = text.strip_prefix(b"-").unwrap_or(text);
        let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
        stack.push_tagged(tag, Value::String([code, text].concat().trim_ascii_end()));
    }
    Ok(())
}

fn sha1hex(stack: &mut Stack, _: &mut Context) -> Returned {
    require(stack.arg_count() == 1, "ERR wrong number of arguments")?;
    stack.give(Value::String(&sha_of(&stack.arg(1).text().unwrap_or_default())))
}

fn log(stack: &mut Stack, _: &mut Context) -> Returned {
    const MAX_BYTES: usize = 1024;
    require(stack.arg_count() >= 2, "ERR server.log() requires two arguments or more.")?;
    let Some(level) = stack.arg(1).number() else {
        return refuse("ERR First argument must be a number (log level).");
    };
    let mut text = Vec::<u8>::new();
    for word in (2..=stack.arg_count()).filter_map(|index| stack.arg(index).text()) {
        text.extend(word.iter().chain(b" ").take(MAX_BYTES - text.len()));
    }
    let text = String::from_utf8_lossy(text.trim_ascii_end()).replace(char::is_control, " ");
    match level as i64 {
        0 => tracing::trace!("A script says: {text}"),
        1 => tracing::debug!("A script says: {text}"),
        2 => tracing::info!("A script says: {text}"),
        3 => tracing::warn!("A script says: {text}"),
        _ => return refuse("ERR Invalid log level."),
    }
    Ok(())
}

fn set_protocol(stack: &mut Stack, context: &mut Context) -> Returned {
    require(stack.arg_count() == 1, "ERR server.setresp() requires one argument.")?;
    context.scratch.reply.protocol = match stack.arg(1).number() {
        Some(2.0) => Protocol::Resp2,
        Some(3.0) => Protocol::Resp3,
        _ => return refuse("ERR RESP version must be 2 or 3."),
    };
    Ok(())
}

/// The choice is checked and has no effect, because a write that skipped the log could be lost.
fn set_repl(stack: &mut Stack, _: &mut Context) -> Returned {
    require(stack.arg_count() == 1, "ERR server.set_repl() requires one argument.")?;
    let is_valid = stack.arg(1).number().is_some_and(|flags| (0.0..4.0).contains(&flags));
    let refusal =
        "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
    Ok(require(is_valid, refusal)?)
}

fn acl_check_cmd(stack: &mut Stack, context: &mut Context) -> Returned {
    let mut args = ArgList::new();
    encode_request(stack, &mut context.scratch.buffer, &mut args)?;
    let run = context.task.run()?;
    let Some(command) = run.engine.find(&args) else {
        return refuse("ERR Invalid command passed to server.acl_check_cmd()");
    };
    require(command.accepts(args.len()), "ERR Wrong number of args for server.acl_check_cmd()")?;
    let is_allowed = run.engine.acl.allows(run.session.user, command, &args);
    stack.give(Value::Boolean(is_allowed))
}
