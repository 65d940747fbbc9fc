//! The settings about clients that have a syntax of their own.

use super::field::Field;
use super::syntax::Syntax;

/// How much output may wait for a client. 0 bytes means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard_bytes: usize,
    pub soft_bytes: usize,
    /// For how long the soft limit may be passed.
    pub soft_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    /// Only reported back, since replicas are served from disk.
    replica: OutputLimit,
    pub pubsub: OutputLimit,
}

/// An amount of memory, which may be given as a share of `maxmemory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryShare {
    Bytes(usize),
    Percent(usize),
}

/// A file's permissions, in octal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode(pub u32);

impl OutputLimit {
    #[inline]
    pub fn is_broken_by(self, bytes: usize) -> bool {
        self.hard_bytes > 0 && bytes >= self.hard_bytes
    }
}

impl Default for OutputLimits {
    fn default() -> Self {
        let limit =
            |hard_bytes, soft_bytes| OutputLimit { hard_bytes, soft_bytes, soft_seconds: 60 };
        Self {
            normal: OutputLimit::default(),
            replica: limit(256 << 20, 64 << 20),
            pubsub: limit(32 << 20, 8 << 20),
        }
    }
}

impl OutputLimits {
    /// Changes only the classes that `text` names.
    pub(super) fn update(&mut self, text: Vec<u8>) -> Result<(), &'static str> {
        const BAD_NUMBER: &str =
            "Error in hard, soft or soft_seconds setting in buffer limit configuration.";
        let words: Vec<_> = text.split(|&byte| byte == b' ').collect();
        let (groups, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.");
        };
        for &[class, hard, soft, seconds] in groups {
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut self.normal,
                b"replica" | b"slave" => &mut self.replica,
                b"pubsub" => &mut self.pubsub,
                _ => return Err("Invalid client class specified in buffer limit configuration."),
            };
            *limit = OutputLimit {
                hard_bytes: number(Syntax::Size(0), hard).ok_or(BAD_NUMBER)?,
                soft_bytes: number(Syntax::Size(0), soft).ok_or(BAD_NUMBER)?,
                soft_seconds: number(Syntax::Integer(0, i64::MAX), seconds).ok_or(BAD_NUMBER)?,
            };
        }
        Ok(())
    }

    pub(super) fn to_text(self) -> Vec<u8> {
        let classes = [("normal", self.normal), ("slave", self.replica), ("pubsub", self.pubsub)];
        let text = |(class, limit): (&str, OutputLimit)| {
            format!("{class} {} {} {}", limit.hard_bytes, limit.soft_bytes, limit.soft_seconds)
        };
        classes.map(text).join(" ").into_bytes()
    }
}

impl MemoryShare {
    #[inline]
    pub fn bytes(self, maxmemory_bytes: usize) -> usize {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => maxmemory_bytes / 100 * percent,
        }
    }
}

impl Field for MemoryShare {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        let share = match text.strip_suffix(b"%") {
            Some(percent) => number(Syntax::Integer(0, 100), percent).map(Self::Percent),
            None => number(Syntax::Size(0), &text).map(Self::Bytes),
        };
        share.ok_or("argument must be a memory value, or a percentage up to 100%")
    }

    fn to_text(&self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes.to_text(),
            Self::Percent(percent) => format!("{percent}%").into_bytes(),
        }
    }
}

fn number<T: Field>(syntax: Syntax, word: &[u8]) -> Option<T> {
    T::from_text(syntax.normalize(word).ok()?).ok()
}

impl Field for Mode {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        let mode = str::from_utf8(&text).ok().and_then(|text| u32::from_str_radix(text, 8).ok());
        mode.filter(|&mode| mode <= 0o777).map(Self).ok_or("expected octal permissions up to 777")
    }

    fn to_text(&self) -> Vec<u8> {
        format!("{:o}", self.0).into_bytes()
    }
}

/// The letters of `notify-keyspace-events`, a bit for each of `EVENT_LETTERS`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventClasses(u32);

/// `A` stands for the first `IN_ALL` of these.
const EVENT_LETTERS: &[u8] = b"g$lshzxetdanocKEm";
const IN_ALL: usize = 11;
const ALL_EVENTS: u32 = (1 << IN_ALL) - 1;

impl EventClasses {
    #[inline]
    pub fn has(self, letter: u8) -> bool {
        Self::bit(letter).is_some_and(|bit| self.0 & bit != 0)
    }

    /// Whether either kind of channel is chosen.
    #[inline]
    pub fn are_sent(self) -> bool {
        self.0 != 0 && (self.has(b'K') || self.has(b'E'))
    }

    #[inline]
    fn bit(letter: u8) -> Option<u32> {
        EVENT_LETTERS.iter().position(|&known| known == letter).map(|at| 1 << at)
    }
}

impl Field for EventClasses {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        let bits = |letter| if letter == b'A' { Some(ALL_EVENTS) } else { Self::bit(letter) };
        let all = text.into_iter().try_fold(0, |all, letter| Some(all | bits(letter)?));
        all.map(Self).ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnoca'.")
    }

    fn to_text(&self) -> Vec<u8> {
        let (all, from) =
            if self.0 & ALL_EVENTS == ALL_EVENTS { (Some(b'A'), IN_ALL) } else { (None, 0) };
        all.into_iter()
            .chain(EVENT_LETTERS[from..].iter().copied().filter(|&it| self.has(it)))
            .collect()
    }
}
