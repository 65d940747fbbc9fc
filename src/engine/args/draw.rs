//! The count of the commands that pick elements at random.

use fastrand::Rng;

use super::integer_in;
use crate::engine::{Args, Call, Error, Outcome};
use crate::value::sample::Draw;

/// The least that a string takes in a reply, beyond its own bytes.
const FRAMING_BYTES: usize = "$0\r\n\r\n".len();

/// A negative count allows repeats.
pub fn draw(arg: &[u8]) -> Result<Draw, Error> {
    let count = integer_in(arg, -i64::MAX..=i64::MAX)?;
    let size = count.unsigned_abs() as usize;
    Ok(if count < 0 { Draw::Repeating(size) } else { Draw::Distinct(size) })
}

/// `count [keyword]`, and whether the keyword is there, which asks for each element's other half.
pub fn draw_of_pairs(args: Args, keyword: &str) -> Result<(Draw, bool), Error> {
    let draw = draw(args[0])?;
    match args[1..] {
        [] => Ok((draw, false)),
        [option] if option.eq_ignore_ascii_case(keyword.as_bytes()) => {
            let fits = draw.size(usize::MAX) <= i64::MAX as usize / 2;
            fits.then_some((draw, true)).ok_or(Error::new("ERR value is out of range"))
        }
        _ => Err(Error::SYNTAX),
    }
}

/// Refuses a draw from `len` elements whose repeats would make too large a reply. `rehearse` makes
/// the draw with a copy of the call's generator, and reports the size of each pick.
pub fn check_draw(
    call: &Call,
    draw: Draw,
    len: usize,
    rehearse: impl FnOnce(&mut Rng, &mut dyn FnMut(usize)),
) -> Outcome {
    if let Draw::Distinct(_) = draw {
        return Ok(());
    }
    let mut bytes = draw.size(len).saturating_mul(FRAMING_BYTES);
    call.check_reply_bytes(bytes)?;
    rehearse(&mut call.random.clone(), &mut |size| bytes = bytes.saturating_add(size));
    call.check_reply_bytes(bytes)
}
