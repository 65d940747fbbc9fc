//! Reads one append-only file: an RDB part if it has one, then commands.
//!
//! Only whole units are given out. An unfinished one at the end is reported, and the caller decides
//! about it, since Redis forgives that only in the last file.

use std::io::{BufRead, Read};

use super::{Cause, RdbReader, ReadError, Source, Version};
use crate::config::Encodings;
use crate::resp::number::parse_i64;
use crate::resp::{Limits, Parser};
use crate::value::Malformed;

const MAX_ANNOTATION_BYTES: usize = 64 << 10;

pub struct AofReader<R> {
    rdb: RdbReader<R>,
    has_rdb: bool,
    unit: Vec<u8>,
    time_seconds: Option<u64>,
    torn_tail: Option<TornTail>,
}

/// One command, or a transaction from its MULTI to its EXEC.
#[derive(Clone, Copy, Debug)]
pub struct Unit<'a> {
    pub offset: u64,
    /// From the latest `#TS` line, if the file has any.
    pub time_seconds: Option<u64>,
    /// Whole commands in RESP, none of them empty, without `#` lines.
    pub bytes: &'a [u8],
}

#[cfg(any(test, feature = "fuzzing"))]
impl<'a> Unit<'a> {
    pub fn commands(self) -> crate::resp::Batch<'a> {
        let commands = Parser::default().parse(self.bytes, Limits::NONE, usize::MAX);
        commands.expect("the reader has parsed them")
    }
}

/// The end of a file whose writer was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TornTail {
    /// Where the last whole unit ends.
    pub offset: u64,
    pub bytes: u64,
}

enum Piece {
    Command,
    Multi,
    Exec,
    End,
}

impl<R: Read> AofReader<R> {
    /// `input` needs no buffer of its own. `encodings` shape the values of the RDB part.
    pub fn new(input: R, encodings: &Encodings) -> Result<Self, ReadError> {
        let mut source = Source::new(input);
        let failed = |error| ReadError { offset: 0, key: None, cause: Cause::Io(error) };
        source.fill("VALKEY".len()).map_err(failed)?;
        let has_rdb = Version::is_announced_by(source.unread());
        let mut rdb = RdbReader::ended(source, encodings);
        if has_rdb {
            rdb.begin()?;
        }
        Ok(Self { rdb, has_rdb, unit: Vec::new(), time_seconds: None, torn_tail: None })
    }

    /// The RDB part, to be read to its end before any unit.
    pub fn rdb(&mut self) -> Option<&mut RdbReader<R>> {
        self.has_rdb.then_some(&mut self.rdb)
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> u64 {
        self.rdb.offset()
    }

    /// Known once [`Self::next_unit`] has returned `None`.
    pub fn torn_tail(&self) -> Option<TornTail> {
        self.torn_tail
    }

    /// The next unit, or `None` at the end. It passes over what is left of the RDB part.
    pub fn next_unit(&mut self) -> Result<Option<Unit<'_>>, ReadError> {
        while self.rdb.next_raw()?.is_some() {}
        self.unit.clear();
        let (mut offset, mut is_transaction) = (self.offset(), false);
        loop {
            let piece = self.next_piece();
            let source = &self.rdb.source;
            let failed = |cause| ReadError { offset: source.record_offset(), key: None, cause };
            if !is_transaction {
                offset = source.record_offset();
            }
            match (piece.map_err(failed)?, is_transaction) {
                (Piece::Multi, true) => {
                    return Err(failed(Malformed("a MULTI is inside a transaction").into()));
                }
                (Piece::Exec, false) => {
                    return Err(failed(Malformed("an EXEC has no MULTI").into()));
                }
                (Piece::Multi, false) => is_transaction = true,
                (Piece::Command, true) => {}
                (Piece::Command, false) | (Piece::Exec, true) => {
                    let time_seconds = self.time_seconds;
                    return Ok(Some(Unit { offset, time_seconds, bytes: &self.unit }));
                }
                (Piece::End, _) if ends_with_a_command(source.unread()) => {
                    return Err(failed(Malformed("a length reaches past the end of the file, and whole commands follow it").into()));
                }
                (Piece::End, _) => {
                    let bytes = source.offset() + source.unread().len() as u64 - offset;
                    let tail = (bytes > 0).then_some(TornTail { offset, bytes });
                    self.torn_tail = self.torn_tail.or(tail);
                    return Ok(None);
                }
            }
        }
    }

    /// Adds the next command to the unit.
    fn next_piece(&mut self) -> Result<Piece, Cause> {
        const DAMAGED: Malformed = Malformed("there is no valid command here");
        let (source, mut parser) = (&mut self.rdb.source, Parser::default());
        loop {
            source.start_record();
            let input = source.unread();
            match input.first() {
                None => {}
                Some(b'#') => match memchr::memchr(b'\n', input) {
                    Some(end) => {
                        self.time_seconds = timestamp(&input[..end]).or(self.time_seconds);
                        source.consume(end + 1);
                        continue;
                    }
                    None if input.len() > MAX_ANNOTATION_BYTES => return Err(DAMAGED.into()),
                    None => {}
                },
                Some(b'*') => {
                    let batch = parser.parse(input, Limits::NONE, 1).map_err(|_| DAMAGED)?;
                    let request = batch.iter().next().map(|it| (it.args.first(), it.bytes));
                    if let Some((name, bytes)) = request {
                        let piece = match name.ok_or(DAMAGED)? {
                            name if name.eq_ignore_ascii_case(b"MULTI") => Piece::Multi,
                            name if name.eq_ignore_ascii_case(b"EXEC") => Piece::Exec,
                            _ => Piece::Command,
                        };
                        self.unit.extend_from_slice(bytes);
                        source.consume(batch.byte_len());
                        return Ok(piece);
                    }
                }
                Some(_) => return Err(DAMAGED.into()),
            }
            if !source.fill(source.unread().len() + 1).map_err(Cause::Io)? {
                return Ok(Piece::End);
            }
        }
    }
}

/// An interrupted write is cut off at its end. If that is whole, the damage is further up.
fn ends_with_a_command(tail: &[u8]) -> bool {
    memchr::memmem::rfind_iter(tail, b"\r\n*").take(8).any(|at| {
        let last = &tail[at + 2..];
        Parser::default().parse(last, Limits::NONE, 1).is_ok_and(|batch| {
            batch.byte_len() == last.len() && batch.iter().all(|it| !it.args.is_empty())
        })
    })
}

fn timestamp(line: &[u8]) -> Option<u64> {
    parse_i64(line.strip_prefix(b"#TS:")?.trim_ascii_end())?.try_into().ok()
}
