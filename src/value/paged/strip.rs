//! Byte strings laid end to end, readable from either end: the inside of a deque's page.
//!
//! A record is its length as a varint, its bytes, and the same varint with its bytes reversed.

use std::ops::Range;

use super::deque::End;
use super::touch;
use crate::value::{Malformed, varint};

/// The room that a record of `len` bytes takes.
#[inline]
pub fn framed_size(len: usize) -> usize {
    len + 2 * varint::size(len as u64)
}

/// Frames `record` into `out`, which has exactly its framed size.
#[inline]
fn frame(out: &mut [u8], record: &[u8]) {
    let (mut low, mut high) = (0, out.len());
    varint::emit(record.len() as u64, |byte| {
        high -= 1;
        (out[low], out[high]) = (byte, byte);
        low += 1;
    });
    out[low..high].copy_from_slice(record);
}

/// Reads well-formed records.
#[derive(Clone, Default)]
pub struct Records<'a> {
    bytes: &'a [u8],
    len: usize,
}

impl<'a> Records<'a> {
    /// `bytes` must hold `len` records.
    pub fn trusted(bytes: &'a [u8], len: usize) -> Self {
        Self { bytes, len }
    }

    pub fn checked(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (mut rest, mut len) = (bytes, 0);
        while !rest.is_empty() {
            rest = after_checked_record(rest).ok_or(Malformed("an element's lengths disagree"))?;
            len += 1;
        }
        Ok(Self { bytes, len })
    }

    /// The records not yet read, framed.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The records in `range`, reached from the nearer end.
    pub fn slice(self, range: Range<usize>) -> Self {
        let bytes = &self.bytes[self.offset_of(range.start)..self.offset_of(range.end)];
        Self { bytes, len: range.len() }
    }

    #[inline]
    fn offset_of(&self, index: usize) -> usize {
        // Each step waits for the one before, so a long walk would meet each cache miss in turn.
        if index.min(self.len - index) > 4 {
            let share = self.bytes.len() * index / self.len;
            touch(if index <= self.len / 2 { &self.bytes[..share] } else { &self.bytes[share..] });
        }
        let mut rest = self.clone();
        if index <= self.len / 2 {
            rest.by_ref().take(index).for_each(drop);
            self.bytes.len() - rest.bytes.len()
        } else {
            rest.by_ref().rev().take(self.len - index).for_each(drop);
            rest.bytes.len()
        }
    }
}

fn after_checked_record(bytes: &[u8]) -> Option<&[u8]> {
    let mut rest = bytes;
    let width = varint::size(varint::take_bytes(&mut rest)?.len() as u64);
    rest.split_off(..width)?.iter().rev().eq(&bytes[..width]).then_some(rest)
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (len, width) = match *self.bytes.first()? {
            short @ ..0x80 => (short.into(), 1),
            _ => varint::take(&mut { self.bytes }).map(|len| (len as usize, varint::size(len)))?,
        };
        let record = &self.bytes[width..][..len];
        (self.bytes, self.len) = (&self.bytes[len + 2 * width..], self.len - 1);
        Some(record)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl DoubleEndedIterator for Records<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if let [rest @ .., len @ ..0x80] = self.bytes {
            let (rest, record) = rest.split_at(rest.len() - usize::from(*len));
            (self.bytes, self.len) = (&rest[..rest.len() - 1], self.len - 1);
            return Some(record);
        }
        let (mut len, mut width) = (0, 0);
        loop {
            let byte = *self.bytes.split_off_last()?;
            len |= usize::from(byte & 0x7f) << (7 * width);
            width += 1;
            if byte < 0x80 {
                break;
            }
        }
        let (rest, record) = self.bytes.split_at(self.bytes.len() - len);
        self.bytes = &rest[..rest.len() - width];
        self.len -= 1;
        Some(record)
    }
}

impl ExactSizeIterator for Records<'_> {}

/// Owns records, with spare room before and after them.
#[derive(Clone, Default)]
pub struct Strip {
    bytes: Vec<u8>,
    start: usize,
    len: usize,
}

impl From<Records<'_>> for Strip {
    fn from(records: Records<'_>) -> Self {
        Self::trusted(records.bytes.to_vec(), records.len)
    }
}

impl Strip {
    /// `bytes` must hold `len` records.
    pub fn trusted(bytes: Vec<u8>, len: usize) -> Self {
        Self { bytes, start: 0, len }
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.drain(..self.start);
        self.bytes
    }

    #[inline]
    pub fn records(&self) -> Records<'_> {
        Records { bytes: &self.bytes[self.start..], len: self.len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn used_bytes(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn room(&self, end: End) -> usize {
        match end {
            End::Front => self.start,
            End::Back => self.bytes.capacity() - self.bytes.len(),
        }
    }

    /// Moves the records to an allocation with this much room on each side.
    pub fn set_room(&mut self, front_bytes: usize, back_bytes: usize) {
        let mut bytes = Vec::with_capacity(front_bytes + self.used_bytes() + back_bytes);
        bytes.resize(front_bytes, 0);
        bytes.extend_from_slice(self.records().bytes);
        (self.bytes, self.start) = (bytes, front_bytes);
    }

    /// Whether the spare room is more than one part in `parts` of the memory held.
    pub fn wastes_one_part_in(&self, parts: usize) -> bool {
        (self.heap_bytes() - self.used_bytes()) * parts > self.heap_bytes()
    }

    /// Adds a record, moving no other if there is room at that end.
    #[inline]
    pub fn push(&mut self, end: End, record: &[u8]) {
        let size = framed_size(record.len());
        match end {
            End::Back => self.push_with(record.len(), |out| out.extend_from_slice(record)),
            End::Front if size > self.start => self.insert(0, record),
            End::Front => {
                self.start -= size;
                frame(&mut self.bytes[self.start..][..size], record);
                self.len += 1;
            }
        }
    }

    /// Adds the record of `len` bytes that `write` appends.
    #[inline]
    pub fn push_with(&mut self, len: usize, write: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.reserve(framed_size(len));
        varint::put(&mut self.bytes, len as u64);
        let end = self.bytes.len() + len;
        write(&mut self.bytes);
        debug_assert_eq!(self.bytes.len(), end);
        varint::put(&mut self.bytes, len as u64);
        if len >= 0x80 {
            self.bytes[end..].reverse();
        }
        self.len += 1;
    }

    pub fn insert(&mut self, index: usize, record: &[u8]) {
        let at = self.start + self.records().offset_of(index);
        self.splice(at..at, record);
        self.len += 1;
    }

    /// Replaces the record at `index` if `may_go` says so of it, and tells whether it did.
    pub fn replace_if(
        &mut self,
        index: usize,
        record: &[u8],
        may_go: impl FnOnce(&[u8]) -> bool,
    ) -> bool {
        let at = self.start + self.records().offset_of(index);
        let old = varint::take_bytes(&mut &self.bytes[at..]).filter(|old| may_go(old));
        old.map(|old| framed_size(old.len()))
            .map(|size| self.splice(at..at + size, record))
            .is_some()
    }

    /// Puts a record in the place of the bytes in `span`.
    fn splice(&mut self, span: Range<usize>, record: &[u8]) {
        let (size, end) = (framed_size(record.len()), self.bytes.len());
        if size != span.len() {
            let new_end = end + size - span.len();
            self.bytes.reserve_exact(new_end.saturating_sub(end));
            self.bytes.resize(new_end.max(end), 0);
            self.bytes.copy_within(span.end..end, span.start + size);
            self.bytes.truncate(new_end);
        }
        frame(&mut self.bytes[span.start..][..size], record);
    }

    pub fn append(&mut self, records: Records<'_>) {
        self.bytes.reserve_exact(records.bytes.len());
        self.bytes.extend_from_slice(records.bytes);
        self.len += records.len;
    }

    /// Removes `count` records at one end, showing each to `visit` and moving no other.
    #[inline]
    pub fn pop(&mut self, end: End, count: usize, mut visit: impl FnMut(&[u8])) {
        let mut rest = self.records();
        (0..count).map_while(|_| end.next_of(&mut rest)).for_each(&mut visit);
        let (kept_bytes, len) = (rest.bytes.len(), rest.len);
        match end {
            End::Front => self.start = self.bytes.len() - kept_bytes,
            End::Back => self.bytes.truncate(self.start + kept_bytes),
        }
        self.len = len;
    }

    /// Removes the first `limit` records from `index` on that `is_unwanted` picks; tells how many.
    pub fn remove(
        &mut self,
        index: usize,
        limit: usize,
        mut is_unwanted: impl FnMut(&[u8]) -> bool,
    ) -> usize {
        let first = self.start + self.records().offset_of(index);
        let (mut read, mut write, mut removed) = (first, first, 0);
        while removed < limit
            && let Some(record) = varint::take_bytes(&mut &self.bytes[read..])
        {
            let size = framed_size(record.len());
            if is_unwanted(record) {
                removed += 1;
            } else {
                if write != read {
                    self.bytes.copy_within(read..read + size, write);
                }
                write += size;
            }
            read += size;
        }
        if write == self.start {
            self.start = read;
        } else {
            self.bytes.drain(write..read);
        }
        self.len -= removed;
        removed
    }
}
