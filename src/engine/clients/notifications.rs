//! Keyspace notifications: Redis's names for what the keyspace reports.

use std::borrow::Cow;

use super::{Clients, Postage, Scope};
use crate::config::EventClasses;
use crate::keyspace::{Change, Event};
use crate::value::Kind;

impl Clients {
    /// Publishes what `command` has done. Its name is empty for what no command did.
    pub(super) fn notify(
        &mut self,
        changes: &[Change],
        command: &'static str,
        classes: EventClasses,
        postage: Postage,
    ) {
        let mut send = |class, name: &str, Change { db, key, .. }: &Change| {
            for (route, prefix, subject, text) in [
                (b'K', "keyspace", &**key, name.as_bytes()),
                (b'E', "keyevent", name.as_bytes(), key),
            ] {
                if classes.has(route) && classes.has(class) {
                    let channel = [format!("__{prefix}@{db}__:").as_bytes(), subject].concat();
                    self.publish(Scope::Channel, &channel, text, postage);
                }
            }
        };
        for (event, change) in in_redis_order(changes, command) {
            if let Some((class, name)) = describe(event, command) {
                send(class, &name, change);
            }
            if event == (Event::Overwritten { changes_kind: true }) {
                send(b'c', "type_changed", change);
            }
        }
    }
}

fn in_redis_order<'a>(changes: &'a [Change], command: &str) -> Vec<(Event, &'a Change)> {
    // These delete their destination and create it anew, and say that they overwrote it last.
    let recreates = matches!(command, "rename" | "renamenx" | "move" | "copy" | "restore");
    let mut events = Vec::with_capacity(changes.len());
    for change in changes {
        match change.event {
            Event::Overwritten { .. } if recreates => {
                events.extend([(Event::Created, change), (change.event, change)])
            }
            Event::DeadlineSet if recreates => {}
            Event::DeadlineSet if command == "msetex" => {
                events.insert(events.len().saturating_sub(1), (change.event, change))
            }
            event => events.push((event, change)),
        }
    }
    events.sort_by_key(|(event, _)| match event {
        // Redis deletes an expired key when it looks it up, and so before anything else.
        Event::Expired | Event::FieldsExpired => 0,
        Event::Created if recreates => 1,
        Event::Overwritten { .. } if recreates => 3,
        _ => 2,
    });
    events
}

/// An event's letter in `notify-keyspace-events`, and its name.
fn describe(event: Event, command: &'static str) -> Option<(u8, Cow<'static, str>)> {
    let (class, name) = match (event, command) {
        (Event::Taken, "move") => (b'g', "move_from"),
        (Event::Taken, _) => (b'g', "rename_from"),
        (Event::Written(_), "move") => (b'g', "move_to"),
        (Event::Written(_), "rename" | "renamenx") => (b'g', "rename_to"),
        (Event::Written(_), "copy") => (b'g', "copy_to"),
        (Event::Written(_), "restore") => (b'g', "restore"),
        (Event::Written(_), _) if command.contains('|') => {
            return Some((b't', command.replace('|', "-").into()));
        }
        (Event::Written(kind), _) => (class_of(kind), name_of_write(command)),
        (Event::Named(kind, name), _) => (class_of(kind), name),
        (Event::Overwritten { .. }, _) if name_of_write(command).starts_with("incr") => {
            return None;
        }
        (Event::Overwritten { .. }, _) => (b'o', "overwritten"),
        (Event::Created, _) => (b'n', "new"),
        (Event::DeadlineSet, _) => (b'g', "expire"),
        (Event::DeadlineCleared, _) => (b'g', "persist"),
        (Event::Deleted, _) => (b'g', "del"),
        (Event::Expired, _) => (b'x', "expired"),
        (Event::FieldsExpired, _) => (b'h', "hexpired"),
        (Event::Evicted, _) => (b'e', "evicted"),
        (Event::Missed, _) => (b'm', "keymiss"),
        (Event::Flushed, _) => return None,
    };
    (!name.is_empty()).then_some((class, name.into()))
}

fn class_of(kind: Kind) -> u8 {
    match kind {
        Kind::String => b'$',
        Kind::List => b'l',
        Kind::Set => b's',
        Kind::SortedSet => b'z',
        Kind::Hash => b'h',
        Kind::Stream => b't',
    }
}

/// Most writes are announced under their command's name. An empty name announces nothing.
fn name_of_write(command: &'static str) -> &'static str {
    match command {
        "setex" | "psetex" | "setnx" | "getset" | "mset" | "msetnx" | "msetex" | "bitop" => "set",
        "incr" | "decr" | "decrby" | "increx" => "incrby",
        "bitfield" => "setbit",
        "pfmerge" => "pfadd",
        "lpushx" => "lpush",
        "rpushx" => "rpush",
        "hmset" | "hsetnx" | "hsetex" => "hset",
        "geoadd" => "zadd",
        "georadius" | "georadiusbymember" => "georadiusstore",
        "sort" => "sortstore",
        "pfcount" | "pfdebug" | "xack" | "xnack" | "xclaim" | "xautoclaim" | "xreadgroup"
        | "xcfgset" | "xidmprecord" => "",
        own => own,
    }
}
