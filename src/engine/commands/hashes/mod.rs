//! Commands on hashes.

mod deadlines;
mod options;
mod reading;
mod writing;

use crate::engine::args::TimeUnit::{Millis, Seconds, UnixMillis, UnixSeconds};
use crate::engine::{Command, Elements, Error};
use crate::keyspace::Keyspace;
use crate::value::hash::{Fields, PagedHash};
use deadlines::{expire, time_left};

/// Where the fields stand if there are no options.
const FIELDS: Elements = Elements::every(1, 4);
const FIELDS_AFTER_TIME: Elements = Elements::every(1, 5);

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::write("hset", -4, writing::hset).elements(Elements::every(2, 2)),
    Command::write("hmset", -4, writing::hmset).elements(Elements::every(2, 2)),
    Command::write("hsetnx", 4, writing::hsetnx).elements(Elements::ONE),
    Command::write("hsetex", -6, writing::hsetex),
    Command::write("hincrby", 4, writing::hincrby).elements(Elements::ONE),
    Command::write("hincrbyfloat", 4, writing::hincrbyfloat).elements(Elements::ONE),
    Command::delete("hdel", -3, writing::hdel).elements(Elements::ALL),
    Command::read("hget", 3, reading::hget).elements(Elements::ONE),
    Command::read("hmget", -3, reading::hmget).elements(Elements::ALL),
    Command::read("hexists", 3, reading::hexists).elements(Elements::ONE),
    Command::read("hstrlen", 3, reading::hstrlen).elements(Elements::ONE),
    Command::read("hlen", 2, reading::hlen),
    Command::read("hgetall", 2, reading::hgetall),
    Command::read("hkeys", 2, reading::hkeys),
    Command::read("hvals", 2, reading::hvals),
    Command::read("hscan", -3, reading::hscan),
    Command::read("hrandfield", -2, reading::hrandfield),
    Command::delete("hexpire", -6, |call, args| expire(call, args, Seconds)).elements(FIELDS_AFTER_TIME),
    Command::delete("hpexpire", -6, |call, args| expire(call, args, Millis)).elements(FIELDS_AFTER_TIME),
    Command::delete("hexpireat", -6, |call, args| expire(call, args, UnixSeconds)).elements(FIELDS_AFTER_TIME),
    Command::delete("hpexpireat", -6, |call, args| expire(call, args, UnixMillis)).elements(FIELDS_AFTER_TIME),
    Command::write("hpersist", -5, deadlines::hpersist).elements(FIELDS),
    Command::write("hgetex", -5, deadlines::hgetex),
    Command::delete("hgetdel", -5, deadlines::hgetdel).elements(FIELDS),
    Command::read("httl", -5, |call, args| time_left(call, args, Seconds)).elements(FIELDS),
    Command::read("hpttl", -5, |call, args| time_left(call, args, Millis)).elements(FIELDS),
    Command::read("hexpiretime", -5, |call, args| time_left(call, args, UnixSeconds)).elements(FIELDS),
    Command::read("hpexpiretime", -5, |call, args| time_left(call, args, UnixMillis)).elements(FIELDS),
];

/// The live fields of a key. A missing key has none.
#[inline]
fn read<'a>(db: &'a Keyspace, key: &[u8]) -> Result<Fields<'a>, Error> {
    Ok(db.get::<PagedHash>(key)?.unwrap_or_default().at(db.expiry_ms()))
}
