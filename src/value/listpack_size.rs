//! The room that elements would take in a Redis listpack.
//!
//! Redis's limits on lists and stream nodes count those bytes, and clients see the outcome in
//! `OBJECT ENCODING` and in approximate trimming.

use crate::resp::number::parse_i64;

/// A listpack without elements.
pub const EMPTY: usize = 7;

#[inline]
pub fn of_integer(value: i64) -> usize {
    match value {
        0..128 => 2,
        -4096..4096 => 3,
        -32_768..32_768 => 4,
        -8_388_608..8_388_608 => 5,
        -2_147_483_648..2_147_483_648 => 6,
        _ => 10,
    }
}

#[inline]
pub fn of_element(element: &[u8]) -> usize {
    if let Some(value) = parse_i64(element) {
        return of_integer(value);
    }
    let header = match element.len() {
        0..64 => 1,
        64..4096 => 2,
        _ => 5,
    };
    let size = header + element.len();
    size + super::varint::size(size as u64)
}
