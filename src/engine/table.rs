//! Finds a request's command.

use std::sync::LazyLock;

use ahash::HashMap;

use super::call::Args;
use super::commands::FAMILIES;
use super::{Command, Error};

/// A name at five bits a letter, in any case. It is built in registers, since loading what was
/// just stored bytewise stalls the processor.
type Name = u128;

static BY_NAME: LazyLock<HashMap<Name, &'static Command>> = LazyLock::new(|| {
    let named = |command: &'static Command| Some((name(command.name.as_bytes())?, command));
    all().map(|command| named(command).expect("command names are short words")).collect()
});

/// The families' rows with their ids, subcommands before their container.
static EVERY: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let mut every = Vec::new();
    for row in FAMILIES.iter().flat_map(|family| family.iter()) {
        let numbered = (every.len()..).zip(row.subcommands).map(|(id, sub)| Command { id, ..*sub });
        let subcommands = &*Vec::leak(numbered.collect());
        every.extend(subcommands);
        every.push(Command { id: every.len(), subcommands, ..*row });
    }
    every
});

/// Every command and subcommand.
pub fn every() -> impl ExactSizeIterator<Item = &'static Command> {
    EVERY.iter()
}

/// Every command, without subcommands.
pub fn all() -> impl Iterator<Item = &'static Command> {
    every().filter(|command| !command.name.contains('|'))
}

/// The command with this name, such as `get` or `config|set`, in any letter case.
pub fn named(name: &str) -> Option<&'static Command> {
    let words: Vec<_> = name.splitn(2, '|').map(str::as_bytes).collect();
    find(&words).filter(|command| command.name.len() == name.len())
}

/// The command or subcommand that `args` name, whatever their number.
#[inline]
pub fn find(args: Args) -> Option<&'static Command> {
    narrow(BY_NAME.get(&name(args.first()?)?)?, args)
}

/// The subcommand that `args` name, if `command` has any.
#[inline]
pub(super) fn narrow(command: &'static Command, args: Args) -> Option<&'static Command> {
    let Some(wanted) = args.get(1).filter(|_| !command.subcommands.is_empty()) else {
        return Some(command);
    };
    let own_name = |sub: &Command| &sub.name.as_bytes()[command.name.len() + 1..];
    command.subcommands.iter().find(|sub| own_name(sub).eq_ignore_ascii_case(wanted))
}

/// The error for arguments that `find` does not know.
#[cold]
pub fn unknown(args: Args) -> Error {
    unknown_in(find(&args[..1]), args)
}

/// `container` is what the first argument names, if the second is the unknown one.
pub(super) fn unknown_in(container: Option<&Command>, args: Args) -> Error {
    const QUOTED_BYTES: usize = 128;
    // Redis quotes C strings, which end at a zero byte.
    fn quoted(arg: &[u8], limit: usize) -> &[u8] {
        let arg = &arg[..arg.len().min(limit)];
        &arg[..memchr::memchr(0, arg).unwrap_or(arg.len())]
    }
    if let Some(container) = container {
        let hint = format!("'. Try {} HELP.", container.name.to_uppercase());
        let subcommand = quoted(args[1], QUOTED_BYTES);
        return Error::joined(&[b"ERR unknown subcommand '", subcommand, hint.as_bytes()]);
    }
    let mut shown = Vec::new();
    for arg in &args[1..] {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(shown.len()) else { break };
        shown.extend([b"'", quoted(arg, room), b"' "].concat());
    }
    let lead: &[u8] = if args.len() > 1 { b"', with args beginning with: " } else { b"'" };
    Error::joined(&[b"ERR unknown command '", quoted(args[0], QUOTED_BYTES), lead, &shown])
}

#[inline]
fn name(text: &[u8]) -> Option<Name> {
    if text.len() > (Name::BITS / 5) as usize {
        return None;
    }
    text.iter().try_fold(0, |name: Name, &byte| {
        let letter = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => byte & 31,
            b'-' => 27,
            _ => return None,
        };
        Some(name << 5 | Name::from(letter))
    })
}
