//! Sums up where a source's bytes go. Its memory does not grow with the number of keys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;

use super::prefixes::{Prefix, Prefixes};
use super::table::{Row, Table, share, size};
use super::thresholds::just_past;
use crate::config::Encodings;
use crate::transfer::{Bytes, Counts, Item, Key, Shown, Sink, TransferError};
use crate::value::hash::PagedHash;
use crate::value::list::PagedList;
use crate::value::set::PagedSet;
use crate::value::sorted_set::PagedSortedSet;
use crate::value::stream::PagedStream;
use crate::value::string::PagedString;
use crate::value::{Kind, ValueRef};

const DAY_MS: u64 = 86_400_000;
/// Each span of time left, with its end.
const TTL_SPANS: [(&str, u64); 8] = [
    ("already expired", 1),
    ("under a minute", 60_000),
    ("under an hour", 3_600_000),
    ("under a day", DAY_MS),
    ("under a week", 7 * DAY_MS),
    ("under 30 days", 30 * DAY_MS),
    ("under a year", 365 * DAY_MS),
    ("a year or more", u64::MAX),
];

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub keys: u64,
    /// Of names, values and deadlines as Perdure holds them in memory.
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Inspection {
    pub source: String,
    #[serde(flatten)]
    counts: Counts,
    pub bytes: u64,
    types: BTreeMap<&'static str, Tally>,
    databases: BTreeMap<usize, Tally>,
    pub prefixes: Vec<Prefix>,
    prefix_error_bytes: u64,
    biggest: Vec<BigKey>,
    ttls: Vec<Span>,
    thresholds: Vec<Threshold>,
    pub notes: Vec<String>,
    #[serde(skip)]
    max_rows: usize,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct BigKey {
    bytes: u64,
    db: usize,
    key: Bytes<'static>,
    #[serde(rename = "type")]
    kind: &'static str,
    /// Elements, or the bytes of a string.
    length: usize,
}

#[derive(Serialize)]
struct Span {
    ttl: &'static str,
    #[serde(flatten)]
    tally: Tally,
}

#[derive(Serialize)]
struct Threshold {
    setting: &'static str,
    limit: usize,
    /// The limit that would fit all these keys.
    needed: usize,
    #[serde(flatten)]
    tally: Tally,
    example: Bytes<'static>,
}

pub struct Inspector {
    found: Inspection,
    now_ms: u64,
    limits: Encodings,
    prefixes: Prefixes,
    biggest: BinaryHeap<Reverse<BigKey>>,
}

impl Tally {
    pub fn add(&mut self, bytes: u64) {
        self.keys += 1;
        self.bytes += bytes;
    }
}

impl Inspector {
    /// `max_rows` limits the lists of keys and of prefixes.
    pub fn new(
        source: String,
        now_ms: u64,
        limits: Encodings,
        separators: &[u8],
        max_rows: usize,
    ) -> Self {
        let spans = TTL_SPANS.iter().map(|span| span.0).chain(["no TTL"]);
        let found = Inspection {
            source,
            counts: Counts::default(),
            bytes: 0,
            types: BTreeMap::new(),
            databases: BTreeMap::new(),
            prefixes: Vec::new(),
            prefix_error_bytes: 0,
            biggest: Vec::new(),
            ttls: spans.map(|ttl| Span { ttl, tally: Tally::default() }).collect(),
            thresholds: Vec::new(),
            notes: Vec::new(),
            max_rows,
        };
        Self {
            found,
            now_ms,
            limits,
            prefixes: Prefixes::new(separators),
            biggest: BinaryHeap::new(),
        }
    }

    pub fn finish(self, notes: Vec<String>) -> Inspection {
        let mut found = Inspection { notes, ..self.found };
        found.biggest = self.biggest.into_sorted_vec().into_iter().map(|key| key.0).collect();
        found.prefix_error_bytes = self.prefixes.max_error_bytes;
        found.prefixes = self.prefixes.into_tree();
        found.thresholds.sort_by_key(|it| (Reverse(it.tally.bytes), it.setting));
        found
    }

    fn add(&mut self, key: Key<'_>) {
        let (found, kind) = (&mut self.found, key.value.kind().name());
        let (bytes, length) = (bytes_of(key), length_of(key.value));
        found.bytes += bytes;
        found.types.entry(kind).or_default().add(bytes);
        found.databases.entry(key.db).or_default().add(bytes);
        self.prefixes.add(key.name, bytes);

        let span = key.deadline_ms.map_or(TTL_SPANS.len(), |deadline_ms| {
            TTL_SPANS.partition_point(|span| span.1 <= deadline_ms.saturating_sub(self.now_ms))
        });
        found.ttls[span].tally.add(bytes);

        let is_full = self.biggest.len() >= found.max_rows;
        if !is_full || self.biggest.peek().is_some_and(|least| least.0.bytes < bytes) {
            let name = key.name.to_vec().into();
            self.biggest.push(Reverse(BigKey { bytes, db: key.db, key: name, kind, length }));
            if is_full {
                self.biggest.pop();
            }
        }

        let Some(excess) = just_past(key.value, length, &self.limits) else { return };
        let known = found.thresholds.iter().position(|it| it.setting == excess.setting);
        let index = known.unwrap_or_else(|| {
            found.thresholds.push(Threshold {
                setting: excess.setting,
                limit: excess.limit,
                needed: 0,
                tally: Tally::default(),
                example: key.name.to_vec().into(),
            });
            found.thresholds.len() - 1
        });
        let threshold = &mut found.thresholds[index];
        threshold.needed = threshold.needed.max(excess.needed);
        threshold.tally.add(bytes);
    }
}

impl Sink for Inspector {
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        self.found.counts.add(item);
        if let Item::Key(key) = item {
            self.add(key);
        }
        Ok(())
    }
}

fn bytes_of(key: Key<'_>) -> u64 {
    let value_bytes = match key.value {
        ValueRef::Packed(_, bytes) => bytes.len(),
        ValueRef::Paged(paged) => paged.heap_bytes(),
    };
    (key.name.len() + value_bytes + key.deadline_ms.map_or(0, |_| size_of::<u64>())) as u64
}

fn length_of(value: ValueRef<'_>) -> usize {
    let length = match value.kind() {
        Kind::String => value.view::<PagedString>().map(|it| it.len()),
        Kind::List => value.view::<PagedList>().map(|it| it.len()),
        Kind::Set => value.view::<PagedSet>().map(|it| it.len()),
        Kind::SortedSet => value.view::<PagedSortedSet>().map(|it| it.len()),
        Kind::Hash => value.view::<PagedHash>().map(|it| it.at(0).len()),
        Kind::Stream => {
            value.view::<PagedStream>().and_then(|it| Some(it.existing()?.entries.len()))
        }
    };
    length.unwrap_or(0)
}

impl Inspection {
    pub(super) fn headline(&self) -> String {
        format!("{} in {}", size(self.bytes), self.counts)
    }

    /// Only those that have rows.
    pub(super) fn tables(&self) -> Vec<Table> {
        let table = |title: &str, headings, rows| Table { title: title.into(), headings, rows };
        let mut types: Vec<_> = self.types.iter().collect();
        types.sort_by_key(|(_, tally)| Reverse(tally.bytes));
        let types = types.into_iter().map(|(kind, tally)| self.row(*tally, kind));
        let databases = self.databases.iter().map(|(db, tally)| self.row(*tally, db));
        let ttls = self.ttls.iter().filter(|span| span.tally.keys > 0);
        let ttls = ttls.map(|span| self.row(span.tally, span.ttl));
        let thresholds = self.thresholds.iter().map(|it| {
            let Threshold { setting, limit, needed, .. } = it;
            let example = Shown(&it.example);
            self.row(
                it.tally,
                format!("{setting} is {limit}; {needed} would fit these, such as {example}"),
            )
        });
        let tables = [
            table("By type", &["keys", "bytes", "share", "type"], types.collect()),
            table("By database", &["keys", "bytes", "share", "database"], databases.collect()),
            table("By time to live", &["keys", "bytes", "share", "time left"], ttls.collect()),
            self.prefix_table(),
            table(
                "Biggest keys",
                &["type", "length", "bytes", "database, key"],
                self.biggest_rows(),
            ),
            table(
                "Just past an encoding threshold",
                &["keys", "bytes", "share", "setting"],
                thresholds.collect(),
            ),
        ];
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }

    fn row(&self, tally: Tally, label: impl fmt::Display) -> Row {
        let share = share(tally.bytes, self.bytes);
        let (keys, percent) =
            (HumanCount(tally.keys).to_string(), format!("{:.1}%", 100.0 * share));
        Row { figures: vec![keys, size(tally.bytes), percent], share, label: label.to_string() }
    }

    fn biggest_rows(&self) -> Vec<Row> {
        let row = |key: &BigKey| Row {
            figures: vec![
                key.kind.into(),
                HumanCount(key.length as u64).to_string(),
                size(key.bytes),
            ],
            share: share(key.bytes, self.biggest[0].bytes),
            label: format!("{}  {}", key.db, Shown(&key.key)),
        };
        self.biggest.iter().map(row).collect()
    }

    /// The heaviest prefixes of any depth, each under its parent.
    fn prefix_table(&self) -> Table {
        fn walk<'a>(prefixes: &'a [Prefix], depth: usize, all: &mut Vec<(usize, &'a Prefix)>) {
            for prefix in prefixes.iter().map(Prefix::longest_form) {
                all.push((depth, prefix));
                walk(&prefix.children, depth + 1, all);
            }
        }
        let mut all = Vec::new();
        walk(&self.prefixes, 0, &mut all);
        let mut chosen: Vec<_> = (0..all.len()).collect();
        chosen.sort_by_key(|&index| Reverse(all[index].1.tally.bytes));
        chosen.truncate(self.max_rows);
        chosen.sort_unstable();
        let rows = chosen.into_iter().map(|index| all[index]).map(|(depth, it)| {
            self.row(it.tally, format!("{}{}", "  ".repeat(depth), Shown(&it.prefix)))
        });
        let title = match self.prefix_error_bytes {
            0 => "By prefix".into(),
            bytes => format!(
                "By prefix (there are so many that each may be up to {} short)",
                size(bytes)
            ),
        };
        Table { title, headings: &["keys", "bytes", "share", "prefix"], rows: rows.collect() }
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}: {}", self.source, self.headline())?;
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
        self.tables().iter().try_for_each(|table| write!(out, "\n{table}"))
    }
}
