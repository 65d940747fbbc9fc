//! The one seam for access to the data folder. Tests put a simulated disk behind it.
//!
//! `docs/durability.md` says what is assumed of a real one.

pub mod envelope;
pub mod lz4;
mod observed;
mod real;
#[cfg(test)]
pub mod sim;
mod unreadable;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use observed::Writing;
pub use real::{create_durably, wake_this_thread_promptly};
pub use unreadable::ReadError;

/// Writes that bypass the page cache must be aligned to this, in the file and in memory.
pub const BLOCK_BYTES: usize = 4096;

/// Marks files that are not finished. Recovery removes them.
pub const DRAFT_PREFIX: &str = "perdure-tmp-";

/// A folder, as the operating system offers it.
pub trait Volume: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    /// The files in a folder within this one. `folder/file` names one of them for `map`.
    fn files_in(&self, folder: &str) -> io::Result<Vec<String>>;
    /// Creates an empty file with a new name that starts with `DRAFT_PREFIX`.
    fn create(&self) -> io::Result<(String, Arc<dyn Handle>)>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn Handle>>;
    /// Nobody may change the file while the mapping lives.
    fn map(&self, name: &str) -> io::Result<Box<dyn Mapping>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// Whether any process has the file open for writing. False if the system does not say.
    fn has_writer(&self, _name: &str) -> bool {
        false
    }
}

/// An open file. A simulated one needs none of the methods with default bodies.
pub trait Handle: Send + Sync {
    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()>;
    /// Extends the file with zeros, and reserves the space for them.
    fn allocate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes the next reads come from the disk, which after a failed sync may hold less.
    fn drop_cache(&self) -> io::Result<()>;
    /// False if `path` is known to name no file or another, such as a copy.
    fn is_at(&self, _path: &Path) -> bool {
        true
    }

    fn bypass_cache(&self, _bypass: bool) {}
    fn start_writeback(&self, _at: u64, _len: u64) {}
}

pub trait Mapping: Send + Sync {
    fn bytes(&self) -> &[u8];
    /// Reads a range in, so that a bad sector is an error here and not a signal later.
    fn load(&self, _at: usize, _len: usize) -> io::Result<()> {
        Ok(())
    }

    /// Lets go of the memory that what was read takes in this process. It can be read again.
    fn unload(&self) {}
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct DiskError {
    action: &'static str,
    path: PathBuf,
    pub source: io::Error,
    /// A sync of something we rely on has failed. The kernel may have dropped the unwritten pages,
    /// so a second try would prove nothing.
    pub is_final: bool,
}

impl DiskError {
    pub fn is_full(&self) -> bool {
        !self.is_final
            && matches!(
                self.source.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            )
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> DiskError {
    move |source| DiskError { action, path: path.into(), source, is_final: false }
}

/// The data folder, with errors that name the file.
#[derive(Clone)]
pub struct Disk {
    volume: Arc<dyn Volume>,
    root: Arc<Path>,
}

#[derive(Clone)]
pub struct File {
    pub handle: Arc<dyn Handle>,
    path: Arc<Path>,
}

pub struct Mapped {
    mapping: Box<dyn Mapping>,
    pub path: PathBuf,
}

/// A new file that is removed again unless it is published.
pub struct Draft {
    pub file: File,
    disk: Disk,
    name: Option<String>,
}

impl Disk {
    pub fn new(volume: Arc<dyn Volume>, root: &Path) -> Self {
        Self { volume, root: root.into() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn list(&self) -> Result<Vec<String>, DiskError> {
        self.volume.list().map_err(failed("list", &self.root))
    }

    /// `None` if the file system does not say.
    pub fn free_bytes(&self) -> Option<u64> {
        self.volume.free_bytes()
    }

    pub fn has_writer(&self, name: &str) -> bool {
        self.volume.has_writer(name)
    }

    pub fn holds(&self, name: &str) -> Result<bool, DiskError> {
        Ok(self.list()?.iter().any(|other| other == name))
    }

    pub fn files_in(&self, folder: &str) -> Result<Vec<String>, DiskError> {
        self.volume.files_in(folder).map_err(failed("list", &self.path(folder)))
    }

    pub fn draft(&self) -> Result<Draft, DiskError> {
        let (name, handle) =
            self.volume.create().map_err(failed("create a file in", &self.root))?;
        let file = File { handle, path: self.path(&name).into() };
        Ok(Draft { file, disk: self.clone(), name: Some(name) })
    }

    /// Opens a file that a stopped process was writing. What is then read of it is durable: a kill
    /// leaves unsynced pages in the cache, and a failed sync leaves pages that the disk never got.
    pub fn open_as_stored(&self, name: &str) -> Result<File, DiskError> {
        let path = self.path(name);
        let file = File {
            handle: self.volume.open(name).map_err(failed("open", &path))?,
            path: path.into(),
        };
        file.sync()?;
        file.handle.drop_cache().map_err(failed("drop the cached pages of", &file.path))?;
        Ok(file)
    }

    pub fn map(&self, name: &str) -> Result<Mapped, DiskError> {
        let path = self.path(name);
        Ok(Mapped { mapping: self.volume.map(name).map_err(failed("read", &path))?, path })
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        self.volume.rename(from, to).map_err(failed("rename", &self.path(from)))
    }

    pub fn remove(&self, name: &str) -> Result<(), DiskError> {
        self.volume.remove(name).map_err(failed("remove", &self.path(name)))
    }

    /// Makes creations, renames and removals durable.
    pub fn sync(&self) -> Result<(), DiskError> {
        self.volume
            .sync()
            .map_err(|error| DiskError { is_final: true, ..failed("sync", &self.root)(error) })
    }

    /// Creates or replaces a small file, atomically.
    pub fn publish(&self, name: &str, bytes: &[u8]) -> Result<File, DiskError> {
        let draft = self.draft()?;
        draft.file.write_at(bytes, 0)?;
        draft.publish(name)
    }
}

impl File {
    /// The path that it had, if it has been removed or replaced there.
    pub fn displaced_from(&self) -> Option<PathBuf> {
        (!self.handle.is_at(&self.path)).then(|| self.path.to_path_buf())
    }

    pub fn appender(&self) -> impl io::Write {
        Appender { file: self, len: 0 }
    }

    pub fn write_at(&self, bytes: &[u8], at: u64) -> Result<(), DiskError> {
        self.handle.write_at(bytes, at).map_err(failed("write", &self.path))
    }

    pub fn allocate(&self, len: u64) -> Result<(), DiskError> {
        self.handle.allocate(len).map_err(failed("reserve space for", &self.path))
    }

    pub fn sync(&self) -> Result<(), DiskError> {
        self.handle
            .sync()
            .map_err(|error| DiskError { is_final: true, ..failed("sync", &self.path)(error) })
    }
}

/// Fills a file from its start, keeping the disk busy so that the last sync is short.
struct Appender<'a> {
    file: &'a File,
    len: u64,
}

impl io::Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.len).map_err(io::Error::other)?;
        self.file.handle.start_writeback(self.len, bytes.len() as u64);
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Mapped {
    pub fn len(&self) -> usize {
        self.mapping.bytes().len()
    }

    /// For a reader that goes through a large file once.
    pub fn unload(&self) {
        self.mapping.unload();
    }

    /// For a finished file. A copy of a small one costs less than asking the kernel at each read.
    pub fn copied_if_small(self) -> Self {
        const SMALL_BYTES: usize = 256 << 10;
        // Each part of a file that cannot be read whole fails when its turn comes.
        let whole = (self.len() <= SMALL_BYTES).then(|| self.read(0, SMALL_BYTES));
        let Some(Ok(bytes)) = whole else { return self };
        Self { mapping: Box::new(bytes.to_vec()), path: self.path }
    }

    /// As much of the range as the file has.
    pub fn read(&self, at: usize, len: usize) -> Result<&[u8], DiskError> {
        let rest = self.mapping.bytes().get(at..).unwrap_or_default();
        let bytes = &rest[..len.min(rest.len())];
        if !bytes.is_empty() {
            self.mapping.load(at, bytes.len()).map_err(failed("read", &self.path))?;
        }
        Ok(bytes)
    }

    /// A file that is only in memory.
    #[cfg(feature = "fuzzing")]
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { mapping: Box::new(bytes), path: PathBuf::new() }
    }
}

impl Mapping for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }
}

impl Draft {
    pub fn name(&self) -> &str {
        self.name.as_ref().expect("only publishing takes the name")
    }

    pub fn map(&self) -> Result<Mapped, DiskError> {
        self.disk.map(self.name())
    }

    /// After a failure the draft must be dropped, not tried again.
    pub fn sync(&self) -> Result<(), DiskError> {
        self.file.sync().map_err(|error| DiskError { is_final: false, ..error })
    }

    /// Gives the draft another name, under which it is still removed unless published.
    pub fn rename(&mut self, name: &str) -> Result<(), DiskError> {
        self.disk.rename(self.name(), name)?;
        (self.name, self.file.path) = (Some(name.into()), self.disk.path(name).into());
        Ok(())
    }

    /// Once this returns, the whole file is durable under `name`. Before, none of it is there.
    pub fn publish(mut self, name: &str) -> Result<File, DiskError> {
        self.sync()?;
        self.rename(name)?;
        self.name = None;
        self.disk.sync()?;
        Ok(self.file.clone())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            // The next recovery removes what this cannot.
            let _ = self.disk.remove(name);
        }
    }
}

/// Where the last block ends that is not all zeros.
pub fn written_len(bytes: &[u8]) -> usize {
    let is_written = |block: &[u8]| block != &[0; BLOCK_BYTES][..block.len()];
    let last = bytes.chunks(BLOCK_BYTES).rposition(is_written);
    last.map_or(0, |index| bytes.len().min((index + 1) * BLOCK_BYTES))
}

/// A zeroed buffer that starts on a block boundary.
pub struct AlignedBuffer {
    storage: Vec<u8>,
    start: usize,
}

impl AlignedBuffer {
    pub fn new(len: usize) -> Self {
        let mut storage = vec![0; len + BLOCK_BYTES];
        let start = storage.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        storage.truncate(start + len);
        Self { storage, start }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}
