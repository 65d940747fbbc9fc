//! Moves entries to new allocations, so that the allocator's pages empty.
//!
//! When values change their size, a few survivors of the old size keep each of its pages in use.
//! The allocator fills one page at a time, so moving every entry once packs them together.
//! Nothing that a client, a capture or the accounting can see changes.

use super::table::Place;
use super::{Contents, Entry, Keyspace};
use crate::value::{Kind, ValueRef};

/// A step ends once it has moved this much. A larger value has its pages nearly to itself.
const STEP_BYTES: usize = 256 << 10;

/// How far a pass has come. Keys may come and go between its steps.
#[derive(Default)]
pub struct Compaction {
    db: usize,
    place: Place,
}

impl Keyspace {
    /// Moves some entries of one segment. Returns false once the pass is over.
    pub fn compact(&mut self, pass: &mut Compaction) -> bool {
        while let Some(table) = self.tables.get_mut(pass.db) {
            let place = &mut pass.place;
            let Some(partition) = table.partitions.get(place.partition) else {
                *pass = Compaction { db: pass.db + 1, place: Place::default() };
                continue;
            };
            let Some(slots) = partition.segments.get(place.segment).map(|it| it.slot_count())
            else {
                *place = Place { partition: place.partition + 1, ..Place::default() };
                continue;
            };
            // Not `Table::edit`, which would have a capture copy what does not change.
            table.change(place.partition, |partition| {
                let mut moved_bytes = 0;
                while place.slot < slots && moved_bytes < STEP_BYTES {
                    let segment = &partition.segments[place.segment];
                    segment.get(place.slot + 16).inspect(|upcoming| upcoming.prefetch());
                    if segment.get(place.slot).is_some() {
                        moved_bytes += partition.edit(place.segment, place.slot, relocate);
                    }
                    place.slot += 1;
                }
            });
            if place.slot >= slots {
                (place.segment, place.slot) = (place.segment + 1, 0);
            }
            return true;
        }
        false
    }
}

/// Returns how many bytes that moved. Paged collections stay, since scans' cursors point into them.
fn relocate(entry: &mut Entry) -> usize {
    let is_edited = entry.is_edited();
    match entry.value() {
        ValueRef::Packed(..) => entry.relocate(),
        ValueRef::Paged(old) if old.kind() == Kind::String && old.heap_bytes() <= STEP_BYTES => {
            let mut parts = Vec::new();
            old.write_parts(&mut |part| parts.push(part.to_vec()));
            let new = Kind::String.read_parts(&mut parts.iter()).expect("they were just written");
            entry.replace(Contents::Paged(new), entry.deadline_ms());
        }
        ValueRef::Paged(_) => return 0,
    }
    if is_edited {
        entry.mark_edited();
    }
    entry.heap_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyspace::{Expiry, KeyHasher};
    use crate::value::string::{PagedString, Str};

    #[test]
    fn a_string_of_a_few_pages_moves_whole_and_a_larger_one_stays() {
        for (len, moves) in [(100_000, true), (2 * STEP_BYTES, false)] {
            let mut keyspace = Keyspace::new(1, KeyHasher::new(1));
            let bytes: Vec<u8> = (0..len).map(|at| at as u8 | 1).collect();
            let mut string = Str::default();
            string.write(0, &bytes);
            keyspace.set(b"key", string, Expiry::At(100));
            let address = |keyspace: &Keyspace| {
                let string = keyspace.get::<PagedString>(b"key").unwrap().unwrap();
                assert_eq!(string.to_bytes(), bytes);
                string.runs(0..1).next().unwrap().as_ptr()
            };
            let (before, mut pass) = (address(&keyspace), Compaction::default());
            while keyspace.compact(&mut pass) {}
            assert_eq!(address(&keyspace) != before, moves);
            assert_eq!(keyspace.peek(b"key").unwrap().deadline_ms(), Some(100));
            keyspace.remove(b"key");
            assert_eq!(keyspace.totals().next().unwrap().entry_bytes, 0);
        }
    }

    #[test]
    fn a_pass_moves_every_entry_and_changes_nothing_even_during_a_capture() {
        const KEYS: u64 = 3000;
        let mut keyspace = Keyspace::new(3, KeyHasher::new(1));
        keyspace.select(2);
        for key in 0..KEYS {
            let expiry = if key % 2 == 0 { Expiry::At(100) } else { Expiry::Clear };
            keyspace.set_packed(&key.to_le_bytes(), Kind::String, &vec![7; key as usize], expiry);
        }
        let addresses = |keyspace: &Keyspace| -> Vec<_> {
            let address = |key: u64| {
                let entry = keyspace.peek(&key.to_le_bytes()).unwrap();
                let ValueRef::Packed(_, value) = entry.value() else { panic!("it was packed") };
                assert_eq!(value, vec![7; key as usize]);
                value.as_ptr()
            };
            (0..KEYS).map(address).collect()
        };
        keyspace.start_capture();
        let mut captured = keyspace.next_piece(Vec::new()).unwrap().keys;
        let (before, bytes, mut pass) =
            (addresses(&keyspace), keyspace.used_bytes(), Compaction::default());
        while keyspace.compact(&mut pass) {}

        assert!(addresses(&keyspace).iter().zip(&before).all(|(new, old)| new != old));
        assert_eq!(keyspace.used_bytes(), bytes);
        while let Some(piece) = keyspace.next_piece(Vec::new()) {
            captured += piece.keys;
        }
        assert_eq!(captured, KEYS);
        keyspace.set_time(101, true);
        while !keyspace.sweep().wrapped {}
        assert_eq!(keyspace.stats.expired_keys, KEYS / 2);
    }
}
