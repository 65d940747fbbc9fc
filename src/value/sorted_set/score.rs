//! Scores as integers of the same order.

use crate::value::Malformed;

const ZERO: u64 = 1 << 63;

/// A score's magnitude added to or taken from 2^63. That keeps the low bytes of a whole number
/// zero, so they need not be stored, and makes -0 and 0 one score.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score(pub u64);

/// A score's big-endian bytes, without the trailing zeros.
pub struct ScoreBytes([u8; 8], usize);

impl AsRef<[u8]> for ScoreBytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl Score {
    #[inline]
    pub fn new(value: f64) -> Self {
        debug_assert!(!value.is_nan());
        let magnitude = value.abs().to_bits();
        Self(if value < 0.0 { ZERO - magnitude } else { ZERO + magnitude })
    }

    #[inline]
    pub fn value(self) -> f64 {
        let magnitude = f64::from_bits(self.0.abs_diff(ZERO));
        if self.0 < ZERO { -magnitude } else { magnitude }
    }

    #[inline]
    pub fn to_bytes(self) -> ScoreBytes {
        ScoreBytes(self.0.to_be_bytes(), 8 - self.0.trailing_zeros() as usize / 8)
    }

    /// Reads what `to_bytes` gave.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let word = |bytes: &[u8; 4]| u64::from(u32::from_be_bytes(*bytes));
        match bytes.first_chunk().zip(bytes.last_chunk()) {
            // The two overlap, unless there are eight bytes.
            Some((high, low)) => {
                Self(word(high) << 32 | word(low) << (8 * 8usize.saturating_sub(bytes.len())))
            }
            None => Self(bytes.iter().rfold(0, |low, &byte| low >> 8 | u64::from(byte) << 56)),
        }
    }

    /// Reads bytes from a file.
    #[inline]
    pub fn from_stored(bytes: &[u8]) -> Result<Self, Malformed> {
        let score = Self::from_bytes(bytes);
        if bytes.len() > 8 || score.0.abs_diff(ZERO) > f64::INFINITY.to_bits() {
            return Err(Malformed("a score is not a number"));
        }
        Ok(score)
    }
}
