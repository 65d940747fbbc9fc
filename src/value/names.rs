//! Comparing, hashing and finding the names in a collection: its fields, members or elements.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use smallvec::{SmallVec, smallvec};

/// Equality that mostly avoids a call. Names in one collection tend to differ at their ends.
#[inline]
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline]
    fn have_same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.last_chunk::<N>() == b.last_chunk() && a.first_chunk::<N>() == b.first_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            ..4 => have_same_ends::<1>(a, b) && have_same_ends::<2>(a, b),
            4..8 => have_same_ends::<4>(a, b),
            len => have_same_ends::<8>(a, b) && (len <= 16 || a == b),
        }
}

/// Keyed once for the process, so that no client can pick names that collide.
#[inline]
pub fn hash(name: &[u8]) -> u64 {
    static STATE: LazyLock<ahash::RandomState> = LazyLock::new(|| {
        // A simulation's seed must give the same order of members in every process.
        if cfg!(test) {
            ahash::RandomState::with_seeds(0, 1, 2, 3)
        } else {
            ahash::RandomState::new()
        }
    });
    let mut hasher = STATE.build_hasher();
    hasher.write(name);
    hasher.finish()
}

/// Whether a name comes twice, among no more than a packed value holds.
#[inline]
pub fn has_repeat<'a>(names: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> bool {
    // The filter spares all but about one name in 256 a comparison with the earlier ones.
    let mut filter: SmallVec<[u64; 64]> = smallvec![0; (names.len() * 2).next_power_of_two()];
    let filter = filter.as_mut_slice();
    names.clone().enumerate().any(|(index, name)| {
        let hash = hash(name) as usize;
        let (word, bit) = (&mut filter[(hash / 64) & (filter.len() - 1)], 1 << (hash % 64));
        std::mem::replace(word, *word | bit) & bit != 0
            && names.clone().take(index).any(|earlier| is_same(earlier, name))
    })
}

/// The sizes of a packed record that starts with a head of one or two bytes and then a name.
#[derive(Clone, Copy)]
pub struct Shape {
    pub head_bytes: usize,
    pub name_bytes: usize,
    pub record_bytes: usize,
}

/// Passes records, adding them to `passed`, until `is_wanted` takes one's index and name. Returns
/// the records from there on. The error has those from the first whose start has no `shape_of`.
///
/// A step must wait for the head that gives its size, unless it has the head of the one before.
#[inline(always)]
pub fn seek<'a>(
    mut records: &'a [u8],
    passed: &mut usize,
    shape_of: impl Fn([u8; 2]) -> Option<Shape>,
    is_wanted: impl Fn(usize, &[u8]) -> bool,
) -> Result<&'a [u8], &'a [u8]> {
    /// After this many equal heads, as many more are likely enough to be tried at once.
    const RUN_RECORDS: usize = 4;
    let (mut last_head, mut streak) = (0, 0);
    while let Some(&start) = records.first_chunk()
        && let Some(Shape { head_bytes, name_bytes, record_bytes }) = shape_of(start)
    {
        let head_of = |start| u16::from_le_bytes(start) & u16::MAX >> (16 - 8 * head_bytes);
        let head = head_of(start);
        streak = std::hint::select_unpredictable(head == last_head, streak + 1, 1);
        last_head = head;
        let (record, rest) = records.split_at(record_bytes);
        if is_wanted(*passed, &record[head_bytes..][..name_bytes]) {
            return Ok(records);
        }
        (records, *passed) = (rest, *passed + 1);
        while streak >= RUN_RECORDS
            && record_bytes >= 2
            && let Some((run, rest)) = records.split_at_checked(RUN_RECORDS * record_bytes)
        {
            let mut is_passed = true;
            for index in 0..RUN_RECORDS {
                let record = &run[index * record_bytes..][..record_bytes];
                is_passed &= head_of([record[0], record[1]]) == head
                    && !is_wanted(*passed + index, &record[head_bytes..][..name_bytes]);
            }
            if !is_passed {
                break;
            }
            (records, *passed) = (rest, *passed + RUN_RECORDS);
        }
    }
    Err(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_in_any_one_byte_or_in_length_are_not_the_same() {
        for len in 0..40 {
            let name = vec![7; len];
            assert!(is_same(&name, &name.clone()) && !is_same(&name, &vec![7; len + 1]));
            for at in 0..len {
                let mut other = name.clone();
                other[at] = 8;
                assert!(!is_same(&name, &other), "byte {at} of {len}");
            }
        }
    }

    #[test]
    fn a_repeat_is_found_among_few_or_many_names() {
        for len in [1, 5, 33, 2000u16] {
            let mut names = Vec::from_iter((0..len).map(u16::to_le_bytes));
            assert!(!has_repeat(names.iter().map(|it| &it[..])), "{len}");
            names.push(names[names.len() / 2]);
            assert!(has_repeat(names.iter().map(|it| &it[..])), "{len}");
        }
    }
}
