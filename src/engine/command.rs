//! What the command table says of one command.

use smallvec::SmallVec;

use super::Elements;
use super::call::{Args, Call, Outcome};
use crate::resp::number::parse_i64;

pub type Handler = fn(&mut Call, Args) -> Outcome;

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case; a subcommand's is `container|subcommand`.
    pub name: &'static str,
    /// Its place in `table::every`.
    pub id: usize,
    /// The number of arguments, the name included. `-n` means `n` or more.
    pub arity: i32,
    pub access: Access,
    pub keys: Keys,
    pub(super) elements: Option<Elements>,
    pub(super) action: Action,
    pub(super) in_transaction: InTransaction,
    pub(super) while_loading: bool,
    pub(super) before_auth: bool,
    pub(super) is_control: bool,
    /// Whether it runs when it comes from the log or a primary.
    pub(super) is_replayed: bool,
    pub subcommands: &'static [Command],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Access {
    #[default]
    Read,
    /// A write that only takes data away, and so is still admitted when the disk is nearly full.
    Delete,
    Write,
}

/// Which arguments are keys.
#[derive(Clone, Copy)]
pub enum Keys {
    None,
    /// From `first` to `last` inclusive; a negative `last` counts from the end, -1 being the last.
    Range {
        first: usize,
        last: isize,
        step: usize,
    },
    /// The argument `at` says how many keys follow it, `step` apart. With `destination`, argument 1
    /// is a key as well.
    Counted {
        at: usize,
        step: usize,
        destination: bool,
    },
    /// For keys that follow a keyword. The function must cope with invalid arguments.
    Found(fn(Args) -> KeyIndexes),
}

pub type KeyIndexes = SmallVec<[usize; 4]>;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Run(Handler),
    /// EXEC runs other commands, which a handler cannot.
    Exec,
    /// So does a script.
    Script {
        run: ScriptHandler,
        may_write: bool,
    },
}

type ScriptHandler = fn(&mut super::Engine, Args, &mut super::dispatch::Client, bool) -> Outcome;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InTransaction {
    Queued,
    Immediate,
    Refused,
}

impl Keys {
    pub const FIRST: Self = Self::Range { first: 1, last: 1, step: 1 };
    pub const FIRST_TWO: Self = Self::Range { first: 1, last: 2, step: 1 };
    /// The argument after a subcommand.
    pub const SECOND: Self = Self::Range { first: 2, last: 2, step: 1 };
    pub const ALL: Self = Self::Range { first: 1, last: -1, step: 1 };
    /// All but a timeout at the end.
    pub const ALL_BUT_LAST: Self = Self::Range { first: 1, last: -2, step: 1 };

    /// The keys that follow their number, which is the argument `at`.
    pub const fn counted(at: usize) -> Self {
        Self::Counted { at, step: 1, destination: false }
    }

    #[inline]
    pub fn first<'a>(self, args: &[&'a [u8]]) -> Option<&'a [u8]> {
        let mut first = None;
        self.visit(args, |key| first.replace(key).is_some());
        first
    }

    /// Calls `visit` with each key until it returns false.
    #[inline]
    pub fn visit<'a>(self, args: &[&'a [u8]], mut visit: impl FnMut(&'a [u8]) -> bool) {
        let mut at = |index: usize| args.get(index).is_some_and(|key| visit(key));
        let _ = match self {
            Self::None => true,
            Self::Range { first, last, .. } if first as isize == last => at(first),
            Self::Range { first, last, step } => {
                let last =
                    if last < 0 { args.len().saturating_add_signed(last) } else { last as usize };
                (first..=last).step_by(step).all(at)
            }
            Self::Counted { at: count_at, step, destination } => {
                let count = args.get(count_at).and_then(|count| parse_i64(count)).unwrap_or(0);
                (!destination || at(1))
                    && (count_at + 1..).step_by(step).take(count.max(0) as usize).all(at)
            }
            Self::Found(find) => find(args).into_iter().all(at),
        };
    }
}

impl Command {
    /// A command that changes no data. Its key is its first argument unless `keys` says otherwise.
    pub const fn read(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self::new(name, arity, Action::Run(handler)).keys(Keys::FIRST)
    }

    pub const fn write(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self { access: Access::Write, ..Self::read(name, arity, handler) }
    }

    /// A write that only takes data away: DEL, a pop, a trim.
    pub const fn delete(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self { access: Access::Delete, ..Self::read(name, arity, handler) }
    }

    /// A command about the connection or the server, which has no keys and works during loading.
    pub const fn control(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self {
            while_loading: true,
            is_control: true,
            is_replayed: false,
            ..Self::new(name, arity, Action::Run(handler))
        }
    }

    /// Its own access is `Read`, since each command that it calls is admitted separately.
    pub(super) const fn script(name: &'static str, run: ScriptHandler, may_write: bool) -> Self {
        Self::new(name, -3, Action::Script { run, may_write }).keys(Keys::counted(2))
    }

    #[inline]
    pub(super) fn may_write(&self) -> bool {
        self.access != Access::Read || matches!(self.action, Action::Script { may_write: true, .. })
    }

    pub const fn container(name: &'static str, subcommands: &'static [Self]) -> Self {
        Self { subcommands, ..Self::control(name, -2, |_, _| Err(super::Error::SYNTAX)) }
    }

    pub const fn keys(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    pub const fn elements(self, elements: Elements) -> Self {
        Self { elements: Some(elements), ..self }
    }

    pub(super) const fn new(name: &'static str, arity: i32, action: Action) -> Self {
        Self {
            name,
            id: 0,
            arity,
            access: Access::Read,
            keys: Keys::None,
            elements: None,
            action,
            in_transaction: InTransaction::Queued,
            while_loading: false,
            before_auth: false,
            is_control: matches!(action, Action::Exec),
            is_replayed: !matches!(action, Action::Exec),
            subcommands: &[],
        }
    }

    pub(super) const fn in_transaction(self, in_transaction: InTransaction) -> Self {
        Self { in_transaction, ..self }
    }

    pub(super) const fn while_loading(self, while_loading: bool) -> Self {
        Self { while_loading, ..self }
    }

    pub(super) const fn replayed(self) -> Self {
        Self { is_replayed: true, ..self }
    }

    /// Whether it passes a message on to replicas.
    pub(super) fn publishes(&self) -> bool {
        self.is_control && self.is_replayed
    }

    /// Whether it may move the replication offset, which a pause of writes prevents.
    pub(super) fn adds_to_stream(&self) -> bool {
        self.may_write() || self.publishes() || self.name == "pfcount"
    }

    pub(super) const fn before_auth(self) -> Self {
        Self { before_auth: true, ..self }
    }

    #[inline]
    pub(super) fn accepts(&self, arg_count: usize) -> bool {
        let least = self.arity.unsigned_abs() as usize;
        arg_count == least || (self.arity < 0 && arg_count > least)
    }
}
