//! The packed form of a set: a header byte, then its members.
//!
//! An intset holds ascending integers of one width. Any other set holds texts in the order they
//! were added. No bytes at all are an empty intset.

use super::{Encoding, Member};
use crate::resp::number::parse_i64;
use crate::value::names::{self, Shape, is_same};
use crate::value::{Malformed, varint};

/// The headers 1 to 8 mark an intset, and are the width of its integers in bytes.
const MAX_WIDTH: u8 = 8;
const LISTPACK: u8 = 9;
const HASHTABLE: u8 = 10;

pub fn header_of(encoding: Encoding) -> u8 {
    match encoding {
        Encoding::Intset => 1,
        Encoding::Listpack => LISTPACK,
        Encoding::Hashtable => HASHTABLE,
    }
}

pub fn encoding_of(header: u8) -> Result<Encoding, Malformed> {
    match header {
        1..=MAX_WIDTH => Ok(Encoding::Intset),
        LISTPACK => Ok(Encoding::Listpack),
        HASHTABLE => Ok(Encoding::Hashtable),
        _ => Err(Malformed("a set has an unknown encoding")),
    }
}

#[inline]
pub fn encoding(bytes: &[u8]) -> Encoding {
    bytes.first().and_then(|&header| encoding_of(header).ok()).unwrap_or(Encoding::Intset)
}

pub fn check(bytes: &[u8]) -> Result<(), Malformed> {
    bytes.first().copied().map(encoding_of).transpose()?;
    match Members::of(bytes) {
        Members::Integers(integers) if integers.bytes.len() % integers.width != 0 => {
            Err(Malformed("a set ends within an integer"))
        }
        Members::Integers(integers) if !integers.iter().is_sorted_by(|a, b| a < b) => {
            Err(Malformed("the integers of a set are out of order"))
        }
        Members::Integers(_) => Ok(()),
        Members::Texts(texts) => for_each_text(texts, |_| ()),
    }
}

/// Visits texts that come from a file.
pub fn for_each_text(mut texts: &[u8], mut visit: impl FnMut(&[u8])) -> Result<(), Malformed> {
    while !texts.is_empty() {
        visit(varint::take_bytes(&mut texts).ok_or(Malformed("a set ends within a member"))?);
    }
    Ok(())
}

/// The members that are yet to be visited.
#[derive(Clone, Copy)]
pub enum Members<'a> {
    Integers(Integers<'a>),
    Texts(&'a [u8]),
}

impl<'a> Members<'a> {
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        match bytes {
            [LISTPACK | HASHTABLE, texts @ ..] => Self::Texts(texts),
            _ => Self::Integers(Integers::of(bytes)),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Integers(integers) => integers.len(),
            Self::Texts(texts) => seek(texts, |_, _| false).1,
        }
    }

    /// The offsets of a member, from the first member on.
    #[inline]
    pub fn find(self, member: &[u8]) -> Option<std::ops::Range<usize>> {
        match self {
            Self::Integers(integers) => {
                let index = integers.search(parse_i64(member)?).ok()?;
                Some(index * integers.width..(index + 1) * integers.width)
            }
            Self::Texts(texts) => {
                let mut rest = seek(texts, |_, it| is_same(it, member)).0;
                let start = texts.len() - rest.len();
                varint::take_bytes(&mut rest).map(|_| start..texts.len() - rest.len())
            }
        }
    }
}

/// The texts from the first whose index and bytes `is_wanted`, and how many came before it.
#[inline]
fn seek(mut texts: &[u8], is_wanted: impl Fn(usize, &[u8]) -> bool) -> (&[u8], usize) {
    let short_shape = |[len, _]: [u8; 2]| {
        let name_bytes = usize::from(len);
        (len < 0x80).then_some(Shape { head_bytes: 1, name_bytes, record_bytes: 1 + name_bytes })
    };
    let mut count = 0;
    loop {
        let rest = match names::seek(texts, &mut count, short_shape, &is_wanted) {
            Ok(rest) => return (rest, count),
            Err(rest) => rest,
        };
        texts = rest;
        if varint::take_bytes(&mut texts).is_none_or(|text| is_wanted(count, text)) {
            return (rest, count);
        }
        count += 1;
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline]
    fn next(&mut self) -> Option<Member<'a>> {
        match self {
            Self::Integers(integers) => integers.take_first().map(Member::from),
            Self::Texts(texts) => varint::take_bytes(texts).map(Member::Text),
        }
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Member<'a>> {
        match self {
            Self::Integers(it) => {
                _ = it.bytes.split_off(..skipped.saturating_mul(it.width).min(it.bytes.len()))
            }
            Self::Texts(texts) => *texts = seek(texts, |index, _| index == skipped).0,
        }
        self.next()
    }
}

/// Evaluates `$body` with the integers as arrays, in code of its own for each width.
macro_rules! with_fixed_width {
    ($integers:expr, |$all:ident| $body:expr) => {
        with_fixed_width!($integers, $all, $body, 1 2 3 4 5 6 7 8)
    };
    ($integers:expr, $all:ident, $body:expr, $($width:literal)*) => {
        match $integers.width {
            $($width => {
                let $all = $integers.bytes.as_chunks::<$width>().0;
                $body
            })*
            _ => unreachable!("the header was checked"),
        }
    };
}

#[derive(Clone, Copy)]
pub struct Integers<'a> {
    width: usize,
    bytes: &'a [u8],
}

impl<'a> Integers<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let (&width, bytes) = bytes.split_first().unwrap_or((&1, &[]));
        Self { width: width.into(), bytes }
    }

    pub fn len(self) -> usize {
        self.bytes.len() / self.width
    }

    fn iter(mut self) -> impl Iterator<Item = i64> {
        std::iter::from_fn(move || self.take_first())
    }

    #[inline]
    fn take_first(&mut self) -> Option<i64> {
        let word = self.bytes.first_chunk().copied().map(i64::from_le_bytes);
        let (own, surplus_bits) = (self.bytes.split_off(..self.width)?, 64 - 8 * self.width);
        Some(word.map_or_else(|| read_integer(own), |word| word << surplus_bits >> surplus_bits))
    }

    pub fn to_vec(self) -> Vec<i64> {
        with_fixed_width!(self, |all| all.iter().map(|it| read_integer(it)).collect())
    }

    /// The index of `number`, or else the index that it would get.
    pub fn search(self, number: i64) -> Result<usize, usize> {
        with_fixed_width!(self, |all| all.binary_search_by_key(&number, |it| read_integer(it)))
    }
}

/// Makes `bytes` the intset of these ascending numbers.
pub fn put_integers(bytes: &mut Vec<u8>, numbers: &[i64]) {
    let ends = numbers.first().into_iter().chain(numbers.last());
    put_with_width(bytes, numbers, ends.map(|&it| width_of(it)).max().unwrap_or(1));
}

fn put_with_width(bytes: &mut Vec<u8>, numbers: &[i64], width: usize) {
    bytes.clear();
    bytes.reserve(numbers.len() * width + size_of::<i64>() + 1);
    bytes.push(width as u8);
    for number in numbers {
        bytes.extend_from_slice(&number.to_le_bytes());
        bytes.truncate(bytes.len() + width - size_of::<i64>());
    }
}

fn width_of(number: i64) -> usize {
    (64 - (number ^ (number >> 63)).leading_zeros() as usize) / 8 + 1
}

/// Adds a member that is not there yet, and that is an integer if the set is an intset.
pub fn add(bytes: &mut Vec<u8>, member: &[u8]) {
    match encoding(bytes) {
        Encoding::Intset => add_integer(bytes, parse_i64(member).expect("it suits the encoding")),
        Encoding::Listpack | Encoding::Hashtable => varint::put_bytes(bytes, member),
    }
}

fn add_integer(bytes: &mut Vec<u8>, number: i64) {
    let width = width_of(number).max(Integers::of(bytes).width);
    if bytes.first() != Some(&(width as u8)) {
        let numbers = Integers::of(bytes).to_vec();
        put_with_width(bytes, &numbers, width);
    }
    if let Err(index) = Integers::of(bytes).search(number) {
        let at = 1 + index * width;
        let end = bytes.len();
        bytes.resize(end + width, 0);
        bytes.copy_within(at..end, at + width);
        bytes[at..][..width].copy_from_slice(&number.to_le_bytes()[..width]);
    }
}

/// Tells whether the member was there.
pub fn remove(bytes: &mut Vec<u8>, member: &[u8]) -> bool {
    let Some(span) = Members::of(bytes).find(member) else { return false };
    bytes.drain(1 + span.start..1 + span.end);
    true
}

#[inline]
fn read_integer(bytes: &[u8]) -> i64 {
    let sign = bytes.last().map_or(0, |&top| i64::from(top.cast_signed() >> 7));
    bytes.iter().rfold(sign, |number, &byte| number << 8 | i64::from(byte))
}
