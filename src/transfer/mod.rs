//! Sources and sinks of keys and effects: other servers, files and folders.

pub mod client;
