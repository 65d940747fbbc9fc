//! `cjson`. Its strings are bytes, and it takes numbers that JSON does not, so it has its own parser.

use super::context::Context;
use super::native::{MAX_DEPTH, Native, Raise, Returned, significant_digits};
use super::vm::{Stack, Value};
use crate::resp::float::parse_f64_leniently;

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
    ("encode", encode),
    ("decode", decode),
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

fn encode(stack: &mut Stack, context: &mut Context) -> Returned {
    check_one_argument(stack, "encode")?;
    let mut encoder = Encoder { out: Vec::new(), settings: context.json };
    encoder.value(stack, 1, 0)?;
    stack.check_memory(encoder.out.len())?;
    stack.give(Value::String(&encoder.out))
}

struct Encoder {
    out: Vec<u8>,
    settings: Settings,
}

fn unserialisable(type_name: &str, reason: &str) -> Raise {
    Raise::Message(format!("Cannot serialise {type_name}: {reason}"))
}

impl Encoder {
    fn value(&mut self, stack: &mut Stack, index: i32, depth: usize) -> Returned {
        stack.check_memory(self.out.len())?;
        match stack.get(index) {
            Value::Nil | Value::Null => self.out.extend(b"null"),
            Value::Boolean(value) => self.out.extend(if value { "true" } else { "false" }.bytes()),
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
            _ if number.fract() == 0.0 && number.abs() < 10f64.powi(precision as i32) => {
                self.out.extend(itoa::Buffer::new().format(number as i64).bytes());
            }
            _ => self.out.extend(significant_digits(number, precision).bytes()),
        }
        Ok(())
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' | b'/' => self.out.extend([b'\\', byte]),
                8..=10 | 12 | 13 => self.out.extend([b'\\', b"btn fr"[usize::from(byte) - 8]]),
                0..32 | 127 => self.out.extend(format!("\\u{byte:04x}").bytes()),
                _ => self.out.push(byte),
            }
        }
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

fn decode(stack: &mut Stack, context: &mut Context) -> Returned {
    check_one_argument(stack, "decode")?;
    let text = stack.text_arg(1, "decode")?;
    let mut decoder =
        Decoder { text: &text, at: 0, token_start: 0, string: Vec::new(), settings: context.json };
    let first = decoder.token();
    decoder.value(stack, first, 0)?;
    match decoder.token() {
        Token::End => Ok(()),
        other => Err(decoder.unexpected("the end", other)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Mark(u8),
    /// Its bytes are in the decoder.
    String,
    Plain(Value<'static>),
    End,
    Invalid(&'static str),
}

struct Decoder<'a> {
    text: &'a [u8],
    at: usize,
    token_start: usize,
    string: Vec<u8>,
    settings: Settings,
}

impl Decoder<'_> {
    fn value(&mut self, stack: &mut Stack, token: Token, depth: usize) -> Returned {
        stack.check_memory(0)?;
        match token {
            Token::String => stack.give(Value::String(&self.string)),
            Token::Plain(value) => stack.give(value),
            Token::Mark(open @ (b'[' | b'{')) => self.table(stack, open == b'[', depth + 1),
            other => Err(self.unexpected("value", other)),
        }
    }

    fn table(&mut self, stack: &mut Stack, is_array: bool, depth: usize) -> Returned {
        if depth > self.settings.decode_depth || stack.check_nesting(depth).is_err() {
            let at = self.at;
            return Err(Raise::Message(format!(
                "Found too many nested data structures ({depth}) at character {at}"
            )));
        }
        stack.push(Value::Table);
        if is_array && self.settings.marks_arrays == 1 {
            stack.push_tagged(ARRAY_MARK, Value::Boolean(true));
            stack.set_metatable();
        }
        let (close, expected) = match is_array {
            true => (Token::Mark(b']'), "comma or array end"),
            false => (Token::Mark(b'}'), "comma or object end"),
        };
        let (mut token, mut len) = (self.token(), 0);
        while len > 0 || token != close {
            len += 1;
            if is_array {
                self.value(stack, token, depth)?;
                stack.set_element(len);
            } else {
                self.member(stack, token, depth)?;
            }
            token = match self.token() {
                Token::Mark(b',') => self.token(),
                other if other == close => break,
                other => return Err(self.unexpected(expected, other)),
            };
        }
        Ok(())
    }

    fn member(&mut self, stack: &mut Stack, key: Token, depth: usize) -> Returned {
        if key != Token::String {
            return Err(self.unexpected("object key string", key));
        }
        stack.push(Value::String(&self.string));
        let token = match self.token() {
            Token::Mark(b':') => self.token(),
            other => return Err(self.unexpected("colon", other)),
        };
        self.value(stack, token, depth)?;
        stack.set_pair();
        Ok(())
    }

    fn unexpected(&self, expected: &str, token: Token) -> Raise {
        let found = match token {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::String => "T_STRING",
            Token::Plain(Value::Number(_)) => "T_NUMBER",
            Token::Plain(Value::Null) => "T_NULL",
            Token::Plain(_) => "T_BOOLEAN",
            Token::End => "T_END",
            Token::Invalid(problem) => problem,
        };
        let at = self.token_start + 1;
        Raise::Message(format!("Expected {expected} but found {found} at character {at}"))
    }

    fn next_byte(&mut self) -> Option<u8> {
        self.text.get(self.at).copied().inspect(|_| self.at += 1)
    }

    fn skip(&mut self, word: &str) -> bool {
        let is_next = self.text[self.at..].starts_with(word.as_bytes());
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    fn token(&mut self) -> Token {
        self.at += self.text[self.at..].iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.token_start = self.at;
        match self.next_byte() {
            None | Some(0) => Token::End,
            Some(mark @ (b'{' | b'}' | b'[' | b']' | b':' | b',')) => Token::Mark(mark),
            Some(b'"') => self.string().map_or_else(Token::Invalid, |()| Token::String),
            Some(b't') if self.skip("rue") => Token::Plain(Value::Boolean(true)),
            Some(b'f') if self.skip("alse") => Token::Plain(Value::Boolean(false)),
            Some(b'n') if self.skip("ull") => Token::Plain(Value::Null),
            Some(first) => self.number(first),
        }
    }

    fn number(&mut self, first: u8) -> Token {
        let rest = &self.text[self.token_start..];
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(is_part).count()];
        self.at = self.token_start + word.len();
        let unsigned = word.strip_prefix(b"-").unwrap_or(word);
        let is_json =
            matches!(unsigned, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]);
        let number = match unsigned {
            [] => None,
            _ if first == b'.' || (!is_json && self.settings.decodes_invalid_numbers == 0) => None,
            _ if unsigned.eq_ignore_ascii_case(b"nan") => Some(f64::NAN),
            _ => parse_f64_leniently(word),
        };
        let is_numeric = first == b'-' || first.is_ascii_digit();
        let invalid = Token::Invalid(if is_numeric { "invalid number" } else { "invalid token" });
        number.map_or(invalid, |number| Token::Plain(Value::Number(number)))
    }

    fn string(&mut self) -> Result<(), &'static str> {
        self.string.clear();
        loop {
            let start = self.at;
            let outcome = match self.next_byte() {
                Some(b'"') => return Ok(()),
                None | Some(0) => Err("unexpected end of string"),
                Some(b'\\') => self.escape(),
                Some(byte) => {
                    self.string.push(byte);
                    Ok(())
                }
            };
            outcome.inspect_err(|_| self.token_start = start)?;
        }
    }

    fn escape(&mut self) -> Result<(), &'static str> {
        let character = match self.next_byte() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => self.code_point().ok_or("invalid unicode escape code")?,
            _ => return Err("invalid escape code"),
        };
        self.string.extend(character.encode_utf8(&mut [0; 4]).bytes());
        Ok(())
    }

    fn code_point(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        char::from_u32(first.into()).or_else(|| {
            let second = self.skip("\\u").then(|| self.code_unit())??;
            char::decode_utf16([first, second]).next()?.ok()
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        (0..4).try_fold(0, |unit, _| {
            Some(unit << 4 | char::from(self.next_byte()?).to_digit(16)? as u16)
        })
    }
}
