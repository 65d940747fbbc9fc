//! `cjson`. Its strings are bytes, and it takes numbers that JSON does not, so it has its own parser.

mod decode;
mod encode;

use super::context::Context;
use super::native::{MAX_DEPTH, Native, Raise, Returned};
use super::vm::{Stack, Value};

/// The field of a metatable that marks an array even when it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

/// Each script starts with the defaults. A flag is 0 or 1.
#[derive(Clone, Copy)]
pub struct Settings {
    converts_sparse: usize,
    sparse_ratio: usize,
    sparse_safe_len: usize,
    encode_depth: usize,
    decode_depth: usize,
    precision: usize,
    /// 2 writes them as null.
    encodes_invalid_numbers: usize,
    decodes_invalid_numbers: usize,
    marks_arrays: usize,
}

impl Settings {
    pub const DEFAULT: Self = Self {
        converts_sparse: 0,
        sparse_ratio: 2,
        sparse_safe_len: 10,
        encode_depth: MAX_DEPTH,
        decode_depth: MAX_DEPTH,
        precision: 14,
        encodes_invalid_numbers: 0,
        decodes_invalid_numbers: 1,
        marks_arrays: 0,
    };
}

const MAX_SETTING: usize = i32::MAX as usize;

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("encode_sparse_array", |stack, Context { json, .. }| {
        flag(stack, 1, &mut json.converts_sparse, 2)?;
        number(stack, 2, &mut json.sparse_ratio, 0, MAX_SETTING)?;
        number(stack, 3, &mut json.sparse_safe_len, 0, MAX_SETTING)
    }),
    ("encode_max_depth", |stack, it| number(stack, 1, &mut it.json.encode_depth, 1, MAX_SETTING)),
    ("decode_max_depth", |stack, it| number(stack, 1, &mut it.json.decode_depth, 1, MAX_SETTING)),
    ("encode_number_precision", |stack, it| number(stack, 1, &mut it.json.precision, 1, 14)),
    ("encode_keep_buffer", |stack, _| flag(stack, 1, &mut 1, 2)),
    ("encode_invalid_numbers", |stack, it| flag(stack, 1, &mut it.json.encodes_invalid_numbers, 3)),
    ("decode_invalid_numbers", |stack, it| flag(stack, 1, &mut it.json.decodes_invalid_numbers, 2)),
    ("decode_array_with_array_mt", |stack, it| flag(stack, 1, &mut it.json.marks_arrays, 2)),
];

/// Changes a setting if the argument is given, and returns it.
fn number(stack: &mut Stack, index: i32, setting: &mut usize, min: usize, max: usize) -> Returned {
    let value = stack.number_arg_or(index, "cjson", *setting as f64)?;
    if !(min as f64..=max as f64).contains(&value) {
        let problem = format!("expected integer between {min} and {max}");
        return Err(Raise::argument(index, "cjson", &problem));
    }
    *setting = value as usize;
    stack.give(Value::Number(*setting as f64))
}

fn flag(stack: &mut Stack, index: i32, setting: &mut usize, choices: usize) -> Returned {
    let names = &[&b"off"[..], b"on", b"null"][..choices];
    *setting = match stack.arg(index) {
        Value::Nil => *setting,
        Value::Boolean(value) => value.into(),
        other => (names.iter().position(|name| other == Value::String(name)))
            .ok_or_else(|| Raise::argument(index, "cjson", "invalid option"))?,
    };
    stack.give(if *setting < 2 { Value::Boolean(*setting == 1) } else { Value::String(b"null") })
}

fn check_one_argument(stack: &Stack, function: &str) -> Returned {
    match stack.arg_count() {
        1 => Ok(()),
        _ => Err(Raise::argument(1, function, "expected 1 argument")),
    }
}
