//! The numbers of INCRBYFLOAT and its relatives.
//!
//! Redis adds them as x87 `long double`s and prints 17 decimals, which is why 0.1 plus 0.2 shows
//! as 0.3. Doing the same in software gives those digits on every processor.

use std::fmt;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

/// Redis reads no longer text as a number.
const MAX_TEXT_BYTES: usize = 5119;

const DECIMALS: usize = 17;
const DECIMAL_SCALE: u128 = 10u128.pow(DECIMALS as u32);

/// Never NaN, though it may be infinite.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// The largest finite value.
    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// Reads what C's `strtold` reads in full, except NaN and numbers beyond the range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        let text = str::from_utf8(text).ok()?;
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let magnitude = parse_plain(unsigned).or_else(|| parse_magnitude(unsigned))?;
        Some(Self(if text.starts_with('-') { -magnitude } else { magnitude }))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// `None` if the sum is infinite or NaN.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some(Self((self.0 + other.0).value)).filter(|sum| sum.is_finite())
    }
}

impl std::ops::Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// Digits with an optional point, if they are few enough to be divided as integers. The library
/// takes many times longer over them.
fn parse_plain(text: &str) -> Option<X87DoubleExtended> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !(1..=20).contains(&whole.len()) || fraction.len() > 18 {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes()).try_fold(0u128, |number, digit| {
        digit.is_ascii_digit().then(|| number * 10 + u128::from(digit - b'0'))
    })?;
    let shift = digits.leading_zeros().min(127);
    let (dividend, divisor) = (digits << shift, u128::from(10u64.pow(fraction.len() as u32)));
    // The quotient has at least 67 bits, so its last can stand for the remainder in the rounding.
    let quotient = dividend / divisor;
    let quotient = quotient | u128::from(quotient * divisor != dividend);
    Some(X87DoubleExtended::from_u128(quotient).value.scalbn(-(shift as i32)))
}

fn parse_magnitude(text: &str) -> Option<X87DoubleExtended> {
    if text.eq_ignore_ascii_case("inf") || text.eq_ignore_ascii_case("infinity") {
        return Some(X87DoubleExtended::INFINITY);
    }
    // The library takes words and an exponent without digits, but wants one in hexadecimal.
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let exponent = text.split_once(if is_hex { ['p', 'P'] } else { ['e', 'E'] });
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        || exponent.is_some_and(|(_, power)| !power.ends_with(|c: char| c.is_ascii_digit()))
    {
        return None;
    }
    let text = if is_hex && exponent.is_none() { &format!("{text}p0") } else { text };
    let read = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
    let vanished = read.value.is_zero() && read.status != Status::OK;
    (read.value.is_finite() && !vanished).then_some(read.value)
}

/// Plain decimal notation, rounded to 17 decimals, without trailing zeros or a negative zero.
impl fmt::Display for LongDouble {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0.is_negative() { "-" } else { "" };
        if !self.is_finite() {
            return write!(out, "{sign}inf");
        }
        // The value is `significand * 2^exponent`.
        let bits = self.0.to_bits();
        let (significand, exponent) = (bits as u64, (bits >> 64 & 0x7fff) as i32 - 16_383 - 63);
        if exponent >= 0 {
            out.write_str(sign)?;
            return write_whole(out, significand, exponent.unsigned_abs());
        }
        let scaled =
            shift_rounding(u128::from(significand) * DECIMAL_SCALE, exponent.unsigned_abs());
        let sign = if scaled == 0 { "" } else { sign };
        write!(out, "{sign}{}", scaled / DECIMAL_SCALE)?;
        let (mut fraction, mut width) = ((scaled % DECIMAL_SCALE) as u64, DECIMALS);
        if fraction == 0 {
            return Ok(());
        }
        while fraction % 10 == 0 {
            (fraction, width) = (fraction / 10, width - 1);
        }
        write!(out, ".{fraction:0width$}")
    }
}

/// Divides a `value` below `2^126` by `2^shift`, with ties going to the even neighbour.
fn shift_rounding(value: u128, shift: u32) -> u128 {
    let shift = shift.min(127);
    let is_odd = value >> shift & 1;
    (value + (1 << (shift - 1)) - 1 + is_odd) >> shift
}

/// Writes every digit of `significand * 2^exponent`.
fn write_whole(out: &mut fmt::Formatter<'_>, significand: u64, mut exponent: u32) -> fmt::Result {
    const LIMB: u128 = 10u128.pow(19);
    let mut limbs = vec![u128::from(significand) % LIMB, u128::from(significand) / LIMB];
    while exponent > 0 {
        let step = exponent.min(63);
        let mut carry = 0;
        for limb in &mut limbs {
            let shifted = (*limb << step) + carry;
            (*limb, carry) = (shifted % LIMB, shifted / LIMB);
        }
        limbs.push(carry);
        exponent -= step;
    }
    let mut from_top = limbs.iter().rev().skip_while(|&&limb| limb == 0);
    write!(out, "{}", from_top.next().unwrap_or(&0))?;
    from_top.try_for_each(|limb| write!(out, "{limb:019}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<LongDouble> {
        LongDouble::parse(text.as_bytes())
    }

    #[test]
    fn plain_numbers_are_read_as_the_library_reads_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let radix = rng.u32(1..=10);
            let lengths = [rng.usize(1..=20), rng.usize(..=18)];
            let [whole, fraction] =
                lengths.map(|len| String::from_iter((0..len).map(|_| rng.digit(radix))));
            let text = format!("{whole}.{fraction}");
            let bits = |number: Option<X87DoubleExtended>| number.unwrap().to_bits();
            assert_eq!(bits(parse_plain(&text)), bits(parse_magnitude(&text)), "{text}");
        }
    }

    #[test]
    fn sums_print_as_redis_prints_them() {
        let cases = [
            ("0.1", "0.2", "0.3"),
            ("10.50", "0.1", "10.6"),
            ("5.0e3", "2.0E2", "5200"),
            ("0x10", "0x1.8p1", "19"),
            (".5", "+5.", "5.5"),
            ("-1.25", "0", "-1.25"),
            ("-1e-18", "1e-4940", "0"),
            ("0e99999999999999999999", "-0", "0"),
            ("24.5", "1e30", "1000000000000000000024696061952"),
        ];
        for (left, right, sum) in cases {
            let found = parse(left).unwrap().checked_add(parse(right).unwrap()).unwrap();
            assert_eq!(found.to_string(), sum, "{left} + {right}");
        }
    }

    #[test]
    fn every_double_prints_the_digits_that_std_gives() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..5000 {
            let exponent = if round % 10 == 0 { rng.i32(0..900) } else { rng.i32(-120..20) };
            let significand = rng.u64(..1 << 53) >> rng.u32(..53);
            let expected = format!("{:.17}", significand as f64 * 2f64.powi(exponent));
            let text = format!("{significand:#x}p{exponent}");
            let expected = expected.trim_end_matches('0').trim_end_matches('.');
            assert_eq!(parse(&text).unwrap().to_string(), expected, "{text}");
        }
    }

    #[test]
    fn text_that_is_no_number_or_out_of_range_is_refused() {
        let texts = ["", " 1", "1 ", "1\0", ".", "--1", "+-1", "1e", "1e+", "0x", "0x1p", "nan"];
        for text in texts.into_iter().chain(["1e5000", "1e-5000", &"0".repeat(5120)]) {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn no_text_causes_a_panic() {
        let pieces = ["0x", "0", "1", "f", ".", "e", "p", "-", "+", "16383", "99999999999", "é"];
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..30_000 {
            let text: String = (0..rng.usize(1..8)).filter_map(|_| rng.choice(pieces)).collect();
            assert!(parse(&text).is_none_or(LongDouble::is_finite), "{text}");
        }
    }

    #[test]
    fn a_sum_must_be_finite() {
        let infinity = parse("+Infinity").unwrap();
        assert_eq!(infinity.checked_add(-infinity), None);
        assert_eq!(LongDouble::largest().checked_add(LongDouble::largest()), None);
    }
}
