//! `cjson.encode`

use super::{ARRAY_MARK, MAX_SETTING, Settings, check_one_argument};
use crate::engine::lua::context::Context;
use crate::engine::lua::native::{Raise, Returned, is_integer, significant_digits};
use crate::engine::lua::vm::{Stack, Value};

pub fn encode(stack: &mut Stack, context: &mut Context) -> Returned {
    check_one_argument(stack, "encode")?;
    let mut encoder = Encoder { out: context.scratch.empty_buffer(), settings: context.json };
    encoder.value(stack, 1, 0)?;
    stack.check_memory(encoder.out.len())?;
    stack.give(Value::String(encoder.out))
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    settings: Settings,
}

fn unserialisable(type_name: &str, reason: &str) -> Raise {
    Raise::Message(format!("Cannot serialise {type_name}: {reason}"))
}

impl Encoder<'_> {
    fn value(&mut self, stack: &mut Stack, index: i32, depth: usize) -> Returned {
        stack.check_memory(self.out.len())?;
        match stack.get(index) {
            Value::Nil | Value::Null => self.out.extend(b"null"),
            Value::Boolean(value) => {
                self.out.extend(if value { "true" } else { "false" }.as_bytes())
            }
            Value::Number(number) => self.number(number)?,
            Value::String(text) => self.string(text),
            Value::Table => self.table(stack, index, depth + 1)?,
            Value::Other(name) => return Err(unserialisable(name, "type not supported")),
        }
        Ok(())
    }

    fn number(&mut self, number: f64) -> Returned {
        let precision = self.settings.precision;
        match (number.is_finite(), self.settings.encodes_invalid_numbers) {
            (false, 0) => return Err(unserialisable("number", "must not be NaN or Inf")),
            (false, 2) => self.out.extend(b"null"),
            _ if is_integer(number) && (number.abs() as u64) < 10u64.pow(precision as u32) => {
                self.out.extend(itoa::Buffer::new().format(number as i64).as_bytes());
            }
            _ => self.out.extend(significant_digits(number, precision).bytes()),
        }
        Ok(())
    }

    fn string(&mut self, mut text: &[u8]) {
        self.out.push(b'"');
        let is_escaped = |byte: &u8| matches!(byte, b'"' | b'\\' | b'/' | 0..32 | 127);
        while let Some(plain_len) = text.iter().position(is_escaped) {
            self.out.extend(&text[..plain_len]);
            match text[plain_len] {
                byte @ (b'"' | b'\\' | b'/') => self.out.extend([b'\\', byte]),
                byte @ (8..=10 | 12 | 13) => {
                    self.out.extend([b'\\', b"btn fr"[usize::from(byte) - 8]])
                }
                byte => self.out.extend(format!("\\u{byte:04x}").bytes()),
            }
            text = &text[plain_len + 1..];
        }
        self.out.extend(text);
        self.out.push(b'"');
    }

    fn table(&mut self, stack: &mut Stack, table: i32, depth: usize) -> Returned {
        if depth > self.settings.encode_depth || stack.check_nesting(depth).is_err() {
            return Err(Raise::Message(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        let array_len = self.array_len(stack, table)?;
        let (open, close) = if array_len.is_some() { (b'[', b']') } else { (b'{', b'}') };
        self.out.push(open);
        if let Some(len) = array_len {
            for position in 1..=len {
                stack.push_element(table, position);
                self.value(stack, stack.top(), depth)?;
                stack.pop(1);
                self.out.push(b',');
            }
        } else {
            stack.for_each(table, |stack, key| {
                self.key(stack.get(key))?;
                self.value(stack, key + 1, depth).map(|()| self.out.push(b','))
            })?;
        }
        self.out.pop_if(|last| *last == b',');
        self.out.push(close);
        Ok(())
    }

    fn key(&mut self, key: Value) -> Returned {
        match key {
            Value::String(text) => self.string(text),
            Value::Number(number) => {
                self.out.push(b'"');
                self.number(number)?;
                self.out.push(b'"');
            }
            _ => {
                return Err(unserialisable(
                    key.type_name(),
                    "table key must be a number or string",
                ));
            }
        }
        self.out.push(b':');
        Ok(())
    }

    fn array_len(&self, stack: &mut Stack, table: i32) -> Result<Option<i32>, Raise> {
        let Some((len, count)) = stack.positions(table) else { return Ok(None) };
        let Settings { sparse_ratio, sparse_safe_len, converts_sparse, .. } = self.settings;
        if sparse_ratio > 0 && len > count * sparse_ratio && len > sparse_safe_len {
            return match converts_sparse {
                0 => Err(unserialisable("table", "excessively sparse array")),
                _ => Ok(None),
            };
        }
        let mut is_array = len > 0;
        if !is_array && stack.push_metatable(table) {
            stack.push_field(stack.top(), ARRAY_MARK);
            is_array = stack.get(stack.top()) == Value::Boolean(true);
            stack.pop(2);
        }
        Ok(is_array.then_some(len.min(MAX_SETTING) as i32))
    }
}
