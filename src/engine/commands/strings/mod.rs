//! Commands on strings.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
