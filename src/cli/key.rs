//! The key of an encrypted repository.

use std::path::PathBuf;

use crate::repository::{Key, RepositoryError};

#[derive(clap::Args)]
pub struct KeyArg {
    /// The age key of an encrypted repository [default: $PERDURE_KEY_FILE]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl KeyArg {
    pub fn path(&self) -> Option<PathBuf> {
        let from_environment = || std::env::var_os("PERDURE_KEY_FILE").filter(|it| !it.is_empty());
        self.key_file.clone().or_else(|| from_environment().map(PathBuf::from))
    }

    pub fn read(&self) -> Result<Option<Key>, RepositoryError> {
        self.path().map(|path| Key::read(&path)).transpose()
    }
}
