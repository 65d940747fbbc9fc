//! Deleting, renaming and copying keys and databases.

use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::{Item, Keyspace};
use crate::resp::number::parse_i64;

const SAME_OBJECT: Error = Error::new("ERR source and destination objects are the same");

/// `DEL key...`. Large values are always freed in the background, so UNLINK is the same.
pub fn del(call: &mut Call, args: Args) -> Outcome {
    super::count_keys(call, args, Keyspace::remove)
}

/// Deletes the key and logs that in place of the request, if it exists. Tells whether it did.
pub fn delete_as_effect(call: &mut Call, key: &[u8]) -> bool {
    let existed = call.db.remove(key);
    if existed {
        call.effects.log(&[b"DEL", key]);
    }
    existed
}

pub fn rename(call: &mut Call, args: Args) -> Outcome {
    rename_key(call.db, args[1], args[2], true)?;
    call.reply.ok();
    Ok(())
}

pub fn renamenx(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(rename_key(call.db, args[1], args[2], false)?);
    Ok(())
}

fn rename_key(db: &mut Keyspace, from: &[u8], to: &[u8], replace: bool) -> Result<bool, Error> {
    db.lookup(from).ok_or(Error::NO_SUCH_KEY)?;
    let here = db.selected();
    Ok(from != to && transfer(db, |db| db.take(from), here, to, replace))
}

/// `COPY source destination [DB db] [REPLACE]`
pub fn copy(call: &mut Call, args: Args) -> Outcome {
    let (mut to_db, mut replace) = (call.db.selected(), false);
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match keyword.as_str() {
            "REPLACE" => replace = true,
            "DB" => to_db = args::database(options.value()?, call.db.databases())?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if to_db == call.db.selected() && args[1] == args[2] {
        return Err(SAME_OBJECT);
    }
    call.reply.integer(transfer(call.db, |db| db.copy(args[1]), to_db, args[2], replace));
    Ok(())
}

/// `MOVE key db`
pub fn move_key(call: &mut Call, args: Args) -> Outcome {
    let to_db = args::database(args[2], call.db.databases())?;
    if to_db == call.db.selected() {
        return Err(SAME_OBJECT);
    }
    call.reply.integer(transfer(call.db, |db| db.take(args[1]), to_db, args[1], false));
    Ok(())
}

/// Stores what `source` finds in the selected database, and returns whether it did.
fn transfer(
    db: &mut Keyspace,
    source: impl FnOnce(&mut Keyspace) -> Option<Item>,
    to_db: usize,
    to: &[u8],
    replace: bool,
) -> bool {
    let from_db = db.selected();
    db.select(to_db);
    if !replace && db.lookup(to).is_some() {
        return false;
    }
    db.select(from_db);
    let Some(item) = source(db) else { return false };
    db.select(to_db);
    db.put(to, item);
    true
}

pub fn swapdb(call: &mut Call, args: Args) -> Outcome {
    for (arg, error) in
        [(args[1], "ERR invalid first DB index"), (args[2], "ERR invalid second DB index")]
    {
        parse_i64(arg).and_then(|db| i32::try_from(db).ok()).ok_or(Error::new(error))?;
    }
    let databases = call.db.databases();
    call.db.swap(args::database(args[1], databases)?, args::database(args[2], databases)?);
    call.reply.ok();
    Ok(())
}

pub fn flushdb(call: &mut Call, args: Args) -> Outcome {
    let db = call.db.selected();
    flush(call, args, db..db + 1)
}

pub fn flushall(call: &mut Call, args: Args) -> Outcome {
    let databases = call.db.databases();
    flush(call, args, 0..databases)
}

fn flush(call: &mut Call, args: Args, databases: std::ops::Range<usize>) -> Outcome {
    if !args::is_flush_mode(&args[1..]) {
        return Err(Error::SYNTAX);
    }
    databases.for_each(|db| call.db.flush(db));
    call.reply.ok();
    Ok(())
}
