//! Which of Redis's files a folder holds, and how to know each of them again.

use bincode::{Decode, Encode};

use crate::config::Config;
use crate::disk::envelope::checksum;
use crate::disk::{Disk, DiskError};

/// An RDB starts with its time and ends with its checksum, and an AOF grows at its end.
const SAMPLE_BYTES: usize = 4096;

/// Tells one file or folder from another without reading all of it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Mark {
    pub name: String,
    digest: u64,
}

pub struct Found {
    pub rdb: Option<Mark>,
    pub aof_file: Option<Mark>,
    /// Unless it is empty.
    pub aof_folder: Option<Mark>,
}

impl Mark {
    /// The mark that the file now called `stored_as` has once it is called `name`.
    pub fn of_file(disk: &Disk, stored_as: &str, name: &str) -> Result<Self, DiskError> {
        let file = disk.map(stored_as)?;
        let tail = file.read(file.len().saturating_sub(SAMPLE_BYTES), SAMPLE_BYTES)?;
        let len = (file.len() as u64).to_le_bytes();
        Ok(Self { name: name.into(), digest: checksum(&[&len, file.read(0, SAMPLE_BYTES)?, tail]) })
    }

    /// The mark of the file called `name`, if there is one.
    pub fn find(disk: &Disk, name: &str) -> Result<Option<Self>, DiskError> {
        disk.holds(name)?.then(|| Self::of_file(disk, name, name)).transpose()
    }

    fn find_folder(disk: &Disk, name: &str) -> Result<Option<Self>, DiskError> {
        let files = if disk.holds(name)? { disk.files_in(name)? } else { Vec::new() };
        let mut digest = 0;
        for file in &files {
            let mark = Self::of_file(disk, &format!("{name}/{file}"), file)?;
            digest ^= checksum(&[file.as_bytes(), &mark.digest.to_le_bytes()]);
        }
        Ok((!files.is_empty()).then(|| Self { name: name.into(), digest }))
    }
}

impl Found {
    pub fn in_folder(disk: &Disk, config: &Config) -> Result<Self, DiskError> {
        Ok(Self {
            rdb: Mark::find(disk, config.dbfilename.name())?,
            aof_file: Mark::find(disk, config.appendfilename.as_str())?,
            aof_folder: Mark::find_folder(disk, config.appenddirname.as_str())?,
        })
    }

    /// A part of the AOF that is open for writing, as it is while Redis runs.
    pub fn file_in_use(&self, disk: &Disk) -> Result<Option<String>, DiskError> {
        let mut names = Vec::from_iter(self.aof_file.iter().map(|mark| mark.name.clone()));
        if let Some(Mark { name, .. }) = &self.aof_folder {
            names.extend(disk.files_in(name)?.iter().map(|file| format!("{name}/{file}")));
        }
        Ok(names.into_iter().find(|name| disk.has_writer(name)))
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        [&self.rdb, &self.aof_file, &self.aof_folder].into_iter().flatten()
    }
}
