//! Loads an RDB into a keyspace. One thread reads, and all of them decode.

use std::io::Read;
use std::sync::mpsc::{self, Receiver, TrySendError};
use std::thread;

use parking_lot::Mutex;

use super::{Loader, Skipped, Unloadable};
use crate::config::Config;
use crate::interop::{Cause, Decoder, Event, RawBatch, RawValue, RdbReader, ReadError, Record};
use crate::keyspace::{Contents, KeyHasher, Keyspace, Libraries, Staging};
use crate::log::random_bytes;
use crate::value::{Value, ValueRef};

const BATCH_BYTES: usize = if cfg!(test) { 100 } else { 256 << 10 };
/// More than this would only wait for the reader.
const MAX_HELPERS: usize = 3;

/// One thread's share of the keys.
struct Builder {
    decoder: Decoder,
    staging: Staging,
    expiry_ms: u64,
}

impl Loader<'_> {
    /// Reads to the RDB's end. Keys and fields whose deadline is before `expiry_ms` are left out:
    /// a primary gives the time, and a replica 0.
    pub fn load_rdb(
        &mut self,
        reader: &mut RdbReader<impl Read>,
        expiry_ms: u64,
    ) -> Result<Keyspace, Unloadable> {
        let (config, mut keyspace) = (self.config, self.empty_keyspace());
        let new_builder = || Builder::new(config, &keyspace, expiry_ms);
        let helpers = thread::available_parallelism().map_or(0, |count| count.get() - 1);
        let helpers = helpers.min(MAX_HELPERS);
        let (sender, receiver) = mpsc::sync_channel(2 * helpers);
        let (receiver, spares) = (Mutex::new(receiver), Mutex::new(Vec::new()));
        let (libraries, stagings) = thread::scope(|scope| {
            let (receiver, spares) = (&receiver, &spares);
            let spawn = |builder: Builder| scope.spawn(move || builder.help(receiver, spares));
            let helpers: Vec<_> = (0..helpers).map(|_| spawn(new_builder())).collect();
            let mut own = new_builder();
            let read = self.read_records(reader, |batch| {
                let full = std::mem::replace(batch, spares.lock().pop().unwrap_or_default());
                match sender.try_send(full) {
                    Ok(()) => Ok(()),
                    Err(TrySendError::Full(full) | TrySendError::Disconnected(full)) => {
                        own.add_batch(full, spares)
                    }
                }
            });
            drop(sender);
            let built = helpers.into_iter().map(|helper| helper.join().expect("it does not panic"));
            let stagings: Result<Vec<_>, _> = built.chain([Ok(own.staging)]).collect();
            Ok::<_, Unloadable>((read?, stagings?))
        })?;
        keyspace.set_libraries(libraries);
        keyspace.filled_from(stagings).map_err(|duplicate| Unloadable::Duplicate(duplicate.0))
    }

    pub(super) fn empty_keyspace(&self) -> Keyspace {
        Keyspace::new(self.config.databases, KeyHasher::new(u64::from_le_bytes(random_bytes())))
    }

    /// Hands the keys to `take`, which must leave the batch empty.
    fn read_records(
        &mut self,
        reader: &mut RdbReader<impl Read>,
        mut take: impl FnMut(&mut RawBatch) -> Result<(), ReadError>,
    ) -> Result<Libraries, Unloadable> {
        let (mut batch, mut libraries) = (RawBatch::default(), Libraries::default());
        while let Some(event) = reader.next_raw()? {
            match event {
                Event::Key(record) if record.db >= self.config.databases => {
                    return Err(Unloadable::Database(record.db));
                }
                Event::Key(record) => {
                    batch.push(&record);
                    if batch.byte_len() >= BATCH_BYTES {
                        take(&mut batch)?;
                    }
                }
                Event::Function(code) => drop(libraries.add(code, false)?),
                Event::Uncarried(Record { db, key, offset, value: reason, .. }) => {
                    let Some(skipped) = &mut self.skipped else {
                        let (key, cause) = (Some(key.into()), Cause::Uncarried(reason));
                        return Err(ReadError { offset, key, cause }.into());
                    };
                    skipped.push(Skipped { db, key: key.into(), reason });
                }
                // Redis 8's bundled modules write some even if they were never used.
                Event::ModuleAux { module } => {
                    tracing::warn!(
                        "The module {module}'s own state, which holds no keys, is left out"
                    );
                }
            }
        }
        take(&mut batch)?;
        Ok(libraries)
    }
}

impl Builder {
    fn new(config: &Config, keyspace: &Keyspace, expiry_ms: u64) -> Self {
        Self {
            decoder: Decoder::new(&config.encodings),
            staging: Staging::new(keyspace),
            expiry_ms,
        }
    }

    fn help(
        mut self,
        batches: &Mutex<Receiver<RawBatch>>,
        spares: &Mutex<Vec<RawBatch>>,
    ) -> Result<Staging, ReadError> {
        loop {
            let Ok(batch) = batches.lock().recv() else { return Ok(self.staging) };
            self.add_batch(batch, spares)?;
        }
    }

    fn add_batch(
        &mut self,
        mut batch: RawBatch,
        spares: &Mutex<Vec<RawBatch>>,
    ) -> Result<(), ReadError> {
        batch.iter().try_for_each(|record| self.add(&record))?;
        if batch.byte_len() < 2 * BATCH_BYTES {
            batch.clear();
            spares.lock().push(batch);
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, record: &Record<RawValue>) -> Result<(), ReadError> {
        let has_passed = |time_ms: Option<u64>| time_ms.is_some_and(|ms| ms < self.expiry_ms);
        let Some(value) = self.decoder.decode(record)? else { return Ok(()) };
        if has_passed(record.deadline_ms) {
            return Ok(());
        }
        let live: Option<Value> = has_passed(value.next_deadline_ms())
            .then(|| value.to_value().remove_expired(self.expiry_ms, usize::MAX).0);
        let contents = match live.as_ref().map(Value::as_ref) {
            Some(live) if live.is_vacant() => return Ok(()),
            live => match live.unwrap_or(value) {
                ValueRef::Packed(kind, bytes) => Contents::Packed(kind, bytes),
                ValueRef::Paged(paged) => Contents::Paged(paged.clone()),
            },
        };
        self.staging.add(record.db, record.key, contents, record.deadline_ms);
        Ok(())
    }
}
