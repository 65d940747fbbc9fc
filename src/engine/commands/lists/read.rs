//! Reading a list.

use super::{existing_index, parse_directed};
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::value::list::{End, PagedList};

const ZERO_RANK: Error = Error::new(
    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use \
     negative to start from the end of the list",
);

pub fn llen(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(call.db.get::<PagedList>(args[1])?.unwrap_or_default().len());
    Ok(())
}

pub fn lindex(call: &mut Call, args: Args) -> Outcome {
    let element = match call.db.get::<PagedList>(args[1])? {
        Some(list) => {
            existing_index(args::integer(args[2])?, list.len()).and_then(|at| list.get(at))
        }
        None => None,
    };
    call.reply.bulk_or_null(element);
    Ok(())
}

pub fn lrange(call: &mut Call, args: Args) -> Outcome {
    let (start, stop) = (args::integer(args[2])?, args::integer(args[3])?);
    let list = call.db.get::<PagedList>(args[1])?.unwrap_or_default();
    let range = args::index_range(start, stop, list.len());
    call.reply.array(range.len());
    list.iter_from(End::Front, range.start).take(range.len()).for_each(|it| call.reply.bulk(it));
    Ok(())
}

/// `LPOS key element [RANK rank] [COUNT count] [MAXLEN len]`
pub fn lpos(call: &mut Call, args: Args) -> Outcome {
    let (mut from, mut rank, mut count, mut max_len) = (End::Front, 1, None, usize::MAX);
    let limit = |arg, error| args::at_least(arg, 0, Error::new(error)).map(args::unlimited_if_zero);
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match keyword.as_str() {
            "RANK" => (from, rank) = parse_directed(options.value()?)?,
            "COUNT" => count = Some(limit(options.value()?, "ERR COUNT can't be negative")?),
            "MAXLEN" => max_len = limit(options.value()?, "ERR MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
        if rank == 0 {
            return Err(ZERO_RANK);
        }
    }
    let list = call.db.get::<PagedList>(args[1])?.unwrap_or_default();
    let mut indexes = list.positions(args[2], from, max_len).skip(rank - 1);
    if let Some(count) = count {
        let start = call.reply.start();
        let found = indexes.take(count).map(|index| call.reply.integer(index)).count();
        call.reply.finish(start, |reply| reply.array(found));
    } else if let Some(index) = indexes.next() {
        call.reply.integer(index);
    } else {
        call.reply.null();
    }
    Ok(())
}
