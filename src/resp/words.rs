//! Splits a line into words by the quoting rules of inline commands and config files.

/// A quote is left open, or something other than a space follows the closing one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Double quotes take C's escapes (`\n`, `\x41`); single quotes take only `\'`.
pub fn split(mut line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
        line = &line[start..];
        words.push(take_word(&mut line)?);
    }
    Ok(words)
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn take_word(line: &mut &[u8]) -> Result<Vec<u8>, UnbalancedQuotes> {
    let mut word = Vec::new();
    loop {
        match line.split_off_first() {
            None | Some(b' ' | b'\t' | b'\r' | b'\n') => return Ok(word),
            Some(&quote @ (b'"' | b'\'')) => return take_quoted(line, quote, word),
            Some(&byte) => word.push(byte),
        }
    }
}

/// Adds what precedes the closing `quote` to `word`, which ends there.
fn take_quoted(
    line: &mut &[u8],
    quote: u8,
    mut word: Vec<u8>,
) -> Result<Vec<u8>, UnbalancedQuotes> {
    loop {
        let byte = *line.split_off_first().ok_or(UnbalancedQuotes)?;
        if byte == quote {
            let ends_here = line.first().is_none_or(|&next| is_space(next));
            return if ends_here { Ok(word) } else { Err(UnbalancedQuotes) };
        }
        let is_escape = byte == b'\\' && (quote == b'"' || line.first() == Some(&quote));
        word.push(if is_escape { take_escape(line).ok_or(UnbalancedQuotes)? } else { byte });
    }
}

/// Reads what follows a backslash.
fn take_escape(line: &mut &[u8]) -> Option<u8> {
    let mut decoded = [0];
    if let [b'x', high, low, rest @ ..] = *line
        && hex::decode_to_slice([*high, *low], &mut decoded).is_ok()
    {
        *line = rest;
        return Some(decoded[0]);
    }
    Some(match *line.split_off_first()? {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes_read_as_in_redis() {
        let cases: [(&str, &[&[u8]]); 7] = [
            (" \t\r\n", &[]),
            ("  set\tk  v\r", &[b"set", b"k", b"v"]),
            (r#""" '' "a b""#, &[b"", b"", b"a b"]),
            (r#""\xfF\x4g\n\a\"\\\q""#, &[b"\xffx4g\n\x07\"\\q"]),
            (r#"'it\'s \n "x"'"#, &[br#"it's \n "x""#]),
            (r#"key"s name" next"#, &[b"keys name", b"next"]),
            (r"a\n", &[br"a\n"]),
        ];
        for (line, words) in cases {
            assert_eq!(split(line.as_bytes()).unwrap(), words, "{line}");
        }
    }

    #[test]
    fn an_open_or_crowded_quote_is_refused() {
        for line in [r#""a"#, "'a", r#""a"b"#, "'a''b'", r#""a\"#, r#""a\""#, "it's"] {
            assert_eq!(split(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
        }
    }
}
