//! Counts RESP2 replies in a stream of any size, without keeping them.

/// Which failures count as replies like any other.
#[derive(Clone, Copy, PartialEq)]
pub enum Tolerated {
    Nothing,
    Nulls,
    OutOfMemory,
}

#[derive(Default)]
pub struct Counter {
    /// The start of a line whose end has yet to arrive.
    line: Vec<u8>,
    /// What is left of a string, with its line break.
    string_bytes: usize,
    /// The values that the reply in progress still needs, at any depth.
    open_values: usize,
}

impl Counter {
    /// How many replies these bytes complete. Panics at an error or a null that is not tolerated.
    pub fn count(&mut self, mut bytes: &[u8], tolerated: Tolerated) -> usize {
        let mut replies = 0;
        while !bytes.is_empty() {
            if self.string_bytes == 0 {
                let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else {
                    self.line.extend(bytes);
                    break;
                };
                if self.line.is_empty() {
                    self.open(&bytes[..end], tolerated);
                } else {
                    let line = [&std::mem::take(&mut self.line), &bytes[..end]].concat();
                    self.open(&line, tolerated);
                }
                bytes = &bytes[end + 1..];
            }
            let skipped = self.string_bytes.min(bytes.len());
            (bytes, self.string_bytes) = (&bytes[skipped..], self.string_bytes - skipped);
            replies += usize::from(self.string_bytes == 0 && self.open_values == 0);
        }
        replies
    }

    /// Takes in the line that starts a value.
    #[inline]
    fn open(&mut self, line: &[u8], tolerated: Tolerated) {
        let is_nested = self.open_values > 0;
        self.open_values -= usize::from(is_nested);
        let number = |digits: &[u8]| digits.iter().fold(0, |n, d| n * 10 + usize::from(d - b'0'));
        match line {
            [b'+' | b':', ..] => {}
            [b'$' | b'*', b'-', ..] if is_nested || tolerated == Tolerated::Nulls => {}
            [b'$', digits @ .., b'\r'] if digits[0] != b'-' => {
                self.string_bytes = number(digits) + 2
            }
            [b'*', digits @ .., b'\r'] if digits[0] != b'-' => self.open_values += number(digits),
            _ if tolerated == Tolerated::OutOfMemory && line.starts_with(b"-OOM ") => {}
            _ => panic!("the server replied {}", line.escape_ascii()),
        }
    }
}
