//! Writes a value as the plain commands that build it, for an append-only file or a live server.
//!
//! A command holds about [`PIECE_BYTES`] at most, unless one element or stream entry is larger.

mod stream;

use std::io;

use super::encode::typed;
use super::wire::field_deadline;
use super::{Dialect, Needs, WriteError};
use crate::resp::encode;
use crate::resp::float::FloatText;
use crate::value::hash::{HashView, PagedHash};
use crate::value::list::PagedList;
use crate::value::set::PagedSet;
use crate::value::sorted_set::PagedSortedSet;
use crate::value::stream::PagedStream;
use crate::value::string::{PagedString, StrView};
use crate::value::{Kind, ValueRef};

pub const PIECE_BYTES: usize = 64 << 10;

/// Redis gives up a compact encoding for a command with more elements than that can hold.
const PIECE_ELEMENTS: usize = 64;

/// Holds buffers that serve one value after another.
pub struct CommandWriter {
    dialect: Dialect,
    arguments: Vec<u8>,
    command: Vec<u8>,
}

impl CommandWriter {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, arguments: Vec::new(), command: Vec::new() }
    }

    /// Hands `emit` one whole command in RESP at a time. They expect that `key` does not exist, and
    /// each gets a reply that is not an error. The key's deadline comes last.
    pub fn write(
        &mut self,
        key: &[u8],
        deadline_ms: Option<u64>,
        value: ValueRef<'_>,
        mut emit: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<(), WriteError> {
        self.dialect.check(Needs::of(value))?;
        self.arguments.clear();
        let mut out = Commands { writer: self, key, argument_count: 0, emit: &mut emit };
        out.value(value)?;
        if let Some(deadline_ms) = deadline_ms {
            out.start("PEXPIREAT").number(deadline_ms).send()?;
        }
        Ok(())
    }
}

/// The commands for one key.
struct Commands<'a> {
    writer: &'a mut CommandWriter,
    key: &'a [u8],
    argument_count: usize,
    emit: &'a mut dyn FnMut(&[u8]) -> io::Result<()>,
}

impl Commands<'_> {
    /// Begins a command with the words of its name and the key.
    fn start(&mut self, name: &str) -> &mut Self {
        let key = self.key;
        self.words(name).arg(key)
    }

    fn words(&mut self, words: &str) -> &mut Self {
        words.split(' ').fold(self, |out, word| out.arg(word.as_bytes()))
    }

    fn arg(&mut self, arg: &[u8]) -> &mut Self {
        encode::bulk(&mut self.writer.arguments, arg);
        self.argument_count += 1;
        self
    }

    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.arg(itoa::Buffer::new().format(number).as_bytes())
    }

    fn send(&mut self) -> io::Result<()> {
        let CommandWriter { arguments, command, .. } = self.writer;
        command.clear();
        encode::line(command, b'*', std::mem::take(&mut self.argument_count) as i64);
        command.append(arguments);
        (self.emit)(command)
    }

    /// As many commands as it takes to hold what `add` makes of each element.
    fn in_pieces<T>(
        &mut self,
        name: &str,
        mut elements: impl Iterator<Item = T>,
        mut add: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> io::Result<()> {
        while let Some(first) = elements.next() {
            let start_bytes = self.start(name).writer.arguments.len();
            for element in [first].into_iter().chain(&mut elements).take(PIECE_ELEMENTS) {
                if add(self, element).writer.arguments.len() - start_bytes >= PIECE_BYTES {
                    break;
                }
            }
            self.send()?;
        }
        Ok(())
    }

    fn value(&mut self, value: ValueRef<'_>) -> io::Result<()> {
        match value.kind() {
            Kind::String => self.string(typed::<PagedString>(value)),
            Kind::List => {
                self.in_pieces("RPUSH", typed::<PagedList>(value).iter(), |out, it| out.arg(it))
            }
            Kind::Set => {
                self.in_pieces("SADD", typed::<PagedSet>(value).iter(), |out, it| out.arg(&it))
            }
            Kind::SortedSet => {
                let (elements, mut text) = (typed::<PagedSortedSet>(value), FloatText::default());
                self.in_pieces("ZADD", elements.iter(), |out, (member, score)| {
                    out.arg(text.format(score)).arg(member)
                })
            }
            Kind::Hash => self.hash(typed::<PagedHash>(value)),
            Kind::Stream => {
                typed::<PagedStream>(value).existing().map_or(Ok(()), |it| self.stream(it))
            }
        }
    }

    fn string(&mut self, string: StrView<'_>) -> io::Result<()> {
        if let StrView::Packed(bytes) = string {
            return self.start("SET").arg(bytes).send();
        }
        let mut piece = Vec::new();
        (0..string.len().max(1)).step_by(PIECE_BYTES).try_for_each(|offset| {
            piece.resize(PIECE_BYTES.min(string.len() - offset), 0);
            string.read(offset, &mut piece);
            self.start(if offset == 0 { "SET" } else { "APPEND" }).arg(&piece).send()
        })
    }

    fn hash(&mut self, hash: HashView<'_>) -> io::Result<()> {
        let entries = || hash.at(0).iter();
        self.in_pieces("HSET", entries(), |out, entry| out.arg(entry.field).arg(entry.value))?;
        entries().filter_map(|it| Some((it.field, it.deadline_ms?))).try_for_each(|(field, at)| {
            self.start("HPEXPIREAT").number(field_deadline(at)).words("FIELDS 1").arg(field).send()
        })
    }
}
