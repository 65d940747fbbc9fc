//! Finds where a value ends without looking into its strings.
//!
//! Every round of every loop here consumes input, so a false count costs no more than the input.

use super::Uncarried;
use super::wire::{Container, Content, Deadlines, Form, Input, type_byte};
use crate::value::Malformed;

type Skipped = Result<(), Malformed>;

const ID_BYTES: usize = 16;
const TIME_BYTES: usize = 8;

/// Passes over a value, and tells if it is one that cannot be carried.
pub fn skip_value(input: &mut impl Input, form: Form) -> Result<Option<Uncarried>, Malformed> {
    match form {
        Form::String => input.skip_string(),
        Form::Compact(_, content) => {
            if content == (Content::TimedHash { has_hint: true }) {
                skip(input, TIME_BYTES)?;
            }
            input.skip_string()
        }
        Form::Quicklist(Container::Listpack) => repeat(input, |it| skip_fields(it, 1, 1)),
        Form::List | Form::Set | Form::Quicklist(_) => repeat(input, Input::skip_string),
        Form::SortedSet { has_binary_scores } => repeat(input, |input| {
            input.skip_string()?;
            match if has_binary_scores { 8 } else { input.byte()? } {
                253.. => Ok(()),
                len => skip(input, len.into()),
            }
        }),
        Form::Hash(deadlines) => skip_hash(input, deadlines),
        Form::Stream(byte) => skip_stream(input, byte),
        Form::Module => {
            return Ok(Some(match skip_module(input)? {
                name if name == "vectorset" => Uncarried::VectorSet,
                name => Uncarried::Module(name),
            }));
        }
        Form::Array => return skip_array(input).map(|()| Some(Uncarried::Array)),
    }
    .map(|()| None)
}

fn skip(input: &mut impl Input, len: usize) -> Skipped {
    input.next_bytes(len).map(drop)
}

/// Some lengths, then some strings.
#[inline]
pub fn skip_fields(input: &mut impl Input, lengths: usize, strings: usize) -> Skipped {
    (0..lengths).try_for_each(|_| input.length().map(drop))?;
    (0..strings).try_for_each(|_| input.skip_string())
}

/// A count, then that many items.
#[inline]
pub fn repeat<I: Input>(input: &mut I, mut item: impl FnMut(&mut I) -> Skipped) -> Skipped {
    (0..input.length()?).try_for_each(|_| item(input))
}

fn skip_hash(input: &mut impl Input, deadlines: Deadlines) -> Skipped {
    if deadlines == Deadlines::Relative {
        skip(input, TIME_BYTES)?;
    }
    repeat(input, |input| match deadlines {
        Deadlines::None => skip_fields(input, 0, 2),
        Deadlines::Absolute | Deadlines::Relative => skip_fields(input, 1, 2),
        Deadlines::Trailing => skip_fields(input, 0, 2).and_then(|()| skip(input, TIME_BYTES)),
    })
}

fn skip_stream(input: &mut impl Input, byte: u8) -> Skipped {
    let has_counters = byte >= type_byte::STREAM_WITH_COUNTERS;
    let consumer_times = if byte >= type_byte::STREAM_WITH_ACTIVE_TIMES { 2 } else { 1 };
    repeat(input, |input| skip_fields(input, 0, 2))?;
    skip_fields(input, if has_counters { 8 } else { 3 }, 0)?;
    repeat(input, |input| {
        input.skip_string()?;
        skip_fields(input, if has_counters { 3 } else { 2 }, 0)?;
        repeat(input, |it| skip(it, ID_BYTES + TIME_BYTES).and_then(|()| skip_fields(it, 1, 0)))?;
        repeat(input, |input| {
            input.skip_string()?;
            skip(input, consumer_times * TIME_BYTES)?;
            repeat(input, |input| skip(input, ID_BYTES))
        })?;
        if byte >= type_byte::STREAM_WITH_RELEASES {
            repeat(input, |input| skip(input, ID_BYTES))?;
        }
        Ok(())
    })?;
    if byte >= type_byte::STREAM_WITH_IDEMPOTENCY {
        skip_fields(input, 2, 0)?;
        repeat(input, |input| {
            input.skip_string()?;
            repeat(input, |it| it.skip_string().and_then(|()| skip_fields(it, 2, 0)))
        })?;
        skip_fields(input, 2, 0)?;
    }
    Ok(())
}

fn skip_array(input: &mut impl Input) -> Skipped {
    let count = input.length()?;
    if input.length()? == 1 {
        input.length()?;
    }
    (0..count).try_for_each(|_| {
        input.length()?;
        match input.length()? {
            0 | 3 => input.skip_string(),
            1 | 2 => skip(input, 8),
            _ => Err(Malformed("an element of an array has an unknown tag")),
        }
    })
}

/// Passes over a module's id and its items, and returns the name that the id spells.
pub fn skip_module(input: &mut impl Input) -> Result<String, Malformed> {
    const LETTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let id = input.length()?;
    skip_module_items(input)?;
    Ok((1..=9).map(|place| char::from(LETTERS[(id >> (64 - 6 * place)) as usize % 64])).collect())
}

fn skip_module_items(input: &mut impl Input) -> Skipped {
    loop {
        match input.length()? {
            0 => return Ok(()),
            1 | 2 => skip_fields(input, 1, 0),
            3 => skip(input, 4),
            4 => skip(input, 8),
            5 => input.skip_string(),
            _ => Err(Malformed("a module's data has an unknown tag")),
        }?;
    }
}

/// Passes over what modules attached to a key, and tells whether the key may go without it.
pub fn skip_key_metadata(input: &mut impl Input) -> Result<bool, Malformed> {
    let mut is_optional = true;
    repeat(input, |input| {
        is_optional &= u32::from_le_bytes(input.array()?) & 1 == 1;
        skip_module_items(input)
    })?;
    Ok(is_optional)
}
