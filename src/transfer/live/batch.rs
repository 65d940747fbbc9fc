//! Sends commands as transactions, one behind the other.
//!
//! - A batch's commands travel while the server runs the batch before. Its `EXEC` is held back until
//!   that one's outcome is known, so at most one batch is ever in doubt.
//! - Behind a fence, the `WATCH` for a batch comes before the read that approves it.

use super::LiveServer;
use crate::resp::number::parse_i64;
use crate::resp::{Limits, Parser, encode};
use crate::transfer::client::{Client, ClientError, Part, Response};
use crate::transfer::{Shown, Subject, TransferError};

/// A server works a few milliseconds on this much.
const FULL_BYTES: usize = 512 << 10;
const FULL_COMMANDS: usize = 4096;
const MSET_KEYS: usize = 512;

/// A key in database 0 that every batch sets, and that must be as the batch before left it.
#[derive(Clone)]
pub struct Fence {
    pub key: Vec<u8>,
    /// What the next batch stores there. With `None` it deletes the key.
    pub value: Option<Vec<u8>>,
}

/// A reply that may be of interest, to the command at `index` of its batch.
pub struct Remark {
    pub index: usize,
    /// Without one the command found nothing: it gave 0, null, no elements, or -2 for a field.
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    commands: usize,
    /// The arguments of an `MSET` that is still growing, and that `commands` leaves out.
    pairs: Vec<u8>,
    pair_count: usize,
    /// The database that was selected before it.
    start_db: usize,
    spare: Vec<u8>,
}

pub struct Sent {
    bytes: Vec<u8>,
    commands: usize,
    start_db: usize,
    fence_value: Option<Vec<u8>>,
}

enum Outcome {
    Ran(Vec<Remark>),
    /// With the reply to the first command that was not queued, or else to `EXEC`.
    Refused {
        index: usize,
        error: String,
    },
    FenceMoved,
}

impl Batch {
    #[inline]
    pub fn push(&mut self, args: &[&[u8]]) {
        encode::command(&mut self.bytes, args);
        self.commands += 1;
    }

    pub fn push_encoded(&mut self, command: &[u8]) {
        self.bytes.extend_from_slice(command);
        self.commands += 1;
    }

    /// The cheapest way for a server to take a string. Commands pushed later may overtake it.
    #[inline]
    pub fn push_string(&mut self, name: &[u8], value: &[u8]) {
        encode::bulk(&mut self.pairs, name);
        encode::bulk(&mut self.pairs, value);
        self.pair_count += 1;
        if self.pair_count == MSET_KEYS {
            self.end_strings();
        }
    }

    #[inline]
    fn end_strings(&mut self) {
        if self.pair_count > 0 {
            encode::line(&mut self.bytes, b'*', 1 + 2 * self.pair_count as i64);
            encode::bulk(&mut self.bytes, b"MSET");
            self.bytes.append(&mut self.pairs);
            (self.commands, self.pair_count) = (self.commands + 1, 0);
        }
    }

    fn is_empty(&self) -> bool {
        self.commands + self.pair_count == 0
    }
}

impl LiveServer {
    /// Adds a command to the batch, and returns its index there.
    #[inline]
    pub fn queue(&mut self, db: usize, args: &[&[u8]]) -> usize {
        self.select(db);
        self.batch.end_strings();
        self.batch.push(args);
        self.batch.commands - 1
    }

    /// Comes before anything is added to the batch.
    #[inline]
    pub(super) fn select(&mut self, db: usize) {
        debug_assert!(
            db < self.databases || self.select_refusal.is_some(),
            "what follows a failed SELECT would go astray"
        );
        if self.batch.is_empty() {
            self.batch.start_db = self.db;
        }
        if self.db != db {
            self.batch.end_strings();
            self.batch.push(&[b"SELECT", itoa::Buffer::new().format(db).as_bytes()]);
            self.db = db;
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.batch.bytes.len() + self.batch.pairs.len() >= FULL_BYTES
            || self.batch.commands >= FULL_COMMANDS
    }

    #[inline]
    pub fn send_if_full(&mut self) -> Result<(), TransferError> {
        if self.is_full() { self.send() } else { Ok(()) }
    }

    /// Starts the batch without waiting for its outcome. Any error in it fails a later call.
    pub fn send(&mut self) -> Result<(), TransferError> {
        self.batch.end_strings();
        let fence = self.fence.take();
        match &fence {
            Some(Fence { key, value: Some(value) }) => _ = self.queue(0, &[b"SET", key, value]),
            Some(Fence { key, value: None }) => _ = self.queue(0, &[b"UNLINK", key]),
            None => {}
        }
        self.fence = fence;
        self.link.client.queue(&["MULTI"]);
        self.link.client.queue_encoded(&self.batch.bytes);
        self.link.run(async |client| client.flush().await)?;
        self.accept_sent()?;
        self.link.client.queue(&["EXEC"]);
        if let Some(Fence { key, value: Some(_) }) = &self.fence {
            self.link.client.queue(&[&b"WATCH"[..], key]);
            self.link.client.queue(&[&b"GET"[..], key]);
        }
        let Batch { bytes, spare, commands, start_db, .. } = &mut self.batch;
        self.sent = Some(Sent {
            bytes: std::mem::replace(bytes, std::mem::take(spare)),
            commands: std::mem::take(commands),
            start_db: *start_db,
            fence_value: self.fence.as_ref().and_then(|fence| fence.value.clone()),
        });
        self.link.run(async |client| client.flush().await)
    }

    /// Runs the batch, even an empty one, and leaves the errors of its commands to the caller.
    pub fn commit(&mut self) -> Result<Vec<Remark>, TransferError> {
        self.send()?;
        let sent = self.sent.take().expect("it was just sent");
        let remarks = self.remarks_on(&sent)?;
        self.recycle(sent);
        Ok(remarks)
    }

    /// Returns once all that was queued has run without an error.
    pub fn settle(&mut self) -> Result<(), TransferError> {
        if !self.batch.is_empty() {
            self.send()?;
        }
        self.accept_sent()
    }

    fn accept_sent(&mut self) -> Result<(), TransferError> {
        let Some(sent) = self.sent.take() else { return Ok(()) };
        let remarks = self.remarks_on(&sent)?;
        let errors: Vec<_> =
            remarks.iter().filter_map(|it| Some((it.index, it.error.as_ref()?))).collect();
        if !errors.is_empty() {
            let commands = sent.commands();
            for (index, error) in errors {
                match &mut self.clashes {
                    Some(clashes) if error.starts_with("BUSYKEY") => {
                        clashes.add(commands[index].1.clone())
                    }
                    _ => return Err(self.refusal(commands.get(index), error)),
                }
            }
        }
        self.recycle(sent);
        Ok(())
    }

    fn remarks_on(&mut self, sent: &Sent) -> Result<Vec<Remark>, TransferError> {
        match self.link.run(async |client| sent.outcome(client).await)? {
            Outcome::Ran(remarks) => Ok(remarks),
            Outcome::FenceMoved => Err(self.overtaken()),
            Outcome::Refused { index, error } => {
                let commands = sent.commands();
                if error.starts_with("ERR") || error.starts_with("NOPERM") {
                    self.refused_command = commands.get(index).map(|it| it.0.to_ascii_lowercase());
                }
                Err(self.refusal(commands.get(index), &error))
            }
        }
    }

    /// For a connection on which no batch has stored the fence's value. Fails unless that is there.
    pub fn watch_fence(&mut self) -> Result<(), TransferError> {
        let Some(Fence { key, value }) = self.fence.clone() else { return Ok(()) };
        let link = self.reader(0)?;
        link.call(&[&b"WATCH"[..], &key])?;
        match link.call(&[&b"GET"[..], &key])? == value.map_or(Response::Null, Response::Bulk) {
            true => Ok(()),
            false => Err(self.overtaken()),
        }
    }

    pub fn overtaken(&self) -> TransferError {
        TransferError::Overtaken(self.to_string())
    }

    fn refusal(&self, command: Option<&(Vec<u8>, Subject)>, error: &str) -> TransferError {
        // What follows this would quote the value.
        let error = error.split(", with args").next().unwrap_or(error);
        self.link.failed(&ClientError::Refused(match command {
            Some((name, key)) => format!("{error} (to {} of {key})", Shown(name)),
            None => error.into(),
        }))
    }

    fn recycle(&mut self, Sent { mut bytes, .. }: Sent) {
        bytes.clear();
        bytes.shrink_to(4 * FULL_BYTES);
        self.batch.spare = bytes;
    }
}

impl Sent {
    async fn outcome(&self, client: &mut Client) -> Result<Outcome, ClientError> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if let refusal @ Part::Error(_) = client.receive_part().await? {
            return Err(refusal.unexpected());
        }
        for index in 0..self.commands {
            if let Part::Error(error) = client.receive_part().await? {
                return Ok(Outcome::Refused { index, error: text(error) });
            }
        }
        match client.receive_part().await? {
            Part::Array(len) if len == self.commands => {}
            Part::Null => return Ok(Outcome::FenceMoved),
            Part::Error(error) => {
                return Ok(Outcome::Refused { index: self.commands, error: text(error) });
            }
            other => return Err(other.unexpected()),
        }
        let mut remarks = Vec::new();
        for index in 0..self.commands {
            let error = match client.receive_part().await? {
                Part::Error(error) => Some(text(error)),
                Part::Integer(0) | Part::Null | Part::Array(0) => None,
                Part::Array(len) => match misses_a_field(client, len).await? {
                    true => None,
                    false => continue,
                },
                _ => continue,
            };
            remarks.push(Remark { index, error });
        }
        if let Some(expected) = &self.fence_value {
            if let refusal @ Part::Error(_) = client.receive_part().await? {
                return Err(refusal.unexpected());
            }
            match client.receive_part().await? {
                Part::Bulk(value) if value == expected => {}
                refusal @ Part::Error(_) => return Err(refusal.unexpected()),
                _ => return Ok(Outcome::FenceMoved),
            }
        }
        Ok(Outcome::Ran(remarks))
    }

    /// The name and the first argument of each command.
    #[cold]
    fn commands(&self) -> Vec<(Vec<u8>, Subject)> {
        let batch = Parser::default().parse(&self.bytes, Limits::NONE, usize::MAX);
        let (batch, mut db) = (batch.expect("they were encoded here"), self.start_db);
        let mut commands = Vec::new();
        for request in batch.iter() {
            let (name, first) = (request.args[0], request.args.get(1).copied().unwrap_or_default());
            if name == b"SELECT" {
                db = parse_i64(first).map_or(db, |number| number as usize);
            }
            commands.push((name.to_vec(), Subject::Key { db, name: first.into() }));
        }
        commands
    }
}

/// Reads through the elements of an array.
async fn misses_a_field(client: &mut Client, mut unread: usize) -> Result<bool, ClientError> {
    let mut misses = false;
    while unread > 0 {
        unread -= 1;
        match client.receive_part().await? {
            Part::Array(len) => unread = unread.saturating_add(len),
            part => misses |= part == Part::Integer(-2),
        }
    }
    Ok(misses)
}
