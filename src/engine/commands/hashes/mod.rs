//! Commands on hashes.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
