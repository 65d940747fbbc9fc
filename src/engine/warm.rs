//! Loads ahead what a batch will read inside large collections.

use smallvec::SmallVec;

use super::{Args, Command, Keys};
use crate::keyspace::Keyspace;
use crate::value::warm::{Lookup, MAX_LOOKUPS, warm};
use crate::value::{ValueRef, is_same};

/// The arguments that name elements of the collection at a command's first key.
#[derive(Clone, Copy)]
pub struct Elements {
    at: Keys,
    needs_rank: bool,
}

impl Elements {
    /// Only the collection itself is loaded.
    pub const NONE: Self = Self { at: Keys::None, needs_rank: false };
    pub const ONE: Self = Self::at(2);
    pub const ALL: Self = Self::every(1, 2);

    pub const fn at(index: usize) -> Self {
        Self { at: Keys::Range { first: index, last: index as isize, step: 1 }, needs_rank: false }
    }

    pub const fn every(step: usize, first: usize) -> Self {
        Self { at: Keys::Range { first, last: -1, step }, needs_rank: false }
    }

    /// The command also finds their places in a sorted set's order, or reads a stream's entries.
    pub const fn ranked(self) -> Self {
        Self { needs_rank: true, ..self }
    }
}

/// Gives up at the first key that holds no large collection, so that batches on small ones pay
/// for one more lookup at most.
#[inline]
pub(super) fn elements<'a>(
    keyspace: &'a Keyspace,
    requests: impl Iterator<Item = (&'static Command, Args<'a>)>,
) {
    let (mut lookups, mut previous) = (SmallVec::<[_; MAX_LOOKUPS]>::new(), None);
    for (command, args) in requests {
        let Some(Elements { at, needs_rank }) = command.elements else { continue };
        let Some(key) = command.keys.first(args) else { continue };
        let value = match previous {
            Some((same, value)) if is_same(same, key) => value,
            _ => match keyspace.stored(key) {
                Some(ValueRef::Paged(value)) => value,
                _ => break,
            },
        };
        previous = Some((key, value));
        let mut add = |element| {
            let has_room = lookups.len() < MAX_LOOKUPS;
            if has_room {
                lookups.push(Lookup { value, element, needs_rank });
            }
            has_room
        };
        if let Keys::None = at { _ = add(&[][..]) } else { at.visit(args, add) }
    }
    if !lookups.is_empty() {
        warm(&lookups);
    }
}
