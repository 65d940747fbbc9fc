//! Lengths in as few bytes as they need (LEB128), and byte strings prefixed with one.
//!
//! The readers advance their input and return `None` if it ends early.

#[inline]
pub fn size(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Hands each byte of `value` to `push`.
#[inline]
pub fn emit(mut value: u64, mut push: impl FnMut(u8)) {
    while value >= 0x80 {
        push(value as u8 | 0x80);
        value >>= 7;
    }
    push(value as u8);
}

#[inline]
pub fn put(out: &mut Vec<u8>, value: u64) {
    emit(value, |byte| out.push(byte));
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub fn take(input: &mut &[u8]) -> Option<u64> {
    let first = *input.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for shift in (7..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            // A padded form is refused so that `size` always tells how many bytes were read.
            return (byte != 0 && (shift < 63 || byte == 1)).then_some(value);
        }
    }
    None
}

#[inline(always)]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let bytes;
    (bytes, *input) = match input.split_first()? {
        (&len @ ..0x80, rest) => rest.split_at_checked(len.into())?,
        _ => split_long(input)?,
    };
    Some(bytes)
}

/// Apart from `take_bytes`, to keep that small enough for the loops it stands in.
#[inline(never)]
fn split_long(mut input: &[u8]) -> Option<(&[u8], &[u8])> {
    let len = usize::try_from(take(&mut input)?).ok()?;
    input.split_at_checked(len)
}
