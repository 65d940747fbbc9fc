//! The stream type.
//!
//! A stream is always paged, and lives on without entries. No packed bytes at all stand for a
//! stream that does not exist yet.

mod entries;
mod group;
mod groups;
mod id;
mod idempotency;
mod node;
mod parts;
mod pending;
#[cfg(test)]
mod tests;
mod trim;
mod warm;

pub use super::paged::deque::End;
use super::{Layout, Malformed, Owned, Parts, View};
pub use entries::Entries;
pub use group::{Consumer, Group};
pub use groups::Groups;
pub use id::Id;
pub use idempotency::{Idempotency, Retention};
pub use node::Entry;
pub use pending::{Owner, Pending};
pub use trim::{References, Threshold, Trim};
pub(super) use warm::warm;

pub type Stream = Owned<PagedStream>;
pub type StreamView<'a> = View<'a, PagedStream>;

/// Counters stop here, since replies give them as signed integers.
pub const MAX_COUNT: u64 = i64::MAX as u64;

type Name = triomphe::Arc<[u8]>;

/// About what one item costs in a map of the standard library, with its name's allocation.
const MAP_ITEM_BYTES: usize = 80;

#[derive(Clone, Default)]
pub struct PagedStream {
    pub entries: Entries,
    pub groups: Groups,
    pub idempotency: Idempotency,
}

impl Stream {
    /// The stream, created if it does not exist.
    #[inline]
    pub fn or_create(&mut self) -> &mut PagedStream {
        if let Self::Packed(_) = self {
            *self = Self::Paged(Box::default());
        }
        self.existing().expect("it was just created")
    }

    #[inline]
    pub fn existing(&mut self) -> Option<&mut PagedStream> {
        match self {
            Self::Packed(_) => None,
            Self::Paged(stream) => Some(stream),
        }
    }
}

impl<'a> StreamView<'a> {
    #[inline]
    pub fn existing(self) -> Option<&'a PagedStream> {
        match self {
            Self::Packed(_) => None,
            Self::Paged(stream) => Some(stream),
        }
    }
}

impl Layout for PagedStream {
    fn encoding(_: StreamView<'_>) -> &'static str {
        "stream"
    }

    #[inline]
    fn is_vacant(stream: StreamView<'_>) -> bool {
        stream.existing().is_none()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.entries.nodes.heap_bytes() + self.groups.heap_bytes() + self.idempotency.heap_bytes()
    }

    fn check_packed(_: &[u8]) -> Result<(), Malformed> {
        Err(Malformed("a stream has no packed form"))
    }

    fn write_parts(&self, emit: &mut dyn FnMut(&[u8])) {
        parts::write(self, emit);
    }

    fn read_parts(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        parts::read(parts)
    }
}
