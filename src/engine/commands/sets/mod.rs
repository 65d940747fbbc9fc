//! Commands on sets.

mod algebra;
mod members;
mod random;

use crate::engine::{Command, Elements, Error, Keys};
use crate::keyspace::Keyspace;
use crate::value::set::SetView;

pub const COMMANDS: &[Command] = &[
    Command::write("sadd", -3, members::sadd).elements(Elements::ALL),
    Command::delete("srem", -3, members::srem).elements(Elements::ALL),
    Command::write("smove", 4, members::smove).keys(Keys::FIRST_TWO),
    Command::read("scard", 2, members::scard),
    Command::read("sismember", 3, members::sismember).elements(Elements::ONE),
    Command::read("smismember", -3, members::smismember).elements(Elements::ALL),
    Command::read("smembers", 2, members::smembers),
    Command::read("sscan", -3, members::sscan),
    Command::delete("spop", -2, random::spop),
    Command::read("srandmember", -2, random::srandmember),
    Command::read("sinter", -2, algebra::sinter).keys(Keys::ALL),
    Command::read("sunion", -2, algebra::sunion).keys(Keys::ALL),
    Command::read("sdiff", -2, algebra::sdiff).keys(Keys::ALL),
    Command::write("sinterstore", -3, algebra::sinterstore).keys(Keys::ALL),
    Command::write("sunionstore", -3, algebra::sunionstore).keys(Keys::ALL),
    Command::write("sdiffstore", -3, algebra::sdiffstore).keys(Keys::ALL),
    Command::read("sintercard", -3, algebra::sintercard).keys(Keys::counted(1)),
];

/// A missing key reads as an empty set.
#[inline]
fn read<'a>(db: &'a Keyspace, key: &[u8]) -> Result<SetView<'a>, Error> {
    Ok(db.get(key)?.unwrap_or_default())
}
