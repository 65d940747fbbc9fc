//! More records than fit in memory, handed back in shares that do.
//!
//! - Records with the same key are in the same share, in every spill of the process.
//! - Memory does not grow with the number of records. The rest waits in a file without a name.

use std::cmp::Ordering;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use ahash::{AHashSet, RandomState};

use super::TransferError;
use crate::value::varint;

const PARTS: usize = 256;
const CHUNK_BYTES: usize = 32 << 10;
const SHARE_BYTES: u64 = if cfg!(test) { 4 << 10 } else { 8 << 20 };

/// Keyed, so that no choice of names makes one share large.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub struct Spill {
    parts: Vec<Part>,
    file: Option<File>,
    file_bytes: u64,
}

#[derive(Clone, Default)]
struct Part {
    /// Places in the file, each of whole records.
    chunks: Vec<Range<u64>>,
    newest: Records,
}

/// The keys of one part that fall in one of `slices` slices.
#[derive(Clone, Copy)]
pub struct Share {
    part: usize,
    slice: u64,
    slices: u64,
}

/// Keys and their values, in the order of their arrival.
#[derive(Clone, Default)]
pub struct Records(Vec<u8>);

impl Records {
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        varint::put_bytes(&mut self.0, key);
        varint::put_bytes(&mut self.0, value);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            Some((varint::take_bytes(&mut rest)?, varint::take_bytes(&mut rest)?))
        })
    }

    pub fn byte_len(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Default for Spill {
    fn default() -> Self {
        Self { parts: vec![Part::default(); PARTS], file: None, file_bytes: 0 }
    }
}

impl Spill {
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), TransferError> {
        // Short of a chunk's size, so that the next record seldom doubles the buffer.
        const FULL_BYTES: usize = CHUNK_BYTES - 512;
        let index = HASHER.hash_one(key) as usize % PARTS;
        self.parts[index].newest.push(key, value);
        if self.parts[index].newest.byte_len() >= FULL_BYTES {
            self.write_out(index).map_err(failed)?;
        }
        Ok(())
    }

    fn byte_len(&self) -> u64 {
        self.file_bytes + self.parts.iter().map(|it| it.newest.byte_len() as u64).sum::<u64>()
    }

    fn write_out(&mut self, index: usize) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        let (Part { chunks, newest: Records(bytes) }, start) =
            (&mut self.parts[index], self.file_bytes);
        file.write_all_at(bytes, start)?;
        self.file_bytes += bytes.len() as u64;
        chunks.push(start..self.file_bytes);
        bytes.clear();
        bytes.shrink_to(CHUNK_BYTES);
        Ok(())
    }

    /// Shares that cover all of `spills`, each small enough to load from all of them at once.
    pub fn shares(spills: &[&Self]) -> impl Iterator<Item = Share> {
        (0..PARTS).flat_map(move |part| {
            let chunks = spills.iter().flat_map(|spill| &spill.parts[part].chunks);
            let slices = 1 + chunks.map(|it| it.end - it.start).sum::<u64>() / SHARE_BYTES;
            (0..slices).map(move |slice| Share { part, slice, slices })
        })
    }

    pub fn load(&self, share: Share) -> Result<Records, TransferError> {
        let (Part { chunks, newest }, mut loaded) = (&self.parts[share.part], Records::default());
        let mut keep = |records: &Records| match share.slices {
            1 => loaded.0.extend_from_slice(&records.0),
            _ => records
                .iter()
                .filter(|(key, _)| (HASHER.hash_one(key) >> 32) % share.slices == share.slice)
                .for_each(|(key, value)| loaded.push(key, value)),
        };
        let mut chunk = Records::default();
        for place in chunks {
            let file = self.file.as_ref().expect("a chunk was written to it");
            chunk.0.resize((place.end - place.start) as usize, 0);
            file.read_exact_at(&mut chunk.0, place.start).map_err(failed)?;
            keep(&chunk);
        }
        keep(newest);
        Ok(loaded)
    }

    /// The first record of each key, sorted by `order` unless they are too many for that.
    pub fn sorted(
        &self,
        order: fn(&[u8], &[u8]) -> Ordering,
    ) -> impl Iterator<Item = Result<[Vec<u8>; 2], TransferError>> {
        const MAX_SORTED_BYTES: u64 = 4 << 20;
        let mut shares = Self::shares(&[self]).collect::<Vec<_>>().into_iter();
        let at_once = if self.byte_len() > MAX_SORTED_BYTES { 1 } else { shares.len() };
        let groups = (0..shares.len() / at_once).map(move |_| {
            let mut group = Vec::new();
            self.visit_in(shares.by_ref().take(at_once), |key, value, is_repeat| {
                group.extend((!is_repeat).then(|| [key, value].map(Vec::from)));
                Ok(())
            })?;
            group.sort_unstable_by(|one, other| order(&one[0], &other[0]));
            Ok(group)
        });
        groups.flat_map(|group: Result<Vec<_>, _>| match group {
            Ok(group) => group.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    /// Visits each record's key and value, and tells whether the key has come before.
    pub fn visit(
        &self,
        visit: impl FnMut(&[u8], &[u8], bool) -> Result<(), TransferError>,
    ) -> Result<(), TransferError> {
        self.visit_in(Self::shares(&[self]), visit)
    }

    pub fn visit_in(
        &self,
        shares: impl Iterator<Item = Share>,
        mut visit: impl FnMut(&[u8], &[u8], bool) -> Result<(), TransferError>,
    ) -> Result<(), TransferError> {
        let mut expected_keys = 0;
        for share in shares {
            let records = self.load(share)?;
            let mut seen = AHashSet::with_capacity(expected_keys);
            records.iter().try_for_each(|(key, value)| visit(key, value, !seen.insert(key)))?;
            expected_keys = seen.len();
        }
        Ok(())
    }
}

fn failed(error: io::Error) -> TransferError {
    TransferError::Refused(format!(
        "cannot keep the names of the keys in {}: {error}. Set TMPDIR to a folder with room.",
        std::env::temp_dir().display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_record_comes_back_once_and_a_repeat_after_the_first() {
        const KEYS: u32 = 6_000;
        let (mut spill, padding) = (Spill::default(), [7; 1_000]);
        for round in 0..2 {
            for key in 0..KEYS {
                spill.push(&key.to_le_bytes(), &padding[round..]).unwrap();
            }
        }
        assert!(Spill::shares(&[&spill]).count() > PARTS, "parts were too small to be sliced");
        let mut visits = vec![0; KEYS as usize];
        let count = |key: &[u8], value: &[u8], is_repeat: bool| {
            let visits = &mut visits[u32::from_le_bytes(key.try_into().unwrap()) as usize];
            assert_eq!((value, is_repeat), (&padding[*visits..], *visits > 0));
            *visits += 1;
            Ok(())
        };
        spill.visit(count).unwrap();
        assert!(visits.iter().all(|&count| count == 2));
        let firsts = spill.sorted(Ord::cmp).map(|record| record.unwrap()[1].len());
        assert_eq!(firsts.collect::<Vec<_>>(), [padding.len(); KEYS as usize]);
    }
}
