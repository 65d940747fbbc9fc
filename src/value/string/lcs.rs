//! The longest common subsequence of two strings.

/// A stretch of the subsequence that is contiguous in both strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match {
    pub left_start: usize,
    pub right_start: usize,
    pub len: usize,
}

/// The stretches, last first. Among equally long subsequences it picks the one that Redis picks.
///
/// Takes a step and a bit of memory for each pair of bytes, so the caller limits their product.
pub fn longest_common_subsequence(left: &[u8], right: &[u8]) -> Vec<Match> {
    let skips_left = fill_table(left, right);
    let mut matches: Vec<Match> = Vec::new();
    let (mut left_end, mut right_end) = (left.len(), right.len());
    while left_end > 0 && right_end > 0 {
        let pairs = left[..left_end].iter().rev().zip(right[..right_end].iter().rev());
        let len = pairs.take_while(|(left, right)| left == right).count();
        let cell = (left_end - 1) * right.len() + right_end - 1;
        if len > 0 {
            (left_end, right_end) = (left_end - len, right_end - len);
            matches.push(Match { left_start: left_end, right_start: right_end, len });
        } else if skips_left[cell / 64] >> (cell % 64) & 1 == 1 {
            left_end -= 1;
        } else {
            right_end -= 1;
        }
    }
    matches
}

/// A bit for each pair of prefixes: whether dropping the left one's last byte leaves more in
/// common than dropping the right one's.
fn fill_table(left: &[u8], right: &[u8]) -> Vec<u64> {
    let mut skips_left = vec![0; (left.len() * right.len()).div_ceil(64)];
    let mut lengths = vec![0u32; if left.is_empty() { 0 } else { right.len() }];
    let mut cell = 0;
    for left_byte in left {
        let (mut without_both, mut without_right) = (0, 0);
        for (length, right_byte) in lengths.iter_mut().zip(right) {
            let without_left = *length;
            skips_left[cell / 64] |= u64::from(without_left > without_right) << (cell % 64);
            let is_match = left_byte == right_byte;
            *length = if is_match { without_both + 1 } else { without_left.max(without_right) };
            (without_both, without_right) = (without_left, *length);
            cell += 1;
        }
    }
    skips_left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stretches_are_common_in_order_and_as_long_as_possible() {
        fn longest(left: &[u8], right: &[u8]) -> usize {
            match (left, right) {
                ([a, left @ ..], [b, right @ ..]) if a == b => 1 + longest(left, right),
                ([_, a @ ..], [_, b @ ..]) => longest(a, right).max(longest(left, b)),
                _ => 0,
            }
        }
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut text = || (0..rng.usize(..11)).map(|_| rng.u8(..3)).collect::<Vec<_>>();
            let (left, right) = (text(), text());
            let (mut left_rest, mut right_rest, mut total) = (&left[..], &right[..], 0);
            for Match { left_start, right_start, len } in longest_common_subsequence(&left, &right)
            {
                let stretches =
                    (&left_rest[left_start..][..len], &right_rest[right_start..][..len]);
                assert_eq!(stretches.0, stretches.1, "seed {seed}");
                (left_rest, right_rest) = (&left[..left_start], &right[..right_start]);
                total += len;
            }
            assert_eq!(total, longest(&left, &right), "seed {seed}");
        }
    }
}
