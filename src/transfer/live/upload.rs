//! A server as a sink. A survey, which changes nothing, can go before the writing.

use super::{LiveServer, library_name};
use crate::transfer::{Item, Sink, Subject, TransferError};

const SURVEYED_KEYS: usize = 500;

/// The keys and libraries that a server has already, with other code in the case of a library.
#[derive(Default)]
pub struct Clashes {
    pub count: u64,
    pub first: Option<Subject>,
}

/// Finds what the server cannot hold, and what would be overwritten.
pub struct Survey<'a> {
    server: &'a mut LiveServer,
    db: usize,
    names: Vec<Vec<u8>>,
    clashes: Clashes,
}

pub struct Upload<'a>(&'a mut LiveServer);

impl LiveServer {
    pub fn survey(&mut self) -> Survey<'_> {
        Survey { server: self, db: 0, names: Vec::new(), clashes: Clashes::default() }
    }

    pub fn upload(&mut self, may_replace: bool) -> Upload<'_> {
        self.clashes = (!may_replace).then(Clashes::default);
        Upload(self)
    }

    /// Whether the server's library of the same name has other code, if it has one.
    fn has_other_library(&mut self, code: &[u8]) -> Result<Option<bool>, TransferError> {
        let name = library_name(code)?;
        let is_namesake = |other: &Vec<u8>| library_name(other).is_ok_and(|it| it == name);
        Ok(self.libraries()?.into_iter().find(is_namesake).map(|other| other != code))
    }
}

impl Clashes {
    pub(super) fn add(&mut self, subject: Subject) {
        self.count += 1;
        self.first.get_or_insert(subject);
    }
}

impl Survey<'_> {
    pub fn finish(mut self) -> Result<Clashes, TransferError> {
        self.ask().map(|()| self.clashes)
    }

    fn ask(&mut self) -> Result<(), TransferError> {
        let Self { server, db, names, clashes } = self;
        server.reader(*db)?.run(async |client| {
            names.iter().for_each(|name| client.queue(&[&b"EXISTS"[..], name]));
            for name in names.drain(..) {
                if client.receive_integer().await? != 0 {
                    clashes.add(Subject::Key { db: *db, name });
                }
            }
            Ok(())
        })
    }
}

impl Sink for Survey<'_> {
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        self.server.check(item, item.db())?;
        if let Item::Key(key) = item {
            if key.db != self.db || self.names.len() >= SURVEYED_KEYS {
                self.ask()?;
            }
            self.db = key.db;
            self.names.push(key.name.into());
        } else if let Item::Library(code) = item
            && self.server.has_other_library(code)? == Some(true)
        {
            self.clashes.add(item.subject());
        }
        Ok(())
    }
}

impl Upload<'_> {
    pub fn delete(&mut self, db: usize, name: &[u8]) -> Result<(), TransferError> {
        self.0.delete(db, name)
    }

    pub fn delete_library(&mut self, name: &str) -> Result<(), TransferError> {
        self.0.queue(self.0.db, &[b"FUNCTION", b"DELETE", name.as_bytes()]);
        self.0.settle()
    }

    /// Returns what appeared on the server after the survey, and was left as it is.
    pub fn finish(self) -> Result<Clashes, TransferError> {
        self.0.settle().map(|()| self.0.clashes.take().unwrap_or_default())
    }
}

impl Sink for Upload<'_> {
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        self.0.check(item, item.db())?;
        if let Item::Key(key) = item {
            self.0.put(key)?;
        } else if let Item::Library(code) = item {
            match (self.0.has_other_library(code)?, &mut self.0.clashes) {
                (Some(false), _) => {}
                (Some(true), Some(clashes)) => clashes.add(item.subject()),
                _ => _ = self.0.queue_library(code),
            }
        }
        Ok(())
    }
}
