//! Commands on a string's bits.

mod bitfield;
mod bits;
mod field;

use super::strings::max_string_bytes;
use crate::engine::{Access, Call, Command, Error, Keys};
use crate::resp::number::parse_i64;

pub const COMMANDS: &[Command] = &[
    Command::read("getbit", 3, bits::getbit),
    Command::write("setbit", 4, bits::setbit),
    Command::read("bitcount", -2, bits::bitcount),
    Command::read("bitpos", -3, bits::bitpos),
    Command::write("bitop", -4, bits::bitop).keys(Keys::Range { first: 2, last: -1, step: 1 }),
    Command::write("bitfield", -2, |call, args| bitfield::bitfield(call, args, Access::Write)),
    Command::read("bitfield_ro", -2, |call, args| bitfield::bitfield(call, args, Access::Read)),
];

/// Reads an offset that counts in steps of `step_bits` and lies within the longest string.
#[inline]
fn bit_offset(call: &Call, arg: &[u8], step_bits: u32) -> Result<u64, Error> {
    parse_i64(arg)
        .and_then(|steps| u64::try_from(steps).ok()?.checked_mul(step_bits.into()))
        .filter(|offset| offset / 8 < max_string_bytes(call) as u64)
        .ok_or(Error::new("ERR bit offset is not an integer or out of range"))
}
