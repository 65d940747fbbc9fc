//! The templates, a file per family of commands. The parent module explains the notation.

mod bitmaps;
mod geo;
mod hashes;
mod hyperloglog;
mod keys;
mod lists;
mod sets;
mod sort;
mod sorted_sets;
mod streams;
mod strings;
mod transactions;

use super::Family;

pub const ALL: [&Family; 12] = [
    &bitmaps::FAMILY,
    &geo::FAMILY,
    &hashes::FAMILY,
    &hyperloglog::FAMILY,
    &keys::FAMILY,
    &lists::FAMILY,
    &sets::FAMILY,
    &sort::FAMILY,
    &sorted_sets::FAMILY,
    &streams::FAMILY,
    &strings::FAMILY,
    &transactions::FAMILY,
];

pub fn named(name: &str) -> &'static Family {
    let found = ALL.into_iter().find(|family| family.name == name);
    found.unwrap_or_else(|| panic!("there is no family called {name}"))
}
