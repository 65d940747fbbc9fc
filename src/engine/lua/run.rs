//! Runs a script or a function for a client, and the commands that it calls.

use super::context::{Context, Task};
use super::flags::Flags;
use super::replies::{ResultWriter, is_error_reply};
use super::sandbox::{Sandbox, error_on_top, out_of_memory};
use super::vm::Handle;
use super::{Callable, Kind};
use crate::engine::command::{Action, InTransaction};
use crate::engine::dispatch::Client;
use crate::engine::{
    Access, Admission, Args, Command, Context as Origin, Engine, Error, Host, Outcome, Session,
    cluster,
};
use crate::resp::number::parse_i64;
use crate::resp::{Protocol, Reply, Request, encode};

/// The commands about the connection or the server that a script may call, by their first word.
const CALLABLE_CONTROLS: &[&str] = &[
    "cluster", "command", "echo", "info", "lastsave", "lolwut", "memory", "object", "ping",
    "publish", "pubsub", "select", "slowlog", "spublish", "time", "wait", "waitaof",
];

/// A script in progress.
pub struct Run<'a> {
    pub engine: &'a mut Engine,
    pub session: &'a mut Session,
    pub host: &'a dyn Host,
    pub program: &'a Program<'a>,
    pub changes_before: u64,
    pub command_count: u32,
}

pub struct Program<'a> {
    pub kind: Kind,
    pub name: &'a [u8],
    pub request: Args<'a>,
    key_count: usize,
    function: Handle,
    flags: Option<Flags>,
    /// It came by one of the `_RO` commands.
    is_read_only: bool,
}

/// `EVAL script numkeys [key ...] [arg ...]`
pub fn eval(engine: &mut Engine, args: Args, client: &mut Client, may_write: bool) -> Outcome {
    let key_count = key_count(args, Error::NOT_INTEGER)?;
    let (sha, found) = engine.scripts.cache.find_or_add(args[1], engine.config.lua_memory_limit)?;
    Program::new(Kind::Script, &sha, found, args, key_count, may_write).run(engine, client)
}

pub fn evalsha(engine: &mut Engine, args: Args, client: &mut Client, may_write: bool) -> Outcome {
    let key_count = key_count(args, Error::NOT_INTEGER)?;
    let (sha, found) = engine.scripts.cache.find(args[1])?;
    Program::new(Kind::Script, &sha, found, args, key_count, may_write).run(engine, client)
}

/// `FCALL function numkeys [key ...] [arg ...]`
pub fn fcall(engine: &mut Engine, args: Args, client: &mut Client, may_write: bool) -> Outcome {
    let compiled = &mut engine.scripts.compiled;
    compiled.follow(engine.keyspace.libraries(), engine.config.lua_memory_limit);
    let found = compiled.find(args[1]).ok_or(Error::new("ERR Function not found"))?;
    let key_count = key_count(args, Error::new("ERR Bad number of keys provided"))?;
    Program::new(Kind::Function, args[1], found, args, key_count, may_write).run(engine, client)
}

fn key_count(args: Args, not_integer: Error) -> Result<usize, Error> {
    match usize::try_from(parse_i64(args[2]).ok_or(not_integer)?) {
        Ok(count) if count <= args.len() - 3 => Ok(count),
        Ok(_) => Err(Error::new("ERR Number of keys can't be greater than number of args")),
        Err(_) => Err(Error::new("ERR Number of keys can't be negative")),
    }
}

impl<'a> Program<'a> {
    fn new(
        kind: Kind,
        name: &'a [u8],
        Callable { function, flags }: Callable,
        request: Args<'a>,
        key_count: usize,
        may_write: bool,
    ) -> Self {
        Self { kind, name, request, key_count, function, flags, is_read_only: !may_write }
    }

    fn has(&self, flag: Flags) -> bool {
        self.flags.is_some_and(|flags| flags.has(flag))
    }

    /// A script that declares that it writes is refused whole, and not halfway.
    fn admit(&self, engine: &Engine) -> Outcome {
        if matches!(engine.admission, Admission::Stale) && !self.has(Flags::ALLOW_STALE) {
            return Err(Error::MASTER_DOWN);
        }
        if engine.config.cluster_enabled && self.has(Flags::NO_CLUSTER) {
            return Err(Error::new("ERR Can not run script on cluster, 'no-cluster' flag is set."));
        }
        if self.flags.is_none() || self.has(Flags::NO_WRITES) {
            return Ok(());
        }
        if self.is_read_only {
            return Err(Error::new(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        engine.admission.check(Access::Write)?;
        if engine.pressure.is_full && !self.has(Flags::ALLOW_OOM) {
            return Err(Error::OUT_OF_MEMORY);
        }
        Ok(())
    }

    fn run(&self, engine: &mut Engine, client: &mut Client) -> Outcome {
        if client.session.is_replay {
            return Err(Error::new("ERR only the effects of a script can be replayed"));
        }
        self.admit(engine)?;
        let mut sandbox = self.sandbox(engine).take().expect("it compiled this program");
        let session = &mut *client.session;
        let before = (session.db, std::mem::replace(&mut session.is_executing_transaction, true));
        session.is_running_script = true;
        let outcome = self.run_in(&mut sandbox, engine, client);
        client.session.is_running_script = false;
        (client.session.db, client.session.is_executing_transaction) = before;
        sandbox.scratch.release_memory();
        *self.sandbox(engine) = Some(sandbox);
        engine.end_busy(client.host);
        outcome
    }

    fn sandbox<'e>(&self, engine: &'e mut Engine) -> &'e mut Option<Box<Sandbox>> {
        match self.kind {
            Kind::Script => &mut engine.scripts.cache.sandbox,
            Kind::Function => &mut engine.scripts.compiled.sandbox,
        }
    }

    fn run_in(&self, sandbox: &mut Sandbox, engine: &mut Engine, client: &mut Client) -> Outcome {
        let stack = &mut sandbox.vm.stack(engine.config.lua_memory_limit);
        let (keys, values) = self.request[3..].split_at(self.key_count);
        stack.push_handle(sandbox.parts.error_handler);
        stack.push_handle(self.function);
        if self.kind == Kind::Function {
            stack.push_strings(keys);
            stack.push_strings(values);
        } else {
            stack.push_handle(sandbox.parts.globals);
            stack.set_field("KEYS", |stack| stack.push_strings(keys));
            stack.set_field("ARGV", |stack| stack.push_strings(values));
            stack.pop(1);
        }
        let (session, host) = (&mut *client.session, client.host);
        let changes_before = engine.keyspace.stats.changes;
        let run = Run { engine, session, host, program: self, changes_before, command_count: 0 };
        sandbox.scratch.reply.protocol = Protocol::Resp2;
        let mut context = Context::new(Task::Running(run), &mut sandbox.scratch);
        if !stack.call(stack.top() - 2, &mut context) || is_error_reply(stack) {
            let origin = context.error_position.map(|position| (self.name, position));
            let error = error_on_top(stack, "ERR ", origin);
            if context.command_error.is_some_and(|it| error.text().starts_with(it.text())) {
                engine.stats.forget_error(error.text());
            }
            return Err(error);
        }
        let has_booleans = context.scratch.reply.is_resp3();
        let mut writer = ResultWriter { reply: client.reply, has_booleans };
        writer.write(stack, stack.top(), 0).map_err(|_| out_of_memory(stack))
    }
}

impl Run<'_> {
    pub fn has_written(&self) -> bool {
        self.engine.keyspace.stats.changes != self.changes_before
    }

    /// Runs one of the script's commands.
    #[inline]
    pub fn call(&mut self, request: Request, reply: &mut Reply) -> Outcome {
        let command = (self.engine.find(request.args))
            .ok_or(Error::new("ERR Unknown command called from script"))
            .inspect_err(|error| self.engine.stats.note_refusal(None, error.text()))?;
        if let Some(args) = self.engine.with_real_name(command, request.args) {
            let mut bytes = Vec::new();
            encode::command(&mut bytes, &args);
            return self.call_found(command, Request { args: &args, bytes: &bytes }, reply);
        }
        self.call_found(command, request, reply)
    }

    #[inline]
    fn call_found(
        &mut self,
        command: &'static Command,
        request: Request,
        reply: &mut Reply,
    ) -> Outcome {
        self.admit(command, request.args)
            .inspect_err(|error| self.engine.stats.note_refusal(Some(command), error.text()))?;
        // A command that would block has written its reply for a timeout, which stands.
        self.engine.call(command, request, &mut Client::new(self.session, reply, self.host));
        Ok(())
    }

    #[inline]
    fn admit(&mut self, command: &'static Command, args: Args) -> Outcome {
        if !command.accepts(args.len()) {
            return Err(Error::new("ERR Wrong number of args calling command from script"));
        }
        if !is_callable(command) {
            return Err(Error::new("ERR This command is not allowed from script"));
        }
        self.engine.authorize(self.session, command, args, Origin::Script)?;
        if self.engine.config.cluster_enabled {
            cluster::check_database(command, args)?;
        }
        let is_paused = self.engine.clients.is_paused(self.engine.keyspace.now_ms());
        if (command.access != Access::Read || (is_paused && command.adds_to_stream()))
            && (self.program.is_read_only || self.program.has(Flags::NO_WRITES))
        {
            return Err(Error::new("ERR Write commands are not allowed from read-only scripts."));
        }
        if matches!(self.engine.admission, Admission::Stale) && !command.is_control {
            return Err(Error::new("ERR Can not execute the command on a stale replica"));
        }
        // Where only deletions are admitted, a script that pops must not then be refused its push.
        let is_read = command.access == Access::Read;
        self.engine.admission.check(if is_read { Access::Read } else { Access::Write })?;
        // The log takes a script's writes all at once, so until then they are in memory.
        if self.engine.journal.unit_bytes() > self.engine.max_transient_bytes()
            && command.adds_to_stream()
        {
            return Err(Error::formatted(format_args!(
                "ERR the script has written over {} MB, which is kept; split the rest over several calls",
                self.engine.max_transient_bytes() >> 20
            )));
        }
        // A script that has begun to write must be able to finish.
        if self.engine.pressure.is_full
            && self.program.flags.is_none()
            && !self.has_written()
            && command.needs_memory()
        {
            return Err(Error::OUT_OF_MEMORY);
        }
        Ok(())
    }
}

#[inline]
pub fn is_callable(command: &Command) -> bool {
    let is_plain = matches!(command.action, Action::Run(_))
        && command.in_transaction == InTransaction::Queued
        && !command.name.starts_with("function|");
    let family = || command.name.split('|').next().unwrap_or_default();
    is_plain && (!command.is_control || CALLABLE_CONTROLS.contains(&family()))
}
