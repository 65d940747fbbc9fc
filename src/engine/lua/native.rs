//! What the functions that Rust gives to scripts have in common.

use std::borrow::Cow;

use super::context::Context;
use super::vm::{Stack, Value};
use crate::engine::Error;
use crate::resp::float::parse_f64;

/// Its results are all that it leaves above its arguments.
pub type Native = fn(&mut Stack, &mut Context) -> Returned;

pub type Returned = Result<(), Raise>;

pub enum Raise {
    /// A string, led by the script's position like Lua's own errors.
    Message(String),
    /// A table with an `err` field, which reaches the client with its own code.
    Reply(Error),
    OutOfMemory,
}

impl From<Error> for Raise {
    fn from(error: Error) -> Self {
        Self::Reply(error)
    }
}

impl Raise {
    /// Lua's own words for it.
    pub const OUT_OF_MEMORY: &[u8] = b"not enough memory";

    pub fn message(text: impl Into<String>) -> Self {
        Self::Message(text.into())
    }

    pub fn argument(index: i32, function: &str, problem: &str) -> Self {
        Self::Message(format!("bad argument #{index} to '{function}' ({problem})"))
    }

    #[cold]
    pub fn push(self, stack: &mut Stack) {
        match self {
            Self::Message(text) => {
                let position = stack.position().map_or(String::new(), |position| position + ": ");
                stack.push(Value::String((position + &text).as_bytes()));
            }
            Self::Reply(error) => stack.push_tagged("err", Value::String(error.text())),
            Self::OutOfMemory => stack.push(Value::String(Self::OUT_OF_MEMORY)),
        }
    }
}

impl<'a> Value<'a> {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Table => "table",
            Self::Null => "userdata",
            Self::Other(name) => name,
        }
    }

    /// With Lua's coercion of strings.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::String(text) => parse_f64(text.trim_ascii()),
            _ => None,
        }
    }

    /// With Lua's coercion of numbers.
    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::String(text) => Some(text.into()),
            Self::Number(number) => Some(significant_digits(number, 14).into_bytes().into()),
            _ => None,
        }
    }
}

impl<'a> Stack<'a> {
    pub fn number_arg(&self, index: i32, function: &str) -> Result<f64, Raise> {
        self.arg(index).number().ok_or_else(|| self.mismatch(index, function, "number"))
    }

    pub fn number_arg_or(&self, index: i32, function: &str, default: f64) -> Result<f64, Raise> {
        if self.arg(index) == Value::Nil { Ok(default) } else { self.number_arg(index, function) }
    }

    pub fn text_arg(&self, index: i32, function: &str) -> Result<Cow<'a, [u8]>, Raise> {
        self.arg(index).text().ok_or_else(|| self.mismatch(index, function, "string"))
    }

    fn mismatch(&self, index: i32, function: &str, expected: &str) -> Raise {
        let found = if index > self.arg_count() { "no value" } else { self.arg(index).type_name() };
        Raise::argument(index, function, &format!("{expected} expected, got {found}"))
    }

    /// Pushes one result.
    pub fn give(&mut self, value: Value) -> Returned {
        self.push(value);
        Ok(())
    }

    /// Sets a field of the table on top to what `push_value` pushes.
    #[inline(always)]
    pub fn set_field(&mut self, name: &str, push_value: impl FnOnce(&mut Self)) {
        self.push_name(name);
        push_value(self);
        self.set_pair();
    }

    /// Pushes a table with one field.
    #[inline]
    pub fn push_tagged(&mut self, tag: &str, value: Value) {
        self.push_table(0, 1);
        self.set_field(tag, |stack| stack.push(value));
    }

    #[inline]
    pub fn push_strings(&mut self, strings: &[&[u8]]) {
        self.push_table(strings.len(), 0);
        for (position, string) in (1..).zip(strings) {
            self.push(Value::String(string));
            self.set_element(position);
        }
    }

    /// The greatest key and the number of keys, if all are positive integers.
    pub fn positions(&mut self, table: i32) -> Option<(usize, usize)> {
        let (mut greatest, mut count) = (0, 0);
        let scan = self.for_each(table, |stack, key| match stack.get(key) {
            Value::Number(key) if key >= 1.0 && is_integer(key) => {
                (greatest, count) = (greatest.max(key as usize), count + 1);
                Ok(())
            }
            _ => Err(()),
        });
        scan.ok().map(|()| (greatest, count))
    }

    /// Makes sure that one more level of a nested value can be handled.
    pub fn check_nesting(&mut self, depth: usize) -> Returned {
        if depth <= MAX_DEPTH && self.reserve(8) {
            Ok(())
        } else {
            Err(Raise::message("reached lua stack limit"))
        }
    }
}

/// Bounds every recursion over a value.
pub const MAX_DEPTH: usize = 1000;

/// Unlike `fract`, this needs no call into the C library.
#[inline]
pub fn is_integer(number: f64) -> bool {
    number as i64 as f64 == number || (number.is_finite() && number.abs() > i64::MAX as f64)
}

/// Prints as C's `%.{digits}g` does.
pub fn significant_digits(number: f64, digits: usize) -> String {
    if !number.is_finite() {
        return number.to_string().to_lowercase();
    }
    if (1e-4..1e15).contains(&number.abs()) {
        let shortest = number.to_string();
        if shortest.len() <= digits {
            return shortest;
        }
    }
    let scientific = format!("{number:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("it is scientific");
    let exponent: i32 = exponent.parse().expect("Rust printed it");
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    if (-4..digits as i32).contains(&exponent) {
        trim(&format!("{number:.*}", (digits as i32 - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trim(mantissa))
    }
}
