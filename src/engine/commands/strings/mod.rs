//! Commands on strings.

mod counters;
mod increx;
mod lcs;
mod options;
mod ranges;
mod read;
mod write;

use crate::engine::args::TimeUnit::{Millis, Seconds};
use crate::engine::{Call, Command, Keys};
use crate::value::string::MAX_BYTES;

const PAIRS: Keys = Keys::Range { first: 1, last: -1, step: 2 };
const COUNTED_PAIRS: Keys = Keys::Counted { at: 1, step: 2, destination: false };

pub const COMMANDS: &[Command] = &[
    Command::read("get", 2, read::get),
    Command::read("mget", -2, read::mget).keys(Keys::ALL),
    Command::read("strlen", 2, read::strlen),
    Command::read("digest", 2, read::digest),
    Command::write("getex", -2, read::getex),
    Command::delete("getdel", 2, read::getdel),
    Command::write("set", -3, write::set),
    Command::write("setnx", 3, write::msetnx),
    Command::write("setex", 4, |call, args| write::setex(call, args, Seconds)),
    Command::write("psetex", 4, |call, args| write::setex(call, args, Millis)),
    Command::write("getset", 3, write::getset),
    Command::write("mset", -3, write::mset).keys(PAIRS),
    Command::write("msetnx", -3, write::msetnx).keys(PAIRS),
    Command::write("msetex", -4, write::msetex).keys(COUNTED_PAIRS),
    Command::delete("delex", -2, write::delex),
    Command::delete("delifeq", 3, write::delifeq),
    Command::read("getrange", 4, ranges::getrange),
    Command::read("substr", 4, ranges::getrange),
    Command::write("setrange", 4, ranges::setrange),
    Command::write("append", 3, ranges::append),
    Command::write("incr", 2, |call, args| counters::add(call, args[1], 1)),
    Command::write("decr", 2, |call, args| counters::add(call, args[1], -1)),
    Command::write("incrby", 3, counters::incrby),
    Command::write("decrby", 3, counters::decrby),
    Command::write("incrbyfloat", 3, counters::incrbyfloat),
    Command::write("increx", -2, increx::increx),
    Command::read("lcs", -3, lcs::lcs).keys(Keys::FIRST_TWO),
];

pub(super) use ranges::{clamp_range, is_backwards};

/// The length to which a command may grow a string. The setting may have been higher when a
/// replayed command first ran.
pub(super) fn max_string_bytes(call: &Call) -> usize {
    // A bit field that starts within the limit may end eight bytes past it.
    const CEILING: usize = MAX_BYTES - 8;
    if call.is_replay() { CEILING } else { call.config.proto_max_bulk_len.min(CEILING) }
}
