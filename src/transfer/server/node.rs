//! Reads keys by name from one server, in a few round trips for thousands of them.
//!
//! Sizes are asked first, so that neither end has to hold more than a few megabytes of replies.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Server;
use super::cluster::SLOTS_MOVED;
use super::deadlines::{self, Life};
use super::pieces::Pieces;
use crate::config::Encodings;
use crate::interop::dump::{self, PayloadError};
use crate::interop::{Decoder, Dialect, Needs};
use crate::transfer::client::{Client, ClientError, Part};
use crate::transfer::{Item, Key, Link, ServerUrl, Sink, Subject, TransferError};
use crate::value::string::{MAX_PACKED_BYTES, Str};
use crate::value::{Kind, Value, ValueRef};

/// A larger value is read in pieces.
const LARGE_BYTES: usize = 1 << 20;
/// The most that is asked for at once.
const ROUND_BYTES: usize = 1 << 20;
/// What a value counts as on a server that does not tell sizes.
const ASSUMED_BYTES: usize = 4 << 10;
/// Under the least `timeout` after which a server can be set to drop an idle client.
const MAX_TRUSTED_IDLE: Duration = Duration::from_millis(500);

pub struct Node {
    url: ServerUrl,
    pub link: Link,
    last_woken: Instant,
    db: usize,
    pub abilities: Abilities,
    haul: Haul,
    decoder: Decoder,
}

pub struct Abilities {
    pub tells_sizes: bool,
    /// `MGET` costs a server a tenth of what `DUMP` does, but a cluster takes it only within a slot.
    takes_mget: bool,
    tells_absolute_deadlines: bool,
    has_field_deadlines: bool,
}

/// What was read of some keys.
#[derive(Default)]
struct Haul {
    bytes: Vec<u8>,
    values: Vec<Held>,
    lives: Vec<Life>,
}

enum Held {
    Nothing,
    Text(Range<usize>),
    Payload(Range<usize>),
    Built(Value),
}

impl Node {
    pub fn connect(url: &ServerUrl, server: &Server) -> Result<Self, TransferError> {
        let dialect = server.dialects.general;
        let abilities = Abilities {
            tells_sizes: true,
            takes_mget: !server.is_cluster,
            tells_absolute_deadlines: dialect != Dialect::Redis62,
            has_field_deadlines: dialect.check(Needs::FIELD_DEADLINES).is_ok(),
        };
        Ok(Self {
            url: url.clone(),
            link: open(url)?,
            last_woken: Instant::now(),
            db: 0,
            abilities,
            haul: Haul::default(),
            decoder: Decoder::new(&Encodings::default()),
        })
    }

    /// Connects again if the server has hung up while its reader was busy with other things.
    pub fn wake(&mut self) -> Result<&mut Link, TransferError> {
        let idle = std::mem::replace(&mut self.last_woken, Instant::now()).elapsed();
        if idle > MAX_TRUSTED_IDLE && self.link.call(&["PING"]).is_err() {
            self.link = open(&self.url)?;
            if self.db != 0 {
                self.link.call(&["SELECT", &self.db.to_string()])?;
            }
        }
        Ok(&mut self.link)
    }

    /// Tells whether the server has such a database.
    pub fn select(&mut self, db: usize) -> Result<bool, TransferError> {
        let is_absent = |text: &str| text.contains("out of range") || text.contains("cluster mode");
        let select =
            async |client: &mut Client| match client.call(&["SELECT", &db.to_string()]).await {
                Err(ClientError::Refused(text)) if is_absent(&text) => Ok(false),
                reply => reply.map(|_| true),
            };
        self.wake()?;
        if db != self.db && self.link.run(select)? {
            self.db = db;
        }
        Ok(db == self.db)
    }

    /// Hands `sink` those of the keys that exist, and returns about how many bytes they took.
    pub fn read(&mut self, names: &[&[u8]], sink: &mut dyn Sink) -> Result<u64, TransferError> {
        let sizes = self.link.run(async |client| self.abilities.sizes(client, names).await)?;
        let mut start = 0;
        while start < names.len() {
            let (mut end, mut bytes) = (start + 1, sizes[start]);
            while sizes.get(end).is_some_and(|&next| bytes.saturating_add(next) <= ROUND_BYTES) {
                (end, bytes) = (end + 1, bytes + sizes[end]);
            }
            self.wake()?;
            let (names, haul) = (&names[start..end], &mut self.haul);
            self.link.run(async |client| {
                haul.fetch(client, &mut self.abilities, names, bytes).await.map_err(explained)
            })?;
            self.hand_out(names, sink)?;
            start = end;
        }
        Ok(sizes.iter().fold(0, |sum, &bytes| sum.saturating_add(bytes as u64)))
    }

    fn hand_out(&mut self, names: &[&[u8]], sink: &mut dyn Sink) -> Result<(), TransferError> {
        let (Haul { bytes, values, lives }, db) = (&mut self.haul, self.db);
        for ((&name, held), life) in names.iter().zip(values.drain(..)).zip(lives.drain(..)) {
            let Life::Until(deadline_ms) = life else { continue };
            let mut put =
                |value: ValueRef| sink.put(Item::Key(Key { db, name, value, deadline_ms }));
            match held {
                Held::Nothing => {}
                Held::Built(value) => put(value.as_ref())?,
                Held::Text(at) if at.len() <= MAX_PACKED_BYTES => {
                    put(ValueRef::Packed(Kind::String, &bytes[at]))?
                }
                Held::Text(at) => put(Value::from(Str::from(&bytes[at])).as_ref())?,
                Held::Payload(at) => match dump::read(&bytes[at], &mut self.decoder) {
                    Ok(value) => put(value)?,
                    Err(PayloadError::Uncarried(reason)) => {
                        sink.put(Item::Foreign { db, name, reason: &reason.to_string() })?
                    }
                    Err(error) => {
                        let (server, key) = (&self.link, Subject::Key { db, name: name.into() });
                        return Err(TransferError::Refused(format!(
                            "cannot read {key} of {server}: {error}. Leave it out with --keys or --db."
                        )));
                    }
                },
            }
        }
        self.decoder.release();
        bytes.clear();
        bytes.shrink_to(4 * ROUND_BYTES);
        Ok(())
    }
}

fn open(url: &ServerUrl) -> Result<Link, TransferError> {
    let mut link = Link::connect(url)?;
    // Where a server knows this, the read does not make cold keys look used.
    link.client.queue(&["CLIENT", "NO-TOUCH", "ON"]);
    link.run(async |client| client.receive().await).map(|_| link)
}

impl Abilities {
    /// A key that does not exist has size 0.
    async fn sizes(
        &mut self,
        client: &mut Client,
        names: &[&[u8]],
    ) -> Result<Vec<usize>, ClientError> {
        let mut sizes = vec![ASSUMED_BYTES; names.len()];
        if self.tells_sizes {
            names.iter().for_each(|name| client.queue(&[&b"MEMORY"[..], b"USAGE", name]));
            for size in &mut sizes {
                match client.receive_part().await? {
                    Part::Integer(bytes @ 0..) => *size = bytes as usize,
                    Part::Null => *size = 0,
                    // Any other error comes again when the value is asked for.
                    Part::Error(text) => self.tells_sizes &= !is_forbidding(text),
                    _ => return Err(ClientError::Protocol("MEMORY USAGE has no such reply")),
                }
            }
        }
        Ok(sizes)
    }
}

impl Haul {
    /// `bytes` is about the size of all the values. A large one comes alone.
    async fn fetch(
        &mut self,
        client: &mut Client,
        abilities: &mut Abilities,
        names: &[&[u8]],
        bytes: usize,
    ) -> Result<(), ClientError> {
        self.values.clear();
        self.values.resize_with(names.len(), || Held::Nothing);
        if bytes > LARGE_BYTES {
            let has_field_deadlines = abilities.has_field_deadlines;
            let pieces = Pieces { client, name: names[0], bytes, has_field_deadlines };
            self.values[0] = pieces.read().await?.map_or(Held::Nothing, Held::Built);
        } else if abilities.takes_mget {
            abilities.takes_mget = self.fetch_strings(client, names).await?;
        }
        for (name, _) in names.iter().zip(&self.values).filter(|it| matches!(it.1, Held::Nothing)) {
            client.queue(&[b"DUMP", *name]);
        }
        if abilities.tells_absolute_deadlines {
            deadlines::queue_absolute(client, names);
        }
        for held in self.values.iter_mut().filter(|held| matches!(held, Held::Nothing)) {
            *held = keep(&mut self.bytes, client.receive_part().await?, Held::Payload)?;
        }
        self.lives = match abilities.tells_absolute_deadlines {
            true => deadlines::receive_absolute(client, names.len()).await?,
            false => deadlines::ask_relative(client, names).await?,
        };
        Ok(())
    }

    /// Tells whether the server takes `MGET`, which passes over keys of other types.
    async fn fetch_strings(
        &mut self,
        client: &mut Client,
        names: &[&[u8]],
    ) -> Result<bool, ClientError> {
        client.queue(&[&[&b"MGET"[..]], names].concat());
        match client.receive_part().await? {
            Part::Array(len) if len == names.len() => {}
            Part::Error(_) => return Ok(false),
            _ => return Err(ClientError::Protocol("MGET has no such reply")),
        }
        for held in &mut self.values {
            *held = keep(&mut self.bytes, client.receive_part().await?, Held::Text)?;
        }
        Ok(true)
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

/// Whether an error says that the command is unknown or not allowed.
fn is_forbidding(error: &[u8]) -> bool {
    error.starts_with(b"ERR") || error.starts_with(b"NOPERM")
}

fn explained(error: ClientError) -> ClientError {
    match error {
        ClientError::Refused(text) if text.starts_with("MOVED ") || text.starts_with("ASK ") => {
            ClientError::Refused(format!("{text}, as {SLOTS_MOVED}"))
        }
        error => error,
    }
}
