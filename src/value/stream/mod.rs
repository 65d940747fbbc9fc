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
mod warm;

pub use super::paged::deque::End;
use super::paged::deque::Page;
use super::{Layout, Malformed, Owned, Parts, View};
pub use entries::Entries;
pub use group::{Consumer, Group};
pub use groups::Groups;
pub use id::Id;
pub use idempotency::{Idempotency, Retention};
pub use node::Entry;
use node::Node;
pub use pending::{Owner, Pending};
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

/// What deleting an entry does about the groups that have not acknowledged it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// They keep their pending entries.
    #[default]
    Keep,
    /// They lose their pending entries.
    Delete,
    /// The entry stays until all have acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    pub references: References,
    /// Makes the trim approximate, and caps how many entries it removes.
    pub approximate_limit: Option<usize>,
}

impl PagedStream {
    /// Removes old entries and tells how many.
    ///
    /// Whatever goes is the oldest of what may go, so an exact trim to the resulting length has
    /// the same effect, wherever the nodes end.
    /// If many go, most are put in `garbage`, to be freed elsewhere.
    #[inline]
    pub fn trim(&mut self, trim: Trim, garbage: &mut Option<Box<dyn Send>>) -> usize {
        let Self { entries, groups, .. } = self;
        let len_before = entries.len();
        let may_go = |count, last: &Node| {
            trim.references == References::Keep
                && trim.approximate_limit.is_none_or(|limit| count <= limit)
                && match trim.threshold {
                    Threshold::MaxLen(max_len) => len_before - count >= max_len,
                    Threshold::MinId(id) => last.last_id < id,
                }
        };
        *garbage = entries.nodes.split_off(End::Front, may_go).map(|nodes| Box::new(nodes) as _);
        let mut next = entries.nodes.end(End::Front);
        while let Some(place) = next {
            let node = entries.nodes.get(place);
            let (excess, min_id, is_all_old) = match trim.threshold {
                Threshold::MaxLen(max_len) => {
                    let excess = entries.len().saturating_sub(max_len);
                    (excess, None, excess >= node.items())
                }
                Threshold::MinId(id) => (usize::MAX, Some(id), node.last_id < id),
            };
            let would_remove = len_before - entries.len() + node.items();
            if excess == 0 || trim.approximate_limit.is_some_and(|limit| would_remove > limit) {
                break;
            }
            let is_last = !is_all_old && (trim.approximate_limit.is_some() || min_id.is_some());
            let is_old = |id: &Id| min_id.is_none_or(|min_id| *id < min_id);
            let old = || node.entries().map(|entry| entry.id).take_while(is_old);
            let count = match trim.references {
                References::Keep if is_all_old => node.items(),
                References::Keep if trim.approximate_limit.is_some() => break,
                References::Keep => old().take(excess).count(),
                References::Delete => {
                    old().take(excess).inspect(|&id| _ = groups.forget(id)).count()
                }
                References::Respect if groups.have_not_reached(node.first_id) => break,
                References::Respect => {
                    old().filter(|&id| !groups.still_need(id)).take(excess).count()
                }
            };
            let may_go = |id| trim.references != References::Respect || !groups.still_need(id);
            next = entries.remove_from(place, count, may_go).filter(|_| !is_last);
        }
        len_before - entries.len()
    }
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
