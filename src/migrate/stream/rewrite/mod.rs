//! Says what a command of the source's stream comes to, in steps that the target can take.
//!
//! A command in the stream has taken effect, so its conditions held and are dropped. Whatever has no
//! safe equivalent becomes `Recopy`, which is always right.

mod streams;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use crate::engine::table;
use crate::interop::{Dialect, Needs};
use crate::resp::number::parse_i64;
use crate::value::hash::MAX_DEADLINE_MS;

pub type Args<'a> = &'a [&'a [u8]];
pub type Words<'a> = SmallVec<[&'a [u8]; 16]>;

/// A key of the source, with its database.
pub type Name<'a> = (usize, &'a [u8]);

#[derive(Clone, Copy, Debug)]
pub enum When {
    At(u64),
    /// Redis 6.2 sends the time left, and not from when it counts.
    In(u64),
}

/// Keys are in the selected database unless they come with one.
#[derive(Debug)]
pub enum Step<'a> {
    Set {
        key: &'a [u8],
        value: &'a [u8],
        deadline: Option<When>,
    },
    /// A command that names several keys may name some that were not there.
    Delete {
        key: &'a [u8],
        existed: bool,
    },
    Expire {
        key: &'a [u8],
        deadline: When,
    },
    /// Without a deadline, the fields lose theirs.
    ExpireFields {
        key: &'a [u8],
        deadline_ms: Option<u64>,
        fields: Args<'a>,
    },
    /// A command that reads and changes one key.
    Edit {
        key: &'a [u8],
        args: Args<'a>,
    },
    /// The next step is right only if this field has not expired.
    NeedsField {
        key: &'a [u8],
        field: &'a [u8],
    },
    /// The next step is right only if this entry is in the stream.
    NeedsEntry {
        key: &'a [u8],
        id: &'a [u8],
    },
    Flow(Flow<'a>),
    Recopy(Name<'a>),
}

/// A command by which the values of its inputs decide those of its outputs.
#[derive(Debug)]
pub struct Flow<'a> {
    pub args: Args<'a>,
    pub inputs: &'a [Name<'a>],
    pub outputs: &'a [Name<'a>],
    pub kind: FlowKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowKind {
    Computes,
    MovesElement,
    /// The last output gets the input's deadlines too. If `names_db`, its database is the last argument.
    MovesKey {
        names_db: bool,
    },
}

/// A command that is not about keys by name.
#[derive(Debug, PartialEq, Eq)]
pub enum Control {
    Select(usize),
    FlushDb,
    FlushAll,
    Swap(usize, usize),
    Libraries,
    /// Such as a module's: only the source can say what its keys are.
    Unknown,
}

pub struct Rewriter<'a> {
    pub source: Dialect,
    pub target: Dialect,
    /// The database that the stream has selected.
    pub db: usize,
    pub emit: &'a mut dyn FnMut(Step<'_>),
}

fn is(arg: &[u8], word: &str) -> bool {
    arg.eq_ignore_ascii_case(word.as_bytes())
}

fn is_any(arg: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| is(arg, word))
}

fn number(arg: &[u8]) -> Option<usize> {
    parse_i64(arg)?.try_into().ok()
}

/// `unit` is one of SET's options.
fn when(unit: &[u8], amount: &[u8]) -> Option<When> {
    let scale = if is_any(unit, &["EX", "EXAT"]) { 1000 } else { 1 };
    let ms = parse_i64(amount)?.saturating_mul(scale).max(1) as u64;
    match unit {
        _ if is_any(unit, &["EXAT", "PXAT"]) => Some(When::At(ms)),
        _ => is_any(unit, &["EX", "PX"]).then_some(When::In(ms)),
    }
}

impl Rewriter<'_> {
    pub fn rewrite(&mut self, args: Args) -> Option<Control> {
        let command = table::find(args);
        let name = command.map(|it| it.name);
        let control = match (name.unwrap_or_default().split('|').next().unwrap_or_default(), args) {
            (_, [])
            | ("ping" | "replconf" | "publish" | "spublish" | "script" | "multi" | "exec", _) => {
                return None;
            }
            ("select", [_, db]) => number(db).map(Control::Select),
            ("swapdb", [_, one, other]) => {
                number(one).zip(number(other)).map(|it| Control::Swap(it.0, it.1))
            }
            ("flushdb", _) => Some(Control::FlushDb),
            ("flushall", _) => Some(Control::FlushAll),
            ("function", _) => Some(Control::Libraries),
            ("" | "eval" | "evalsha" | "fcall" | "cluster", _) => None,
            (name, _) => {
                let mut keys = Words::new();
                command?.keys.visit(args, |key| {
                    keys.push(key);
                    true
                });
                if keys.is_empty() {
                    return Some(Control::Unknown);
                }
                if self.rewrite_keyed(name, args, &keys).is_none() {
                    self.recopy(&keys);
                }
                return None;
            }
        };
        control.or(Some(Control::Unknown))
    }

    /// `None` if all its keys must be copied.
    fn rewrite_keyed(&mut self, name: &str, args: Args, keys: Args) -> Option<()> {
        let key = keys[0];
        match (name, &args[1..]) {
            ("set", [_, value, options @ ..]) => self.set(&[[key, value]], options)?,
            ("setex", [_, amount, value]) => self.set(&[[key, value]], &[b"EX", amount])?,
            ("psetex", [_, amount, value]) => self.set(&[[key, value]], &[b"PX", amount])?,
            ("mset" | "msetnx" | "setnx" | "getset", pairs) => {
                self.set(pairs.as_chunks().0, &[])?
            }
            ("msetex", [_, rest @ ..]) => {
                let (pairs, options) = rest.split_at_checked(2 * keys.len())?;
                self.set(pairs.as_chunks().0, options)?
            }
            ("del" | "unlink" | "getdel" | "delex" | "delifeq", _) => keys
                .iter()
                .for_each(|key| (self.emit)(Step::Delete { key, existed: keys.len() == 1 })),
            ("expire", [_, amount, ..]) => self.expire(key, b"EX", amount)?,
            ("pexpire", [_, amount, ..]) => self.expire(key, b"PX", amount)?,
            ("expireat", [_, amount, ..]) => self.expire(key, b"EXAT", amount)?,
            ("pexpireat", [_, amount, ..]) => self.expire(key, b"PXAT", amount)?,
            ("hpexpireat", [_, amount, rest @ ..]) => {
                self.expire_fields(key, Some(amount), rest)?
            }
            ("hpersist", [_, rest @ ..]) => self.expire_fields(key, None, rest)?,
            ("hsetex", [_, rest @ ..]) => self.set_fields(key, rest)?,
            ("hgetdel", [_, rest @ ..]) => {
                self.edit(key, &joined(&[b"HDEL", key], fields_in(rest, 1)?.0))
            }
            ("hincrby", [_, field, _]) => {
                (self.emit)(Step::NeedsField { key, field });
                self.edit(key, args)
            }
            _ if name.starts_with('x') => self.rewrite_stream_command(name, key, args)?,
            _ => self.rewrite_flow(name, args, keys)?,
        }
        Some(())
    }

    fn rewrite_flow(&mut self, name: &str, args: Args, keys: Args) -> Option<()> {
        let all: SmallVec<[Name; 4]> = keys.iter().map(|&key| (self.db, key)).collect();
        let (first, rest) = all.split_at(1);
        let renames = FlowKind::MovesKey { names_db: false };
        let crosses = FlowKind::MovesKey { names_db: true };
        match (name, &args[1..]) {
            ("rename" | "renamenx", &[from, to]) => {
                self.flow(&[b"RENAME", from, to], first, &all, renames)
            }
            ("move", &[key, db]) => self.flow(args, first, &[all[0], (number(db)?, key)], crosses),
            ("copy", &[from, to, ref options @ ..]) => {
                let named = options.windows(2).rfind(|pair| is(pair[0], "DB"));
                let db = named.map_or(Some(self.db), |pair| number(pair[1]))?;
                self.flow(&[b"COPY", from, to, b"REPLACE", b"DB", b""], first, &[(db, to)], crosses)
            }
            ("lmove" | "rpoplpush" | "smove", _) => {
                self.flow(args, &all, &all, FlowKind::MovesElement)
            }
            ("pfmerge", _) => self.flow(args, &all, first, FlowKind::Computes),
            (
                "sunionstore" | "sinterstore" | "sdiffstore" | "zunionstore" | "zinterstore"
                | "zdiffstore" | "zrangestore" | "bitop",
                _,
            ) => self.flow(args, rest, first, FlowKind::Computes),
            // These read keys that they do not name, or compute in ways that servers do not share.
            ("sort" | "georadius" | "georadiusbymember", _) => self.recopy(&keys[1..]),
            ("geosearchstore", _) => self.recopy(&keys[..1]),
            // These depend on chance or the clock, or carry what needs checking.
            (
                "restore" | "spop" | "getex" | "increx" | "hgetex" | "hexpire" | "hpexpire"
                | "hexpireat" | "pfdebug",
                _,
            ) => return None,
            _ if keys.len() == 1 => self.edit(keys[0], args),
            _ => return None,
        }
        Some(())
    }

    fn set(&mut self, pairs: &[[&[u8]; 2]], options: Args) -> Option<()> {
        let (deadline, keeps_deadline) = lifetime_in(options)?;
        for &[key, value] in pairs {
            match keeps_deadline {
                true => self.edit(key, &[b"SET", key, value, b"KEEPTTL"]),
                false => (self.emit)(Step::Set { key, value, deadline }),
            }
        }
        Some(())
    }

    fn expire(&mut self, key: &[u8], unit: &[u8], amount: &[u8]) -> Option<()> {
        when(unit, amount).map(|deadline| (self.emit)(Step::Expire { key, deadline }))
    }

    fn expire_fields(&mut self, key: &[u8], amount: Option<&[u8]>, rest: Args) -> Option<()> {
        self.target.check(Needs::FIELD_DEADLINES).ok()?;
        let (fields, conditions) = fields_in(rest, 1)?;
        // Valkey also names the fields for which the condition failed.
        if self.source == Dialect::Valkey9 && fields.len() > 1 && !conditions.is_empty() {
            return None;
        }
        let deadline_ms = match amount {
            Some(amount) => Some(field_deadline(when(b"PXAT", amount)?)?),
            None => None,
        };
        (self.emit)(Step::ExpireFields { key, deadline_ms, fields });
        Some(())
    }

    fn set_fields(&mut self, key: &[u8], rest: Args) -> Option<()> {
        let (pairs, options) = fields_in(rest, 2)?;
        let (deadline, keeps_deadlines) = lifetime_in(&options)?;
        let has_deadlines = self.target.check(Needs::FIELD_DEADLINES).is_ok();
        if keeps_deadlines && has_deadlines {
            let count = (pairs.len() / 2).to_string();
            self.edit(
                key,
                &joined(&[b"HSETEX", key, b"KEEPTTL", b"FIELDS", count.as_bytes()], pairs),
            );
            return Some(());
        }
        self.edit(key, &joined(&[b"HSET", key], pairs));
        if let Some(deadline) = deadline {
            let deadline_ms = Some(field_deadline(deadline).filter(|_| has_deadlines)?);
            let fields: Words = pairs.iter().copied().step_by(2).collect();
            (self.emit)(Step::ExpireFields { key, deadline_ms, fields: &fields });
        }
        Some(())
    }

    fn edit(&mut self, key: &[u8], args: Args) {
        match self.target.understands(args) {
            true => (self.emit)(Step::Edit { key, args }),
            false => self.recopy(&[key]),
        }
    }

    fn flow(&mut self, args: Args, inputs: &[Name], outputs: &[Name], kind: FlowKind) {
        match self.target.understands(args) {
            true => (self.emit)(Step::Flow(Flow { args, inputs, outputs, kind })),
            false => outputs.iter().for_each(|&name| (self.emit)(Step::Recopy(name))),
        }
    }

    fn recopy(&mut self, keys: Args) {
        keys.iter().for_each(|&key| (self.emit)(Step::Recopy((self.db, key))));
    }
}

pub fn joined<'a>(head: &[&'a [u8]], tail: &[&'a [u8]]) -> Words<'a> {
    head.iter().chain(tail).copied().collect()
}

fn field_deadline(deadline: When) -> Option<u64> {
    if let When::At(ms) = deadline { Some(ms.min(MAX_DEADLINE_MS)) } else { None }
}

/// The deadline that options like SET's give, and whether they say to keep the old one.
fn lifetime_in(mut options: Args) -> Option<(Option<When>, bool)> {
    let (mut deadline, mut keeps) = (None, false);
    while let Some(word) = options.split_off_first() {
        if is(word, "KEEPTTL") {
            keeps = true;
        } else if is_any(word, &["IFEQ", "IFNE", "IFDEQ", "IFDNE"]) {
            options.split_off_first()?;
        } else if !is_any(word, &["NX", "XX", "GET", "FNX", "FXX"]) {
            deadline = Some(when(word, options.split_off_first()?)?);
        }
    }
    Some((deadline, keeps))
}

/// What follows `FIELDS count`, at `width` arguments to a field, and the options around it.
fn fields_in<'a>(args: Args<'a>, width: usize) -> Option<(Args<'a>, Words<'a>)> {
    let (before, from) = args.split_at(args.iter().position(|it| is(it, "FIELDS"))?);
    let (fields, after) = from.get(2..)?.split_at_checked(number(from[1])?.checked_mul(width)?)?;
    Some((fields, joined(before, after)))
}
