//! The library's public face. It holds no logic of its own, and shows no type of another module.

mod keys;
mod store;
#[cfg(test)]
mod tests;

pub use keys::{Field, Key, StreamEntry, Value, read_keys};
pub use store::{Connection, Reply, Store};

/// Why a call failed. Its text names the cause and, where there is one, the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A command's error reply, which starts with its code, such as `WRONGTYPE`.
    #[error("{0}")]
    Command(String),
    /// The connection has ended. A write that it had not answered may have taken place.
    #[error("the connection has ended; if a new one fails too, `Store::close` tells why")]
    Closed,
    /// Anything else, such as a wrong setting, a damaged file or a folder that is in use.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(cause.into())
    }
}
