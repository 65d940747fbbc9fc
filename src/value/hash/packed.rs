//! The packed form of a hash: a header byte, then its entries.
//!
//! Entries with a deadline come first, the earliest leading, so the expired ones are a prefix.
//! The others follow in the order they were added. That is the order in which Redis lists them.

use std::ops::Range;

use super::Entry;
use crate::value::names::{self, Shape, is_same};
use crate::value::{Malformed, varint};

/// A length this large or larger continues in a varint.
const LONG: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header(pub u8);

impl Header {
    /// The hash has outgrown Redis's listpack.
    pub const HASHTABLE: u8 = 1;
    /// A command has asked about changing a deadline, and each entry has room for one.
    pub const TIMED: u8 = 2;

    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.first().copied().unwrap_or(0))
    }

    #[inline]
    pub fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    pub fn checked(self) -> Result<Self, Malformed> {
        if self.has(!(Self::HASHTABLE | Self::TIMED)) {
            return Err(Malformed("a hash has an unknown encoding"));
        }
        Ok(self)
    }
}

/// The entries that are yet to be visited.
#[derive(Clone, Copy, Default)]
pub struct Entries<'a> {
    is_timed: bool,
    rest: &'a [u8],
}

impl<'a> Entries<'a> {
    #[inline]
    pub fn new(header: Header, rest: &'a [u8]) -> Self {
        Self { is_timed: header.has(Header::TIMED), rest }
    }

    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        Self::new(Header::of(bytes), bytes.get(1..).unwrap_or_default())
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.rest.is_empty()
    }

    /// The entries whose deadline is not before `now_ms`.
    #[inline]
    pub fn live_at(mut self, now_ms: u64) -> Self {
        let mut ahead = self;
        while self.is_timed && ahead.next().is_some_and(|entry| entry.is_expired(now_ms)) {
            self = ahead;
        }
        self
    }

    #[inline]
    pub fn get(self, field: &[u8]) -> Option<Entry<'a>> {
        self.seek(|_, it| is_same(it, field)).0.next()
    }

    #[inline]
    pub fn len(self) -> usize {
        self.seek(|_, _| false).1
    }

    /// The entries from the first whose index and field `is_wanted`, and how many came before it.
    #[inline]
    fn seek(mut self, is_wanted: impl Fn(usize, &[u8]) -> bool) -> (Self, usize) {
        let mut count = 0;
        loop {
            if !self.is_timed {
                match names::seek(self.rest, &mut count, short_shape, &is_wanted) {
                    Ok(rest) => return (Self { rest, ..self }, count),
                    Err(rest) => self.rest = rest,
                }
            }
            let mut after = self;
            match after.next() {
                Some(entry) if !is_wanted(count, entry.field) => (self, count) = (after, count + 1),
                _ => return (self, count),
            }
        }
    }

    /// Visits entries that come from a file.
    pub fn for_each_checked(mut self, mut visit: impl FnMut(Entry<'a>)) -> Result<(), Malformed> {
        while !self.is_empty() {
            visit(self.next().ok_or(Malformed("a hash ends within a field"))?);
        }
        Ok(())
    }

    #[inline]
    fn take_length(&mut self, nibble: u8) -> Option<usize> {
        match usize::from(nibble) {
            LONG => usize::try_from(varint::take(&mut self.rest)?).ok()?.checked_add(LONG),
            length => Some(length),
        }
    }
}

/// The shape of an entry without a deadline, if two bytes hold both its lengths.
#[inline(always)]
fn short_shape([lengths, excess]: [u8; 2]) -> Option<Shape> {
    let (field_len, value_len) = (usize::from(lengths >> 4), usize::from(lengths & 0xf));
    let (head_bytes, name_bytes, value_bytes) = match (field_len, value_len, usize::from(excess)) {
        (..LONG, ..LONG, _) => (1, field_len, value_len),
        (..LONG, LONG, excess @ ..0x80) => (2, field_len, LONG + excess),
        (LONG, ..LONG, excess @ ..0x80) => (2, LONG + excess, value_len),
        _ => return None,
    };
    Some(Shape { head_bytes, name_bytes, record_bytes: head_bytes + name_bytes + value_bytes })
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        let deadline_ms =
            if self.is_timed { varint::take(&mut self.rest)?.checked_sub(1) } else { None };
        let lengths = *self.rest.split_off_first()?;
        let field_len = self.take_length(lengths >> 4)?;
        let value_len = self.take_length(lengths & 0xf)?;
        let field = self.rest.split_off(..field_len)?;
        let value = self.rest.split_off(..value_len)?;
        Some(Entry { field, value, deadline_ms })
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<Entry<'a>> {
        *self = self.seek(|at, _| at == index).0;
        self.next()
    }
}

pub fn check(bytes: &[u8]) -> Result<(), Malformed> {
    let header = Header::of(bytes).checked()?;
    let entries = Entries::of(bytes);
    entries.for_each_checked(|_| ())?;
    if header.has(Header::TIMED)
        && !entries.is_sorted_by_key(|entry| entry.deadline_ms.unwrap_or(u64::MAX))
    {
        return Err(Malformed("the deadlines of a hash are out of order"));
    }
    Ok(())
}

/// A field's offsets and its entry, or else the number of fields.
#[inline]
pub fn locate<'a>(bytes: &'a [u8], field: &[u8]) -> Result<(Range<usize>, Entry<'a>), usize> {
    let (mut entries, count) = Entries::of(bytes).seek(|_, it| is_same(it, field));
    let start = bytes.len() - entries.rest.len();
    let entry = entries.next().ok_or(count)?;
    Ok((start..bytes.len() - entries.rest.len(), entry))
}

#[inline(always)]
pub fn put(out: &mut Vec<u8>, header: Header, entry: Entry<'_>) {
    if header.has(Header::TIMED) {
        varint::put(out, entry.deadline_ms.map_or(0, |deadline_ms| deadline_ms.saturating_add(1)));
    }
    let lengths = [entry.field.len(), entry.value.len()];
    out.push((lengths[0].min(LONG) << 4 | lengths[1].min(LONG)) as u8);
    for length in lengths {
        if let Some(excess) = length.checked_sub(LONG) {
            varint::put(out, excess as u64);
        }
    }
    out.extend_from_slice(entry.field);
    out.extend_from_slice(entry.value);
}

/// Adds an entry where its deadline puts it. Its field must be new.
#[inline]
pub fn add(bytes: &mut Vec<u8>, entry: Entry<'_>) {
    if bytes.is_empty() {
        bytes.push(Header::default().0);
    }
    let later = entry.deadline_ms.map_or(0, |at_ms| Entries::of(bytes).live_at(at_ms).rest.len());
    let at = bytes.len() - later;
    replace(bytes, at..at, entry);
}

/// Puts an entry in the place of the bytes in `span`.
#[inline]
pub fn replace(bytes: &mut Vec<u8>, span: Range<usize>, entry: Entry<'_>) {
    let (header, end) = (Header::of(bytes), bytes.len());
    put(bytes, header, entry);
    if span.start < end {
        // The entry is moved out of the way of what follows the span, and then into place.
        let size = bytes.len() - end;
        bytes.extend_from_within(end..);
        bytes.copy_within(span.end..end, span.start + size);
        bytes.copy_within(end + size.., span.start);
        bytes.truncate(end + size - span.len());
    }
}
