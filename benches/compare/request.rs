//! Requests that are encoded once and then patched in place, so that making one costs nanoseconds.
//!
//! In a command's text these have a fixed width and change with every request:
//!
//! | Slot | Becomes |
//! |---|---|
//! | `{id}` | 8 hex digits that look random and identify the item |
//! | `{group}` | The same for the item's group of 1000 |
//! | `{any}` | The same for another item, picked at random |
//! | `{n}` | The item's number plus 1,000,000,000 |
//! | `{tick}` | A number of 10 digits that rises with every item, and never comes again |
//! | `{record}` | A 64-byte record |
//! | `{10..99}` | A random number in the range, whose ends have equally many digits |
//!
//! `{0x00ff}` stands for fixed bytes, given in hex, and `{text:100}` for that many bytes of records.
//! Commands joined by ` ; ` are a *round*: they are about one item, and sent in that order.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;

const GROUP_ITEMS: u32 = 1000;

pub const ROUND_SEPARATOR: &str = " ; ";

/// Keeps numbers that count from zero at one width.
const TEN_DIGITS: u64 = 1_000_000_000;

/// A prime above any number of items, so that steps of this size visit each before any again.
const STRIDE: u64 = 2_654_435_761;

static TICKS: AtomicU64 = AtomicU64::new(2 * TEN_DIGITS);

const RECORD_BYTES: usize = 64;

/// Far more than fit in a compressor's window, so that whole records seldom repeat within one.
const RECORD_COUNT: usize = 1 << 18;

static RECORDS: LazyLock<Vec<[u8; RECORD_BYTES]>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(1);
    (0..RECORD_COUNT).map(|_| record(&mut rng)).collect()
});

/// Like `{"id":4821907,"name":"marisa","plan":"team","total_score":83125}`.
fn record(rng: &mut Rng) -> [u8; RECORD_BYTES] {
    let mut pick = |letters: &[u8]| char::from(letters[rng.usize(..letters.len())]);
    let name: String = (0..3).flat_map(|_| [pick(b"bdfghjklmnprstvz"), pick(b"aeiou")]).collect();
    let plan = ["free", "team", "plus", "demo"][rng.usize(..4)];
    let (id, score) = (rng.u32(1_000_000..10_000_000), rng.u32(10_000..100_000));
    let text = format!(r#"{{"id":{id},"name":"{name}","plan":"{plan}","total_score":{score}}}"#);
    text.as_bytes().try_into().expect("every part of a record has a fixed width")
}

#[derive(Clone, Copy)]
enum Slot {
    Id,
    Group,
    Any,
    Ordinal,
    Tick,
    Record,
    Number { low: u64, high: u64 },
}

/// What a pair of braces stands for.
enum Filler {
    Changing { slot: Slot, width: usize },
    Fixed(Vec<u8>),
}

/// Pipelined requests, ready to send.
#[derive(Clone)]
pub struct Batch {
    bytes: Vec<u8>,
    requests: Vec<Request>,
    /// How many requests go out at once, and the first of those that go next.
    length: usize,
    next: usize,
    item: Item,
}

#[derive(Clone)]
struct Request {
    /// Where each slot lies in the batch.
    slots: Vec<(std::ops::Range<usize>, Slot)>,
    end: usize,
    starts_round: bool,
}

#[derive(Clone, Copy, Default)]
struct Item {
    number: u32,
    tick: u64,
}

impl Batch {
    /// `length` requests at a time, taking `rounds` in turn.
    pub fn new<'a>(rounds: impl Iterator<Item = &'a str>, length: usize) -> Self {
        let (bytes, requests, item) = Default::default();
        let mut batch = Self { bytes, requests, length, next: 0, item };
        for round in rounds {
            for (index, command) in round.split(ROUND_SEPARATOR).enumerate() {
                batch.add(command, index == 0);
            }
            if batch.requests.len().is_multiple_of(length) {
                break;
            }
        }
        batch
    }

    fn add(&mut self, command: &str, starts_round: bool) {
        let mut slots = Vec::new();
        self.bytes.extend(format!("*{}\r\n", command.split(' ').count()).bytes());
        for word in command.split(' ') {
            let (mut pieces, mut arg, mut places) = (word.split(['{', '}']), vec![], vec![]);
            while let Some(plain) = pieces.next() {
                arg.extend(plain.bytes());
                match pieces.next().map(parse_filler) {
                    Some(Filler::Fixed(bytes)) => arg.extend(bytes),
                    Some(Filler::Changing { slot, width }) => {
                        places.push((arg.len(), width, slot));
                        arg.resize(arg.len() + width, 0);
                    }
                    None => {}
                }
            }
            self.bytes.extend(format!("${}\r\n", arg.len()).bytes());
            let start = self.bytes.len();
            let place = |(at, width, slot)| (start + at..start + at + width, slot);
            slots.extend(places.into_iter().map(place));
            self.bytes.extend(arg);
            self.bytes.extend(b"\r\n");
        }
        self.requests.push(Request { slots, end: self.bytes.len(), starts_round });
    }

    pub fn is_within_round(&self) -> bool {
        !self.requests[self.next].starts_round
    }

    /// Patches in one item per round while there are any. Returns the bytes and the request count.
    pub fn fill(&mut self, source: &mut Source) -> (&[u8], usize) {
        let start = self.next.checked_sub(1).map_or(0, |last| self.requests[last].end);
        let (mut end, mut count) = (start, 0);
        for request in self.requests[self.next..].iter().take(self.length) {
            if request.starts_round {
                let Some(item) = source.next_item() else { break };
                self.item = item;
            }
            for (place, slot) in &request.slots {
                source.write(*slot, self.item, &mut self.bytes[place.clone()]);
            }
            (end, count) = (request.end, count + 1);
        }
        self.next = (self.next + count) % self.requests.len();
        (&self.bytes[start..end], count)
    }
}

fn parse_filler(name: &str) -> Filler {
    let changing = |slot, width| Filler::Changing { slot, width };
    let number = |text: &str| text.parse().unwrap_or_else(|_| panic!("{{{name}}} is not a slot"));
    if let Some(digits) = name.strip_prefix("0x") {
        return Filler::Fixed(hex::decode(digits).expect("hex digits"));
    }
    if let Some(length) = name.strip_prefix("text:") {
        let (all, length) = (RECORDS.as_flattened(), number(length) as usize);
        return Filler::Fixed(all[fastrand::usize(..all.len() - length)..][..length].to_vec());
    }
    match (name, name.split_once("..")) {
        ("id", _) => changing(Slot::Id, 8),
        ("group", _) => changing(Slot::Group, 8),
        ("any", _) => changing(Slot::Any, 8),
        ("n", _) => changing(Slot::Ordinal, 10),
        ("tick", _) => changing(Slot::Tick, 10),
        ("record", _) => changing(Slot::Record, RECORD_BYTES),
        (_, Some((low, high))) if low.len() == high.len() => {
            changing(Slot::Number { low: number(low), high: number(high) }, low.len())
        }
        _ => panic!("{{{name}}} is not a slot"),
    }
}

/// Which of a number of items the requests are about.
#[derive(Clone, Copy)]
pub enum Items {
    EachOnce(u32),
    AtRandom(u32),
    /// Each in turn, far from the one before, without end. Rounds in flight seldom share an item.
    Scattered(u32),
}

/// Supplies what goes into slots.
pub struct Source {
    items: Items,
    taken: u32,
    rng: Rng,
    records: &'static [[u8; RECORD_BYTES]],
    next_record: usize,
}

impl Source {
    pub fn new(items: Items) -> Self {
        // A fixed seed would have readers trail writers, and one run revisit the last one's keys.
        let mut rng = Rng::new();
        let taken = if let Items::Scattered(count) = items { rng.u32(..count) } else { 0 };
        Self { items, taken, next_record: rng.usize(..RECORD_COUNT), rng, records: &RECORDS }
    }

    fn next_item(&mut self) -> Option<Item> {
        let (number, tick) = match self.items {
            Items::AtRandom(count) => (self.rng.u32(..count), 0),
            Items::EachOnce(count) if self.taken == count => return None,
            Items::EachOnce(_) => {
                self.taken += 1;
                (self.taken - 1, 0)
            }
            Items::Scattered(count) => {
                self.taken = ((u64::from(self.taken) + STRIDE) % u64::from(count)) as u32;
                (self.taken, TICKS.fetch_add(1, Ordering::Relaxed))
            }
        };
        Some(Item { number, tick })
    }

    fn write(&mut self, slot: Slot, item: Item, out: &mut [u8]) {
        let (Items::EachOnce(count) | Items::AtRandom(count) | Items::Scattered(count)) =
            self.items;
        let decimal = |out: &mut [u8], number: u64| {
            out.copy_from_slice(itoa::Buffer::new().format(number).as_bytes());
        };
        match slot {
            Slot::Id => out.copy_from_slice(&scrambled_hex(item.number)),
            Slot::Group => out.copy_from_slice(&scrambled_hex(item.number / GROUP_ITEMS)),
            Slot::Any => out.copy_from_slice(&scrambled_hex(self.rng.u32(..count))),
            Slot::Ordinal => decimal(out, TEN_DIGITS + u64::from(item.number)),
            Slot::Tick => decimal(out, item.tick),
            Slot::Record => {
                out.copy_from_slice(&self.records[self.next_record]);
                self.next_record = (self.next_record + 1) % RECORD_COUNT;
            }
            Slot::Number { low, high } => decimal(out, self.rng.u64(low..=high)),
        }
    }
}

/// Every step can be undone, so different numbers give different digits.
fn scrambled_hex(number: u32) -> [u8; 8] {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b1);
    let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b);
    std::array::from_fn(|digit| b"0123456789abcdef"[(mixed >> (28 - 4 * digit)) as usize & 15])
}
