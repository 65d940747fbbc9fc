//! Parses the notation for one command's arguments. A mistake in a template is a panic.

use std::ops::RangeInclusive;

pub enum Pattern {
    Literal(Vec<u8>),
    Named(&'static str),
    Integer(RangeInclusive<i64>),
    Bytes(RangeInclusive<usize>),
    Filler(RangeInclusive<usize>),
    Earlier(usize),
    /// Pieces glued into one argument.
    Word(Vec<Pattern>),
    Sequence(Vec<Pattern>),
    /// Alternatives with their weights.
    Choice(Vec<(u32, Pattern)>),
    Repeat {
        body: Box<Pattern>,
        /// `None` repeats as often as the latest repeat did.
        times: Option<RangeInclusive<usize>>,
        counted: bool,
    },
}

impl Pattern {
    pub fn parse(text: &'static str) -> Self {
        let mut parser = Parser { text, rest: text };
        let pattern = parser.choice();
        parser.require(parser.rest.is_empty(), "an unmatched bracket");
        pattern
    }

    /// The literals that the first argument can be.
    pub fn first_words(&self) -> Vec<&[u8]> {
        match self {
            Self::Literal(word) => vec![word],
            Self::Word(parts) | Self::Sequence(parts) => parts[0].first_words(),
            Self::Choice(options) => options.iter().flat_map(|(_, it)| it.first_words()).collect(),
            _ => panic!("a template must spell out its command's name"),
        }
    }
}

struct Parser {
    text: &'static str,
    rest: &'static str,
}

impl Parser {
    fn choice(&mut self) -> Pattern {
        let mut options = vec![self.alternative()];
        while self.take("|") {
            options.push(self.alternative());
        }
        Pattern::Choice(options)
    }

    fn alternative(&mut self) -> (u32, Pattern) {
        self.skip_space();
        let weight = if self.take("@") { self.number_until(" ") } else { 1 };
        let mut items = Vec::new();
        loop {
            self.skip_space();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')', ']']) {
                return (weight, Pattern::Sequence(items));
            }
            items.push(self.item());
        }
    }

    fn item(&mut self) -> Pattern {
        let counted = self.take("#");
        let body = if self.take("(") {
            self.group(")")
        } else if self.take("[") {
            Pattern::Choice(vec![(1, self.group("]")), (1, Pattern::Sequence(Vec::new()))])
        } else {
            self.word()
        };
        let times = if self.take("+") {
            Some(1..=4)
        } else if self.take("{") {
            Some(self.number_until(",")..=self.number_until("}"))
        } else if self.take("=") {
            None
        } else {
            self.require(!counted, "a # without a repeat");
            return body;
        };
        Pattern::Repeat { body: Box::new(body), times, counted }
    }

    fn group(&mut self, closing: &str) -> Pattern {
        let inner = self.choice();
        let closed = self.take(closing);
        self.require(closed, "an unclosed bracket");
        inner
    }

    fn word(&mut self) -> Pattern {
        let ends_word = |next: char| next.is_whitespace() || "\\()[]|".contains(next);
        let mut pieces = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(ends_word) {
            if self.take("<") {
                pieces.push(self.placeholder());
                if self.rest.starts_with(['+', '{', '=']) {
                    break;
                }
            } else if self.take("'") {
                let quoted = self.until("'");
                pieces.push(Pattern::Literal(self.unescape(quoted)));
            } else {
                let end = self.rest.find(|next| ends_word(next) || "<'".contains(next));
                let (plain, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
                self.rest = rest;
                let earlier = plain.strip_prefix('$').and_then(|index| index.parse().ok());
                pieces.push(earlier.map_or(Pattern::Literal(plain.into()), Pattern::Earlier));
            }
        }
        self.require(!pieces.is_empty(), "nothing to count");
        Pattern::Word(pieces)
    }

    fn placeholder(&mut self) -> Pattern {
        if self.take("bytes:") {
            Pattern::Bytes(self.range())
        } else if self.take("filler:") {
            Pattern::Filler(self.range())
        } else if self.rest.starts_with(char::is_alphabetic) {
            Pattern::Named(self.until(">"))
        } else {
            Pattern::Integer(self.range())
        }
    }

    fn unescape(&self, quoted: &str) -> Vec<u8> {
        let mut parts = quoted.split("\\x");
        let mut bytes = Vec::from(parts.next().unwrap_or_default());
        for part in parts {
            let byte = part.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
            bytes.push(byte.unwrap_or_else(|| self.fail("a bad escape")));
            bytes.extend(&part.as_bytes()[2..]);
        }
        bytes
    }

    fn range<T: std::str::FromStr>(&mut self) -> RangeInclusive<T> {
        self.number_until("..")..=self.number_until(">")
    }

    fn number_until<T: std::str::FromStr>(&mut self, end: &str) -> T {
        self.until(end).parse().unwrap_or_else(|_| self.fail("a bad number"))
    }

    fn until(&mut self, end: &str) -> &'static str {
        let Some((taken, rest)) = self.rest.split_once(end) else {
            self.fail(&format!("a missing `{end}`"))
        };
        self.rest = rest;
        taken
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\n', '\\']);
    }

    fn require(&self, holds: bool, problem: &str) {
        if !holds {
            self.fail(problem)
        }
    }

    fn fail(&self, problem: &str) -> ! {
        panic!("the template `{}` has {problem} before `{}`", self.text, self.rest)
    }
}
