//! Turns commands' replies into Lua values, and a script's result into a reply.

use super::native::{Raise, Returned};
use super::vm::{Stack, Value};
use crate::resp::float::parse_f64;
use crate::resp::number::parse_i64;
use crate::resp::{Reply, encode};

/// Pushes the first reply in `bytes`, which a handler wrote, and moves past it.
pub fn push_reply(stack: &mut Stack, bytes: &mut &[u8]) -> Returned {
    stack.check_nesting(0)?;
    let end = bytes.iter().position(|&byte| byte == b'\r').expect("a reply starts with a line");
    let (marker, line) = (bytes[0], &bytes[1..end]);
    *bytes = &bytes[end + 2..];
    let number = || parse_i64(line).unwrap_or(0);
    match marker {
        b':' => stack.push(Value::Number(number() as f64)),
        b'$' | b'*' if line == b"-1" => stack.push(Value::Boolean(false)),
        b'$' | b'=' => {
            let (text, rest) = bytes.split_at(number() as usize);
            *bytes = &rest[2..];
            stack.check_memory(text.len())?;
            if marker == b'$' {
                return stack.give(Value::String(text));
            }
            stack.push(Value::Table);
            stack.set_field("verbatim_string", |stack| {
                stack.push_tagged("format", Value::String(&text[..3]));
                stack.set_field("string", |stack| stack.push(Value::String(&text[4..])));
            });
        }
        b'*' => {
            let len = number();
            stack.push_table(len as usize, 0);
            for position in 1..=len {
                stack.check_memory(0)?;
                push_reply(stack, bytes)?;
                stack.set_element(position as i32);
            }
        }
        b'%' | b'~' => {
            stack.push(Value::Table);
            stack.push_name(if marker == b'%' { "map" } else { "set" });
            stack.push(Value::Table);
            for _ in 0..number() {
                push_reply(stack, bytes)?;
                match marker {
                    b'%' => push_reply(stack, bytes)?,
                    _ => stack.push(Value::Boolean(true)),
                }
                if !stack.set_pair() {
                    stack.pop(2);
                }
            }
            stack.set_pair();
        }
        b'+' => stack.push_tagged("ok", Value::String(line)),
        b'-' => stack.push_tagged("err", Value::String(line)),
        b',' => stack.push_tagged("double", Value::Number(parse_f64(line).unwrap_or(f64::NAN))),
        b'(' => stack.push_tagged("big_number", Value::String(line)),
        b'#' => stack.push(Value::Boolean(line == b"t")),
        _ => stack.push(Value::Nil),
    }
    Ok(())
}

/// Whether the value on top is a table with an `err` field.
#[inline]
pub fn is_error_reply(stack: &mut Stack) -> bool {
    if stack.get(stack.top()) != Value::Table {
        return false;
    }
    stack.push_field(stack.top(), "err");
    let is_error = matches!(stack.get(stack.top()), Value::String(_));
    stack.pop(1);
    is_error
}

pub struct ResultWriter<'a> {
    pub reply: &'a mut Reply,
    /// Whether the script chose RESP3, in which false is a value and not null.
    pub has_booleans: bool,
}

impl ResultWriter<'_> {
    /// Fails only if the reply outgrows the memory limit, as one with shared tables can.
    pub fn write(&mut self, stack: &mut Stack, index: i32, depth: usize) -> Returned {
        let reply = &mut *self.reply;
        match stack.get(index) {
            Value::String(text) => reply.bulk(text),
            Value::Number(number) if number.abs() < i64::MAX as f64 => reply.integer(number as i64),
            Value::Number(_) => reply.integer(i64::MIN),
            Value::Boolean(value) if self.has_booleans && reply.is_resp3() => {
                reply.text_line(b'#', if value { b"t" } else { b"f" });
            }
            Value::Boolean(value) if value || self.has_booleans => reply.integer(value),
            Value::Table => return self.write_table(stack, index, depth + 1),
            _ => reply.null(),
        }
        Ok(())
    }

    fn write_table(&mut self, stack: &mut Stack, table: i32, depth: usize) -> Returned {
        if stack.check_nesting(depth).is_err() {
            self.reply.error(b"ERR reached lua stack limit");
            return Ok(());
        }
        for tag in ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"] {
            stack.push_field(table, tag);
            let is_written = !matches!(stack.get(stack.top()), Value::Nil)
                && self.write_tagged(stack, tag, depth)?;
            stack.pop(1);
            if is_written {
                return Ok(());
            }
        }
        let (start, mut len) = (self.reply.start(), 0);
        loop {
            stack.push_element(table, len + 1);
            if stack.get(stack.top()) == Value::Nil {
                break;
            }
            self.write_element(stack, stack.top(), depth)?;
            stack.pop(1);
            len += 1;
        }
        stack.pop(1);
        self.reply.finish(start, |reply| reply.array(len as usize));
        Ok(())
    }

    fn write_element(&mut self, stack: &mut Stack, index: i32, depth: usize) -> Returned {
        stack.check_memory(self.reply.bytes.len())?;
        self.write(stack, index, depth)
    }

    /// Writes the value on top if it has the type that `tag` calls for.
    fn write_tagged(&mut self, stack: &mut Stack, tag: &str, depth: usize) -> Result<bool, Raise> {
        let (reply, top) = (&mut *self.reply, stack.top());
        match (stack.get(top), tag) {
            (Value::String(text), "err") => reply.error(text),
            (Value::String(text), "ok") => reply.text_line(b'+', text),
            (Value::Number(number), "double") => reply.double(number),
            (Value::String(text), "big_number") if reply.is_resp3() => reply.text_line(b'(', text),
            (Value::String(text), "big_number") => {
                let unbroken = |&byte| if byte == b'\r' || byte == b'\n' { b' ' } else { byte };
                reply.bulk(text.iter().map(unbroken).collect::<Vec<_>>());
            }
            (Value::Table, "verbatim_string") => return Ok(write_verbatim(stack, reply)),
            (Value::Table, "map" | "set") => {
                let (start, mut len, is_map) = (reply.start(), 0, tag == "map");
                stack.for_each(top, |stack, key| {
                    len += 1;
                    (key..=key + i32::from(is_map))
                        .try_for_each(|index| self.write_element(stack, index, depth))
                })?;
                self.reply
                    .finish(start, |reply| if is_map { reply.map(len) } else { reply.set(len) });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn write_verbatim(stack: &mut Stack, reply: &mut Reply) -> bool {
    let table = stack.top();
    stack.push_field(table, "format");
    stack.push_field(table, "string");
    let is_valid = match (stack.get(table + 1), stack.get(table + 2)) {
        (Value::String(format), Value::String(text)) if reply.is_resp3() => {
            encode::line(&mut reply.bytes, b'=', text.len() as i64 + 4);
            reply.bytes.extend(format.iter().chain(b"   ").take(3).chain(b":"));
            reply.bytes.extend(text.iter().chain(b"\r\n"));
            true
        }
        (Value::String(_), Value::String(text)) => {
            reply.bulk(text);
            true
        }
        _ => false,
    };
    stack.pop(2);
    is_valid
}
