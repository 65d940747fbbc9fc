//! The data types and their encodings.
//!
//! Every type has two forms. A *packed* value is a short run of bytes stored inside its key's
//! entry, so saving it is a copy. A *paged* value keeps its elements in pages behind `Arc`s, so
//! cloning it for a snapshot shares them and a later write copies one page.
//!
//! Both forms are part of the snapshot format: see `docs/formats.md` before changing either.

mod any;
pub mod geo;
pub mod hash;
pub mod hyperloglog;
pub mod list;
mod listpack_size;
pub mod long_double;
mod names;
mod packing;
mod paged;
mod prefetch;
pub mod sample;
pub mod set;
pub mod sorted_set;
pub mod stream;
pub mod string;
pub mod varint;
pub mod warm;

pub use any::{Kind, Paged, Value, ValueRef, Variant};
pub use names::is_same;
pub use packing::MIN_BUILT_AT_ONCE;
pub use prefetch::prefetch;

/// A value of one type, open for editing. No packed bytes at all is every type's empty value.
#[derive(Clone)]
pub enum Owned<L> {
    Packed(Vec<u8>),
    Paged(Box<L>),
}

/// A value of one type, borrowed for reading.
pub enum View<'a, L> {
    Packed(&'a [u8]),
    Paged(&'a L),
}

impl<L> Owned<L> {
    pub fn view(&self) -> View<'_, L> {
        match self {
            Self::Packed(bytes) => View::Packed(bytes),
            Self::Paged(paged) => View::Paged(paged),
        }
    }
}

impl<L> Default for Owned<L> {
    fn default() -> Self {
        Self::Packed(Vec::new())
    }
}

impl<L> Default for View<'_, L> {
    fn default() -> Self {
        Self::Packed(&[])
    }
}

impl<L> Clone for View<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for View<'_, L> {}

/// What the keyspace and the snapshot need of a type. Its paged form implements this.
///
/// `Clone` runs under the engine's lock, so it shares pages and copies no elements.
pub trait Layout: Clone + Default + Send + Sync + Variant {
    /// The name that `OBJECT ENCODING` reports.
    fn encoding(value: View<'_, Self>) -> &'static str;

    /// Whether the key goes away with this value, as it does with an emptied collection.
    fn is_vacant(value: View<'_, Self>) -> bool;

    /// The memory held, in constant time: every write asks before and after.
    fn heap_bytes(&self) -> usize;

    /// Accepts packed bytes from a file only if every operation on them is safe.
    fn check_packed(bytes: &[u8]) -> Result<(), Malformed>;

    /// Emits the value in non-empty parts of about `PART_BYTES` or less, unless one element is larger.
    fn write_parts(&self, emit: &mut dyn FnMut(&[u8]));

    /// Rebuilds a value from the parts of `write_parts`, which come from a file and are checked.
    fn read_parts(parts: &mut dyn Parts) -> Result<Self, Malformed>;

    /// The earliest deadline of an element, in constant time. Only hash fields have any.
    fn next_deadline_ms(_value: View<'_, Self>) -> Option<u64> {
        None
    }

    /// Whether every element's deadline is before `now_ms`, which makes the key itself expired.
    fn all_expired(_value: View<'_, Self>, _now_ms: u64) -> bool {
        false
    }

    /// Removes and returns up to `limit` elements whose deadline is before `now_ms`.
    fn remove_expired(_value: &mut Owned<Self>, _now_ms: u64, _limit: usize) -> Vec<Vec<u8>> {
        Vec::new()
    }
}

/// The size that `Layout::write_parts` aims at.
pub const PART_BYTES: usize = 64 << 10;

/// The parts of one paged value, in the order they were written.
pub trait Parts {
    fn next_part(&mut self) -> Result<Option<&[u8]>, Malformed>;
}

impl Parts for std::slice::Iter<'_, Vec<u8>> {
    fn next_part(&mut self) -> Result<Option<&[u8]>, Malformed> {
        Ok(self.next().map(Vec::as_slice))
    }
}

/// Stored bytes break a rule of their type, which the text names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

#[cfg(test)]
pub mod testing {
    use super::Layout;

    pub fn parts_of<L: Layout>(paged: &L) -> Vec<Vec<u8>> {
        let mut parts = Vec::new();
        paged.write_parts(&mut |part| parts.push(part.to_vec()));
        parts
    }

    /// The value as a restart would load it.
    pub fn reloaded<L: Layout>(paged: &L) -> L {
        L::read_parts(&mut parts_of(paged).iter()).unwrap()
    }

    /// Every prefix of `bytes`, and every change of one byte.
    pub fn mutations(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        (0..bytes.len()).flat_map(move |at| {
            let changes =
                (0..=u8::MAX).map(move |byte| [&bytes[..at], &[byte], &bytes[at + 1..]].concat());
            changes.chain([bytes[..at].to_vec()])
        })
    }
}
