//! Commands on HyperLogLogs.
//!
//! When a sketch turns dense depends on `hll-sparse-max-bytes`. Replay always uses the default, so
//! under any other limit a change to a sparse sketch is logged as the resulting string.

use crate::config::Encodings;
use crate::engine::args::Keyword;
use crate::engine::{Args, Call, Command, Error, Keys, Outcome};
use crate::keyspace::{Edit, Keyspace};
use crate::value::hyperloglog::{
    Corrupt, Registers, Sketch, absorb_into_dense, add_to_dense, cache_count, self_test,
};
use crate::value::string::Str;

pub const COMMANDS: &[Command] = &[
    Command::write("pfadd", -2, pfadd),
    Command::read("pfcount", -2, pfcount).keys(Keys::ALL),
    Command::write("pfmerge", -2, pfmerge).keys(Keys::ALL),
    Command::write("pfdebug", 3, pfdebug).keys(Keys::SECOND),
    Command::read("pfselftest", 1, pfselftest).keys(Keys::None),
];

impl From<Corrupt> for Error {
    fn from(_: Corrupt) -> Self {
        Self::new("INVALIDOBJ Corrupted HLL object detected")
    }
}

fn open<'a>(db: &'a Keyspace, key: &[u8]) -> Result<Option<Sketch<'a>>, Error> {
    const NO_SKETCH: Error = Error::new("WRONGTYPE Key is not a valid HyperLogLog string value.");
    db.get(key)?.map(|string| Sketch::open(string).ok_or(NO_SKETCH)).transpose()
}

/// Keeps the key's deadline.
fn change_string(db: &mut Keyspace, key: &[u8], change: impl FnOnce(&mut Str)) -> Outcome {
    db.update(key, |string| {
        change(string);
        Ok(Edit::Changed(()))
    })
}

/// Lends `change` the key's sketch, or a new one, and the size limit of the sparse form.
/// Returns whether the key changed, as `change` says of the sketch.
fn edit(
    call: &mut Call,
    key: &[u8],
    change: impl FnOnce(&mut Sketch, usize) -> Result<bool, Corrupt>,
) -> Result<bool, Error> {
    let replay_limit = Encodings::default().hll_sparse_max_bytes;
    let limit =
        if call.is_replay() { replay_limit } else { call.config.encodings.hll_sparse_max_bytes };
    let existing = open(call.db, key)?;
    let is_new = existing.is_none();
    let mut sketch = existing.unwrap_or_default();
    let replays_alike = limit == replay_limit || sketch.is_dense();
    let changed = change(&mut sketch, limit)? || is_new;
    if changed {
        let bytes = sketch.into_bytes();
        change_string(call.db, key, |string| {
            if bytes.len() < string.view().len() {
                *string = Str::default();
            }
            string.write(0, &bytes);
        })?;
        if !replays_alike {
            call.effects.log(&[b"SET", key, &bytes, b"KEEPTTL"]);
        }
    }
    Ok(changed)
}

fn pfadd(call: &mut Call, args: Args) -> Outcome {
    let (key, mut elements) = (args[1], args[2..].iter());
    let changed = if open(call.db, key)?.is_some_and(|sketch| sketch.is_dense()) {
        call.db.update(key, |string: &mut Str| {
            let changed = elements.filter(|element| add_to_dense(string, element)).count() > 0;
            Ok::<_, Error>(Edit::changed_if(changed, changed))
        })?
    } else {
        edit(call, key, |sketch, limit| {
            elements.try_fold(false, |changed, element| Ok(sketch.add(element, limit)? | changed))
        })?
    };
    call.reply.integer(changed);
    Ok(())
}

/// The registers of all the sketches, and whether any of them is dense.
fn union(db: &Keyspace, keys: Args) -> Result<(Registers, bool), Error> {
    let (mut registers, mut any_dense) = (Registers::default(), false);
    for key in keys {
        if let Some(sketch) = open(db, key)? {
            registers.include(&sketch)?;
            any_dense |= sketch.is_dense();
        }
    }
    Ok((registers, any_dense))
}

fn pfcount(call: &mut Call, args: Args) -> Outcome {
    let count = match &args[1..] {
        [key] => count_and_cache(call, key)?,
        keys => union(call.db, keys)?.0.count(),
    };
    call.reply.integer(count);
    Ok(())
}

/// The cached count is part of the string, so refreshing it is a write and is logged.
fn count_and_cache(call: &mut Call, key: &[u8]) -> Result<u64, Error> {
    let Some(sketch) = open(call.db, key)? else { return Ok(0) };
    if let Some(count) = sketch.cached_count() {
        return Ok(count);
    }
    let count = sketch.count()?;
    if call.may_write {
        change_string(call.db, key, |string| cache_count(string, count))?;
    }
    Ok(count)
}

/// `PFMERGE destination [source ...]`. The destination is a source too.
fn pfmerge(call: &mut Call, args: Args) -> Outcome {
    let (registers, any_dense) = union(call.db, &args[1..])?;
    if open(call.db, args[1])?.is_some_and(|sketch| sketch.is_dense()) {
        change_string(call.db, args[1], |string| absorb_into_dense(string, &registers))?;
    } else {
        edit(call, args[1], |sketch, limit| {
            if any_dense {
                sketch.make_dense()?;
            }
            sketch.absorb(&registers, limit).map(|()| true)
        })?;
    }
    call.reply.ok();
    Ok(())
}

/// `PFDEBUG (GETREG | DECODE | ENCODING | TODENSE) key`, or `PFDEBUG SIMD (ON | OFF)`.
fn pfdebug(call: &mut Call, args: Args) -> Outcome {
    let (subcommand, key) = (Keyword::new(args[1]), args[2]);
    if subcommand.as_str() == "SIMD" {
        // Redis switches between two implementations with equal results. There is only one here.
        call.reply.status(match Keyword::new(args[2]).as_str() {
            "ON" => "enabled",
            "OFF" => "disabled",
            _ => return Err(Error::new("ERR Argument must be ON or OFF")),
        });
        return Ok(());
    }
    let sketch = open(call.db, key)?.ok_or(Error::new("ERR The specified key does not exist"))?;
    match subcommand.as_str() {
        "ENCODING" => call.reply.status(if sketch.is_dense() { "dense" } else { "sparse" }),
        "DECODE" => {
            let runs =
                sketch.describe_runs().ok_or(Error::new("ERR HLL encoding is not sparse"))?;
            call.reply.bulk(runs);
        }
        "TODENSE" => {
            let was_sparse = edit(call, key, |sketch, _| sketch.make_dense())?;
            call.reply.integer(was_sparse);
        }
        "GETREG" => {
            let registers = sketch.registers()?;
            edit(call, key, |sketch, _| sketch.make_dense())?;
            call.reply.array(registers.values().len());
            registers.values().iter().for_each(|&rank| call.reply.integer(rank));
        }
        _ => return Err(Error::joined(&[b"ERR Unknown PFDEBUG subcommand '", args[1], b"'"])),
    }
    Ok(())
}

fn pfselftest(call: &mut Call, _: Args) -> Outcome {
    self_test().map_err(|fault| Error::formatted(format_args!("ERR TESTFAILED {fault}")))?;
    call.reply.ok();
    Ok(())
}
