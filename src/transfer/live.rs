//! A running Redis, Valkey or Perdure, as a sink.
//!
//! - A key is built under a scratch name by commands of bounded size, and renamed once the server
//!   has accepted them all. So no client sees part of a value, and a failure replaces nothing with one.
//! - The items go through twice: a survey, which changes nothing, and then the writing.

use std::time::Duration;
use std::{fmt, io};

use tokio::runtime::{Builder, Runtime};

use super::client::{Client, ClientError, Response};
use super::dialects::Dialects;
use super::{Item, Key, ServerUrl, Sink, Subject, TransferError};
use crate::disk::DRAFT_PREFIX;
use crate::interop::{CommandWriter, WriteError};
use crate::keyspace::Libraries;
use crate::log::random_bytes;
use crate::value::Kind;

/// Replies are awaited after this much, which bounds the buffers at both ends.
const MAX_UNANSWERED_BYTES: usize = 256 << 10;
const MAX_BATCH_KEYS: usize = 500;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct LiveServer {
    link: Link,
    dialects: Dialects,
    db: usize,
}

struct Link {
    name: String,
    runtime: Runtime,
    client: Client,
    unanswered: usize,
    unanswered_bytes: usize,
}

/// The keys and libraries that a server has already, with other code in the case of a library.
#[derive(Default)]
pub struct Clashes {
    pub count: u64,
    pub first: Option<Subject>,
}

/// Finds what the server cannot hold, and what would be overwritten.
pub struct Survey<'a> {
    server: &'a mut LiveServer,
    asked: Vec<Vec<u8>>,
    clashes: Clashes,
}

pub struct Upload<'a> {
    server: &'a mut LiveServer,
    commands: CommandWriter,
    stream_commands: CommandWriter,
    may_replace: bool,
    scratch_prefix: String,
    /// The names of the keys that are being built, and whether each can expire meanwhile.
    batch: Vec<(Vec<u8>, bool)>,
    clashes: Clashes,
}

impl Link {
    fn queue(&mut self, args: &[&[u8]]) {
        self.client.queue(args);
        self.unanswered += 1;
    }

    /// The replies to all that is queued.
    fn replies(&mut self) -> Result<Vec<Response>, TransferError> {
        let (count, client) = (std::mem::take(&mut self.unanswered), &mut self.client);
        self.unanswered_bytes = 0;
        let replies = self.runtime.block_on(async {
            let mut replies = Vec::with_capacity(count);
            for _ in 0..count {
                replies.push(client.receive().await?);
            }
            Ok(replies)
        });
        replies.map_err(|error| self.failed(error))
    }

    /// Like `replies`, but none may be an error.
    fn results(&mut self) -> Result<Vec<Response>, TransferError> {
        let check = |reply| match reply {
            Response::Error(text) => Err(ClientError::Refused(text)),
            reply => Ok(reply),
        };
        let results: Result<_, _> = self.replies()?.into_iter().map(check).collect();
        results.map_err(|error| self.failed(error))
    }

    fn call(&mut self, args: &[&[u8]]) -> Result<Response, TransferError> {
        self.queue(args);
        Ok(self.results()?.pop().expect("a command was queued"))
    }

    fn failed(&self, error: ClientError) -> TransferError {
        TransferError::Refused(format!("{}: {error}", self.name))
    }
}

impl LiveServer {
    pub fn connect(url: &ServerUrl) -> Result<Self, TransferError> {
        let name = url.to_string();
        let failed =
            |error: ClientError| TransferError::Refused(format!("cannot use {name}: {error}"));
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(|it| failed(it.into()))?;
        let mut client = runtime.block_on(url.connect(TIMEOUT)).map_err(failed)?;
        let dialects = runtime.block_on(Dialects::ask(&mut client)).map_err(failed)?;
        let dialects =
            dialects.ok_or_else(|| failed(ClientError::Protocol("INFO gives no version")))?;
        let link = Link { name, runtime, client, unanswered: 0, unanswered_bytes: 0 };
        Ok(Self { link, dialects, db: 0 })
    }

    fn check(&self, item: Item<'_>) -> Result<(), TransferError> {
        let Dialects { general, for_streams } = self.dialects;
        let dialect = match item {
            Item::Key(key) if key.value.kind() == Kind::Stream => for_streams,
            _ => general,
        };
        dialect.check(item.needs()).map_err(|unfit| item.uncarried(unfit))
    }

    pub fn survey(&mut self) -> Survey<'_> {
        Survey { server: self, asked: Vec::new(), clashes: Clashes::default() }
    }

    pub fn upload(&mut self, may_replace: bool) -> Upload<'_> {
        Upload {
            commands: CommandWriter::new(self.dialects.general),
            stream_commands: CommandWriter::new(self.dialects.for_streams),
            server: self,
            may_replace,
            scratch_prefix: format!("{DRAFT_PREFIX}{}-", hex::encode(random_bytes::<8>())),
            batch: Vec::new(),
            clashes: Clashes::default(),
        }
    }

    fn select(&mut self, db: usize) -> Result<(), TransferError> {
        if self.db != db {
            self.link.call(&[b"SELECT", db.to_string().as_bytes()])?;
            self.db = db;
        }
        Ok(())
    }

    /// Whether the server's library of the same name has other code, if it has one.
    fn has_other_library(&mut self, code: &[u8]) -> Result<Option<bool>, TransferError> {
        let name = Libraries::default().add(code, false);
        let name = name.map_err(|error| Item::Library(code).uncarried(error))?;
        let list = [b"FUNCTION", &b"LIST"[..], b"WITHCODE", b"LIBRARYNAME", name.as_bytes()];
        let Response::Array(found) = self.link.call(&list)? else { return Ok(None) };
        let code = Response::Bulk(code.into());
        let is_same = |it: &Response| matches!(it, Response::Array(parts) if parts.contains(&code));
        Ok((!found.is_empty()).then(|| !found.iter().any(is_same)))
    }
}

impl fmt::Display for LiveServer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.link.name)
    }
}

impl Clashes {
    fn add(&mut self, subject: Subject) {
        self.count += 1;
        self.first.get_or_insert(subject);
    }
}

impl Survey<'_> {
    pub fn finish(mut self) -> Result<Clashes, TransferError> {
        self.settle().map(|()| self.clashes)
    }

    fn settle(&mut self) -> Result<(), TransferError> {
        for (reply, name) in self.server.link.results()?.into_iter().zip(self.asked.drain(..)) {
            if reply != Response::Integer(0) {
                self.clashes.add(Subject::Key { db: self.server.db, name });
            }
        }
        Ok(())
    }
}

impl Sink for Survey<'_> {
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        self.server.check(item)?;
        match item {
            Item::Foreign { reason, .. } => return Err(item.uncarried(reason)),
            Item::Library(code) => {
                self.settle()?;
                if self.server.has_other_library(code)? == Some(true) {
                    self.clashes.add(item.subject());
                }
            }
            Item::Key(key) => {
                if key.db != self.server.db || self.asked.len() >= MAX_BATCH_KEYS {
                    self.settle()?;
                    self.server.select(key.db)?;
                }
                self.server.link.queue(&[b"EXISTS", key.name]);
                self.asked.push(key.name.into());
            }
        }
        Ok(())
    }
}

impl Upload<'_> {
    /// Returns what appeared on the server after the survey, and was left as it is.
    pub fn finish(mut self) -> Result<Clashes, TransferError> {
        self.rename_batch().map(|()| std::mem::take(&mut self.clashes))
    }

    fn scratch_name(&self, index: usize) -> Vec<u8> {
        format!("{}{index}", self.scratch_prefix).into()
    }

    fn build(&mut self, key: Key<'_>) -> Result<(), TransferError> {
        if key.db != self.server.db || self.batch.len() >= MAX_BATCH_KEYS {
            self.rename_batch()?;
            self.server.select(key.db)?;
        }
        let scratch = self.scratch_name(self.batch.len());
        let can_expire = key.deadline_ms.or(key.value.next_deadline_ms()).is_some();
        self.batch.push((key.name.into(), can_expire));
        let (link, mut is_large) = (&mut self.server.link, false);
        let is_stream = key.value.kind() == Kind::Stream;
        let commands = if is_stream { &mut self.stream_commands } else { &mut self.commands };
        let written = commands.write(&scratch, key.deadline_ms, key.value, |command| {
            link.client.queue_encoded(command);
            link.unanswered += 1;
            link.unanswered_bytes += command.len();
            if link.unanswered_bytes >= MAX_UNANSWERED_BYTES {
                link.results().map_err(io::Error::other)?;
                is_large = true;
            }
            Ok(())
        });
        written.map_err(|error| match error {
            WriteError::Io(error) => TransferError::Refused(error.to_string()),
            WriteError::Unfit(unfit) => Item::Key(key).uncarried(unfit),
        })?;
        // The server should not have to hold many large values twice.
        if is_large { self.rename_batch() } else { Ok(()) }
    }

    fn rename_batch(&mut self) -> Result<(), TransferError> {
        self.server.link.results()?;
        let rename: &[u8] = if self.may_replace { b"RENAME" } else { b"RENAMENX" };
        for (index, (name, _)) in self.batch.iter().enumerate() {
            let scratch = self.scratch_name(index);
            self.server.link.queue(&[rename, &scratch, name]);
        }
        let replies = self.server.link.replies()?;
        for (index, (reply, (name, can_expire))) in replies.into_iter().zip(&self.batch).enumerate()
        {
            match reply {
                Response::Error(text) if *can_expire && text == "ERR no such key" => {}
                Response::Error(text) => {
                    return Err(self.server.link.failed(ClientError::Refused(text)));
                }
                Response::Integer(0) => {
                    self.clashes.add(Subject::Key { db: self.server.db, name: name.clone() });
                    let scratch = self.scratch_name(index);
                    self.server.link.call(&[b"UNLINK", &scratch])?;
                }
                _ => {}
            }
        }
        self.batch.clear();
        Ok(())
    }
}

impl Sink for Upload<'_> {
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        self.server.check(item)?;
        match item {
            Item::Foreign { reason, .. } => Err(item.uncarried(reason)),
            Item::Key(key) => self.build(key),
            Item::Library(code) => {
                self.rename_batch()?;
                match self.server.has_other_library(code)? {
                    Some(false) => {}
                    Some(true) if !self.may_replace => self.clashes.add(item.subject()),
                    _ => drop(self.server.link.call(&[b"FUNCTION", b"LOAD", b"REPLACE", code])?),
                }
                Ok(())
            }
        }
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        for index in 0..self.batch.len() {
            let scratch = self.scratch_name(index);
            self.server.link.queue(&[b"UNLINK", &scratch]);
        }
        // This follows a failure, which is the one to report.
        let _ = self.server.link.replies();
    }
}
