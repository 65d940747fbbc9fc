//! Commands on streams.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
