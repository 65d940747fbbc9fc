//! A script that has run past `busy-reply-threshold` keeps the engine, and answers other clients
//! itself between its instructions. They may run only what leaves the data and the journal alone.

use std::time::Duration;

use super::Kind;
use super::run::Run;
use crate::engine::dispatch::Client;
use crate::engine::{Args, Command, Engine, Error, Flow, Host, Outcome, Session};
use crate::resp::{Limits, Parser, Reply};

pub struct Running {
    pub kind: Kind,
    pub name: Vec<u8>,
    pub request: Vec<Vec<u8>>,
    pub elapsed: Duration,
    has_written: bool,
    is_killed: bool,
}

impl Running {
    pub fn kill(&mut self, kind: Kind) -> Outcome {
        if self.has_written {
            return Err(Error::new(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. \
                 You can either wait the script termination or kill the server in a hard way using \
                 the SHUTDOWN NOSAVE command.",
            ));
        }
        if kind != self.kind {
            return Err(self.refusal());
        }
        self.is_killed = true;
        Ok(())
    }

    pub fn refusal(&self) -> Error {
        let family = if self.kind == Kind::Script { "SCRIPT" } else { "FUNCTION" };
        Error::formatted(format_args!(
            "BUSY Redis is busy running a script. You can only call {family} KILL or SHUTDOWN NOSAVE."
        ))
    }
}

impl Run<'_> {
    /// Serves other clients if it is time to. Fails once one of them has killed the script.
    pub fn attend(&mut self, elapsed: Duration) -> Outcome {
        let threshold_ms = self.engine.config.busy_reply_threshold_ms;
        if threshold_ms == 0 || elapsed < Duration::from_millis(threshold_ms) {
            return Ok(());
        }
        let (program, has_written) = (self.program, self.has_written());
        let running = self.engine.scripts.running.get_or_insert_with(|| {
            let (kind, name) = (program.kind, program.name.to_vec());
            tracing::warn!("Script {} is still running after {elapsed:.0?}", name.escape_ascii());
            let request = program.request.iter().map(|arg| arg.to_vec()).collect();
            Running { kind, name, request, elapsed, has_written, is_killed: false }
        });
        (running.elapsed, running.has_written) = (elapsed, has_written);
        self.host.serve_beside_script(self.engine, false);
        if self.engine.scripts.running.as_ref().is_some_and(|running| running.is_killed) {
            return Err(Error::new("ERR Script killed by user with SCRIPT KILL..."));
        }
        Ok(())
    }
}

impl Engine {
    #[inline]
    pub(super) fn end_busy(&mut self, host: &dyn Host) {
        if self.scripts.running.take().is_some() {
            tracing::warn!("The slow script has ended");
            host.serve_beside_script(self, true);
        }
    }

    /// Answers whole requests while a script is busy. Returns whether the client stays, or `None`
    /// if no script is busy any more.
    pub fn run_beside_script(
        &mut self,
        requests: &[u8],
        session: &mut Session,
        reply: &mut Reply,
        host: &dyn Host,
    ) -> Option<bool> {
        let refusal = self.scripts.running.as_ref()?.refusal();
        let batch = Parser::default().parse(requests, Limits::NONE, usize::MAX);
        let client = &mut Client::new(session, reply, host);
        let batch = batch.expect("these bytes were parsed before");
        let stays = batch.iter().filter(|request| !request.args.is_empty()).all(|request| {
            let reply_start = client.reply.bytes.len();
            match self.find(request.args) {
                Some(command) if !runs_beside_script(command, request.args) => {
                    self.refuse(refusal.clone(), Some(command), client)
                }
                command => self.dispatch(request, command, client),
            }
            client.session.apply_reply_mode(client.reply, reply_start, &mut client.flow);
            matches!(client.flow, Flow::Continue)
        });
        Some(stays)
    }
}

fn runs_beside_script(command: &Command, args: Args) -> bool {
    match command.name {
        "auth" | "hello" | "quit" | "multi" | "discard" | "unwatch" => true,
        "script|kill" | "function|kill" | "function|stats" => true,
        "shutdown" => args.iter().any(|arg| arg.eq_ignore_ascii_case(b"nosave")),
        _ => false,
    }
}
