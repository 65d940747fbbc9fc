//! A store without threads, and a client that talks to it in process.

#[path = "../../../tests/support/content.rs"]
#[allow(dead_code, reason = "the black-box tests use the rest")]
mod content;
#[path = "../../../tests/support/reply.rs"]
#[allow(dead_code, reason = "the black-box tests use the rest")]
mod reply;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use content::Content;
pub use reply::{Reply, quote};

use crate::config::Config;
use crate::disk::sim::SimDisk;
use crate::engine::{Engine, Flow, NoHost, Plan, Session};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::log::{LogError, Writer};
use crate::resp::{self, Limits, Parser, encode};
use crate::store::checkpoint::{Checkpoint, Worker};
use crate::store::{Store, StoreError};

#[derive(Clone)]
pub struct Clock(Arc<AtomicU64>);

impl Default for Clock {
    fn default() -> Self {
        Self(Arc::new(1_800_000_000_000.into()))
    }
}

impl Clock {
    pub fn now_ms(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn advance(&self, millis: u64) {
        self.0.fetch_add(millis, Relaxed);
    }
}

/// A recovered store with one client.
pub struct Node<'a> {
    pub store: &'a Store,
    pub writer: Writer<'a>,
    pub session: Session,
}

/// The default settings with these changed, given as `name value name value`.
pub fn config(changes: &str) -> Config {
    let words: Vec<_> = changes.split_whitespace().map(str::as_bytes).collect();
    Config::default().with_changes(&words).unwrap()
}

/// Starts a store on `disk` and lends it to `work`.
pub fn with_node<R>(
    disk: &SimDisk,
    config: &Config,
    clock: &Clock,
    work: impl FnOnce(&mut Node) -> R,
) -> Result<R, StoreError> {
    let clock = clock.clone();
    let store = Store::open(disk.disk(), config.clone(), Box::new(move || clock.now_ms()))?;
    Ok(work(&mut Node { writer: store.recover()?, store: &store, session: Session::new(1, true) }))
}

/// What a start on `disk` finds.
pub fn recover(disk: &SimDisk) -> Result<Content, StoreError> {
    with_node(disk, &config("appendonly yes"), &Clock::default(), |node| node.content())
}

impl Node<'_> {
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.store.with_engine(|engine| execute(engine, &mut self.session, args))
    }

    pub fn run(&mut self, line: &str) -> Reply {
        self.call(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// Whether the replies so far may be sent.
    pub fn is_acknowledged(&self) -> bool {
        self.session.wait_offset <= self.store.log.acknowledged()
    }

    /// Does what the log's threads would.
    pub fn write_log(&mut self) -> Result<(), LogError> {
        while self.writer.write()? && self.store.log.backlog_bytes() > 0 {}
        self.store.log.prepare_spare();
        Ok(())
    }

    pub fn save(&mut self) -> Result<(), String> {
        let checkpoint = Checkpoint::begin(self.store).map_err(|error| error.to_string())?;
        self.finish_save(checkpoint)
    }

    pub fn finish_save(&mut self, checkpoint: Checkpoint) -> Result<(), String> {
        let mut worker = Worker::default();
        while checkpoint.step(&mut worker) {}
        let written = self
            .write_log()
            .and_then(|()| self.store.log.wait_until_written(checkpoint.logged_end));
        let saved = written.and_then(|()| checkpoint.finish());
        self.store.conclude_save(saved.and_then(|saved| self.store.follow_snapshot(saved)))
    }

    /// All that is stored, expired or not.
    pub fn content(&self) -> Content {
        let stand_in = Keyspace::new(16, KeyHasher::new(0));
        let lent =
            self.store.with_engine(|engine| std::mem::replace(&mut engine.keyspace, stand_in));
        let (content, lent) = read_content(lent);
        self.store.with_engine(|engine| engine.keyspace = lent);
        content
    }
}

pub fn content_of(keyspace: Keyspace) -> Content {
    read_content(keyspace).0
}

fn read_content(mut keyspace: Keyspace) -> (Content, Keyspace) {
    keyspace.set_time(0, false);
    let stamp = keyspace.pending.stamp;
    let engine = Rc::new(RefCell::new(Engine::new(keyspace, Config::default())));
    let content = Content::read(Client { engine: engine.clone(), session: Session::new(2, true) });
    let mut keyspace = Rc::into_inner(engine).unwrap().into_inner().keyspace;
    keyspace.pending.stamp = stamp;
    (content, keyspace)
}

#[track_caller]
pub fn assert_same(expected: &Content, found: &Content, context: impl std::fmt::Display) {
    if let Some(difference) = expected.difference(found, 0) {
        panic!("{context}: {difference}");
    }
}

/// A command that blocks times out at once.
pub fn execute(engine: &mut Engine, session: &mut Session, args: &[impl AsRef<[u8]>]) -> Reply {
    let (mut request, mut reply) = (Vec::new(), resp::Reply::default());
    encode::command(&mut request, args);
    let batch = Parser::default().parse(&request, Limits::NONE, 1).unwrap();
    match engine.run(&Plan::new(&batch), session, &mut reply, &NoHost).1 {
        Flow::Continue if !args.is_empty() => Reply::read(&mut &reply.bytes[..]).unwrap(),
        _ => Reply::Array(Vec::new()),
    }
}

/// What `Content` reads through.
pub struct Client {
    engine: Rc<RefCell<Engine>>,
    session: Session,
}

impl Client {
    fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        execute(&mut self.engine.borrow_mut(), &mut self.session, args)
    }

    fn ok(&mut self, line: &str) -> Reply {
        let reply = self.call(&line.split_whitespace().collect::<Vec<_>>());
        assert!(!reply.is_error(), "{line}: {reply:?}");
        reply
    }
}
