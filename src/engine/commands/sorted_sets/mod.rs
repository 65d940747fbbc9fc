//! Commands on sorted_sets.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
