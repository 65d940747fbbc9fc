//! The files behind users and TLS. None is read or written under the engine's lock.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::RwLock;

use super::{ServeError, Server};
use crate::config::{self, Config};
use crate::engine::{Deferred, Definitions, Renames};
use crate::transfer::tls::{TlsAcceptor, TlsConnector, TlsError, TlsSetup};

const CERTIFICATE_CHECK: Duration = Duration::from_secs(1);

/// What the settings ask for, checked before the server admits a client.
pub struct Rules {
    pub users: Definitions,
    pub renames: Option<Renames>,
}

pub struct Certificates {
    setup: TlsSetup,
    ends: RwLock<Ends>,
    /// When the files had last changed before the server first read them.
    first_read: Vec<Option<SystemTime>>,
}

struct Ends {
    acceptor: Option<TlsAcceptor>,
    connector: Option<TlsConnector>,
}

impl Rules {
    pub fn read(config: &Config) -> Result<Self, ServeError> {
        let users = match config.aclfile() {
            None => Definitions::of_config(config),
            Some(_) if !config.security.users.is_empty() => {
                Err("give either `aclfile` or `user` lines, not both".into())
            }
            Some(path) => read_users(&path, config),
        };
        let renames = Renames::new(&config.security.renames).map_err(ServeError::Rules)?;
        Ok(Self { users: users.map_err(ServeError::Rules)?, renames })
    }
}

fn read_users(path: &Path, config: &Config) -> Result<Definitions, String> {
    let text = File::open(path).and_then(config::read_text);
    let text = text.map_err(|error| {
        let path = path.display();
        format!("cannot read the ACL file {path}: {error}. Check `aclfile`, which may name an empty file")
    })?;
    Definitions::of_file(&text, config).map_err(|reason| format!("{}, {reason}", path.display()))
}

impl Server {
    pub(super) fn set_users(&self, users: Definitions) {
        self.store.with_engine(|engine| {
            engine.set_users(users);
            self.config.write().security.needs_password = engine.acl.needs_password();
        });
    }

    pub(super) fn load_acl_file(&self, path: PathBuf) -> Deferred {
        self.with_settings_file(move |server| {
            let config = server.config.read().clone();
            let users = read_users(&path, &config);
            server.set_users(users.map_err(|reason| format!("{reason}. No user was changed"))?);
            Ok(())
        })
    }

    pub(super) fn save_acl_file(&self, path: PathBuf) -> Deferred {
        self.with_settings_file(move |server| {
            let text = server.store.with_engine(|engine| engine.acl.file_text());
            let save =
                || -> io::Result<()> { config::replace_file(&fs::canonicalize(&path)?, &text) };
            save().map_err(|error| format!("cannot save the ACL file {}: {error}", path.display()))
        })
    }
}

impl Certificates {
    pub fn read(config: &Config) -> Result<Self, TlsError> {
        let setup = TlsSetup { tls: config.tls.clone(), folder: config.dir.clone() };
        Ok(Self { first_read: changed_times(&setup), ends: Ends::read(&setup)?.into(), setup })
    }

    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.ends.read().acceptor.clone()
    }

    pub fn for_replication(&self) -> Option<TlsConnector> {
        self.ends.read().connector.clone().filter(|_| self.setup.tls.for_replication)
    }

    pub fn for_migrate(&self) -> Option<TlsConnector> {
        self.ends.read().connector.clone().filter(|_| self.setup.tls.for_migrate)
    }

    /// Takes up renewed files. Until they fit together, the old ones stay in use.
    fn renew(&self, seen: &mut Vec<Option<SystemTime>>) {
        let times = changed_times(&self.setup);
        if std::mem::replace(seen, times) == *seen {
            return;
        }
        match Ends::read(&self.setup) {
            Ok(ends) => {
                *self.ends.write() = ends;
                tracing::info!("Read the changed TLS files");
            }
            Err(error) => tracing::warn!("Keeping the old TLS files: {error}"),
        }
    }
}

impl Ends {
    fn read(setup: &TlsSetup) -> Result<Self, TlsError> {
        let dials = setup.tls.for_replication || setup.tls.for_migrate;
        Ok(Self {
            acceptor: (setup.tls.port != 0).then(|| setup.acceptor()).transpose()?,
            connector: dials.then(|| setup.connector()).transpose()?,
        })
    }
}

fn changed_times(setup: &TlsSetup) -> Vec<Option<SystemTime>> {
    setup.paths().map(|path| path.metadata().and_then(|it| it.modified()).ok()).collect()
}

pub async fn renew_certificates(server: Arc<Server>) {
    let mut seen = server.certificates.first_read.clone();
    while !seen.is_empty() {
        tokio::time::sleep(CERTIFICATE_CHECK).await;
        let server = server.clone();
        let check = tokio::task::spawn_blocking(move || {
            server.certificates.renew(&mut seen);
            seen
        });
        seen = check.await.unwrap_or_default();
    }
}
