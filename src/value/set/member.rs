//! A member of a set, as text.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

use crate::resp::number::parse_i64;

const MAX_DIGITS: usize = "-9223372036854775808".len();

/// Borrowed from its set, or spelled out here if the set stores it as a number.
#[derive(Clone, Copy, Debug)]
pub enum Member<'a> {
    Text(&'a [u8]),
    Digits { number: i64, digits: [u8; MAX_DIGITS], len: u8 },
}

impl From<i64> for Member<'_> {
    #[inline]
    fn from(number: i64) -> Self {
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format(number).as_bytes();
        let mut digits = [0; MAX_DIGITS];
        digits[..text.len()].copy_from_slice(text);
        Self::Digits { number, digits, len: text.len() as u8 }
    }
}

impl Member<'_> {
    #[inline]
    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Text(text) => parse_i64(text),
            Self::Digits { number, .. } => Some(*number),
        }
    }
}

impl PartialEq for Member<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Member<'_> {}

impl Hash for Member<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self);
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::Digits { digits, len, .. } => &digits[..usize::from(*len)],
        }
    }
}
