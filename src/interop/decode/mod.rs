//! Turns stored values into ours, refusing any that a server could not have held.
//!
//! A collection is first spread out into [`Elements`], whatever its form, and then built.

mod compact;
mod elements;
mod stream;

use compact::{Item, Items};
use elements::Elements;

use super::frame::repeat;
use super::wire::{self, Container, Content, Deadlines, Form, Input};
use super::{RawValue, ReadError, Record};
use crate::config::Encodings;
use crate::resp::float::parse_f64;
use crate::value::string::{MAX_PACKED_BYTES, Str};
use crate::value::{Kind, Malformed, Paged, Value, ValueRef};

/// Buffers that have grown past this are given back after use.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// Holds the value that it last decoded, and buffers for the next.
pub struct Decoder {
    encodings: Encodings,
    built: Value,
    scratch: Vec<u8>,
    elements: Elements,
}

impl Decoder {
    pub fn new(encodings: &Encodings) -> Self {
        let built = Value::Packed(Kind::String, Vec::new());
        Self { encodings: *encodings, built, scratch: Vec::new(), elements: Elements::default() }
    }

    pub fn set_encodings(&mut self, encodings: &Encodings) {
        self.encodings = *encodings;
    }

    /// Lets go of the last value if it is large, so that its pages are no longer shared.
    #[inline]
    pub fn release(&mut self) {
        if let Value::Paged(_) = self.built {
            self.built = Value::Packed(Kind::String, Vec::new());
        }
        if self.scratch.capacity() + self.elements.capacity_bytes() > MAX_KEPT_BYTES {
            (self.scratch, self.elements) = Default::default();
        }
    }

    /// `None` for an empty collection, which Redis passes over. `to_value` copies no pages.
    #[inline]
    pub fn decode<'a>(
        &'a mut self,
        record: &Record<'_, RawValue<'a>>,
    ) -> Result<Option<ValueRef<'a>>, ReadError> {
        match self.value(record.value) {
            Ok(value) => Ok((!value.is_vacant()).then_some(value)),
            Err(malformed) => Err(record.damaged(malformed)),
        }
    }

    #[inline(always)]
    pub(super) fn value<'a>(&'a mut self, raw: RawValue<'a>) -> Result<ValueRef<'a>, Malformed> {
        if raw.form != Form::String {
            return self.build(raw).map(|()| self.built());
        }
        let bytes = wire::text_in(&mut { raw.bytes }, &mut self.scratch)?;
        if bytes.len() <= MAX_PACKED_BYTES {
            return Ok(ValueRef::Packed(Kind::String, bytes));
        }
        self.built = Str::from(bytes).into();
        Ok(self.built.as_ref())
    }

    #[inline]
    pub(super) fn built(&self) -> ValueRef<'_> {
        self.built.as_ref()
    }

    /// Decodes any value but a string.
    pub(super) fn build(&mut self, raw: RawValue<'_>) -> Result<(), Malformed> {
        let input = &mut { raw.bytes };
        self.release();
        let recycled = match &mut self.built {
            Value::Packed(_, bytes) => std::mem::take(bytes),
            Value::Paged(_) => Vec::new(),
        };
        self.elements.clear();
        self.built = match raw.form {
            Form::Stream(byte) => {
                Value::Paged(Paged::Stream(stream::read(input, byte, &self.encodings)?))
            }
            form => {
                self.spread(input, form)?;
                self.elements.build(raw.kind(), recycled, &self.encodings)?
            }
        };
        Ok(())
    }

    fn spread(&mut self, input: &mut &[u8], form: Form) -> Result<(), Malformed> {
        match form {
            Form::List | Form::Set => repeat(input, |input| self.push_string(input)),
            Form::Hash(deadlines) => self.spread_hash(input, deadlines),
            Form::SortedSet { has_binary_scores } => repeat(input, |input| {
                self.push_string(input)?;
                self.elements.push_score(match has_binary_scores {
                    true => Some(f64::from_le_bytes(input.array()?)),
                    false => text_score(input)?,
                })
            }),
            Form::Compact(container, content) => self.spread_compact(input, container, content),
            Form::Quicklist(container) => repeat(input, |input| {
                match if container == Container::Listpack { input.length()? } else { 2 } {
                    1 => self.push_string(input),
                    2 => self.spread_compact(input, container, Content::List),
                    _ => Err(Malformed("a node of a list has an unknown encoding")),
                }
            }),
            Form::String | Form::Stream(_) | Form::Module | Form::Array => {
                Err(Malformed("the value is not a collection"))
            }
        }
    }

    #[inline]
    fn push_string(&mut self, input: &mut &[u8]) -> Result<(), Malformed> {
        wire::text_in(input, &mut self.scratch).map(|text| self.elements.push(text))
    }

    fn spread_hash(&mut self, input: &mut &[u8], deadlines: Deadlines) -> Result<(), Malformed> {
        let origin_ms = match deadlines {
            Deadlines::Relative => input.signed()?.cast_unsigned(),
            _ => 1,
        };
        repeat(input, |input| {
            let leading = match deadlines {
                Deadlines::Absolute | Deadlines::Relative => input.length()?.checked_sub(1),
                Deadlines::None | Deadlines::Trailing => None,
            };
            self.push_string(input)?;
            self.push_string(input)?;
            match deadlines {
                Deadlines::None => Ok(()),
                Deadlines::Trailing => {
                    let time_ms = input.signed()?;
                    self.elements.push_deadline((time_ms != -1).then_some(time_ms.cast_unsigned()))
                }
                _ => self.elements.push_deadline(leading.map(|it| it.saturating_add(origin_ms))),
            }
        })
    }

    fn spread_compact(
        &mut self,
        input: &mut &[u8],
        container: Container,
        content: Content,
    ) -> Result<(), Malformed> {
        if content == (Content::TimedHash { has_hint: true }) {
            input.signed()?;
        }
        let mut items = Items::new(container, wire::text_in(input, &mut self.scratch)?)?;
        let elements = &mut self.elements;
        while items.has_more()? {
            elements.push_item(items.item()?);
            match content {
                Content::List | Content::Set => {}
                Content::Hash => elements.push_item(items.item()?),
                Content::TimedHash { .. } => {
                    elements.push_item(items.item()?);
                    let time_ms = items.number()?;
                    elements.push_deadline((time_ms != 0).then_some(time_ms.cast_unsigned()))?;
                }
                Content::SortedSet => elements.push_score(match items.item()? {
                    Item::Integer(score) => Some(score as f64),
                    Item::Bytes(text) => parse_f64(text),
                })?,
            }
        }
        Ok(())
    }
}

fn text_score(input: &mut &[u8]) -> Result<Option<f64>, Malformed> {
    Ok(match input.byte()? {
        253 => None,
        254 => Some(f64::INFINITY),
        255 => Some(f64::NEG_INFINITY),
        len => parse_f64(input.next_bytes(len.into())?),
    })
}
