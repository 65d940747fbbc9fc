//! Commands on single bits, ranges of bits, and whole bitmaps.

use std::ops::Range;

use super::bit_offset;
use crate::engine::args::{self, Keyword};
use crate::engine::commands::strings::{clamp_range, is_backwards};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Edit, Expiry};
use crate::value::string::{BitOperator, PagedString, Str, StrView};

pub fn getbit(call: &mut Call, args: Args) -> Outcome {
    let offset = bit_offset(call, args[2], 1)?;
    call.reply.integer(call.db.get::<PagedString>(args[1])?.unwrap_or_default().bits(offset, 1));
    Ok(())
}

pub fn setbit(call: &mut Call, args: Args) -> Outcome {
    let offset = bit_offset(call, args[2], 1)?;
    let bit = match args[3] {
        b"0" => 0,
        b"1" => 1,
        _ => return Err(Error::new("ERR bit is not an integer or out of range")),
    };
    let previous = call.db.update(args[1], |bitmap: &mut Str| {
        let previous = bitmap.view().bits(offset, 1);
        let changes = previous != bit || offset / 8 >= bitmap.view().len() as u64;
        if changes {
            bitmap.set_bits(offset, 1, bit);
        }
        Ok::<_, Error>(Edit::changed_if(changes, previous))
    })?;
    call.reply.integer(previous);
    Ok(())
}

/// A range as a request gives it, ends included.
struct Span {
    first: i64,
    last: i64,
    unit_bits: u64,
}

impl Span {
    const WHOLE: Self = Self { first: 0, last: -1, unit_bits: 8 };

    fn bits_of(&self, bitmap: StrView) -> Range<u64> {
        let units = clamp_range(self.first, self.last, bitmap.len() as u64 * 8 / self.unit_bits);
        units.start * self.unit_bits..units.end * self.unit_bits
    }
}

fn unit_bits(arg: Option<&&[u8]>) -> Result<u64, Error> {
    match arg.map(|arg| Keyword::new(arg)).as_ref().map(Keyword::as_str) {
        None | Some("BYTE") => Ok(8),
        Some("BIT") => Ok(1),
        _ => Err(Error::SYNTAX),
    }
}

/// `BITCOUNT key [first last [BYTE | BIT]]`
pub fn bitcount(call: &mut Call, args: Args) -> Outcome {
    let span = match args.len() {
        2 => Span::WHOLE,
        4 | 5 => Span {
            first: args::integer(args[2])?,
            last: args::integer(args[3])?,
            unit_bits: unit_bits(args.get(4))?,
        },
        _ => return Err(Error::SYNTAX),
    };
    let bitmap = call.db.get(args[1])?.unwrap_or_default();
    let bits = if is_backwards(span.first, span.last) { 0..0 } else { span.bits_of(bitmap) };
    call.reply.integer(bitmap.count_ones(bits));
    Ok(())
}

/// `BITPOS key bit [first [last [BYTE | BIT]]]`. Without `last`, zeros follow the string's end.
pub fn bitpos(call: &mut Call, args: Args) -> Outcome {
    let wanted = match args::integer(args[2])? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    if args.len() > 6 {
        return Err(Error::SYNTAX);
    }
    let index = |at: usize, default| args.get(at).map_or(Ok(default), |arg| args::integer(arg));
    let span =
        Span { first: index(3, 0)?, unit_bits: unit_bits(args.get(5))?, last: index(4, -1)? };
    let found = match call.db.get(args[1])? {
        None => (!wanted).then_some(0),
        Some(bitmap) => {
            let bits = span.bits_of(bitmap);
            let reaches_padding = !wanted && args.len() < 5 && !bits.is_empty();
            bitmap.find_bit(wanted, bits.clone()).or(reaches_padding.then_some(bits.end))
        }
    };
    call.reply.integer(found.map_or(-1, |offset| offset as i64));
    Ok(())
}

/// `BITOP operator destination source ...`. An empty result deletes the destination.
pub fn bitop(call: &mut Call, args: Args) -> Outcome {
    let (operator, destination) = (parse_operator(args[1], args.len() - 3)?, args[2]);
    let sources = args[3..].iter().map(|key| call.db.get(key).map(Option::unwrap_or_default));
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    let result = Str::combined(operator, sources[0], &sources[1..]);
    call.reply.integer(result.view().len());
    if result.view().is_empty() {
        call.db.remove(destination);
        return Ok(());
    }
    // Filled by an edit, so that its encoding reads `raw` as in Redis.
    call.db.set(destination, Str::default(), Expiry::Clear);
    call.db.name_write(&[]);
    call.db.update(destination, |bitmap| {
        *bitmap = result;
        Ok(Edit::Changed(()))
    })
}

fn parse_operator(arg: &[u8], source_count: usize) -> Result<BitOperator, Error> {
    let keyword = Keyword::new(arg);
    Ok(match (keyword.as_str(), source_count) {
        ("NOT", 2..) => {
            return Err(Error::new("ERR BITOP NOT must be called with a single source key."));
        }
        (name @ ("DIFF" | "DIFF1" | "ANDOR"), 1) => {
            let text = format!("ERR BITOP {name} must be called with at least two source keys.");
            return Err(Error::formatted(text));
        }
        ("AND", _) => BitOperator::And,
        ("OR", _) => BitOperator::Or,
        ("XOR", _) => BitOperator::Xor,
        ("NOT", _) => BitOperator::Not,
        ("DIFF", _) => BitOperator::Diff,
        ("DIFF1", _) => BitOperator::Diff1,
        ("ANDOR", _) => BitOperator::AndOr,
        ("ONE", _) => BitOperator::One,
        _ => return Err(Error::SYNTAX),
    })
}
