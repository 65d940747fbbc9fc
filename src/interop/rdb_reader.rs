//! Reads an RDB file record by record, in memory that depends only on its largest record.
//!
//! The checksum comes last, so nothing that was read can be trusted before the reader has ended.

use std::io::Read;
use std::ops::Range;
use std::{fmt, mem};

use super::frame::{repeat, skip_fields, skip_key_metadata, skip_module, skip_value};
use super::wire::{self, Form, Input, NEWEST_REDIS_VERSION, VALKEY_VERSION, opcode};
use super::{Cause, Decoder, Event, RawValue, ReadError, Record, Source, Uncarried};
use crate::config::{Encodings, Family};
use crate::resp::number::parse_i64;
use crate::value::{Malformed, ValueRef};

const HEADER_BYTES: usize = 9;
const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

/// What a file's first bytes say. It prints as they do, such as `REDIS0011`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub family: Family,
    pub number: u16,
}

impl Version {
    /// The version with this number, if it is one that can be read.
    pub(super) fn known(number: u16) -> Option<Self> {
        match number {
            ..=NEWEST_REDIS_VERSION => Some(Self { family: Family::Redis, number }),
            VALKEY_VERSION => Some(Self { family: Family::Valkey, number }),
            _ => None,
        }
    }

    /// Whether input that begins with these bytes, six or more, is meant as an RDB file.
    pub fn is_announced_by(start: &[u8]) -> bool {
        start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
    }

    fn read(source: &mut Source<impl Read>) -> Result<Self, Cause> {
        let header: [u8; HEADER_BYTES] = source.array()?;
        if !Self::is_announced_by(&header) {
            return Err(Cause::NotRdb);
        }
        let text = header.escape_ascii().to_string();
        let number = text.trim_start_matches(char::is_alphabetic).parse().ok();
        let version = number.and_then(Self::known);
        version.filter(|it| it.number > 0 && it.to_string() == text).ok_or(Cause::Version(text))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.family {
            Family::Redis => write!(f, "REDIS{:04}", self.number),
            Family::Valkey => write!(f, "VALKEY{:03}", self.number),
        }
    }
}

/// After an error other than [`Cause::Value`] it yields nothing more.
pub struct RdbReader<R> {
    pub(super) source: Source<R>,
    version: Version,
    has_ended: bool,
    is_verified: bool,
    stream_db: u32,
    db: usize,
    deadline_ms: Option<u64>,
    /// Where in the current record its key is, once that is known. Its value follows.
    key: Range<usize>,
    key_scratch: Vec<u8>,
    decoder: Decoder,
}

/// A record whose bytes the source holds.
enum Frame {
    Key(Form),
    Uncarried(Box<Uncarried>),
    Function,
    ModuleAux(Box<str>),
    End,
}

impl<R: Read> RdbReader<R> {
    /// Reads the header. `input` needs no buffer of its own. `encodings` shape the values.
    pub fn new(input: R, encodings: &Encodings) -> Result<Self, ReadError> {
        let mut reader = Self::ended(Source::new(input), encodings);
        reader.begin()?;
        Ok(reader)
    }

    pub(super) fn ended(source: Source<R>, encodings: &Encodings) -> Self {
        Self {
            source,
            version: Version { family: Family::Redis, number: 0 },
            has_ended: true,
            is_verified: false,
            stream_db: 0,
            db: 0,
            deadline_ms: None,
            key: 0..0,
            key_scratch: Vec::new(),
            decoder: Decoder::new(encodings),
        }
    }

    pub(super) fn begin(&mut self) -> Result<(), ReadError> {
        self.version = Version::read(&mut self.source).map_err(|cause| self.fail(cause))?;
        self.has_ended = false;
        Ok(())
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// How many bytes have been consumed. At the end, the size of the RDB.
    pub fn offset(&self) -> u64 {
        self.source.offset()
    }

    /// Whether the end was reached and had a checksum. Old files have none, and it can be turned off.
    pub fn is_verified(&self) -> bool {
        self.is_verified
    }

    /// At the end: the database that a primary's stream has selected, or 0 if the file does not say.
    pub fn stream_db(&self) -> u32 {
        self.stream_db
    }

    /// The input from the first byte that was not consumed: at the end, whatever follows the RDB.
    pub fn into_rest(self) -> Source<R> {
        self.source
    }

    /// The next record with its value decoded and checked, or `None` at the end. As in Redis, a
    /// key that holds an empty collection is passed over.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<Event<'_, ValueRef<'_>>>, ReadError> {
        loop {
            let frame = self.next_frame()?;
            if let Frame::Key(form) = frame
                && form != Form::String
            {
                let bytes = &self.source.record()[self.key.end..];
                match self.decoder.build(RawValue { form, bytes }) {
                    Ok(()) if self.decoder.built().is_vacant() => continue,
                    Ok(()) => {}
                    Err(malformed) => return Err(self.error(Cause::Value(malformed))),
                }
            }
            return self.event(frame, |decoder, raw| match raw.form {
                Form::String => decoder.value(raw),
                _ => Ok(decoder.built()),
            });
        }
    }

    /// The next record with its value left as it is stored, or `None` at the end.
    #[inline]
    pub fn next_raw(&mut self) -> Result<Option<Event<'_, RawValue<'_>>>, ReadError> {
        let frame = self.next_frame()?;
        self.event(frame, |_, raw| Ok(raw))
    }

    #[inline(always)]
    fn event<'a, V>(
        &'a mut self,
        frame: Frame,
        decode: impl FnOnce(&'a mut Decoder, RawValue<'a>) -> Result<V, Malformed>,
    ) -> Result<Option<Event<'a, V>>, ReadError> {
        let (bytes, offset) = (self.source.record(), self.source.record_offset());
        let damaged = |malformed| ReadError { offset, key: None, cause: Cause::Value(malformed) };
        let mut rest = &bytes[self.key.start..];
        let key = match frame {
            Frame::End => return Ok(None),
            Frame::ModuleAux(module) => {
                return Ok(Some(Event::ModuleAux { module: module.into() }));
            }
            _ => wire::text_in(&mut rest, &mut self.key_scratch).map_err(damaged)?,
        };
        let record = Record { db: self.db, key, deadline_ms: self.deadline_ms, offset, value: () };
        Ok(Some(match frame {
            Frame::Key(form) => match decode(&mut self.decoder, RawValue { form, bytes: rest }) {
                Ok(value) => Event::Key(record.with_value(value)),
                Err(malformed) => return Err(record.damaged(malformed)),
            },
            Frame::Uncarried(reason) => Event::Uncarried(record.with_value(*reason)),
            _ => Event::Function(key),
        }))
    }

    #[inline(always)]
    fn next_frame(&mut self) -> Result<Frame, ReadError> {
        if self.has_ended {
            return Ok(Frame::End);
        }
        self.source.start_record();
        (self.deadline_ms, self.key) = (None, 0..0);
        self.read_frame().map_err(|cause| self.fail(cause))
    }

    #[inline(always)]
    fn read_frame(&mut self) -> Result<Frame, Cause> {
        let mut needs_module = false;
        loop {
            let byte = self.source.byte()?;
            if let Some(form) = Form::of(byte, self.version.family) {
                self.skip_key()?;
                let uncarried = match form {
                    Form::String => self.source.skip_string().map(|()| None)?,
                    _ => skip_value(&mut self.source, form)?,
                };
                return Ok(match uncarried.or(needs_module.then_some(Uncarried::Metadata)) {
                    None => Frame::Key(form),
                    Some(reason) => Frame::Uncarried(Box::new(reason)),
                });
            }
            match byte {
                opcode::DEADLINE_MS => self.deadline_ms = key_deadline(self.source.signed()?),
                opcode::DEADLINE_SECONDS => {
                    let seconds = i32::from_le_bytes(self.source.array()?);
                    self.deadline_ms = key_deadline(i64::from(seconds) * 1000);
                }
                opcode::IDLE => _ = self.source.length()?,
                opcode::FREQUENCY => _ = self.source.byte()?,
                opcode::DISPUTED if self.version.family == Family::Redis => {
                    needs_module |= !skip_key_metadata(&mut self.source)?;
                }
                _ => match self.read_other(byte)? {
                    Some(frame) => return Ok(frame),
                    None => self.source.start_record(),
                },
            }
        }
    }

    #[inline(always)]
    fn skip_key(&mut self) -> Result<(), Malformed> {
        let start = self.source.record().len();
        self.source.skip_string()?;
        self.key = start..self.source.record().len();
        Ok(())
    }

    /// Reads a record that is no part of a key. Some have nothing to report.
    #[cold]
    fn read_other(&mut self, byte: u8) -> Result<Option<Frame>, Cause> {
        let source = &mut self.source;
        match byte {
            opcode::SELECT_DB => {
                let db = i32::try_from(source.length()?);
                self.db = db.map_err(|_| Malformed("a database's number is too large"))? as usize;
            }
            opcode::SLOT_INFO => skip_fields(source, 3, 0)?,
            opcode::DISPUTED => {
                source.skip_string()?;
                repeat(source, |source| skip_fields(source, 2, 0))?;
            }
            opcode::RESIZE_DB => skip_fields(source, 2, 0)?,
            opcode::AUX => self.read_aux()?,
            opcode::FUNCTION => {
                let start = source.record().len();
                source.skip_string()?;
                self.key = start..start;
                return Ok(Some(Frame::Function));
            }
            opcode::MODULE_AUX => return Ok(Some(Frame::ModuleAux(skip_module(source)?.into()))),
            opcode::END => return self.read_checksum().map(|()| Some(Frame::End)),
            _ => return Err(Cause::UnknownType(byte)),
        }
        Ok(None)
    }

    /// A fact about the file or its writer, such as `redis-ver`.
    fn read_aux(&mut self) -> Result<(), Cause> {
        let start = self.source.record().len();
        skip_fields(&mut self.source, 0, 2)?;
        let mut stored = &self.source.record()[start..];
        let mut text = || wire::text(&mut stored).map_err(Cause::Value);
        let (name, value) = (text()?, text()?);
        if *name == *b"repl-stream-db" {
            self.stream_db = parse_i64(&value).and_then(|db| db.try_into().ok()).unwrap_or(0);
        }
        Ok(())
    }

    fn read_checksum(&mut self) -> Result<(), Cause> {
        self.has_ended = true;
        if self.version.number >= FIRST_VERSION_WITH_CHECKSUM {
            let computed = self.source.checksum();
            let stored = u64::from_le_bytes(self.source.array()?);
            if stored != 0 && stored != computed {
                return Err(Cause::Checksum { stored, computed });
            }
            self.is_verified = stored == computed;
        }
        Ok(())
    }

    #[cold]
    fn fail(&mut self, cause: Cause) -> ReadError {
        self.has_ended = !matches!(cause, Cause::Value(_));
        let cause = self.source.explain(cause);
        self.error(cause)
    }

    #[cold]
    fn error(&mut self, cause: Cause) -> ReadError {
        let key = wire::text(&mut &self.source.record()[mem::take(&mut self.key)]);
        let key = key.ok().map(|key| key.to_vec());
        ReadError { offset: self.source.record_offset(), key, cause }
    }
}

/// Redis takes -1 for no deadline, and any other time before 1970 for a past one.
fn key_deadline(time_ms: i64) -> Option<u64> {
    (time_ms != -1).then_some(time_ms.max(1) as u64)
}
