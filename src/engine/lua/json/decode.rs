//! `cjson.decode`

use super::{ARRAY_MARK, Settings, check_one_argument};
use crate::engine::lua::context::Context;
use crate::engine::lua::native::{Raise, Returned};
use crate::engine::lua::vm::{Stack, Value};
use crate::resp::float::parse_f64_leniently;
use crate::resp::number::parse_i64;

pub fn decode(stack: &mut Stack, context: &mut Context) -> Returned {
    check_one_argument(stack, "decode")?;
    let text = stack.text_arg(1, "decode")?;
    let (unescaped, settings) = (context.scratch.empty_buffer(), context.json);
    let mut decoder = Decoder { text: &text, at: 0, token_start: 0, unescaped, settings };
    let first = decoder.token();
    decoder.value(stack, first, 0)?;
    match decoder.token() {
        Token::End => Ok(()),
        other => Err(decoder.unexpected("the end", other)),
    }
}

#[derive(Clone, Copy)]
enum Token {
    Mark(u8),
    /// The last string, which is `unescaped` unless that is empty.
    String,
    Plain(Value<'static>),
    End,
    Invalid(&'static str),
}

struct Decoder<'a> {
    text: &'a [u8],
    at: usize,
    token_start: usize,
    unescaped: &'a mut Vec<u8>,
    settings: Settings,
}

impl<'a> Decoder<'a> {
    fn value(&mut self, stack: &mut Stack, token: Token, depth: usize) -> Returned {
        stack.check_memory(0)?;
        match token {
            Token::String => stack.give(self.last_string()),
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
        let (close, expected) = match is_array {
            true => (b']', "comma or array end"),
            false => (b'}', "comma or object end"),
        };
        let is_close = |token| matches!(token, Token::Mark(mark) if mark == close);
        let (mut token, mut len) = (self.token(), 0);
        // Room ahead would give an object another order, and an array with holes another length, than in Redis.
        stack.push_table(0, 0);
        if is_array && self.settings.marks_arrays == 1 {
            stack.push_tagged(ARRAY_MARK, Value::Boolean(true));
            stack.set_metatable();
        }
        while len > 0 || !is_close(token) {
            len += 1;
            if is_array {
                self.value(stack, token, depth)?;
                stack.set_element(len);
            } else {
                self.member(stack, token, depth)?;
            }
            token = match self.token() {
                Token::Mark(b',') => self.token(),
                other if is_close(other) => break,
                other => return Err(self.unexpected(expected, other)),
            };
        }
        Ok(())
    }

    fn member(&mut self, stack: &mut Stack, key: Token, depth: usize) -> Returned {
        if !matches!(key, Token::String) {
            return Err(self.unexpected("object key string", key));
        }
        stack.push(self.last_string());
        let token = match self.token() {
            Token::Mark(b':') => self.token(),
            other => return Err(self.unexpected("colon", other)),
        };
        self.value(stack, token, depth)?;
        stack.set_pair();
        Ok(())
    }

    fn last_string(&self) -> Value<'_> {
        let plain = &self.text[self.token_start + 1..self.at - 1];
        Value::String(if self.unescaped.is_empty() { plain } else { self.unescaped })
    }

    #[cold]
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

    /// Moves past the bytes that pass the test, and returns them.
    fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let len = rest.iter().position(|&byte| !test(byte)).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    #[inline]
    fn token(&mut self) -> Token {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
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
        self.at = self.token_start;
        let word = self
            .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
        let unsigned = word.strip_prefix(b"-").unwrap_or(word);
        let is_json =
            matches!(unsigned, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]);
        let number = match unsigned {
            [] => None,
            _ if first == b'.' || (!is_json && self.settings.decodes_invalid_numbers == 0) => None,
            _ if unsigned.eq_ignore_ascii_case(b"nan") => Some(f64::NAN),
            _ => parse_i64(word).map(|it| it as f64).or_else(|| parse_f64_leniently(word)),
        };
        let is_numeric = first == b'-' || first.is_ascii_digit();
        let invalid = Token::Invalid(if is_numeric { "invalid number" } else { "invalid token" });
        number.map_or(invalid, |number| Token::Plain(Value::Number(number)))
    }

    fn string(&mut self) -> Result<(), &'static str> {
        self.unescaped.clear();
        loop {
            let plain = self.take_while(|byte| !matches!(byte, b'"' | b'\\' | 0));
            let (start, end) = (self.at, self.next_byte());
            if end == Some(b'\\') || !self.unescaped.is_empty() {
                self.unescaped.extend(plain);
            }
            let outcome = match end {
                Some(b'"') => return Ok(()),
                Some(b'\\') => self.escape(),
                _ => Err("unexpected end of string"),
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
        self.unescaped.extend(character.encode_utf8(&mut [0; 4]).bytes());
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
