//! The server's settings, under Redis's names.
//!
//! One table describes them for the config file, the command line, CONFIG and the manual. A
//! directive outside the table is refused, because ignoring it might cost safety or data.

mod advice;
mod clients;
mod field;
mod file_name;
mod load;
mod operations;
mod rewrite;
mod runtime;
mod security;
mod setting;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use clients::{EventClasses, MemoryShare, Mode, OutputLimit, OutputLimits};
pub use file_name::{FileName, RdbName};
pub use load::{directives_in, read_text};
pub use operations::{MemoryLimit, Monitoring, Policy, Service, Supervised, Victim};
pub use rewrite::replace_file;
pub use security::{Channels, ClientCertificate, Exposure, Security, Tls};
pub use setting::Setting;
pub use table::effective_settings;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Addresses as typed. A leading `-` marks one that may be unavailable; `*` and `::*` mean all.
    pub bind: Vec<String>,
    pub port: u16,
    pub protected_mode: bool,
    pub requirepass: Option<Vec<u8>>,
    pub security: Security,
    pub tls: Tls,
    pub cluster_enabled: bool,
    pub cluster_announce_ip: String,
    pub cluster_announce_port: u16,
    /// Only DEBUG turns this off.
    pub expires_actively: bool,
    pub tcp_backlog: u32,
    pub tcp_keepalive_seconds: u32,
    pub io_threads: usize,
    pub databases: usize,
    pub loglevel: LogLevel,
    pub proto_max_bulk_len: usize,
    pub client_query_buffer_limit: usize,
    pub output_limits: OutputLimits,
    pub maxmemory_clients: MemoryShare,
    pub notify_keyspace_events: EventClasses,
    pub tracking_table_max_keys: usize,
    pub maxclients: usize,
    pub timeout_seconds: u64,
    pub unixsocket: Option<Vec<u8>>,
    pub unixsocketperm: Mode,
    pub busy_reply_threshold_ms: u64,
    pub lua_memory_limit: usize,
    pub dir: PathBuf,
    pub dbfilename: RdbName,
    pub appendfilename: FileName,
    pub appenddirname: FileName,
    pub appendonly: bool,
    /// The user did not give it. Redis's default differs from ours, which matters to an import.
    pub appendonly_is_implied: bool,
    pub appendfsync: Fsync,
    pub save: Vec<SavePoint>,
    pub stop_writes_on_bgsave_error: bool,
    pub auto_aof_rewrite_percentage: u64,
    pub auto_aof_rewrite_min_size: u64,
    pub history_max_age_seconds: u64,
    pub history_max_size: u64,
    pub shutdown_on_sigterm: ShutdownSave,
    pub shutdown_on_sigint: ShutdownSave,
    pub dialect: Family,
    pub replicaof: Option<Address>,
    pub masterauth: Option<Vec<u8>>,
    pub masteruser: Option<Vec<u8>>,
    pub replica_read_only: bool,
    pub replica_serve_stale_data: bool,
    pub replica_priority: u32,
    pub replica_announced: bool,
    pub replica_announce_ip: Option<Vec<u8>>,
    pub replica_announce_port: u16,
    pub min_replicas_to_write: usize,
    pub min_replicas_max_lag_seconds: u64,
    pub repl_timeout_seconds: u64,
    pub repl_ping_replica_period_seconds: u64,
    pub repl_backlog_size: u64,
    pub repl_backlog_ttl_seconds: u64,
    pub old_replica_dialect: String,
    pub encodings: Encodings,
    pub memory: MemoryLimit,
    pub monitoring: Monitoring,
    pub service: Service,
    /// The config file that the server was started with, as an absolute path.
    pub file: Option<PathBuf>,
    /// The values given to settings that have no effect here, kept only to be reported back.
    pub ignored_values: BTreeMap<&'static str, Vec<u8>>,
}

/// The two lines of servers, whose formats have diverged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Redis,
    Valkey,
}

/// Another server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Hosts end up in INFO and in the config file, where other characters would be syntax.
    pub fn is_host(text: &str) -> bool {
        (1..256).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

impl Config {
    /// With `appendonly no`, any log is only a spool for replicas.
    pub fn log_fsync(&self) -> Fsync {
        if self.appendonly { self.appendfsync } else { Fsync::No }
    }
}

/// When the log is synced, and so what an acknowledgement promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    Everysec,
    No,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

/// Save once `seconds` have passed since the last save, if there were at least `changes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

/// Whether a clean stop writes a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShutdownSave {
    /// Only if there are changes that the log does not hold.
    Default,
    Save,
    NoSave,
}

/// The thresholds at which `OBJECT ENCODING` reports a type's large form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encodings {
    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    /// Entries if positive; -1 to -5 mean 4 KB to 64 KB.
    pub list_max_listpack_size: i64,
    pub hll_sparse_max_bytes: usize,
    pub stream_node_max_bytes: usize,
    pub stream_node_max_entries: usize,
    pub stream_idmp_duration_seconds: u64,
    pub stream_idmp_maxsize: u64,
}

impl Default for Encodings {
    fn default() -> Self {
        Self {
            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            list_max_listpack_size: -2,
            hll_sparse_max_bytes: 3000,
            stream_node_max_bytes: 4096,
            stream_node_max_entries: 100,
            stream_idmp_duration_seconds: 100,
            stream_idmp_maxsize: 100,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        let save = [(3600, 1), (300, 100), (60, 10_000)];
        Self {
            bind: vec!["127.0.0.1".into(), "-::1".into()],
            port: 6379,
            protected_mode: true,
            requirepass: None,
            security: Security::default(),
            tls: Tls::default(),
            cluster_enabled: false,
            cluster_announce_ip: String::new(),
            cluster_announce_port: 0,
            expires_actively: true,
            tcp_backlog: 511,
            tcp_keepalive_seconds: 300,
            io_threads: 1,
            databases: 16,
            loglevel: LogLevel::Notice,
            proto_max_bulk_len: 512 << 20,
            client_query_buffer_limit: 1 << 30,
            output_limits: OutputLimits::default(),
            maxmemory_clients: MemoryShare::Bytes(0),
            notify_keyspace_events: EventClasses::default(),
            tracking_table_max_keys: 1_000_000,
            maxclients: 10_000,
            timeout_seconds: 0,
            unixsocket: None,
            unixsocketperm: Mode::default(),
            busy_reply_threshold_ms: 5000,
            lua_memory_limit: 512 << 20,
            dir: ".".into(),
            dbfilename: RdbName::Unset,
            appendfilename: FileName::new("appendonly.aof"),
            appenddirname: FileName::new("appendonlydir"),
            appendonly: true,
            appendonly_is_implied: true,
            appendfsync: Fsync::Always,
            save: save.map(|(seconds, changes)| SavePoint { seconds, changes }).into(),
            stop_writes_on_bgsave_error: true,
            auto_aof_rewrite_percentage: 100,
            auto_aof_rewrite_min_size: 64 << 20,
            history_max_age_seconds: 24 * 3600,
            history_max_size: 2 << 30,
            shutdown_on_sigterm: ShutdownSave::Default,
            shutdown_on_sigint: ShutdownSave::Default,
            dialect: Family::Redis,
            replicaof: None,
            masterauth: None,
            masteruser: None,
            replica_read_only: true,
            replica_serve_stale_data: true,
            replica_priority: 100,
            replica_announced: true,
            replica_announce_ip: None,
            replica_announce_port: 0,
            min_replicas_to_write: 0,
            min_replicas_max_lag_seconds: 10,
            repl_timeout_seconds: 60,
            repl_ping_replica_period_seconds: 10,
            repl_backlog_size: 64 << 20,
            repl_backlog_ttl_seconds: 3600,
            old_replica_dialect: "redis-6.2".into(),
            encodings: Encodings::default(),
            memory: MemoryLimit::default(),
            monitoring: Monitoring::default(),
            service: Service::default(),
            file: None,
            ignored_values: BTreeMap::new(),
        }
    }
}
