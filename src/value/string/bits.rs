//! A string as an array of bits. Bit 0 is the highest bit of the first byte.

use std::ops::Range;

use super::pages::PAGE_BYTES;
use super::{Str, StrView};

/// The operators of BITOP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitOperator {
    And,
    Or,
    Xor,
    Not,
    /// Set in the first source and in no other.
    Diff,
    /// Set in another source and not in the first.
    Diff1,
    /// Set in the first source and in another.
    AndOr,
    /// Set in exactly one source.
    One,
}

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
        let mut window = [0; 16];
        self.read((offset / 8) as usize, &mut window);
        u128::from_be_bytes(window)
    }

    pub fn count_ones(self, bits: Range<u64>) -> u64 {
        if bits.is_empty() {
            return 0;
        }
        let ones_in = |bits: Range<u64>| bits.map(|offset| self.bits(offset, 1)).sum::<u64>();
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

fn ones_in_bytes(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|&word| u64::from_ne_bytes(word));
    words.chain(tail.iter().map(|&byte| byte.into())).map(|word| u64::from(word.count_ones())).sum()
}

fn find_in_bytes(bytes: &[u8], wanted: bool) -> Option<u64> {
    const STRIDE: usize = 32;
    let unwanted = if wanted { 0 } else { 0xff };
    let strides = bytes.as_chunks().0.iter().take_while(|&&stride| stride == [unwanted; STRIDE]);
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

    /// Applies `operator` to the sources, the shorter ones padded with zeros.
    pub fn combined(operator: BitOperator, first: StrView<'_>, others: &[StrView<'_>]) -> Self {
        let len = others.iter().map(|source| source.len()).fold(first.len(), usize::max);
        let mut combined = Self::default();
        combined.grow(len);
        for start in (0..len).step_by(PAGE_BYTES) {
            let block = combine_block(operator, first, others, start..len.min(start + PAGE_BYTES));
            combined.write(start, &block);
        }
        combined
    }
}

fn combine_block(
    operator: BitOperator,
    first: StrView<'_>,
    others: &[StrView<'_>],
    bytes: Range<usize>,
) -> Vec<u8> {
    use BitOperator::*;
    let mut result = vec![if operator == And { 0xff } else { 0 }; bytes.len()];
    let mut repeated = vec![0; if operator == One { bytes.len() } else { 0 }];
    let mut input = vec![0; bytes.len()];
    // The first source comes last, as some operators set it against the union of the others.
    for (index, source) in others.iter().chain([&first]).enumerate() {
        source.read(bytes.start, &mut input);
        match if index < others.len() && matches!(operator, Diff | Diff1 | AndOr) {
            Or
        } else {
            operator
        } {
            And | AndOr => fold_into(&mut result, &input, |so_far, next| so_far & next),
            Or => fold_into(&mut result, &input, |so_far, next| so_far | next),
            Xor => fold_into(&mut result, &input, |so_far, next| so_far ^ next),
            Not => fold_into(&mut result, &input, |_, only| !only),
            Diff => fold_into(&mut result, &input, |others, first| first & !others),
            Diff1 => fold_into(&mut result, &input, |others, first| others & !first),
            One => {
                for ((once, repeated), next) in result.iter_mut().zip(&mut repeated).zip(&input) {
                    *repeated |= *once & next;
                    *once = (*once | next) & !*repeated;
                }
            }
        }
    }
    result
}

fn fold_into(result: &mut [u8], input: &[u8], combine: impl Fn(u8, u8) -> u8) {
    for (so_far, &next) in result.iter_mut().zip(input) {
        *so_far = combine(*so_far, next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn every_operator_follows_its_truth_table_across_pages() {
        use BitOperator::*;
        let sources = [0b1111_0000, 0b1100_1100, 0b1010_1010].map(|byte| {
            let mut source = Str::default();
            source.write(PAGE_BYTES - 1, &[byte; 2]);
            source
        });
        let [first, others @ ..] = sources.each_ref().map(Str::view);
        let tables = [
            (And, 0b1000_0000),
            (Or, 0b1111_1110),
            (Xor, 0b1001_0110),
            (Not, 0b0000_1111),
            (Diff, 0b0001_0000),
            (Diff1, 0b0000_1110),
            (AndOr, 0b1110_0000),
            (One, 0b0001_0110),
        ];
        for (operator, table) in tables {
            let combined = Str::combined(operator, first, &others);
            assert_eq!(combined.view().to_bytes()[PAGE_BYTES - 1..], [table; 2], "{operator:?}");
        }
    }
}
