//! Applies logged units again, through the same handlers that first ran them.

use super::dispatch::Client;
use super::{Engine, Error, MAX_BATCH_REQUESTS, NoHost, Plan, Session, table};
use crate::config::Config;
use crate::keyspace::Keyspace;
use crate::resp::{Limits, Parser, Reply};

pub struct Replayer {
    engine: Engine,
    session: Session,
    reply: Reply,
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

impl Replayer {
    pub fn new(keyspace: Keyspace, config: &Config) -> Self {
        // The limit may have been higher when the commands first ran.
        let config = Config { proto_max_bulk_len: u32::MAX as usize, ..config.clone() };
        let session = Session { is_replay: true, ..Session::new(0, true) };
        Self { engine: Engine::new(keyspace, config), session, reply: Reply::default() }
    }

    /// Applies whole units that first ran at `time_ms`, starting in database `db`. Those in the
    /// first `skip_bytes` are in the data already, and are read only for their SELECTs.
    pub fn apply(
        &mut self,
        mut units: &[u8],
        mut skip_bytes: usize,
        db: usize,
        time_ms: u64,
    ) -> Result<(), ReplayError> {
        self.session.db = db;
        self.engine.keyspace.set_time(time_ms, false);
        while !units.is_empty() {
            let batch = Parser::default().parse(units, Limits::NONE, MAX_BATCH_REQUESTS);
            let batch = batch.ok().filter(|batch| !batch.is_empty()).ok_or(ReplayError::Syntax)?;
            self.run(&Plan::new(&batch), &mut skip_bytes)?;
            units = &units[batch.byte_len()..];
            self.engine.keyspace.garbage.clear();
        }
        Ok(())
    }

    /// The database that the commands so far have left selected.
    pub fn selected(&self) -> usize {
        self.session.db
    }

    pub fn into_keyspace(self) -> Keyspace {
        self.engine.keyspace
    }

    fn run(&mut self, plan: &Plan, skip_bytes: &mut usize) -> Result<(), ReplayError> {
        let databases = self.engine.keyspace.databases();
        self.engine.keyspace.select(self.session.db.min(databases - 1));
        plan.prefetch(&self.engine.keyspace);
        for (request, command) in plan.iter() {
            let is_skipped = *skip_bytes > 0;
            *skip_bytes = skip_bytes.saturating_sub(request.bytes.len());
            let name = request.args.first().ok_or(ReplayError::Syntax)?;
            let failed = |error| ReplayError::Command {
                command: name.escape_ascii().take(32).map(char::from).collect(),
                error,
            };
            let command = command.ok_or_else(|| failed(table::unknown(request.args)))?;
            if !command.accepts(request.args.len()) {
                return Err(failed(Error::wrong_arity(command.name)));
            }
            // The log holds only whole transactions, so their commands need no queue.
            if command.while_loading || is_skipped {
                if command.name == "select" {
                    let db =
                        str::from_utf8(request.args[1]).ok().and_then(|db| db.parse::<u32>().ok());
                    self.session.db = db.ok_or(ReplayError::Syntax)? as usize;
                }
                continue;
            }
            if self.session.db >= databases {
                return Err(ReplayError::Database(self.session.db));
            }
            let mut client =
                Client { session: &mut self.session, reply: &mut self.reply, host: &NoHost };
            self.engine.invoke(command, request, &mut client).0.map_err(failed)?;
            self.reply.bytes.clear();
            if !self.engine.effects.is_empty() {
                self.engine.effects.clear();
            }
        }
        Ok(())
    }
}
