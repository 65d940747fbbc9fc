//! Moves entries to new allocations, so that the allocator's pages empty.
//!
//! When values change their size, a few survivors of the old size keep each of its pages in use.
//! The allocator fills one page at a time, so moving every entry once packs them together.
//! Nothing that a client, a capture or the accounting can see changes.

use super::Keyspace;

/// How far a pass has come. Keys may come and go between its steps.
#[derive(Default)]
pub struct Compaction {
    db: usize,
    partition: usize,
    segment: usize,
}

impl Keyspace {
    /// Moves the entries of one segment. Returns false once the pass is over.
    pub fn compact(&mut self, pass: &mut Compaction) -> bool {
        while let Some(table) = self.tables.get_mut(pass.db) {
            let Some(partition) = table.partitions.get_mut(pass.partition) else {
                *pass = Compaction { db: pass.db + 1, ..Compaction::default() };
                continue;
            };
            let Some(segment) = partition.segments.get_mut(pass.segment) else {
                (pass.partition, pass.segment) = (pass.partition + 1, 0);
                continue;
            };
            pass.segment += 1;
            return segment.visit(
                |_| true,
                |entry| {
                    entry.relocate();
                    true
                },
            );
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyspace::{Expiry, KeyHasher};
    use crate::value::{Kind, ValueRef};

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
