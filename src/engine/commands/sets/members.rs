//! Adding, removing and listing the members of a set.

use super::read;
use crate::engine::args::{Scan, ScanOf};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::value::set::{Set, SetView};

/// `SADD key member...`
pub fn sadd(call: &mut Call, args: Args) -> Outcome {
    let added = add(call, args[1], &args[2..])?;
    call.reply.integer(added);
    Ok(())
}

/// `SREM key member...`
pub fn srem(call: &mut Call, args: Args) -> Outcome {
    let removed = remove(call, args[1], &args[2..])?;
    call.reply.integer(removed);
    Ok(())
}

/// `SMOVE source destination member`. Without a source, the destination's type does not matter.
pub fn smove(call: &mut Call, args: Args) -> Outcome {
    let (source, destination) = (read(call.db, args[1])?, args[2]);
    if !source.is_empty() {
        read(call.db, destination)?;
    }
    let is_member = source.contains(args[3]);
    if is_member && args[1] != destination {
        remove(call, args[1], &args[3..])?;
        call.db.name_write(&["srem"]);
        add(call, destination, &args[3..])?;
        call.db.name_write(&["sadd"]);
    }
    call.reply.integer(is_member);
    Ok(())
}

#[inline]
fn add(call: &mut Call, key: &[u8], members: Args) -> Result<usize, Error> {
    call.db.update(key, |set: &mut Set| {
        let added = set.add_all(members, &call.config.encodings);
        Ok(Edit::changed_if(added > 0, added))
    })
}

fn remove(call: &mut Call, key: &[u8], members: Args) -> Result<usize, Error> {
    call.db.update(key, |set: &mut Set| {
        let removed = members.iter().filter(|member| set.remove(member)).count();
        Ok(Edit::changed_if(removed > 0, removed))
    })
}

pub fn scard(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(call.db.count_elements(args[1], |set: SetView| set.len())?);
    Ok(())
}

pub fn sismember(call: &mut Call, args: Args) -> Outcome {
    call.reply.integer(read(call.db, args[1])?.contains(args[2]));
    Ok(())
}

pub fn smismember(call: &mut Call, args: Args) -> Outcome {
    let (set, members) = (read(call.db, args[1])?, &args[2..]);
    call.reply.array(members.len());
    members.iter().for_each(|member| call.reply.integer(set.contains(member)));
    Ok(())
}

pub fn smembers(call: &mut Call, args: Args) -> Outcome {
    reply_with_set(call.reply, read(call.db, args[1])?);
    Ok(())
}

pub fn reply_with_set(reply: &mut Reply, set: SetView) {
    reply.set(set.len());
    set.iter().for_each(|member| reply.bulk(&*member));
}

/// `SSCAN key cursor [MATCH pattern] [COUNT count]`
pub fn sscan(call: &mut Call, args: Args) -> Outcome {
    let (cursor, set) = (Scan::cursor(args[2])?, read(call.db, args[1])?);
    // Redis does not look at the options if the key is missing.
    let scan = Scan::parse(if set.is_empty() { &[] } else { &args[3..] }, ScanOf::Set)?;
    Scan::reply(call.reply, |reply| {
        let mut len = 0;
        let cursor = set.scan(cursor, scan.count, |member| {
            if scan.matches(&member) {
                reply.bulk(&*member);
                len += 1;
            }
        });
        (cursor, len)
    });
    Ok(())
}
