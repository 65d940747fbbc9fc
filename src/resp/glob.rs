//! The patterns of KEYS, SCAN and CONFIG GET.
//!
//! Matching takes time proportional to pattern times text at worst, and no stack: after a
//! mismatch only the latest `*` is retried, as an earlier one could not reach anything new.

/// Whether `pattern`, with its `*`, `?`, `[set]` and `\` escapes, covers all of `text`.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    if text.is_empty() {
        // Redis lets no longer run of stars match the empty string.
        return matches!(pattern, b"" | b"*");
    }
    let mut latest_star = None;
    while let [byte, rest_of_text @ ..] = text {
        if let [b'*', after_star @ ..] = pattern {
            if after_star.is_empty() {
                return true;
            }
            pattern = after_star;
            latest_star = Some((after_star, rest_of_text));
        } else if take_element(&mut pattern, *byte) {
            text = rest_of_text;
        } else if let Some((after_star, retry_from)) = latest_star {
            (pattern, text) = (after_star, retry_from);
            latest_star = retry_from.get(1..).map(|rest| (after_star, rest));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Consumes the part of `pattern` that stands for one byte, and tells whether `byte` fits it.
#[inline(always)]
fn take_element(pattern: &mut &[u8], byte: u8) -> bool {
    let fits;
    (fits, *pattern) = match *pattern {
        [] => return false,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', set @ ..] => {
            let (found, rest) = search_set(set, byte);
            (!found, rest)
        }
        [b'[', set @ ..] => search_set(set, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    fits
}

/// Whether the set holds `byte`, and what follows the set. An unclosed one runs to the end.
fn search_set(mut set: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (from, to, rest) = match set {
            [] => return (found, set),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*from..=*to).contains(&byte);
        set = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_element_matches_as_in_redis() {
        let cases = [
            ("*", "", true),
            ("**", "", false),
            ("", "a", false),
            ("h?llo", "hello", true),
            ("h?llo", "hllo", false),
            ("h*llo**", "hllo", true),
            ("Hello", "hello", false),
            ("h[ae]llo", "hallo", true),
            ("h[^ae]llo", "hallo", false),
            ("[z-a]", "m", true),
            ("[a-]", "^", true),
            ("[]a", "a", false),
            ("[^]", "a", true),
            ("[ab", "b", true),
            ("[\\]]", "]", true),
            ("\\*", "a", false),
            ("\\*", "*", true),
            ("a\\", "a\\", true),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn retrying_only_the_latest_star_finds_every_match() {
        fn exhaustive(pattern: &[u8], text: &[u8]) -> bool {
            match (pattern, text) {
                ([b'*', rest @ ..], _) => (0..=text.len()).any(|at| exhaustive(rest, &text[at..])),
                ([p, pattern @ ..], [t, text @ ..]) => {
                    (p == t || *p == b'?') && exhaustive(pattern, text)
                }
                _ => pattern.is_empty() && text.is_empty(),
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |alphabet: &[u8]| -> Vec<u8> {
            (0..rng.usize(1..8)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
        };
        for _ in 0..20_000 {
            let (pattern, text) = (word(b"ab*?"), word(b"ab"));
            let expected = exhaustive(&pattern, &text);
            assert_eq!(matches(&pattern, &text), expected, "{pattern:?} {text:?}");
        }
    }

    #[test]
    fn many_stars_take_neither_exponential_time_nor_stack() {
        let pattern = [b"a*".repeat(50_000), b"b".to_vec()].concat();
        assert!(!matches(&pattern, &[b'a'; 100_000]));
    }
}
