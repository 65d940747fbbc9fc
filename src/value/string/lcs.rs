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
/// Takes up to two bits of memory for each pair of bytes, so the caller limits their product.
pub fn longest_common_subsequence(left: &[u8], right: &[u8]) -> Vec<Match> {
    let (table, row_words) = (fill_table(left, right), right.len().div_ceil(64));
    let mut matches: Vec<Match> = Vec::new();
    let (mut left_end, mut right_end) = (left.len(), right.len());
    while left_end > 0 && right_end > 0 {
        let pairs = left[..left_end].iter().rev().zip(right[..right_end].iter().rev());
        let len = pairs.take_while(|(left, right)| left == right).count();
        let cell = (left_end - 1) * row_words * 64 + right_end - 1;
        if len > 0 {
            (left_end, right_end) = (left_end - len, right_end - len);
            matches.push(Match { left_start: left_end, right_start: right_end, len });
        } else if table[cell / 64] >> (cell % 64) & 1 == 0 {
            left_end -= 1;
        } else {
            right_end -= 1;
        }
    }
    matches
}

/// A bit for each pair of prefixes, in a row of whole words for each left one. It is clear if
/// dropping the right one's last byte leaves less in common.
///
/// A row follows from the one before by an addition, as Crochemore and others showed.
fn fill_table(left: &[u8], right: &[u8]) -> Vec<u64> {
    let row_words = right.len().div_ceil(64);
    // For each byte that `left` has, a row that tells where `right` has it. The first row is spare.
    let (mut row_of, mut rows) = ([0u16; 256], 1);
    for &byte in left {
        if row_of[usize::from(byte)] == 0 {
            (row_of[usize::from(byte)], rows) = (rows, rows + 1);
        }
    }
    let row_start = |byte: u8| usize::from(row_of[usize::from(byte)]) * row_words;
    let mut places = vec![0u64; usize::from(rows) * row_words];
    for (at, &byte) in right.iter().enumerate() {
        places[row_start(byte) + at / 64] |= 1 << (at % 64);
    }
    let mut table: Vec<u64> = Vec::with_capacity(left.len() * row_words);
    for &byte in left {
        let mut carry = false;
        for &matches in &places[row_start(byte)..][..row_words] {
            let above = table.len().checked_sub(row_words).map_or(u64::MAX, |at| table[at]);
            let sum;
            (sum, carry) = above.carrying_add(above & matches, carry);
            table.push(sum | above & !matches);
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_agrees_with_counting_cell_by_cell() {
        let mut rng = fastrand::Rng::with_seed(1);
        for letters in [2, 9, 200] {
            let [left, right] =
                [150, 200].map(|len| Vec::from_iter((0..len).map(|_| rng.u8(..letters))));
            let (table, mut above) = (fill_table(&left, &right), vec![0; 201]);
            for (row, left_byte) in table.chunks(4).zip(&left) {
                let mut lengths = vec![0];
                for (at, right_byte) in right.iter().enumerate() {
                    let skipping = above[at + 1].max(lengths[at]);
                    lengths.push(if left_byte == right_byte { above[at] + 1 } else { skipping });
                    assert_eq!(row[at / 64] >> (at % 64) & 1 == 0, lengths[at + 1] > lengths[at]);
                }
                above = lengths;
            }
        }
    }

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
