//! What an RDB file holds.

use super::wire::{Content, Form};
use super::{Cause, ReadError};
use crate::value::{Kind, Malformed};

/// `V` is a `ValueRef`, or a [`RawValue`] for a caller that decodes elsewhere or not at all.
pub enum Event<'a, V> {
    /// The source code of a function library.
    Function(&'a [u8]),
    Key(Record<'a, V>),
    /// A key whose value has no counterpart here. The reader has passed over it.
    Uncarried(Record<'a, Uncarried>),
    /// A module's data that belongs to no key. The reader has passed over it.
    ModuleAux {
        module: String,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a, V> {
    /// At most `i32::MAX`.
    pub db: usize,
    pub key: &'a [u8],
    /// From 1 to `i64::MAX`. It may have passed.
    pub deadline_ms: Option<u64>,
    /// Where the record begins in the input.
    pub offset: u64,
    pub value: V,
}

impl<'a, V> Record<'a, V> {
    #[inline]
    pub fn with_value<W>(&self, value: W) -> Record<'a, W> {
        let Self { db, key, deadline_ms, offset, .. } = *self;
        Record { db, key, deadline_ms, offset, value }
    }

    #[cold]
    pub(super) fn damaged(&self, malformed: Malformed) -> ReadError {
        let (offset, key) = (self.offset, Some(self.key.to_vec()));
        ReadError { offset, key, cause: Cause::Value(malformed) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncarried {
    #[error("it is a value of the module type {0}, and modules are not supported")]
    Module(String),
    #[error("it has metadata that a module requires, and modules are not supported")]
    Metadata,
    #[error("it is an array, a type that is not supported")]
    Array,
    #[error("it is a vector set, a type that is not supported")]
    VectorSet,
}

/// A value whose extent is known but whose content is unchecked. A `Decoder` reads it.
#[derive(Clone, Copy, Debug)]
pub struct RawValue<'a> {
    pub(super) form: Form,
    pub(super) bytes: &'a [u8],
}

impl RawValue<'_> {
    pub fn kind(self) -> Kind {
        match self.form {
            // The last two are reported as uncarried, never as values.
            Form::String | Form::Module | Form::Array => Kind::String,
            Form::List | Form::Quicklist(_) | Form::Compact(_, Content::List) => Kind::List,
            Form::Set | Form::Compact(_, Content::Set) => Kind::Set,
            Form::SortedSet { .. } | Form::Compact(_, Content::SortedSet) => Kind::SortedSet,
            Form::Hash(_) | Form::Compact(..) => Kind::Hash,
            Form::Stream(_) => Kind::Stream,
        }
    }
}

/// Copies of raw records, to hand to another thread for decoding.
#[derive(Default)]
pub struct RawBatch {
    bytes: Vec<u8>,
    /// Each with its form, and the lengths of its key and value in `bytes`.
    records: Vec<Record<'static, (Form, usize, usize)>>,
}

impl RawBatch {
    #[inline]
    pub fn push(&mut self, record: &Record<'_, RawValue<'_>>) {
        let Record { db, key, deadline_ms, offset, value } = *record;
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.bytes);
        let value = (value.form, key.len(), value.bytes.len());
        self.records.push(Record { db, key: &[], deadline_ms, offset, value });
    }

    /// The memory in use.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes.len() + size_of_val(self.records.as_slice())
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.records.clear();
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Record<'_, RawValue<'_>>> {
        let mut rest = self.bytes.as_slice();
        self.records.iter().map(move |record| {
            let (form, key_len, value_len) = record.value;
            let (key, bytes);
            (key, rest) = rest.split_at(key_len);
            (bytes, rest) = rest.split_at(value_len);
            Record { key, ..record.with_value(RawValue { form, bytes }) }
        })
    }
}
