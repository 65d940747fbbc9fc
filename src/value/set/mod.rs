//! The set type.
//!
//! The encoding that a set reports follows Redis's rules and never goes back to a more compact
//! one. Whether the set is packed or paged depends on its size in bytes.

mod algebra;
mod build;
mod member;
mod packed;
#[cfg(test)]
mod tests;

pub use algebra::{difference, intersection, union};
pub use member::Member;
use packed::Members;

use super::packing::{self, REPACK_BYTES};
use super::paged::table::{Builder, Keys};
use super::sample::Draw;
use super::{Layout, Malformed, Owned, Parts, View, varint};
use crate::config::Encodings;
use crate::resp::number::parse_i64;

pub type Set = Owned<PagedSet>;
pub type SetView<'a> = View<'a, PagedSet>;

const REPEATED_MEMBER: Malformed = Malformed("a set holds a member twice");

/// Redis's forms of a set, in the order that a growing one passes through them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Encoding {
    /// Every member is an integer.
    Intset,
    Listpack,
    #[default]
    Hashtable,
}

#[derive(Clone, Default)]
pub struct PagedSet {
    encoding: Encoding,
    pub(super) members: Keys,
}

impl<'a> SetView<'a> {
    #[inline]
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Packed(bytes) => packed::encoding(bytes),
            Self::Paged(paged) => paged.encoding,
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Members::of(bytes).len(),
            Self::Paged(paged) => paged.members.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        match self {
            Self::Packed(bytes) => bytes.len() <= 1,
            Self::Paged(paged) => paged.members.is_empty(),
        }
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        match self {
            Self::Packed(bytes) => Members::of(bytes).find(member).is_some(),
            Self::Paged(paged) => paged.members.get(member).is_some(),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Member<'a>> {
        let (bytes, paged) = match self {
            Self::Packed(bytes) => (bytes, None),
            Self::Paged(paged) => (&[][..], Some(paged)),
        };
        Members::of(bytes).chain(paged.into_iter().flat_map(PagedSet::iter).map(Member::Text))
    }

    /// One step of `SSCAN`, which returns the next cursor. A compact set is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        match self {
            Self::Paged(paged) if paged.encoding == Encoding::Hashtable => {
                paged.members.scan(cursor, count, |member, _| visit(Member::Text(member)))
            }
            _ => {
                self.iter().for_each(visit);
                0
            }
        }
    }

    pub fn sample(self, draw: Draw, rng: &mut fastrand::Rng, mut emit: impl FnMut(Member<'a>)) {
        match self {
            Self::Packed(bytes) => draw.by_walking(self.len(), Members::of(bytes), rng, emit),
            Self::Paged(paged) => {
                let pick = |rng: &mut _| paged.members.random(rng).map(|(member, _)| member);
                draw.by_picking(self.len(), paged.iter(), pick, rng, |m| emit(Member::Text(m)));
            }
        }
    }
}

impl Set {
    /// An empty set that starts out with `encoding`.
    fn with_encoding(encoding: Encoding) -> Self {
        Self::Packed(vec![packed::header_of(encoding)])
    }

    /// Adds the members of one command, and returns how many are new. As in Redis, their number
    /// alone can end a compact encoding.
    pub fn add_all(&mut self, members: &[&[u8]], limits: &Encodings) -> usize {
        let view = self.view();
        let fits_listpack = members.len() <= limits.set_max_listpack_entries;
        let fits_intset = members.len() <= limits.set_max_intset_entries;
        let starts_as_intset = || members.first().is_some_and(|first| parse_i64(first).is_some());
        let encoding = match view.encoding() {
            Encoding::Intset if fits_intset && (!view.is_empty() || starts_as_intset()) => {
                Encoding::Intset
            }
            Encoding::Intset if fits_listpack && view.is_empty() => Encoding::Listpack,
            Encoding::Listpack if fits_listpack => Encoding::Listpack,
            _ => Encoding::Hashtable,
        };
        if members.len() >= packing::MIN_BUILT_AT_ONCE && view.is_empty() {
            // A mix that starts with integers has those in order, which only adding gives.
            let built = Self::from_members(members.iter().copied(), Vec::new(), limits).ok();
            if let Some(built) = built.filter(|built| built.view().encoding() == encoding) {
                *self = built;
                return members.len();
            }
        }
        self.advance_to(encoding);
        members.iter().filter(|member| self.add(member, limits)).count()
    }

    /// Tells whether the member is new.
    #[inline]
    pub fn add(&mut self, member: &[u8], limits: &Encodings) -> bool {
        if let Self::Paged(paged) = self
            && paged.encoding == Encoding::Hashtable
        {
            return paged.members.insert(member, &[]);
        }
        if self.view().contains(member) {
            return false;
        }
        self.advance_to(encoding_with(self.view(), member, limits));
        self.add_new(member);
        true
    }

    /// Tells whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let paged = match self {
            Self::Packed(bytes) => return packed::remove(bytes, member),
            Self::Paged(paged) => paged,
        };
        let removed = paged.members.remove(member);
        if paged.heap_bytes() <= REPACK_BYTES {
            let encoding = paged.encoding;
            self.rebuild_as(encoding);
        }
        removed
    }

    #[inline]
    fn advance_to(&mut self, encoding: Encoding) {
        match self {
            _ if self.view().encoding() >= encoding => {}
            Self::Packed(bytes) if bytes.is_empty() => bytes.push(packed::header_of(encoding)),
            Self::Packed(_) => self.rebuild_as(encoding),
            Self::Paged(paged) => paged.encoding = encoding,
        }
    }

    fn rebuild_as(&mut self, encoding: Encoding) {
        let old = std::mem::replace(self, Self::with_encoding(encoding));
        old.view().iter().for_each(|member| self.add_new(&member));
    }

    /// Adds a member that is not there yet and that suits the encoding.
    fn add_new(&mut self, member: &[u8]) {
        let encoding = self.view().encoding();
        match self {
            Self::Paged(paged) => drop(paged.members.insert(member, &[])),
            Self::Packed(bytes)
                if packing::fits(bytes.len() + member.len(), encoding != Encoding::Hashtable) =>
            {
                packed::add(bytes, member);
            }
            Self::Packed(bytes) => {
                let mut members = Keys::default();
                for member in Members::of(bytes).chain([Member::Text(member)]) {
                    members.insert(&member, &[]);
                }
                *self = Self::Paged(Box::new(PagedSet { encoding, members }));
            }
        }
    }
}

/// The encoding that Redis gives `set` when it gains `member`.
fn encoding_with(set: SetView<'_>, member: &[u8], limits: &Encodings) -> Encoding {
    let is_short = |member: &[u8]| member.len() <= limits.set_max_listpack_value;
    let fits_listpack = || set.len() < limits.set_max_listpack_entries && is_short(member);
    match set.encoding() {
        Encoding::Intset if parse_i64(member).is_some() => {
            if set.len() < limits.set_max_intset_entries {
                Encoding::Intset
            } else {
                Encoding::Hashtable
            }
        }
        Encoding::Intset if fits_listpack() && set.iter().all(|member| is_short(&member)) => {
            Encoding::Listpack
        }
        Encoding::Listpack if fits_listpack() => Encoding::Listpack,
        _ => Encoding::Hashtable,
    }
}

impl PagedSet {
    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.members.iter().map(|(member, _)| member)
    }
}

impl Layout for PagedSet {
    fn encoding(set: SetView<'_>) -> &'static str {
        match set.encoding() {
            Encoding::Intset => "intset",
            Encoding::Listpack => "listpack",
            Encoding::Hashtable => "hashtable",
        }
    }

    #[inline]
    fn is_vacant(set: SetView<'_>) -> bool {
        set.is_empty()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.members.heap_bytes()
    }

    fn check_packed(bytes: &[u8]) -> Result<(), Malformed> {
        packed::check(bytes)
    }

    fn write_parts(&self, emit: &mut dyn FnMut(&[u8])) {
        packing::write_parts(
            packed::header_of(self.encoding),
            self.iter(),
            varint::put_bytes,
            emit,
        );
    }

    fn read_parts(parts: &mut dyn Parts) -> Result<Self, Malformed> {
        let mut builder = Builder::default();
        let header = packing::read_parts(parts, |header, texts| {
            let needs_integers = packed::encoding_of(header)? == Encoding::Intset;
            let mut is_sound = true;
            packed::for_each_text(texts, |member| {
                is_sound &= !needs_integers || parse_i64(member).is_some();
                builder.push(member, &[]);
            })?;
            is_sound.then_some(()).ok_or(Malformed("a member of an intset is not an integer"))
        })?;
        let members = builder.finish().ok_or(REPEATED_MEMBER)?;
        Ok(Self { encoding: packed::encoding_of(header)?, members })
    }
}
