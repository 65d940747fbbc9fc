//! Commands about the server: its settings, its saves, its state and its end.

use crate::config::ShutdownSave;
use crate::engine::args::{Keyword, Options, pattern};
use crate::engine::command::InTransaction::Refused;
use crate::engine::{
    Args, Call, Command, Error, Flow, Info, Outcome, REDIS_VERSION, SaveKind, Section, Standing,
};

pub const COMMANDS: &[Command] = &[
    Command::control("info", -1, info),
    Command::control("time", 1, time),
    Command::control("save", 1, save).in_transaction(Refused).while_loading(false),
    Command::control("bgsave", -1, bgsave).while_loading(false),
    Command::control("bgrewriteaof", 1, bgrewriteaof).while_loading(false),
    Command::control("lastsave", 1, lastsave),
    Command::control("shutdown", -1, shutdown).in_transaction(Refused),
    Command::container(
        "config",
        &[
            Command::control("config|get", -3, config_get),
            Command::control("config|set", -4, config_set).while_loading(false),
            Command::control("config|rewrite", 2, config_rewrite),
            Command::control("config|resetstat", 2, config_resetstat),
            Command::help("config|help"),
        ],
    ),
];

const ALREADY_SAVING: Error = Error::new("ERR Background save already in progress");

fn time(call: &mut Call, _: Args) -> Outcome {
    let now_ms = call.db.now_ms();
    call.reply.bulks([now_ms / 1000, now_ms % 1000 * 1000].map(|part| part.to_string()));
    Ok(())
}

/// Only the asking client waits.
fn save(call: &mut Call, _: Args) -> Outcome {
    *call.flow = Flow::Await(call.host.save(SaveKind::Snapshot));
    Ok(())
}

/// `BGSAVE [SCHEDULE]`. A rewrite in progress is no reason to refuse: the save follows it.
fn bgsave(call: &mut Call, args: Args) -> Outcome {
    match args {
        [_] => {}
        [_, option] if Keyword::new(option).as_str() == "SCHEDULE" => {}
        _ => return Err(Error::SYNTAX),
    }
    let texts = ["Background saving started", "Background saving scheduled"];
    start_save(call, SaveKind::Snapshot, ALREADY_SAVING, texts)
}

fn bgrewriteaof(call: &mut Call, _: Args) -> Outcome {
    let busy = Error::new("ERR Background append only file rewriting already in progress");
    let texts = [
        "Background append only file rewriting started",
        "Background append only file rewriting scheduled",
    ];
    start_save(call, SaveKind::Rewrite, busy, texts)
}

fn start_save(
    call: &mut Call,
    kind: SaveKind,
    busy: Error,
    [started, scheduled]: [&'static str; 2],
) -> Outcome {
    if call.host.is_saving(kind) {
        return Err(busy);
    }
    let must_wait = call.session.is_executing_transaction
        || [SaveKind::Snapshot, SaveKind::Rewrite].iter().any(|&other| call.host.is_saving(other));
    if must_wait {
        drop(call.host.save(kind));
        call.reply.status(scheduled);
    } else {
        // What the client sends next, a FLUSHALL perhaps, must not get into the snapshot.
        *call.flow = Flow::Await(call.host.start_save(kind, started));
    }
    Ok(())
}

fn lastsave(call: &mut Call, _: Args) -> Outcome {
    call.reply.integer(call.host.last_save_ms() / 1000);
    Ok(())
}

/// `SHUTDOWN [NOSAVE | SAVE] [NOW] [FORCE] [ABORT]`
fn shutdown(call: &mut Call, args: Args) -> Outcome {
    let (mut save, mut force) = (ShutdownSave::Default, false);
    let mut options = Options(&args[1..]);
    while let Some(keyword) = options.keyword() {
        match keyword.as_str() {
            "SAVE" if save != ShutdownSave::NoSave => save = ShutdownSave::Save,
            "NOSAVE" if save != ShutdownSave::Save => save = ShutdownSave::NoSave,
            "FORCE" => force = true,
            "NOW" => {}
            "ABORT" if args.len() == 2 => return Err(Error::new("ERR No shutdown in progress.")),
            _ => return Err(Error::SYNTAX),
        }
    }
    *call.flow = Flow::Await(call.host.shut_down(save, force));
    Ok(())
}

fn config_get(call: &mut Call, args: Args) -> Outcome {
    args[2..].iter().try_for_each(|it| pattern(it).map(drop))?;
    let settings = call.config.matching(&args[2..]);
    call.reply.map(settings.len());
    for (name, value) in settings {
        call.reply.bulk(name);
        call.reply.bulk(value);
    }
    Ok(())
}

fn config_set(call: &mut Call, args: Args) -> Outcome {
    let changed = call.config.with_changes(&args[2..]);
    let mut changed = changed.map_err(|reason| Error::formatted(format_args!("ERR {reason}")))?;
    if changed.appendonly && !call.config.appendonly && call.session.is_executing_transaction {
        return Err(Error::new(
            "ERR appendonly cannot be turned on inside a transaction, which cannot wait for it",
        ));
    }
    let names = |name: &[u8]| args[2..].iter().step_by(2).any(|it| it.eq_ignore_ascii_case(name));
    if names(b"requirepass") {
        call.acl.set_default_password(&mut changed);
    }
    let work = call.host.reconfigure(call.config, &changed, names(b"appendonly"));
    call.db.set_memory_limit(changed.memory);
    *call.config = changed;
    call.reply_when_done(work);
    Ok(())
}

fn config_rewrite(call: &mut Call, _: Args) -> Outcome {
    let no_file = Error::new("ERR The server is running without a config file");
    let work = call.host.rewrite_config(call.config.file.as_ref().ok_or(no_file)?);
    call.reply_when_done(Some(work));
    Ok(())
}

fn config_resetstat(call: &mut Call, _: Args) -> Outcome {
    call.stats.reset();
    call.db.stats = crate::keyspace::Stats { changes: call.db.stats.changes, ..Default::default() };
    call.clients.reset_stats();
    call.acl.log.reset_stats();
    call.reply.ok();
    Ok(())
}

/// INFO never waits for the log, so that it can report a disk that has stalled.
fn info(call: &mut Call, args: Args) -> Outcome {
    let mut info = Info::new(&args[1..]);
    super::memory::describe(call, &mut info);
    call.stats.describe(&mut info, &call.config.monitoring);
    let db = &*call.db;
    if let Some(mut fields) = info.section(Section::Server) {
        fields
            .add("redis_version", REDIS_VERSION)
            .add("perdure_version", env!("CARGO_PKG_VERSION"));
        fields.add("redis_mode", call.config.mode()).add("server_time_usec", db.now_ms() * 1000);
    }
    call.clients.describe(&mut info, call.config);
    if let Some(mut fields) = info.section(Section::Clients) {
        fields
            .add("total_blocking_keys", db.interests.blocking_keys())
            .add("total_blocking_keys_on_nokey", db.interests.keys_whose_deletion_wakes());
    }
    if let Some(mut fields) = info.section(Section::Stats) {
        call.acl.log.describe(&mut fields);
        fields
            .add("expired_keys", db.stats.expired_keys)
            .add("expired_subkeys", db.stats.expired_fields)
            .add("evicted_keys", db.stats.evicted_keys);
        fields
            .add("keyspace_hits", db.stats.hits.get())
            .add("keyspace_misses", db.stats.misses.get());
    }
    if let Some(mut fields) = info.section(Section::Cluster) {
        fields.flag("cluster_enabled", call.config.cluster_enabled);
    }
    if let Some(mut fields) = info.section(Section::Keyspace) {
        for (index, totals) in db.totals().enumerate().filter(|(_, totals)| totals.keys > 0) {
            let (keys, expires) = (totals.keys, totals.keys_with_deadline);
            let average_ms = totals.average_deadline_ms().saturating_sub(db.now_ms());
            fields.add(
                format_args!("db{index}"),
                format_args!("keys={keys},expires={expires},avg_ttl={average_ms}"),
            );
        }
    }
    call.scripts.describe(&mut info);
    let standing =
        Standing { config: call.config, changes: db.stats.changes, journal: call.journal };
    call.host.describe(&mut info, &standing);
    call.reply.verbatim(&info.into_text());
    Ok(())
}
