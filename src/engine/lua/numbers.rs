//! `bit`, which works on 32-bit integers, and the random numbers of `math`.

use super::context::Context;
use super::native::{Native, Raise, Returned};
use super::vm::{Stack, Value};

pub const BIT_FUNCTIONS: &[(&str, Native)] = &[
    ("tobit", |stack, _| give(stack, bits(stack, 1, "tobit")?)),
    ("bnot", |stack, _| give(stack, !bits(stack, 1, "bnot")?)),
    ("bswap", |stack, _| give(stack, bits(stack, 1, "bswap")?.swap_bytes())),
    ("band", |stack, _| fold(stack, "band", |left, right| left & right)),
    ("bor", |stack, _| fold(stack, "bor", |left, right| left | right)),
    ("bxor", |stack, _| fold(stack, "bxor", |left, right| left ^ right)),
    ("lshift", |stack, _| shift(stack, "lshift", |value, by| value << by)),
    ("rshift", |stack, _| shift(stack, "rshift", |value, by| value >> by)),
    ("arshift", |stack, _| shift(stack, "arshift", |value, by| (value as i32 >> by) as u32)),
    ("rol", |stack, _| shift(stack, "rol", u32::rotate_left)),
    ("ror", |stack, _| shift(stack, "ror", u32::rotate_right)),
    ("tohex", to_hex),
];

pub const MATH_FUNCTIONS: &[(&str, Native)] = &[
    ("random", random),
    ("randomseed", |stack, context| {
        let seed = stack.number_arg(1, "randomseed")? as i64 as u32;
        context.scratch.random_state = u64::from(seed) << 16 | 0x330e;
        Ok(())
    }),
];

fn bits(stack: &Stack, index: i32, function: &str) -> Result<u32, Raise> {
    Ok(stack.number_arg(index, function)?.round_ties_even() as i64 as u32)
}

fn give(stack: &mut Stack, bits: u32) -> Returned {
    stack.give(Value::Number((bits as i32).into()))
}

fn fold(stack: &mut Stack, function: &str, combine: fn(u32, u32) -> u32) -> Returned {
    let mut result = bits(stack, 1, function)?;
    for index in 2..=stack.arg_count() {
        result = combine(result, bits(stack, index, function)?);
    }
    give(stack, result)
}

fn shift(stack: &mut Stack, function: &str, apply: fn(u32, u32) -> u32) -> Returned {
    give(stack, apply(bits(stack, 1, function)?, bits(stack, 2, function)? % 32))
}

/// A negative number of digits asks for upper case.
fn to_hex(stack: &mut Stack, _: &mut Context) -> Returned {
    let value = bits(stack, 1, "tohex")?;
    let digits = if stack.arg_count() < 2 { 8 } else { bits(stack, 2, "tohex")? as i32 };
    let text = if digits < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    stack.give(Value::String(&text.as_bytes()[8 - digits.unsigned_abs().min(8) as usize..]))
}

/// POSIX's `lrand48`, so that a seed gives the same numbers as in Redis.
fn random(stack: &mut Stack, context: &mut Context) -> Returned {
    let state = &mut context.scratch.random_state;
    *state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(11) % (1 << 48);
    let fraction = ((*state >> 17) % i32::MAX as u64) as f64 / f64::from(i32::MAX);
    let bound = |index| stack.number_arg(index, "random").map(f64::trunc);
    let (low, high) = match stack.arg_count() {
        0 => return stack.give(Value::Number(fraction)),
        1 => (1.0, bound(1)?),
        2 => (bound(1)?, bound(2)?),
        _ => return Err(Raise::message("wrong number of arguments")),
    };
    if low > high {
        return Err(Raise::argument(stack.arg_count(), "random", "interval is empty"));
    }
    stack.give(Value::Number((fraction * (high - low + 1.0)).floor() + low))
}
