//! Commands on sets.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
