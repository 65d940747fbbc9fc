//! The id of a stream entry.

use std::ops::Deref;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub ms: u64,
    pub seq: u64,
}

impl Id {
    pub const MIN: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    pub fn next(self) -> Option<Self> {
        self.as_number().checked_add(1).map(Self::from_number)
    }

    pub fn previous(self) -> Option<Self> {
        self.as_number().checked_sub(1).map(Self::from_number)
    }

    fn as_number(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.seq)
    }

    fn from_number(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, seq: number as u64 }
    }

    #[inline]
    pub fn text(self) -> IdText {
        let mut text = IdText { bytes: [b'-'; _], len: 0 };
        let mut digits = itoa::Buffer::new();
        let ms = digits.format(self.ms).as_bytes();
        text.bytes[..ms.len()].copy_from_slice(ms);
        let seq_start = ms.len() + 1;
        let seq = digits.format(self.seq).as_bytes();
        text.len = seq_start + seq.len();
        text.bytes[seq_start..text.len].copy_from_slice(seq);
        text
    }
}

/// An id as clients see it, held without allocating.
pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
