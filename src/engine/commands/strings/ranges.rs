//! Commands on a part of a string.

use std::ops::Range;

use super::{max_string_bytes, write};
use crate::engine::{Args, Call, Error, Outcome, args};
use crate::keyspace::{Edit, Expiry};
use crate::value::string::{PagedString, Str};

/// The positions from `first` to `last` among `len`. Negative ones count from the end. Unlike in a
/// list, a `last` that falls before the start means the first position.
pub fn clamp_range(first: i64, last: i64, len: u64) -> Range<u64> {
    let resolve =
        |index: i64| u64::try_from(index).unwrap_or_else(|_| len.saturating_add_signed(index));
    let end = len.min(resolve(last) + 1);
    resolve(first).min(end)..end
}

/// Whether a range counted from the end is empty, even though clamping may give it a position.
pub fn is_backwards(first: i64, last: i64) -> bool {
    last < first && first < 0
}

pub fn getrange(call: &mut Call, args: Args) -> Outcome {
    let (first, last) = (args::integer(args[2])?, args::integer(args[3])?);
    let value = call.db.get::<PagedString>(args[1])?.unwrap_or_default();
    let len = if is_backwards(first, last) { 0 } else { value.len() };
    let range = clamp_range(first, last, len as u64);
    let range = range.start as usize..range.end as usize;
    call.reply.bulk_from(range.len(), value.runs(range));
    Ok(())
}

pub fn setrange(call: &mut Call, args: Args) -> Outcome {
    let offset = args::integer_as(args[2], "ERR offset is out of range")?;
    let (bytes, max_bytes) = (args[3], max_string_bytes(call));
    let len = call.db.update(args[1], |string: &mut Str| {
        if bytes.is_empty() {
            return Ok(Edit::Unchanged(string.view().len()));
        }
        write_within(string, offset, bytes, max_bytes)
    })?;
    call.reply.integer(len);
    Ok(())
}

pub fn append(call: &mut Call, args: Args) -> Outcome {
    let (key, bytes, max_bytes) = (args[1], args[2], max_string_bytes(call));
    let len = call.db.update_existing(key, |string: &mut Str| {
        write_within(string, string.view().len(), bytes, max_bytes)
    })?;
    if len.is_none() {
        write::store(call.db, key, bytes, Expiry::Clear);
    }
    call.reply.integer(len.unwrap_or(bytes.len()));
    Ok(())
}

/// Returns the string's new length.
fn write_within(
    string: &mut Str,
    offset: usize,
    bytes: &[u8],
    max_bytes: usize,
) -> Result<Edit<usize>, Error> {
    if offset.saturating_add(bytes.len()) > max_bytes {
        return Err(Error::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    string.write(offset, bytes);
    Ok(Edit::Changed(string.view().len()))
}
