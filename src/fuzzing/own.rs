//! Our own formats.

use super::values::{DATABASES, Data, PartList, assert_safe};
use crate::disk::{BLOCK_BYTES, Mapped};
use crate::log::Segment;
use crate::repository::Repository;
use crate::snapshot::Snapshot;
use crate::value::{Kind, ValueRef};

/// This much of an input stands for a segment's first block.
pub const SEGMENT_HEADER_BYTES: usize = 128;
/// Between the parts of a value, and the objects of a repository.
pub const SEPARATOR: &[u8] = b"\n=\n";
pub const IS_PAGED: u8 = 0x80;

pub fn log(data: &[u8]) {
    let Some((header, frames)) = data.split_at_checked(SEGMENT_HEADER_BYTES) else { return };
    let file = [header, &[0; BLOCK_BYTES - SEGMENT_HEADER_BYTES], frames].concat();
    let Ok(segment) = Segment::open_at_any_length(Mapped::from_bytes(file)) else { return };
    let mut frames = segment.frames(segment.header.previous);
    loop {
        while !frames.next_batch(100).is_empty() {}
        let _ = frames.torn_tail();
        if !frames.skip_damage() {
            break;
        }
    }
}

/// Checking a snapshot must fail exactly when loading it does.
pub fn snapshot(data: &[u8]) {
    let Ok(snapshot) = Snapshot::open(Mapped::from_bytes(data.to_vec())) else { return };
    snapshot.salvage(&0.into(), |_, _| {});
    if snapshot.databases() <= DATABASES {
        let loaded = snapshot.load(DATABASES, &0.into());
        assert_eq!(loaded.is_ok(), snapshot.verify(&0.into()).is_ok());
        let keys = loaded.into_iter().flat_map(|keyspace| Data::of(keyspace).0);
        keys.for_each(|(_, _, value, _)| assert_safe(value.as_ref()));
    }
}

/// A value as a snapshot holds it, without the compression. The first byte gives its type and form.
pub fn stored(data: &[u8]) {
    let Some((&form, bytes)) = data.split_first() else { return };
    let Some(kind) = Kind::from_code(form & !IS_PAGED) else { return };
    let use_unless_empty = |value: ValueRef| {
        if !value.is_vacant() {
            assert_safe(value);
        }
    };
    if form & IS_PAGED == 0 {
        if kind.check_packed(bytes).is_ok() {
            use_unless_empty(ValueRef::Packed(kind, bytes));
        }
    } else if let Ok(paged) = kind.read_parts(&mut PartList(pieces(bytes).into_iter())) {
        use_unless_empty(ValueRef::Paged(&paged));
    }
}

/// The pieces are objects' names and their bytes in turn.
pub fn repository(data: &[u8]) {
    let pieces = pieces(data);
    let objects = pieces.as_chunks().0.iter();
    let repository = Repository::in_memory(
        objects.map(|[name, bytes]| (String::from_utf8_lossy(name).into(), bytes.to_vec())),
    );
    let Ok(catalog) = repository.catalog() else { return };
    for lineage in catalog.lineages() {
        for base in catalog.bases_on(&lineage) {
            let chain = catalog.chain(base, &lineage);
            assert!(chain.end().repl_offset >= base.position().repl_offset);
            assert!(chain.last_ms() >= base.time_ms);
        }
    }
    for base in &catalog.bases {
        let _ = repository.summary_in(&base.name, &base.parts);
    }
    for (log, contents) in catalog.logs.iter().map(|log| (log, repository.read_log(log))) {
        let Ok(contents) = contents else { continue };
        let bytes: usize = contents.iter().map(|units| units.bytes.len()).sum();
        assert_eq!(log.offsets.start + bytes as u64, log.offsets.end);
    }
}

/// The pieces between separators that are not empty.
fn pieces(data: &[u8]) -> Vec<&[u8]> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for end in memchr::memmem::find_iter(data, SEPARATOR).chain([data.len()]) {
        pieces.extend((start < end).then(|| &data[start..end]));
        start = end + SEPARATOR.len();
    }
    pieces
}
