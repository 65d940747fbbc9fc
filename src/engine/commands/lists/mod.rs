//! Commands on lists.

mod edit;
mod pop;
mod read;

use crate::engine::args::{self, Keyword};
use crate::engine::{Command, Error, Keys};
use crate::value::list::End::{self, Back, Front};

pub const COMMANDS: &[Command] = &[
    Command::write("lpush", -3, |call, args| edit::push(call, args, Front, true)),
    Command::write("rpush", -3, |call, args| edit::push(call, args, Back, true)),
    Command::write("lpushx", -3, |call, args| edit::push(call, args, Front, false)),
    Command::write("rpushx", -3, |call, args| edit::push(call, args, Back, false)),
    Command::write("linsert", 5, edit::linsert),
    Command::write("lset", 4, edit::lset),
    Command::delete("lrem", 4, edit::lrem),
    Command::delete("ltrim", 4, edit::ltrim),
    Command::delete("lpop", -2, |call, args| pop::pop(call, args, Front)),
    Command::delete("rpop", -2, |call, args| pop::pop(call, args, Back)),
    Command::delete("blpop", -3, |call, args| pop::bpop(call, args, Front))
        .keys(Keys::ALL_BUT_LAST),
    Command::delete("brpop", -3, |call, args| pop::bpop(call, args, Back)).keys(Keys::ALL_BUT_LAST),
    Command::delete("lmpop", -4, pop::lmpop).keys(Keys::counted(1)),
    Command::delete("blmpop", -5, pop::blmpop).keys(Keys::counted(2)),
    Command::write("lmove", 5, pop::lmove).keys(Keys::FIRST_TWO),
    Command::write("blmove", 6, pop::lmove).keys(Keys::FIRST_TWO),
    Command::write("rpoplpush", 3, pop::rpoplpush).keys(Keys::FIRST_TWO),
    Command::write("brpoplpush", 4, pop::rpoplpush).keys(Keys::FIRST_TWO),
    Command::read("llen", 2, read::llen),
    Command::read("lindex", 3, read::lindex),
    Command::read("lrange", 4, read::lrange),
    Command::read("lpos", -3, read::lpos),
];

fn parse_end(arg: &[u8]) -> Result<End, Error> {
    match Keyword::new(arg).as_str() {
        "LEFT" => Ok(Front),
        "RIGHT" => Ok(Back),
        _ => Err(Error::SYNTAX),
    }
}

/// A count whose sign picks the end to start from.
fn parse_directed(arg: &[u8]) -> Result<(End, usize), Error> {
    let count = args::integer_in(arg, -i64::MAX..=i64::MAX)?;
    Ok((if count < 0 { Back } else { Front }, count.unsigned_abs() as usize))
}

/// A negative index counts from the back.
fn existing_index(index: i64, len: usize) -> Option<usize> {
    let index = if index < 0 { index + len as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < len)
}
