//! Each command's arguments, read from `usage.txt`. redis-cli makes its hints of them.

use std::iter::Peekable;
use std::sync::LazyLock;

use ahash::HashMap;

use super::Command;
use crate::resp::Reply;

#[derive(Default)]
pub struct Argument {
    /// A word that is typed as it stands, before any value or parts.
    keyword: Option<&'static str>,
    shape: Shape,
    is_optional: bool,
    repeats: bool,
    repeats_keyword: bool,
}

#[derive(Default)]
enum Shape {
    #[default]
    KeywordAlone,
    Value(&'static str),
    Sequence(Vec<Argument>),
    Choice(Vec<Argument>),
}

type Words = Peekable<std::vec::IntoIter<&'static str>>;

static USAGES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("usage.txt").lines().filter(|line| !line.starts_with('#'));
    let lines = lines.filter_map(|line| line.split_once(": "));
    lines.flat_map(|(names, usage)| names.split(' ').map(move |name| (name, usage))).collect()
});

impl Command {
    /// As the manual shows it. It is empty for a command without arguments.
    pub fn usage(&self) -> &'static str {
        USAGES.get(self.name).copied().unwrap_or_default()
    }

    pub fn arguments(&self) -> Vec<Argument> {
        const MARKS: [char; 5] = ['[', ']', '<', '>', '.'];
        let pieces = self.usage().split(' ').flat_map(|word| word.split_inclusive(MARKS));
        let words =
            pieces.flat_map(|it| <[_; 2]>::from(it.split_at(it.trim_end_matches(MARKS).len())));
        sequence(&mut Vec::from_iter(words.filter(|it| !it.is_empty())).into_iter().peekable())
    }
}

fn sequence(words: &mut Words) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some(word) = words.next_if(|it| !["|", "]", ">"].contains(it)) {
        let mut argument = match word {
            "[" | "<" => Argument { is_optional: word == "[", ..group(words) },
            _ if word.starts_with(char::is_lowercase) => Argument::of(Shape::Value(word)),
            _ => Argument { keyword: Some(word), ..Argument::default() },
        };
        while words.next_if_eq(&".").is_some() {
            (argument.repeats, argument.repeats_keyword) = (true, argument.keyword.is_some());
        }
        arguments.push(argument);
    }
    arguments
}

/// Reads through the closing bracket.
fn group(words: &mut Words) -> Argument {
    let mut choices = vec![Argument::joined(sequence(words))];
    while words.next() == Some("|") {
        choices.push(Argument::joined(sequence(words)));
    }
    if choices.len() == 1 { choices.remove(0) } else { Argument::of(Shape::Choice(choices)) }
}

impl Argument {
    fn of(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }

    /// A leading keyword belongs to what follows it.
    fn joined(mut parts: Vec<Self>) -> Self {
        match &parts[..] {
            [_] => parts.remove(0),
            [Self { shape: Shape::KeywordAlone, is_optional: false, .. }, next, ..]
                if next.keyword.is_none() && !next.is_optional =>
            {
                Self { keyword: parts.remove(0).keyword, ..Self::joined(parts) }
            }
            _ => Self::of(Shape::Sequence(parts)),
        }
    }

    fn name(&self) -> &'static str {
        match &self.shape {
            Shape::Value(name) => name,
            Shape::KeywordAlone => self.keyword.unwrap_or_default(),
            Shape::Sequence(parts) | Shape::Choice(parts) => parts.first().map_or("", Self::name),
        }
    }

    /// As COMMAND DOCS gives it. Every value has the type `string`.
    fn describe(&self, reply: &mut Reply) {
        let (kind, parts) = match &self.shape {
            Shape::KeywordAlone => ("pure-token", &[][..]),
            Shape::Value(_) => ("string", &[][..]),
            Shape::Sequence(parts) => ("block", &parts[..]),
            Shape::Choice(parts) => ("oneof", &parts[..]),
        };
        let flags = [
            ("optional", self.is_optional),
            ("multiple", self.repeats),
            ("multiple_token", self.repeats_keyword),
        ];
        let flags: Vec<_> = flags.iter().filter(|it| it.1).map(|it| it.0).collect();
        let extras = [self.keyword.is_some(), !flags.is_empty(), !parts.is_empty()];
        reply.map(2 + extras.iter().filter(|it| **it).count());
        ["name", &self.name().to_lowercase(), "type", kind].iter().for_each(|it| reply.bulk(it));
        self.keyword.into_iter().flat_map(|it| ["token", it]).for_each(|it| reply.bulk(it));
        if !flags.is_empty() {
            reply.bulk("flags");
            reply.set(flags.len());
            flags.iter().for_each(|flag| reply.status(flag));
        }
        Self::describe_all(parts, reply);
    }

    /// Adds one pair to a map, or none if there are no arguments.
    pub fn describe_all(arguments: &[Self], reply: &mut Reply) {
        if !arguments.is_empty() {
            reply.bulk("arguments");
            reply.array(arguments.len());
            arguments.iter().for_each(|argument| argument.describe(reply));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::table;

    /// The fewest words that it takes, and whether it can take more.
    fn extent(argument: &Argument) -> (usize, bool) {
        let (least, varies) = match &argument.shape {
            Shape::KeywordAlone => (0, false),
            Shape::Value(_) => (1, false),
            Shape::Sequence(parts) => extent_of_all(parts),
            Shape::Choice(parts) => {
                let least = parts.iter().map(|it| extent(it).0).min().unwrap();
                (least, parts.iter().any(|it| extent(it) != (least, false)))
            }
        };
        let least = least + usize::from(argument.keyword.is_some());
        if argument.is_optional { (0, true) } else { (least, varies || argument.repeats) }
    }

    fn extent_of_all(parts: &[Argument]) -> (usize, bool) {
        parts.iter().map(extent).fold((0, false), |all, one| (all.0 + one.0, all.1 || one.1))
    }

    #[test]
    fn every_usage_agrees_with_its_commands_arity() {
        // Their arity admits requests that the handler refuses, or words that mean nothing.
        let is_loose = |name| ["client|kill", "lolwut", "psync", "quit", "xcfgset"].contains(&name);
        let disagrees = |command: &&Command| {
            let (least, varies) = extent_of_all(&command.arguments());
            let words = (least + command.name.split('|').count()) as i32;
            command.arity != if varies { -words } else { words }
        };
        let commands = table::every().filter(|it| it.subcommands.is_empty() && !is_loose(it.name));
        assert_eq!(commands.filter(disagrees).map(|it| it.name).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn a_keyword_repeats_with_its_value_only_if_the_group_does() {
        let described = |name, index: usize| {
            let mut reply = Reply::default();
            table::named(name).unwrap().arguments()[index].describe(&mut reply);
            let text = String::from_utf8(reply.bytes).unwrap();
            text.lines().filter(|it| !it.starts_with('$')).collect::<Vec<_>>().join(" ")
        };
        let flags = "flags *3 +optional +multiple +multiple_token";
        assert_eq!(described("sort", 3), format!("*8 name pattern type string token GET {flags}"));
        let flags = "flags *2 +optional +multiple";
        assert_eq!(
            described("zunion", 2),
            format!("*8 name weight type string token WEIGHTS {flags}")
        );
    }
}
