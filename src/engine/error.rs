//! The errors that commands reply with, in Redis's words.

use std::borrow::Cow;
use std::fmt::Display;

use crate::keyspace::WrongType;

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

impl Error {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const LOADING: Self = Self::new("LOADING Redis is loading the dataset in memory");
    pub const MASTER_DOWN: Self = Self::new(
        "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
    );
    pub const UNBLOCKED_BY_ROLE: Self = Self::new(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
    );
    pub const REPLY_TOO_LARGE: Self =
        Self::new("ERR the reply would be larger than proto-max-bulk-len; ask for a smaller count");

    /// `text` includes the code, such as `ERR`.
    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// `text` includes the code, such as `ERR`.
    pub fn formatted(text: impl Display) -> Self {
        Self(text.to_string().into_bytes().into())
    }

    /// For a text that quotes a client's bytes, which need not be UTF-8.
    pub fn joined(parts: &[&[u8]]) -> Self {
        Self(parts.concat().into())
    }

    pub fn wrong_arity(command: &str) -> Self {
        Self::formatted(format_args!("ERR wrong number of arguments for '{command}' command"))
    }

    /// For a subcommand, the second of `args`, that does not take the rest of them.
    pub fn bad_subcommand(args: &[&[u8]]) -> Self {
        let lead = b"ERR unknown subcommand or wrong number of arguments for '";
        let (container, name) = (args[0].to_ascii_uppercase(), &args[1][..args[1].len().min(128)]);
        Self::joined(&[lead, name, b"'. Try ", &container, b" HELP."])
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Self {
        Self::WRONG_TYPE
    }
}
