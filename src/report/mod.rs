//! What `inspect` and `check` find, as data and as something to read.

mod check;
mod html;
mod inspect;
mod prefixes;
mod table;
mod thresholds;
mod treemap;
mod written;

pub use check::{Check, Damage, Repair};
pub use inspect::{Inspection, Inspector};
pub use written::Written;
