//! A running Redis, Valkey or Perdure, as something to write to. Every tool writes through this.
//!
//! - Writes go in batches, each one transaction of bounded size, so no client sees part of a value.
//! - A value too large for a batch is built under a scratch name, and then renamed.
//! - After any error but `Uncarried` the server must be dropped.

mod batch;
mod keys;
mod upload;

use std::fmt;
use std::time::Duration;

use batch::{Batch, Sent};
pub use batch::{Fence, Remark};
use keys::Encoders;
use tokio::time::timeout;
pub use upload::Clashes;

use super::client::{ClientError, Response};
use super::dialects::Dialects;
use super::server::libraries_of;
use super::{Item, Link, MAX_DATABASES, ServerUrl, TransferError};
use crate::disk::DRAFT_PREFIX;
use crate::interop::Needs;
use crate::keyspace::Libraries;
use crate::log::random_bytes;

pub struct LiveServer {
    link: Link,
    url: ServerUrl,
    pub dialects: Dialects,
    /// How many databases it has, or lets this user select.
    pub databases: usize,
    /// Its reply, if it is the user's rights that end `databases`. It may then have more.
    select_refusal: Option<String>,
    /// Whether it allows `RESTORE`.
    pub takes_payloads: bool,
    /// The database that is selected once all that is queued has run.
    db: usize,
    batch: Batch,
    /// The batch that the server is working on.
    sent: Option<Sent>,
    /// With one, a batch runs only if nobody else has written that key since the batch before.
    pub fence: Option<Fence>,
    /// The command, in lower case, for whose sake the server refused a whole batch.
    pub refused_command: Option<Vec<u8>>,
    /// What a large value is called until it is whole.
    pub scratch_name: Vec<u8>,
    /// With this, a key that is there already stays, and is counted.
    clashes: Option<Clashes>,
    encoders: Encoders,
}

/// Whether a key is one that a tool keeps in a server while it works, and so no part of the data.
#[inline]
pub fn is_bookkeeping(name: &[u8]) -> bool {
    name.starts_with(DRAFT_PREFIX.as_bytes())
}

/// The name that the first line of a library's code gives it.
pub fn library_name(code: &[u8]) -> Result<String, TransferError> {
    Libraries::default().add(code, false).map_err(|error| Item::Library(code).uncarried(error))
}

impl LiveServer {
    /// Connects, and finds out what the server accepts. That changes nothing.
    pub fn connect(url: &ServerUrl) -> Result<Self, TransferError> {
        Self::over(Link::connect(url)?, url)
    }

    /// Like `connect`, for a link to `url` that has only been read from.
    pub fn over(mut link: Link, url: &ServerUrl) -> Result<Self, TransferError> {
        let dialects = Dialects::announced_in(&link.info("server")?);
        let dialects =
            dialects.ok_or_else(|| link.failed(&ClientError::Protocol("INFO gives no version")))?;
        let scratch_name = format!("{DRAFT_PREFIX}{}", hex::encode(random_bytes::<8>()));
        let takes_payloads = takes_payloads(&mut link, &scratch_name)?;
        let (databases, db, select_refusal) = count_databases(&mut link)?;
        Ok(Self {
            link,
            url: url.clone(),
            dialects,
            databases,
            select_refusal,
            takes_payloads,
            db,
            batch: Batch::default(),
            sent: None,
            fence: None,
            refused_command: None,
            scratch_name: scratch_name.into(),
            clashes: None,
            encoders: Encoders::new(dialects),
        })
    }

    /// For a connection that has settled, and has been idle for long enough to be closed.
    pub fn reconnect(&mut self) -> Result<(), TransferError> {
        (self.link, self.db) = (Link::connect(&self.url)?, 0);
        self.watch_fence()
    }

    /// Fails if the server cannot hold the item, as a key in its database `db`.
    #[inline]
    pub fn check(&self, item: Item<'_>, db: usize) -> Result<(), TransferError> {
        match item {
            Item::Foreign { reason, .. } => Err(item.uncarried(reason)),
            _ if db >= self.databases => Err(match &self.select_refusal {
                Some(reply) => {
                    self.link.failed(&ClientError::Refused(format!("{reply} (for database {db})")))
                }
                None => item.uncarried(format_args!("{self} has no database {db}")),
            }),
            _ => self
                .dialects
                .for_item(item)
                .check(item.needs())
                .map_err(|unfit| item.uncarried(unfit)),
        }
    }

    /// For reading database `db`, once all that is queued has been written.
    pub fn reader(&mut self, db: usize) -> Result<&mut Link, TransferError> {
        self.settle()?;
        if self.db != db {
            self.link.call(&["SELECT", &db.to_string()])?;
            self.db = db;
        }
        Ok(&mut self.link)
    }

    /// The code of each function library. A server that does not show any counts as having none.
    pub fn libraries(&mut self) -> Result<Vec<Vec<u8>>, TransferError> {
        if self.dialects.general.check(Needs::FUNCTIONS).is_err() {
            return Ok(Vec::new());
        }
        self.reader(self.db)?.run(async |client| match libraries_of(client).await {
            Err(ClientError::Refused(text)) if text.starts_with("NOPERM") => Ok(Vec::new()),
            libraries => libraries,
        })
    }
}

/// Asks with a write that cannot succeed, which a server holds back while its writes are paused.
fn takes_payloads(link: &mut Link, unused_name: &str) -> Result<bool, TransferError> {
    const PATIENCE: Duration = Duration::from_secs(5);
    link.client.queue(&["RESTORE", unused_name, "0", "no payload"]);
    match link.run(async |client| timeout(PATIENCE, client.receive()).await.ok().transpose())? {
        Some(Response::Error(text)) => Ok(text.contains("DUMP payload")),
        Some(_) => Ok(false),
        None => Err(TransferError::Lost(format!(
            "{link} answers reads but holds back writes. If a cutover has paused them, and no \
             client uses it any more, send it CLIENT UNPAUSE."
        ))),
    }
}

/// Also returns the database that this leaves selected, and the reply for the next one if that is
/// not allowed. `CONFIG GET` is often forbidden.
fn count_databases(link: &mut Link) -> Result<(usize, usize, Option<String>), TransferError> {
    const USUAL: usize = 16;
    let (mut highest, mut absent, mut refusal) = (0, MAX_DATABASES, None);
    let mut guesses = [USUAL - 1, USUAL].into_iter();
    while highest + 1 < absent {
        let guess = guesses.next().filter(|&it| it < absent).unwrap_or(highest.midpoint(absent));
        match link.ask(&["SELECT", &guess.to_string()])? {
            Response::Error(text) if text.starts_with("ERR") => (absent, refusal) = (guess, None),
            Response::Error(text) if text.starts_with("NOPERM") => {
                (absent, refusal) = (guess, Some(text))
            }
            error @ Response::Error(_) => return Err(link.failed(&error.unexpected())),
            _ => highest = guess,
        }
    }
    Ok((absent, highest, refusal))
}

impl fmt::Display for LiveServer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(out)
    }
}
