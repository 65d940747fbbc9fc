//! Function libraries. They are data, saved and logged like keys, but belong to no database.

use std::collections::BTreeMap;
use std::sync::Arc;

use bincode::{Decode, Encode};

use super::Keyspace;
use crate::resp::words;

/// A snapshot keeps all libraries in its footer, whose size is limited.
const MAX_TOTAL_BYTES: usize = 256 << 20;

/// Code by library name. Cloning shares it all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Libraries(Arc<BTreeMap<String, Arc<[u8]>>>);

/// In Redis's words, where it has any.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LibraryError {
    #[error("Missing library metadata")]
    NoHeader,
    #[error("Invalid library metadata")]
    Header,
    #[error("Invalid metadata value given: {0}")]
    Word(String),
    #[error("Invalid metadata value, name argument was given multiple times")]
    SecondName,
    #[error("Library name was not given")]
    NoName,
    #[error(
        "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"
    )]
    Name,
    #[error("Engine '{0}' not found")]
    Engine(String),
    #[error("Library '{0}' already exists")]
    Exists(String),
    #[error("Libraries may take up {} MB in all", MAX_TOTAL_BYTES >> 20)]
    TooLarge,
}

impl Libraries {
    /// Stores the code under the name in its first line, and returns that name.
    pub fn add(&mut self, code: &[u8], may_replace: bool) -> Result<String, LibraryError> {
        let name = name_in(code)?;
        if !may_replace && self.0.contains_key(&name) {
            return Err(LibraryError::Exists(name));
        }
        let others = self.iter().filter(|(other, _)| *other != name);
        if others.map(|(_, code)| code.len()).sum::<usize>() + code.len() > MAX_TOTAL_BYTES {
            return Err(LibraryError::TooLarge);
        }
        Arc::make_mut(&mut self.0).insert(name.clone(), code.into());
        Ok(name)
    }

    /// Returns whether the library existed.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        str::from_utf8(name).is_ok_and(|name| Arc::make_mut(&mut self.0).remove(name).is_some())
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(|code| &**code)
    }

    /// Whether one is an unchanged clone of the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether a library or a function may be called this.
    pub fn is_name(name: &[u8]) -> bool {
        !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// Each library's name and code, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, code)| (name.as_str(), &**code))
    }
}

impl Keyspace {
    pub fn libraries(&self) -> &Libraries {
        self.pending.read_everything();
        &self.libraries
    }

    /// To change the libraries, edit a clone and put it back with this.
    pub fn set_libraries(&mut self, libraries: Libraries) {
        self.libraries = libraries;
        self.pending.write_everything();
        self.stats.changes += 1;
    }
}

/// Reads a first line such as `#!lua name=mylib`.
fn name_in(code: &[u8]) -> Result<String, LibraryError> {
    if !code.starts_with(b"#!") {
        return Err(LibraryError::NoHeader);
    }
    let line = &code[..memchr::memchr(b'\n', code).ok_or(LibraryError::Header)?];
    let words = words::split(line).map_err(|_| LibraryError::Header)?;
    let (engine, options) = words.split_first().ok_or(LibraryError::Header)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut name = None;
    for word in options {
        let option = word.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, value) = option.ok_or_else(|| LibraryError::Word(text(word)))?;
        if name.replace(value).is_some() {
            return Err(LibraryError::SecondName);
        }
    }
    let name = name.ok_or(LibraryError::NoName)?;
    if !Libraries::is_name(name) {
        return Err(LibraryError::Name);
    }
    match engine.get(2..).unwrap_or_default() {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok(text(name)),
        engine => Err(LibraryError::Engine(text(engine))),
    }
}
