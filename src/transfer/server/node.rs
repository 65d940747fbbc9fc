//! Reads keys by name from one server, in a few round trips for thousands of them.
//!
//! Sizes are asked first, so that neither end has to hold more than a few megabytes of replies. Where
//! the server counts its strings by size and all are small, they need no asking one by one.

use std::time::{Duration, Instant};

use super::cluster::SLOTS_MOVED;
use super::deadlines::Life;
use super::haul::{Haul, Held, Round};
use super::{Server, census};
use crate::config::Encodings;
use crate::interop::{Decoder, Dialect};
use crate::transfer::client::{Client, ClientError, Part};
use crate::transfer::{Dumped, Item, Key, Link, ServerUrl, Sink, TransferError};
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
    pub tells_sizes: bool,
    may_count_strings: bool,
    haul: Haul,
    decoder: Decoder,
}

impl Node {
    pub fn connect(url: &ServerUrl, server: &Server) -> Result<Self, TransferError> {
        Ok(Self {
            url: url.clone(),
            link: open(url)?,
            last_woken: Instant::now(),
            db: 0,
            tells_sizes: true,
            may_count_strings: server.dialects.general == Dialect::Redis8,
            haul: Haul::new(server),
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
        let Some(at_once) = self.strings_at_once()? else {
            return self.read_by_size(names, Round::Small, sink);
        };
        let (mut others, mut bytes) = (Vec::new(), 0u64);
        for names in names.chunks(at_once) {
            self.fetch(names, Round::Strings)?;
            let found = names.iter().zip(&self.haul.values);
            others.extend(found.filter(|it| matches!(it.1, Held::Nothing)).map(|it| *it.0));
            bytes += self.haul.bytes.len() as u64;
            self.hand_out(names, sink)?;
        }
        self.wake()?;
        Ok(bytes.saturating_add(self.read_by_size(&others, Round::Others, sink)?))
    }

    /// How many strings can be asked for without knowing the size of each, if that is worth it.
    fn strings_at_once(&mut self) -> Result<Option<usize>, TransferError> {
        const MIN_KEYS: usize = 100;
        if !(self.may_count_strings && self.haul.takes_mget) {
            return Ok(None);
        }
        // The count takes each string for up to twice its size.
        let count = census::strings_within(&self.link.info("keysizes")?, self.db, 2 * ROUND_BYTES);
        Ok(count.filter(|&count| count >= MIN_KEYS))
    }

    /// `small` is the round for those that are not large.
    fn read_by_size(
        &mut self,
        names: &[&[u8]],
        small: Round,
        sink: &mut dyn Sink,
    ) -> Result<u64, TransferError> {
        let sizes = self.link.run(async |client| {
            ask_sizes(client, names, ASSUMED_BYTES, &mut self.tells_sizes).await
        })?;
        let mut start = 0;
        while start < names.len() {
            let (mut end, mut bytes) = (start + 1, sizes[start]);
            while sizes.get(end).is_some_and(|&next| bytes.saturating_add(next) <= ROUND_BYTES) {
                (end, bytes) = (end + 1, bytes + sizes[end]);
            }
            let round = if bytes > LARGE_BYTES { Round::Large(bytes) } else { small };
            self.fetch(&names[start..end], round)?;
            self.hand_out(&names[start..end], sink)?;
            start = end;
        }
        Ok(sizes.iter().fold(0, |sum, &bytes| sum.saturating_add(bytes as u64)))
    }

    fn fetch(&mut self, names: &[&[u8]], round: Round) -> Result<(), TransferError> {
        self.wake()?;
        let Self { link, haul, db, .. } = self;
        link.run(async |client| haul.fetch(client, *db, names, round).await.map_err(explained))
    }

    fn hand_out(&mut self, names: &[&[u8]], sink: &mut dyn Sink) -> Result<(), TransferError> {
        let (Haul { bytes, values, lives, .. }, db) = (&mut self.haul, self.db);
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
                Held::Payload(at) => Dumped { db, name, payload: &bytes[at], deadline_ms }.decode(
                    &self.link,
                    &mut self.decoder,
                    sink,
                )?,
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

/// A key that does not exist has size 0. Clears `tells_sizes` if the server does not.
pub async fn ask_sizes(
    client: &mut Client,
    names: &[&[u8]],
    assumed_bytes: usize,
    tells_sizes: &mut bool,
) -> Result<Vec<usize>, ClientError> {
    let mut sizes = vec![assumed_bytes; names.len()];
    if *tells_sizes {
        names.iter().for_each(|name| client.queue(&[&b"MEMORY"[..], b"USAGE", name]));
        for size in &mut sizes {
            match client.receive_part().await? {
                Part::Integer(bytes @ 0..) => *size = bytes as usize,
                Part::Null => *size = 0,
                // Any other error comes again when the value is asked for.
                Part::Error(text) => *tells_sizes &= !is_forbidding(text),
                _ => return Err(ClientError::Protocol("MEMORY USAGE has no such reply")),
            }
        }
    }
    Ok(sizes)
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
