//! A string as an array of bits. Bit 0 is the highest bit of the first byte.

use std::ops::Range;

use super::{Str, StrView};

/// The bytes that hold some of `bits`.
fn bytes_holding(bits: Range<u64>) -> Range<usize> {
    (bits.start / 8) as usize..bits.end.div_ceil(8) as usize
}

impl StrView<'_> {
    /// The 1 to 64 bits from `offset` on, as a number. Past the end they are zeros.
    #[inline]
    pub fn bits(self, offset: u64, width: u32) -> u64 {
        (self.window(offset) << (offset % 8) >> (128 - width)) as u64
    }

    /// The 16 bytes that start with the one that holds bit `offset`.
    #[inline]
    fn window(self, offset: u64) -> u128 {
        if let Self::Packed(bytes) = self
            && let Some(window) = bytes.get((offset / 8) as usize..).and_then(<[u8]>::first_chunk)
        {
            return u128::from_be_bytes(*window);
        }
        let mut window = [0; 16];
        self.read((offset / 8) as usize, &mut window);
        u128::from_be_bytes(window)
    }

    pub fn count_ones(self, bits: Range<u64>) -> u64 {
        if bits.is_empty() {
            return 0;
        }
        let ones_in = |bits: Range<u64>| match (bits.end - bits.start) as u32 {
            0 => 0,
            width => u64::from(self.bits(bits.start, width).count_ones()),
        };
        let surplus = ones_in(bits.start / 8 * 8..bits.start)
            + ones_in(bits.end..bits.end.next_multiple_of(8));
        self.runs(bytes_holding(bits)).map(ones_in_bytes).sum::<u64>() - surplus
    }

    /// The first of `bits`, which lie within the string, that is set if `wanted` and else clear.
    pub fn find_bit(self, wanted: bool, bits: Range<u64>) -> Option<u64> {
        let aligned = bits.start.next_multiple_of(8).min(bits.end);
        let in_first_byte = (bits.start..aligned).find(|&at| self.bits(at, 1) == u64::from(wanted));
        in_first_byte.or_else(|| {
            let mut run_offset = aligned;
            let found = self.runs(bytes_holding(aligned..bits.end)).find_map(|run| {
                let found = find_in_bytes(run, wanted).map(|at| run_offset + at);
                run_offset += run.len() as u64 * 8;
                found
            });
            found.filter(|&at| at < bits.end)
        })
    }
}

/// Reads several stretches side by side, since memory delivers those faster than one.
#[multiversion::multiversion(targets("x86_64+avx2+popcnt"))]
fn ones_in_bytes(bytes: &[u8]) -> u64 {
    const STRETCHES: usize = 4;
    let words = bytes.as_chunks().0;
    let len = words.len() / STRETCHES;
    let stretches: [_; STRETCHES] =
        [&words[..len], &words[len..][..len], &words[2 * len..][..len], &words[3 * len..][..len]];
    let mut total = 0;
    for index in 0..len {
        for stretch in stretches {
            total += u64::from(u64::from_ne_bytes(stretch[index]).count_ones());
        }
    }
    for byte in &bytes[len * STRETCHES * size_of::<u64>()..] {
        total += u64::from(byte.count_ones());
    }
    total
}

fn find_in_bytes(bytes: &[u8], wanted: bool) -> Option<u64> {
    const STRIDE: usize = 128;
    let unwanted = if wanted { 0 } else { 0xff };
    let is_blank =
        |stride: &&[u8; STRIDE]| stride.iter().fold(0, |all, it| all | it ^ unwanted) == 0;
    let strides = bytes.as_chunks().0.iter().take_while(is_blank);
    let at = (strides.count() * STRIDE..bytes.len()).find(|&at| bytes[at] != unwanted)?;
    Some(at as u64 * 8 + u64::from((bytes[at] ^ unwanted).leading_zeros()))
}

impl Str {
    /// Stores the lowest `width` bits of `value` from `offset` on, growing the string to hold them.
    #[inline]
    pub fn set_bits(&mut self, offset: u64, width: u32, value: u64) {
        let placed = |bits: u64| u128::from(bits) << (128 - width) >> (offset % 8);
        let window = self.view().window(offset) & !placed(u64::MAX) | placed(value);
        let bytes = bytes_holding(offset..offset + u64::from(width));
        self.write(bytes.start, &window.to_be_bytes()[..bytes.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::string::pages::PAGE_BYTES;

    /// Long stretches of equal bits, with some noise, ending near the start or past a page.
    fn random_bytes(rng: &mut fastrand::Rng) -> Vec<u8> {
        let len = rng.choice([0, PAGE_BYTES - 20]).unwrap() + rng.usize(1..90);
        let mut bytes = vec![rng.choice([0, 0xff]).unwrap(); len];
        for _ in 0..rng.usize(..4) {
            bytes[rng.usize(len.saturating_sub(90)..len)] = rng.u8(..);
        }
        bytes
    }

    fn bit(bytes: &[u8], offset: u64) -> bool {
        bytes.get(offset as usize / 8).is_some_and(|byte| byte << (offset % 8) & 0x80 != 0)
    }

    #[test]
    fn counting_searching_and_fields_agree_with_going_bit_by_bit() {
        for seed in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let bytes = random_bytes(&mut rng);
            let (mut string, len) = (Str::from(&bytes[..]), bytes.len() as u64 * 8);
            let start = rng.u64(len.saturating_sub(800)..len);
            let (range, wanted) = (start..rng.u64(start..=len), rng.bool());
            let ones = range.clone().filter(|&at| bit(&bytes, at)).count() as u64;
            assert_eq!(string.view().count_ones(range.clone()), ones, "seed {seed}");
            let first = range.clone().find(|&at| bit(&bytes, at) == wanted);
            assert_eq!(string.view().find_bit(wanted, range), first, "seed {seed}");

            let (width, value) = (rng.u32(1..=64), rng.u64(..));
            let field = start..start + u64::from(width);
            string.set_bits(start, width, value);
            assert_eq!(string.view().bits(start, width), value << (64 - width) >> (64 - width));
            let after = string.view().to_bytes();
            assert_eq!(after.len() as u64, len.max(field.end).div_ceil(8), "seed {seed}");
            let mut around = (start.saturating_sub(9)..start).chain(field.end..field.end + 80);
            assert!(around.all(|at| bit(&after, at) == bit(&bytes, at)), "seed {seed}");
        }
    }

    #[test]
    fn ones_are_counted_alike_at_any_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes: Vec<_> = (0..4000).map(|_| rng.u8(..)).collect();
        for bytes in (0..bytes.len()).step_by(7).map(|len| &bytes[..len]) {
            let ones = bytes.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>();
            assert_eq!(ones_in_bytes(bytes), ones, "{} bytes", bytes.len());
        }
    }
}
