//! Deleting keys for the host, as MIGRATE does once its target has them.

use super::dispatch::Client;
use super::{Engine, NoHost, Outcome, Session, table};
use crate::resp::{Reply, Request, encode};

impl Engine {
    /// Runs DEL as a unit of its own, which is admitted, logged and announced like a client's.
    /// Users and `rename-command` do not apply, since the request that led here has passed them.
    /// The caller must first wait out `pauses_writes`.
    pub fn delete(&mut self, db: usize, keys: &[&[u8]]) -> Outcome {
        if keys.is_empty() {
            return Ok(());
        }
        let command = table::named("del").expect("it is in the table");
        self.admission.check(command.access)?;
        let (args, mut bytes) = ([&[&b"DEL"[..]], keys].concat(), Vec::new());
        encode::command(&mut bytes, &args);
        let (mut session, mut reply) = (Session { db, ..Session::new(0, true) }, Reply::default());
        let client = &mut Client::new(&mut session, &mut reply, &NoHost);
        self.stats.restart_timer();
        self.call(command, Request { args: &args, bytes: &bytes }, client);
        self.end_unit(true);
        self.serve_blocked();
        Ok(())
    }
}
