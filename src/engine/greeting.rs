//! What replicas ask for, and what clients wait for of them.

use std::time::Duration;

use crate::log::Position;

/// What a replica has said of itself with REPLCONF.
#[derive(Clone)]
pub struct Greeting {
    /// 0 for a tool, which WAIT and `min-replicas-to-write` do not count.
    pub port: u16,
    pub host: Option<String>,
    pub takes_end_mark: bool,
    pub takes_new_id: bool,
    pub is_perdure: bool,
    pub is_redis_8: bool,
    pub valkey_major: Option<i64>,
    pub wants_snapshot_only: bool,
    /// A backup, which needs the time of each write.
    pub wants_times: bool,
    pub wants_keys: bool,
    pub wants_functions: bool,
}

pub struct SyncRequest {
    pub greeting: Greeting,
    /// The older SYNC gets no status line, and sends no acknowledgements.
    pub is_psync: bool,
    pub position: Option<Position>,
}

/// WAIT or WAITAOF.
#[derive(Clone, Copy)]
pub struct Wait {
    pub repl_offset: u64,
    pub replicas: usize,
    /// Only WAITAOF has this, and it counts replicas that have synced, not just applied.
    pub synced_locally: Option<bool>,
    pub timeout: Option<Duration>,
}

impl Default for Greeting {
    fn default() -> Self {
        Self {
            port: 0,
            host: None,
            takes_end_mark: false,
            takes_new_id: false,
            is_perdure: false,
            is_redis_8: false,
            valkey_major: None,
            wants_snapshot_only: false,
            wants_times: false,
            wants_keys: true,
            wants_functions: true,
        }
    }
}
