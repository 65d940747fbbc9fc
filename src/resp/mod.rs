//! The Redis protocol: requests, replies, and the text forms that commands share.

pub mod encode;
pub mod float;
pub mod glob;
pub mod number;
mod reply;
mod request;
pub mod words;

pub use reply::{Protocol, Reply};
pub use request::{Batch, Limits, Parser, ProtocolError, Request, translate_inline};
