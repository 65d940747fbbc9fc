//! Builds a table from many distinct keys at once, allocating each page a single time.

use super::page::{self, KeyHash, Outsize, Page, Record};
use super::{MAX_LOAD, Table, hash_of, page_index};

#[derive(Default)]
pub struct Builder<const VALUES: bool> {
    /// The hash and size of each record in `records`.
    slots: Vec<Slot>,
    records: Vec<u8>,
    outsizes: Vec<Outsize>,
}

struct Slot {
    bucket: u32,
    tag: u8,
    size: u8,
}

impl<const VALUES: bool> Builder<VALUES> {
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        let hash @ KeyHash { bucket, tag } = hash_of(key);
        let size = Table::<VALUES>::record_size(key, value);
        let fill = |record: &mut [u8]| Table::<VALUES>::encode(key, value, record);
        match page::slot_size(size) {
            0 => self.outsizes.push(Outsize::new(hash, size, fill)),
            slot_size => {
                let start = self.records.len();
                self.records.resize(start + size, 0);
                fill(&mut self.records[start..]);
                self.slots.push(Slot { bucket, tag, size: slot_size });
            }
        }
    }

    /// `None` if a key was pushed twice.
    pub fn finish(self) -> Option<Table<VALUES>> {
        let len = self.slots.len() + self.outsizes.len();
        let page_count = len.div_ceil(MAX_LOAD);
        let mut rooms = vec![0; page_count];
        self.for_each(|hash, record| {
            rooms[page_index(hash.bucket, page_count)] += page::footprint(record.bytes().len());
        });
        let mut pages: Vec<Page> = rooms.into_iter().map(Page::with_room).collect();
        self.for_each(|hash, record| {
            pages[page_index(hash.bucket, page_count)].push(hash.tag, record);
        });

        let mut table = Table { len, ..Table::default() };
        for page in pages {
            if page.has_repeat(|a, b| Table::<VALUES>::decode(a).0 == Table::<VALUES>::decode(b).0)
            {
                return None;
            }
            table.page_bytes += page.heap_bytes();
            table.fullest = table.fullest.max(page.len());
            table.pages.push(page);
        }
        Some(table)
    }

    #[inline]
    fn for_each(&self, mut visit: impl FnMut(KeyHash, Record<'_>)) {
        let mut rest = self.records.as_slice();
        for &Slot { bucket, tag, size } in &self.slots {
            let record;
            (record, rest) = rest.split_at(size.into());
            visit(KeyHash { bucket, tag }, Record::Inside(record));
        }
        for outsize in &self.outsizes {
            visit(outsize.hash, Record::Outside(outsize));
        }
    }
}
