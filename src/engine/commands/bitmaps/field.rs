//! The integer types of BITFIELD, and what happens when a value does not fit one.

use crate::resp::number::parse_i64;

#[derive(Clone, Copy)]
pub struct FieldType {
    is_signed: bool,
    pub width: u32,
}

#[derive(Clone, Copy)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

impl FieldType {
    /// `i1` to `i64`, or `u1` to `u63`: every value must fit a reply's integer.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (letter, width) = text.split_first()?;
        match (letter, parse_i64(width)?) {
            (b'i', width @ 1..=64) | (b'u', width @ 1..=63) => {
                Some(Self { is_signed: *letter == b'i', width: width as u32 })
            }
            _ => None,
        }
    }

    /// The value that the lowest `width` of these bits stand for.
    pub fn decode(self, bits: u64) -> i64 {
        let spare = 64 - self.width;
        if self.is_signed {
            (bits << spare) as i64 >> spare
        } else {
            (bits << spare >> spare) as i64
        }
    }

    /// What INCRBY leaves in a field; `None` if it fails.
    pub fn add(self, current: i64, increment: i64, overflow: Overflow) -> Option<i64> {
        self.fit(i128::from(current) + i128::from(increment), overflow)
    }

    /// What SET leaves in a field; `None` if it fails.
    pub fn assign(self, value: i64, overflow: Overflow) -> Option<i64> {
        // Redis takes these for too large rather than too small, and replicas must agree with it.
        let is_too_large = match self {
            Self { is_signed: false, .. } => value < 0,
            Self { width, .. } => width < 64 && self.max().checked_sub(value).is_none(),
        };
        self.fit(if is_too_large { (value as u64).into() } else { value.into() }, overflow)
    }

    fn max(self) -> i64 {
        i64::MAX >> (63 + u32::from(self.is_signed) - self.width)
    }

    fn fit(self, exact: i128, overflow: Overflow) -> Option<i64> {
        let min = if self.is_signed { !self.max() } else { 0 };
        let nearest = exact.clamp(min.into(), self.max().into());
        match overflow {
            Overflow::Wrap => Some(self.decode(exact as u64)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == exact).then_some(nearest as i64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Overflow::{Fail, Saturate, Wrap};
    use super::*;

    fn field(name: &str) -> FieldType {
        FieldType::parse(name.as_bytes()).unwrap()
    }

    #[test]
    fn a_sum_that_does_not_fit_wraps_saturates_or_fails() {
        let cases = [
            ("u2", 3, 1, 0, 3),
            ("u63", 0, -1, i64::MAX, 0),
            ("i1", 0, 1, -1, 0),
            ("i8", -128, -2, 126, -128),
            ("i64", i64::MAX, i64::MAX, -2, i64::MAX),
        ];
        for (name, current, increment, wrapped, saturated) in cases {
            let sums = [Wrap, Saturate, Fail].map(|mode| field(name).add(current, increment, mode));
            assert_eq!(sums, [Some(wrapped), Some(saturated), None], "{name}");
        }
    }

    #[test]
    fn setting_a_negative_value_saturates_as_in_redis() {
        let cases = [("u8", -1, 255), ("i8", -999, -128), ("i8", i64::MIN, 127)];
        for (name, value, stored) in cases {
            assert_eq!(field(name).assign(value, Saturate), Some(stored), "{name} {value}");
        }
    }
}
