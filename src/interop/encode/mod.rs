//! Writes values in the plainest forms, which every server converts to its own as it loads them.
//!
//! Strings are not compressed: that would take longer than all the rest.

mod listpack;
mod stream;

use std::io::{self, Write};

pub use stream::has_disputed_element;

use super::wire::{VALKEY_VERSION, field_deadline, type_byte};
use super::{Dialect, Needs, Unfit};
use crate::value::hash::{HashView, PagedHash};
use crate::value::list::PagedList;
use crate::value::set::PagedSet;
use crate::value::sorted_set::PagedSortedSet;
use crate::value::stream::PagedStream;
use crate::value::string::PagedString;
use crate::value::{Kind, Layout, ValueRef, View};

pub trait Output: Write + Sized {
    #[inline]
    fn length(&mut self, len: u64) -> io::Result<()> {
        match len {
            ..0x40 => self.write_all(&[len as u8]),
            0x40..0x4000 => self.write_all(&(len as u16 | 0x4000).to_be_bytes()),
            0x4000..=0xffff_ffff => self.write_all(&(len | 0x80 << 32).to_be_bytes()[3..]),
            _ => self.write_all(&[0x81]).and_then(|()| self.write_all(&len.to_be_bytes())),
        }
    }

    #[inline]
    fn count(&mut self, count: usize) -> io::Result<()> {
        self.length(count as u64)
    }

    #[inline]
    fn string(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.count(bytes.len())?;
        self.write_all(bytes)
    }

    /// Eight bytes, which are -1 for no time.
    #[inline]
    fn time(&mut self, time_ms: Option<u64>) -> io::Result<()> {
        self.write_all(&time_ms.map_or(u64::MAX, |it| it.min(i64::MAX as u64)).to_le_bytes())
    }
}

impl<W: Write> Output for W {}

/// The value as the type that its kind says it has.
#[inline]
pub fn typed<L: Layout>(value: ValueRef<'_>) -> View<'_, L> {
    value.view().unwrap_or_default()
}

/// A value, and the oldest type of a dialect that keeps as much of it as that dialect can.
pub struct Encoder<'a> {
    value: ValueRef<'a>,
    pub type_byte: u8,
    /// The lowest version whose servers read the value.
    pub version: u16,
    has_new_listpacks: bool,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(value: ValueRef<'a>, needs: Needs, dialect: Dialect) -> Result<Self, Unfit> {
        use type_byte::*;
        dialect.check(needs)?;
        let keeps = |need| needs.includes(need) && dialect.holds().includes(need);
        let is_valkey = dialect == Dialect::Valkey9;
        let (type_byte, mut version) = match value.kind() {
            Kind::String => (STRING, 9),
            Kind::List => (LIST, 9),
            Kind::Set => (SET, 9),
            Kind::SortedSet => (SORTED_SET, 9),
            Kind::Hash if !keeps(Needs::FIELD_DEADLINES) => (HASH, 9),
            Kind::Hash if is_valkey => (VALKEY_TIMED_HASH, VALKEY_VERSION),
            Kind::Hash => (REDIS_TIMED_HASH, 12),
            Kind::Stream if keeps(Needs::RELEASED_ENTRIES) => (STREAM_WITH_RELEASES, 14),
            Kind::Stream if keeps(Needs::IDEMPOTENCY) => (STREAM_WITH_IDEMPOTENCY, 13),
            Kind::Stream if keeps(Needs::ACTIVE_TIMES) => (STREAM_WITH_ACTIVE_TIMES, 11),
            Kind::Stream if keeps(Needs::STREAM_COUNTERS) => (STREAM_WITH_COUNTERS, 10),
            Kind::Stream => (STREAM, 9),
        };
        let has_new_listpacks = keeps(Needs::NEW_LISTPACKS);
        if has_new_listpacks {
            version = if is_valkey { VALKEY_VERSION } else { 14 };
        }
        Ok(Self { value, type_byte, version, has_new_listpacks })
    }

    /// Writes what follows the type byte and, in a file, the key.
    #[inline]
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self.value {
            ValueRef::Packed(Kind::String, bytes) => out.string(bytes),
            _ => self.write_elements(out),
        }
    }

    fn write_elements(&self, out: &mut impl Write) -> io::Result<()> {
        match self.value.kind() {
            Kind::String => {
                let string = typed::<PagedString>(self.value);
                out.count(string.len())?;
                string.runs(0..string.len()).try_for_each(|run| out.write_all(run))
            }
            Kind::List => {
                let list = typed::<PagedList>(self.value);
                out.count(list.len())?;
                list.iter().try_for_each(|element| out.string(element))
            }
            Kind::Set => {
                let set = typed::<PagedSet>(self.value);
                out.count(set.len())?;
                set.iter().try_for_each(|member| out.string(&member))
            }
            Kind::SortedSet => {
                let set = typed::<PagedSortedSet>(self.value);
                out.count(set.len())?;
                // From the highest down, Redis inserts each at the head of its skiplist.
                set.iter().rev().try_for_each(|(member, score)| {
                    out.string(member)?;
                    out.write_all(&score.to_le_bytes())
                })
            }
            Kind::Hash => write_hash(out, typed(self.value), self.type_byte),
            Kind::Stream => typed::<PagedStream>(self.value).existing().map_or(Ok(()), |it| {
                stream::write(out, it, self.type_byte, self.has_new_listpacks)
            }),
        }
    }
}

fn write_hash(out: &mut impl Write, hash: HashView<'_>, byte: u8) -> io::Result<()> {
    let earliest_ms = PagedHash::next_deadline_ms(hash).map_or(0, field_deadline);
    if byte == type_byte::REDIS_TIMED_HASH {
        out.time(Some(earliest_ms))?;
    }
    let fields = hash.at(0);
    out.count(fields.len())?;
    fields.iter().try_for_each(|entry| {
        let deadline_ms = entry.deadline_ms.map(field_deadline);
        if byte == type_byte::REDIS_TIMED_HASH {
            out.length(deadline_ms.map_or(0, |it| it.saturating_sub(earliest_ms) + 1))?;
        }
        out.string(entry.field)?;
        out.string(entry.value)?;
        if byte == type_byte::VALKEY_TIMED_HASH {
            out.time(deadline_ms)?;
        }
        Ok(())
    })
}
