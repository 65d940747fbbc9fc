//! HyperLogLog: estimates the size of a set from 16,384 small registers kept in a string.
//!
//! - The same commands give the same bytes as in Redis, so the strings can be exchanged.
//! - A client can store any bytes under the header, so every read of them is checked.
//!
//! The header is `HYLL`, the form (0 dense, 1 sparse), three unused bytes, and the last count as
//! a little-endian `u64` whose top bit marks it stale.

mod dense;
mod estimate;
mod self_test;
mod sparse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub use self_test::self_test;

use super::string::{Str, StrView};

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;

const MAGIC: &[u8; 4] = b"HYLL";
const FORM_AT: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const COUNT_AT: Range<usize> = 8..16;
const STALE_BIT: u64 = 8 * (COUNT_AT.end as u64 - 1);
const HEADER_BYTES: usize = 16;

/// The sparse runs do not cover exactly the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The string of a HyperLogLog. It is copied on the first change, so a failure changes nothing.
#[derive(Clone)]
pub struct Sketch<'a>(Cow<'a, [u8]>);

/// The registers of a union of sketches, a byte each.
pub struct Registers(Box<[u8; REGISTERS]>);

impl Default for Registers {
    fn default() -> Self {
        Self(Box::new([0; REGISTERS]))
    }
}

impl Registers {
    pub fn include(&mut self, sketch: &Sketch<'_>) -> Result<(), Corrupt> {
        if sketch.is_dense() {
            dense::raise_all(sketch.body(), &mut self.0);
            return Ok(());
        }
        sparse::raise_all(sketch.body(), &mut self.0)
    }

    pub fn count(&self) -> u64 {
        estimate::cardinality(&estimate::tally(&self.0))
    }

    pub fn values(&self) -> &[u8] {
        &*self.0
    }
}

/// As `Sketch::add`, in place, for a string that holds a dense sketch.
pub fn add_to_dense(string: &mut Str, element: &[u8]) -> bool {
    let (index, rank) = estimate::place(element);
    let (at, mut four) = (HEADER_BYTES + index / 4 * 3, [0; 3]);
    string.view().read(at, &mut four);
    let rises = dense::get(&four, index % 4) < rank;
    if rises {
        dense::set(&mut four, index % 4, rank);
        string.write(at, &four);
        string.set_bits(STALE_BIT, 1, 1);
    }
    rises
}

/// As `Sketch::absorb`, in place, for a string that holds a dense sketch.
pub fn absorb_into_dense(string: &mut Str, union: &Registers) {
    const PIECES: usize = 8;
    let mut piece = [0; dense::BYTES / PIECES];
    for (index, registers) in union.0.chunks(REGISTERS / PIECES).enumerate() {
        dense::pack(registers, &mut piece);
        string.write(HEADER_BYTES + index * piece.len(), &piece);
    }
    string.set_bits(STALE_BIT, 1, 1);
}

/// Keeps the result of `Sketch::count` in the header of the sketch's string.
pub fn cache_count(string: &mut Str, count: u64) {
    string.write(COUNT_AT.start, &count.to_le_bytes());
}

impl Default for Sketch<'_> {
    fn default() -> Self {
        let mut bytes = [MAGIC.as_slice(), &[SPARSE], &[0; 11]].concat();
        bytes.extend(sparse::empty());
        let mut sketch = Self(bytes.into());
        sketch.mark_count_stale();
        sketch
    }
}

impl<'a> Sketch<'a> {
    /// `None` if the string is not a HyperLogLog.
    pub fn open(string: StrView<'a>) -> Option<Self> {
        let mut header = [0; HEADER_BYTES];
        string.read(0, &mut header);
        let body_bytes = string.len().checked_sub(HEADER_BYTES)?;
        let fits = matches!((header[FORM_AT], body_bytes), (SPARSE, _) | (DENSE, dense::BYTES));
        (fits && header.starts_with(MAGIC)).then(|| Self(string.to_bytes()))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.into_owned()
    }

    pub fn is_dense(&self) -> bool {
        self.0[FORM_AT] == DENSE
    }

    fn body(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    pub fn registers(&self) -> Result<Registers, Corrupt> {
        let mut registers = Registers::default();
        registers.include(self)?;
        Ok(registers)
    }

    /// The sparse runs as text, or `None` for a dense sketch.
    pub fn describe_runs(&self) -> Option<String> {
        (!self.is_dense()).then(|| sparse::describe(self.body()))
    }

    /// Returns whether a register changed.
    pub fn add(&mut self, element: &[u8], sparse_max_bytes: usize) -> Result<bool, Corrupt> {
        let (index, rank) = estimate::place(element);
        self.raise(index, rank, sparse_max_bytes)
    }

    /// Takes on the registers of a union that includes this sketch.
    pub fn absorb(&mut self, union: &Registers, sparse_max_bytes: usize) -> Result<(), Corrupt> {
        let eights = union.0.as_chunks::<8>().0.iter().enumerate().filter(|(_, it)| **it != [0; 8]);
        for (index, rank) in eights.flat_map(|(at, &ranks)| (at * 8..).zip(ranks)) {
            if self.is_dense() {
                dense::pack(union.values(), &mut self.0.to_mut()[HEADER_BYTES..]);
                break;
            }
            if rank > 0 {
                self.raise(index, rank, sparse_max_bytes)?;
            }
        }
        self.mark_count_stale();
        Ok(())
    }

    fn raise(&mut self, index: usize, rank: u8, sparse_max_bytes: usize) -> Result<bool, Corrupt> {
        if !self.is_dense() && rank <= sparse::MAX_RANK {
            let Some(edit) = sparse::plan_raise(self.body(), index, rank)? else {
                return Ok(false);
            };
            if edit.growth() == 0 || self.0.len() + edit.growth() <= sparse_max_bytes {
                edit.apply(self.0.to_mut(), HEADER_BYTES);
                self.mark_count_stale();
                return Ok(true);
            }
        }
        self.make_dense()?;
        if dense::get(self.body(), index) >= rank {
            return Ok(false);
        }
        dense::set(&mut self.0.to_mut()[HEADER_BYTES..], index, rank);
        self.mark_count_stale();
        Ok(true)
    }

    /// Returns whether the sketch was sparse.
    pub fn make_dense(&mut self) -> Result<bool, Corrupt> {
        if self.is_dense() {
            return Ok(false);
        }
        let mut bytes = self.0[..HEADER_BYTES].to_vec();
        bytes[FORM_AT] = DENSE;
        bytes.resize(HEADER_BYTES + dense::BYTES, 0);
        dense::pack(self.registers()?.values(), &mut bytes[HEADER_BYTES..]);
        self.0 = bytes.into();
        Ok(true)
    }

    /// The count in the header, unless a register has changed since.
    pub fn cached_count(&self) -> Option<u64> {
        let count = u64::from_le_bytes(self.0[COUNT_AT].try_into().ok()?);
        (count >> 63 == 0).then_some(count)
    }

    pub fn count(&self) -> Result<u64, Corrupt> {
        Ok(match self.is_dense() {
            true => self.registers()?.count(),
            false => estimate::cardinality(&sparse::tally(self.body())?),
        })
    }

    fn mark_count_stale(&mut self) {
        self.0.to_mut()[COUNT_AT.end - 1] |= 0x80;
    }
}
