//! Fetches the values and deadlines of some keys, by the cheapest commands that the server takes.

use std::ops::Range;

use super::deadlines::{self, Life};
use super::pieces::Pieces;
use super::{Server, census};
use crate::interop::{Dialect, Needs};
use crate::transfer::client::{Client, ClientError, Part};
use crate::value::Value;

/// What one round has read of each of its keys.
pub struct Haul {
    pub bytes: Vec<u8>,
    pub values: Vec<Held>,
    pub lives: Vec<Life>,
    /// `MGET` costs a server a tenth of what `DUMP` does, but a cluster takes it only within a slot.
    pub takes_mget: bool,
    takes_transactions: bool,
    dialect: Dialect,
}

pub enum Held {
    Nothing,
    Text(Range<usize>),
    Payload(Range<usize>),
    Built(Value),
}

/// What is known of a round's keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    /// The strings among them are small. The others are left as `Held::Nothing`.
    Strings,
    /// They are small, and were no strings when last asked.
    Others,
    Small,
    /// It is one key of about this many bytes.
    Large(usize),
}

impl Haul {
    pub fn new(server: &Server) -> Self {
        let (bytes, values, lives) = Default::default();
        let (takes_mget, dialect) = (!server.is_cluster, server.dialects.general);
        Self { bytes, values, lives, takes_mget, takes_transactions: true, dialect }
    }

    /// `db` is the selected database.
    pub async fn fetch(
        &mut self,
        client: &mut Client,
        db: usize,
        names: &[&[u8]],
        round: Round,
    ) -> Result<(), ClientError> {
        self.values.clear();
        self.values.resize_with(names.len(), || Held::Nothing);
        self.lives = vec![Life::Until(None); names.len()];
        let mut lacks_deadlines = false;
        match round {
            Round::Large(bytes) => {
                let has_field_deadlines = self.dialect.check(Needs::FIELD_DEADLINES).is_ok();
                let pieces = Pieces { client, name: names[0], bytes, has_field_deadlines };
                self.values[0] = pieces.read().await?.map_or(Held::Nothing, Held::Built);
            }
            Round::Strings | Round::Small if self.takes_mget => {
                lacks_deadlines = self.fetch_strings(client, db, names).await?;
            }
            _ => {}
        }
        let is_dumped = |held: &Held| round != Round::Strings && matches!(held, Held::Nothing);
        let may_be_timed = |held: &Held| match held {
            Held::Nothing => is_dumped(held),
            _ => !lacks_deadlines,
        };
        let timed: Vec<_> = (0..names.len()).filter(|&at| may_be_timed(&self.values[at])).collect();
        let timed_names: Vec<_> = timed.iter().map(|&at| names[at]).collect();
        for (name, _) in names.iter().zip(&self.values).filter(|it| is_dumped(it.1)) {
            client.queue(&[b"DUMP", *name]);
        }
        deadlines::queue(client, self.dialect, &timed_names);
        for held in self.values.iter_mut().filter(|held| is_dumped(held)) {
            *held = keep(&mut self.bytes, client.receive_part().await?, Held::Payload)?;
        }
        let lives = deadlines::receive(client, self.dialect, &timed_names).await?;
        timed.into_iter().zip(lives).for_each(|(at, life)| self.lives[at] = life);
        Ok(())
    }

    /// `MGET` passes over keys of other types. Tells whether no key had a deadline at that moment.
    async fn fetch_strings(
        &mut self,
        client: &mut Client,
        db: usize,
        names: &[&[u8]],
    ) -> Result<bool, ClientError> {
        const UNEXPECTED: ClientError = ClientError::Protocol("MGET has no such reply");
        let (mget, mut lacks_deadlines) = ([&[&b"MGET"[..]], names].concat(), false);
        let mut has_run = false;
        if self.takes_transactions {
            let queued: [&[&[u8]]; 3] = [&[b"MULTI"], &[b"INFO", b"keyspace"], &mget];
            queued.iter().for_each(|args| client.queue(args));
            client.queue(&["EXEC"]);
            for _ in queued {
                client.receive().await?;
            }
            match client.receive_part().await? {
                Part::Array(2) => {
                    has_run = true;
                    lacks_deadlines = matches!(client.receive_part().await?, Part::Bulk(info)
                        if census::lacks_deadlines(&String::from_utf8_lossy(info), db));
                }
                // A read in pieces that broke off has left its key watched.
                Part::Null => {}
                Part::Error(_) => self.takes_transactions = false,
                _ => return Err(UNEXPECTED),
            }
        }
        if !has_run {
            client.queue(&mget);
        }
        match client.receive_part().await? {
            Part::Array(len) if len == names.len() => {
                for held in &mut self.values {
                    *held = keep(&mut self.bytes, client.receive_part().await?, Held::Text)?;
                }
            }
            Part::Error(_) => self.takes_mget = false,
            _ => return Err(UNEXPECTED),
        }
        Ok(lacks_deadlines)
    }
}

#[inline]
fn keep(
    bytes: &mut Vec<u8>,
    reply: Part<'_>,
    held_as: fn(Range<usize>) -> Held,
) -> Result<Held, ClientError> {
    match reply {
        Part::Bulk(value) => {
            bytes.extend_from_slice(value);
            Ok(held_as(bytes.len() - value.len()..bytes.len()))
        }
        Part::Null => Ok(Held::Nothing),
        other => Err(other.unexpected()),
    }
}
