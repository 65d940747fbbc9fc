//! `BITFIELD key [GET type offset | SET type offset n | INCRBY type offset n | OVERFLOW mode] ...`

use smallvec::SmallVec;

use super::bit_offset;
use super::field::{FieldType, Overflow};
use crate::engine::args::{self, Keyword};
use crate::engine::{Access, Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::value::string::{Str, StrView};

const BAD_TYPE: Error = Error::new(
    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
);

struct Operation {
    action: Action,
    field: FieldType,
    offset: u64,
    overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

pub fn bitfield(call: &mut Call, args: Args, access: Access) -> Outcome {
    let operations = parse(call, &args[2..])?;
    let writes = operations.iter().filter(|operation| operation.action != Action::Get);
    let written_bits = writes.map(|write| write.offset + u64::from(write.field.width)).max();
    call.reply.array(operations.len());
    let Some(written_bits) = written_bits else {
        let bitmap = call.db.get(args[1])?.unwrap_or_default();
        operations.iter().for_each(|operation| call.reply.integer(operation.read(bitmap)));
        return Ok(());
    };
    if access == Access::Read {
        return Err(Error::new("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    call.db.update(args[1], |bitmap: &mut Str| {
        // The string grows to hold every written field, even one whose write fails.
        let len = written_bits.div_ceil(8) as usize;
        let mut changed = len > bitmap.view().len();
        bitmap.grow(len);
        for operation in &operations {
            changed |= operation.apply(bitmap, call.reply);
        }
        Ok(Edit::changed_if(changed, ()))
    })
}

fn parse(call: &Call, mut args: Args) -> Result<SmallVec<[Operation; 4]>, Error> {
    let mut operations = SmallVec::new();
    let mut overflow = Overflow::Wrap;
    while let Some(keyword) = args.split_off_first() {
        let keyword = Keyword::new(keyword);
        let operand_count = match keyword.as_str() {
            "OVERFLOW" => 1,
            "GET" => 2,
            "SET" | "INCRBY" => 3,
            _ => return Err(Error::SYNTAX),
        };
        let operands = args.split_off(..operand_count).ok_or(Error::SYNTAX)?;
        if let [mode] = operands {
            overflow = parse_overflow(mode)?;
            continue;
        }
        let field = FieldType::parse(operands[0]).ok_or(BAD_TYPE)?;
        let offset = match operands[1] {
            [b'#', index @ ..] => bit_offset(call, index, field.width)?,
            offset => bit_offset(call, offset, 1)?,
        };
        let action = match keyword.as_str() {
            "GET" => Action::Get,
            "SET" => Action::Set(args::integer(operands[2])?),
            _ => Action::Add(args::integer(operands[2])?),
        };
        operations.push(Operation { action, field, offset, overflow });
    }
    Ok(operations)
}

fn parse_overflow(mode: &[u8]) -> Result<Overflow, Error> {
    match Keyword::new(mode).as_str() {
        "WRAP" => Ok(Overflow::Wrap),
        "SAT" => Ok(Overflow::Saturate),
        "FAIL" => Ok(Overflow::Fail),
        _ => Err(Error::new("ERR Invalid OVERFLOW type specified")),
    }
}

impl Operation {
    fn read(&self, bitmap: StrView) -> i64 {
        self.field.decode(bitmap.bits(self.offset, self.field.width))
    }

    /// Returns whether the bitmap changed. INCRBY replies with the new value, and SET with the old.
    fn apply(&self, bitmap: &mut Str, reply: &mut Reply) -> bool {
        let old = self.read(bitmap.view());
        let new = match self.action {
            Action::Get => Some(old),
            Action::Set(value) => self.field.assign(value, self.overflow),
            Action::Add(increment) => self.field.add(old, increment, self.overflow),
        };
        let Some(new) = new else {
            reply.null();
            return false;
        };
        reply.integer(if let Action::Add(_) = self.action { new } else { old });
        if new != old {
            bitmap.set_bits(self.offset, self.field.width, new as u64);
        }
        new != old
    }
}
