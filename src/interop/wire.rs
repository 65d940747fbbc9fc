//! The numbers, lengths and strings that RDB files and DUMP payloads are made of.

use std::ops::Deref;

use crate::config::Family;
use crate::value::Malformed;
use crate::value::hash::MAX_DEADLINE_MS;
use crate::value::set::Member;

pub const NEWEST_REDIS_VERSION: u16 = 14;
pub const VALKEY_VERSION: u16 = 80;

/// No argument of a request is longer, so neither is a key or an element.
const MAX_STRING_BYTES: u64 = u32::MAX as u64;

pub const TRUNCATED: Malformed = Malformed("the data ends early");

/// The byte that begins a record which is not a key.
pub mod opcode {
    /// Key metadata to Redis, a slot import to Valkey.
    pub const DISPUTED: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const RESIZE_DB: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT_DB: u8 = 254;
    pub const END: u8 = 255;
}

/// How a value is laid out after its type byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    String,
    List,
    Set,
    Hash(Deadlines),
    SortedSet {
        has_binary_scores: bool,
    },
    /// One string that holds all the elements.
    Compact(Container, Content),
    Quicklist(Container),
    /// Holds the type byte, since each later one adds to the layout of the one before.
    Stream(u8),
    Module,
    Array,
}

/// How a hash's fields carry their deadlines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadlines {
    None,
    /// A length before each field.
    Absolute,
    /// A length before each field, counted from a time before the first.
    Relative,
    /// Eight bytes after each value.
    Trailing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Zipmap,
    Ziplist,
    Intset,
    Listpack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    List,
    Set,
    SortedSet,
    Hash,
    /// With `has_hint`, eight bytes that nothing needs come before the string.
    TimedHash {
        has_hint: bool,
    },
}

/// The type bytes that are written as well as read.
pub mod type_byte {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const STREAM: u8 = 15;
    pub const STREAM_WITH_COUNTERS: u8 = 19;
    pub const STREAM_WITH_ACTIVE_TIMES: u8 = 21;
    pub const VALKEY_TIMED_HASH: u8 = 22;
    pub const REDIS_TIMED_HASH: u8 = 24;
    pub const STREAM_WITH_IDEMPOTENCY: u8 = 26;
    pub const STREAM_WITH_RELEASES: u8 = 27;
}

/// The flags of an entry in a stream's listpack.
pub const ENTRY_DELETED: i64 = 1;
pub const ENTRY_SHARES_NAMES: i64 = 2;

impl Form {
    #[inline]
    pub fn of(byte: u8, family: Family) -> Option<Self> {
        use Container::{Intset, Listpack, Ziplist, Zipmap};
        use type_byte::*;
        Some(match byte {
            STRING => Self::String,
            LIST => Self::List,
            SET => Self::Set,
            3 | SORTED_SET => Self::SortedSet { has_binary_scores: byte == SORTED_SET },
            HASH => Self::Hash(Deadlines::None),
            7 => Self::Module,
            9 => Self::Compact(Zipmap, Content::Hash),
            10 => Self::Compact(Ziplist, Content::List),
            11 => Self::Compact(Intset, Content::Set),
            12 => Self::Compact(Ziplist, Content::SortedSet),
            13 => Self::Compact(Ziplist, Content::Hash),
            14 => Self::Quicklist(Ziplist),
            16 => Self::Compact(Listpack, Content::Hash),
            17 => Self::Compact(Listpack, Content::SortedSet),
            18 => Self::Quicklist(Listpack),
            20 => Self::Compact(Listpack, Content::Set),
            STREAM | STREAM_WITH_COUNTERS | STREAM_WITH_ACTIVE_TIMES => Self::Stream(byte),
            VALKEY_TIMED_HASH if family == Family::Valkey => Self::Hash(Deadlines::Trailing),
            _ if family == Family::Valkey => return None,
            22 => Self::Hash(Deadlines::Absolute),
            23 | 25 => Self::Compact(Listpack, Content::TimedHash { has_hint: byte == 25 }),
            REDIS_TIMED_HASH => Self::Hash(Deadlines::Relative),
            STREAM_WITH_IDEMPOTENCY | STREAM_WITH_RELEASES => Self::Stream(byte),
            28 => Self::Array,
            _ => return None,
        })
    }
}

/// What comes before the bytes of a string.
pub enum StringHead {
    Plain { len: usize },
    Integer(i64),
    Compressed { stored_len: usize, len: usize },
}

/// Bytes that are read from front to back: a slice, or a file as it arrives.
pub trait Input {
    fn next_bytes(&mut self, len: usize) -> Result<&[u8], Malformed>;

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.next_bytes(N)?.try_into().map_err(|_| TRUNCATED)
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    fn signed(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    fn length(&mut self) -> Result<u64, Malformed> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<u64, Malformed> {
        match first {
            ..0x40 => Ok(first.into()),
            0x40..0x80 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            0x80 => Ok(u32::from_be_bytes(self.array()?).into()),
            0x81 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Malformed("a length has an unknown encoding")),
        }
    }

    #[inline(always)]
    fn string_head(&mut self) -> Result<StringHead, Malformed> {
        let size = |len: u64| match len {
            ..=MAX_STRING_BYTES => Ok(len as usize),
            _ => Err(Malformed("a string is longer than 4 GB")),
        };
        Ok(match self.byte()? {
            0xc0 => StringHead::Integer(i8::from_le_bytes(self.array()?).into()),
            0xc1 => StringHead::Integer(i16::from_le_bytes(self.array()?).into()),
            0xc2 => StringHead::Integer(i32::from_le_bytes(self.array()?).into()),
            0xc3 => StringHead::Compressed {
                stored_len: size(self.length()?)?,
                len: size(self.length()?)?,
            },
            first => StringHead::Plain { len: size(self.length_from(first)?)? },
        })
    }

    #[inline(always)]
    fn skip_string(&mut self) -> Result<(), Malformed> {
        match self.string_head()? {
            StringHead::Integer(_) => Ok(()),
            StringHead::Plain { len } | StringHead::Compressed { stored_len: len, .. } => {
                self.next_bytes(len).map(drop)
            }
        }
    }
}

impl Input for &[u8] {
    #[inline]
    fn next_bytes(&mut self, len: usize) -> Result<&[u8], Malformed> {
        take(self, len)
    }
}

#[inline]
pub fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Malformed> {
    input.split_off(..len).ok_or(TRUNCATED)
}

/// A string that takes memory of its own only if it was compressed.
pub enum Text<'a> {
    Stored(Member<'a>),
    Expanded(Vec<u8>),
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Stored(member) => member,
            Self::Expanded(bytes) => bytes,
        }
    }
}

#[inline]
pub fn text<'a>(input: &mut &'a [u8]) -> Result<Text<'a>, Malformed> {
    Ok(match input.string_head()? {
        StringHead::Plain { len } => Text::Stored(Member::Text(take(input, len)?)),
        StringHead::Integer(number) => Text::Stored(number.into()),
        StringHead::Compressed { stored_len, len } => {
            let mut bytes = Vec::new();
            super::lzf::expand(take(input, stored_len)?, len, &mut bytes)?;
            bytes.truncate(len);
            Text::Expanded(bytes)
        }
    })
}

/// Like [`text`], but uses `scratch` for a string that is not stored as it is.
#[inline(always)]
pub fn text_in<'a: 'b, 'b>(
    input: &mut &'a [u8],
    scratch: &'b mut Vec<u8>,
) -> Result<&'b [u8], Malformed> {
    match input.string_head()? {
        StringHead::Plain { len } => take(input, len),
        StringHead::Integer(number) => {
            scratch.clear();
            scratch.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            Ok(scratch)
        }
        StringHead::Compressed { stored_len, len } => {
            super::lzf::expand(take(input, stored_len)?, len, scratch)
        }
    }
}

/// Whether a listpack element of this size ends in one byte more before Redis 8.8 and Valkey 9.1.
pub fn is_disputed_size(element_bytes: usize) -> bool {
    [14, 21, 28].iter().any(|bits| element_bytes == (1 << bits) - 1)
}

/// The nearest deadline of a hash field that every server takes. To Redis, 0 is no deadline.
#[inline]
pub fn field_deadline(deadline_ms: u64) -> u64 {
    deadline_ms.clamp(1, MAX_DEADLINE_MS)
}
