//! A data folder as it stood at one moment, for tools that must not disturb a running server.
//!
//! - It takes no lock, writes nothing and needs no permission to write.
//! - Every file is mapped at the start, so one that the server unlinks later stays readable.
//! - Files that the server may still write are copied instead, so that they hold still.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::{
    AlignedBuffer, BLOCK_BYTES, Disk, DiskError, Handle, Mapped, Mapping, Volume, failed, real,
    written_len,
};

const ATTEMPTS: usize = 100;
const CHUNK_BYTES: usize = 1 << 20;

/// How a server treats one of its files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    Finished,
    /// Small, and written in place.
    InPlace,
    /// Written from front to back, over zeros.
    Appending,
}

struct Observed(BTreeMap<String, Arc<dyn Mapping>>);

impl Disk {
    /// `choose` picks the files of interest from the folder's names, in an order of its own.
    pub fn observe(
        path: &Path,
        choose: impl Fn(&[String]) -> Vec<(String, Writing)>,
    ) -> Result<Self, DiskError> {
        let list =
            || real::names_in(path).map(|names| choose(&names)).map_err(failed("list", path));
        for _ in 0..ATTEMPTS {
            let chosen = list()?;
            let open = |(name, writing): &(String, Writing)| {
                let path = path.join(name);
                let file = File::open(&path).map_err(failed("open", &path))?;
                let bytes: Option<Arc<dyn Mapping>> = match writing {
                    Writing::Finished => {
                        Some(Arc::new(real::map(&file).map_err(failed("read", &path))?))
                    }
                    Writing::InPlace => {
                        Some(Arc::new(fs::read(&path).map_err(failed("read", &path))?))
                    }
                    Writing::Appending => None,
                };
                Ok((name.clone(), path, file, bytes))
            };
            let opened: Result<Vec<_>, DiskError> = chosen.iter().map(open).collect();
            // Names are never used again, so two equal lists mean that the files belong together.
            if list()? != chosen {
                continue;
            }
            let mut files = BTreeMap::new();
            for (name, path, file, bytes) in opened? {
                let copy = || copy_appended(&file).map(|bytes| Arc::new(bytes) as _);
                files.insert(name, bytes.map_or_else(copy, Ok).map_err(failed("read", &path))?);
            }
            return Ok(Self::new(Arc::new(Observed(files)), path));
        }
        Err(failed("read", path)(io::Error::other("its files change too quickly")))
    }
}

impl Mapped {
    /// Nobody may change the file while the mapping lives.
    pub fn of(file: &File, path: &Path) -> Result<Self, DiskError> {
        Ok(Self {
            mapping: Box::new(real::map(file).map_err(failed("read", path))?),
            path: path.into(),
        })
    }
}

/// Finds the end of what is written, and only then reads up to there. Read in one pass, the copy
/// could have zeros where the writer had not been yet and later writes behind them, like damage.
fn copy_appended(file: &File) -> io::Result<Vec<u8>> {
    // The writer bypasses the cache, so pages that we brought in could go stale.
    file.bypass_cache(true);
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    let mut buffer = AlignedBuffer::new(CHUNK_BYTES);
    let mut read = |chunk: &mut [u8], index: usize| {
        let blocks = &mut buffer.bytes()[..chunk.len().next_multiple_of(BLOCK_BYTES)];
        if file.read_at(blocks, (index * CHUNK_BYTES) as u64)? < chunk.len() {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof));
        }
        chunk.copy_from_slice(&blocks[..chunk.len()]);
        Ok(())
    };
    let mut end = 0;
    for (index, chunk) in bytes.chunks_mut(CHUNK_BYTES).enumerate().rev() {
        read(chunk, index)?;
        if let written @ 1.. = written_len(chunk) {
            end = index * CHUNK_BYTES + written;
            break;
        }
    }
    bytes[..end]
        .chunks_mut(CHUNK_BYTES)
        .enumerate()
        .try_for_each(|(index, chunk)| read(chunk, index))?;
    Ok(bytes)
}

fn refused<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Volume for Observed {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.keys().cloned().collect())
    }

    fn files_in(&self, _folder: &str) -> io::Result<Vec<String>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn create(&self) -> io::Result<(String, Arc<dyn Handle>)> {
        refused()
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn Handle>> {
        self.map(name).map(|_| Arc::new(Untouched) as _)
    }

    fn map(&self, name: &str) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(self.0.get(name).ok_or(io::ErrorKind::NotFound)?.clone()))
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        refused()
    }

    fn remove(&self, _name: &str) -> io::Result<()> {
        refused()
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Syncing is left to the server.
struct Untouched;

impl Handle for Untouched {
    fn write_at(&self, _bytes: &[u8], _at: u64) -> io::Result<()> {
        refused()
    }

    fn allocate(&self, _len: u64) -> io::Result<()> {
        refused()
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn drop_cache(&self) -> io::Result<()> {
        Ok(())
    }
}

impl Mapping for Arc<dyn Mapping> {
    fn bytes(&self) -> &[u8] {
        (**self).bytes()
    }

    fn load(&self, at: usize, len: usize) -> io::Result<()> {
        (**self).load(at, len)
    }
}
