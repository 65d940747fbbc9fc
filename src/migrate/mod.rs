//! Copies data to a running server, and verifies a copy.

pub mod verify;
