//! Finding out which keys there are.

use crate::engine::args::{Scan, ScanOf, pattern};
use crate::engine::{Args, Call, Outcome};
use crate::resp::glob;

pub fn keys(call: &mut Call, args: Args) -> Outcome {
    let pattern = pattern(args[1])?;
    let (start, mut len) = (call.reply.start(), 0);
    let is_wanted = |key: &[u8]| pattern == b"*" || glob::matches(pattern, key);
    call.db.scan_where(0, usize::MAX, is_wanted, |entry| {
        call.reply.bulk(entry.key());
        len += 1;
    });
    call.reply.finish(start, |reply| reply.array(len));
    Ok(())
}

/// `SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]`
pub fn scan(call: &mut Call, args: Args) -> Outcome {
    let (cursor, scan) = (Scan::cursor(args[1])?, Scan::parse(&args[2..], ScanOf::Keys)?);
    Scan::reply(call.reply, |reply| {
        let mut len = 0;
        let is_wanted = |key: &[u8]| scan.matches(key);
        let cursor = call.db.scan_where(cursor, scan.count, is_wanted, |entry| {
            let is_type =
                |name: &[u8]| name.eq_ignore_ascii_case(entry.value().kind().name().as_bytes());
            if scan.type_name.is_none_or(is_type) {
                reply.bulk(entry.key());
                len += 1;
            }
        });
        (cursor, len)
    });
    Ok(())
}

pub fn randomkey(call: &mut Call, _: Args) -> Outcome {
    call.reply.bulk_or_null(call.db.random_key(call.random));
    Ok(())
}

pub fn dbsize(call: &mut Call, _: Args) -> Outcome {
    call.reply.integer(call.db.len());
    Ok(())
}
