//! The decimal digits of a double, by Loitsch's Grisu2.
//!
//! They always read back as the same double, but now and then are not the shortest or nearest
//! ones. Redis prints these, so a better algorithm would give other replies.

/// `significand * 2^exponent`.
#[derive(Clone, Copy)]
struct Binary {
    significand: u64,
    exponent: i32,
}

const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
/// The scaled value's exponent is at least this, so that a fraction times ten fits 64 bits.
const MIN_SCALED_EXPONENT: i32 = -60;

/// Every eighth power of ten from `FIRST_POWER` on.
const POWERS_OF_TEN: [Binary; 87] = {
    let mut powers = [Binary { significand: 0, exponent: 0 }; 87];
    let mut index = 0;
    while index < powers.len() {
        powers[index] = power_of_ten(FIRST_POWER + POWER_STEP * index as i32);
        index += 1;
    }
    powers
};

/// Rounded to 64 bits. Working with 124 keeps the error of all the steps far below those.
const fn power_of_ten(power: i32) -> Binary {
    let (mut value, mut exponent, mut steps) = (1u128 << 123, -123, power.abs());
    while steps > 0 {
        value = if power > 0 { value * 10 } else { (value << 4) / 10 };
        let excess = 4 - value.leading_zeros();
        value >>= excess;
        exponent += excess as i32 - if power > 0 { 0 } else { 4 };
        steps -= 1;
    }
    Binary { significand: ((value + (1 << 59)) >> 60) as u64, exponent: exponent + 60 }
}

/// Returns `(digits, power)` such that `digits * 10^power` stands for a positive, finite value.
pub fn decimal(value: f64) -> (u64, i32) {
    let (fraction, biased) = (value.to_bits() & ((1 << 52) - 1), (value.to_bits() >> 52) as i32);
    let significand = if biased == 0 { fraction } else { fraction | 1 << 52 };
    // In quarters of the last place, the values that round to this one lie between these.
    let (middle, gap_below) = (significand * 4, if significand == 1 << 52 { 1 } else { 2 });
    let shift = (middle + 2).leading_zeros();
    let exponent = biased.max(1) - 1077 - shift as i32;

    // The first power that is large enough. The fraction is log10(2), closely enough for these.
    let least_power = -(((exponent + 1 - MIN_SCALED_EXPONENT) * 78_913) >> 18);
    let index = ((least_power - FIRST_POWER) as usize).div_ceil(POWER_STEP as usize);
    let scale = POWERS_OF_TEN[index];
    let scaled = |quarters: u64| {
        ((u128::from(quarters << shift) * u128::from(scale.significand) + (1 << 63)) >> 64) as u64
    };
    let (low, high) = (scaled(middle - gap_below) + 1, scaled(middle + 2) - 1);
    let fraction_bits = -(exponent + scale.exponent + 64) as u32;
    let (digits, power) = shortest_below(high, high - low, high - scaled(middle), fraction_bits);
    (digits, power - FIRST_POWER - POWER_STEP * index as i32)
}

/// Cuts the fixed-point number `high` to the fewest digits that stay within `slack` of it, then
/// lowers the last one towards the true value, which is `distance` below `high`.
fn shortest_below(high: u64, mut slack: u64, mut distance: u64, fraction_bits: u32) -> (u64, i32) {
    let mut unit = 1 << fraction_bits;
    let (mut digits, mut rest, mut power) = (high >> fraction_bits, high & (unit - 1), 0);
    if rest <= slack {
        while digits >= 10 && rest + digits % 10 * unit <= slack {
            rest += digits % 10 * unit;
            (digits, unit, power) = (digits / 10, unit * 10, power + 1);
        }
    } else {
        while rest >= slack {
            digits = digits * 10 + ((rest * 10) >> fraction_bits);
            (rest, slack, distance) = ((rest * 10) & (unit - 1), slack * 10, distance * 10);
            power -= 1;
        }
    }
    while slack - rest >= unit && rest + unit / 2 < distance {
        digits -= 1;
        rest += unit;
    }
    (digits, power)
}
