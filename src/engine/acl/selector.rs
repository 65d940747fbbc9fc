//! One set of permissions. A command is allowed if one selector allows it with all its arguments.

use crate::config::Channels;
use crate::engine::{Args, Command, catalogue, table};
use crate::resp::glob;

pub const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";
const AFTER_ALL_KEYS: &str = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not \
    valid and does not have any effect. Try 'resetkeys' to start with an empty list of patterns";
const AFTER_ALL_CHANNELS: &str = "Adding a pattern after the * pattern (or the 'allchannels' flag) \
    is not valid and does not have any effect. Try 'resetchannels' to start with an empty list of \
    channels";

/// In rising order of how near the command came to being allowed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial<'a> {
    Command,
    Key(&'a [u8]),
    Channel(&'a [u8]),
}

#[derive(Clone)]
pub struct Selector {
    /// By `Command::id`.
    commands: Vec<bool>,
    /// Commands that are allowed only with a certain first argument, as in `+select|0`.
    first_args: Vec<(usize, String)>,
    starts_from_all: bool,
    /// The rules since `+@all` or `-@all`, in lower case.
    command_rules: Vec<String>,
    has_all_keys: bool,
    keys: Vec<KeyPattern>,
    has_all_channels: bool,
    channels: Vec<Vec<u8>>,
}

#[derive(Clone)]
struct KeyPattern {
    pattern: Vec<u8>,
    reads: bool,
    writes: bool,
}

impl Selector {
    pub fn new(channels: Channels) -> Self {
        Self {
            commands: vec![false; table::every().len()],
            first_args: Vec::new(),
            starts_from_all: false,
            command_rules: Vec::new(),
            has_all_keys: false,
            keys: Vec::new(),
            has_all_channels: channels == Channels::All,
            channels: Vec::new(),
        }
    }

    pub fn allows_everything(&self) -> bool {
        self.has_all_keys && self.has_all_channels && !self.commands.contains(&false)
    }

    #[inline]
    pub fn check<'a>(&self, command: &Command, args: Args<'a>) -> Result<(), Denial<'a>> {
        let is_first_arg = |(id, text): &(usize, String)| {
            *id == command.id
                && args.get(1).is_some_and(|it| it.eq_ignore_ascii_case(text.as_bytes()))
        };
        if !self.commands[command.id]
            && !command.before_auth
            && !self.first_args.iter().any(is_first_arg)
        {
            return Err(Denial::Command);
        }
        let mut outcome = Ok(());
        if !self.has_all_keys {
            command.visit_key_uses(args, |key, usage| {
                let allows = |it: &KeyPattern| {
                    (it.reads || !usage.reads())
                        && (it.writes || !usage.writes())
                        && glob::matches(&it.pattern, key)
                };
                outcome = self.keys.iter().any(allows).then_some(()).ok_or(Denial::Key(key));
                outcome.is_ok()
            });
        }
        if !self.has_all_channels && outcome.is_ok() {
            command.about().channels.visit(args, |name| {
                let is_allowed = self.allows_channel(name, command.name == "psubscribe");
                outcome = is_allowed.then_some(()).ok_or(Denial::Channel(name));
                is_allowed
            });
        }
        outcome
    }

    /// A subscription to a pattern needs that very pattern.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |it: &Vec<u8>| if is_pattern { it == name } else { glob::matches(it, name) };
        self.has_all_channels || self.channels.iter().any(allows)
    }

    pub fn reads_every_key(&self) -> bool {
        self.has_all_keys || self.keys.iter().any(|it| it.reads && it.pattern == b"*")
    }

    pub fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        match &rule.to_ascii_lowercase()[..] {
            b"allkeys" | b"~*" => (self.has_all_keys, self.keys) = (true, Vec::new()),
            b"resetkeys" => (self.has_all_keys, self.keys) = (false, Vec::new()),
            b"allchannels" | b"&*" => (self.has_all_channels, self.channels) = (true, Vec::new()),
            b"resetchannels" => (self.has_all_channels, self.channels) = (false, Vec::new()),
            b"allcommands" | b"+@all" => self.reset_commands(true),
            b"nocommands" | b"-@all" => self.reset_commands(false),
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] => self.add_channels(&rule[1..])?,
            lowercase @ [b'+' | b'-', ..] => {
                self.add_command_rule(str::from_utf8(lowercase).map_err(|_| UNKNOWN)?)?;
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn reset_commands(&mut self, allows: bool) {
        self.commands.fill(allows);
        (self.starts_from_all, self.first_args, self.command_rules) = (allows, vec![], vec![]);
    }

    fn add_command_rule(&mut self, rule: &str) -> Result<(), &'static str> {
        let (allows, name) = (rule.starts_with('+'), &rule[1..]);
        let covers = |other: &str| {
            other.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('|'))
        };
        if let Some(category) = name.strip_prefix('@') {
            let bit = catalogue::category(category.as_bytes()).ok_or(UNKNOWN)?;
            self.set_commands(allows, |command| command.about().is_in(bit));
        } else if catalogue::is_known(name) {
            self.set_commands(allows, |command| covers(command.name));
        } else {
            let (parent, first_arg) = name.rsplit_once('|').filter(|_| allows).ok_or(UNKNOWN)?;
            let command = table::named(parent).filter(|it| it.subcommands.is_empty());
            let id = command.ok_or(UNKNOWN)?.id;
            if parent.contains('|') {
                return Err("Allowing first-arg of a subcommand is not supported");
            }
            if first_arg.is_empty() || !is_one_word(first_arg.as_bytes()) {
                return Err(SYNTAX);
            }
            if !self.first_args.contains(&(id, first_arg.into())) {
                self.first_args.push((id, first_arg.into()));
            }
        }
        self.command_rules.retain(|earlier| !covers(&earlier[1..]));
        self.command_rules.push(rule.into());
        Ok(())
    }

    fn set_commands(&mut self, allows: bool, is_meant: impl Fn(&Command) -> bool) {
        for command in table::every().filter(|command| is_meant(command)) {
            self.commands[command.id] = allows;
            self.first_args.retain(|(id, _)| *id != command.id);
        }
    }

    /// `~pattern`, or `%R~`, `%W~` or `%RW~` before it.
    fn add_keys(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        if self.has_all_keys {
            return Err(AFTER_ALL_KEYS);
        }
        let (lead, pattern) = rule.split_at(memchr::memchr(b'~', rule).ok_or(SYNTAX)?);
        let (reads, writes) = match &lead.to_ascii_uppercase()[..] {
            b"" | b"%RW" | b"%WR" => (true, true),
            b"%R" => (true, false),
            b"%W" => (false, true),
            _ => return Err(SYNTAX),
        };
        let pattern = is_one_word(pattern).then(|| pattern[1..].to_vec()).ok_or(SYNTAX)?;
        match self.keys.iter_mut().find(|it| it.pattern == pattern) {
            Some(same) => (same.reads, same.writes) = (same.reads || reads, same.writes || writes),
            None => self.keys.push(KeyPattern { pattern, reads, writes }),
        }
        // That is written as `~*`, after which a saved file could not add the other patterns.
        if self.keys.iter().any(|it| it.reads && it.writes && it.pattern == b"*") {
            (self.has_all_keys, self.keys) = (true, Vec::new());
        }
        Ok(())
    }

    fn add_channels(&mut self, pattern: &[u8]) -> Result<(), &'static str> {
        if self.has_all_channels {
            return Err(AFTER_ALL_CHANNELS);
        }
        if !is_one_word(pattern) {
            return Err(SYNTAX);
        }
        if !self.channels.iter().any(|it| it == pattern) {
            self.channels.push(pattern.into());
        }
        Ok(())
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        let start = if self.starts_from_all { "+@all" } else { "-@all" };
        [start]
            .into_iter()
            .chain(self.command_rules.iter().map(|it| &**it))
            .map(Vec::from)
            .collect()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let rule = |it: &KeyPattern| match (it.reads, it.writes) {
            (true, true) => [b"~", &it.pattern[..]].concat(),
            (true, false) => [b"%R~", &it.pattern[..]].concat(),
            (false, _) => [b"%W~", &it.pattern[..]].concat(),
        };
        if self.has_all_keys { vec![b"~*".into()] } else { self.keys.iter().map(rule).collect() }
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        let rules = self.channels.iter().map(|pattern| [b"&", &pattern[..]].concat());
        if self.has_all_channels { vec![b"&*".into()] } else { rules.collect() }
    }

    /// The rules that make this selector, whatever `acl-pubsub-default` is.
    pub fn rules(&self) -> Vec<Vec<u8>> {
        let reset = Vec::from_iter((!self.has_all_channels).then(|| b"resetchannels".to_vec()));
        [self.key_rules(), reset, self.channel_rules(), self.command_rules()].concat()
    }
}

/// Whether `text` would be read back from a line of the ACL file as it is.
pub fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| byte.is_ascii_whitespace() || matches!(byte, 0 | 0x0b))
}
