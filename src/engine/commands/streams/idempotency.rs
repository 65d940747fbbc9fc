//! Recognising a message that its producer sends twice.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use xxhash_rust::xxh3::Xxh3Default;

use super::{ids, update};
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::keyspace::Edit;
use crate::value::stream::Retention;

/// XADD's `IDMP producer id` or `IDMPAUTO producer`.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub args: Args<'a>,
}

impl<'a> Identity<'a> {
    /// Whether `keyword` is this option, in which case it is moved to `slot`. `options` ends `all`.
    pub fn take(
        slot: &mut Option<Self>,
        keyword: &str,
        options: &mut Options<'a>,
        all: Args<'a>,
    ) -> Result<bool, Error> {
        let value_count = match (keyword, options.0.len()) {
            ("IDMPAUTO", 1..) => 1,
            ("IDMP", 2..) => 2,
            _ => return Ok(false),
        };
        if slot.is_some() {
            return Err(Error::new("ERR syntax error, IDMP/IDMPAUTO specified multiple times"));
        }
        *slot = Some(Self { args: &all[all.len() - options.0.len() - 1..][..=value_count] });
        for what in &["producer", "idempotent"][..value_count] {
            if options.value()?.is_empty() {
                let text = format!("ERR syntax error, {keyword} requires a non-empty {what} ID");
                return Err(Error::formatted(text));
            }
        }
        Ok(true)
    }

    pub fn producer(self) -> &'a [u8] {
        self.args[1]
    }

    /// The id given, or else a digest of the fields that does not depend on their order.
    pub fn message(self, fields: Args) -> Cow<'a, [u8]> {
        if let Some(&given) = self.args.get(2) {
            return given.into();
        }
        let digests = fields.as_chunks().0.iter().map(|[name, value]| {
            let mut hasher = Xxh3Default::new();
            hasher.update(&(name.len() as u64).to_le_bytes());
            hasher.update(name);
            hasher.update(value);
            hasher.digest128()
        });
        digests.fold(0, u128::wrapping_add).to_le_bytes().to_vec().into()
    }
}

/// `XCFGSET key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]`
pub fn xcfgset(call: &mut Call, args: Args) -> Outcome {
    let found = update(call.db, args[1], |stream| {
        let (mut options, mut seconds, mut messages) = (Options(&args[2..]), None, None);
        while let Some(keyword) = options.keyword() {
            let (name, value) = (keyword.as_str(), options.value()?);
            match name {
                "IDMP-DURATION" => set(&mut seconds, name, value, Retention::SECONDS, "seconds")?,
                "IDMP-MAXSIZE" => set(&mut messages, name, value, Retention::MESSAGES, "entries")?,
                _ => return Err(Error::SYNTAX),
            }
        }
        seconds.or(messages).ok_or(Error::new("ERR At least one parameter must be specified"))?;
        let current = stream.idempotency.retention();
        let changed = stream.idempotency.set_retention(Retention {
            seconds: seconds.unwrap_or(current.seconds),
            messages: messages.unwrap_or(current.messages),
        });
        Ok(Edit::changed_if(changed, ()))
    })?;
    found.ok_or(Error::NO_SUCH_KEY)?;
    call.reply.ok();
    Ok(())
}

fn set(
    slot: &mut Option<u64>,
    name: &str,
    value: &[u8],
    range: RangeInclusive<u64>,
    unit: &str,
) -> Outcome {
    if slot.is_some() {
        return Err(Error::formatted(format_args!("ERR {name} specified multiple times")));
    }
    *slot = args::integer(value)?.try_into().ok().filter(|value| range.contains(value));
    let (min, max) = range.into_inner();
    let error =
        || Error::formatted(format_args!("ERR {name} must be between {min} and {max} {unit}"));
    slot.map(drop).ok_or_else(error)
}

/// `XIDMPRECORD key producer idempotent-id id`
pub fn xidmprecord(call: &mut Call, args: Args) -> Outcome {
    let (producer, message, id) = (args[2], args[3], ids::one(args[4])?);
    if producer.is_empty() {
        return Err(Error::new("ERR producer ID must be non-empty"));
    }
    if message.is_empty() {
        return Err(Error::new("ERR idempotent ID must be non-empty"));
    }
    let now_ms = call.db.now_ms();
    let found = update(call.db, args[1], |stream| {
        stream.entries.get(id).ok_or(Error::new("ERR No such message in stream"))?;
        match stream.idempotency.find(producer, message, now_ms) {
            None => {
                stream.idempotency.record(producer, message, id, now_ms);
                Ok(Edit::Changed(()))
            }
            Some(recorded) if recorded == id => Ok(Edit::Unchanged(())),
            Some(_) => Err(Error::new(
                "ERR IID already exists for this producer with a different stream ID",
            )),
        }
    })?;
    found.ok_or(Error::NO_SUCH_KEY)?;
    call.reply.ok();
    Ok(())
}
