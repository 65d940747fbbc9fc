//! Commands on sort.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
