//! Remembers which keys each command of a batch reads and writes, to judge by the replies which of
//! them the target may now have wrong.

use std::ops::Range;

use super::rewrite::Name;
use super::stale::Stale;
use crate::migrate::record::Part;
use crate::transfer::Remark;

#[derive(Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    /// Each with its database and its place in `bytes`.
    names: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

struct Entry {
    replies: Replies,
    /// Places in `names`.
    inputs: Range<usize>,
    outputs: Range<usize>,
}

/// An entry's replies end at the index `last`, and start after those of the entry before.
pub struct Replies {
    pub last: usize,
    /// Those that must have found something. Any may be an error.
    pub must_find: Range<usize>,
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn add(&mut self, replies: Replies, inputs: &[Name], outputs: &[Name]) {
        // A key that is its own only input cannot make itself more stale.
        let inputs = self.store(if inputs.len() == 1 && inputs == outputs { &[] } else { inputs });
        let outputs = self.store(outputs);
        self.entries.push(Entry { replies, inputs, outputs });
    }

    /// Marks the outputs of each command that failed, missed a key, or read a stale one.
    pub fn settle(&mut self, remarks: &[Remark], stale: &mut Stale) {
        let mut remarks = remarks.iter().peekable();
        for Entry { replies, inputs, outputs } in &self.entries {
            let mut is_wrong = false;
            while let Some(remark) = remarks.next_if(|remark| remark.index <= replies.last) {
                is_wrong |= remark.error.is_some() || replies.must_find.contains(&remark.index);
            }
            let spreader = self.named(inputs).find(|&input| !stale.is_empty() && stale.has(input));
            if is_wrong || spreader.is_some() {
                let is_news =
                    self.named(outputs).fold(false, |any, it| stale.mark(it, Part::Whole) | any);
                spreader.filter(|_| is_news).into_iter().for_each(|it| stale.note_spreader(it));
            }
        }
        self.entries.clear();
        self.names.clear();
        self.bytes.clear();
    }

    #[inline]
    fn store(&mut self, names: &[Name]) -> Range<usize> {
        for &(db, name) in names {
            self.bytes.extend_from_slice(name);
            self.names.push((db, self.bytes.len() - name.len()..self.bytes.len()));
        }
        self.names.len() - names.len()..self.names.len()
    }

    fn named(&self, places: &Range<usize>) -> impl Iterator<Item = Name<'_>> {
        self.names[places.clone()].iter().map(|(db, at)| (*db, &self.bytes[at.clone()]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_key_spoils_what_is_later_made_from_it_and_nothing_else() {
        let [a, b, c, d, e] = [b"a", b"b", b"c", b"d", b"e"].map(|name| (0, &name[..]));
        let (mut ledger, mut stale) = (Ledger::default(), Stale::default());
        ledger.add(Replies { last: 0, must_find: 0..0 }, &[a], &[d]);
        ledger.add(Replies { last: 2, must_find: 1..2 }, &[a], &[a]);
        ledger.add(Replies { last: 3, must_find: 0..0 }, &[a], &[b]);
        ledger.add(Replies { last: 4, must_find: 0..0 }, &[], &[c]);
        ledger.add(Replies { last: 5, must_find: 0..0 }, &[], &[e]);
        let remarks = [(1, None), (4, None), (5, Some("ERR".into()))];
        ledger.settle(&remarks.map(|(index, error)| Remark { index, error }), &mut stale);
        assert_eq!([a, b, c, d, e].map(|name| stale.has(name)), [true, true, false, false, true]);
    }
}
