//! From elements to registers, and from registers to a count.

use super::{INDEX_BITS, REGISTERS};

/// The bits of a hash that are left after the register's index.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;

/// The register that `element` belongs to, and the rank it offers.
pub fn place(element: &[u8]) -> (usize, u8) {
    let hash = murmur64a(element);
    let rank = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() + 1;
    (hash as usize % REGISTERS, rank as u8)
}

/// MurmurHash64A with Redis's seed.
fn murmur64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
    let multiply = |word: u64| word.wrapping_mul(MULTIPLIER);
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ multiply(bytes.len() as u64);
    for &word in words {
        hash = multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(word)))));
    }
    if !tail.is_empty() {
        hash =
            multiply(hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}

/// How many registers have each rank.
pub type Tally = [u32; 64];

/// A block holds few ranks, so a pass over it for each, which suits vector units, is quicker than
/// a step for each register. Check the speed after any change: with an exclusive range of ranks,
/// for one, the compiler compares words and not bytes.
#[multiversion::multiversion(targets("x86_64+avx2+popcnt"))]
pub fn tally(registers: &[u8; REGISTERS]) -> Tally {
    /// The lowest rank takes at least one, so the count of any other fits a byte.
    const BLOCK_REGISTERS: usize = 256;
    let mut tally = [0; 64];
    for block in registers.as_chunks::<BLOCK_REGISTERS>().0 {
        let (mut lowest, mut highest) = (u8::MAX, 0);
        for &rank in block {
            (lowest, highest) = (lowest.min(rank), highest.max(rank));
        }
        let mut left = BLOCK_REGISTERS as u32;
        for wanted in lowest + 1..=highest {
            let mut count = 0;
            for &rank in block {
                count += u8::from(rank == wanted);
            }
            tally[usize::from(wanted)] += u32::from(count);
            left -= u32::from(count);
        }
        tally[usize::from(lowest)] += left;
    }
    tally
}

/// Otmar Ertl's improved estimator, which needs no separate correction for small or large sets.
pub fn cardinality(tally: &Tally) -> u64 {
    const ALPHA: f64 = 0.5 / std::f64::consts::LN_2;
    let with_rank = |rank: usize| f64::from(tally[rank]);
    let all = REGISTERS as f64;
    let saturated = all * tau((all - with_rank(RANK_BITS + 1)) / all);
    let ranked = (1..=RANK_BITS).rev().fold(saturated, |sum, rank| (sum + with_rank(rank)) * 0.5);
    let denominator = ranked + all * sigma(with_rank(0) / all);
    // Through `i64`, so that the header's stale bit stays clear.
    (ALPHA * all * all / denominator).round() as i64 as u64
}

/// The correction for the share of registers that are still zero.
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (share, 0.5);
    sum_series(share, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// The correction for the share of registers that are not yet at the highest rank.
fn tau(share: f64) -> f64 {
    if share == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (share, 1.0);
    let sum = sum_series(1.0 - share, || {
        (root, weight) = (root.sqrt(), weight * 0.5);
        -((1.0 - root) * (1.0 - root) * weight)
    });
    sum / 3.0
}

/// Adds terms until one no longer changes the sum.
fn sum_series(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
