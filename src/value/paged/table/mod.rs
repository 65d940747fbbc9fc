//! A hash table of shared pages, from byte keys to byte values.
//!
//! - It grows and shrinks by linear hashing: a write splits or merges at most one page.
//! - Every table of a process uses one keyed hash, so a scan cursor stays good even if the table
//!   is rebuilt between two calls. The order of iteration differs between processes.

mod builder;
mod directory;
mod page;
#[cfg(test)]
mod tests;

pub use builder::Builder;
use directory::Directory;
pub use page::Probe;
use page::{KeyHash, Page, Place, Record};

use crate::value::{names, prefetch, varint};

/// The bounds on the mean number of records in a page. Fuller pages save memory and cost time.
const MAX_LOAD: usize = 40;
const MIN_LOAD: usize = 16;

/// A table of keys with values.
pub type Map = Table<true>;

/// A table of keys alone. It takes and gives empty values.
pub type Keys = Table<false>;

#[derive(Clone, Default)]
pub struct Table<const VALUES: bool> {
    pages: Directory<Page>,
    len: usize,
    page_bytes: usize,
    /// No page has more records than this.
    fullest: usize,
}

impl<const VALUES: bool> Table<VALUES> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.page_bytes + self.pages.heap_bytes()
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.find(hash_of(key), key).map(|(_, value)| value)
    }

    #[inline]
    pub fn probe(&self, key: &[u8]) -> Option<Probe<'_>> {
        let KeyHash { bucket, tag } = hash_of(key);
        let page = self.pages.get(self.index_of(bucket))?;
        prefetch(page);
        Some(Probe { page, tag })
    }

    /// Sets a key's value, and tells whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> bool {
        self.upsert(key, |old| (VALUES || old.is_none()).then_some(value))
    }

    /// Shows `decide` the key's value, if any, and stores the one it returns, if any, all in one
    /// lookup. Tells whether a key was added.
    #[inline]
    pub fn upsert<V: AsRef<[u8]>>(
        &mut self,
        key: &[u8],
        decide: impl FnOnce(Option<&[u8]>) -> Option<V>,
    ) -> bool {
        let hash = hash_of(key);
        let (place, old) = self.find(hash, key).unzip();
        let Some(value) = decide(old) else { return false };
        let size = Self::record_size(key, value.as_ref());
        let fill = |record: &mut [u8]| Self::encode(key, value.as_ref(), record);
        if let Some(place) = place {
            self.edit_page(self.index_of(hash.bucket), |page| {
                page.replace(place, hash, size, fill)
            });
            return false;
        }
        if self.len >= self.pages.len() * MAX_LOAD {
            self.split_page();
        }
        self.edit_page(self.index_of(hash.bucket), |page| page.push_new(hash, size, fill));
        self.len += 1;
        true
    }

    /// Tells whether the key was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        self.remove_with(key, |_| ()).is_some()
    }

    /// Removes a key, and returns what `read` makes of its value.
    pub fn remove_with<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let hash = hash_of(key);
        let (place, value) = self.find(hash, key)?;
        let result = read(value);
        self.edit_page(self.index_of(hash.bucket), |page| page.remove(place));
        self.len -= 1;
        if self.pages.len() > 1 && self.len < self.pages.len() * MIN_LOAD {
            self.merge_page();
        }
        Some(result)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        // A page is asked for while the one before it is read.
        let ahead = self.pages.iter().skip(1).map(Some).chain([None]);
        self.pages.iter().zip(ahead).flat_map(|(page, next)| {
            next.inspect(|next| next.touch());
            Self::entries(page)
        })
    }

    /// Visits whole pages from `cursor` on, until it has seen `count` entries, and returns the
    /// next cursor, which is under 2^32. A scan starts and ends with 0, and sees at least once
    /// every key that is in the table all along.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a [u8]),
    ) -> u64 {
        let mut cursor = cursor as u32;
        let mut seen = 0;
        loop {
            let index = self.index_of(cursor);
            let Some(page) = self.pages.get(index) else { return 0 };
            page.touch();
            Self::entries(page).for_each(|(key, value)| visit(key, value));
            seen += page.len().max(1);
            // Read backwards, a page's hashes are one interval, which a split cuts in two. So
            // counting backwards passes every hash once, whatever happens to the pages.
            cursor = (cursor | !self.mask_of(index)).reverse_bits().wrapping_add(1).reverse_bits();
            if cursor == 0 || seen >= count {
                return cursor.into();
            }
        }
    }

    /// Any entry, each as likely as the others.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], &[u8])> {
        if self.is_empty() {
            return None;
        }
        loop {
            let page = self.pages.get(rng.usize(..self.pages.len()))?;
            let slot = rng.usize(..self.fullest.min(self.len));
            if slot < page.len() {
                return Some(Self::decode(page.nth(slot)));
            }
        }
    }

    #[inline]
    fn find(&self, hash: KeyHash, key: &[u8]) -> Option<(Place, &[u8])> {
        let page = self.pages.get(self.index_of(hash.bucket))?;
        let (place, record) = page.find(hash.tag, |it| names::is_same(Self::decode(it).0, key))?;
        Some((place, Self::decode(record).1))
    }

    #[inline]
    fn index_of(&self, bucket: u32) -> usize {
        page_index(bucket, self.pages.len())
    }

    /// The bits that all hashes in a page have in common.
    fn mask_of(&self, index: usize) -> u32 {
        let span = self.pages.len().next_power_of_two();
        let is_split = (index | (span / 2)) < self.pages.len();
        (if is_split { span - 1 } else { span / 2 - 1 }) as u32
    }

    #[inline]
    fn edit_page<T>(&mut self, index: usize, edit: impl FnOnce(&mut Page) -> T) -> T {
        let page = self.pages.edit(index);
        self.page_bytes -= page.heap_bytes();
        let result = edit(page);
        self.page_bytes += page.heap_bytes();
        self.fullest = self.fullest.max(page.len());
        result
    }

    fn split_page(&mut self) {
        let last = self.pages.len();
        self.pages.push(Page::default());
        if last == 0 {
            return;
        }
        let source = self.edit_page(sibling_of(last), std::mem::take);
        let mut rooms = [0; 2];
        let mut sides = Vec::with_capacity(source.len());
        for (_, record) in source.records() {
            let hash = match record {
                Record::Inside(bytes) => hash_of(Self::decode(bytes).0),
                Record::Outside(outsize) => outsize.hash,
            };
            let side = usize::from(self.index_of(hash.bucket) == last);
            rooms[side] += page::footprint(record.bytes().len());
            sides.push(side);
        }
        let mut halves = rooms.map(Page::with_room);
        for ((tag, record), side) in source.records().zip(sides) {
            halves[side].push(tag, record);
        }
        for (index, half) in [sibling_of(last), last].into_iter().zip(halves) {
            self.edit_page(index, |page| *page = half);
        }
    }

    fn merge_page(&mut self) {
        let last = self.pages.pop().expect("there are two pages or more");
        self.page_bytes -= last.heap_bytes();
        self.edit_page(sibling_of(self.pages.len()), |page| {
            let mut merged = Page::with_room(page.used_bytes() + last.used_bytes());
            page.records().chain(last.records()).for_each(|(tag, record)| merged.push(tag, record));
            *page = merged;
        });
    }

    #[inline]
    fn entries(page: &Page) -> impl Iterator<Item = (&[u8], &[u8])> {
        page.records().map(|(_, record)| Self::decode(record.bytes()))
    }

    #[inline]
    fn record_size(key: &[u8], value: &[u8]) -> usize {
        if VALUES { varint::size(key.len() as u64) + key.len() + value.len() } else { key.len() }
    }

    #[inline]
    fn encode(key: &[u8], value: &[u8], record: &mut [u8]) {
        if !VALUES {
            return record.copy_from_slice(key);
        }
        let mut at = 0;
        varint::emit(key.len() as u64, |byte| {
            record[at] = byte;
            at += 1;
        });
        let (key_room, value_room) = record[at..].split_at_mut(key.len());
        key_room.copy_from_slice(key);
        value_room.copy_from_slice(value);
    }

    #[inline]
    fn decode(mut record: &[u8]) -> (&[u8], &[u8]) {
        if !VALUES {
            return (record, &[]);
        }
        (varint::take_bytes(&mut record).expect("`encode` wrote it"), record)
    }
}

#[inline]
fn hash_of(key: &[u8]) -> KeyHash {
    let hash = names::hash(key);
    KeyHash { bucket: hash as u32, tag: (hash >> 56) as u8 }
}

#[inline]
fn page_index(bucket: u32, page_count: usize) -> usize {
    let span = page_count.next_power_of_two();
    let index = bucket as usize & (span - 1);
    if index < page_count { index } else { index - span / 2 }
}

/// The page that the one at `index` was split from.
fn sibling_of(index: usize) -> usize {
    index - (1 << index.ilog2())
}
