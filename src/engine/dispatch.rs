//! Takes a request from its checks, through its handler, into the journal.

use super::clients::{self, Traffic};
use super::command::{Action, InTransaction};
use super::{
    Access, Admission, Call, Command, Context, Engine, Error, Flow, Host, Outcome, Plan, Session,
    cluster, table,
};
use crate::resp::{Limits, Parser, Reply, Request, encode};

/// A batch ends early once its replies pass this size, so that they can be sent.
const MAX_BATCH_REPLY_BYTES: usize = 256 << 10;

/// Who is asking, and where the answer goes.
pub(super) struct Client<'a> {
    pub session: &'a mut Session,
    pub reply: &'a mut Reply,
    pub host: &'a dyn Host,
    /// What the connection is to do next. Few commands change it, so it is not a return value.
    pub flow: Flow,
}

impl<'a> Client<'a> {
    #[inline]
    pub fn new(session: &'a mut Session, reply: &'a mut Reply, host: &'a dyn Host) -> Self {
        Self { session, reply, host, flow: Flow::Continue }
    }
}

impl Engine {
    /// Runs requests until one changes the flow. Returns the bytes of those that ran.
    pub fn run(
        &mut self,
        plan: &Plan,
        session: &mut Session,
        reply: &mut Reply,
        host: &dyn Host,
    ) -> (usize, Flow) {
        let mut client = Client::new(session, reply, host);
        let batch_start = client.reply.byte_len();
        self.stats.start_batch();
        self.keyspace.select(client.session.db);
        Plan::prefetch(&self.keyspace, || plan.iter());
        self.stats.restart_timer();
        self.make_room();
        let (mut used_bytes, mut commands) = (0, 0);
        for (request, command) in plan.iter() {
            let command = self.renames.as_ref().map_or(command, |it| it.find(request.args));
            if self.pauses_writes()
                && let Some(length) = command.and_then(|it| self.held_for(it, client.session))
            {
                client.flow = Flow::Paused(length);
                break;
            }
            used_bytes += request.bytes.len();
            if request.args.is_empty() {
                continue;
            }
            let changes = self.keyspace.stats.changes;
            let reply_start = client.reply.bytes.len();
            client.session.last_command = command.map(|command| command.name);
            commands += 1;
            self.dispatch(request, command, &mut client);
            let wait_offset = self.end_unit(true);
            client.session.wait_offset = client.session.wait_offset.max(wait_offset);
            if self.keyspace.stats.changes != changes {
                client.session.last_write_repl_offset = self.journal.repl_offset();
            }
            self.serve_blocked();
            if self.keyspace.stats.changes != changes || command.is_some_and(|it| it.is_control) {
                self.make_room();
            }
            if self.needs_follow_up(client.session) {
                self.follow_up(client.session, client.reply, reply_start, &mut client.flow);
            }
            // What is admitted depends on the role, and is decided once for a batch.
            if self.settle_role()
                || !matches!(client.flow, Flow::Continue)
                || client.reply.byte_len() > batch_start + MAX_BATCH_REPLY_BYTES
            {
                break;
            }
        }
        let output_bytes = (client.reply.byte_len() - batch_start) as u64;
        let traffic = Traffic { commands, input_bytes: used_bytes as u64, output_bytes };
        self.end_batch(client.session, client.reply, &client.flow, traffic);
        (used_bytes, client.flow)
    }

    #[inline]
    pub(super) fn dispatch(
        &mut self,
        request: Request,
        command: Option<&'static Command>,
        client: &mut Client,
    ) {
        let Some(command) = command else { return self.refuse_unknown(request, client) };
        if let Some(args) = self.with_real_name(command, request.args) {
            return self.dispatch_renamed(&args, command, client);
        }
        if let Err(error) = self.admit(command, request, client.session) {
            return self.refuse(error, Some(command), client);
        }
        if client.session.is_subscribed
            && !client.reply.is_resp3()
            && let Err(error) = clients::check_while_subscribed(command)
        {
            return self.refuse(error, Some(command), client);
        }
        match &mut client.session.transaction {
            Some(transaction) if command.in_transaction == InTransaction::Queued => {
                if !transaction.failed {
                    transaction.requests.extend_from_slice(request.bytes);
                    transaction.len += 1;
                    transaction.adds_to_stream |= command.adds_to_stream();
                    transaction.may_write |= command.may_write();
                    transaction.access = transaction.access.max(command.access);
                }
                client.reply.status("QUEUED");
            }
            _ => {
                let reply_start = client.reply.bytes.len();
                self.call(command, request, client);
                if let Flow::Block(block) = &mut client.flow {
                    block.complete(command, request, client.reply.bytes.split_off(reply_start));
                }
            }
        }
    }

    #[cold]
    fn refuse_unknown(&mut self, request: Request, client: &mut Client) {
        // A web page can make a browser send commands in the body of an HTTP request.
        if [&b"post"[..], b"host:"].iter().any(|word| word.eq_ignore_ascii_case(request.args[0])) {
            client.flow = Flow::Close;
        } else {
            self.refuse(self.unknown(request.args), None, client);
        }
    }

    #[cold]
    fn dispatch_renamed(&mut self, args: &[&[u8]], command: &'static Command, client: &mut Client) {
        let mut bytes = Vec::new();
        encode::command(&mut bytes, args);
        self.dispatch(Request { args, bytes: &bytes }, Some(command), client);
    }

    #[inline]
    fn admit(&mut self, command: &'static Command, request: Request, session: &Session) -> Outcome {
        if !command.accepts(request.args.len()) {
            return Err(Error::wrong_arity(command.name));
        }
        self.authorize(session, command, request.args, Context::Client)?;
        if self.config.cluster_enabled {
            cluster::check(command, request.args, &mut None)?;
        }
        match self.admission {
            Admission::Loading if !command.while_loading => return Err(Error::LOADING),
            // A script's own flags decide.
            Admission::Stale if matches!(command.action, Action::Script { .. }) => {}
            Admission::Stale if !command.is_control || command.name == "ping" => {
                return Err(Error::MASTER_DOWN);
            }
            _ => {}
        }
        match (&session.transaction, command.action) {
            (Some(_), _) if command.in_transaction == InTransaction::Refused => {
                Err(Error::new("ERR Command not allowed inside a transaction"))
            }
            (Some(transaction), Action::Exec) => self.admission.check(transaction.access),
            _ => self.admission.check(command.access),
        }?;
        self.check_memory(command, session)
    }

    #[cold]
    pub(super) fn refuse(&mut self, error: Error, command: Option<&Command>, client: &mut Client) {
        if command.is_some_and(|command| matches!(command.action, Action::Exec)) {
            client.session.transaction = None;
            client.session.unwatch(&mut self.keyspace);
            let reason = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
            self.stats.note_refusal(command, b"EXECABORT");
            client.reply.error(&[b"EXECABORT Transaction discarded because of: ", reason].concat());
        } else {
            client.session.transaction.iter_mut().for_each(|transaction| transaction.failed = true);
            self.stats.note_refusal(command, error.text());
            client.reply.error(error.text());
        }
    }

    /// Runs an admitted command and adds what it did to the unit in progress.
    #[inline]
    pub(super) fn call(
        &mut self,
        command: &'static Command,
        request: Request,
        client: &mut Client,
    ) {
        let (db, changes) = (client.session.db, self.keyspace.stats.changes);
        let reply_start = client.reply.bytes.len();
        // A transaction is shown as MULTI, its commands, and then EXEC.
        let is_exec = matches!(command.action, Action::Exec);
        if !is_exec {
            self.show_to_monitors(command, request.args, client.session);
        }
        let timer = self.stats.start_command();
        self.keyspace.usage.ignores_reads = client.session.has_no_touch;
        client.reply.limit_to(self.max_transient_bytes());
        let mut outcome = self.invoke(command, request, client);
        if client.reply.lift_limit(reply_start) {
            let has_changed = self.keyspace.stats.changes != changes;
            (outcome, client.flow) = (Err(self.reply_overflow(has_changed)), Flow::Continue);
        }
        self.finish_command(timer, command, request.args, client.session);
        if is_exec {
            self.show_to_monitors(command, request.args, client.session);
        }
        if let Err(error) = outcome {
            self.stats.note_failure(command, error.text());
            client.reply.truncate(reply_start);
            client.reply.error(error.text());
        }
        if !matches!(command.action, Action::Run(_)) {
            return;
        }
        let changed = self.keyspace.stats.changes != changes;
        if self.keyspace.has_due() {
            self.settle_due(changed);
        }
        self.journal_expiry();
        self.observe(command, request.args, client.session);
        if !self.effects.is_empty() {
            self.journal.record_effects(db, &self.effects);
            self.effects.clear();
        } else if changed {
            self.journal.record_request(db, request.bytes);
        }
        // A write that changed nothing still tells the client about the data.
        if changed || command.access != Access::Read {
            self.keyspace.pending.read_everything();
        }
    }

    /// Deletes what a command has met expired, if it wrote or if deletions are allowed now.
    #[cold]
    fn settle_due(&mut self, has_changed: bool) {
        if has_changed || (self.may_delete_unasked() && !self.journal.is_replica()) {
            self.keyspace.reap_due(has_changed);
        }
        self.keyspace.forget_due();
    }

    #[inline(always)]
    pub(super) fn invoke(
        &mut self,
        command: &'static Command,
        request: Request,
        client: &mut Client,
    ) -> Outcome {
        self.keyspace.stats.counts_lookups = command.access == Access::Read;
        let handler = match command.action {
            Action::Run(handler) => handler,
            Action::Exec => return self.exec(client),
            Action::Script { run, may_write } => return run(self, request.args, client, may_write),
        };
        self.keyspace.select(client.session.db);
        let mut call = Call {
            db: &mut self.keyspace,
            reply: client.reply,
            effects: &mut self.effects,
            config: &mut self.config,
            acl: &mut self.acl,
            random: &mut self.random,
            session: client.session,
            stats: &mut self.stats,
            clients: &mut self.clients,
            host: client.host,
            name: command.name,
            scripts: &mut self.scripts,
            journal: &mut self.journal,
            has_replicas: self.replicas > 0,
            may_write: matches!(self.admission, Admission::All),
            flow: &mut client.flow,
        };
        handler(&mut call, request.args)
    }

    #[inline(never)]
    fn exec(&mut self, client: &mut Client) -> Outcome {
        let transaction =
            client.session.transaction.take().ok_or(Error::new("ERR EXEC without MULTI"))?;
        self.keyspace.stats.counts_lookups = false;
        let watches_hold = client.session.watches_hold(&mut self.keyspace);
        self.keyspace.forget_due();
        client.session.unwatch(&mut self.keyspace);
        if transaction.failed {
            return Err(Error::new("EXECABORT Transaction discarded because of previous errors."));
        }
        if !watches_hold {
            client.reply.null_array();
            return Ok(());
        }
        let queued = Parser::default().parse(&transaction.requests, Limits::NONE, usize::MAX);
        let queued = queued.expect("these bytes were parsed before");
        let command_of = |request: Request| table::find(request.args).expect("it was found before");
        if self.config.cluster_enabled {
            let mut slot = None;
            queued.iter().try_for_each(|it| cluster::check(command_of(it), it.args, &mut slot))?;
        }
        client.reply.array(queued.len());
        client.session.is_executing_transaction = true;
        for request in queued.iter() {
            let command = command_of(request);
            match self.authorize(client.session, command, request.args, Context::Transaction) {
                Ok(()) => self.call(command, request, client),
                Err(error) => self.refuse(error, Some(command), client),
            }
            // A command that would block has written its reply for a timeout, which stands.
            client.flow = Flow::Continue;
        }
        client.session.is_executing_transaction = false;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn journal_expiry(&mut self) {
        if !self.keyspace.expired.is_empty() {
            self.journal.record_expiries(&mut self.keyspace.expired);
        }
    }

    /// Returns the log offset that the unit's reply must wait for.
    #[inline(always)]
    pub(super) fn end_unit(&mut self, atomic: bool) -> u64 {
        if self.keyspace.changes.is_on {
            self.observe_unit();
        }
        self.journal.end_unit(atomic);
        let pending = &mut self.keyspace.pending;
        // The log is acknowledged in whole units, so any offset past a unit's start covers it all.
        pending.stamp = self.journal.offset() + 1;
        pending.take_revealed().min(self.journal.logged_end())
    }
}
