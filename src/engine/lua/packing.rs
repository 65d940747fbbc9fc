//! `struct`: converts between values and binary records, as a format string describes them.

use super::context::Context;
use super::native::{Native, Raise, Returned};
use super::vm::{Stack, Value};

const MAX_INTEGER_BYTES: usize = 32;

pub const FUNCTIONS: &[(&str, Native)] = &[("pack", pack), ("unpack", unpack), ("size", size)];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer {
        is_signed: bool,
    },
    Float,
    Padding,
    /// With a size of 0, as long as the string when packing, or as the number before it says.
    Characters,
    Terminated,
}

struct Field {
    kind: Kind,
    bytes: usize,
    padding_bytes: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    function: &'static str,
    is_big_endian: bool,
    max_alignment: usize,
}

impl<'a> Format<'a> {
    fn new(text: &'a [u8], function: &'static str) -> Self {
        Self { rest: text, function, is_big_endian: cfg!(target_endian = "big"), max_alignment: 1 }
    }

    /// The next field, which is to follow `offset` bytes.
    fn next(&mut self, offset: usize) -> Result<Option<Field>, Raise> {
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = Kind::Integer { is_signed: letter.is_ascii_lowercase() };
            let (kind, bytes) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.number(4)?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Characters, self.number(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.apply_option(letter)?;
                    continue;
                }
            };
            if kind == integer && bytes > MAX_INTEGER_BYTES {
                return Err(Raise::Message(format!(
                    "integral size {bytes} is larger than limit of {MAX_INTEGER_BYTES}"
                )));
            }
            let alignment = if kind == Kind::Characters { 1 } else { bytes };
            let padding_bytes =
                offset.wrapping_neg() & (alignment.clamp(1, self.max_alignment) - 1);
            return Ok(Some(Field { kind, bytes, padding_bytes }));
        }
        Ok(None)
    }

    fn apply_option(&mut self, letter: u8) -> Returned {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => match self.number(8)? {
                alignment if alignment.is_power_of_two() => self.max_alignment = alignment,
                other => {
                    return Err(Raise::Message(format!("alignment {other} is not a power of 2")));
                }
            },
            _ => {
                let problem = format!("invalid format option '{}'", letter.escape_ascii());
                return Err(Raise::argument(1, self.function, &problem));
            }
        }
        Ok(())
    }

    fn number(&mut self, default: usize) -> Result<usize, Raise> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits;
        (digits, self.rest) = self.rest.split_at(len);
        let number = digits.iter().try_fold(0i32, |number, digit| {
            number.checked_mul(10)?.checked_add((digit - b'0').into())
        });
        let number = number.ok_or_else(|| Raise::message("integral size overflow"))?;
        Ok(if len == 0 { default } else { number as usize })
    }
}

/// Reads the low 64 bits of an integer, whose most significant byte comes first.
pub fn read_integer<'a>(bytes: impl ExactSizeIterator<Item = &'a u8>, is_signed: bool) -> i128 {
    let unused_bits = 64 - 8 * bytes.len().clamp(1, 8);
    let value = bytes.fold(0u64, |value, &byte| value << 8 | u64::from(byte));
    if is_signed { ((value << unused_bits) as i64 >> unused_bits).into() } else { value.into() }
}

fn pack(stack: &mut Stack, _: &mut Context) -> Returned {
    let text = stack.text_arg(1, "pack")?;
    let (mut format, mut out, mut index) = (Format::new(&text, "pack"), Vec::new(), 1);
    while let Some(Field { kind, bytes, padding_bytes }) = format.next(out.len())? {
        out.resize(out.len() + padding_bytes, 0);
        index += i32::from(kind != Kind::Padding);
        match kind {
            Kind::Padding => out.push(0),
            Kind::Integer { .. } | Kind::Float => {
                let (number, start) = (stack.number_arg(index, "pack")?, out.len());
                let bits = match (kind, bytes) {
                    (Kind::Float, 4) => (number as f32).to_bits().into(),
                    (Kind::Float, _) => number.to_bits(),
                    _ => number as i128 as u64,
                };
                out.extend(bits.to_le_bytes());
                out.resize(start + bytes, 0);
                if format.is_big_endian {
                    out[start..].reverse();
                }
            }
            Kind::Characters | Kind::Terminated => {
                let string = stack.text_arg(index, "pack")?;
                let kept = string.get(..if bytes == 0 { string.len() } else { bytes });
                out.extend(kept.ok_or_else(|| Raise::argument(index, "pack", "string too short"))?);
                out.extend((kind == Kind::Terminated).then_some(0));
            }
        }
        stack.check_memory(out.len())?;
    }
    stack.give(Value::String(&out))
}

/// Returns the values, and then the position after them.
fn unpack(stack: &mut Stack, _: &mut Context) -> Returned {
    let (text, data) = (stack.text_arg(1, "unpack")?, stack.text_arg(2, "unpack")?);
    let mut offset = (stack.number_arg_or(3, "unpack", 1.0)?.min(u32::MAX.into()) as usize)
        .checked_sub(1)
        .ok_or_else(|| Raise::argument(3, "unpack", "offset must be 1 or greater"))?;
    let too_short = || Raise::argument(2, "unpack", "data string too short");
    let mut format = Format::new(&text, "unpack");
    while let Some(Field { kind, bytes, padding_bytes }) = format.next(offset)? {
        stack.check_nesting(0)?;
        let rest = data.get(offset + padding_bytes..).ok_or_else(too_short)?;
        let len = match (kind, bytes) {
            (Kind::Characters, 0) => pop_length(stack)?,
            (Kind::Terminated, _) => memchr::memchr(0, rest)
                .ok_or_else(|| Raise::message("unfinished string in data"))?,
            _ => bytes,
        };
        let field = rest.get(..len).ok_or_else(too_short)?;
        offset += padding_bytes + len + usize::from(kind == Kind::Terminated);
        let integer = |is_signed| match format.is_big_endian {
            true => read_integer(field.iter(), is_signed),
            false => read_integer(field.iter().rev(), is_signed),
        };
        stack.push(match (kind, len) {
            (Kind::Padding, _) => continue,
            (Kind::Integer { is_signed }, _) => Value::Number(integer(is_signed) as f64),
            (Kind::Float, 4) => Value::Number(f32::from_bits(integer(false) as u32).into()),
            (Kind::Float, _) => Value::Number(f64::from_bits(integer(false) as u64)),
            _ => Value::String(field),
        });
    }
    stack.give(Value::Number(offset as f64 + 1.0))
}

fn pop_length(stack: &mut Stack) -> Result<usize, Raise> {
    let previous = (stack.top() > stack.arg_count()).then(|| stack.get(stack.top()).number());
    let len = previous.flatten().filter(|len| *len >= 0.0);
    let len = len.ok_or_else(|| Raise::message("format 'c0' needs a previous size"))?;
    stack.pop(1);
    Ok(len as usize)
}

fn size(stack: &mut Stack, _: &mut Context) -> Returned {
    let text = stack.text_arg(1, "size")?;
    let (mut format, mut total_bytes) = (Format::new(&text, "size"), 0);
    while let Some(Field { kind, bytes, padding_bytes }) = format.next(total_bytes)? {
        if let (Kind::Terminated | Kind::Characters, 0) = (kind, bytes) {
            let option = if kind == Kind::Terminated { "s" } else { "c0" };
            return Err(Raise::argument(
                1,
                "size",
                &format!("option '{option}' has no fixed size"),
            ));
        }
        total_bytes += padding_bytes + bytes;
    }
    stack.give(Value::Number(total_bytes as f64))
}
