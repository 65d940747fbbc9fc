//! DUMP and RESTORE.

use std::cell::RefCell;

use crate::config::Encodings;
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Command, Elements, Error, Outcome};
use crate::interop::Decoder;
use crate::interop::dump::{self, PayloadError};
use crate::keyspace::{Entry, Expiry};
use crate::value::{Value, ValueRef};

pub const COMMANDS: &[Command] = &[
    Command::read("dump", 2, dump).elements(Elements::NONE.ranked()),
    Command::write("restore", -4, restore).elements(Elements::NONE.ranked()),
];

/// After a larger payload the buffers are given back.
const MAX_KEPT_BYTES: usize = 64 << 10;

thread_local! {
    static PAYLOAD: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static DECODER: RefCell<Decoder> = RefCell::new(Decoder::new(&Encodings::default()));
}

/// Lends the payload that `write` makes to `take`.
fn with_payload(write: impl FnOnce(&mut Vec<u8>), take: impl FnOnce(&[u8])) {
    PAYLOAD.with_borrow_mut(|payload| {
        write(payload);
        take(payload);
        payload.clear();
        payload.shrink_to(MAX_KEPT_BYTES);
    });
}

fn dump(call: &mut Call, args: Args) -> Outcome {
    let Some(value) = call.db.lookup(args[1]).map(Entry::value) else {
        call.reply.null();
        return Ok(());
    };
    let expiry_ms = call.db.expiry_ms();
    let has_expired_fields = value.next_deadline_ms().is_some_and(|next_ms| next_ms < expiry_ms);
    let live = has_expired_fields.then(|| value.to_value().remove_expired(expiry_ms, usize::MAX).0);
    let value = live.as_ref().map_or(value, Value::as_ref);
    let family = call.config.dialect;
    with_payload(|out| dump::write(out, value, family), |payload| call.reply.bulk(payload));
    Ok(())
}

#[derive(Default)]
struct RestoreOptions {
    replace: bool,
    is_absolute: bool,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

fn restore_options(options: Args) -> Result<RestoreOptions, Error> {
    let (mut parsed, mut options) = (RestoreOptions::default(), Options(options));
    while let Some(keyword) = options.keyword() {
        match keyword.as_str() {
            "REPLACE" => parsed.replace = true,
            "ABSTTL" => parsed.is_absolute = true,
            "IDLETIME" if parsed.frequency.is_none() => {
                let invalid = "ERR Invalid IDLETIME value, must be >= 0";
                parsed.idle_seconds = Some(args::integer_as(options.value()?, invalid)?);
            }
            "FREQ" if parsed.idle_seconds.is_none() => {
                let invalid = "ERR Invalid FREQ value, must be >= 0 and <= 255";
                parsed.frequency = Some(args::integer_as(options.value()?, invalid)?);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(parsed)
}

/// `RESTORE key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]`
///
/// If a replica might refuse the payload that came, it is logged with one of the oldest version that fits.
fn restore(call: &mut Call, args: Args) -> Outcome {
    let (key, options) = (args[1], restore_options(&args[4..])?);
    if !options.replace && call.db.lookup(key).is_some() {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let deadline_ms = match args::integer(args[2])? {
        ..0 => return Err(Error::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        time_ms if options.is_absolute => Some(time_ms as u64),
        ttl_ms => Some(ttl_ms.saturating_add_unsigned(call.db.now_ms()) as u64),
    };
    DECODER.with_borrow_mut(|decoder| {
        decoder.set_encodings(&call.config.encodings);
        let stored =
            dump::read(args[3], decoder).map(|value| store(call, args, deadline_ms, value));
        decoder.release();
        stored.map_err(refusal)
    })?;
    if let Some(idle_seconds) = options.idle_seconds {
        call.db.set_idle_ms(key, idle_seconds.saturating_mul(1000));
    }
    if let Some(frequency) = options.frequency {
        call.db.set_frequency(key, frequency);
    }
    call.reply.ok();
    Ok(())
}

fn store(call: &mut Call, args: Args, deadline_ms: Option<u64>, value: ValueRef<'_>) {
    let key = args[1];
    if deadline_ms.is_some_and(|deadline_ms| call.db.is_past(deadline_ms)) {
        super::keys::delete_as_effect(call, key);
        return;
    }
    let expiry = deadline_ms.map_or(Expiry::Clear, Expiry::At);
    match value {
        ValueRef::Packed(kind, bytes) => {
            call.db.set_packed(key, kind, bytes, expiry);
        }
        ValueRef::Paged(_) => call.db.set(key, value.to_value(), expiry),
    }
    if call.is_replay() {
        return;
    }
    let (max_bytes, family) = (call.config.proto_max_bulk_len, call.config.dialect);
    let mut log = |payload: &[u8]| {
        // What came compressed may have grown past the size that an argument can have.
        let payload = if payload.len() > max_bytes { args[3] } else { payload };
        let effect = call.effects.start(5 + usize::from(deadline_ms.is_some()));
        effect.arg("RESTORE").arg(key).integer(deadline_ms.unwrap_or(0)).arg(payload);
        effect.arg("REPLACE").args(deadline_ms.map(|_| "ABSTTL"));
    };
    match args {
        _ if !dump::suits_all_servers(args[3]) => {
            with_payload(|out| dump::write_again(out, args[3], value, family), log);
        }
        [_, _, b"0", _, b"REPLACE"] => {}
        _ => log(args[3]),
    }
}

fn refusal(error: PayloadError) -> Error {
    match error {
        PayloadError::Footer => Error::new("ERR DUMP payload version or checksum are wrong"),
        PayloadError::Malformed(_) => Error::new("ERR Bad data format"),
        PayloadError::Uncarried(why) => {
            Error::formatted(format_args!("ERR Bad data format: {why}"))
        }
    }
}
