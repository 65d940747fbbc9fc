//! One JSON object a line, for each key and function library. `docs/tools.md` has the fields.
//!
//! Reading back what was written gives the same data, down to delivery counts and field deadlines.

mod bytes;
mod stream;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

pub use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{BUFFER_BYTES, Item, Key, MAX_DATABASES, Shown, Sink, TransferError};
use crate::config::Encodings;
use crate::disk::ReadError;
use crate::resp::float::{FloatText, parse_f64};
use crate::value::hash::{Expiry, Hash, PagedHash};
use crate::value::list::{List, PagedList};
use crate::value::set::{PagedSet, Set};
use crate::value::sorted_set::{PagedSortedSet, SortedSet};
use crate::value::stream::{End, PagedStream};
use crate::value::string::{PagedString, Str};
use crate::value::{Kind, Layout, Value, ValueRef, View};

const LIBRARY_TYPE: &str = "function";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why a line cannot be read.
type Problem = Box<dyn std::error::Error>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a, V> {
    #[serde(skip_serializing_if = "Option::is_none")]
    db: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Bytes<'a>>,
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    expire_ms: Option<u64>,
    value: V,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Bytes(Bytes<'a>),
    Elements(Vec<Bytes<'a>>),
    /// Scores are text, because JSON's numbers have no infinity.
    Scored(Vec<(Bytes<'a>, Bytes<'a>)>),
    Fields(Vec<Field<'a>>),
    Stream(stream::Document<'a>),
}

#[derive(Serialize, Deserialize)]
struct Field<'a>(
    Bytes<'a>,
    Bytes<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<u64>,
);

pub fn write_key(out: &mut impl Write, key: Key<'_>) -> io::Result<()> {
    let (kind, expire_ms, value) = (key.value.kind().name(), key.deadline_ms, body(key.value));
    write_line(out, &Line { db: Some(key.db), key: Some(key.name.into()), kind, expire_ms, value })
}

pub fn write_library(out: &mut impl Write, code: &[u8]) -> io::Result<()> {
    let value = Body::Bytes(code.into());
    write_line(out, &Line { db: None, key: None, kind: LIBRARY_TYPE, expire_ms: None, value })
}

fn write_line(out: &mut impl Write, line: &Line<Body>) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

fn body(value: ValueRef<'_>) -> Body<'_> {
    fn view<L: Layout>(value: ValueRef<'_>) -> View<'_, L> {
        value.view().unwrap_or_default()
    }
    match value.kind() {
        Kind::String => Body::Bytes(view::<PagedString>(value).to_bytes().into()),
        Kind::List => Body::Elements(view::<PagedList>(value).iter().map(Bytes::from).collect()),
        // Sets and hashes are sorted, so that equal values make equal lines.
        Kind::Set => {
            let mut members: Vec<_> =
                view::<PagedSet>(value).iter().map(|it| Bytes::from(it.to_vec())).collect();
            members.sort_unstable();
            Body::Elements(members)
        }
        Kind::Hash => {
            let entries = view::<PagedHash>(value).at(0).iter();
            let mut fields: Vec<_> =
                entries.map(|it| Field(it.field.into(), it.value.into(), it.deadline_ms)).collect();
            fields.sort_unstable_by(|one, other| one.0.cmp(&other.0));
            Body::Fields(fields)
        }
        Kind::SortedSet => {
            let mut digits = FloatText::default();
            let elements = view::<PagedSortedSet>(value).iter();
            let texts =
                elements.map(|(it, score)| (it.into(), digits.format(score).to_vec().into()));
            Body::Scored(texts.collect())
        }
        Kind::Stream => {
            let stream = view::<PagedStream>(value).existing().expect("a stored stream exists");
            Body::Stream(stream::Document::of(stream))
        }
    }
}

/// With `losses`, a wrong line is told there and passed over.
pub fn read(
    input: impl Read,
    path: &Path,
    sink: &mut dyn Sink,
    mut losses: Option<&mut Vec<String>>,
) -> Result<(), TransferError> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    let (mut text, mut at, limits) = (Vec::new(), 0, Encodings::default());
    for number in 1u64.. {
        at += text.len();
        text.clear();
        if input.read_until(b'\n', &mut text).map_err(TransferError::io("read", path))? == 0 {
            break;
        }
        if number == 1 && matches!(text[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(TransferError::Refused(format!(
                "{} is in UTF-16, and JSON lines must be in UTF-8. Convert it with \
                 `iconv -f UTF-16 -t UTF-8`.",
                path.display()
            )));
        }
        // Files that were joined can have a mark on any line.
        let line = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
        if line.trim_ascii().is_empty() {
            continue;
        }
        let read = read_line(line, &limits, sink).map_err(|problem| {
            // The parser may quote the line, and counts its places from that line or its value.
            let problem = problem.to_string();
            let problem = Shown(problem.split(" at line ").next().unwrap_or_default().as_bytes());
            ReadError::damaged(path, at, format_args!("line {number} is wrong: {problem}"))
        });
        match (read, &mut losses) {
            (Err(damage), Some(losses)) => losses.push(format!("One line ({damage}).")),
            (read, _) => read??,
        }
    }
    Ok(())
}

/// The inner error is the sink's.
fn read_line(
    text: &[u8],
    limits: &Encodings,
    sink: &mut dyn Sink,
) -> Result<Result<(), TransferError>, Problem> {
    let line: Line<&RawValue> = serde_json::from_slice(text)?;
    if line.kind == LIBRARY_TYPE {
        return Ok(sink.put(Item::Library(&serde_json::from_str::<Bytes>(line.value.get())?)));
    }
    let kind = Kind::ALL.iter().find(|kind| kind.name() == line.kind).ok_or("unknown type")?;
    let (db, name) = (line.db.unwrap_or(0), line.key.ok_or("it has no key")?);
    if db >= MAX_DATABASES {
        return Err("the database's number is too high".into());
    }
    let value = parse_value(*kind, line.value.get(), limits)?;
    if value.as_ref().is_vacant() {
        return Err("a collection is empty".into());
    }
    let deadline_ms = line.expire_ms.map(signed).transpose()?;
    Ok(sink.put(Item::Key(Key { db, name: &name, value: value.as_ref(), deadline_ms })))
}

fn parse_value(kind: Kind, json: &str, limits: &Encodings) -> Result<Value, Problem> {
    const REPEATED: &str = "a member or field is there twice";
    Ok(match kind {
        Kind::String => Str::from(&*serde_json::from_str::<Bytes>(json)?).into(),
        Kind::List => {
            let mut list = List::default();
            for element in serde_json::from_str::<Vec<Bytes>>(json)? {
                list.push(End::Back, &[&element], limits);
            }
            list.into()
        }
        Kind::Set => {
            let mut set = Set::default();
            for member in serde_json::from_str::<Vec<Bytes>>(json)? {
                set.add(&member, limits).then_some(()).ok_or(REPEATED)?;
            }
            set.into()
        }
        Kind::Hash => {
            let mut hash = Hash::default();
            for Field(field, value, deadline_ms) in serde_json::from_str::<Vec<_>>(json)? {
                let expiry = Expiry::Set(deadline_ms.map(signed).transpose()?);
                hash.set(&field, &value, expiry, limits).then_some(()).ok_or(REPEATED)?;
            }
            hash.into()
        }
        Kind::SortedSet => {
            let pairs: Vec<(Bytes, Bytes)> = serde_json::from_str(json)?;
            let scored = pairs.iter().map(|(member, score)| Some((&**member, parse_f64(score)?)));
            let scored = scored.collect::<Option<_>>().ok_or("a score is not a number")?;
            SortedSet::from_elements(scored, limits)?.into()
        }
        Kind::Stream => serde_json::from_str::<stream::Document>(json)?.build(limits)?.into(),
    })
}

/// Times and counts are stored unsigned, but replied and exported signed.
fn signed(number: u64) -> Result<u64, Problem> {
    i64::try_from(number).map(|_| number).map_err(|_| "a time or count is too large".into())
}
