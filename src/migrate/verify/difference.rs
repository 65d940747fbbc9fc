//! Says how two fingerprints differ. They are equal if there is nothing to say.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;

use super::fingerprint::{Content, Digest, Fingerprint, Group, Stream, TimedField};
use crate::transfer::{Shown, counted, timestamp};

#[derive(Serialize)]
pub struct Difference {
    /// One of the words that `docs/tools.md` lists.
    pub aspect: &'static str,
    pub text: String,
}

#[derive(Default)]
struct Differences(Vec<Difference>);

/// Neither fingerprint may hold anything that has expired.
pub fn between([a, b]: &[Option<Fingerprint>; 2]) -> Vec<Difference> {
    let mut found = Differences::default();
    match (a, b) {
        (None, None) => {}
        (Some(Fingerprint { content: Content::Unsupported { reason, .. }, .. }), _)
        | (Some(_), Some(Fingerprint { content: Content::Unsupported { reason, .. }, .. })) => {
            found.add("unsupported", format!("cannot be compared: {reason}"))
        }
        (Some(_), None) => found.add("missing", "only in A"),
        (None, Some(_)) => found.add("extra", "only in B"),
        (Some(a), Some(b)) => {
            found.of_content(&a.content, &b.content);
            let deadlines = [a, b].map(|it| it.deadline_ms.map_or("none".into(), timestamp));
            found.unless_same("deadline", "the deadline", deadlines);
        }
    }
    found.0
}

impl Differences {
    fn add(&mut self, aspect: &'static str, text: impl Into<String>) {
        self.0.push(Difference { aspect, text: text.into() });
    }

    fn unless_same<T: PartialEq + Display>(
        &mut self,
        aspect: &'static str,
        what: &str,
        of: [T; 2],
    ) {
        let [a, b] = of;
        if a != b {
            self.add(aspect, format!("{what} is {a} in A and {b} in B"));
        }
    }

    /// `claim` is such as "the values differ", and `unit` is what the digests count.
    fn of_digests(&mut self, aspect: &'static str, claim: &str, unit: &str, [a, b]: [Digest; 2]) {
        let [in_a, in_b] = [a, b].map(|digest| counted(digest.len, unit));
        if a.len != b.len {
            self.add(aspect, format!("{claim} ({in_a} in A, {in_b} in B)"));
        } else if a != b {
            self.add(aspect, format!("{claim} ({in_a} in each)"));
        }
    }

    fn of_values(&mut self, unit: &str, digests: [Digest; 2]) {
        self.of_digests("value", "the values differ", unit, digests);
    }

    fn of_content(&mut self, a: &Content, b: &Content) {
        use Content::{Hash, HyperLogLog, Library, List, Set, SortedSet, Stream, String};
        match (a, b) {
            _ if a == b => {}
            (String(a), String(b)) | (Library(a), Library(b)) => self.of_values("byte", [*a, *b]),
            (List(a), List(b)) => self.of_values("element", [*a, *b]),
            (Set(a), Set(b)) | (SortedSet(a), SortedSet(b)) => self.of_values("member", [*a, *b]),
            (HyperLogLog(_), HyperLogLog(_)) => self.add("value", "the HyperLogLogs differ"),
            (Hash(a, timed_a), Hash(b, timed_b)) => self.of_hashes([(*a, timed_a), (*b, timed_b)]),
            (Stream(a), Stream(b)) => self.of_streams([a, b]),
            _ => self.unless_same("type", "the type", [a, b].map(type_of)),
        }
    }

    fn of_hashes(&mut self, hashes: [(Digest, &[TimedField]); 2]) {
        let [a, b] =
            hashes.map(|(lasting, timed)| lasting.with_all(timed.iter().map(|it| it.hash)));
        self.of_values("field", [a, b]);
        let [timed_a, timed_b] = hashes.map(|(_, timed)| timed);
        let times =
            |fields: &[TimedField]| fields.iter().map(|it| it.deadline_ms).collect::<Vec<_>>();
        // A field with another value has another hash, though its deadline may be the same.
        if times(timed_a) != times(timed_b) || a == b {
            let [in_a, in_b] = [timed_a, timed_b].map(|it| counted(it.len() as u64, "deadline"));
            let text = format!("the deadlines of fields differ ({in_a} in A, {in_b} in B)");
            self.add("field-deadlines", text);
        }
    }

    fn of_streams(&mut self, streams: [&Stream; 2]) {
        self.of_values("entry", streams.map(|it| it.entries));
        self.unless_same("value", "the last id", streams.map(|it| id(it.last_id)));
        let counters = streams[0].counters.zip(streams[1].counters).map(<[_; 2]>::from);
        if let Some(counters) = counters {
            self.unless_same("counters", "entries-added", counters.map(|it| it.0));
            self.unless_same("counters", "max-deleted-entry-id", counters.map(|it| id(it.1)));
        }
        let mut groups = BTreeMap::<_, [Option<&Group>; 2]>::new();
        for (side, stream) in streams.iter().enumerate() {
            stream
                .groups
                .iter()
                .for_each(|it| groups.entry(&it.name).or_default()[side] = Some(it));
        }
        for (name, pair) in groups {
            let group = format!("group \"{}\"", Shown(name));
            match pair {
                [Some(a), Some(b)] => self.of_groups(&group, [a, b], counters.is_some()),
                [Some(_), None] => self.add("group", format!("{group} is only in A")),
                _ => self.add("group", format!("{group} is only in B")),
            }
        }
    }

    fn of_groups(&mut self, name: &str, groups: [&Group; 2], has_counters: bool) {
        let [a, b] = groups;
        let delivered = groups.map(|it| id(it.last_delivered_id));
        self.unless_same("group", &format!("the last id delivered to {name}"), delivered);
        // A server works out a count that it does not know when it next can.
        if let Some(read) = a.entries_read.zip(b.entries_read).filter(|_| has_counters) {
            self.unless_same("counters", &format!("entries-read of {name}"), read.into());
        }
        let claim = format!("the consumers of {name} differ");
        self.of_digests("consumers", &claim, "consumer", groups.map(|it| it.consumers));
        let claim = format!("the pending entries of {name} differ");
        self.of_digests("pending", &claim, "entry", groups.map(|it| it.pending));
        if a.pending == b.pending && a.deliveries != b.deliveries {
            self.add("pending", format!("{claim} in when or how often they were delivered"));
        }
    }
}

fn id((ms, seq): (u64, u64)) -> String {
    format!("{ms}-{seq}")
}

fn type_of(content: &Content) -> &'static str {
    match content {
        Content::String(_) => "string",
        Content::HyperLogLog(_) => "HyperLogLog",
        Content::List(_) => "list",
        Content::Set(_) => "set",
        Content::SortedSet(_) => "zset",
        Content::Hash(..) => "hash",
        Content::Stream(_) => "stream",
        Content::Library(_) => "function",
        Content::Unsupported { .. } => "unsupported",
    }
}
