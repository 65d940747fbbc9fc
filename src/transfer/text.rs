//! Names, counts and times as people read them.

use std::fmt::{self, Write};

use indicatif::HumanCount;

/// Such as "1 key" or "1,200 keys".
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ries", HumanCount(count)),
        (_, None) => format!("{} {noun}s", HumanCount(count)),
    }
}

/// In RFC 3339, or as the number if no calendar reaches that far.
pub fn timestamp(unix_ms: u64) -> String {
    let time =
        i64::try_from(unix_ms).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    time.map_or_else(|| format!("{unix_ms} ms"), |time| format!("{time:.3}"))
}

/// Untrusted bytes as one line of text that cannot steer a terminal. A long name is cut short.
pub struct Shown<'a>(pub &'a [u8]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const MAX_BYTES: usize = 120;
        for chunk in self.0[..self.0.len().min(MAX_BYTES)].utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter {
                    '\'' => out.write_char(letter)?,
                    _ if letter.is_ascii() => write!(out, "{}", (letter as u8).escape_ascii())?,
                    _ => write!(out, "{}", letter.escape_debug())?,
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        if self.0.len() > MAX_BYTES { write!(out, "… ({} bytes)", self.0.len()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::Shown;

    #[test]
    fn a_shown_name_holds_no_control_or_direction_character() {
        let name = ["é'\x1b[2J\n\u{9b}\u{202e}\\".as_bytes(), b"\xff"].concat();
        assert_eq!(Shown(&name).to_string(), r"é'\x1b[2J\n\u{9b}\u{202e}\\\xff");
        assert!(Shown(&[b'a'; 999]).to_string().ends_with("a… (999 bytes)"));
    }
}
