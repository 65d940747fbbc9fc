//! The settings for users, TLS and renamed commands.

use super::Config;

#[derive(Clone, Debug, PartialEq)]
pub struct Security {
    /// Empty for none. Like the other paths here, it is relative to `dir`.
    pub aclfile: String,
    pub acllog_max_len: usize,
    pub new_user_channels: Channels,
    pub debug_command: Exposure,
    /// The words of each `user` line: a name, then rules.
    pub users: Vec<Vec<Vec<u8>>>,
    /// A command's name and its new one, which is empty if the command is removed.
    pub renames: Vec<[Vec<u8>; 2]>,
    /// Whether a client must authenticate. The engine keeps this in step with the user `default`.
    pub needs_password: bool,
}

/// Paths are empty if not given.
#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub port: u16,
    pub cert_file: String,
    pub key_file: String,
    pub client_cert_file: String,
    pub client_key_file: String,
    pub ca_cert_file: String,
    pub ca_cert_dir: String,
    pub auth_clients: ClientCertificate,
    pub protocols: String,
    pub ciphers: String,
    pub ciphersuites: String,
    pub verifies_hostname: bool,
    pub for_replication: bool,
    pub for_migrate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    All,
    None,
}

/// Who may use a dangerous feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Nobody,
    Everybody,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificate {
    Ignored,
    Required,
    Optional,
}

impl Default for Security {
    fn default() -> Self {
        Self {
            aclfile: String::new(),
            acllog_max_len: 128,
            new_user_channels: Channels::None,
            debug_command: Exposure::Nobody,
            users: Vec::new(),
            renames: Vec::new(),
            needs_password: false,
        }
    }
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            port: 0,
            cert_file: String::new(),
            key_file: String::new(),
            client_cert_file: String::new(),
            client_key_file: String::new(),
            ca_cert_file: String::new(),
            ca_cert_dir: String::new(),
            auth_clients: ClientCertificate::Required,
            protocols: String::new(),
            ciphers: String::new(),
            ciphersuites: String::new(),
            verifies_hostname: true,
            for_replication: false,
            for_migrate: false,
        }
    }
}

impl Security {
    /// Takes a directive that adds to a list. Returns `None` for any other.
    pub(super) fn add(&mut self, name: &[u8], values: &[Vec<u8>]) -> Option<Result<(), String>> {
        Some(match (&name.to_ascii_lowercase()[..], values) {
            (b"user", []) => Err("the user's name is missing".into()),
            (b"user", [name, ..]) if self.users.iter().any(|words| words[0] == *name) => {
                Err("this user is already defined".into())
            }
            (b"user", _) => {
                self.users.push(values.into());
                Ok(())
            }
            (b"rename-command", [old, new]) => {
                self.renames.push([old.clone(), new.clone()]);
                Ok(())
            }
            (b"rename-command", _) => Err("expected a command and its new name".into()),
            _ => return None,
        })
    }
}

impl Config {
    /// Where another server of the same group reaches this one.
    pub fn replication_port(&self) -> u16 {
        if self.tls.for_replication && self.tls.port != 0 { self.tls.port } else { self.port }
    }

    /// As HELLO and INFO name it.
    pub fn mode(&self) -> &'static str {
        if self.cluster_enabled { "cluster" } else { "standalone" }
    }

    pub fn aclfile(&self) -> Option<std::path::PathBuf> {
        (!self.security.aclfile.is_empty()).then(|| self.dir.join(&self.security.aclfile))
    }
}
