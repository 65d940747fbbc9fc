//! A small sorted set in one run of bytes.
//!
//! After the header comes a slot of two lengths per element, then each element's member and
//! score, all in the set's order. The slots let it be walked from either end.

use std::ops::Range;

use super::score::Score;
use crate::value::{Malformed, names};

pub const MAX_LEN: usize = 128;
pub const MAX_BYTES: usize = 4096;
pub const MAX_MEMBER_BYTES: usize = u8::MAX as usize;
/// Whether the set is reported as a skiplist, and its length.
const HEADER_BYTES: usize = 2;

/// The lengths of a member and of its score.
type Slot = [u8; 2];

/// Consecutive elements.
#[derive(Clone, Default)]
pub struct Elements<'a> {
    slots: &'a [Slot],
    data: &'a [u8],
}

/// The lengths of `MAX_LEN` slots add up within 16 bits, which are quicker to add.
fn data_bytes(slots: &[Slot]) -> usize {
    slots.as_flattened().iter().map(|&len| u16::from(len)).sum::<u16>().into()
}

impl<'a> Elements<'a> {
    #[inline]
    pub fn of(packed: &'a [u8]) -> Self {
        let [_, len, rest @ ..] = packed else { return Self::default() };
        let (slots, data) = rest.split_at(usize::from(*len) * size_of::<Slot>());
        Self { slots: slots.as_chunks().0, data }
    }

    pub fn range(&self, ranks: Range<usize>) -> Self {
        if ranks.len() == self.len() {
            return self.clone();
        }
        let (start, slots) = (data_bytes(&self.slots[..ranks.start]), &self.slots[ranks]);
        Self { slots, data: &self.data[start..start + data_bytes(slots)] }
    }

    /// A member's rank and score.
    #[inline]
    pub fn find(&self, member: &[u8]) -> Option<(usize, Score)> {
        let mut start = 0;
        for (rank, &[member_bytes, score_bytes]) in self.slots.iter().enumerate() {
            let (middle, candidate) = (start + usize::from(member_bytes), start);
            start = middle + usize::from(score_bytes);
            if names::is_same(&self.data[candidate..middle], member) {
                return Some((rank, Score::from_bytes(&self.data[middle..start])));
            }
        }
        None
    }

    /// How many elements are less than this one.
    pub fn lower_bound(&self, score: Score, member: &[u8]) -> usize {
        let (mut rest, mut before) = (self.clone(), 0);
        while !rest.slots.is_empty() {
            let (slots, upper_slots) = rest.slots.split_at(rest.slots.len() / 2);
            let (data, upper_data) = rest.data.split_at(data_bytes(slots));
            rest = Self { slots: upper_slots, data: upper_data };
            if rest.next() < Some((score, member)) {
                before += slots.len() + 1;
            } else {
                rest = Self { slots, data };
            }
        }
        before
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = (Score, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let &[member_bytes, score_bytes] = self.slots.split_off_first()?;
        let member = self.data.split_off(..usize::from(member_bytes))?;
        Some((Score::from_bytes(self.data.split_off(..usize::from(score_bytes))?), member))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.slots.len(), Some(self.slots.len()))
    }
}

impl DoubleEndedIterator for Elements<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let &[member_bytes, score_bytes] = self.slots.split_off_last()?;
        let score = self.data.split_off(self.data.len() - usize::from(score_bytes)..)?;
        let member = self.data.split_off(self.data.len() - usize::from(member_bytes)..)?;
        Some((Score::from_bytes(score), member))
    }
}

impl ExactSizeIterator for Elements<'_> {}

pub fn is_skiplist(packed: &[u8]) -> bool {
    packed.first() == Some(&1)
}

pub fn mark_skiplist(packed: &mut [u8]) {
    if let Some(mark) = packed.first_mut() {
        *mark = 1;
    }
}

pub fn has_room(packed: &[u8], member: &[u8]) -> bool {
    Elements::of(packed).len() < MAX_LEN
        && member.len() <= MAX_MEMBER_BYTES
        && packed.len() + member.len() <= MAX_BYTES
}

/// `None` if the elements are too many or too large.
pub fn from_sorted<'a>(
    elements: impl ExactSizeIterator<Item = (Score, &'a [u8])>,
    is_skiplist: bool,
) -> Option<Vec<u8>> {
    let mut packed = Vec::new();
    match elements.len() {
        0 => return Some(packed),
        len @ ..=MAX_LEN => {
            packed.reserve(len * MAX_BYTES / MAX_LEN);
            packed.extend([is_skiplist.into(), len as u8]);
        }
        _ => return None,
    }
    packed.resize(HEADER_BYTES + elements.len() * size_of::<Slot>(), 0);
    for (rank, (score, member)) in elements.enumerate() {
        let score = score.to_bytes();
        let slot = [u8::try_from(member.len()).ok()?, score.as_ref().len() as u8];
        packed[HEADER_BYTES..].as_chunks_mut().0[rank] = slot;
        packed.extend_from_slice(member);
        packed.extend_from_slice(score.as_ref());
    }
    (packed.len() <= MAX_BYTES).then_some(packed)
}

/// Adds a member that is not in the set, and for which there is room.
pub fn insert(packed: &mut Vec<u8>, score: Score, member: &[u8], is_skiplist: bool) {
    if packed.is_empty() {
        packed.extend([is_skiplist.into(), 0]);
    }
    let (slot, start) = offsets(packed, Elements::of(packed).lower_bound(score, member));
    let score = score.to_bytes();
    let score = score.as_ref();
    let (old_end, moved_start) = (packed.len(), start + size_of::<Slot>());
    let element_end = moved_start + member.len() + score.len();
    packed.resize(old_end + element_end - start, 0);
    packed.copy_within(start..old_end, element_end);
    packed.copy_within(slot..start, slot + size_of::<Slot>());
    packed[slot..][..size_of::<Slot>()].copy_from_slice(&[member.len() as u8, score.len() as u8]);
    packed[moved_start..][..member.len()].copy_from_slice(member);
    packed[element_end - score.len()..element_end].copy_from_slice(score);
    packed[1] += 1;
}

/// Removes a non-empty range of existing ranks.
pub fn remove(packed: &mut Vec<u8>, ranks: Range<usize>) {
    if ranks.len() == Elements::of(packed).len() {
        return packed.clear();
    }
    let (start, end) = (offsets(packed, ranks.start), offsets(packed, ranks.end));
    packed.drain(start.1..end.1);
    packed.drain(start.0..end.0);
    packed[1] -= ranks.len() as u8;
}

/// Where the slot and the data of the element at `rank` start.
fn offsets(packed: &[u8], rank: usize) -> (usize, usize) {
    let Elements { slots, data } = Elements::of(packed);
    (
        HEADER_BYTES + rank * size_of::<Slot>(),
        packed.len() - data.len() + data_bytes(&slots[..rank]),
    )
}

pub fn check(packed: &[u8]) -> Result<(), Malformed> {
    const BAD_LENGTHS: Malformed = Malformed("a sorted set's lengths do not add up");
    let [0 | 1, len, rest @ ..] = packed else {
        return if packed.is_empty() {
            Ok(())
        } else {
            Err(Malformed("a sorted set has no header"))
        };
    };
    let len = usize::from(*len);
    if !(1..=MAX_LEN).contains(&len) || rest.len() < len * size_of::<Slot>() {
        return Err(BAD_LENGTHS);
    }
    let Elements { slots, mut data } = Elements::of(packed);
    let mut previous = None;
    for &[member_bytes, score_bytes] in slots {
        let member = data.split_off(..usize::from(member_bytes)).ok_or(BAD_LENGTHS)?;
        let score = data.split_off(..usize::from(score_bytes)).ok_or(BAD_LENGTHS)?;
        let element = Some((Score::from_stored(score)?, member));
        if std::mem::replace(&mut previous, element) >= element {
            return Err(Malformed("elements are out of order"));
        }
    }
    if !data.is_empty() {
        return Err(BAD_LENGTHS);
    }
    let has_repeat = names::has_repeat(Elements::of(packed).map(|(_, member)| member));
    if has_repeat { Err(super::REPEATED_MEMBER) } else { Ok(()) }
}
