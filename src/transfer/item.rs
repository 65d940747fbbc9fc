//! What flows from a source to a sink.

use std::fmt;

use super::{Shown, TransferError};
use crate::interop::dump::{self, PayloadError};
use crate::interop::{Decoder, Needs};
use crate::value::ValueRef;

/// A key as it is stored: one past its deadline is still here.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub db: usize,
    pub name: &'a [u8],
    pub value: ValueRef<'a>,
    pub deadline_ms: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Key(Key<'a>),
    /// The code of a function library.
    Library(&'a [u8]),
    /// An intact key whose value Perdure has no type for.
    Foreign {
        db: usize,
        name: &'a [u8],
        reason: &'a str,
    },
}

/// A key whose value is a server's reply to `DUMP`.
pub struct Dumped<'a> {
    pub db: usize,
    pub name: &'a [u8],
    pub payload: &'a [u8],
    pub deadline_ms: Option<u64>,
}

pub trait Sink {
    /// `TransferError::Uncarried` means that nothing of the item was written, and the sink can go
    /// on. After any other error it cannot.
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError>;
}

impl<F: FnMut(Item<'_>) -> Result<(), TransferError>> Sink for F {
    #[inline]
    fn put(&mut self, item: Item<'_>) -> Result<(), TransferError> {
        self(item)
    }
}

/// An item that the output has no way to hold.
#[derive(Debug, thiserror::Error)]
#[error("{subject} cannot be carried: {reason}")]
pub struct Uncarried {
    pub subject: Subject,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub enum Subject {
    Key {
        db: usize,
        name: Vec<u8>,
    },
    /// Named by the first line of its code.
    Library(Vec<u8>),
}

impl Key<'_> {
    /// Whether it has ended by then, by its own deadline or by those of all its fields.
    pub fn has_expired(self, now_ms: u64) -> bool {
        self.value.has_expired(self.deadline_ms, now_ms)
    }
}

impl Dumped<'_> {
    /// Hands `sink` the item that it is.
    pub fn decode(
        self,
        server: &dyn fmt::Display,
        decoder: &mut Decoder,
        sink: &mut dyn Sink,
    ) -> Result<(), TransferError> {
        let Self { db, name, payload, deadline_ms } = self;
        match dump::read(payload, decoder) {
            Ok(value) => sink.put(Item::Key(Key { db, name, value, deadline_ms })),
            Err(PayloadError::Uncarried(reason)) => {
                sink.put(Item::Foreign { db, name, reason: &reason.to_string() })
            }
            Err(error) => Err(TransferError::Refused(format!(
                "cannot read {} of {server}: {error}. Leave it out with --keys or --db.",
                Subject::Key { db, name: name.into() }
            ))),
        }
    }
}

impl Item<'_> {
    /// A library belongs to no database, and counts as in the first.
    #[inline]
    pub fn db(self) -> usize {
        match self {
            Self::Key(Key { db, .. }) | Self::Foreign { db, .. } => db,
            Self::Library(_) => 0,
        }
    }

    pub fn subject(self) -> Subject {
        match self {
            Self::Key(Key { db, name, .. }) | Self::Foreign { db, name, .. } => {
                Subject::Key { db, name: name.to_vec() }
            }
            Self::Library(code) => {
                Subject::Library(code.iter().copied().take_while(|&byte| byte != b'\n').collect())
            }
        }
    }

    pub fn uncarried(self, reason: impl fmt::Display) -> TransferError {
        Uncarried { subject: self.subject(), reason: reason.to_string() }.into()
    }

    /// What a dialect must have to hold it.
    #[inline]
    pub fn needs(self) -> Needs {
        match self {
            Self::Key(key) => Needs::of(key.value),
            Self::Library(_) => Needs::FUNCTIONS,
            Self::Foreign { .. } => Needs::NOTHING,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Key { db, name } => write!(out, "key \"{}\" in database {db}", Shown(name)),
            Self::Library(line) => write!(out, "function library \"{}\"", Shown(line)),
        }
    }
}
