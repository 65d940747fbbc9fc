//! Commands on hyperloglog.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
