//! Clients that wait for a key. When it changes, their commands run again, in order of arrival.

use std::time::Duration;

use ahash::HashMap;

use super::dispatch::Client;
use super::{Access, Command, Context, Engine, Flow, NoHost, Session};
use crate::resp::{Limits, Parser, Protocol, Reply, Request, encode};
use crate::value::Kind;

/// How soon a retry that is due is tried again while writes are not admitted.
const RETRY_WHILE_REFUSED: Duration = Duration::from_millis(100);

/// What a command waits for.
pub struct Block {
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// CLIENT REPLY has turned the reply off.
    pub(super) is_silent: bool,
    pub(super) retry_at_ms: Option<u64>,
    keys: Vec<Box<[u8]>>,
    kind: Kind,
    on_any_change: bool,
    command: Option<&'static Command>,
    request: Vec<u8>,
    timeout_reply: Vec<u8>,
}

/// The engine's way to a waiting client.
pub trait Link: Send {
    /// Asked just before serving, so that no element goes to a client that has hung up.
    fn is_gone(&self) -> bool;
    fn deliver(self: Box<Self>, served: Served);
}

pub struct Served {
    pub reply: Vec<u8>,
    pub wait_offset: u64,
    pub repl_offset: u64,
}

pub(super) type Blocked = HashMap<u64, Waiter>;

pub(super) struct Waiter {
    block: Box<Block>,
    db: usize,
    user: super::UserId,
    protocol: Protocol,
    link: Box<dyn Link>,
}

impl Block {
    /// The command runs again whenever one of `keys` changes and then holds a value of `kind`.
    pub fn new(keys: &[&[u8]], kind: Kind, timeout: Option<Duration>) -> Self {
        Self {
            timeout,
            is_silent: false,
            retry_at_ms: None,
            keys: keys.iter().map(|&key| key.into()).collect(),
            kind,
            on_any_change: false,
            command: None,
            request: Vec::new(),
            timeout_reply: Vec::new(),
        }
    }

    /// Also run again when a key is deleted or takes another type, as XREADGROUP does.
    pub fn on_any_change(self) -> Self {
        Self { on_any_change: true, ..self }
    }

    /// Also run again at this time, when the outcome may differ though no key has changed.
    pub fn retry_at(self, retry_at_ms: Option<u64>) -> Self {
        Self { retry_at_ms, ..self }
    }

    /// Run again with these arguments, such as with `$` replaced by the id it stood for.
    pub fn retry_as(mut self, args: &[impl AsRef<[u8]>]) -> Self {
        encode::command(&mut self.request, args);
        self
    }

    pub(super) fn complete(
        &mut self,
        command: &'static Command,
        request: Request,
        timeout_reply: Vec<u8>,
    ) {
        if self.request.is_empty() {
            self.request = request.bytes.to_vec();
        }
        (self.command, self.timeout_reply) = (Some(command), timeout_reply);
    }
}

impl Engine {
    /// Must follow the `run` that returned `block` without the lock being released between.
    /// Returns when to call `retry_if_due`.
    pub fn park(
        &mut self,
        block: Box<Block>,
        session: &Session,
        protocol: Protocol,
        link: Box<dyn Link>,
    ) -> Option<Duration> {
        let retry_in = self.time_to_retry(&block);
        for key in &block.keys {
            self.keyspace.interests.block(session.db, key, session.id, block.on_any_change);
        }
        self.blocked.insert(
            session.id,
            Waiter { block, db: session.db, user: session.user, protocol, link },
        );
        retry_in
    }

    /// Runs a waiting command again if its time has come. Returns when to call this next.
    pub fn retry_if_due(&mut self, client: u64) -> Option<Duration> {
        let now_ms = self.keyspace.now_ms();
        if self.blocked.get(&client)?.block.retry_at_ms? <= now_ms {
            if self.clients.is_paused(now_ms) || self.admission.check(Access::Write).is_err() {
                return Some(RETRY_WHILE_REFUSED);
            }
            self.retry(client);
            self.serve_blocked();
        }
        self.time_to_retry(&self.blocked.get(&client)?.block)
    }

    fn time_to_retry(&self, block: &Block) -> Option<Duration> {
        let left_ms = block.retry_at_ms?.saturating_sub(self.keyspace.now_ms());
        Some(Duration::from_millis(left_ms.max(1)))
    }

    /// Ends a client's wait, and returns the reply for a timeout unless it has been served.
    pub fn unpark(&mut self, client: u64) -> Option<Vec<u8>> {
        let waiter = self.blocked.remove(&client)?;
        self.leave_queues(client, &waiter);
        Some(if waiter.block.is_silent { Vec::new() } else { waiter.block.timeout_reply })
    }

    pub(super) fn unblock_all(&mut self, error: &super::Error) {
        for (id, waiter) in std::mem::take(&mut self.blocked) {
            self.leave_queues(id, &waiter);
            let mut reply = Reply::default();
            if !waiter.block.is_silent {
                reply.error(error.text());
            }
            waiter.link.deliver(Served { reply: reply.bytes, wait_offset: 0, repl_offset: 0 });
        }
    }

    #[inline]
    pub(super) fn serve_blocked(&mut self) {
        while self.keyspace.interests.has_ready() {
            self.serve_next_key();
        }
    }

    fn serve_next_key(&mut self) {
        let Some((db, key)) = self.keyspace.interests.next_ready() else { return };
        let mut index = 0;
        while let Some(client) = self.keyspace.interests.blocked_client(db, &key, index) {
            self.keyspace.select(db);
            self.keyspace.stats.counts_lookups = false;
            let kind = self.keyspace.peek(&key).map(|entry| entry.value().kind());
            let block = &self.blocked[&client].block;
            let wakes = kind == Some(block.kind) || block.on_any_change;
            if !(wakes && self.retry(client)) {
                index += 1;
            }
        }
        self.keyspace.forget_due();
        self.end_unit(true);
    }

    /// Returns whether the client has left its queues.
    fn retry(&mut self, id: u64) -> bool {
        if self.clients.get(id).is_some_and(|record| record.interruption.is_some()) {
            return false;
        }
        let mut waiter = self.blocked.remove(&id).expect("a queued client is blocked");
        if waiter.link.is_gone() {
            self.leave_queues(id, &waiter);
            return true;
        }
        let mut session = Session { db: waiter.db, user: waiter.user, ..Session::new(id, true) };
        let mut reply = Reply::new(waiter.protocol);
        let batch = Parser::default().parse(&waiter.block.request, Limits::NONE, 1);
        let batch = batch.expect("these bytes were parsed before");
        let request = batch.iter().next().expect("they hold one request");
        let command = waiter.block.command.expect("dispatch completed the block");
        let mut client = Client::new(&mut session, &mut reply, &NoHost);
        match self.authorize(client.session, command, request.args, Context::Client) {
            Ok(()) => {
                self.stats.restart_timer();
                self.call(command, request, &mut client);
                self.stats.discount(command);
            }
            Err(error) => self.refuse(error, Some(command), &mut client),
        }
        let flow = client.flow;
        let wait_offset = self.end_unit(true);
        if let Flow::Block(again) = flow {
            if std::mem::replace(&mut waiter.block.retry_at_ms, again.retry_at_ms)
                != again.retry_at_ms
            {
                self.clients.get(id).inspect(|record| record.bell.ring());
            }
            self.blocked.insert(id, waiter);
            return false;
        }
        self.leave_queues(id, &waiter);
        waiter.link.deliver(Served {
            reply: if waiter.block.is_silent { Vec::new() } else { reply.bytes },
            wait_offset,
            repl_offset: self.journal.repl_offset(),
        });
        true
    }

    fn leave_queues(&mut self, id: u64, waiter: &Waiter) {
        waiter
            .block
            .keys
            .iter()
            .for_each(|key| self.keyspace.interests.unblock(waiter.db, key, id));
        self.resume(id);
    }
}
