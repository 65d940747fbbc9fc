//! The protocol in both directions, settings, users, patterns and numbers.

use std::path::Path;
use std::time::Duration;

use super::RUNTIME;
use super::values::empty_keyspace;
use crate::backup::timeline::{Mark, parse_time};
use crate::config::Config;
use crate::engine::{Definitions, Engine};
use crate::resp::float::{FloatText, parse_f64, parse_f64_leniently};
use crate::resp::number::parse_i64;
use crate::resp::{self, Limits, Parser, encode, translate_inline, words};
use crate::transfer::client::{Client, ClientError};
use crate::transfer::psync::{self, Introduction, Start, Units};
use crate::value::long_double::LongDouble;

/// Requests must read the same whole as in two pieces, and encode back to the bytes they came in.
pub fn resp(data: &[u8]) {
    let parse = |parser: &mut Parser, bytes: &[u8]| {
        parser.parse(bytes, Limits::NONE, usize::MAX).map(|batch| batch.byte_len())
    };
    let whole = Parser::default().parse(data, Limits::NONE, usize::MAX);
    for request in whole.iter().flat_map(|batch| batch.iter()).filter(|it| !it.args.is_empty()) {
        let mut encoded = Vec::new();
        encode::command(&mut encoded, request.args);
        assert_eq!(encoded, request.bytes);
    }
    let mut parser = Parser::default();
    if parse(&mut parser, &data[..data.len() / 2]) == Ok(0) {
        assert_eq!(parse(&mut parser, data), whole.map(|batch| batch.byte_len()));
    }
    let mut arrays = Vec::new();
    if translate_inline(data, &mut arrays).is_ok() {
        assert_eq!(parse(&mut Parser::default(), &arrays), Ok(arrays.len()));
    }
}

/// A client of a server that sends `data`, whatever it is asked.
fn client_hearing(data: &[u8]) -> Client {
    let transport = tokio::io::join(std::io::Cursor::new(data.to_vec()), tokio::io::sink());
    Client::over(Box::new(transport), Duration::from_secs(60))
}

pub fn reply(data: &[u8]) {
    let mut client = client_hearing(data);
    RUNTIME.block_on(async { while client.receive().await.is_ok() {} });
}

/// The data is all that a primary sends. Its stream must be handed on unchanged.
pub fn replication(data: &[u8]) {
    let (mut client, mut units, mut stream) = (client_hearing(data), Units::default(), Vec::new());
    let _: Result<(), ClientError> = RUNTIME.block_on(async {
        if let Start::Full(_) =
            psync::handshake(&mut client, &Introduction::default(), None).await?
        {
            let skip = |mut it: psync::Payload| std::io::copy(&mut it, &mut std::io::sink());
            psync::receive_snapshot(&mut client, skip).await??;
        }
        loop {
            let piece = &mut tokio::io::AsyncReadExt::take(client.stream(), 50);
            units.receive(piece, Duration::from_secs(60)).await?;
            while let Some(chunk) = units.next(30)? {
                stream.extend_from_slice(chunk.bytes);
            }
        }
    });
    assert!(memchr::memmem::find(data, &stream).is_some());
}

/// The data is a config file. CONFIG REWRITE must be able to save what it says, and what its
/// words say as the arguments of CONFIG SET.
pub fn config(data: &[u8]) {
    let lines = data.split(|byte| b"\r\n".contains(byte));
    let words: Vec<_> = lines.flat_map(|line| words::split(line.trim_ascii())).flatten().collect();
    if words.iter().any(|word| word.to_ascii_lowercase().ends_with(b"include")) {
        return;
    }
    let (path, words) = (Path::new(""), Vec::from_iter(words.iter().map(Vec::as_slice)));
    let configs = [Config::from_text(path, data).ok(), Config::default().with_changes(&words).ok()];
    for config in configs.into_iter().flatten() {
        let text = config.rewritten(path, b"").expect("any settings can be saved");
        let reread = Config::from_text(path, &text).expect("they load again");
        assert_eq!(reread.matching(&[b"*"]), config.matching(&[b"*"]));
        let _ = Definitions::of_config(&config);
    }
}

/// The data is an ACL file. What ACL SAVE makes of it must load as the same users.
pub fn acl(data: &[u8]) {
    let saved = |text: &[u8]| {
        let users = Definitions::of_file(text, &Config::default())?;
        let mut engine = Engine::new(empty_keyspace(), Config::default());
        engine.set_users(users);
        Ok::<_, String>(engine.acl.file_text())
    };
    if let Ok(text) = saved(data) {
        let shown = |text: Vec<u8>| text.escape_ascii().to_string();
        assert_eq!(saved(&text).map(shown), Ok(shown(text)));
    }
}

/// The first line is a pattern, and the rest a text. A match must survive more stars, and any text
/// must match itself once it is escaped.
pub fn glob(data: &[u8]) {
    let (pattern, text) = data.split_at(memchr::memchr(b'\n', data).unwrap_or(0));
    let text = text.get(1..).unwrap_or_default();
    if resp::glob::matches(pattern, text) && !text.is_empty() {
        assert!(resp::glob::matches(&[b"*", pattern].concat(), &[text, text].concat()));
    }
    let escaped: Vec<_> = text.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert!(resp::glob::matches(&escaped, text));
}

/// Whatever is read as a number must be printed as that number.
pub fn numbers(data: &[u8]) {
    if let Some(integer) = parse_i64(data) {
        assert_eq!(integer.to_string().as_bytes(), data);
    }
    let bits = data.first_chunk().map(|&bytes| f64::from_le_bytes(bytes)).filter(|it| !it.is_nan());
    for double in [parse_f64(data), parse_f64_leniently(data), bits].into_iter().flatten() {
        let reread = parse_f64(FloatText::default().format(double));
        assert_eq!(reread.map(f64::to_bits), Some(double.to_bits()));
    }
    if let Some(long) = LongDouble::parse(data).filter(|long| long.is_finite()) {
        assert!(LongDouble::parse(long.to_string().as_bytes()).is_some());
    }
    if let Ok(text) = str::from_utf8(data) {
        let _ = (parse_time(text), text.parse::<Mark>());
    }
}
