//! SLOWLOG and LATENCY, and LOLWUT, which some clients ask for the version.

use crate::engine::args::{self, Keyword};
use crate::engine::{Args, Call, Command, Error, Outcome, REDIS_VERSION};

pub const COMMANDS: &[Command] = &[
    Command::container(
        "slowlog",
        &[
            Command::control("slowlog|get", -2, slowlog_get),
            Command::control("slowlog|len", 2, slowlog_len),
            Command::control("slowlog|reset", 2, slowlog_reset),
            Command::help("slowlog|help"),
        ],
    ),
    Command::container(
        "latency",
        &[
            Command::control("latency|latest", 2, latency_latest),
            Command::control("latency|history", 3, latency_history),
            Command::control("latency|graph", 3, latency_graph),
            Command::control("latency|doctor", 2, latency_doctor),
            Command::control("latency|histogram", -2, latency_histogram),
            Command::control("latency|reset", -2, latency_reset),
            Command::help("latency|help"),
        ],
    ),
    Command::control("lolwut", -1, lolwut),
];

/// `SLOWLOG GET [count]`
fn slowlog_get(call: &mut Call, args: Args) -> Outcome {
    let count = match args {
        [_, _] => 10,
        [_, _, count] => match args::integer(count) {
            Ok(count @ -1..) => usize::try_from(count).unwrap_or(usize::MAX),
            _ => return Err(Error::new("ERR count should be greater than or equal to -1")),
        },
        _ => return Err(Error::bad_subcommand(args)),
    };
    let entries = call.stats.slowlog.entries.iter().take(count);
    call.reply.array(entries.len());
    for entry in entries {
        call.reply.array(6);
        call.reply.integer(entry.id);
        call.reply.integer(entry.time_seconds);
        call.reply.integer(entry.duration_us);
        call.reply.bulks(&entry.args);
        call.reply.bulk(&entry.client_address);
        call.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn slowlog_len(call: &mut Call, _: Args) -> Outcome {
    call.reply.integer(call.stats.slowlog.entries.len());
    Ok(())
}

fn slowlog_reset(call: &mut Call, _: Args) -> Outcome {
    call.stats.slowlog.entries.clear();
    call.reply.ok();
    Ok(())
}

fn latency_latest(call: &mut Call, _: Args) -> Outcome {
    call.reply.array(call.stats.spikes.len());
    for (event, history) in &call.stats.spikes {
        let (second, duration_ms) = history.samples.back().copied().unwrap_or_default();
        call.reply.array(4);
        call.reply.bulk(event);
        [second, duration_ms, history.worst_ms].into_iter().for_each(|it| call.reply.integer(it));
    }
    Ok(())
}

fn samples_of(call: &Call, event: &[u8]) -> Vec<(u64, u64)> {
    let history = str::from_utf8(event).ok().and_then(|event| call.stats.spikes.get(event));
    history.map_or(Vec::new(), |history| history.samples.clone().into())
}

fn latency_history(call: &mut Call, args: Args) -> Outcome {
    let samples = samples_of(call, args[2]);
    call.reply.array(samples.len());
    for (second, duration_ms) in samples {
        call.reply.array(2);
        call.reply.integer(second);
        call.reply.integer(duration_ms);
    }
    Ok(())
}

fn latency_graph(call: &mut Call, args: Args) -> Outcome {
    const WIDTH: u64 = 50;
    let samples = samples_of(call, args[2]);
    let Some(worst_ms) = samples.iter().map(|sample| sample.1).max() else {
        return Err(Error::joined(&[b"ERR No samples available for event '", args[2], b"'"]));
    };
    let row = |(second, duration_ms): (u64, u64)| {
        let age_seconds = (call.db.now_ms() / 1000).saturating_sub(second);
        let bar = "#".repeat((duration_ms * WIDTH).div_ceil(worst_ms) as usize);
        format!("{age_seconds:>7} s ago {duration_ms:>6} ms {bar}\n")
    };
    let graph: String = samples.into_iter().map(row).collect();
    call.reply.verbatim(&graph);
    Ok(())
}

fn latency_doctor(call: &mut Call, _: Args) -> Outcome {
    let mut report = match call.config.monitoring.latency_threshold_ms {
        0 => "The latency monitor is off. Set latency-monitor-threshold to turn it on.\n".into(),
        threshold_ms => format!("Pauses of {threshold_ms} ms or more are recorded.\n"),
    };
    for (event, history) in &call.stats.spikes {
        let (seconds, worst_ms) = (history.samples.len(), history.worst_ms);
        report +=
            &format!("{event}: pauses in {seconds} recent seconds, at worst {worst_ms} ms.\n");
    }
    if call.stats.spikes.contains_key("command") {
        report += "SLOWLOG GET names the commands.\n";
    }
    call.reply.verbatim(&report);
    Ok(())
}

/// `LATENCY HISTOGRAM [command ...]`. A container stands for all its subcommands.
fn latency_histogram(call: &mut Call, args: Args) -> Outcome {
    let is_asked = |name: &str| args[2..].iter().any(|it| it.eq_ignore_ascii_case(name.as_bytes()));
    let is_wanted =
        |name: &str| args.len() == 2 || is_asked(name) || name.split('|').take(1).any(is_asked);
    let timed = call.stats.by_command().filter(|stats| stats.durations.count() > 0);
    let wanted: Vec<_> = timed.filter(|stats| is_wanted(stats.name)).collect();
    call.reply.map(wanted.len());
    for stats in wanted {
        let steps = stats.durations.by_doubling_us();
        call.reply.bulk(stats.name);
        call.reply.map(2);
        call.reply.bulk("calls");
        call.reply.integer(stats.durations.count());
        call.reply.bulk("histogram_usec");
        call.reply.map(steps.len());
        for (limit_us, count) in steps {
            call.reply.integer(limit_us);
            call.reply.integer(count);
        }
    }
    Ok(())
}

/// `LATENCY RESET [event ...]`
fn latency_reset(call: &mut Call, args: Args) -> Outcome {
    let before = call.stats.spikes.len();
    call.stats.spikes.retain(|event, _| args.len() > 2 && !args[2..].contains(&event.as_bytes()));
    call.reply.integer(before - call.stats.spikes.len());
    Ok(())
}

/// `LOLWUT [VERSION version]`
fn lolwut(call: &mut Call, args: Args) -> Outcome {
    if let [_, option, version, ..] = args
        && Keyword::new(option).as_str() == "VERSION"
    {
        args::integer(version)?;
    }
    let own_version = env!("CARGO_PKG_VERSION");
    call.reply.verbatim(&format!("Perdure {own_version}, serving as Redis ver. {REDIS_VERSION}\n"));
    Ok(())
}
