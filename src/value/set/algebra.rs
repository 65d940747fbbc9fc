//! Unions, intersections and differences. Each has the order of the sets it comes from, which
//! shows in a small result.

use ahash::AHashSet;
use smallvec::{SmallVec, smallvec};

use super::packed::{Integers, Members};
use super::{Member, SetView};

/// Up to this many comparisons, walking a packed set is quicker than indexing it.
const MAX_WALKED: usize = 400;

/// Roughly how many lookups cost as much as adding a member to an index.
const LOOKUPS_PER_ADD: usize = 2;

/// Answers many questions about the members of a set.
enum Index<'a> {
    Integers(Integers<'a>),
    Built(AHashSet<Member<'a>>),
    Own(SetView<'a>),
}

type Indexes<'a> = SmallVec<[Index<'a>; 2]>;

impl<'a> Index<'a> {
    fn new(set: SetView<'a>, questions: usize) -> Self {
        let SetView::Packed(bytes) = set else { return Self::Own(set) };
        match Members::of(bytes) {
            Members::Integers(integers) => Self::Integers(integers),
            texts if questions > 8 && questions * texts.len() > MAX_WALKED => Self::of_all(&[set]),
            _ => Self::Own(set),
        }
    }

    fn of_all(sets: &[SetView<'a>]) -> Self {
        let mut members = AHashSet::with_capacity(largest_len(sets));
        sets.iter().for_each(|set| members.extend(set.iter()));
        Self::Built(members)
    }

    #[inline]
    fn contains(&self, member: &Member<'a>) -> bool {
        match self {
            Self::Integers(all) => member.number().is_some_and(|number| all.search(number).is_ok()),
            Self::Built(members) => members.contains(member),
            Self::Own(set) => set.contains(member),
        }
    }
}

fn largest_len(sets: &[SetView]) -> usize {
    sets.iter().map(|set| set.len()).max().unwrap_or(0)
}

fn total_len(sets: &[SetView]) -> usize {
    sets.iter().map(|set| set.len()).sum()
}

/// The members of `first` that all `others` have, or else that none has.
fn sieve<'a>(
    first: SetView<'a>,
    mut others: Indexes<'a>,
    keeps_shared: bool,
) -> impl Iterator<Item = Member<'a>> {
    let (mut texts, mut numbers) = (first, Vec::new());
    if let Some(integers) = integers_of(first) {
        (texts, numbers) = (SetView::default(), integers.to_vec());
        others.retain(|other| match other {
            Index::Integers(other) => {
                retain_sorted(&mut numbers, *other, keeps_shared);
                false
            }
            _ => true,
        });
    }
    let members = numbers.into_iter().map(Member::from).chain(texts.iter());
    members.filter(move |member| others.iter().all(|set| set.contains(member) == keeps_shared))
}

fn retain_sorted(numbers: &mut Vec<i64>, others: Integers, keeps_shared: bool) {
    if numbers.len() < others.len() / 8 {
        return numbers.retain(|&number| others.search(number).is_ok() == keeps_shared);
    }
    // Which side moves on cannot be foreseen, so no step of the merge branches on it.
    let (others, mut own, mut other, mut kept) = (others.to_vec(), 0, 0, 0);
    while let (Some(&number), Some(&theirs)) = (numbers.get(own), others.get(other)) {
        numbers[kept] = number;
        kept += usize::from(if keeps_shared { number == theirs } else { number < theirs });
        own += usize::from(number <= theirs);
        other += usize::from(theirs <= number);
    }
    numbers.drain(kept..if keeps_shared { numbers.len() } else { own });
}

fn integers_of(set: SetView<'_>) -> Option<Integers<'_>> {
    match set {
        SetView::Packed(bytes) if let Members::Integers(integers) = Members::of(bytes) => {
            Some(integers)
        }
        _ => None,
    }
}

/// Of at least one set. The smallest is walked, and the next smallest is asked first.
pub fn intersection<'a>(sets: &[SetView<'a>]) -> impl Iterator<Item = Member<'a>> + use<'a> {
    let mut sized: SmallVec<[_; 4]> = sets.iter().map(|&set| (set.len(), set)).collect();
    sized.sort_by_key(|&(len, _)| len);
    let (questions, smallest) = sized[0];
    sieve(smallest, sized[1..].iter().map(|&(_, set)| Index::new(set, questions)).collect(), true)
}

/// The members of the first set that no other has.
pub fn difference<'a>(sets: &[SetView<'a>]) -> impl Iterator<Item = Member<'a>> + use<'a> {
    let (first, others, questions) = (sets[0], &sets[1..], sets[0].len());
    let lookups = questions.saturating_mul(others.len().saturating_sub(1));
    // Many small sets are quicker to merge than to ask one by one.
    let others = if lookups > 0 && lookups > total_len(others) * LOOKUPS_PER_ADD {
        smallvec![Index::of_all(others)]
    } else {
        others.iter().map(|&set| Index::new(set, questions)).collect()
    };
    sieve(first, others, false)
}

pub fn union<'a>(sets: &[SetView<'a>]) -> Vec<Member<'a>> {
    if let Some(all) = sets.iter().map(|&set| integers_of(set)).collect::<Option<Vec<_>>>() {
        let mut numbers: Vec<_> = all.into_iter().flat_map(Integers::to_vec).collect();
        // This sort merges the runs that it finds.
        numbers.sort();
        numbers.dedup();
        return numbers.into_iter().map(Member::from).collect();
    }
    if let [first, second] = *sets {
        let mut members = Vec::with_capacity(total_len(sets));
        first.iter().chain(difference(&[second, first])).for_each(|member| members.push(member));
        return members;
    }
    let mut seen = AHashSet::with_capacity(largest_len(sets));
    sets.iter().flat_map(|set| set.iter()).filter(|&member| seen.insert(member)).collect()
}
