//! A collection's elements side by side, on their way into a value.

use std::ops::Range;

use super::compact::Item;
use crate::config::Encodings;
use crate::interop::wire::field_deadline;
use crate::value::hash::{Entry, Hash};
use crate::value::list::List;
use crate::value::set::Set;
use crate::value::sorted_set::SortedSet;
use crate::value::{Kind, Malformed, Value};

#[derive(Default)]
pub struct Elements {
    bytes: Vec<u8>,
    /// Where each string is in `bytes`. A hash alternates fields and values.
    spans: Vec<Range<usize>>,
    scores: Vec<f64>,
    /// One for each field, or none at all.
    deadlines: Vec<Option<u64>>,
}

impl Elements {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.scores.clear();
        self.deadlines.clear();
    }

    pub fn capacity_bytes(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Range<usize>>()
    }

    #[inline]
    pub fn push(&mut self, text: &[u8]) {
        self.spans.push(self.bytes.len()..self.bytes.len() + text.len());
        self.bytes.extend_from_slice(text);
    }

    #[inline(always)]
    pub fn push_item(&mut self, item: Item<'_>) {
        match item {
            Item::Bytes(text) => self.push(text),
            Item::Integer(number) => self.push(itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    #[inline]
    pub fn push_score(&mut self, score: Option<f64>) -> Result<(), Malformed> {
        let score = score.filter(|score| !score.is_nan());
        self.scores.push(score.ok_or(Malformed("a score is not a number"))?);
        Ok(())
    }

    pub fn push_deadline(&mut self, deadline_ms: Option<u64>) -> Result<(), Malformed> {
        if deadline_ms.is_some_and(|it| i64::try_from(it).is_err()) {
            return Err(Malformed("the deadline of a hash field is out of range"));
        }
        // Valkey allows later ones.
        self.deadlines.push(deadline_ms.map(field_deadline));
        Ok(())
    }

    fn texts(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.spans.iter().map(|span| &self.bytes[span.clone()])
    }

    /// `recycled` lends its memory to a packed value.
    pub fn build(
        &self,
        kind: Kind,
        mut recycled: Vec<u8>,
        encodings: &Encodings,
    ) -> Result<Value, Malformed> {
        recycled.clear();
        Ok(match kind {
            Kind::Set => Set::from_members(self.texts(), recycled, encodings)?.into(),
            Kind::Hash => {
                let pairs = self.spans.as_chunks::<2>().0.iter().enumerate();
                let entries = pairs.map(
                    #[inline(always)]
                    |(index, [field, value])| Entry {
                        field: &self.bytes[field.clone()],
                        value: &self.bytes[value.clone()],
                        deadline_ms: self.deadlines.get(index).copied().flatten(),
                    },
                );
                Hash::from_entries(entries, recycled, encodings)?.into()
            }
            Kind::SortedSet => {
                let scored = self.texts().zip(self.scores.iter().copied());
                SortedSet::from_elements(scored.collect(), encodings)?.into()
            }
            _ => List::from_elements(self.texts(), recycled, encodings).into(),
        })
    }
}
