//! Runs commands against the keyspace, one at a time and in one order, and journals their effects.
//!
//! The engine has no sockets, files or clock. Its owner sets the time, takes the journal's bytes,
//! and holds each reply back until the log is acknowledged through the session's `wait_offset`.

mod acl;
mod args;
mod blocking;
mod call;
mod catalogue;
mod clients;
mod cluster;
mod command;
mod commands;
mod deletion;
mod dispatch;
mod effects;
mod error;
mod greeting;
mod host;
mod info;
mod journal;
mod lua;
mod memory;
mod plan;
mod renames;
mod replay;
mod role;
mod secrets;
mod session;
mod sharded_replay;
mod stats;
pub mod table;
mod warm;

pub use acl::{Acl, Context, Definitions, UserId};
pub use blocking::{Block, Link, Served};
pub use call::{Args, Call, Flow, Outcome};
pub use clients::{Bell, Endpoints, Interruption};
pub use cluster::{SLOTS, slot_of};
pub use command::{Access, Command, KeyIndexes, Keys};
pub use commands::Migration;
pub use effects::Effects;
pub use error::Error;
pub use greeting::{Greeting, SyncRequest, Wait};
pub use host::{Answer, Deferred, Host, NoHost, SaveKind, Standing};
pub use info::{FieldText, Fields, Info, Section};
pub use journal::Journal;
pub use plan::{MAX_BATCH_REQUESTS, Plan};
pub use renames::Renames;
pub use replay::{ReplayError, Replayer};
pub use session::Session;
pub use stats::{Stats, calibrate_clock};
use warm::Elements;

use crate::config::Config;
use crate::keyspace::{Keyspace, Sweep};
use crate::log::StreamPlace;

/// The version of Redis whose behaviour clients may expect.
pub const REDIS_VERSION: &str = "8.8.0";

pub struct Engine {
    pub keyspace: Keyspace,
    pub journal: Journal,
    pub config: Config,
    pub acl: Acl,
    pub renames: Option<Renames>,
    pub admission: Admission,
    /// How many replicas and tools follow the stream.
    pub replicas: usize,
    /// A full sync is being put in place, and a change of role waits for that.
    pub role_is_held: bool,
    clients: clients::Clients,
    effects: Effects,
    scripts: lua::Scripts,
    blocked: blocking::Blocked,
    random: fastrand::Rng,
    pressure: memory::Pressure,
    stats: Stats,
}

/// Which commands are let in.
#[derive(Clone, Default)]
pub enum Admission {
    #[default]
    All,
    /// Commands that need more than this get the error.
    UpTo(Access, Error),
    Loading,
    /// A replica has lost its primary, and is not to serve what it has.
    Stale,
}

impl Admission {
    pub const READ_ONLY: Self = Self::UpTo(
        Access::Read,
        Error::new("READONLY You can't write against a read only replica."),
    );

    #[inline]
    fn check(&self, access: Access) -> Outcome {
        match self {
            Self::UpTo(allowed, refusal) if access > *allowed => Err(refusal.clone()),
            Self::Stale if access != Access::Read => Err(Error::MASTER_DOWN),
            _ => Ok(()),
        }
    }
}

impl Engine {
    pub fn new(keyspace: Keyspace, config: Config) -> Self {
        Self {
            keyspace,
            journal: Journal::start(0, StreamPlace::unrelated(), false),
            replicas: 0,
            role_is_held: false,
            acl: Acl::default(),
            renames: None,
            config,
            admission: Admission::All,
            clients: clients::Clients::default(),
            effects: Effects::default(),
            scripts: lua::Scripts::default(),
            blocked: blocking::Blocked::default(),
            random: fastrand::Rng::new(),
            pressure: memory::Pressure::default(),
            stats: Stats::default(),
        }
    }

    /// Continues the log with recovered data, before any client has touched a key.
    pub fn install(&mut self, mut keyspace: Keyspace, journal: Journal) {
        keyspace.changes.is_on = self.keyspace.changes.is_on;
        keyspace.start_idle_time(self.keyspace.now_ms());
        self.keyspace = keyspace;
        self.keyspace.stats = Default::default();
        self.keyspace.set_replica(journal.is_replica());
        self.journal = journal;
        self.admission = Admission::All;
        self.end_unit(true);
    }

    pub fn commands_run(&self) -> u64 {
        self.stats.commands
    }

    /// One step of the eviction that commands have left, or else of active expiry.
    pub fn sweep(&mut self) -> Sweep {
        self.stats.note_time(self.keyspace.now_ms());
        self.stats.note_memory(self.keyspace.used_bytes());
        self.stats.restart_timer();
        if let evicted @ 1.. = self.make_room() {
            return Sweep { examined: evicted, deleted: evicted, wrapped: false };
        }
        if !self.config.expires_actively || !self.may_delete_unasked() {
            return Sweep { wrapped: true, ..Sweep::default() };
        }
        let sweep = self.keyspace.sweep();
        self.journal_expiry();
        self.end_unit(false);
        self.finish_chore("expire-cycle");
        self.serve_blocked();
        sweep
    }
}
