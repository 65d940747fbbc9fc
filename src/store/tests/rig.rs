//! A store without threads, and a client that talks to it in process.

#[path = "../../../tests/support/content.rs"]
#[allow(dead_code, reason = "the black-box tests use the rest")]
mod content;
#[path = "../../../tests/support/reply.rs"]
#[allow(dead_code, reason = "the black-box tests use the rest")]
mod reply;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use content::Content;
pub use reply::{Reply, quote};
use tokio::sync::oneshot;

use crate::config::{Address, Config, Family};
use crate::disk::sim::SimDisk;
use crate::engine::{Engine, Flow, NoHost, Plan, Session};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::log::{LogError, StreamPlace, Writer};
use crate::resp::{self, Limits, Parser, encode};
use crate::store::checkpoint::Worker;
use crate::store::saver::Save;
use crate::store::saves::SaveResult;
use crate::store::{RdbOptions, Store, StoreError};

pub const HOUR_MS: u64 = 3_600_000;

pub type Files = BTreeMap<String, Vec<u8>>;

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
    Ok(work(&mut Node::recover(&open_store(disk, config, clock)?)?))
}

pub fn open_store(disk: &SimDisk, config: &Config, clock: &Clock) -> Result<Store, StoreError> {
    let clock = clock.clone();
    Ok(Store::open(disk.disk(), config.clone(), Box::new(move || clock.now_ms()))?)
}

/// The primary of every replica.
pub fn primary_address() -> Address {
    Address { host: "primary".into(), port: 1 }
}

/// The newest snapshot, as a file of ours or as an RDB, and its place in the stream.
pub fn snapshot_for_replica(
    store: &Store,
    as_rdb: bool,
) -> Result<(Vec<u8>, StreamPlace), Box<dyn std::error::Error>> {
    let (snapshot, mut payload) = (store.newest_snapshot()?, Vec::new());
    if as_rdb {
        let dialect = Box::new(|needs: crate::interop::Needs| needs.widest(Family::Redis));
        let options = RdbOptions { dialect, keys: true, functions: true, for_replica: true };
        store.write_rdb(&snapshot, &options, &mut payload)?;
    } else {
        payload.extend(snapshot.file.read(0, usize::MAX)?);
    }
    Ok((payload, snapshot.summary.stream))
}

/// What a start on `disk` finds.
pub fn recover(disk: &SimDisk) -> Result<Content, StoreError> {
    with_node(disk, &config("appendonly yes"), &Clock::default(), |node| node.content())
}

impl<'a> Node<'a> {
    pub fn recover(store: &'a Store) -> Result<Self, StoreError> {
        Ok(Self { writer: store.recover()?, store, session: Session::new(1, true) })
    }

    /// Does what a server does for `CONFIG SET`, and returns what its reply would wait for.
    pub fn configure(&self, changes: &str) -> Option<oneshot::Receiver<SaveResult>> {
        let words: Vec<_> = changes.split_whitespace().map(str::as_bytes).collect();
        self.store.with_engine(|engine| {
            let new = engine.config.with_changes(&words).unwrap();
            let old = std::mem::replace(&mut engine.config, new);
            self.store.reconfigure(&old, &engine.config, changes.contains("appendonly"))
        })
    }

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
        self.store.log.prepare_spare(drop);
        Ok(())
    }

    pub fn save(&mut self) -> Result<(), String> {
        self.finish_save(self.store.begin_save())
    }

    pub fn finish_save(&mut self, save: Save) -> Result<(), String> {
        let mut worker = Worker::default();
        while save.checkpoint.as_ref().is_ok_and(|checkpoint| checkpoint.step(&mut worker)) {}
        // The save fails by itself if this does.
        let _ = self.write_log();
        self.store.end_save(save)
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
    match respond(engine, session, args) {
        (reply, Flow::Continue) if !args.is_empty() => Reply::read(&mut &reply[..]).unwrap(),
        _ => Reply::Array(Vec::new()),
    }
}

/// Runs a command, and returns the bytes of its reply.
pub fn respond(
    engine: &mut Engine,
    session: &mut Session,
    args: &[impl AsRef<[u8]>],
) -> (Vec<u8>, Flow) {
    let (mut request, mut reply) = (Vec::new(), resp::Reply::default());
    encode::command(&mut request, args);
    let batch = Parser::default().parse(&request, Limits::NONE, 1).unwrap();
    let (_, flow) = engine.run(&Plan::new(&batch), session, &mut reply, &NoHost);
    (reply.bytes, flow)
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
