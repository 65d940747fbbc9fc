//! Every setting. `docs/configuration.md` is generated from this table.

use std::sync::LazyLock;

use ahash::HashMap;

use super::field::Field;
use super::security::{Channels, ClientCertificate, Exposure};
use super::setting::{Setting, Storage};
use super::syntax::Syntax::{self, Choice, Flag, Integer, Only, Size, Text, Words};
use super::{Family, Fsync, LogLevel, Policy, ShutdownSave, Supervised};

/// Finds a setting by its name or alias, in any letter case.
pub fn find(name: &[u8]) -> Option<&'static Setting> {
    static BY_NAME: LazyLock<HashMap<&[u8], &Setting>> = LazyLock::new(|| {
        let named =
            |setting: &'static Setting| setting.names().map(move |name| (name.as_bytes(), setting));
        SETTINGS.iter().flat_map(named).collect()
    });
    BY_NAME.get(name).or_else(|| BY_NAME.get(&name.to_ascii_lowercase()[..])).copied()
}

/// All but those that are accepted without effect.
pub fn effective_settings() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().filter(|setting| matches!(setting.storage, Storage::Field { .. }))
}

/// A setting that is kept in a field of `Config`.
macro_rules! stored {
    ($name:literal, $($field:ident).+, $syntax:expr, $about:literal) => {{
        let storage = Storage::Field {
            get: |config| config.$($field).+.to_text(),
            set: |config, text| Field::from_text(text).map(|value| config.$($field).+ = value),
        };
        Setting::new($name, $syntax, storage, $about)
    }};
}

/// A setting of Redis's that cannot affect safety or data here, whatever its value.
const fn ignored(
    name: &'static str,
    syntax: Syntax,
    default: &'static str,
    why: &'static str,
) -> Setting {
    Setting::new(name, syntax, Storage::Ignored { default }, why)
}

/// A setting of Redis's whose other values would promise what the server does not do.
const fn only(name: &'static str, value: &'static str, why: &'static str) -> Setting {
    ignored(name, Only(value), value, why)
}

const INT_MAX: i64 = i32::MAX as i64;
const SMALL_COUNT: Syntax = Integer(0, INT_MAX);
const COUNT: Syntax = Integer(0, i64::MAX);
const PERCENT: Syntax = Integer(1, 99);

const FREEING: &str = "Large values are always freed in the background.";
const DEFRAG: &str = "Memory is compacted whenever much of it is unused.";
const FILES: &str = "Perdure's own file formats decide this.";
const TIMER: &str = "Background work sets its own pace.";
const PROCESS: &str = "The process's title, banner and kernel settings are not adjustable.";
const FROM_DISK: &str = "Replicas are served from the files on disk.";
const TLS_LIBRARY: &str = "rustls decides this.";
const ONE_NODE: &str = "The cluster is this server alone.";
const SLOW_ONLY: &str = "Only slow commands are logged.";
const MESSAGES: &str = "Messages have one form, and go to `logfile` or standard output.";
const BATCHES: &str = "Batches have a fixed size.";
const ARRAYS: &str = "There is no array type.";

#[rustfmt::skip]
pub static SETTINGS: &[Setting] = &[
    stored!("bind", bind, Words,
        "Addresses to listen on. `*` and `::*` mean all; a leading `-` marks one that may be unavailable.")
        .at_start_only(),
    stored!("port", port, Integer(0, 65_535),
        "The TCP port to listen on.").at_start_only(),
    stored!("protected-mode", protected_mode, Flag,
        "While no password is set, serve only clients on this machine."),
    stored!("requirepass", requirepass, Text,
        "The password that clients must give. Empty means none."),
    stored!("tcp-backlog", tcp_backlog, SMALL_COUNT,
        "How many connections may wait to be accepted.").at_start_only(),
    stored!("tcp-keepalive", tcp_keepalive_seconds, SMALL_COUNT,
        "Seconds of silence before a connection is probed. 0 turns probes off."),
    stored!("io-threads", io_threads, Integer(1, 128),
        "Threads that read requests and write replies.").at_start_only(),
    stored!("databases", databases, Integer(1, 65_536),
        "How many databases SELECT can choose from.").at_start_only(),
    stored!("loglevel", loglevel, LogLevel::SYNTAX,
        "The least severe messages to print."),
    stored!("proto-max-bulk-len", proto_max_bulk_len, Size(1 << 20),
        "The longest argument, and the longest string value."),
    stored!("client-query-buffer-limit", client_query_buffer_limit, Size(1 << 20),
        "The most unprocessed input that one client may have."),
    Setting::new("client-output-buffer-limit", Words, Storage::Field {
            get: |config| config.output_limits.to_text(),
            set: |config, text| config.output_limits.update(text),
        },
        "For a class of clients: the waiting output that closes one at once, and that which does after some seconds."),
    stored!("maxmemory-clients", maxmemory_clients, Text,
        "The most unread output and waiting input of all clients together, as a size or a percentage of `maxmemory`. 0 means twice the largest reply allowed."),
    stored!("notify-keyspace-events", notify_keyspace_events, Text,
        "Which changes to keys are published, in Redis's letters. Empty means none."),
    stored!("tracking-table-max-keys", tracking_table_max_keys, COUNT,
        "The most keys that CLIENT TRACKING remembers. 0 means no limit."),
    stored!("maxclients", maxclients, Integer(1, u32::MAX as i64),
        "The most connections at a time."),
    stored!("timeout", timeout_seconds, SMALL_COUNT,
        "Seconds after which an idle client is closed. 0 means never."),
    stored!("unixsocket", unixsocket, Text,
        "The path of a Unix socket to listen on as well.").at_start_only(),
    stored!("unixsocketperm", unixsocketperm, Text,
        "Its permissions, in octal. 0 leaves them to the umask.").at_start_only(),

    stored!("busy-reply-threshold", busy_reply_threshold_ms, COUNT,
        "Milliseconds after which a running script lets other clients hear BUSY and kill it. 0 means never.")
        .alias("lua-time-limit"),
    stored!("lua-memory-limit", lua_memory_limit, Size(1 << 20),
        "The most memory for scripts, and again for functions. Above 2 GB counts as 2 GB."),

    stored!("dir", dir, Text,
        "The data folder.").at_start_only(),
    stored!("dbfilename", dbfilename, Text,
        "The RDB to import. If this is given, or one was imported, each save refreshes it. Empty means never.")
        .at_start_only(),
    stored!("appendfilename", appendfilename, Text,
        "The name of Redis's append-only files, to import them.").at_start_only(),
    stored!("appenddirname", appenddirname, Text,
        "The folder of Redis's append-only files, to import them.").at_start_only(),
    stored!("appendonly", appendonly, Flag,
        "Log every write. With `no`, a crash loses the writes since the last snapshot."),
    stored!("appendfsync", appendfsync, Fsync::SYNTAX,
        "When the log is synced: each second, before each reply, or when the kernel chooses."),
    stored!("save", save, Words,
        "Pairs of seconds and changes: take a snapshot once both of a pair are reached. Empty means never."),
    stored!("stop-writes-on-bgsave-error", stop_writes_on_bgsave_error, Flag,
        "Refuse writes while snapshots are failing."),
    stored!("auto-aof-rewrite-percentage", auto_aof_rewrite_percentage, SMALL_COUNT,
        "The growth of the log, in percent, that starts a rewrite. 0 turns this off."),
    stored!("auto-aof-rewrite-min-size", auto_aof_rewrite_min_size, Size(0),
        "A smaller log is not rewritten automatically."),
    stored!("history-max-age", history_max_age_seconds, SMALL_COUNT,
        "Seconds for which the data folder keeps what is needed to restore a past moment. 0 keeps no history."),
    stored!("history-max-size", history_max_size, Size(0),
        "The most disk space for that history, on top of what recovery and replicas need."),
    stored!("shutdown-on-sigterm", shutdown_on_sigterm, ShutdownSave::SYNTAX,
        "Whether SIGTERM takes a snapshot. `default` does if the log lacks some changes."),
    stored!("shutdown-on-sigint", shutdown_on_sigint, ShutdownSave::SYNTAX,
        "The same for SIGINT."),
    stored!("dialect", dialect, Family::SYNTAX,
        "Whose form DUMP and the replication stream take where no form suits both Redis and Valkey."),

    stored!("aclfile", security.aclfile, Text,
        "The file of users, for start-up, ACL LOAD and ACL SAVE.").at_start_only(),
    stored!("acllog-max-len", security.acllog_max_len, COUNT,
        "How many refusals ACL LOG keeps."),
    stored!("acl-pubsub-default", security.new_user_channels, Channels::SYNTAX,
        "The channels that a new user may use."),
    stored!("enable-debug-command", security.debug_command, Exposure::SYNTAX,
        "Who may run DEBUG.").at_start_only(),
    ignored("enable-protected-configs", Exposure::SYNTAX, "no",
        "`dir` and `dbfilename` never change while the server runs.").at_start_only(),

    stored!("tls-port", tls.port, Integer(0, 65_535),
        "The port for TLS. 0 means none.").at_start_only(),
    stored!("tls-cert-file", tls.cert_file, Text,
        "The server's certificate chain, in PEM.").at_start_only(),
    stored!("tls-key-file", tls.key_file, Text,
        "Its private key, in PEM.").at_start_only(),
    stored!("tls-client-cert-file", tls.client_cert_file, Text,
        "The certificate to show to other servers, if not the same.").at_start_only(),
    stored!("tls-client-key-file", tls.client_key_file, Text,
        "Its private key.").at_start_only(),
    stored!("tls-ca-cert-file", tls.ca_cert_file, Text,
        "The authorities that sign clients' and other servers' certificates.").at_start_only(),
    stored!("tls-ca-cert-dir", tls.ca_cert_dir, Text,
        "A folder of such files.").at_start_only(),
    stored!("tls-auth-clients", tls.auth_clients, ClientCertificate::SYNTAX,
        "Whether clients must show a certificate.").at_start_only(),
    stored!("tls-protocols", tls.protocols, Text,
        "`TLSv1.2`, `TLSv1.3` or both. Empty means both.").at_start_only(),
    stored!("tls-ciphers", tls.ciphers, Text,
        "The TLS 1.2 suites to allow, by OpenSSL's names. Empty means all that rustls has.").at_start_only(),
    stored!("tls-ciphersuites", tls.ciphersuites, Text,
        "The same for TLS 1.3.").at_start_only(),
    stored!("tls-verify-hostname", tls.verifies_hostname, Flag,
        "Whether another server's certificate must name the host that was dialled.").at_start_only(),
    stored!("tls-replication", tls.for_replication, Flag,
        "Whether a replica reaches its primary over TLS.").at_start_only(),
    stored!("tls-cluster", tls.for_migrate, Flag,
        "Whether MIGRATE uses TLS.").at_start_only(),
    only("tls-key-file-pass", "", "Keys must not be encrypted.").at_start_only(),
    only("tls-client-key-file-pass", "", "Keys must not be encrypted.").at_start_only(),
    only("tls-auth-clients-user", "off", "A certificate does not choose a user.").at_start_only(),
    ignored("tls-dh-params-file", Text, "", TLS_LIBRARY),
    ignored("tls-prefer-server-ciphers", Flag, "no", TLS_LIBRARY),
    ignored("tls-session-caching", Flag, "yes", TLS_LIBRARY),
    ignored("tls-session-cache-size", SMALL_COUNT, "20480", TLS_LIBRARY),
    ignored("tls-session-cache-timeout", SMALL_COUNT, "300", TLS_LIBRARY),

    stored!("cluster-enabled", cluster_enabled, Flag,
        "Answer as a cluster of one server, which owns every slot.").at_start_only(),
    stored!("cluster-announce-ip", cluster_announce_ip, Text,
        "The address that cluster clients are told. Empty means the one they dialled."),
    stored!("cluster-announce-port", cluster_announce_port, Integer(0, 65_535),
        "The same for the port, with 0."),
    ignored("cluster-config-file", Text, "nodes.conf", ONE_NODE).at_start_only(),
    ignored("cluster-node-timeout", COUNT, "15000", ONE_NODE),
    ignored("cluster-require-full-coverage", Flag, "yes", ONE_NODE),

    stored!("replicaof", replicaof, Words,
        "The host and port of the primary to follow. At run time, use REPLICAOF.").alias("slaveof").at_start_only(),
    stored!("masterauth", masterauth, Text,
        "The password to give the primary.").alias("primaryauth"),
    stored!("masteruser", masteruser, Text,
        "The user to give the primary.").alias("primaryuser"),
    stored!("replica-read-only", replica_read_only, Flag,
        "Whether a replica refuses writes from its own clients.").alias("slave-read-only"),
    stored!("replica-serve-stale-data", replica_serve_stale_data, Flag,
        "Whether a replica serves reads while its link is down.").alias("slave-serve-stale-data"),
    stored!("replica-priority", replica_priority, SMALL_COUNT,
        "Sentinel promotes the replica with the lowest, and never one with 0.").alias("slave-priority"),
    stored!("replica-announced", replica_announced, Flag,
        "Whether Sentinel lists this replica to clients."),
    stored!("replica-announce-ip", replica_announce_ip, Text,
        "The address that the primary reports for this replica.").alias("slave-announce-ip"),
    stored!("replica-announce-port", replica_announce_port, Integer(0, 65_535),
        "The port that the primary reports for this replica. 0 means `port`.").alias("slave-announce-port"),
    stored!("min-replicas-to-write", min_replicas_to_write, SMALL_COUNT,
        "A primary refuses writes while it has fewer good replicas.").alias("min-slaves-to-write"),
    stored!("min-replicas-max-lag", min_replicas_max_lag_seconds, SMALL_COUNT,
        "A replica is good if it was heard from within this many seconds.").alias("min-slaves-max-lag"),
    stored!("repl-timeout", repl_timeout_seconds, Integer(1, INT_MAX),
        "Seconds of silence after which either end drops a replication link."),
    stored!("repl-ping-replica-period", repl_ping_replica_period_seconds, Integer(1, INT_MAX),
        "Seconds between a primary's pings.").alias("repl-ping-slave-period"),
    stored!("repl-backlog-size", repl_backlog_size, Size(1),
        "The least of the stream that stays on disk for replicas that have lost their link."),
    stored!("repl-backlog-ttl", repl_backlog_ttl_seconds, SMALL_COUNT,
        "For how many seconds after the last replica has left that applies. 0 means for ever."),
    stored!("old-replica-dialect", old_replica_dialect, Choice(&["redis-7.4", "redis-7.2", "redis-7.0", "redis-6.2"]),
        "What to send a Redis replica older than 8 that cannot be asked for its version."),
    ignored("repl-diskless-sync", Flag, "yes", FROM_DISK),
    ignored("repl-diskless-sync-delay", SMALL_COUNT, "0", FROM_DISK),
    ignored("repl-diskless-sync-max-replicas", SMALL_COUNT, "0", FROM_DISK),
    ignored("repl-diskless-load", Choice(&["disabled", "on-empty-db", "swapdb", "flushdb", "flush-before-load"]), "swapdb",
        "A replica always keeps its old data until the new is whole."),
    ignored("repl-rdb-channel", Flag, "no", FROM_DISK),
    ignored("dual-channel-replication-enabled", Flag, "no", FROM_DISK),
    ignored("replica-full-sync-buffer-limit", Size(0), "0", FROM_DISK),
    ignored("repl-disable-tcp-nodelay", Flag, "no", "The stream is sent in whole groups, without delay."),

    stored!("maxmemory", memory.max_bytes, Size(0),
        "The most memory that keys and values may take. 0 means no limit."),
    stored!("maxmemory-policy", memory.policy, Policy::SYNTAX,
        "Which keys are evicted at that limit. If none can be, writes that need memory are refused."),
    stored!("maxmemory-samples", memory.samples, Integer(1, 64),
        "Each eviction compares five times this many keys."),
    stored!("lfu-log-factor", memory.lfu_log_factor, SMALL_COUNT,
        "The higher, the more uses it takes to raise a key's frequency."),
    stored!("lfu-decay-time", memory.lfu_decay_minutes, SMALL_COUNT,
        "Minutes without use that lower a key's frequency by one. 0 means never."),
    only("replica-ignore-maxmemory", "yes", "A replica never evicts.").alias("slave-ignore-maxmemory"),
    ignored("maxmemory-eviction-tenacity", Integer(0, 100), "10", TIMER),

    stored!("slowlog-log-slower-than", monitoring.slowlog_threshold_us, Integer(-1, i64::MAX),
        "Microseconds from which a command enters SLOWLOG. -1 turns it off.").alias("commandlog-execution-slower-than"),
    stored!("slowlog-max-len", monitoring.slowlog_max_len, COUNT,
        "How many commands SLOWLOG keeps.").alias("commandlog-slow-execution-max-len"),
    stored!("slowlog-entry-max-argc", monitoring.slowlog_max_args, Integer(2, INT_MAX),
        "How many arguments of each it keeps."),
    stored!("slowlog-entry-max-string-len", monitoring.slowlog_max_arg_bytes, Size(1),
        "How much of each argument it keeps."),
    stored!("latency-monitor-threshold", monitoring.latency_threshold_ms, COUNT,
        "Milliseconds from which LATENCY records a pause. 0 turns it off."),
    stored!("latency-tracking", monitoring.tracks_latency, Flag,
        "Keep a histogram of each command's times."),
    stored!("latency-tracking-info-percentiles", monitoring.percentiles, Words,
        "The percentiles that INFO gives of them."),
    ignored("commandlog-request-larger-than", Integer(-1, i64::MAX), "1048576", SLOW_ONLY),
    ignored("commandlog-reply-larger-than", Integer(-1, i64::MAX), "1048576", SLOW_ONLY),
    ignored("commandlog-large-request-max-len", COUNT, "128", SLOW_ONLY),
    ignored("commandlog-large-reply-max-len", COUNT, "128", SLOW_ONLY),

    stored!("daemonize", service.daemonize, Flag,
        "Go to the background, unless systemd supervises the server.").at_start_only(),
    stored!("supervised", service.supervised, Supervised::SYNTAX,
        "Tell systemd, if it asks, when the data is loaded and when the server stops.").at_start_only(),
    stored!("pidfile", service.pidfile, Text,
        "A file that holds the process id while the server runs.").at_start_only(),
    stored!("logfile", service.logfile, Text,
        "The file to append messages to. Empty means standard output.").at_start_only(),
    ignored("syslog-enabled", Flag, "no", MESSAGES).at_start_only(),
    ignored("syslog-ident", Text, "redis", MESSAGES).at_start_only(),
    ignored("syslog-facility", Text, "local0", MESSAGES).at_start_only(),
    ignored("log-format", Text, "legacy", MESSAGES),
    ignored("log-timestamp-format", Text, "legacy", MESSAGES),
    ignored("crash-log-enabled", Flag, "yes", MESSAGES),
    ignored("crash-memcheck-enabled", Flag, "yes", MESSAGES),
    ignored("ignore-warnings", Words, "", MESSAGES),
    ignored("hide-user-data-from-log", Flag, "yes", "A crash prints no keys or values."),

    stored!("hash-max-listpack-entries", encodings.hash_max_listpack_entries, COUNT,
        "The most fields in a `listpack` hash.").alias("hash-max-ziplist-entries"),
    stored!("hash-max-listpack-value", encodings.hash_max_listpack_value, Size(0),
        "The longest field or value in a `listpack` hash.").alias("hash-max-ziplist-value"),
    stored!("set-max-intset-entries", encodings.set_max_intset_entries, COUNT,
        "The most members in an `intset` set."),
    stored!("set-max-listpack-entries", encodings.set_max_listpack_entries, COUNT,
        "The most members in a `listpack` set."),
    stored!("set-max-listpack-value", encodings.set_max_listpack_value, COUNT,
        "The longest member of a `listpack` set, in bytes."),
    stored!("zset-max-listpack-entries", encodings.zset_max_listpack_entries, COUNT,
        "The most members in a `listpack` sorted set.").alias("zset-max-ziplist-entries"),
    stored!("zset-max-listpack-value", encodings.zset_max_listpack_value, Size(0),
        "The longest member of a `listpack` sorted set.").alias("zset-max-ziplist-value"),
    stored!("list-max-listpack-size", encodings.list_max_listpack_size, Integer(-INT_MAX - 1, INT_MAX),
        "The most items in a `listpack` list; -1 to -5 mean 4 KB to 64 KB.").alias("list-max-ziplist-size"),
    stored!("hll-sparse-max-bytes", encodings.hll_sparse_max_bytes, Size(0),
        "The size past which a HyperLogLog turns dense."),
    stored!("stream-node-max-bytes", encodings.stream_node_max_bytes, Size(0),
        "The size of a stream node, the unit of trimming with `~`. 0 means no limit."),
    stored!("stream-node-max-entries", encodings.stream_node_max_entries, COUNT,
        "The most entries in a stream node. 0 means no limit."),
    stored!("stream-idmp-duration", encodings.stream_idmp_duration_seconds, Integer(1, 86_400),
        "Seconds for which a new stream remembers an idempotent id."),
    stored!("stream-idmp-maxsize", encodings.stream_idmp_maxsize, Integer(1, 10_000),
        "How many idempotent ids a new stream remembers for each producer."),

    only("aof-load-truncated", "yes", "Recovery sets a torn tail aside and starts."),

    ignored("hz", SMALL_COUNT, "10", TIMER),
    ignored("dynamic-hz", Flag, "yes", TIMER),
    ignored("active-expire-effort", Integer(1, 10), "1", TIMER),
    ignored("activerehashing", Flag, "yes", "Tables grow a segment at a time."),
    ignored("list-compress-depth", SMALL_COUNT, "0", "Lists are not compressed in memory."),
    ignored("io-threads-do-reads", Flag, "yes", "The I/O threads always read.").at_start_only(),
    ignored("lazyfree-lazy-eviction", Flag, "no", FREEING),
    ignored("lazyfree-lazy-expire", Flag, "no", FREEING),
    ignored("lazyfree-lazy-server-del", Flag, "no", FREEING),
    ignored("lazyfree-lazy-user-del", Flag, "no", FREEING),
    ignored("lazyfree-lazy-user-flush", Flag, "no", FREEING),
    ignored("replica-lazy-flush", Flag, "no", FREEING).alias("slave-lazy-flush"),
    ignored("activedefrag", Flag, "no", DEFRAG),
    ignored("active-defrag-cycle-min", PERCENT, "1", DEFRAG),
    ignored("active-defrag-cycle-max", PERCENT, "25", DEFRAG),
    ignored("active-defrag-ignore-bytes", Size(1), "104857600", DEFRAG),
    ignored("active-defrag-max-scan-fields", Integer(1, i64::MAX), "1000", DEFRAG),
    ignored("active-defrag-threshold-lower", Integer(0, 1000), "10", DEFRAG),
    ignored("active-defrag-threshold-upper", Integer(0, 1000), "100", DEFRAG),
    ignored("jemalloc-bg-thread", Flag, "yes", "The allocator is not jemalloc."),
    ignored("rdbcompression", Flag, "yes", FILES),
    ignored("rdbchecksum", Flag, "yes", FILES).at_start_only(),
    ignored("rdb-save-incremental-fsync", Flag, "yes", FILES),
    ignored("aof-use-rdb-preamble", Flag, "yes", FILES),
    ignored("aof-timestamp-enabled", Flag, "no", FILES),
    ignored("aof-rewrite-incremental-fsync", Flag, "yes", FILES),
    ignored("no-appendfsync-on-rewrite", Flag, "no", "A rewrite never suspends syncing."),
    ignored("sanitize-dump-payload", Choice(&["no", "yes", "clients"]), "no",
        "Stored values are always checked when they are loaded."),
    ignored("always-show-logo", Flag, "no", PROCESS).at_start_only(),
    ignored("set-proc-title", Flag, "yes", PROCESS).at_start_only(),
    ignored("proc-title-template", Text, "{title} {listen-addr} {server-mode}", PROCESS),
    ignored("disable-thp", Flag, "yes", PROCESS).at_start_only(),
    ignored("oom-score-adj", Choice(&["no", "yes", "relative", "absolute"]), "no", PROCESS),
    ignored("oom-score-adj-values", Words, "0 200 800", PROCESS),
    ignored("server-cpulist", Text, "", PROCESS).alias("server_cpulist").at_start_only(),
    ignored("bio-cpulist", Text, "", PROCESS).alias("bio_cpulist").at_start_only(),
    ignored("bgsave-cpulist", Text, "", PROCESS).alias("bgsave_cpulist").at_start_only(),
    ignored("aof-rewrite-cpulist", Text, "", PROCESS).alias("aof_rewrite_cpulist").at_start_only(),
    ignored("locale-collate", Text, "", "SORT and scripts compare bytes."),
    ignored("rdb-del-sync-files", Flag, "no", FILES),
    ignored("lookahead", Integer(1, INT_MAX), "16", BATCHES),
    ignored("prefetch-batch-max-size", Integer(0, 128), "16", BATCHES),
    ignored("max-new-connections-per-cycle", Integer(1, 1000), "10", BATCHES),
    ignored("active-defrag-cycle-us", SMALL_COUNT, "500", DEFRAG),
    ignored("extended-redis-compatibility", Flag, "yes", "The server always answers as Redis."),
    ignored("array-slice-size", COUNT, "4096", ARRAYS),
    ignored("array-sparse-kmax", COUNT, "10", ARRAYS),
    ignored("array-sparse-kmin", COUNT, "5", ARRAYS),
];
