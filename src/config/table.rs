//! Every setting. `docs/configuration.md` is generated from this table.

use super::field::Field;
use super::setting::{Setting, Storage};
use super::syntax::Syntax::{self, Choice, Flag, Integer, Only, Size, Text, Words};
use super::{Family, Fsync, LogLevel, ShutdownSave};

/// Finds a setting by its name or alias, in any letter case.
pub fn find(name: &[u8]) -> Option<&'static Setting> {
    let is_named = |known: &str| known.as_bytes().eq_ignore_ascii_case(name);
    SETTINGS.iter().find(|setting| setting.names().any(is_named))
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
const DEFRAG: &str = "There is no defragmenter.";
const FILES: &str = "Perdure's own file formats decide this.";
const TIMER: &str = "Background work sets its own pace.";
const PROCESS: &str = "The process's title, banner and kernel settings are not adjustable.";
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
    stored!("shutdown-on-sigterm", shutdown_on_sigterm, ShutdownSave::SYNTAX,
        "Whether SIGTERM takes a snapshot. `default` does if the log lacks some changes."),
    stored!("shutdown-on-sigint", shutdown_on_sigint, ShutdownSave::SYNTAX,
        "The same for SIGINT."),
    stored!("dialect", dialect, Family::SYNTAX,
        "Whose form DUMP and the replication stream take where no form suits both Redis and Valkey."),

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

    only("daemonize", "no", "The server stays in the foreground.").at_start_only(),
    only("supervised", "no", "No supervisor is notified.").at_start_only(),
    only("logfile", "", "Messages are printed, not written to a file.").at_start_only(),
    only("cluster-enabled", "no", "There is no cluster mode.").at_start_only(),
    only("timeout", "0", "Idle clients are not disconnected."),
    only("maxmemory", "0", "There is no memory limit."),
    only("maxmemory-policy", "noeviction", "Keys are not evicted."),
    only("notify-keyspace-events", "", "There are no keyspace notifications."),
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
    ignored("array-slice-size", COUNT, "4096", ARRAYS),
    ignored("array-sparse-kmax", COUNT, "10", ARRAYS),
    ignored("array-sparse-kmin", COUNT, "5", ARRAYS),
];
