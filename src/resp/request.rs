//! Cuts requests out of the bytes received, without copying them.
//!
//! Nothing is allocated for a size that a request only announces: arguments are recorded as
//! their bytes arrive. The bytes of a parsed request are valid RESP and may be logged as they are.

use super::number::parse_i64;
use super::{encode, words};

/// The longest inline command, and the longest line that may announce a size.
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bulk_bytes: usize,
    /// Until it has authenticated, a client may send only small requests.
    pub authenticated: bool,
}

impl Limits {
    pub const NONE: Self = Self { max_bulk_bytes: usize::MAX, authenticated: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    Count,
    #[error("invalid bulk length")]
    Length,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("too big mbulk count string")]
    CountLine,
    #[error("too big bulk count string")]
    LengthLine,
    #[error("too big inline request")]
    InlineLine,
    #[error("unbalanced quotes in request")]
    Quotes,
    #[error("invalid CRLF in request")]
    Terminator,
    #[error("expected '{}', got '{}'", char::from(*.0), char::from(*.1))]
    Expected(u8, u8),
}

/// One request: its arguments, the command's name first, and the bytes they came in.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub args: &'a [&'a [u8]],
    pub bytes: &'a [u8],
}

/// Whole requests from the front of some input.
pub struct Batch<'a> {
    input: &'a [u8],
    args: Vec<&'a [u8]>,
    /// Where each request ends, in `args` and in `input`.
    ends: Vec<(usize, usize)>,
}

impl<'a> Batch<'a> {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes that the batch's requests take up.
    pub fn byte_len(&self) -> usize {
        self.ends.last().map_or(0, |end| end.1)
    }

    /// The request at `index`, and the byte at which it starts.
    #[inline]
    pub fn get(&self, index: usize) -> (usize, Request<'_>) {
        let (arg, byte) = index.checked_sub(1).map_or((0, 0), |before| self.ends[before]);
        let end = self.ends[index];
        (byte, Request { args: &self.args[arg..end.0], bytes: &self.input[byte..end.1] })
    }

    /// A request may have no arguments at all (`*0`); Redis ignores those.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Request<'_>> {
        self.ends.iter().scan((0, 0), |start, &end| {
            let (arg, byte) = std::mem::replace(start, end);
            Some(Request { args: &self.args[arg..end.0], bytes: &self.input[byte..end.1] })
        })
    }
}

/// Remembers how much of an unfinished request was checked, so that one which arrives in many
/// pieces is not read again from its start for each of them.
#[derive(Default)]
pub struct Parser {
    unfinished: Option<Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    checked_bytes: usize,
    missing_args: usize,
}

impl Parser {
    /// Parses up to `max_requests` requests, stopping at one that is unfinished or not an array.
    ///
    /// An error is reported only once the requests before it have been returned, since running
    /// them may change `limits`. After an empty batch, call again with the same input extended.
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        max_requests: usize,
    ) -> Result<Batch<'a>, ProtocolError> {
        let mut batch = Batch { input, args: Vec::new(), ends: Vec::new() };
        if let Some(mut progress) = self.unfinished.take() {
            read_args(input, &mut progress, limits, |_| ())?;
            if progress.missing_args > 0 {
                self.unfinished = Some(progress);
                return Ok(batch);
            }
        }
        let expected = (input.len() / 16).min(max_requests);
        batch.ends.reserve(expected);
        batch.args.reserve(expected * 3);
        while batch.len() < max_requests && input.get(batch.byte_len()) == Some(&b'*') {
            match read_request(input, batch.byte_len(), limits, &mut batch.args) {
                Ok(Some(Progress { checked_bytes, missing_args: 0 })) => {
                    batch.ends.push((batch.args.len(), checked_bytes));
                }
                _ if !batch.is_empty() => break,
                unfinished => {
                    self.unfinished = unfinished?;
                    break;
                }
            }
        }
        Ok(batch)
    }
}

/// `None` while even the count of arguments is incomplete.
#[inline]
fn read_request<'a>(
    input: &'a [u8],
    start: usize,
    limits: Limits,
    args: &mut Vec<&'a [u8]>,
) -> Result<Option<Progress>, ProtocolError> {
    use ProtocolError::{Count, CountLine, UnauthenticatedCount};
    let Some((count, checked_bytes)) = read_size(input, start, b'*', Count, CountLine)? else {
        return Ok(None);
    };
    if count > i64::from(i32::MAX) {
        return Err(Count);
    }
    if count > 10 && !limits.authenticated {
        return Err(UnauthenticatedCount);
    }
    let mut progress = Progress { checked_bytes, missing_args: count.max(0) as usize };
    read_args(input, &mut progress, limits, |arg| args.push(arg))?;
    Ok(Some(progress))
}

#[inline]
fn read_args<'a>(
    input: &'a [u8],
    progress: &mut Progress,
    limits: Limits,
    mut found: impl FnMut(&'a [u8]),
) -> Result<(), ProtocolError> {
    use ProtocolError::{Length, LengthLine, Terminator, UnauthenticatedLength};
    while progress.missing_args > 0 {
        let size = read_size(input, progress.checked_bytes, b'$', Length, LengthLine)?;
        let Some((len, start)) = size else { break };
        // An entry records the lengths of its key and value in 32 bits.
        let len = u32::try_from(len).map_err(|_| Length)? as usize;
        if len > limits.max_bulk_bytes {
            return Err(Length);
        }
        if len > 16384 && !limits.authenticated {
            return Err(UnauthenticatedLength);
        }
        let Some(bulk) = input.get(start..start + len + 2) else { break };
        found(bulk.strip_suffix(b"\r\n").ok_or(Terminator)?);
        progress.checked_bytes = start + len + 2;
        progress.missing_args -= 1;
    }
    Ok(())
}

/// Reads a line such as `$12`, and returns the number and where the next line starts.
#[inline(always)]
fn read_size(
    input: &[u8],
    start: usize,
    marker: u8,
    invalid: ProtocolError,
    too_long: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match input[start..] {
        [first, ones @ b'0'..=b'9', b'\r', b'\n', ..] if first == marker => {
            Ok(Some((digit(ones), start + 4)))
        }
        [first, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] if first == marker => {
            Ok(Some((digit(tens) * 10 + digit(ones), start + 5)))
        }
        _ => read_long_size(input, start, marker, invalid, too_long),
    }
}

fn read_long_size(
    input: &[u8],
    start: usize,
    marker: u8,
    invalid: ProtocolError,
    too_long: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let line = &input[start..];
    let Some(end) = memchr::memchr(b'\r', line) else {
        return if line.len() > MAX_LINE_BYTES { Err(too_long) } else { Ok(None) };
    };
    let Some(&terminator) = line.get(end + 1) else { return Ok(None) };
    if line[0] != marker {
        return Err(ProtocolError::Expected(marker, line[0]));
    }
    let size = parse_i64(&line[1..end]).ok_or(invalid)?;
    if terminator != b'\n' {
        return Err(ProtocolError::Terminator);
    }
    Ok(Some((size, start + end + 2)))
}

/// Rewrites the inline commands at the front of `input` as arrays, and returns the bytes they took.
pub fn translate_inline(input: &[u8], out: &mut Vec<u8>) -> Result<usize, ProtocolError> {
    let mut rest = input;
    while rest.first().is_some_and(|&first| first != b'*') {
        let line = match memchr::memchr(b'\n', rest) {
            Some(end) => words::split(&rest[..end]).map(|args| (args, end)).ok(),
            None if rest.len() > MAX_LINE_BYTES && rest.len() == input.len() => {
                return Err(ProtocolError::InlineLine);
            }
            None => break,
        };
        match line {
            Some((args, end)) => {
                encode::command(out, &args);
                rest = &rest[end + 1..];
            }
            None if rest.len() == input.len() => return Err(ProtocolError::Quotes),
            None => break,
        }
    }
    Ok(input.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_read_the_same_however_they_are_split() {
        let commands =
            [vec![b"GET".to_vec(), vec![]], vec![], vec![b"SET".to_vec(), vec![b'\r'; 123]]];
        let mut input = Vec::new();
        commands.iter().for_each(|args| encode::command(&mut input, args));
        for step in 1..input.len() {
            let (mut parser, mut start, mut found) = (Parser::default(), 0, Vec::new());
            for end in (step..input.len()).step_by(step).chain([input.len()]) {
                let batch = parser.parse(&input[start..end], Limits::NONE, 10).unwrap();
                let owned = |args: &[&[u8]]| args.iter().map(|arg| arg.to_vec()).collect();
                found.extend::<Vec<Vec<_>>>(batch.iter().map(|one| owned(one.args)).collect());
                start += batch.byte_len();
            }
            assert_eq!(found, commands, "pieces of {step}");
        }
    }

    #[test]
    fn an_error_waits_for_the_requests_before_it() {
        let input = b"*1\r\n$4\r\nPING\r\n*1\r\n$-1\r\n";
        let mut parser = Parser::default();
        let used = parser.parse(input, Limits::NONE, 10).unwrap().byte_len();
        assert_eq!(used, 14);
        let error = parser.parse(&input[used..], Limits::NONE, 10).err();
        assert_eq!(error, Some(ProtocolError::Length));
    }
}
