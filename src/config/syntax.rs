//! What a setting accepts. Refusals are in Redis's words, since CONFIG SET passes them on.

use crate::resp::number::parse_i64;

#[derive(Clone, Copy)]
pub enum Syntax {
    Flag,
    /// The least and the greatest value.
    Integer(i64, i64),
    /// At least this many bytes, with an optional unit.
    Size(i64),
    Choice(&'static [&'static str]),
    /// The one value that describes what the server does.
    Only(&'static str),
    Text,
    /// Any number of words, which the setting's field checks.
    Words,
}

const UNITS: [(&str, u64); 8] = [
    ("", 1),
    ("b", 1),
    ("k", 1_000),
    ("kb", 1 << 10),
    ("m", 1_000_000),
    ("mb", 1 << 20),
    ("g", 1_000_000_000),
    ("gb", 1 << 30),
];

impl Syntax {
    /// Checks `text`, and spells it as CONFIG GET does.
    pub fn normalize(self, text: &[u8]) -> Result<Vec<u8>, String> {
        let one_of = |names: &[&str]| {
            let name = names.iter().find(|name| name.as_bytes().eq_ignore_ascii_case(text));
            name.map(|name| name.as_bytes().to_vec())
        };
        match self {
            Self::Flag => one_of(&["yes", "no"]).ok_or("argument must be 'yes' or 'no'".into()),
            Self::Integer(min, max) => {
                let value = parse_i64(text).ok_or("argument couldn't be parsed into an integer")?;
                within(value.into(), min, max)
            }
            Self::Size(min) => {
                let bytes = parse_size(text).ok_or("argument must be a memory value")?;
                within(bytes.into(), min, i64::MAX)
            }
            Self::Choice(names) => one_of(names).ok_or_else(|| {
                format!("argument(s) must be one of the following: {}", names.join(", "))
            }),
            Self::Only(value) => one_of(&[value]).ok_or(format!("only '{value}' is supported")),
            Self::Text | Self::Words => Ok(text.to_vec()),
        }
    }
}

fn within(value: i128, min: i64, max: i64) -> Result<Vec<u8>, String> {
    if !(min.into()..=max.into()).contains(&value) {
        return Err(format!("argument must be between {min} and {max} inclusive"));
    }
    Ok(value.to_string().into_bytes())
}

/// Saturates, so that too large a size is refused for its range.
fn parse_size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|c| c.is_ascii_digit()).count());
    let (_, scale) = UNITS.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(unit))?;
    let count = digits
        .iter()
        .fold(0u64, |count, digit| count.saturating_mul(10).saturating_add((digit - b'0').into()));
    (!digits.is_empty()).then_some(count.saturating_mul(*scale))
}
