//! An output file that appears whole and durable, or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{BUFFER_BYTES, PIPE, TransferError};
use crate::disk::DRAFT_PREFIX;

pub struct NewFile {
    pub path: PathBuf,
    out: BufWriter<File>,
    /// `None` for standard output.
    draft: Option<TempPath>,
    may_replace: bool,
}

/// The folder that holds `path`.
pub(super) fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

pub(super) fn sync_parent_of(path: &Path) -> io::Result<()> {
    File::open(parent_of(path))?.sync_all()
}

impl NewFile {
    /// Like a server's files, it is readable by its owner alone.
    pub fn create(path: &Path, may_replace: bool) -> Result<Self, TransferError> {
        let create = || {
            if path == Path::new(PIPE) {
                return Ok((
                    File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?),
                    None,
                ));
            }
            // A rename would put a plain file in the place of a device or a named pipe.
            if path.metadata().is_ok_and(|existing| !existing.is_file()) {
                return Err(io::Error::other("it exists, and is not a plain file"));
            }
            if !parent_of(path).try_exists()? {
                let folder = parent_of(path).display();
                return Err(io::Error::other(format!("the folder {folder} does not exist")));
            }
            let (file, draft) = tempfile::Builder::new()
                .prefix(DRAFT_PREFIX)
                .tempfile_in(parent_of(path))?
                .into_parts();
            Ok((file, Some(draft)))
        };
        let (file, draft) = create().map_err(TransferError::io("create", path))?;
        Ok(Self {
            path: path.into(),
            out: BufWriter::with_capacity(BUFFER_BYTES, file),
            draft,
            may_replace,
        })
    }

    pub fn publish(mut self) -> Result<(), TransferError> {
        let mut publish = || {
            self.out.flush()?;
            let Some(draft) = self.draft.take() else { return Ok(()) };
            self.out.get_ref().sync_all()?;
            if self.may_replace {
                draft.persist(&self.path)
            } else {
                draft.persist_noclobber(&self.path)
            }?;
            sync_parent_of(&self.path)
        };
        publish().map_err(TransferError::io("write", &self.path))
    }
}

impl Write for NewFile {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
