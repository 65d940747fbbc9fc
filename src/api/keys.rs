//! The keys of a file or folder, read without a store.

use std::borrow::Cow;
use std::path::Path;

use super::Error;
use crate::transfer::{Item, Location, Progress, TransferError};
use crate::value::hash::PagedHash;
use crate::value::list::PagedList;
use crate::value::set::PagedSet;
use crate::value::sorted_set::PagedSortedSet;
use crate::value::stream::{End, Id, PagedStream};
use crate::value::string::PagedString;
use crate::value::{Kind, Layout, ValueRef, View};

/// A key as it is stored, even if its deadline has passed.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// The number of its database.
    pub db: usize,
    /// Its name.
    pub name: &'a [u8],
    /// When it expires, in Unix milliseconds. It is never given for a [`Value::Unsupported`].
    pub deadline_ms: Option<u64>,
    /// Or what it is, if Perdure has no type for it.
    stored: Result<ValueRef<'a>, &'a str>,
}

/// What a [`Key`] holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A string, which may be a counter, a bitmap or a HyperLogLog.
    String(Cow<'a, [u8]>),
    /// A list's elements, from left to right.
    List(Vec<&'a [u8]>),
    /// A set's members, in no particular order.
    Set(Vec<Vec<u8>>),
    /// A sorted set's members with their scores, lowest first.
    SortedSet(Vec<(&'a [u8], f64)>),
    /// A hash's fields, in no particular order.
    Hash(Vec<Field<'a>>),
    /// A stream's entries, oldest first, without its consumer groups.
    Stream(Vec<StreamEntry<'a>>),
    /// Describes a value that Perdure has no type for, such as a module's.
    Unsupported(&'a str),
}

/// A field of a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its value.
    pub value: &'a [u8],
    /// When it expires, in Unix milliseconds.
    pub deadline_ms: Option<u64>,
}

/// An entry of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamEntry<'a> {
    /// The two parts of its id: milliseconds and a sequence number.
    pub id: (u64, u64),
    /// Its names and values.
    pub fields: Vec<(&'a [u8], &'a [u8])>,
}

/// Hands `visit` every key of a snapshot, an RDB, an AOF, a JSONL file or a data folder.
///
/// The source is never changed, and a folder's server may be running. A snapshot, an RDB and a JSONL
/// file are streamed. A checksum may come last, so trust what `visit` got only once this has
/// returned `Ok`. That holds any warnings, such as of an unfinished last write that was left out.
///
/// An error from `visit` ends the reading, and is returned.
///
/// ```
/// use perdure::{Store, Value};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let store = Store::open_with(folder, "dbfilename dump.rdb")?;
/// let mut connection = store.connect()?;
/// connection.run(&["ZADD", "scores", "7", "ann"])?;
/// connection.run(&["SAVE"])?;
///
/// // The folder's snapshot, and the RDB beside it.
/// for source in [folder, &folder.join("dump.rdb")] {
///     let mut names = Vec::new();
///     perdure::read_keys(source, |key| {
///         assert_eq!(key.value(), Value::SortedSet(vec![(b"ann", 7.0)]));
///         names.push(key.name.to_vec());
///         Ok::<(), perdure::Error>(())
///     })?;
///     assert_eq!(names, [b"scores"]);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read_keys<E: From<Error>>(
    source: impl AsRef<Path>,
    mut visit: impl FnMut(Key<'_>) -> Result<(), E>,
) -> Result<Vec<String>, E> {
    let (progress, mut stopped_by) = (Progress::default(), None);
    let location = Location::find(source.as_ref(), None).map_err(Error::other)?;
    let mut source = location.open(&progress).map_err(Error::other)?;
    let read = source.read(&progress, &mut |item: Item| {
        Key::of(item).map_or(Ok(()), &mut visit).map_err(|error| {
            stopped_by = Some(error);
            TransferError::Refused(String::new())
        })
    });
    stopped_by.map_or_else(|| Ok(read.map_err(Error::other)?), Err)?;
    Ok(source.into_warnings())
}

impl<'a> Key<'a> {
    fn of(item: Item<'a>) -> Option<Self> {
        let (db, name, deadline_ms, stored) = match item {
            Item::Key(key) => (key.db, key.name, key.deadline_ms, Ok(key.value)),
            Item::Foreign { db, name, reason } => (db, name, None, Err(reason)),
            Item::Library(_) => return None,
        };
        Some(Self { db, name, deadline_ms, stored })
    }

    /// Unpacks the value, which takes time in proportion to its size.
    pub fn value(&self) -> Value<'a> {
        self.stored.map_or_else(Value::Unsupported, unpack)
    }
}

fn unpack(value: ValueRef<'_>) -> Value<'_> {
    fn view<L: Layout>(value: ValueRef<'_>) -> View<'_, L> {
        value.view().expect("the kind was matched")
    }
    match value.kind() {
        Kind::String => Value::String(view::<PagedString>(value).to_bytes()),
        Kind::List => Value::List(view::<PagedList>(value).iter().collect()),
        Kind::Set => Value::Set(view::<PagedSet>(value).iter().map(|it| it.to_vec()).collect()),
        Kind::SortedSet => Value::SortedSet(view::<PagedSortedSet>(value).iter().collect()),
        Kind::Hash => {
            let entries = view::<PagedHash>(value).at(0).iter();
            let fields = entries.map(|it| Field {
                name: it.field,
                value: it.value,
                deadline_ms: it.deadline_ms,
            });
            Value::Hash(fields.collect())
        }
        Kind::Stream => {
            let stream = view::<PagedStream>(value).existing().expect("a stored stream exists");
            let entries = stream.entries.range(Id::MIN, Id::MAX, End::Front);
            let entries = entries
                .map(|it| StreamEntry { id: (it.id.ms, it.id.seq), fields: it.fields().collect() });
            Value::Stream(entries.collect())
        }
    }
}
