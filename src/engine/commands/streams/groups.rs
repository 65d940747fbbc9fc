//! XGROUP.

use super::{
    GROUP_OF_SUBCOMMAND, get, ids, initial_retention, no_such_group, open, update, update_group,
};
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Command, Error, Keys, Outcome};
use crate::keyspace::Edit;
use crate::value::stream::{Entries, Group, Id, Stream};

#[rustfmt::skip]
pub const SUBCOMMANDS: &[Command] = &[
    Command::write("xgroup|create", -5, create).keys(Keys::SECOND).elements(GROUP_OF_SUBCOMMAND),
    Command::write("xgroup|setid", -5, setid).keys(Keys::SECOND).elements(GROUP_OF_SUBCOMMAND),
    Command::delete("xgroup|destroy", 4, destroy).keys(Keys::SECOND).elements(GROUP_OF_SUBCOMMAND),
    Command::write("xgroup|createconsumer", 5, createconsumer).keys(Keys::SECOND).elements(GROUP_OF_SUBCOMMAND),
    Command::delete("xgroup|delconsumer", 5, delconsumer).keys(Keys::SECOND).elements(GROUP_OF_SUBCOMMAND),
    Command::help("xgroup|help"),
];

const NO_STREAM: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);

/// Gives MKSTREAM and ENTRIESREAD.
fn parse_options(args: Args, is_create: bool) -> Result<(bool, Option<u64>), Error> {
    let (mut options, mut may_create, mut entries_read) = (Options(&args[5..]), false, None);
    while let Some(keyword) = options.keyword() {
        match (keyword.as_str(), options.0) {
            ("MKSTREAM", _) if is_create => may_create = true,
            ("ENTRIESREAD", [_, ..]) => match args::integer(options.value()?)? {
                ..-1 => return Err(Error::new("ERR value for ENTRIESREAD must be positive or -1")),
                count => entries_read = count.try_into().ok(),
            },
            _ => return Err(Error::bad_subcommand(args)),
        }
    }
    Ok((may_create, entries_read))
}

fn at_most_added(entries_read: Option<u64>, entries: &Entries) -> Option<u64> {
    entries_read.map(|count| count.min(entries.added))
}

/// `XGROUP CREATE key group id|$ [MKSTREAM] [ENTRIESREAD count]`
fn create(call: &mut Call, args: Args) -> Outcome {
    let (may_create, entries_read) = parse_options(args, true)?;
    let retention = initial_retention(call);
    call.db.update(args[2], |stream: &mut Stream| {
        let last_id = stream.existing().map(|stream| stream.entries.last_id);
        let last_id = last_id.or(may_create.then_some(Id::MIN)).ok_or(NO_STREAM)?;
        if args.len() > 8 {
            return Err(Error::bad_subcommand(args));
        }
        let id = if args[4] == b"$" { last_id } else { ids::one(args[4])? };
        let stream = open(stream, args[2], retention, call.effects);
        let group = Group::new(id, at_most_added(entries_read, &stream.entries));
        if !stream.groups.insert(args[3], group) {
            return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
        }
        call.effects.log(args);
        Ok(Edit::Changed(()))
    })?;
    call.reply.ok();
    Ok(())
}

fn edit_group<R>(
    call: &mut Call,
    args: Args,
    edit: impl FnOnce(&mut Group, &Entries) -> Result<Edit<R>, Error>,
) -> Result<R, Error> {
    get(call.db, args[2])?.ok_or(NO_STREAM)?;
    update_group(call.db, (args[2], args[3]), edit)?.ok_or_else(|| no_such_group(args))
}

/// `XGROUP SETID key group id|$ [ENTRIESREAD count]`
fn setid(call: &mut Call, args: Args) -> Outcome {
    let (_, entries_read) = parse_options(args, false)?;
    edit_group(call, args, |group, entries| {
        if args.len() > 7 {
            return Err(Error::bad_subcommand(args));
        }
        group.last_delivered_id =
            if args[4] == b"$" { entries.last_id } else { ids::or_extreme(args[4], 0)? };
        group.entries_read = at_most_added(entries_read, entries);
        Ok(Edit::Changed(()))
    })?;
    call.reply.ok();
    Ok(())
}

fn destroy(call: &mut Call, args: Args) -> Outcome {
    let existed = update(call.db, args[2], |stream| {
        let existed = stream.groups.remove(args[3]);
        Ok(Edit::changed_if(existed, existed))
    })?;
    call.reply.integer(existed.ok_or(NO_STREAM)?);
    Ok(())
}

fn createconsumer(call: &mut Call, args: Args) -> Outcome {
    let now_ms = call.db.now_ms();
    let is_new = edit_group(call, args, |group, _| {
        let is_new = group.consumer(args[4]).is_none();
        if is_new {
            group.see_consumer(args[4], now_ms);
        }
        Ok(Edit::changed_if(is_new, is_new))
    })?;
    call.reply.integer(is_new);
    Ok(())
}

fn delconsumer(call: &mut Call, args: Args) -> Outcome {
    let dropped = edit_group(call, args, |group, _| {
        let dropped = group.remove_consumer(args[4]);
        Ok(Edit::changed_if(dropped.is_some(), dropped.unwrap_or(0)))
    })?;
    call.reply.integer(dropped);
    Ok(())
}
