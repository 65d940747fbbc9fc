//! What ACL, COMMAND and the manual say of each command, read from `commands.txt`.
//!
//! A command without a line counts as @admin and as reading and writing its keys, so that an
//! omission grants nothing.

mod help;
mod key_use;
#[cfg(test)]
mod manual;
mod usage;

use std::sync::LazyLock;

use ahash::HashMap;
pub use key_use::KeyUse;
pub use usage::Argument;

use super::{Access, Args, Command, Keys, table};

#[rustfmt::skip]
pub const CATEGORIES: [&str; 22] = [
    "keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "array", "bitmap",
    "hyperloglog", "geo", "stream", "pubsub", "admin", "fast", "slow", "blocking", "dangerous",
    "connection", "transaction", "scripting",
];

pub struct About {
    pub group: &'static str,
    pub summary: &'static str,
    /// A bit for each of `CATEGORIES`.
    categories: u32,
    /// Of the first key, and of the others.
    pub key_uses: [KeyUse; 2],
    /// The channels that a user must be allowed. Leaving one needs no permission.
    pub channels: Keys,
}

#[derive(Clone, Copy, Default)]
struct Line {
    /// The group, then what holds for all its commands.
    heading: &'static str,
    traits: &'static str,
    summary: &'static str,
}

static LINES: LazyLock<HashMap<&str, Line>> = LazyLock::new(|| {
    let (mut lines, mut heading) = (HashMap::default(), "");
    for text in include_str!("commands.txt").lines().filter(|text| !text.starts_with('#')) {
        if text.starts_with('[') {
            heading = text.trim_matches(['[', ']']);
        } else if let [name, traits, summary] = text.split(" |").collect::<Vec<_>>()[..] {
            lines.insert(name, Line { heading, traits, summary: summary.trim() });
        } else {
            lines.extend(text.split_whitespace().map(|name| (name, Line::default())));
        }
    }
    lines
});

/// By `Command::id`.
static ABOUT: LazyLock<Vec<About>> = LazyLock::new(|| table::every().map(About::new).collect());

/// Whether Redis or Valkey has a command of this lower-case name.
pub fn is_known(name: &str) -> bool {
    LINES.contains_key(name.strip_suffix("|help").unwrap_or(name))
}

/// The bit of a category, in any letter case.
pub fn category(name: &[u8]) -> Option<u32> {
    CATEGORIES.iter().position(|it| it.as_bytes().eq_ignore_ascii_case(name)).map(|at| 1 << at)
}

impl Line {
    fn of(name: &str) -> Self {
        let help = || {
            let container = LINES.get(name.strip_suffix("|help")?)?;
            Some(Self { traits: "-read", summary: "Lists the subcommands.", ..*container })
        };
        let line = LINES.get(name).copied().or_else(help).filter(|it| !it.summary.is_empty());
        line.unwrap_or(Self { heading: "server", traits: "admin RWau", summary: "" })
    }
}

impl About {
    fn new(command: &Command) -> Self {
        let line = Line::of(command.name);
        let (group, shared) = line.heading.split_once(' ').unwrap_or((line.heading, ""));
        let shared = if command.subcommands.is_empty() { shared } else { "" };
        let bit = |name: &str| category(name.as_bytes()).expect("traits name categories");
        let writes = command.access != Access::Read;
        let mut categories = if writes { bit("write") } else { 0 };
        let mut key_uses = if writes { "RWu" } else { "ROa" };
        for word in shared.split_whitespace().chain(line.traits.split_whitespace()) {
            match word {
                "data" if writes => {}
                "data" => categories |= bit("read"),
                "admin" => categories |= bit("admin") | bit("dangerous"),
                _ if word.starts_with('-') => categories &= !bit(&word[1..]),
                _ if word.starts_with(char::is_uppercase) => key_uses = word,
                _ => categories |= bit(word),
            }
        }
        if categories & bit("fast") == 0 {
            categories |= bit("slow");
        }
        let (first, others) = key_uses.split_once('/').unwrap_or((key_uses, key_uses));
        let channels = match command.name {
            "publish" | "spublish" => Keys::FIRST,
            "subscribe" | "ssubscribe" | "psubscribe" => Keys::ALL,
            _ => Keys::None,
        };
        let key_uses = [first, others].map(KeyUse::parse);
        Self { group, summary: line.summary, categories, key_uses, channels }
    }

    pub fn is_in(&self, category_bit: u32) -> bool {
        self.categories & category_bit != 0
    }

    pub fn categories(&self) -> impl Iterator<Item = &'static str> {
        (0..).zip(CATEGORIES).filter(|(at, _)| self.is_in(1 << at)).map(|(_, name)| name)
    }
}

impl Command {
    #[inline]
    pub fn about(&self) -> &'static About {
        &ABOUT[self.id]
    }

    /// Calls `visit` with each key and how it is used, until it returns false.
    #[inline]
    pub fn visit_key_uses<'a>(
        &self,
        args: Args<'a>,
        mut visit: impl FnMut(&'a [u8], KeyUse) -> bool,
    ) {
        let [first, others] = self.about().key_uses;
        let mut next = first.narrowed(self.name, args);
        self.keys.visit(args, |key| visit(key, std::mem::replace(&mut next, others)));
    }

    /// The shard channels, which fall into slots as keys do.
    pub fn shard_channels(&self) -> Option<Keys> {
        match self.name {
            "spublish" => Some(Keys::FIRST),
            "ssubscribe" | "sunsubscribe" => Some(Keys::ALL),
            _ => None,
        }
    }
}
