//! MULTI and WATCH. EXEC is in `dispatch`, since it runs other commands.

use crate::engine::command::{Action, InTransaction::Immediate};
use crate::engine::session::{Transaction, Watched};
use crate::engine::{Args, Call, Command, Error, Keys, Outcome};

pub const COMMANDS: &[Command] = &[
    Command::control("multi", 1, multi).in_transaction(Immediate),
    Command::new("exec", 1, Action::Exec).in_transaction(Immediate).while_loading(true),
    Command::control("discard", 1, discard).in_transaction(Immediate),
    Command::read("watch", -2, watch).keys(Keys::ALL).in_transaction(Immediate),
    Command::control("unwatch", 1, unwatch),
];

fn multi(call: &mut Call, _: Args) -> Outcome {
    if call.session.transaction.is_some() {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    call.session.transaction =
        Some(Transaction { requests: Vec::with_capacity(256), ..Default::default() });
    call.reply.ok();
    Ok(())
}

fn discard(call: &mut Call, args: Args) -> Outcome {
    call.session.transaction.take().ok_or(Error::new("ERR DISCARD without MULTI"))?;
    unwatch(call, args)
}

fn watch(call: &mut Call, args: Args) -> Outcome {
    if call.session.transaction.is_some() {
        return Err(Error::new("ERR WATCH inside MULTI is not allowed"));
    }
    let db = call.db.selected();
    call.db.stats.counts_lookups = false;
    for &key in &args[1..] {
        // Deleting what had expired before the WATCH must not count as a change.
        if call.may_write && !call.journal.is_replica() {
            call.db.reap(key);
        }
        let existed = call.db.lookup(key).is_some();
        let watch = || Watched { version: call.db.interests.watch(db, key), existed };
        call.session.watched.entry((db, key.into())).or_insert_with(watch);
    }
    call.reply.ok();
    Ok(())
}

fn unwatch(call: &mut Call, _: Args) -> Outcome {
    call.session.unwatch(call.db);
    call.reply.ok();
    Ok(())
}
