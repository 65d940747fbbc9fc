//! The bytes of one simulated file: what reads see, and what a power cut may leave.

use std::sync::Arc;

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;
/// One in this many sectors that reach the disk unsynced does so only in part.
const TEAR_ODDS: u32 = 16;

#[derive(Default)]
pub struct Contents {
    pub cached: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    /// Where each write since the last sync went, and its bytes.
    unsynced: Vec<(usize, Vec<u8>)>,
}

impl Contents {
    pub fn synced(bytes: Arc<Vec<u8>>) -> Self {
        Self { cached: bytes.clone(), durable: bytes, unsynced: Vec::new() }
    }

    pub fn extend(&mut self, len: usize) {
        extend(&mut self.cached, len);
    }

    pub fn write(&mut self, bytes: &[u8], at: usize) {
        put(&mut self.cached, bytes, at);
        self.unsynced.push((at, bytes.into()));
    }

    /// What a write does that fails or is cut off: some of its first sectors arrive.
    pub fn write_partly(&mut self, bytes: &[u8], at: usize, random: &mut Rng) {
        let end = (at + random.usize(..=bytes.len())) / SECTOR_BYTES * SECTOR_BYTES;
        if end > at {
            self.write(&bytes[..end - at], at);
        }
    }

    pub fn sync(&mut self) {
        extend(&mut self.durable, self.cached.len());
        self.unsynced.drain(..).for_each(|(at, bytes)| put(&mut self.durable, &bytes, at));
    }

    /// As in Linux, the pages that were not written count as clean, and stay in the cache.
    pub fn fail_sync(&mut self, random: &mut Rng) {
        self.durable = self.after_power_cut([0, 50][random.usize(..2)], random);
        self.unsynced.clear();
    }

    pub fn drop_cache(&mut self) {
        let len = std::mem::replace(&mut self.cached, self.durable.clone()).len();
        self.extend(len);
        self.unsynced.iter().for_each(|(at, bytes)| put(&mut self.cached, bytes, *at));
    }

    /// The new length, and each sector of each unsynced write, arrives or not by itself.
    pub fn after_power_cut(&self, keep_percent: u32, random: &mut Rng) -> Arc<Vec<u8>> {
        let mut survivor = self.durable.clone();
        if random.u32(..100) < keep_percent {
            extend(&mut survivor, self.cached.len());
        }
        for (start, bytes) in &self.unsynced {
            let (mut at, end) = (*start, survivor.len().min(start + bytes.len()));
            while at < end {
                let next = end.min((at + 1).next_multiple_of(SECTOR_BYTES));
                if random.u32(..100) < keep_percent {
                    let is_torn = random.u32(..TEAR_ODDS) == 0;
                    let until = if is_torn { random.usize(at..next) } else { next };
                    put(&mut survivor, &bytes[at - start..until - start], at);
                }
                at = next;
            }
        }
        survivor
    }
}

fn extend(file: &mut Arc<Vec<u8>>, len: usize) {
    if let Some(growth @ 1..) = len.checked_sub(file.len()) {
        Arc::make_mut(file).extend_from_slice(&vec![0; growth]);
    }
}

fn put(file: &mut Arc<Vec<u8>>, bytes: &[u8], at: usize) {
    extend(file, at + bytes.len());
    Arc::make_mut(file)[at..at + bytes.len()].copy_from_slice(bytes);
}
