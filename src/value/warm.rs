//! Loads what the lookups of several elements will read, so that their cache misses overlap.
//!
//! A lookup in a large collection is a chain of reads that each wait for memory. Here every lookup
//! takes one step before any takes the next.

use smallvec::SmallVec;

use super::Paged;
use super::paged::table::Probe;
use super::paged::tree::Descent;

/// About as many reads as a processor can have under way, for some rounds.
pub const MAX_LOOKUPS: usize = 64;

/// A hash's field, a member of a set or a sorted set, or a stream's group, about to be looked up.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub value: &'a Paged,
    pub element: &'a [u8],
    /// Whether its place in a sorted set's order, or a stream's entries, will be needed too.
    pub needs_rank: bool,
}

pub fn warm(lookups: &[Lookup]) {
    let probes: SmallVec<[_; MAX_LOOKUPS]> = lookups.iter().filter_map(|it| it.probe()).collect();
    probes.iter().for_each(Probe::touch_slots);
    probes.iter().for_each(Probe::touch_record);

    let mut descents: SmallVec<[_; MAX_LOOKUPS]> =
        lookups.iter().filter_map(|it| it.descent()).collect();
    while !descents.is_empty() {
        descents.iter().for_each(Descent::touch);
        descents.retain(Descent::step);
    }
    super::stream::warm(lookups);
}

impl<'a> Lookup<'a> {
    #[inline]
    fn probe(self) -> Option<Probe<'a>> {
        match self.value {
            Paged::Hash(hash) => hash.values.probe(self.element),
            Paged::Set(set) => set.members.probe(self.element),
            Paged::SortedSet(set) => set.scores.probe(self.element),
            _ => None,
        }
    }

    #[inline]
    fn descent(self) -> Option<Descent<'a, 'a>> {
        match self.value {
            Paged::SortedSet(set) if self.needs_rank => set.descent_to(self.element),
            _ => None,
        }
    }
}
