//! `cmsgpack`: MessagePack without its binary and extension types.

use super::context::Context;
use super::native::{Native, Raise, Returned, is_integer};
use super::packing::read_integer;
use super::vm::{Stack, Value};

/// Deeper tables are packed as nil, which also ends a cycle.
const MAX_PACKED_DEPTH: usize = 16;
const NIL: u8 = 0xc0;

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("pack", pack),
    ("unpack", |stack, _| {
        let bytes = stack.text_arg(1, "unpack")?;
        unpack_values(stack, &mut &bytes[..], usize::MAX)
    }),
    ("unpack_one", |stack, _| unpack_from(stack, "unpack_one", 1.0, 2)),
    ("unpack_limit", |stack, _| {
        unpack_from(stack, "unpack_limit", stack.number_arg(2, "unpack_limit")?, 3)
    }),
];

fn pack(stack: &mut Stack, context: &mut Context) -> Returned {
    if stack.arg_count() == 0 {
        return Err(Raise::argument(0, "pack", "MessagePack pack needs input."));
    }
    let out = context.scratch.empty_buffer();
    (1..=stack.arg_count()).try_for_each(|index| pack_value(stack, index, out, 0))?;
    stack.give(Value::String(out))
}

fn pack_value(stack: &mut Stack, index: i32, out: &mut Vec<u8>, depth: usize) -> Returned {
    match stack.get(index) {
        Value::Boolean(value) => out.push(0xc2 + u8::from(value)),
        Value::Number(number) => pack_number(out, number),
        Value::String(text) => {
            match text.len() {
                len @ 0..32 => out.push(0xa0 + len as u8),
                len => pack_unsigned(out, 0xd9, len as u64, 1),
            }
            out.extend(text);
        }
        Value::Table if depth < MAX_PACKED_DEPTH => pack_table(stack, index, out, depth + 1)?,
        _ => out.push(NIL),
    }
    stack.check_memory(out.len())
}

fn pack_table(stack: &mut Stack, table: i32, out: &mut Vec<u8>, depth: usize) -> Returned {
    stack.check_nesting(depth)?;
    let mut pack_len = |len: usize, short_marker: u8, marker| match len {
        0..16 => out.push(short_marker + len as u8),
        _ => pack_unsigned(out, marker, len as u64, 2),
    };
    if let Some((len, _)) = stack.positions(table).filter(|(len, count)| len == count) {
        pack_len(len, 0x90, 0xdc);
        return (1..=len as i32).try_for_each(|position| {
            stack.push_element(table, position);
            pack_value(stack, stack.top(), out, depth).map(|()| stack.pop(1))
        });
    }
    let mut len = 0;
    stack.for_each(table, |_, _| -> Returned {
        len += 1;
        Ok(())
    })?;
    pack_len(len, 0x80, 0xde);
    stack.for_each(table, |stack, key| {
        (key..=key + 1).try_for_each(|index| pack_value(stack, index, out, depth))
    })
}

fn pack_number(out: &mut Vec<u8>, number: f64) {
    if is_integer(number) && (i64::MIN as f64..i64::MAX as f64).contains(&number) {
        match number as i64 {
            small @ -32..128 => out.push(small as u8),
            positive @ 0.. => pack_unsigned(out, 0xcc, positive as u64, 1),
            negative => pack_sized(out, 0xd0, negative as u64, 65 - negative.leading_ones(), 1),
        }
    } else if f64::from(number as f32) == number {
        out.push(0xca);
        out.extend((number as f32).to_be_bytes());
    } else {
        out.push(0xcb);
        out.extend(number.to_be_bytes());
    }
}

fn pack_unsigned(out: &mut Vec<u8>, marker: u8, value: u64, min_bytes: u32) {
    pack_sized(out, marker, value, 64 - value.leading_zeros(), min_bytes);
}

/// `marker` is for a value of `min_bytes`, and each next one for twice as many.
fn pack_sized(out: &mut Vec<u8>, marker: u8, value: u64, bits: u32, min_bytes: u32) {
    let bytes = bits.div_ceil(8).next_power_of_two().max(min_bytes);
    out.push(marker + (bytes / min_bytes).ilog2() as u8);
    out.extend(&value.to_be_bytes()[8 - bytes as usize..]);
}

/// Returns the offset at which to go on, or -1 at the end, and then the values.
fn unpack_from(stack: &mut Stack, function: &str, limit: f64, offset_index: i32) -> Returned {
    let bytes = stack.text_arg(1, function)?;
    let (offset, len) = (stack.number_arg_or(offset_index, function, 0.0)? as i64, bytes.len());
    if offset < 0 || limit < 0.0 {
        return Err(Raise::Message(format!(
            "Invalid request to unpack with offset of {offset} and limit of {limit}."
        )));
    }
    let mut rest = bytes.get(offset as usize..).ok_or_else(|| {
        Raise::Message(format!("Start offset {offset} greater than input length {len}."))
    })?;
    let first = stack.top() + 1;
    unpack_values(stack, &mut rest, limit as usize)?;
    stack.push(Value::Number(if rest.is_empty() { -1.0 } else { (len - rest.len()) as f64 }));
    stack.move_top_to(first);
    Ok(())
}

fn unpack_values(stack: &mut Stack, bytes: &mut &[u8], mut limit: usize) -> Returned {
    while limit > 0 && !bytes.is_empty() {
        unpack_value(stack, bytes, 0)?;
        limit -= 1;
    }
    Ok(())
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8], Raise> {
    bytes.split_off(..len).ok_or_else(|| Raise::message("Missing bytes in input."))
}

fn unpack_value(stack: &mut Stack, bytes: &mut &[u8], depth: usize) -> Returned {
    stack.check_nesting(depth)?;
    stack.check_memory(0)?;
    let marker = take(bytes, 1)?[0];
    let mut read =
        |len: usize, is_signed| take(bytes, len).map(|field| read_integer(field.iter(), is_signed));
    let len = match marker {
        0x80..0xa0 => usize::from(marker & 15),
        0xa0..0xc0 => usize::from(marker & 31),
        0xd9..=0xdb => read(1 << (marker - 0xd9), false)? as usize,
        0xdc..=0xdf => read(2 << (marker & 1), false)? as usize,
        _ => 0,
    };
    let value = match marker {
        0..0x80 | 0xe0.. => Value::Number((marker as i8).into()),
        NIL => Value::Nil,
        0xc2 | 0xc3 => Value::Boolean(marker == 0xc3),
        0xca => Value::Number(f32::from_bits(read(4, false)? as u32).into()),
        0xcb => Value::Number(f64::from_bits(read(8, false)? as u64)),
        0xcc..=0xd3 => Value::Number(read(1 << (marker & 3), marker >= 0xd0)? as f64),
        0xa0..0xc0 | 0xd9..=0xdb => Value::String(take(bytes, len)?),
        0x90..0xa0 | 0xdc | 0xdd => {
            // Room made in advance would change what `#` says of an array with nils.
            stack.push_table(0, 0);
            return (1..=len).try_for_each(|position| {
                unpack_value(stack, bytes, depth + 1).map(|()| stack.set_element(position as i32))
            });
        }
        0x80..0x90 | 0xde | 0xdf => {
            stack.push(Value::Table);
            return (0..len).try_for_each(|_| {
                (0..2).try_for_each(|_| unpack_value(stack, bytes, depth + 1))?;
                stack.set_pair().then_some(()).ok_or_else(|| Raise::message("table index is nil"))
            });
        }
        _ => return Err(Raise::message("Bad data format in input.")),
    };
    stack.give(value)
}
