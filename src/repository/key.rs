//! Authenticated encryption of whole objects, as age files.
//!
//! The public half of the key is stored nowhere, so only who has the key can make an object.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use age::secrecy::ExposeSecret;
use age::x25519::Identity;

use super::{RepositoryError, Result};
use crate::config::read_text;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The identities of a key file, which are never none. Objects are made and read with the first.
#[derive(Clone)]
pub struct Key(Vec<Identity>);

impl Key {
    /// Reads a file such as `age-keygen` writes.
    pub fn read(path: &Path) -> Result<Self> {
        let text = File::open(path).and_then(read_text).map_err(|error| match error.kind() {
            ErrorKind::NotFound => unusable(path)(
                "it does not exist. For a new repository, `perdure backup --create-key` makes one",
            ),
            _ => unusable(path)(error),
        })?;
        let parse = |line: &str| line.trim_start_matches(BYTE_ORDER_MARK).trim().parse().ok();
        let identities: Vec<_> = String::from_utf8_lossy(&text).lines().filter_map(parse).collect();
        if identities.is_empty() {
            return Err(unusable(path)("it has no line AGE-SECRET-KEY-1..."));
        }
        Ok(Self(identities))
    }

    /// Writes a new key to a file that does not exist yet.
    pub fn create(path: &Path) -> Result<Self> {
        #[expect(deprecated, reason = "a post-quantum key adds 1.5 KB to each small object")]
        let identity = Identity::generate();
        let write = || {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            writeln!(file, "{}", identity.to_string().expose_secret())?;
            file.sync_all()?;
            File::open(path.canonicalize()?.with_file_name(""))?.sync_all()
        };
        write().map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                unusable(path)("it exists. To use it, leave out --create-key")
            }
            _ => unusable(path)(error),
        })?;
        Ok(Self(vec![identity]))
    }

    /// Only the identity that opens `stored`, so that a repository never comes to need two.
    pub(super) fn opening(&self, stored: &[u8]) -> Option<Self> {
        self.0.iter().map(|it| Self(vec![it.clone()])).find(|key| key.decrypt(stored).is_some())
    }

    pub(super) fn encrypt(&self, bytes: &[u8]) -> Vec<u8> {
        age::encrypt(&self.0[0].to_public(), bytes).expect("a vector takes any bytes")
    }

    pub(super) fn decrypt(&self, stored: &[u8]) -> Option<Vec<u8>> {
        age::decrypt(&self.0[0], stored).ok()
    }
}

fn unusable<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> RepositoryError {
    let path = path.to_string_lossy();
    // The key itself may have been given in place of its file.
    let shown = if path.contains("AGE-SECRET-KEY") { "***".into() } else { path };
    move |problem| RepositoryError::Refused(format!("cannot use the key file {shown}: {problem}"))
}
