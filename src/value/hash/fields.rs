//! Reading a hash. Every read names a time, and sees no field whose deadline is before it.

use fastrand::Rng;

use super::packed::{Entries, Header};
use super::{Entry, HashView, PagedHash};
use crate::value::sample::Draw;

/// The fields of a hash that are live at one time.
#[derive(Clone, Copy)]
pub struct Fields<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Packed(Entries<'a>),
    Paged { hash: &'a PagedHash, now_ms: u64 },
}

impl<'a> HashView<'a> {
    /// At time zero every field is live.
    #[inline]
    pub fn at(self, now_ms: u64) -> Fields<'a> {
        Fields(match self {
            Self::Packed(bytes) => Form::Packed(Entries::of(bytes).live_at(now_ms)),
            Self::Paged(hash) => Form::Paged { hash, now_ms },
        })
    }
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Packed(entries) => entries.len(),
            Form::Paged { hash, now_ms } => hash.values.len() - hash.count_expired(now_ms),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        match self.0 {
            Form::Packed(entries) => entries.is_empty(),
            Form::Paged { .. } => self.len() == 0,
        }
    }

    #[inline]
    pub fn get(self, field: &[u8]) -> Option<&'a [u8]> {
        self.get_timed(field).map(|(value, _)| value)
    }

    /// A field's value, and its deadline if it has one.
    #[inline(always)]
    pub fn get_timed(self, field: &[u8]) -> Option<(&'a [u8], Option<u64>)> {
        match self.0 {
            Form::Packed(entries) => {
                entries.get(field).map(|entry| (entry.value, entry.deadline_ms))
            }
            Form::Paged { hash, now_ms } => {
                let value = hash.values.get(field)?;
                let entry = hash.entry((field, value));
                (!entry.is_expired(now_ms)).then_some((value, entry.deadline_ms))
            }
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Entry<'a>> {
        let (packed, paged, now_ms) = match self.0 {
            Form::Packed(entries) => (entries, None, 0),
            Form::Paged { hash, now_ms } => (Entries::default(), Some(hash), now_ms),
        };
        let paged =
            paged.into_iter().flat_map(|hash| hash.values.iter().map(|pair| hash.entry(pair)));
        packed.chain(paged.filter(move |entry| !entry.is_expired(now_ms)))
    }

    /// One step of `HSCAN`, which returns the next cursor. A compact hash is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        match self.0 {
            Form::Paged { hash, now_ms } if hash.header.has(Header::HASHTABLE) => {
                hash.values.scan(cursor, count, |field, value| {
                    let entry = hash.entry((field, value));
                    if !entry.is_expired(now_ms) {
                        visit(entry);
                    }
                })
            }
            _ => {
                self.iter().for_each(visit);
                0
            }
        }
    }

    pub fn sample(self, draw: Draw, rng: &mut Rng, emit: impl FnMut(Entry<'a>)) {
        let len = self.len();
        match self.0 {
            // Among mostly expired fields, too many picks would be wasted.
            Form::Paged { hash, now_ms } if len >= hash.values.len() / 8 => {
                let pick = |rng: &mut Rng| {
                    let entry = hash.entry(hash.values.random(rng)?);
                    (!entry.is_expired(now_ms)).then_some(entry)
                };
                draw.by_picking(len, self.iter(), pick, rng, emit);
            }
            Form::Packed(entries) => draw.by_walking(len, entries, rng, emit),
            Form::Paged { .. } => draw.by_walking(len, self.iter(), rng, emit),
        }
    }
}
