//! Commands on lists.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
