//! Combines strings bit by bit.

use std::ops::Range;

use super::pages::ZEROS;
use super::{MAX_PACKED_BYTES, PagedString, Str, StrView};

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

impl Str {
    /// Applies `operator` to the sources, the shorter ones padded with zeros.
    pub fn combined(operator: BitOperator, first: StrView<'_>, others: &[StrView<'_>]) -> Self {
        let len = others.iter().map(|source| source.len()).fold(first.len(), usize::max);
        let fill = |start, block: &mut [u8]| combine_block(operator, first, others, start, block);
        if len > MAX_PACKED_BYTES {
            return Self::Paged(Box::new(PagedString::filled(len, fill)));
        }
        let mut bytes = vec![0; len];
        fill(0, &mut bytes);
        Self::Packed(bytes)
    }
}

/// The source's runs, with zeros past its end. The range is at most a page long.
fn padded_runs(source: StrView<'_>, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
    let padding = &ZEROS[..range.end - source.len().clamp(range.start, range.end)];
    source.runs(range).chain([padding])
}

fn combine_block(
    operator: BitOperator,
    first: StrView<'_>,
    others: &[StrView<'_>],
    start: usize,
    result: &mut [u8],
) {
    use BitOperator::*;
    let bytes = start..start + result.len();
    // The first source comes last, as some operators set it against the union of the others.
    let mut sources = others.iter().chain([&first]).enumerate();
    // Reading two sources at once hides much of the wait for memory.
    let mut unread = None;
    if operator != Not
        && let Some((_, &source)) = sources.next()
    {
        unread = source.runs(bytes.clone()).next().filter(|run| run.len() == bytes.len());
        if unread.is_none() || others.is_empty() || operator == One {
            source.read(start, result);
            unread = None;
        }
    }
    let mut repeated = vec![0; if operator == One { bytes.len() } else { 0 }];
    for (index, &source) in sources {
        let joins_others = index < others.len() && matches!(operator, Diff | Diff1 | AndOr);
        let (unread, mut at) = (unread.take(), 0);
        for input in padded_runs(source, bytes.clone()) {
            let (result, unread) = (&mut result[at..], unread.map(|bytes| &bytes[at..]));
            match if joins_others { Or } else { operator } {
                And | AndOr => fold(result, unread, input, |so_far, next| so_far & next),
                Or => fold(result, unread, input, |so_far, next| so_far | next),
                Xor => fold(result, unread, input, |so_far, next| so_far ^ next),
                Not => fold(result, unread, input, |_, only| !only),
                Diff => fold(result, unread, input, |others, first| first & !others),
                Diff1 => fold(result, unread, input, |others, first| others & !first),
                One => {
                    for ((once, repeated), next) in
                        result.iter_mut().zip(&mut repeated[at..]).zip(input)
                    {
                        *repeated |= *once & next;
                        *once = (*once | next) & !*repeated;
                    }
                }
            }
            at += input.len();
        }
    }
}

/// Combines `input` with `result`, or with `unread` if that stands in for it.
fn fold(result: &mut [u8], unread: Option<&[u8]>, input: &[u8], combine: impl Fn(u8, u8) -> u8) {
    let pairs = result.iter_mut().zip(input);
    match unread {
        Some(unread) => pairs.zip(unread).for_each(|((out, &next), &it)| *out = combine(it, next)),
        None => pairs.for_each(|(so_far, &next)| *so_far = combine(*so_far, next)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::string::pages::PAGE_BYTES;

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
