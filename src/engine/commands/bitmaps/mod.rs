//! Commands on bitmaps.

use crate::engine::Command;

pub const COMMANDS: &[Command] = &[];
