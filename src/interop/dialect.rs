//! The servers that output can be meant for, and what each of them can hold.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};
use std::str::FromStr;

use super::encode::has_disputed_element;
use crate::config::Family;
use crate::value::stream::{Id, PagedStream, Retention};
use crate::value::{Paged, ValueRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis62,
    Redis70,
    Redis72,
    Redis74,
    Redis8,
    Valkey8,
    Valkey9,
}

/// What some data has that not every dialect can hold. `|` gives the needs of several values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs(u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{dialect} cannot hold {what}")]
pub struct Unfit {
    pub dialect: Dialect,
    pub what: &'static str,
}

/// A dialect that lacks one of these refuses the value.
const DATA: [(Needs, &str); 3] = [
    (Needs::FIELD_DEADLINES, "deadlines on hash fields"),
    (Needs::RELEASED_ENTRIES, "pending stream entries that belong to no consumer (XNACK)"),
    (Needs::FUNCTIONS, "function libraries"),
];

/// A dialect that lacks one of these takes the value without it.
const BOOKKEEPING: [(Needs, &str); 3] = [
    (Needs::IDEMPOTENCY, "a stream's idempotent ids and their settings"),
    (Needs::STREAM_COUNTERS, "a stream's counts of entries added, deleted and read"),
    (Needs::ACTIVE_TIMES, "the times at which a stream's consumers were last active"),
];

impl Needs {
    pub const NOTHING: Self = Self(0);
    pub const FUNCTIONS: Self = Self(1);
    pub const FIELD_DEADLINES: Self = Self(1 << 1);
    pub const STREAM_COUNTERS: Self = Self(1 << 2);
    pub const ACTIVE_TIMES: Self = Self(1 << 3);
    pub const IDEMPOTENCY: Self = Self(1 << 4);
    pub const RELEASED_ENTRIES: Self = Self(1 << 5);
    /// Old and new servers frame some listpack elements differently, and neither reads the other's.
    pub(super) const NEW_LISTPACKS: Self = Self(1 << 6);

    /// Takes constant time, except for a stream.
    #[inline]
    pub fn of(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Paged(Paged::Stream(stream)) => Self::of_stream(stream),
            _ => Self::FIELD_DEADLINES.when(value.next_deadline_ms().is_some()),
        }
    }

    fn of_stream(stream: &PagedStream) -> Self {
        let PagedStream { entries, groups, idempotency } = stream;
        let has_lost_entries =
            entries.added != entries.len() as u64 || entries.max_deleted_id != Id::MIN;
        let uses_idempotency = idempotency.retention() != Retention::default()
            || idempotency.recorded.max(idempotency.duplicates) > 0
            || idempotency.producers().next().is_some();
        let mut needs = Self::STREAM_COUNTERS.when(has_lost_entries)
            | Self::IDEMPOTENCY.when(uses_idempotency)
            | Self::NEW_LISTPACKS.when(has_disputed_element(entries));
        for (_, group) in groups.iter() {
            // Where a format lacks these, its loaders work them out in this way.
            let is_derived = group.entries_read == entries.added_through(group.last_delivered_id);
            let were_active = group.consumers().all(|(_, it)| it.active_ms == Some(it.seen_ms));
            needs |= Self::STREAM_COUNTERS.when(!is_derived)
                | Self::ACTIVE_TIMES.when(!were_active)
                | Self::RELEASED_ENTRIES.when(group.pending.released_count() > 0);
        }
        needs
    }

    #[inline]
    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NOTHING }
    }

    #[inline]
    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// The dialect that the most servers load and that loses nothing. `family` decides where no
    /// one dialect suits both, unless only Redis can hold the data.
    #[inline]
    pub fn widest(self, family: Family) -> Dialect {
        use Dialect::{Redis8, Redis62, Redis70, Redis72, Redis74, Valkey9};
        let own = if family == Family::Valkey { Valkey9 } else { Redis74 };
        let holds_all = |dialect: &Dialect| dialect.holds().includes(self);
        [Redis62, Redis70, Redis72, own].into_iter().find(holds_all).unwrap_or(Redis8)
    }
}

impl BitOr for Needs {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Needs {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Dialect {
    pub const ALL: [Self; 7] = [
        Self::Redis62,
        Self::Redis70,
        Self::Redis72,
        Self::Redis74,
        Self::Redis8,
        Self::Valkey8,
        Self::Valkey9,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Redis62 => "redis-6.2",
            Self::Redis70 => "redis-7.0",
            Self::Redis72 => "redis-7.2",
            Self::Redis74 => "redis-7.4",
            Self::Redis8 => "redis-8",
            Self::Valkey8 => "valkey-8",
            Self::Valkey9 => "valkey-9",
        }
    }

    /// The dialect of a family's newest release.
    pub fn newest(family: Family) -> Self {
        if family == Family::Valkey { Self::Valkey9 } else { Self::Redis8 }
    }

    #[inline]
    pub(super) fn holds(self) -> Needs {
        let from_7_0 = Needs::FUNCTIONS | Needs::STREAM_COUNTERS;
        let from_7_2 = from_7_0 | Needs::ACTIVE_TIMES;
        let newest = from_7_2 | Needs::FIELD_DEADLINES | Needs::NEW_LISTPACKS;
        match self {
            Self::Redis62 => Needs::NOTHING,
            Self::Redis70 => from_7_0,
            Self::Redis72 | Self::Valkey8 => from_7_2,
            Self::Redis74 => from_7_2 | Needs::FIELD_DEADLINES,
            Self::Valkey9 => newest,
            Self::Redis8 => newest | Needs::IDEMPOTENCY | Needs::RELEASED_ENTRIES,
        }
    }

    /// Fails as the writers do: if data would be lost, and not if only bookkeeping would.
    #[inline]
    pub fn check(self, needs: Needs) -> Result<(), Unfit> {
        self.first_lacking(needs, &DATA).map_or(Ok(()), Err)
    }

    /// The bookkeeping that the writers leave out because these servers have no such thing.
    pub fn drops(self, needs: Needs) -> Option<Unfit> {
        self.first_lacking(needs, &BOOKKEEPING)
    }

    #[inline]
    fn first_lacking(self, needs: Needs, among: &[(Needs, &'static str)]) -> Option<Unfit> {
        let lacking = Needs(needs.0 & !self.holds().0);
        let &(_, what) = among.iter().find(|(need, _)| lacking.includes(*need))?;
        Some(Unfit { dialect: self, what })
    }

    /// Redis 8's is that of 8.0. Its later stream types load under it, and appear only if needed.
    pub(super) fn rdb_version(self) -> u16 {
        match self {
            Self::Redis62 => 9,
            Self::Redis70 => 10,
            Self::Redis72 | Self::Valkey8 => 11,
            Self::Redis74 | Self::Redis8 => 12,
            Self::Valkey9 => super::wire::VALKEY_VERSION,
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Dialect {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
