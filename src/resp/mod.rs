//! The Redis protocol: requests, replies, and the text forms that commands share.

pub mod float;
pub mod glob;
pub mod number;
pub mod words;
