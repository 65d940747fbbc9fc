//! Sums keys by the prefixes of their names, in bounded memory.
//!
//! - Parts of a name that look like ids become `*`, so that `user:17:cart` counts under `user:`,
//!   `user:*:` and `user:*:cart`.
//! - When there are too many prefixes, the lighter half is forgotten. One that comes back counts
//!   from zero, so its figures can be too low but never too high.

use ahash::AHashMap;
use serde::Serialize;

use super::inspect::Tally;
use crate::transfer::Bytes;

const MAX_PREFIXES: usize = if cfg!(test) { 100 } else { 100_000 };
const MAX_DEPTH: usize = 4;
const MAX_PART_BYTES: usize = 48;
/// Bounds the report: each prefix lists only its heaviest children.
const MAX_CHILDREN: [usize; MAX_DEPTH] = [100, 20, 10, 10];

pub struct Prefixes {
    is_separator: [bool; 256],
    tallies: AHashMap<Box<[u8]>, Tally>,
    pattern: Vec<u8>,
    /// How many bytes any prefix may be short of.
    pub max_error_bytes: u64,
}

#[derive(Serialize)]
pub struct Prefix {
    pub prefix: Bytes<'static>,
    #[serde(flatten)]
    pub tally: Tally,
    /// Heaviest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Prefix>,
}

impl Prefix {
    /// The longest prefix that all of these keys share.
    pub fn longest_form(&self) -> &Self {
        match &self.children[..] {
            [only] if only.tally.keys == self.tally.keys => only.longest_form(),
            _ => self,
        }
    }
}

impl Prefixes {
    pub fn new(separators: &[u8]) -> Self {
        let is_separator = std::array::from_fn(|byte| separators.contains(&(byte as u8)));
        Self { is_separator, tallies: AHashMap::new(), pattern: Vec::new(), max_error_bytes: 0 }
    }

    pub fn add(&mut self, name: &[u8], bytes: u64) {
        let ends_part = |byte: &u8| self.is_separator[usize::from(*byte)];
        self.pattern.clear();
        for part in name.split_inclusive(ends_part).take(MAX_DEPTH) {
            let (word, separator) =
                part.split_at(part.len() - usize::from(part.last().is_some_and(ends_part)));
            let stem = stem(word);
            self.pattern.extend_from_slice(stem);
            self.pattern.extend((stem.len() < word.len()).then_some(b'*'));
            self.pattern.extend_from_slice(separator);
            match self.tallies.get_mut(&self.pattern[..]) {
                Some(tally) => tally.add(bytes),
                None => self.tallies.entry(self.pattern[..].into()).or_default().add(bytes),
            }
        }
        if self.tallies.len() > MAX_PREFIXES {
            let mut weights: Vec<_> = self.tallies.values().map(|tally| tally.bytes).collect();
            let median = *weights.select_nth_unstable(MAX_PREFIXES / 2).1;
            self.tallies.retain(|_, tally| tally.bytes > median);
            self.max_error_bytes += median;
        }
    }

    pub fn into_tree(self) -> Vec<Prefix> {
        let mut families = Families::new();
        for (prefix, tally) in &self.tallies {
            let before_last = &prefix[..prefix.len() - 1];
            let parent = before_last.iter().rposition(|&byte| self.is_separator[usize::from(byte)]);
            families
                .entry(&prefix[..parent.map_or(0, |at| at + 1)])
                .or_default()
                .push((prefix, *tally));
        }
        children_of(b"", 0, &mut families)
    }
}

/// The prefixes that are one part longer than each prefix.
type Families<'a> = AHashMap<&'a [u8], Vec<(&'a [u8], Tally)>>;

fn children_of(parent: &[u8], depth: usize, families: &mut Families) -> Vec<Prefix> {
    let mut children = families.remove(parent).unwrap_or_default();
    children.sort_unstable_by_key(|&(prefix, tally)| (std::cmp::Reverse(tally.bytes), prefix));
    children.truncate(MAX_CHILDREN.get(depth).copied().unwrap_or(0));
    let grow = |(prefix, tally): (&[u8], _)| {
        let children = children_of(prefix, depth + 1, families);
        Prefix { prefix: prefix.to_vec().into(), tally, children }
    };
    children.into_iter().map(grow).collect()
}

/// What is left of a part without its id: nothing of `9f3a-01`, `job` of `job17`, all of `v2`.
fn stem(word: &[u8]) -> &[u8] {
    let digits = word.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let has_digit = || word.iter().any(u8::is_ascii_digit);
    let is_hex = || word.iter().all(|byte| byte.is_ascii_hexdigit() || b"-.".contains(byte));
    let is_token = || word.iter().all(u8::is_ascii_alphanumeric);
    let len = match word.len() {
        len if digits == len => 0,
        len @ ..=2 => len,
        6.. if has_digit() && is_hex() => 0,
        20.. if has_digit() && is_token() => 0,
        len => len - digits,
    };
    &word[..len.min(MAX_PART_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_collapse_and_words_stay() {
        for (word, expected) in [
            ("123", ""),
            ("550e8400-e29b-41d4-a716-446655440000", ""),
            ("x7Kq9ZpLm2Vw8RtYb4NcJ", ""),
            ("job17", "job"),
            ("v2", "v2"),
            ("decade", "decade"),
        ] {
            assert_eq!(stem(word.as_bytes()), expected.as_bytes());
        }
    }

    #[test]
    fn heavy_prefixes_stay_exact_among_endless_light_ones() {
        let (mut prefixes, mut rng) = (Prefixes::new(b":"), fastrand::Rng::with_seed(1));
        for number in 0..5000 {
            let word: String = (0..12).map(|_| rng.lowercase()).collect();
            prefixes.add(format!("{word}:x").as_bytes(), 1);
            prefixes.add(format!("user:{number}:cart").as_bytes(), 10);
            assert!(prefixes.tallies.len() <= MAX_PREFIXES);
        }
        assert!(prefixes.max_error_bytes > 0);
        let cart = &prefixes.into_tree()[0].children[0].children[0];
        assert_eq!(&*cart.prefix, b"user:*:cart");
        assert_eq!((cart.tally.keys, cart.tally.bytes), (5000, 50_000));
    }
}
