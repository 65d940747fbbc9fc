//! A data folder that is open in this process, and connections to it.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::Error;
use crate::config::Config;
use crate::server::Embedded;
use crate::transfer::client::{Client, ClientError, Response};

/// A data folder, served to this process alone.
///
/// It is the server without its sockets: the same commands, the same files and the same promises.
/// By default a write is synced to disk before its reply, and no connection can read a write that
/// a crash could undo. One store or server at a time can have a folder open.
///
/// Every call blocks, so async code must make it on a thread that may, as with tokio's
/// `spawn_blocking`. Messages go to [`tracing`]. As in the server, two things end the whole
/// process: a bug that panics in a command or on the store's threads, and `SHUTDOWN NOSAVE` during a script that does not end.
///
/// ```
/// use perdure::{Reply, Store};
///
/// # let folder = tempfile::tempdir()?;
/// let store = Store::open(&folder)?;
/// store.connect()?.run(&["SET", "greeting", "hello"])?;
/// store.close()?;
///
/// let store = Store::open(&folder)?;
/// assert_eq!(store.connect()?.run(&["GET", "greeting"])?, Reply::Bulk("hello".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Store {
    server: Embedded,
}

/// One client of a [`Store`], with its own database, transaction and subscriptions.
///
/// Give each thread its own. It speaks RESP2, so `HELLO 3` ends it.
///
/// ```
/// use perdure::{Error, Reply, Store};
///
/// # let folder = tempfile::tempdir()?;
/// let store = Store::open(&folder)?;
/// let mut connection = store.connect()?;
/// assert_eq!(connection.run(&["RPUSH", "jobs", "a", "b"])?, Reply::Integer(2));
///
/// let wrong = connection.run(&["INCR", "jobs"]);
/// assert!(matches!(wrong, Err(Error::Command(text)) if text.starts_with("WRONGTYPE")));
///
/// // These writes share a sync.
/// let replies = connection.run_all((0..100).map(|_| ["INCR", "visits"]))?;
/// assert_eq!(replies[99], Reply::Integer(100));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Connection {
    /// `None` once it has ended.
    client: Option<Client>,
    /// After `send`, nothing tells which command a reply answers.
    is_streaming: bool,
    runtime: Runtime,
}

/// What a command gives back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// A word such as `OK`.
    Status(String),
    /// A whole number. A score, like any other fraction, is a `Bulk`.
    Integer(i64),
    /// Any bytes.
    Bulk(Vec<u8>),
    /// Nothing, as for a missing key.
    Null,
    /// Several replies.
    Array(Vec<Reply>),
    /// An error among several replies, as from [`Connection::run_all`] or `EXEC`.
    Error(String),
}

impl Store {
    /// Opens `folder` with the default settings, and returns once its data is loaded.
    ///
    /// A missing folder is made, and one with Redis's or Valkey's files is imported.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(folder, "")
    }

    /// Like [`open`](Self::open), with `settings` as the text of a config file.
    ///
    /// `dir`, and the settings for listening and for running as a service, have no effect.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let cache = perdure::Store::open_with(&folder, "maxmemory 1gb\nmaxmemory-policy allkeys-lru")?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open_with(folder: impl AsRef<Path>, settings: &str) -> Result<Self, Error> {
        let config = Config::from_text(Path::new("the settings"), settings.as_bytes());
        let config = Config { dir: folder.as_ref().into(), ..config.map_err(Error::other)? };
        Ok(Self { server: Embedded::start(config).map_err(Error::other)? })
    }

    /// A new connection, on database 0.
    pub fn connect(&self) -> Result<Connection, Error> {
        let runtime = Builder::new_current_thread().enable_time().build().map_err(Error::other)?;
        let client = Client::over(Box::new(self.server.connect()), Duration::MAX);
        Ok(Connection { client: Some(client), is_streaming: false, runtime })
    }

    /// Saves what the log does not hold, ends every connection and releases the folder.
    ///
    /// Dropping the store does the same, but cannot report that the save or the disk has failed.
    pub fn close(mut self) -> Result<(), Error> {
        self.server.stop().map_err(Error::other)
    }
}

impl Connection {
    /// Runs one command, given as its name and arguments. An error reply is an [`Error::Command`].
    pub fn run(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Reply, Error> {
        match self.run_all([command])?.swap_remove(0) {
            Reply::Error(text) => Err(Error::Command(text)),
            reply => Ok(reply),
        }
    }

    /// Runs commands as a pipeline, and gives a reply for each. One that fails stops no other.
    pub fn run_all<Arg: AsRef<[u8]>>(
        &mut self,
        commands: impl IntoIterator<Item = impl AsRef<[Arg]>>,
    ) -> Result<Vec<Reply>, Error> {
        let commands: Vec<_> = commands.into_iter().collect();
        if self.is_streaming || !commands.iter().all(|command| has_one_reply(command.as_ref())) {
            return Err(Error::other(
                "only a command with exactly one reply can be run. For others, give a connection over to `send` and `receive`",
            ));
        }
        let client = self.client.as_mut().ok_or(Error::Closed)?;
        commands.iter().for_each(|command| client.queue(command.as_ref()));
        commands.iter().map(|_| self.receive()).collect()
    }

    /// Sends a command that may have any number of replies, such as `SUBSCRIBE` or `MONITOR`.
    ///
    /// The `run` methods refuse those, and from now on everything on this connection.
    pub fn send(&mut self, command: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        let client = self.client.as_mut().ok_or(Error::Closed)?;
        self.is_streaming = true;
        client.queue(command);
        self.runtime.block_on(client.flush()).map_err(|_| Error::Closed)
    }

    /// Waits for the next reply or message after [`send`](Self::send).
    pub fn receive(&mut self) -> Result<Reply, Error> {
        let client = self.client.as_mut().ok_or(Error::Closed)?;
        self.runtime.block_on(client.receive()).map(Reply::of).map_err(|error| {
            self.client = None;
            match error {
                ClientError::Protocol(why) => Error::other(format!("a reply is not RESP2: {why}")),
                _ => Error::Closed,
            }
        })
    }
}

fn has_one_reply(command: &[impl AsRef<[u8]>]) -> bool {
    let word = |at: usize| command.get(at).map(|it| it.as_ref().to_ascii_lowercase());
    match word(0).as_deref() {
        None | Some(b"monitor" | b"sync" | b"psync" | b"replconf") => false,
        Some(b"client") => word(1).as_deref() != Some(b"reply"),
        Some(name) => !name.ends_with(b"subscribe"),
    }
}

impl Reply {
    fn of(response: Response) -> Self {
        match response {
            Response::Status(text) => Self::Status(text),
            Response::Error(text) => Self::Error(text),
            Response::Integer(number) => Self::Integer(number),
            Response::Bulk(bytes) => Self::Bulk(bytes),
            Response::Null => Self::Null,
            Response::Array(items) => Self::Array(items.into_iter().map(Self::of).collect()),
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Store").finish_non_exhaustive()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Connection").finish_non_exhaustive()
    }
}
