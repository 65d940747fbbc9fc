//! Expands LZF, the compression of long strings: runs of literal bytes, and copies of earlier ones.

use crate::value::Malformed;

/// A copy takes three bytes and gives at most 264.
const MAX_RATIO: usize = 88;

/// Short runs are moved in one piece of this size, which is far cheaper than an exact copy. What
/// lands past their end is overwritten by the next run.
const STRIDE: usize = 32;

/// Expands `input` to exactly `len` bytes at the front of `scratch`, and returns those.
pub fn expand<'a>(
    input: &[u8],
    len: usize,
    scratch: &'a mut Vec<u8>,
) -> Result<&'a [u8], Malformed> {
    const DAMAGED: Malformed = Malformed("a compressed string is damaged");
    if len / MAX_RATIO > input.len() {
        return Err(DAMAGED);
    }
    if scratch.len() < len + STRIDE {
        scratch.resize(len + STRIDE, 0);
    }
    fill(input, &mut scratch[..len + STRIDE]).ok_or(DAMAGED)?;
    Ok(&scratch[..len])
}

#[inline]
fn fill(mut input: &[u8], out: &mut [u8]) -> Option<()> {
    let mut at = 0;
    while let Some(&control) = input.split_off_first() {
        let (high, low) = (usize::from(control >> 5), usize::from(control & 0x1f));
        if high == 0 {
            let target = out.get_mut(at..at + STRIDE)?;
            match input.first_chunk::<STRIDE>() {
                Some(stride) => target.copy_from_slice(stride),
                None => target[..input.len()].copy_from_slice(input),
            }
            input = input.get(low + 1..)?;
            at += low + 1;
            continue;
        }
        let extra = if high == 7 { *input.split_off_first()? } else { 0 };
        let len = high + usize::from(extra) + 2;
        let distance = (low << 8 | usize::from(*input.split_off_first()?)) + 1;
        let (from, end) = (at.checked_sub(distance)?, at + len);
        if end + STRIDE > out.len() {
            return None;
        }
        if len <= distance.min(STRIDE) {
            out.copy_within(from..from + STRIDE, at);
            at = end;
        }
        // A copy that overlaps its source repeats it, so each round has twice as much to take.
        while at < end {
            let step = (at - from).min(end - at);
            out.copy_within(from..from + step, at);
            at += step;
        }
    }
    (at + STRIDE == out.len()).then_some(())
}
