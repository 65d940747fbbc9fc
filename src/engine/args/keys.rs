//! Finds the keys that follow a keyword, in a request that has not been checked yet.

use crate::engine::{Args, KeyIndexes};

/// The index after each of the `wanted` keywords, among the options from `first` on. `others` gives
/// the number of values that other options take, since a value may look like a keyword.
#[inline]
pub fn after_keywords(
    args: Args,
    first: usize,
    wanted: &[&str],
    others: &[(&str, usize)],
) -> impl Iterator<Item = usize> {
    let mut at = first;
    std::iter::from_fn(move || {
        loop {
            let arg = args.get(at)?;
            let is = |keyword: &&str| arg.eq_ignore_ascii_case(keyword.as_bytes());
            if wanted.iter().any(is) {
                at += 2;
                return Some(at - 1);
            }
            at += 1 + others.iter().find(|(keyword, _)| is(keyword)).map_or(0, |other| other.1);
        }
    })
}

/// The first argument, and the last of the `destinations` that exists.
pub fn source_and_destination(args: Args, destinations: impl Iterator<Item = usize>) -> KeyIndexes {
    [1].into_iter().chain(destinations.filter(|&at| at < args.len()).last()).collect()
}

#[cfg(test)]
mod tests {
    use crate::engine::table;

    #[test]
    fn a_value_that_looks_like_a_keyword_hides_no_key_and_makes_none() {
        for (request, expected) in [
            ("SORT k BY store GET store LIMIT 0 1", "k"),
            ("SORT k STORE a store store", "k store"),
            ("SORT k STORE", "k"),
            ("GEORADIUS k 0 0 1 km STORE a STOREDIST b", "k b"),
            ("GEORADIUSBYMEMBER k store 1 km ASC", "k"),
            ("XREADGROUP GROUP streams streams NOACK STREAMS a streams > >", "a streams"),
            ("XREAD COUNT 1 STREAMS", ""),
            ("MIGRATE h 1 k 0 1 AUTH keys AUTH2 keys keys", "k"),
            ("MIGRATE h 1  0 1 AUTH keys KEYS a keys b", "a keys b"),
        ] {
            let args: Vec<_> = request.split(' ').map(str::as_bytes).collect();
            let mut keys = Vec::new();
            table::find(&args).unwrap().keys.visit(&args, |key| {
                keys.push(str::from_utf8(key).unwrap());
                true
            });
            assert_eq!(keys.join(" "), expected, "{request}");
        }
    }
}
