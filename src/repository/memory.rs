//! Objects that a fuzzer has made up.

use std::collections::BTreeMap;
use std::io;

use super::{Repository, Storage};

impl Repository {
    /// It can only be read.
    pub fn in_memory(objects: impl Iterator<Item = (String, Vec<u8>)>) -> Self {
        Self::new(BTreeMap::from_iter(objects), "memory".into(), None)
    }
}

impl Storage for BTreeMap<String, Vec<u8>> {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        Ok(self.iter().map(|(name, bytes)| (name.clone(), bytes.len() as u64)).collect())
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        self.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn put(&self, _: &str, _: &[u8], _: bool) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
}
