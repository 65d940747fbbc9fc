//! The names of Redis's files, which lie directly in the data folder.

use super::field::Field;

/// Leaves room for a suffix within the 255 bytes that file systems allow.
const MAX_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName(String);

/// `dbfilename`, where it matters whether a value was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RdbName {
    Unset,
    Given(FileName),
    /// The empty name: no RDB is written.
    Never,
}

impl FileName {
    pub(super) fn new(name: &'static str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl RdbName {
    /// Where an RDB is looked for.
    pub fn name(&self) -> &str {
        match self {
            Self::Given(name) => name.as_str(),
            Self::Unset | Self::Never => "dump.rdb",
        }
    }
}

impl Field for FileName {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        let name = String::from_utf8(text).map_err(|_| "the name is not UTF-8")?;
        if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '\0']) {
            return Err("it can't be a path, just a file name");
        }
        if name.len() > MAX_BYTES { Err("the name is too long") } else { Ok(Self(name)) }
    }

    fn to_text(&self) -> Vec<u8> {
        self.0.clone().into_bytes()
    }
}

impl Field for RdbName {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        if text.is_empty() { Ok(Self::Never) } else { FileName::from_text(text).map(Self::Given) }
    }

    fn to_text(&self) -> Vec<u8> {
        if *self == Self::Never { Vec::new() } else { self.name().into() }
    }
}
