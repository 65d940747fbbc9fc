//! Doubles as Redis reads and prints them.

/// Reads a score or a timeout. NaN is never a value.
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|value: &f64| !value.is_nan())
}

/// Holds the text of one double, so that printing allocates nothing.
#[derive(Default)]
pub struct FloatText(ryu::Buffer);

impl FloatText {
    pub fn format(&mut self, value: f64) -> &[u8] {
        let text = self.0.format(value);
        text.strip_suffix(".0").unwrap_or(text).as_bytes()
    }
}
