//! How a command uses a key, which decides the permission it needs.

use crate::engine::Args;
use crate::engine::args::Keyword;

/// A bit for each of `FLAGS`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KeyUse(u16);

/// As the catalogue writes them, and as COMMAND does.
const FLAGS: [(&str, &str); 9] = [
    ("RO", "RO"),
    ("RW", "RW"),
    ("OW", "OW"),
    ("RM", "RM"),
    ("a", "access"),
    ("u", "update"),
    ("i", "insert"),
    ("d", "delete"),
    ("v", "variable_flags"),
];

const RO: u16 = 1;
const RW: u16 = 1 << 1;
const OW: u16 = 1 << 2;
const RM: u16 = 1 << 3;
const ACCESS: u16 = 1 << 4;
const UPDATE: u16 = 1 << 5;
const INSERT: u16 = 1 << 6;
const DELETE: u16 = 1 << 7;
const VARIABLE: u16 = 1 << 8;

impl KeyUse {
    pub(super) fn parse(text: &str) -> Self {
        let given = (0..).zip(FLAGS).filter(|(_, (short, _))| text.contains(short));
        Self(given.map(|(at, _)| 1 << at).sum())
    }

    pub fn names(self) -> Vec<&'static str> {
        (0..).zip(FLAGS).filter(|(at, _)| self.0 & 1 << at != 0).map(|(_, flag)| flag.1).collect()
    }

    pub fn reads(self) -> bool {
        self.0 & ACCESS != 0
    }

    pub fn writes(self) -> bool {
        self.0 & (UPDATE | INSERT | DELETE) != 0
    }

    /// What these arguments need. A value that looks like an option can only ask for more.
    #[inline]
    pub(super) fn narrowed(self, command: &str, args: Args) -> Self {
        if self.0 & VARIABLE == 0 {
            return self;
        }
        let has = |from: usize, words: &[&str]| {
            args.iter().skip(from).any(|arg| words.contains(&Keyword::new(arg).as_str()))
        };
        Self(match command {
            "set" if has(3, &["GET"]) => RW | ACCESS | UPDATE,
            "set" if has(3, &["IFEQ", "IFNE", "IFDEQ", "IFDNE"]) => RW | UPDATE,
            "set" => OW | UPDATE,
            "bitfield" if !has(2, &["SET", "INCRBY"]) => RO | ACCESS,
            "delex" if args.len() == 2 => RM | DELETE,
            _ => self.0 & !VARIABLE,
        })
    }
}
