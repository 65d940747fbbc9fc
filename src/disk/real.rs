//! The data folder on a real file system. Linux's special calls are here and nowhere else.
#![allow(unsafe_code)]

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;

use super::{DRAFT_PREFIX, Disk, DiskError, Handle, Mapping, Volume, failed};

struct Folder {
    path: PathBuf,
    /// Holds the lock, which the kernel releases however the process ends.
    directory: File,
}

impl Disk {
    /// Creates the folder if need be, and locks it against other processes.
    pub fn lock(path: &Path) -> Result<Self, DiskError> {
        create_durably(path).map_err(failed("create", path))?;
        let path = path.canonicalize().map_err(failed("find", path))?;
        let directory = File::open(&path).map_err(failed("open", &path))?;
        let busy =
            "another Perdure process is using this folder; stop it, or choose another with --dir";
        let locked = directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(io::ErrorKind::ResourceBusy, busy),
            TryLockError::Error(error) => error,
        });
        locked.map_err(failed("lock", &path))?;
        Ok(Self::new(Arc::new(Folder { path: path.clone(), directory }), &path))
    }
}

/// Creates a private folder and any above it. Each survives a power cut only once its parent is synced.
pub fn create_durably(path: &Path) -> io::Result<()> {
    let path = &std::path::absolute(path)?;
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    File::open(parent)?.sync_all()
}

pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: files are never truncated, and only bytes that nobody writes any more are read
    // through a mapping.
    unsafe { Mmap::map(file) }
}

impl Volume for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        names_in(&self.path)
    }

    fn files_in(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.path.join(folder))?.collect::<io::Result<Vec<_>>>()?;
        let files = entries.iter().filter(|entry| !entry.path().is_dir());
        Ok(files.map(|entry| entry.file_name().to_string_lossy().into()).collect())
    }

    fn create(&self) -> io::Result<(String, Arc<dyn Handle>)> {
        let (file, path) =
            tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.path)?.keep()?;
        Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), Arc::new(file)))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn Handle>> {
        Ok(Arc::new(File::options().read(true).write(true).open(self.path.join(name))?))
    }

    fn map(&self, name: &str) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(map(&File::open(self.path.join(name))?)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.directory.sync_all()
    }

    fn free_bytes(&self) -> Option<u64> {
        let space = rustix::fs::fstatvfs(&self.directory).ok().filter(|it| it.f_blocks > 0)?;
        Some(space.f_bavail.saturating_mul(space.f_frsize))
    }

    #[cfg(target_os = "linux")]
    fn has_writer(&self, name: &str) -> bool {
        // A network file system may refuse a lease on any file at all.
        let grants_leases = || {
            let unused = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.path);
            unused.is_ok_and(|unused| !refuses_lease(&unused.into_temp_path()))
        };
        refuses_lease(&self.path.join(name)) && grants_leases()
    }
}

/// A read lease is refused while the file is open for writing, even in another container.
#[cfg(target_os = "linux")]
fn refuses_lease(path: &Path) -> bool {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    let Ok(file) = File::open(path) else { return false };
    // SAFETY: the calls take no pointers. The lease ends with `file`. A writer that comes before
    // then raises SIGURG, which is ignored, in place of SIGIO, which would end the process.
    let has_failed = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) != 0
            || libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    has_failed && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

impl Handle for File {
    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        self.write_all_at(bytes, at)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, len) {
            // Without a reservation, a full disk shows when the log is written.
            Err(rustix::io::Errno::OPNOTSUPP) => self.set_len(len),
            result => Ok(result?),
        }
    }

    /// On macOS this is `F_FULLFSYNC`.
    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn drop_cache(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(())
    }

    fn is_at(&self, path: &Path) -> bool {
        match (self.metadata(), fs::metadata(path)) {
            // Some file systems change their inode numbers, and some count no links.
            (Ok(own), Ok(named)) => own.nlink() > 0 || own.ino() == named.ino(),
            (_, named) => !named.is_err_and(|error| error.kind() == io::ErrorKind::NotFound),
        }
    }

    #[cfg(target_os = "linux")]
    fn bypass_cache(&self, bypass: bool) {
        use rustix::fs::OFlags;
        // A file system that refuses goes on using its cache, which is only slower.
        let _ =
            rustix::fs::fcntl_setfl(self, if bypass { OFlags::DIRECT } else { OFlags::empty() });
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self, at: u64, len: u64) {
        use std::os::fd::AsRawFd;
        // SAFETY: the call takes no pointers. Without a wait flag it leaves any error to `sync`.
        unsafe {
            libc::sync_file_range(self.as_raw_fd(), at as _, len as _, libc::SYNC_FILE_RANGE_WRITE)
        };
    }
}

impl Mapping for Mmap {
    fn bytes(&self) -> &[u8] {
        self
    }

    #[cfg(target_os = "linux")]
    fn load(&self, at: usize, len: usize) -> io::Result<()> {
        if len >= 1 << 20 {
            // Both only make a read from the disk go in larger steps.
            let _ = self.advise(memmap2::Advice::HugePage);
            let _ = self.advise(memmap2::Advice::Sequential);
        }
        match self.advise_range(memmap2::Advice::PopulateRead, at, len) {
            // Kernels before 5.14 do not know this advice.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => {
                Err(io::Error::from_raw_os_error(libc::EIO))
            }
            result => result,
        }
    }

    fn unload(&self) {
        // SAFETY: the mapping is shared and read-only, so its pages come back from the file unchanged.
        let _ = unsafe { self.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }
}

/// Asks for short time slices, so that a thread which mostly waits for the disk runs as soon as
/// that answers, even on a busy core. It gets no more processor time than before.
pub fn wake_this_thread_promptly() {
    #[cfg(target_os = "linux")]
    {
        let sched_nice = rustix::process::getpriority_process(None).unwrap_or(0);
        let settings = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_OTHER as u32,
            sched_flags: 0,
            sched_nice,
            sched_priority: 0,
            sched_runtime: 100_000,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the pointer is to a whole `sched_attr`. Kernels before 6.12 ignore the slice.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const settings, 0) };
    }
}
