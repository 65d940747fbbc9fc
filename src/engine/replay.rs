//! Applies logged units again, through the same handlers that first ran them.

use super::dispatch::Client;
use super::sharded_replay::Share;
use super::{Command, Engine, Error, MAX_BATCH_REQUESTS, NoHost, Plan, Session, table};
use crate::config::Config;
use crate::keyspace::Keyspace;
use crate::log::{Frame, FrameKind};
use crate::resp::{Batch, Limits, Parser, Reply, Request};
use crate::value::prefetch;

/// An engine that only replays.
pub struct Replayer {
    pub(super) engine: Engine,
    pub(super) replay: Replay,
    /// The other threads' replayers, once there has been a use for them.
    pub(super) helpers: Option<Vec<Replayer>>,
    /// The database that the last frame of the stream left selected.
    pub stream_db: Option<u32>,
}

/// Only what took place is logged, so a command that fails in replay means wrong data.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("it does not hold whole commands")]
    Syntax,
    #[error("it uses database {0}, so `databases` must be at least {min}", min = .0 + 1)]
    Database(usize),
    #[error("its command {command} fails with \"{}\"", .error.text().escape_ascii())]
    Command { command: String, error: Error },
}

/// How far some units have been applied.
pub(super) struct Replay {
    pub session: Session,
    reply: Reply,
    pub applied_bytes: usize,
    /// Where the unfinished transaction starts, if there is one, and the database selected there.
    pub transaction: Option<(usize, usize)>,
    /// Only this share's commands are applied. It is taken, and replay stops, at one that is no share's.
    pub share: Option<Share>,
}

impl Replay {
    pub fn new(db: usize) -> Self {
        let session = Session { is_replay: true, db, ..Session::new(0, true) };
        Self { session, reply: Reply::default(), applied_bytes: 0, transaction: None, share: None }
    }
}

impl Replayer {
    pub fn new(keyspace: Keyspace, config: &Config) -> Self {
        Self {
            engine: Engine::new(keyspace, config.clone()),
            replay: Replay::new(0),
            helpers: None,
            stream_db: None,
        }
    }

    /// Applies whole units that first ran at `time_ms`, starting in database `db`. Those in the
    /// first `skip_bytes` are in the data already, and are read only for their SELECTs.
    pub fn apply(
        &mut self,
        units: &[u8],
        skip_bytes: usize,
        db: usize,
        time_ms: u64,
    ) -> Result<(), ReplayError> {
        (self.replay.session.db, self.replay.applied_bytes) = (db, 0);
        self.engine.keyspace.set_time(time_ms, false);
        let outcome = self.engine.replay(units, skip_bytes, &mut self.replay);
        self.engine.keyspace.garbage.clear();
        outcome
    }

    pub fn apply_frame(&mut self, frame: &Frame, skip_bytes: usize) -> Result<(), ReplayError> {
        self.engine.keyspace.local.is_writing = frame.stamp.kind == FrameKind::Local;
        self.apply(&frame.payload, skip_bytes, frame.stamp.db as usize, frame.stamp.time_ms)?;
        if frame.stamp.kind == FrameKind::Stream {
            self.stream_db = Some(self.selected() as u32);
        }
        Ok(())
    }

    /// The database that the commands so far have left selected.
    pub fn selected(&self) -> usize {
        self.replay.session.db
    }

    /// After `apply` has failed: the byte at which the failing command starts.
    pub fn applied_bytes(&self) -> usize {
        self.replay.applied_bytes
    }

    pub fn keyspace(&mut self) -> &mut Keyspace {
        &mut self.engine.keyspace
    }

    pub fn into_keyspace(self) -> Keyspace {
        self.engine.keyspace
    }
}

impl Engine {
    pub(super) fn replay(
        &mut self,
        units: &[u8],
        skip_bytes: usize,
        replay: &mut Replay,
    ) -> Result<(), ReplayError> {
        // The limit may have been higher where the commands first ran.
        let limit = std::mem::replace(&mut self.config.proto_max_bulk_len, u32::MAX as usize);
        let (mut outcome, is_shared) = (Ok(()), replay.share.is_some());
        while outcome.is_ok()
            && replay.share.is_some() == is_shared
            && replay.applied_bytes < units.len()
        {
            let rest = &units[replay.applied_bytes..];
            // A primary may send newlines between commands, and they count in its offsets.
            if let [b'\n' | b'\r', ..] = rest {
                replay.applied_bytes += 1;
                continue;
            }
            outcome = match Parser::default().parse(rest, Limits::NONE, MAX_BATCH_REQUESTS) {
                Ok(batch) if !batch.is_empty() => {
                    self.replay_batch(&batch, &rest[batch.byte_len()..], skip_bytes, replay)
                }
                _ => Err(ReplayError::Syntax),
            };
        }
        self.config.proto_max_bulk_len = limit;
        outcome
    }

    fn replay_batch(
        &mut self,
        batch: &Batch,
        upcoming: &[u8],
        skip_bytes: usize,
        replay: &mut Replay,
    ) -> Result<(), ReplayError> {
        let (plan, start) = (Plan::new(batch), replay.applied_bytes);
        // Listing our own requests spares the loops below a branch that no processor can predict.
        let (mut own, mut count, mut end) = ([0; MAX_BATCH_REQUESTS], 0, start);
        for (index, (request, command)) in plan.iter().enumerate() {
            let is_own = match (replay.share, command) {
                (Some(share), Some(command)) if command.is_replayed => {
                    share.owns(&self.keyspace, command, request.args)
                }
                _ => Some(true),
            };
            let Some(is_own) = is_own else {
                replay.share = None;
                break;
            };
            own[count] = index;
            count += usize::from(is_own);
            end += request.bytes.len();
        }
        let own = || own[..count].iter().map(|&index| plan.get(index));
        self.keyspace.select(replay.session.db.min(self.keyspace.databases() - 1));
        Plan::prefetch(&self.keyspace, || own().map(|(_, planned)| planned));
        // The processor reads ahead of the parser only while that runs, which is too short a time.
        let mut cache_lines = upcoming.iter().take(batch.byte_len()).step_by(64);
        for (at, (request, command)) in own() {
            cache_lines.by_ref().take(4).for_each(|byte| prefetch(byte));
            replay.applied_bytes = start + at;
            self.replay_command(request, command, skip_bytes, replay)?;
        }
        replay.applied_bytes = end;
        Ok(())
    }

    #[inline]
    fn replay_command(
        &mut self,
        request: Request,
        command: Option<&'static Command>,
        skip_bytes: usize,
        replay: &mut Replay,
    ) -> Result<(), ReplayError> {
        let name = request.args.first().ok_or(ReplayError::Syntax)?;
        let failed = |error| ReplayError::Command {
            command: name.escape_ascii().take(32).map(char::from).collect(),
            error,
        };
        let command = command.ok_or_else(|| failed(table::unknown(request.args)))?;
        if !command.accepts(request.args.len()) {
            return Err(failed(Error::wrong_arity(command.name)));
        }
        if command.is_control {
            // Only whole transactions come here, so their commands need no queue.
            match command.name {
                "multi" => replay.transaction = Some((replay.applied_bytes, replay.session.db)),
                "exec" => replay.transaction = None,
                "select" => {
                    let db =
                        str::from_utf8(request.args[1]).ok().and_then(|db| db.parse::<u32>().ok());
                    replay.session.db = db.ok_or(ReplayError::Syntax)? as usize;
                }
                _ => {}
            }
        }
        if !command.is_replayed || replay.applied_bytes < skip_bytes {
            return Ok(());
        }
        if replay.session.db >= self.keyspace.databases() {
            return Err(ReplayError::Database(replay.session.db));
        }
        let mut client = Client::new(&mut replay.session, &mut replay.reply, &NoHost);
        self.show_to_monitors(command, request.args, client.session);
        let outcome = self.invoke(command, request, &mut client);
        self.observe(command, request.args, client.session);
        replay.reply.bytes.clear();
        if !self.effects.is_empty() {
            self.effects.clear();
        }
        outcome.map_err(failed)
    }
}
