//! What a key holds, cut down to enough to tell whether and how it differs from another.
//!
//! - Equal content gives equal digests, whatever its encoding and the order it is stored in.
//! - Deadlines are kept as they are, so that two fingerprints can be compared at any later time.
//! - Left out is what servers do not replicate: when consumers were seen, and idempotent ids.

use std::sync::LazyLock;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::interop::Needs;
use crate::log::random_bytes;
use crate::transfer::Key;
use crate::value::hash::{HashView, PagedHash};
use crate::value::hyperloglog::Sketch;
use crate::value::list::PagedList;
use crate::value::set::PagedSet;
use crate::value::sorted_set::PagedSortedSet;
use crate::value::stream::{self, End, Id, PagedStream};
use crate::value::string::{MAX_PACKED_BYTES, PagedString, StrView};
use crate::value::{Kind, Layout, ValueRef, View};

/// New in each run, so that a collision does not happen twice and cannot be prepared.
static SEED: LazyLock<u64> = LazyLock::new(|| u64::from_le_bytes(random_bytes()));

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub struct Fingerprint {
    pub deadline_ms: Option<u64>,
    pub content: Content,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub enum Content {
    String(Digest),
    /// The registers, so that neither the encoding nor the cached count matters.
    HyperLogLog(u64),
    List(Digest),
    Set(Digest),
    SortedSet(Digest),
    /// The fields without a deadline, and the others in order of theirs.
    Hash(Digest, Vec<TimedField>),
    Stream(Box<Stream>),
    Library(Digest),
    /// Its content is not known. Naming the side keeps two from being equal.
    Unsupported {
        reason: String,
        is_in_a: bool,
    },
}

/// Of `len` bytes or elements.
#[derive(Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Digest {
    pub len: u64,
    hash: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct TimedField {
    pub deadline_ms: u64,
    /// Of its name and value.
    pub hash: u64,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub struct Stream {
    pub entries: Digest,
    pub last_id: (u64, u64),
    /// Of the entries added, deleted and read. `None` if the source may have had to guess them.
    pub counters: Option<(u64, (u64, u64))>,
    /// In order of name.
    pub groups: Vec<Group>,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub struct Group {
    pub name: Vec<u8>,
    pub last_delivered_id: (u64, u64),
    pub entries_read: Option<u64>,
    pub consumers: Digest,
    /// Their ids and consumers.
    pub pending: Digest,
    /// When and how often each pending entry was delivered.
    pub deliveries: Digest,
}

impl Fingerprint {
    /// `keeps_counters` is for a source that is known to store a stream's counters.
    #[inline]
    pub fn of(key: Key<'_>, keeps_counters: bool) -> Self {
        fn view<L: Layout>(value: ValueRef<'_>) -> View<'_, L> {
            value.view().unwrap_or_default()
        }
        let content = match key.value.kind() {
            Kind::String => of_string(view::<PagedString>(key.value)),
            Kind::List => {
                let elements = view::<PagedList>(key.value).iter();
                Content::List(Digest::in_order(elements.map(|it| hash(&[it]))))
            }
            Kind::Set => {
                let members = view::<PagedSet>(key.value).iter();
                Content::Set(Digest::default().with_all(members.map(|it| hash(&[&it]))))
            }
            Kind::SortedSet => {
                // Adding zero makes 0 of -0, which servers store as either.
                let scored =
                    |(member, score): (_, f64)| hash(&[member, &(score + 0.0).to_le_bytes()]);
                let elements = view::<PagedSortedSet>(key.value).iter();
                Content::SortedSet(Digest::default().with_all(elements.map(scored)))
            }
            Kind::Hash => of_hash(view::<PagedHash>(key.value)),
            Kind::Stream => {
                let stream = view::<PagedStream>(key.value).existing();
                let has_counters =
                    keeps_counters || Needs::of(key.value).includes(Needs::STREAM_COUNTERS);
                of_stream(stream.expect("a stored stream exists"), has_counters)
            }
        };
        Self { deadline_ms: key.deadline_ms, content }
    }

    pub fn of_library(code: &[u8]) -> Self {
        Self { deadline_ms: None, content: Content::Library(Digest::of_bytes(code)) }
    }

    /// With no types named, everything is.
    #[inline]
    pub fn is_among(&self, kinds: &[Kind]) -> bool {
        let kind = match self.content {
            Content::String(_) | Content::HyperLogLog(_) => Kind::String,
            Content::List(_) => Kind::List,
            Content::Set(_) => Kind::Set,
            Content::SortedSet(_) => Kind::SortedSet,
            Content::Hash(..) => Kind::Hash,
            Content::Stream(_) => Kind::Stream,
            Content::Library(_) | Content::Unsupported { .. } => return kinds.is_empty(),
        };
        kinds.is_empty() || kinds.contains(&kind)
    }

    pub fn is_unsupported(&self) -> bool {
        matches!(self.content, Content::Unsupported { .. })
    }

    #[inline]
    pub fn has_expired(&self, now_ms: u64) -> bool {
        let is_over = |deadline_ms: u64| deadline_ms < now_ms;
        self.deadline_ms.is_some_and(is_over)
            || matches!(&self.content, Content::Hash(Digest { len: 0, .. }, timed)
                if timed.last().is_none_or(|field| is_over(field.deadline_ms)))
    }

    /// What is left of it at that time.
    pub fn at(&self, now_ms: u64) -> Option<Self> {
        let mut left = (!self.has_expired(now_ms)).then(|| self.clone())?;
        if let Content::Hash(_, timed) = &mut left.content {
            timed.retain(|field| field.deadline_ms >= now_ms);
        }
        Some(left)
    }
}

impl Digest {
    #[inline]
    fn of_bytes(bytes: &[u8]) -> Self {
        Self { len: bytes.len() as u64, hash: hash(&[bytes]) }
    }

    /// Adds the hashes of elements whose order does not matter.
    pub fn with_all(self, hashes: impl Iterator<Item = u64>) -> Self {
        hashes.fold(self, |sum, it| Self { len: sum.len + 1, hash: sum.hash.wrapping_add(it) })
    }

    fn in_order(hashes: impl Iterator<Item = u64>) -> Self {
        let placed = |(it, index): (u64, u64)| hash(&[&it.to_le_bytes(), &index.to_le_bytes()]);
        Self::default().with_all(hashes.zip(0..).map(placed))
    }
}

/// Where one part ends and the next begins matters.
#[inline]
pub fn hash(parts: &[&[u8]]) -> u64 {
    parts.iter().fold(*SEED, |seed, part| xxh3_64_with_seed(part, seed))
}

#[inline]
fn of_string(string: StrView<'_>) -> Content {
    if let Some(registers) = Sketch::open(string).and_then(|it| it.registers().ok()) {
        return Content::HyperLogLog(hash(&[registers.values()]));
    }
    if string.len() <= MAX_PACKED_BYTES {
        return Content::String(Digest::of_bytes(&string.to_bytes()));
    }
    let mut hasher = Xxh3::with_seed(*SEED);
    string.runs(0..string.len()).for_each(|run| hasher.update(run));
    Content::String(Digest { len: string.len() as u64, hash: hasher.digest() })
}

fn of_hash(fields: HashView<'_>) -> Content {
    let mut timed = Vec::new();
    let lasting = Digest::default().with_all(fields.at(0).iter().filter_map(|entry| {
        let hash = hash(&[entry.field, entry.value]);
        timed.extend(entry.deadline_ms.map(|deadline_ms| TimedField { deadline_ms, hash }));
        entry.deadline_ms.is_none().then_some(hash)
    }));
    timed.sort_unstable();
    Content::Hash(lasting, timed)
}

fn of_stream(PagedStream { entries, groups, .. }: &PagedStream, has_counters: bool) -> Content {
    let of_entry = |entry: stream::Entry| {
        let chain = |seed, (name, value)| xxh3_64_with_seed(value, xxh3_64_with_seed(name, seed));
        entry.fields().fold(hash(&[&bytes_of(entry.id)]), chain)
    };
    let all = entries.range(Id::MIN, Id::MAX, End::Front);
    Content::Stream(Box::new(Stream {
        entries: Digest::default().with_all(all.map(of_entry)),
        last_id: pair_of(entries.last_id),
        counters: has_counters.then(|| (entries.added, pair_of(entries.max_deleted_id))),
        groups: groups.iter().map(|(name, group)| of_group(name, group)).collect(),
    }))
}

fn of_group(name: &[u8], group: &stream::Group) -> Group {
    let owned = |it: stream::Pending| {
        hash(&[&bytes_of(it.id), &[it.owner.is_some().into()], group.name_of(it.owner)])
    };
    let delivered = |it: stream::Pending| {
        hash(&[&bytes_of(it.id), &it.delivered_ms.to_le_bytes(), &it.deliveries.to_le_bytes()])
    };
    Group {
        name: name.into(),
        last_delivered_id: pair_of(group.last_delivered_id),
        entries_read: group.entries_read,
        consumers: Digest::default().with_all(group.consumers().map(|(name, _)| hash(&[name]))),
        pending: Digest::default().with_all(group.pending.from(Id::MIN).map(owned)),
        deliveries: Digest::default().with_all(group.pending.from(Id::MIN).map(delivered)),
    }
}

fn pair_of(id: Id) -> (u64, u64) {
    (id.ms, id.seq)
}

fn bytes_of(id: Id) -> [u8; 16] {
    (u128::from(id.ms) << 64 | u128::from(id.seq)).to_le_bytes()
}
