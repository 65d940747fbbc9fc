//! A reply as it was on the wire: two replies are equal only if their bytes were.

use std::fmt;
use std::io::{self, BufRead, Read};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Status(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    NullBulk,
    NullArray,
    Array(Vec<Reply>),
    Null,
    Boolean(bool),
    /// Kept as text, since how a number prints is part of the reply.
    Double(String),
    BigNumber(String),
    Verbatim(Vec<u8>),
    Set(Vec<Reply>),
    /// Keys and values alternate, as they do in RESP2's form of a map.
    Map(Vec<Reply>),
    Push(Vec<Reply>),
}

impl Reply {
    pub fn ok() -> Self {
        Self::Status("OK".into())
    }

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    pub fn bulks(items: &[&str]) -> Self {
        Self::Array(items.iter().map(Self::bulk).collect())
    }

    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        let Some([kind, rest @ ..]) = line.strip_suffix(b"\r\n") else {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, quote(&line)));
        };
        let malformed = || io::Error::new(io::ErrorKind::InvalidData, quote(&line));
        let text = String::from_utf8_lossy(rest).into_owned();
        let length = || text.parse::<usize>().map_err(|_| malformed());
        Ok(match (kind, rest) {
            (b'+', _) => Self::Status(text),
            (b'-', _) => Self::Error(text),
            (b':', _) => Self::Integer(text.parse().map_err(|_| malformed())?),
            (b'$', b"-1") => Self::NullBulk,
            (b'*', b"-1") => Self::NullArray,
            (b'_', b"") => Self::Null,
            (b'#', b"t" | b"f") => Self::Boolean(rest == b"t"),
            (b',', _) => Self::Double(text),
            (b'(', _) => Self::BigNumber(text),
            (b'$', _) => Self::Bulk(read_blob(input, length()?)?),
            (b'=', _) => Self::Verbatim(read_blob(input, length()?)?),
            (b'*', _) => Self::Array(read_items(input, length()?)?),
            (b'~', _) => Self::Set(read_items(input, length()?)?),
            (b'>', _) => Self::Push(read_items(input, length()?)?),
            (b'%', _) => Self::Map(read_items(input, 2 * length()?)?),
            _ => return Err(malformed()),
        })
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::NullBulk | Self::NullArray)
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    /// The bytes of any kind of string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bulk(bytes) | Self::Verbatim(bytes) => Some(bytes),
            Self::Status(text) | Self::Double(text) | Self::BigNumber(text) => {
                Some(text.as_bytes())
            }
            _ => None,
        }
    }

    /// The items of any kind of aggregate.
    pub fn as_items(&self) -> Option<&[Self]> {
        match self {
            Self::Array(all) | Self::Set(all) | Self::Map(all) | Self::Push(all) => Some(all),
            _ => None,
        }
    }

    pub fn as_items_mut(&mut self) -> Option<&mut Vec<Self>> {
        match self {
            Self::Array(all) | Self::Set(all) | Self::Map(all) | Self::Push(all) => Some(all),
            _ => None,
        }
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        let Some(bytes) = self.as_bytes() else { panic!("expected a string, got {self:?}") };
        bytes
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        let Some(items) = self.as_items() else { panic!("expected an aggregate, got {self:?}") };
        items
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        let Self::Integer(value) = self else { panic!("expected an integer, got {self:?}") };
        *value
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        let Self::Error(text) = self else { panic!("expected an error, got {self:?}") };
        text
    }

    /// The value under `label` in a map, or in RESP2's form of one.
    #[track_caller]
    pub fn field(&self, label: &str) -> &Self {
        let found =
            self.items().chunks(2).find(|pair| pair[0].as_bytes() == Some(label.as_bytes()));
        let Some([_, value]) = found else { panic!("no {label} in {self:?}") };
        value
    }

    /// Sorts an aggregate's items, keeping each run of `width` together.
    pub fn sort(&mut self, width: usize) {
        if let Some(items) = self.as_items_mut() {
            let mut runs: Vec<_> = items.chunks(width).collect();
            runs.sort_unstable();
            *items = runs.concat();
        }
    }

    /// Blanks the value that follows each of `labels`, at any depth.
    pub fn mask(&mut self, labels: &[&str]) {
        let mut follows_label = false;
        for item in self.as_items_mut().into_iter().flatten() {
            if follows_label {
                *item = Self::Null;
            }
            item.mask(labels);
            follows_label = labels.iter().any(|label| item.as_bytes() == Some(label.as_bytes()));
        }
    }

    /// Describes the first place where two replies differ. Scalars that are not equal still pass if
    /// `alike` says so.
    pub fn difference(&self, other: &Self, alike: &dyn Fn(&Self, &Self) -> bool) -> Option<String> {
        let same_kind = std::mem::discriminant(self) == std::mem::discriminant(other);
        let (true, Some(ours), Some(theirs)) = (same_kind, self.as_items(), other.as_items())
        else {
            let same = self == other || same_kind && alike(self, other);
            return (!same).then(|| format!("{self:?} is not {other:?}"));
        };
        let inner = ours.iter().zip(theirs).enumerate().find_map(|(index, (ours, theirs))| {
            Some(format!("[{index}] {}", ours.difference(theirs, alike)?))
        });
        if ours.len() == theirs.len() {
            return inner;
        }
        Some(format!("{} items, not {}; {}", ours.len(), theirs.len(), inner.unwrap_or_default()))
    }
}

fn read_blob(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length + 2];
    input.read_exact(&mut bytes)?;
    if bytes.split_off(length) != b"\r\n" {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "a string overruns its length"));
    }
    Ok(bytes)
}

fn read_items(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Reply>> {
    (0..count).map(|_| Reply::read(input)).collect()
}

/// One argument as `redis-cli` reads it.
pub fn quote(bytes: &[u8]) -> String {
    let plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
    if !bytes.is_empty() && bytes.iter().all(plain) {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    format!("\"{}\"", bytes.escape_ascii())
}

/// Shows RESP's type markers, and cuts long strings and aggregates short.
impl fmt::Debug for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_BYTES: usize = 120;
        const SHOWN_ITEMS: usize = 40;
        let (marker, items) = match self {
            Self::Status(text) => return write!(out, "+{text}"),
            Self::Error(text) => return write!(out, "-{text}"),
            Self::Integer(value) => return write!(out, ":{value}"),
            Self::NullBulk => return write!(out, "$-1"),
            Self::NullArray => return write!(out, "*-1"),
            Self::Null => return write!(out, "_"),
            Self::Boolean(value) => return write!(out, "#{value}"),
            Self::Double(text) => return write!(out, ",{text}"),
            Self::BigNumber(text) => return write!(out, "({text}"),
            Self::Bulk(bytes) | Self::Verbatim(bytes) => {
                let marker = if matches!(self, Self::Bulk(_)) { '$' } else { '=' };
                let shown = bytes[..bytes.len().min(SHOWN_BYTES)].escape_ascii();
                return write!(out, "{marker}{}\"{shown}\"", bytes.len());
            }
            Self::Array(items) => ('*', items),
            Self::Set(items) => ('~', items),
            Self::Map(items) => ('%', items),
            Self::Push(items) => ('>', items),
        };
        write!(out, "{marker}{}{:?}", items.len(), &items[..items.len().min(SHOWN_ITEMS)])
    }
}
