//! Requests that are encoded once and then patched in place, so that making one costs nanoseconds.
//!
//! In a command's text these have a fixed width and change with every request:
//!
//! | Slot | Becomes |
//! |---|---|
//! | `{id}` | 8 hex digits that look random and identify the item |
//! | `{group}` | The same for the item's group of 1000 |
//! | `{record}` | A 64-byte record |
//! | `{10..99}` | A random number in the range, whose ends have equally many digits |
//!
//! `{0x00ff}` stands for fixed bytes, given in hex.

use std::sync::LazyLock;

use fastrand::Rng;

use crate::support::encode;

const GROUP_ITEMS: u32 = 1000;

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
    Record,
    Fixed(&'static [u8]),
    Number { low: u64, high: u64 },
}

/// Pipelined requests, ready to send.
#[derive(Clone)]
pub struct Batch {
    bytes: Vec<u8>,
    requests: Vec<Request>,
}

#[derive(Clone)]
struct Request {
    /// Where each slot lies in the batch.
    slots: Vec<(std::ops::Range<usize>, Slot)>,
    end: usize,
}

impl Batch {
    /// `length` requests, taking `commands` in turn.
    pub fn new<'a>(commands: impl Iterator<Item = &'a str>, length: usize) -> Self {
        let mut batch = Self { bytes: Vec::new(), requests: Vec::new() };
        commands.take(length).for_each(|command| batch.add(command));
        batch
    }

    fn add(&mut self, command: &str) {
        // Each slot is first laid out as a run of zeros, which nothing else in a request holds.
        let mut pieces = command.split(['{', '}']);
        let (mut text, mut slots) = (String::new(), Vec::new());
        while let Some(plain) = pieces.next() {
            text += plain;
            if let Some((slot, width)) = pieces.next().map(parse_slot) {
                text += &"\0".repeat(width);
                slots.push((width, slot));
            }
        }
        let mut position = self.bytes.len();
        encode(&mut self.bytes, &text.split(' ').collect::<Vec<_>>());
        let place = |(width, slot)| {
            let start = position + memchr::memchr(0, &self.bytes[position..]).expect("a slot");
            position = start + width;
            (start..position, slot)
        };
        self.requests
            .push(Request { slots: slots.into_iter().map(place).collect(), end: self.bytes.len() });
    }

    /// Patches in one item per request while there are any. Returns the bytes and the request count.
    pub fn fill(&mut self, source: &mut Source) -> (&[u8], usize) {
        let (mut end, mut count) = (0, 0);
        for request in &self.requests {
            let Some(item) = source.next_item() else { break };
            for (place, slot) in &request.slots {
                source.write(*slot, item, &mut self.bytes[place.clone()]);
            }
            (end, count) = (request.end, count + 1);
        }
        (&self.bytes[..end], count)
    }
}

fn parse_slot(name: &str) -> (Slot, usize) {
    match (name, name.split_once("..")) {
        ("id", _) => (Slot::Id, 8),
        ("group", _) => (Slot::Group, 8),
        ("record", _) => (Slot::Record, RECORD_BYTES),
        _ if name.starts_with("0x") => {
            let bytes = hex::decode(&name[2..]).expect("hex digits").leak();
            (Slot::Fixed(bytes), bytes.len())
        }
        (_, Some((low, high))) if low.len() == high.len() => {
            let number = |text: &str| text.parse().expect("a range of numbers");
            (Slot::Number { low: number(low), high: number(high) }, low.len())
        }
        _ => panic!("{{{name}}} is not a slot"),
    }
}

/// Which of a number of items the requests are about.
#[derive(Clone, Copy)]
pub enum Items {
    EachOnce(u32),
    AtRandom(u32),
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
        Self { items, taken: 0, next_record: rng.usize(..RECORD_COUNT), rng, records: &RECORDS }
    }

    fn next_item(&mut self) -> Option<u32> {
        match self.items {
            Items::AtRandom(count) => Some(self.rng.u32(..count)),
            Items::EachOnce(count) if self.taken == count => None,
            Items::EachOnce(_) => {
                self.taken += 1;
                Some(self.taken - 1)
            }
        }
    }

    fn write(&mut self, slot: Slot, item: u32, out: &mut [u8]) {
        match slot {
            Slot::Id => out.copy_from_slice(&scrambled_hex(item)),
            Slot::Group => out.copy_from_slice(&scrambled_hex(item / GROUP_ITEMS)),
            Slot::Fixed(bytes) => out.copy_from_slice(bytes),
            Slot::Record => {
                out.copy_from_slice(&self.records[self.next_record]);
                self.next_record = (self.next_record + 1) % RECORD_COUNT;
            }
            Slot::Number { low, high } => {
                let number = self.rng.u64(low..=high);
                out.copy_from_slice(itoa::Buffer::new().format(number).as_bytes());
            }
        }
    }
}

/// Every step can be undone, so different numbers give different digits.
fn scrambled_hex(number: u32) -> [u8; 8] {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b1);
    let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b);
    std::array::from_fn(|digit| b"0123456789abcdef"[(mixed >> (28 - 4 * digit)) as usize & 15])
}
