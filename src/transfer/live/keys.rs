//! Writes a key in the form that costs the server least.

use std::io;

use super::{Link, LiveServer};
use crate::interop::{CommandWriter, WriteError, dump};
use crate::transfer::client::ClientError;
use crate::transfer::dialects::Dialects;
use crate::transfer::{Item, Key, Subject, TransferError, now_ms};
use crate::value::{Kind, ValueRef};

/// A larger value goes in pieces. No server can be set to refuse a payload of twice this.
const LARGE_BYTES: usize = 512 << 10;
/// Servers differ in what they make of a payload whose fields have expired.
const FIELD_EXPIRY_MARGIN_MS: u64 = 600_000;

pub struct Encoders {
    payload: Vec<u8>,
    /// For streams, and for the rest. They are out while they write.
    commands: Option<[CommandWriter; 2]>,
}

impl Encoders {
    pub fn new(dialects: Dialects) -> Self {
        let commands = [dialects.for_streams, dialects.general].map(CommandWriter::new);
        Self { payload: Vec::new(), commands: Some(commands) }
    }
}

impl LiveServer {
    /// Writes a key that has passed `check`, and may start batches for it. Two values for one key
    /// need another command between them.
    #[inline]
    pub fn put(&mut self, key: Key<'_>) -> Result<(), TransferError> {
        self.select(key.db);
        match (key.value, key.deadline_ms, &self.clashes) {
            (ValueRef::Packed(Kind::String, value), None, None) => {
                self.batch.push_string(key.name, value)
            }
            (ValueRef::Packed(Kind::String, value), Some(deadline_ms), None) => {
                let mut digits = itoa::Buffer::new();
                let deadline = digits.format(deadline_ms).as_bytes();
                self.batch.push(&[b"SET", key.name, value, b"PXAT", deadline]);
            }
            _ => self.put_any(key)?,
        }
        self.send_if_full()
    }

    pub fn delete(&mut self, db: usize, name: &[u8]) -> Result<(), TransferError> {
        // A SELECT that fails would leave the deletion to another database.
        if db < self.databases {
            self.queue(db, &[b"UNLINK", name]);
        }
        self.send_if_full()
    }

    /// Adds the loading of a library to the batch, and returns its index there.
    pub fn queue_library(&mut self, code: &[u8]) -> usize {
        self.queue(self.db, &[b"FUNCTION", b"LOAD", b"REPLACE", code])
    }

    fn put_any(&mut self, key: Key<'_>) -> Result<(), TransferError> {
        if matches!(key.value, ValueRef::Paged(paged) if paged.heap_bytes() > LARGE_BYTES) {
            return self.put_in_pieces(key);
        }
        let may_lose_fields =
            key.value.next_deadline_ms().is_some_and(|it| it < now_ms() + FIELD_EXPIRY_MARGIN_MS);
        if self.takes_payloads && !may_lose_fields {
            self.put_payload(key)
        } else if self.clashes.is_some() {
            self.put_in_pieces(key)
        } else {
            self.batch.push(&[b"UNLINK", key.name]);
            self.put_commands(key, key.name, false)
        }
    }

    fn put_payload(&mut self, key: Key<'_>) -> Result<(), TransferError> {
        let (item, mut digits) = (Item::Key(key), itoa::Buffer::new());
        let (dialect, payload) = (self.dialects.for_item(item), &mut self.encoders.payload);
        payload.clear();
        dump::write_for(payload, key.value, dialect).map_err(|unfit| item.uncarried(unfit))?;
        let deadline = digits.format(key.deadline_ms.map_or(0, |it| it.max(1))).as_bytes();
        let args: [&[u8]; 6] = [b"RESTORE", key.name, deadline, payload, b"ABSTTL", b"REPLACE"];
        self.batch.push(&args[..args.len() - usize::from(self.clashes.is_some())]);
        Ok(())
    }

    fn put_commands(
        &mut self,
        key: Key<'_>,
        name: &[u8],
        may_span_batches: bool,
    ) -> Result<(), TransferError> {
        let mut writers = self.encoders.commands.take().expect("one key is written at a time");
        let (writer, mut failure) =
            (&mut writers[usize::from(key.value.kind() != Kind::Stream)], None);
        let written = writer.write(name, key.deadline_ms, key.value, |command| {
            self.select(key.db);
            self.batch.push_encoded(command);
            if may_span_batches && self.is_full() {
                failure = self.send().err();
            }
            if failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
        });
        self.encoders.commands = Some(writers);
        written.map_err(|error| match error {
            WriteError::Io(_) => failure.expect("only sending fails"),
            WriteError::Unfit(unfit) => Item::Key(key).uncarried(unfit),
        })
    }

    fn put_in_pieces(&mut self, key: Key<'_>) -> Result<(), TransferError> {
        let (scratch, Key { db, name, .. }) = (self.scratch_name.clone(), key);
        let subject = Subject::Key { db, name: name.into() };
        self.settle()?;
        self.queue(db, &[b"UNLINK", &scratch]);
        let built = self.put_commands(key, &scratch, true).and_then(|()| self.settle());
        built.map_err(|error| match error {
            TransferError::Refused(text) => {
                self.remove_scratch(db);
                TransferError::Refused(format!("{subject} was not written: {text}"))
            }
            error => error,
        })?;
        let index = if self.clashes.is_some() {
            self.queue(db, &[b"RENAMENX", &scratch, name])
        } else {
            // RENAME would free a large old value while clients wait.
            self.queue(db, &[b"UNLINK", name]);
            self.queue(db, &[b"RENAME", &scratch, name])
        };
        self.queue(db, &[b"UNLINK", &scratch]);
        let can_expire = key.deadline_ms.or(key.value.next_deadline_ms()).is_some();
        match self.commit()?.into_iter().find(|it| it.index == index).map(|it| it.error) {
            Some(None) => self.clashes.iter_mut().for_each(|it| it.add(subject.clone())),
            Some(Some(error)) if !(can_expire && error == "ERR no such key") => {
                return Err(self
                    .link
                    .failed(&ClientError::Refused(format!("{error} ({subject})"))));
            }
            _ => {}
        }
        Ok(())
    }

    /// Over a new connection, since the old one may be inside a transaction. Behind a fence the name
    /// may be another run's by now, and the run that finishes removes it.
    fn remove_scratch(&self, db: usize) {
        if self.fence.is_none()
            && let Ok(mut link) = Link::connect(&self.url)
            && (db == 0 || link.call(&["SELECT", &db.to_string()]).is_ok())
        {
            // This follows a failure, which is the one to report.
            let _ = link.call(&[&b"UNLINK"[..], &self.scratch_name]);
        }
    }
}
