//! Commands on keys of any type, and on whole databases.

mod deadlines;
mod inspect;
mod listing;
mod moving;

use crate::engine::args::TimeUnit::{Millis, Seconds, UnixMillis, UnixSeconds};
use crate::engine::{Args, Call, Command, Keys, Outcome};
use crate::keyspace::Keyspace;
pub use deadlines::expire_as_effect;
use deadlines::{expire, time_left};
pub use inspect::memory_usage;
pub use moving::delete_as_effect;

pub const COMMANDS: &[Command] = &[
    Command::delete("del", -2, moving::del).keys(Keys::ALL),
    Command::delete("unlink", -2, moving::del).keys(Keys::ALL),
    Command::write("rename", 3, moving::rename).keys(Keys::FIRST_TWO),
    Command::write("renamenx", 3, moving::renamenx).keys(Keys::FIRST_TWO),
    Command::write("copy", -3, moving::copy).keys(Keys::FIRST_TWO),
    Command::write("move", 3, moving::move_key),
    Command::write("swapdb", 3, moving::swapdb).keys(Keys::None),
    Command::delete("flushdb", -1, moving::flushdb).keys(Keys::None),
    Command::delete("flushall", -1, moving::flushall).keys(Keys::None),
    Command::delete("expire", -3, |call, args| expire(call, args, Seconds)),
    Command::delete("pexpire", -3, |call, args| expire(call, args, Millis)),
    Command::delete("expireat", -3, |call, args| expire(call, args, UnixSeconds)),
    Command::delete("pexpireat", -3, |call, args| expire(call, args, UnixMillis)),
    Command::write("persist", 2, deadlines::persist),
    Command::read("ttl", 2, |call, args| time_left(call, args, Seconds)),
    Command::read("pttl", 2, |call, args| time_left(call, args, Millis)),
    Command::read("expiretime", 2, |call, args| time_left(call, args, UnixSeconds)),
    Command::read("pexpiretime", 2, |call, args| time_left(call, args, UnixMillis)),
    Command::read("keys", 2, listing::keys).keys(Keys::None),
    Command::read("scan", -2, listing::scan).keys(Keys::None),
    Command::read("randomkey", 1, listing::randomkey).keys(Keys::None),
    Command::read("dbsize", 1, listing::dbsize).keys(Keys::None),
    Command::read("exists", -2, inspect::exists).keys(Keys::ALL),
    Command::read("touch", -2, inspect::touch).keys(Keys::ALL),
    Command::read("type", 2, inspect::type_name),
    Command::container(
        "object",
        &[
            Command::read("object|encoding", 3, inspect::encoding).keys(Keys::SECOND),
            Command::read("object|refcount", 3, inspect::refcount).keys(Keys::SECOND),
            Command::read("object|freq", 3, inspect::freq).keys(Keys::SECOND),
            Command::read("object|idletime", 3, inspect::idletime).keys(Keys::SECOND),
            Command::help("object|help"),
        ],
    ),
];

/// Replies with how many of the command's keys `counts`.
#[inline]
fn count_keys(
    call: &mut Call,
    args: Args,
    counts: impl Fn(&mut Keyspace, &[u8]) -> bool,
) -> Outcome {
    let mut count = 0;
    super::for_each_key(call.db, &args[1..], |db, [key]| count += usize::from(counts(db, key)));
    call.reply.integer(count);
    Ok(())
}
