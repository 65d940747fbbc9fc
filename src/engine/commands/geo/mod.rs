//! Commands on geo.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
