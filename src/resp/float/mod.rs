//! Doubles as Redis reads and prints them.

mod digits;

use super::number::parse_i64;

/// Reads a score or a timeout. NaN is never a value, nor is a number far out of range.
#[inline]
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_i64(text) {
        return Some(integer as f64);
    }
    parse(text).and_then(|(value, in_range)| in_range.then_some(value))
}

/// Reads one end of a score range, as C's `strtod` would: it ends at a zero byte, may be empty or
/// start with spaces, and saturates.
pub fn parse_f64_leniently(text: &[u8]) -> Option<f64> {
    match text.split(|&byte| byte == 0).next()? {
        [] => Some(0.0),
        text => parse(text.trim_ascii_start()).map(|(value, _)| value),
    }
}

/// The nearest double, and whether Redis takes the text to be in range.
fn parse(text: &[u8]) -> Option<(f64, bool)> {
    let text = str::from_utf8(text).ok()?;
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Some(hex) = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
        let (value, in_range) = parse_hex(hex)?;
        return Some((if text.starts_with('-') { -value } else { value }, in_range));
    }
    let value = text.parse().ok().filter(|value: &f64| !value.is_nan())?;
    if value != 0.0 && value.is_finite() {
        return Some((value, true));
    }
    // Redis notices no overflow or underflow in a number of few digits that is nearly in range.
    let Some((whole, fraction, exponent)) = split_number(unsigned, ['e', 'E']) else {
        return Some((value, true));
    };
    let digits = whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0').count();
    let is_near = (-342..=308).contains(&(exponent - fraction.len() as i64));
    Some((value, digits == 0 || (digits <= 19 && is_near)))
}

/// The digits before and after the point, and the exponent.
fn split_number(text: &str, exponent_marks: [char; 2]) -> Option<(&str, &str, i64)> {
    let (digits, exponent) = text.split_once(exponent_marks).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let magnitude = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    if magnitude.is_empty() || !magnitude.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let magnitude = i64::from(magnitude.parse().unwrap_or(u32::MAX));
    Some((whole, fraction, if exponent.starts_with('-') { -magnitude } else { magnitude }))
}

fn parse_hex(text: &str) -> Option<(f64, bool)> {
    let (whole, fraction, exponent) = split_number(text, ['p', 'P'])?;
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (mut significand, mut exponent) = (0u64, exponent - 4 * fraction.len() as i64);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if significand >> 60 == 0 {
            significand = significand << 4 | digit;
        } else {
            // Further digits matter only for breaking a tie in rounding.
            significand |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    if significand == 0 {
        return Some((0.0, true));
    }
    let last_place = (exponent + i64::from(significand.ilog2()) - 52).max(-1074);
    let dropped_bits = 52 + (last_place - exponent).min(70);
    let wide = u128::from(significand) << 52;
    let rounding = ((1 << dropped_bits) - 1 + (wide >> dropped_bits & 1)) / 2;
    let bits = (((last_place + 1074) as u128) << 52) + ((wide + rounding) >> dropped_bits);
    let value = f64::from_bits(bits.min(f64::INFINITY.to_bits().into()) as u64);
    Some((value, value != 0.0 && value.is_finite()))
}

/// Whole numbers up to this size are printed with all their digits.
const MAX_PLAIN_INTEGER: u64 = 1 << 62;

/// Holds the text of one double, so that printing allocates nothing.
#[derive(Default)]
pub struct FloatText {
    integer: itoa::Buffer,
    text: [u8; 32],
}

impl FloatText {
    #[inline]
    pub fn format(&mut self, value: f64) -> &[u8] {
        let integer = value as i64;
        if (integer as f64).to_bits() == value.to_bits()
            && integer.unsigned_abs() <= MAX_PLAIN_INTEGER
        {
            return self.integer.format(integer).as_bytes();
        }
        match value {
            f64::INFINITY => b"inf",
            f64::NEG_INFINITY => b"-inf",
            0.0 => b"-0",
            _ if value.is_nan() => b"nan",
            _ => self.format_digits(value),
        }
    }

    fn format_digits(&mut self, value: f64) -> &[u8] {
        let (digits, power) = digits::decimal(value.abs());
        let digits = self.integer.format(digits).as_bytes();
        let whole_digits = digits.len() as i32 + power;
        let exponent = whole_digits - 1;
        let mut len = 0;
        let mut put = |pieces: &[&[u8]]| {
            for piece in pieces {
                self.text[len..len + piece.len()].copy_from_slice(piece);
                len += piece.len();
            }
        };
        let zeros = |count: i32| &b"0000000"[..count as usize];
        if value < 0.0 {
            put(&[b"-"]);
        }
        if (0..=7).contains(&power) {
            put(&[digits, zeros(power)]);
        } else if power > 0 || (power < -6 && exponent.abs() > 3) {
            let point: &[u8] = if digits.len() > 1 { b"." } else { b"" };
            put(&[&digits[..1], point, &digits[1..], if exponent < 0 { b"e" } else { b"e+" }]);
            put(&[itoa::Buffer::new().format(exponent).as_bytes()]);
        } else if whole_digits > 0 {
            let (whole, fraction) = digits.split_at(whole_digits as usize);
            put(&[whole, b".", fraction]);
        } else {
            put(&[b"0.", zeros(-whole_digits), digits]);
        }
        &self.text[..len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_and_printed_as_redis_does() {
        for (given, printed) in [
            ("-0", "-0"),
            ("+1.", "1"),
            ("-Infinity", "-inf"),
            ("4e18", "4000000000000000000"),
            ("5e18", "5e+18"),
            ("9223372036854775807", "9223372036854776000"),
            ("1e23", "99999999999999990000000"),
            ("1234567890123456789012345", "1.2345678901234568e+24"),
            ("0.000001", "0.000001"),
            ("0.0000001", "1e-7"),
            ("0.00012345", "1.2345e-4"),
            ("-0.0012345678", "-0.0012345678"),
            ("1234.5678901234", "1234.5678901234"),
            ("123456.78901234", "1.2345678901234e+5"),
            ("5e-324", "5e-324"),
            ("2e308", "inf"),
            ("0e999", "0"),
            ("-0X.8p1", "-1"),
            ("0x1.8p-1074", "1e-323"),
            ("0x20000000000001", "9007199254740992"),
            ("0x20000000000001.00000001", "9007199254740994"),
        ] {
            let value = parse_f64(given.as_bytes()).expect(given);
            assert_eq!(FloatText::default().format(value), printed.as_bytes(), "{given}");
        }
    }

    #[test]
    fn only_a_range_takes_spaces_and_numbers_out_of_range() {
        for text in ["", " 1", "1\0", "1e309", "1e-343", "0x1p-1075", "0x1p99999999999999999999"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
            assert!(parse_f64_leniently(text.as_bytes()).is_some(), "{text}");
        }
        for text in [" ", "1 ", "nan", "+-1", ".", "1e", "0x", "0x1p", "0x-1", "infinit"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
            assert_eq!(parse_f64_leniently(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn every_printed_double_reads_back_unchanged() {
        let mut rng = fastrand::Rng::with_seed(1);
        let around_powers_of_two = (1..2047u64).flat_map(|e| [(e << 52) - 1, e << 52]);
        let random = (0..20_000).map(|_| rng.u64(..));
        for value in random.chain(around_powers_of_two).map(f64::from_bits).filter(|v| !v.is_nan())
        {
            assert_eq!(parse_f64(FloatText::default().format(value)), Some(value));
        }
    }
}
