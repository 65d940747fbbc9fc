//! Loads ahead what a batch will read inside large collections.

use smallvec::SmallVec;

use super::{Args, Command, Keys};
use crate::keyspace::Keyspace;
use crate::value::ValueRef;
use crate::value::warm::{Lookup, MAX_LOOKUPS, warm};

/// The arguments that name elements of the collection in a command's first argument.
#[derive(Clone, Copy)]
pub struct Elements {
    at: Keys,
    needs_rank: bool,
}

impl Elements {
    pub const ONE: Self = Self::at(2);
    pub const ALL: Self = Self::every(1, 2);

    pub const fn at(index: usize) -> Self {
        Self { at: Keys::Range { first: index, last: index as isize, step: 1 }, needs_rank: false }
    }

    pub const fn every(step: usize, first: usize) -> Self {
        Self { at: Keys::Range { first, last: -1, step }, needs_rank: false }
    }

    /// The command also finds their places in a sorted set's order.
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
        let (Some(Elements { at, needs_rank }), Some(&key)) = (command.elements, args.get(1))
        else {
            continue;
        };
        let value = match previous {
            Some((same, value)) if same == key => value,
            _ => match keyspace.stored(key) {
                Some(ValueRef::Paged(value)) => value,
                _ => break,
            },
        };
        previous = Some((key, value));
        at.visit(args, |element| {
            let has_room = lookups.len() < MAX_LOOKUPS;
            if has_room {
                lookups.push(Lookup { value, element, needs_rank });
            }
            has_room
        });
    }
    if !lookups.is_empty() {
        warm(&lookups);
    }
}
