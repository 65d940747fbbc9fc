//! Reads a large value by many short commands, where one `DUMP` would stall the server.
//!
//! - Elements of a set, sorted set or hash that are there throughout are all read.
//! - Pieces of a string or list fit together only if it stood still, so that is checked.
//! - A stream has no pieces: no commands tell all that its groups hold.

use super::deadlines::Life;
use crate::config::Encodings;
use crate::resp::float::parse_f64;
use crate::transfer::Scan;
use crate::transfer::client::{Client, ClientError, Response};
use crate::value::Value;
use crate::value::hash::{Expiry, Hash, MAX_DEADLINE_MS};
use crate::value::list::{End, List};
use crate::value::set::Set;
use crate::value::sorted_set::SortedSet;
use crate::value::string::{MAX_BYTES, Str};

const PIECE_BYTES: usize = 256 << 10;
const MAX_PIECE_ELEMENTS: usize = 2_000;
const UNEXPECTED: ClientError = ClientError::Protocol("a piece of a value has no such reply");

pub struct Pieces<'a> {
    pub client: &'a mut Client,
    pub name: &'a [u8],
    /// About the memory that the value takes on the server.
    pub bytes: usize,
    pub has_field_deadlines: bool,
}

impl Pieces<'_> {
    /// `None` if only `DUMP` can read it: it has no pieces, it changed, or a command is forbidden.
    pub async fn read(mut self) -> Result<Option<Value>, ClientError> {
        match self.read_by_type().await {
            Err(ClientError::Refused(_)) => Ok(None),
            read => Ok(read?.filter(|value| !value.as_ref().is_vacant())),
        }
    }

    async fn read_by_type(&mut self) -> Result<Option<Value>, ClientError> {
        let Response::Status(kind) = self.call("TYPE", &[]).await? else { return Err(UNEXPECTED) };
        match kind.as_str() {
            "string" | "list" => {
                self.client.call(&["UNWATCH"]).await?;
                self.call("WATCH", &[]).await?;
                let value = if kind == "list" { self.list().await? } else { self.string().await? };
                self.client.call(&["MULTI"]).await?;
                Ok((self.client.call(&["EXEC"]).await? != Response::Null).then_some(value))
            }
            "set" => self.set().await.map(Some),
            "zset" => self.sorted_set().await,
            "hash" => self.hash().await.map(Some),
            _ => Ok(None),
        }
    }

    async fn string(&mut self) -> Result<Value, ClientError> {
        let mut string = Str::default();
        for start in (0..MAX_BYTES).step_by(PIECE_BYTES) {
            let piece = self.range("GETRANGE", start, PIECE_BYTES).await?.into_bulk()?;
            if (1..=PIECE_BYTES.min(MAX_BYTES - start)).contains(&piece.len()) {
                string.write(start, &piece);
            }
            if piece.len() < PIECE_BYTES {
                break;
            }
        }
        Ok(string.into())
    }

    async fn list(&mut self) -> Result<Value, ClientError> {
        let (mut list, limits) = (List::default(), Encodings::default());
        let (len, step) = self.measure("LLEN").await?;
        for start in (0..len).step_by(step) {
            let piece = self.range("LRANGE", start, step).await?.into_strings()?;
            piece.iter().for_each(|element| list.push(End::Back, &[element], &limits));
            if piece.len() < step {
                break;
            }
        }
        Ok(list.into())
    }

    async fn set(&mut self) -> Result<Value, ClientError> {
        let (mut set, limits) = (Set::default(), Encodings::default());
        let mut scan = Scan::new(self.measure("SCARD").await?.1, &[]);
        while let Some(members) = scan.next_from(self.client, &[b"SSCAN", self.name]).await? {
            members.iter().for_each(|member| _ = set.add(member, &limits));
        }
        Ok(set.into())
    }

    async fn sorted_set(&mut self) -> Result<Option<Value>, ClientError> {
        let (mut set, limits) = (SortedSet::default(), Encodings::default());
        let mut scan = Scan::new(self.measure("ZCARD").await?.1, &[]);
        while let Some(texts) = scan.next_from(self.client, &[b"ZSCAN", self.name]).await? {
            for [member, score] in texts.as_chunks().0 {
                let Some(score) = parse_f64(score).filter(|it| !it.is_nan()) else {
                    return Ok(None);
                };
                set.upsert(member, &limits, |_| Some(score));
            }
        }
        Ok(Some(set.into()))
    }

    async fn hash(&mut self) -> Result<Value, ClientError> {
        let (mut hash, limits) = (Hash::default(), Encodings::default());
        let mut scan = Scan::new(self.measure("HLEN").await?.1, &[]);
        while let Some(texts) = scan.next_from(self.client, &[b"HSCAN", self.name]).await? {
            let pairs = texts.as_chunks().0;
            for ([field, value], life) in pairs.iter().zip(self.lives_of(pairs).await?) {
                let Life::Until(deadline_ms) = life else { continue };
                let expiry = Expiry::Set(deadline_ms.map(|it| it.min(MAX_DEADLINE_MS)));
                hash.set(field, value, expiry, &limits);
            }
        }
        Ok(hash.into())
    }

    async fn lives_of(&mut self, pairs: &[[Vec<u8>; 2]]) -> Result<Vec<Life>, ClientError> {
        if !self.has_field_deadlines || pairs.is_empty() {
            return Ok(vec![Life::Until(None); pairs.len()]);
        }
        let count = pairs.len().to_string();
        let mut args = vec![b"FIELDS", count.as_bytes()];
        args.extend(pairs.iter().map(|[field, _]| &field[..]));
        let life = |reply| match reply {
            Response::Integer(time_ms) => Ok(Life::of(time_ms, 0)),
            _ => Err(UNEXPECTED),
        };
        match self.call("HPEXPIRETIME", &args).await? {
            Response::Array(all) if all.len() == pairs.len() => all.into_iter().map(life).collect(),
            // The key has gone.
            _ => Ok(vec![Life::Gone; pairs.len()]),
        }
    }

    /// How many elements there are, and how many make a piece.
    async fn measure(&mut self, command: &str) -> Result<(usize, usize), ClientError> {
        let Response::Integer(len @ 0..) = self.call(command, &[]).await? else {
            return Err(UNEXPECTED);
        };
        let pieces = self.bytes.div_ceil(PIECE_BYTES).max(1);
        Ok((len as usize, (len as usize / pieces).clamp(1, MAX_PIECE_ELEMENTS)))
    }

    async fn range(
        &mut self,
        command: &str,
        start: usize,
        len: usize,
    ) -> Result<Response, ClientError> {
        let [first, last] = [start, start + len - 1].map(|index| index.to_string());
        self.call(command, &[first.as_bytes(), last.as_bytes()]).await
    }

    async fn call(&mut self, command: &str, rest: &[&[u8]]) -> Result<Response, ClientError> {
        self.client.call(&[&[command.as_bytes(), self.name], rest].concat()).await
    }
}
