//! Resident bytes per item, each kind in a fresh server.

use std::time::Duration;

use crate::load::fill;
use crate::report::{Figure, Target, Unit};
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const fn bytes(name: &'static str, title: &'static str) -> Figure {
    Figure::new(name, title, Unit::Bytes, Target::Lead(1.1))
}

const FIGURES: [Figure; 7] = [
    bytes("memory-strings", "Memory per 64-byte string"),
    bytes("memory-counters", "Memory per counter with a TTL"),
    bytes("memory-bitmaps", "Memory per 46-byte bitmap"),
    bytes("memory-small-hashes", "Memory per 6-field hash"),
    bytes("memory-hash-fields", "Memory per field, hashes of 1000"),
    bytes("memory-zset-members", "Memory per member, sorted sets of 1000"),
    bytes("memory-set-members", "Memory per member, sets of 1000"),
];

/// What loads the data for each figure.
const COMMANDS: [&str; FIGURES.len()] = [
    data::STRING,
    data::COUNTER,
    data::BITMAP,
    data::SMALL_HASH,
    data::HASH_FIELD,
    data::SORTED_SET_MEMBER,
    data::SET_MEMBER,
];

pub const PER_ITEM: Scenario = Scenario {
    mean_lead: Some(("Memory per item, geometric mean of the leads", 1.4)),
    ..Scenario::new(&FIGURES, per_item)
};

/// Time for a server to finish growing its tables and to return what it freed.
const SETTLE: Duration = Duration::from_millis(1500);

fn per_item(trial: &mut Trial) {
    let items = trial.scaled(2_000_000);
    for (figure, command) in FIGURES.iter().zip(COMMANDS) {
        if !trial.wants(figure) {
            continue;
        }
        let server = trial.launch(None).start();
        let empty = machine::resident_bytes(&server);
        fill(&server, command, items);
        std::thread::sleep(trial.scaled_time(SETTLE));
        let per_item = (machine::resident_bytes(&server) - empty) / f64::from(items);
        trial.record(figure, per_item, &format!("empty server {}", Unit::Bytes.show(empty)));
    }
}
