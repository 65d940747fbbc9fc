//! What a handler works with.
//!
//! A handler checks all its arguments before it changes anything, so an error changes nothing.
//! If it changed the keyspace, the request is logged as it came, unless the handler gave `effects`
//! in its place. On an error, whatever the handler had replied so far is dropped.

use super::blocking::Block;
use super::host::{Deferred, Host};
use super::session::Session;
use super::{Effects, Error, Journal, Stats, SyncRequest};
use crate::config::Config;
use crate::keyspace::Keyspace;
use crate::resp::Reply;

/// A request's arguments, the command's name first. The table has checked their number.
pub type Args<'a> = &'a [&'a [u8]];

pub type Outcome = Result<(), Error>;

pub struct Call<'a> {
    /// The keyspace, with the client's database selected.
    pub db: &'a mut Keyspace,
    pub reply: &'a mut Reply,
    pub effects: &'a mut Effects,
    pub config: &'a mut Config,
    pub acl: &'a mut super::Acl,
    pub random: &'a mut fastrand::Rng,
    pub session: &'a mut Session,
    pub stats: &'a mut Stats,
    pub clients: &'a mut super::clients::Clients,
    pub host: &'a dyn Host,
    /// The command's name in the table, for error texts.
    pub name: &'static str,
    /// False while writes are refused. A read that would refresh a cache must then leave it.
    pub may_write: bool,
    pub(super) scripts: &'a mut super::lua::Scripts,
    pub(super) journal: &'a mut Journal,
    pub(super) has_replicas: bool,
    pub(super) flow: &'a mut Flow,
}

/// What the connection does after a command.
#[derive(Default)]
pub enum Flow {
    #[default]
    Continue,
    Close,
    /// Hand this to `Engine::park`.
    Block(Box<Block>),
    /// Send the answer or an error once the host has finished.
    Await(Deferred),
    /// Answer once enough replicas have the client's writes.
    Wait(super::Wait),
    /// The next request has not run, because CLIENT PAUSE holds it back for this long.
    Paused(std::time::Duration),
    /// The client is a replica from here on.
    Replicate(Box<SyncRequest>),
}

impl Call<'_> {
    /// Whether the command comes from the log, where some forms are valid that clients may not send.
    pub fn is_replay(&self) -> bool {
        self.session.is_replay
    }

    /// Makes the client wait for a key. First write the reply that a timeout gets: it is sent at
    /// once where waiting is impossible, as in a transaction.
    pub fn block(&mut self, block: Block) {
        *self.flow = Flow::Block(Box::new(block));
    }

    /// Passes a command that changes no data, such as PUBLISH, on to any replicas.
    pub fn broadcast(&mut self, args: Args) {
        if self.has_replicas && !self.is_replay() {
            self.journal.record_message(args);
        }
    }

    /// Refuses a reply whose size comes from a count in the request and not from the data.
    pub fn check_reply_bytes(&self, expected_bytes: usize) -> Outcome {
        if expected_bytes > self.config.proto_max_bulk_len {
            Err(Error::REPLY_TOO_LARGE)
        } else {
            Ok(())
        }
    }

    /// Replies `OK` once `work` is done, or at once inside a transaction, which cannot wait.
    pub(super) fn reply_when_done(&mut self, work: Option<Deferred>) {
        match work {
            Some(work) if !self.session.is_executing_transaction => *self.flow = Flow::Await(work),
            _ => self.reply.ok(),
        }
    }

    /// The reply to a HELP subcommand.
    pub fn help(&mut self, lines: &[&str]) -> Outcome {
        let container = self.name.split('|').next().unwrap_or_default().to_uppercase();
        self.reply.array(lines.len() + 3);
        self.reply.status(&format!(
            "{container} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"
        ));
        lines
            .iter()
            .chain(&["HELP", "    Print this help."])
            .for_each(|line| self.reply.status(line));
        Ok(())
    }
}
