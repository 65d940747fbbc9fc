//! A stream as commands. No command sets when a consumer was last seen or active, nor the
//! counts of idempotent ids, so those start afresh.

use std::collections::BTreeSet;
use std::io;

use super::Commands;
use crate::interop::Needs;
use crate::value::stream::{End, Entries, Group, Id, PagedStream, Retention};

impl Commands<'_> {
    pub(super) fn stream(&mut self, stream: &PagedStream) -> io::Result<()> {
        let PagedStream { entries, groups, .. } = stream;
        let stand_ins = self.missing_ids(stream);
        self.entries(entries, &stand_ins)?;
        let added = entries.added.max((entries.len() + stand_ins.len()) as u64);
        self.counters(entries, added)?;
        groups.iter().try_for_each(|(name, group)| self.group(name, group))?;
        if self.holds(Needs::IDEMPOTENCY) {
            self.idempotency(stream)?;
        }
        if stand_ins.is_empty() {
            return Ok(());
        }
        // Trimming, unlike XDEL, leaves the greatest deleted id alone.
        let first_id = entries.peek(End::Front).map_or(Id::MAX, |entry| entry.id);
        self.in_pieces("XDEL", stand_ins.range(first_id..), |out, id| out.id(*id))?;
        self.start("XTRIM").words("MAXLEN").number(entries.len()).send()?;
        self.counters(entries, entries.added)
    }

    fn holds(&self, needs: Needs) -> bool {
        self.writer.dialect.holds().includes(needs)
    }

    fn id(&mut self, id: Id) -> &mut Self {
        self.arg(&id.text())
    }

    /// The deleted entries that are still referred to. Servers take no reference to an entry that
    /// is not there, so each gets a stand-in for a while.
    fn missing_ids(&self, stream: &PagedStream) -> BTreeSet<Id> {
        let PagedStream { entries, groups, idempotency } = stream;
        let pending = groups.iter().flat_map(|(_, it)| it.pending.from(Id::MIN)).map(|it| it.id);
        let producers = idempotency.producers().filter(|_| self.holds(Needs::IDEMPOTENCY));
        let recorded = producers.flat_map(|(_, producer)| producer.messages()).map(|(_, id)| id);
        let ids = pending.chain(recorded).filter(|&id| could_be_added(id, entries));
        ids.filter(|&id| entries.get(id).is_none()).collect()
    }

    fn entries(&mut self, entries: &Entries, stand_ins: &BTreeSet<Id>) -> io::Result<()> {
        if entries.is_empty() && stand_ins.is_empty() {
            return self.start("XADD").words("MAXLEN 0 0-1 x y").send();
        }
        let mut stand_ins = stand_ins.iter().peekable();
        for entry in entries.range(Id::MIN, Id::MAX, End::Front).map(Some).chain([None]) {
            while let Some(&id) = stand_ins.next_if(|&&id| entry.is_none_or(|it| id < it.id)) {
                self.start("XADD").id(id).words("x y").send()?;
            }
            if let Some(entry) = entry {
                let out = self.start("XADD").id(entry.id);
                entry.fields().fold(out, |out, (name, value)| out.arg(name).arg(value)).send()?;
            }
        }
        Ok(())
    }

    fn counters(&mut self, entries: &Entries, added: u64) -> io::Result<()> {
        self.start("XSETID").id(entries.last_id);
        if self.holds(Needs::STREAM_COUNTERS) {
            self.words("ENTRIESADDED").number(added);
            self.words("MAXDELETEDID").id(entries.max_deleted_id.min(entries.last_id));
        }
        self.send()
    }

    fn group(&mut self, name: &[u8], group: &Group) -> io::Result<()> {
        self.start("XGROUP CREATE").arg(name).id(group.last_delivered_id);
        if self.holds(Needs::STREAM_COUNTERS) {
            self.words("ENTRIESREAD").number(group.entries_read.map_or(-1, u64::cast_signed));
        }
        self.send()?;
        for (consumer, _) in group.consumers() {
            self.start("XGROUP CREATECONSUMER").arg(name).arg(consumer).send()?;
        }
        group.pending.by_age().try_for_each(|entry| {
            if entry.owner.is_some() {
                self.start("XCLAIM").arg(name).arg(group.name_of(entry.owner)).number(0);
                self.id(entry.id).words("TIME").number(entry.delivered_ms).words("JUSTID");
            } else {
                self.start("XNACK").arg(name).words("FAIL IDS 1").id(entry.id);
            }
            self.words("RETRYCOUNT").number(entry.deliveries).words("FORCE").send()
        })
    }

    fn idempotency(&mut self, stream: &PagedStream) -> io::Result<()> {
        let retention = stream.idempotency.retention();
        if retention != Retention::default() {
            self.start("XCFGSET").words("IDMP-DURATION").number(retention.seconds);
            self.words("IDMP-MAXSIZE").number(retention.messages).send()?;
        }
        for (name, producer) in stream.idempotency.producers() {
            // Only a file can hold others, and the command refuses them.
            let is_possible = |&(message, id): &(&[u8], Id)| {
                !name.is_empty() && !message.is_empty() && could_be_added(id, &stream.entries)
            };
            for (message, id) in producer.messages().filter(is_possible) {
                self.start("XIDMPRECORD").arg(name).arg(message).id(id).send()?;
            }
        }
        Ok(())
    }
}

fn could_be_added(id: Id, entries: &Entries) -> bool {
    Id::MIN < id && id <= entries.last_id
}
