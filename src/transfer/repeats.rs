//! Finds the keys that a file holds twice, which no server loads.

use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use ahash::AHashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::{Item, Key, Records, Sink, Spill, Subject, TransferError};
use crate::value::varint;

const BATCH_BYTES: usize = 256 << 10;
const MAX_THREADS: usize = 4;

/// It works beside the reading, so that it hardly slows a check down.
pub struct RepeatFinder {
    /// Names, each with its database.
    batch: Records,
    batches: SyncSender<Records>,
    keeper: JoinHandle<Result<Spill, TransferError>>,
}

pub struct Repeats {
    pub count: u64,
    pub example: Subject,
}

impl RepeatFinder {
    pub fn start() -> Self {
        let (batches, received) = mpsc::sync_channel::<Records>(4);
        let keeper = thread::spawn(move || {
            let (mut spill, mut key) = (Spill::default(), Vec::new());
            for batch in received {
                for (name, db) in batch.iter() {
                    key.clear();
                    varint::put(
                        &mut key,
                        u32::from_le_bytes(db.try_into().expect("a number")).into(),
                    );
                    key.extend_from_slice(name);
                    spill.push(&key, &[])?;
                }
            }
            Ok(spill)
        });
        Self { batch: Records::default(), batches, keeper }
    }

    #[inline]
    pub fn note(&mut self, item: Item<'_>) {
        if let Item::Key(Key { db, name, .. }) | Item::Foreign { db, name, .. } = item {
            self.batch.push(name, &(db as u32).to_le_bytes());
            if self.batch.byte_len() >= BATCH_BYTES {
                // A keeper that has stopped tells why at the end.
                let _ = self.batches.send(self.batch.clone());
                self.batch.clear();
            }
        }
    }

    pub fn finish(self) -> Result<Option<Repeats>, TransferError> {
        let _ = self.batches.send(self.batch);
        drop(self.batches);
        let spill = &self.keeper.join().expect("it does not panic")?;
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let found = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads)
                .map(|it| scope.spawn(move || repeats_in(spill, it, threads)))
                .collect();
            let found = workers.into_iter().map(|it| it.join().expect("it does not panic"));
            found.collect::<Result<Vec<_>, _>>()
        })?;
        Ok(found
            .into_iter()
            .flatten()
            .reduce(|all, it| Repeats { count: all.count + it.count, ..all }))
    }
}

/// Looks at one in every `step` shares.
fn repeats_in(spill: &Spill, first: usize, step: usize) -> Result<Option<Repeats>, TransferError> {
    let mut found = None;
    spill.visit_in(
        Spill::shares(&[spill]).skip(first).step_by(step),
        |mut key, _, is_repeat| {
            if is_repeat {
                let db = varint::take(&mut key).expect("it starts with its database") as usize;
                let first = || Repeats { count: 0, example: Subject::Key { db, name: key.into() } };
                found.get_or_insert_with(first).count += 1;
            }
            Ok(())
        },
    )?;
    Ok(found)
}

/// Lets `salvage` pass on only the first key of each name: damage can turn one name into another.
pub fn once_each(
    sink: &mut dyn Sink,
    losses: &mut Vec<String>,
    salvage: impl FnOnce(&mut dyn Sink, &mut Vec<String>) -> Result<(), TransferError>,
) -> Result<(), TransferError> {
    let (mut seen, mut repeated) = (AHashSet::new(), Vec::new());
    let mut first_only = |item: Item| match item {
        Item::Key(key) if !seen.insert((key.db, xxh3_128(key.name))) => {
            repeated.push(format!("A second value of {}.", item.subject()));
            Ok(())
        }
        item => sink.put(item),
    };
    salvage(&mut first_only, losses)?;
    losses.extend(repeated);
    Ok(())
}
