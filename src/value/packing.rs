//! What the packed forms of hashes and sets have in common: their size limits and their parts.

use super::{Malformed, PART_BYTES, Parts};

/// The most that a value with one of Redis's compact encodings holds packed. It is generous
/// because only the packed form keeps the order in which Redis lists such a value.
const MAX_ORDERED_BYTES: usize = 16 << 10;

/// The most that any other value holds packed.
const MAX_UNORDERED_BYTES: usize = 2 << 10;

/// A paged value that shrinks to this much memory is packed again.
pub const REPACK_BYTES: usize = 1 << 10;

/// A new collection with this many elements is quicker to build at once than one by one.
pub const MIN_BUILT_AT_ONCE: usize = 16;

#[inline]
pub fn fits(bytes: usize, is_ordered: bool) -> bool {
    bytes <= if is_ordered { MAX_ORDERED_BYTES } else { MAX_UNORDERED_BYTES }
}

/// Emits `elements`, as `put` encodes them, in parts that each begin with `header`.
pub fn write_parts<T>(
    header: u8,
    elements: impl Iterator<Item = T>,
    put: impl Fn(&mut Vec<u8>, T),
    emit: &mut dyn FnMut(&[u8]),
) {
    let mut part = vec![header];
    elements.for_each(|element| {
        if part.len() >= PART_BYTES {
            emit(&part);
            part.truncate(1);
        }
        put(&mut part, element);
    });
    emit(&part);
}

/// Hands `read` the header and the elements of each part, and returns the header.
pub fn read_parts(
    parts: &mut dyn Parts,
    mut read: impl FnMut(u8, &[u8]) -> Result<(), Malformed>,
) -> Result<u8, Malformed> {
    let mut first_header = None;
    while let Some(part) = parts.next_part()? {
        let (&header, elements) = part.split_first().ok_or(Malformed("a part is empty"))?;
        if *first_header.get_or_insert(header) != header {
            return Err(Malformed("the parts of a value differ in their headers"));
        }
        read(header, elements)?;
    }
    first_header.ok_or(Malformed("a value has no parts"))
}
