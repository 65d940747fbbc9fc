//! Objects as the files of a folder, readable by their owner alone.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use super::{Storage, sequence_of};
use crate::disk::{DRAFT_PREFIX, Handle, create_durably};

pub struct Folder(pub PathBuf);

impl Folder {
    fn scan(&self) -> io::Result<Vec<(String, u64)>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut found = Vec::new();
        for entry in entries {
            let entry = entry?;
            match entry.metadata() {
                Ok(it) if it.is_dir() => {}
                Ok(it) => found.push((entry.file_name().to_string_lossy().into(), it.len())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}

/// Before a read, so that on Linux it asks the disk and not the page cache. After one, so that
/// a large backup does not push out what the machine's other programs have cached.
fn uncache(file: &File) {
    // A file system that refuses has stored the object no less.
    let _ = file.drop_cache();
}

impl Storage for Folder {
    /// A scan may pass over a new file and still show a newer one, so a second one fills in. That
    /// one may in turn miss both a merged object and those that it replaces, so the first counts too.
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut found = BTreeMap::from_iter(self.scan()?);
        let newest = found.keys().map(|name| sequence_of(name)).max().flatten();
        found.extend(self.scan()?.into_iter().filter(|(name, _)| sequence_of(name) <= newest));
        Ok(found.into_iter().collect())
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(self.0.join(name))?, Vec::new());
        uncache(&file);
        file.read_to_end(&mut bytes)?;
        uncache(&file);
        Ok(bytes)
    }

    fn put(&self, name: &str, bytes: &[u8], may_replace: bool) -> io::Result<()> {
        // Only the marker makes the folder, so that a volume which has gone stays an error.
        if name == super::MARKER_NAME {
            create_durably(&self.0)?;
        }
        // A draft carries its object's sequence, so that pruning finds one that was left.
        let prefix = format!("{DRAFT_PREFIX}{}-", name.split(['-', '.']).next().unwrap_or(name));
        let mut draft = tempfile::Builder::new().prefix(&prefix).tempfile_in(&self.0)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        let path = self.0.join(name);
        if may_replace { draft.persist(path) } else { draft.persist_noclobber(path) }?;
        File::open(&self.0)?.sync_all()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }
}
