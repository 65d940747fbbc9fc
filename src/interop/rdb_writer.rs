//! Writes an RDB file as a stream: no value is ever held whole.

use std::io::{self, BufWriter, Write};

use crc_fast::{CrcAlgorithm, Digest};

use super::encode::{Encoder, Output};
use super::wire::opcode;
use super::{Dialect, Needs, Version, WriteError};
use crate::value::ValueRef;

const BUFFER_BYTES: usize = 256 << 10;

/// The file is whole only after [`Self::finish`].
pub struct RdbWriter<W: Write> {
    out: BufWriter<Summed<W>>,
    dialect: Dialect,
    db: Option<usize>,
}

struct Summed<W> {
    out: W,
    digest: Digest,
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.digest.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<W: Write> RdbWriter<W> {
    /// `out` needs no buffer of its own.
    pub fn new(out: W, dialect: Dialect) -> io::Result<Self> {
        let digest = Digest::new(CrcAlgorithm::Crc64Redis);
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, Summed { out, digest });
        let version = Version::known(dialect.rdb_version()).expect("what is written can be read");
        write!(out, "{version}")?;
        Ok(Self { out, dialect, db: None })
    }

    /// Servers ignore the names that they do not know.
    pub fn aux(&mut self, name: &[u8], value: &[u8]) -> io::Result<()> {
        self.out.write_all(&[opcode::AUX])?;
        self.out.string(name)?;
        self.out.string(value)
    }

    pub fn function(&mut self, code: &[u8]) -> Result<(), WriteError> {
        self.dialect.check(Needs::FUNCTIONS)?;
        self.out.write_all(&[opcode::FUNCTION])?;
        Ok(self.out.string(code)?)
    }

    /// Optional, before a database's keys: it lets the loader size its tables once.
    pub fn size_hint(&mut self, db: usize, keys: u64, with_deadlines: u64) -> io::Result<()> {
        self.select(db)?;
        self.out.write_all(&[opcode::RESIZE_DB])?;
        self.out.length(keys)?;
        self.out.length(with_deadlines)
    }

    /// Databases may come in any order, and more than once. A key must come only once.
    #[inline]
    pub fn key(
        &mut self,
        db: usize,
        key: &[u8],
        deadline_ms: Option<u64>,
        value: ValueRef<'_>,
    ) -> Result<(), WriteError> {
        let encoder = Encoder::new(value, Needs::of(value), self.dialect)?;
        self.select(db)?;
        if deadline_ms.is_some() {
            self.out.write_all(&[opcode::DEADLINE_MS])?;
            self.out.time(deadline_ms)?;
        }
        self.out.write_all(&[encoder.type_byte])?;
        self.out.string(key)?;
        Ok(encoder.write(&mut self.out)?)
    }

    #[inline]
    fn select(&mut self, db: usize) -> io::Result<()> {
        if self.db.replace(db) != Some(db) {
            self.out.write_all(&[opcode::SELECT_DB])?;
            self.out.count(db)?;
        }
        Ok(())
    }

    /// Writes the end and the checksum, and gives the output back without flushing it.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(&[opcode::END])?;
        let Summed { mut out, digest } = self.out.into_inner().map_err(|it| it.into_error())?;
        out.write_all(&digest.finalize().to_le_bytes())?;
        Ok(out)
    }
}
