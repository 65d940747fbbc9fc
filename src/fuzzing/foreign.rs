//! Redis's formats, and JSON Lines.

use std::path::Path;

use super::values::{assert_carried, assert_sound};
use crate::config::Encodings;
use crate::interop::{self, AofReader, Decoder, Event, Manifest, RdbReader};
use crate::transfer::Item;

pub fn rdb(data: &[u8]) {
    let Ok(mut reader) = RdbReader::new(data, &Encodings::default()) else { return };
    let mut last = None;
    while let Ok(Some(event)) = reader.next_event() {
        if let Event::Key(record) = event {
            last = Some(record.value.to_value());
        }
    }
    last.inspect(|value| assert_carried(value.as_ref()));
}

/// The data is a payload up to its checksum.
pub fn dump(data: &[u8]) {
    let payload = [data, &[0; 8]].concat();
    let _ = interop::dump::read_functions(&payload);
    if let Ok(value) = interop::dump::read(&payload, &mut Decoder::new(&Encodings::default())) {
        assert_sound(value);
    }
}

/// The first byte picks a type that is a listpack, a ziplist, a zipmap or an intset. The rest is
/// its items, and gets the lengths around them that a change of bytes would rarely keep right.
pub fn listpack(data: &[u8]) {
    let Some((&type_byte, items)) = data.split_first() else { return };
    let size = |head_bytes: usize| ((head_bytes + items.len() + 1) as u32).to_le_bytes();
    let container = match (type_byte, items) {
        (9, _) => [&[254], items, &[0xff]].concat(),
        (10 | 12 | 13, _) => [&size(10)[..], &[0; 4], &[0xff; 2], items, &[0xff]].concat(),
        (11, [width @ 1..=8, numbers @ ..]) => {
            let count = (numbers.len() / usize::from(*width)) as u32;
            [&u32::from(*width).to_le_bytes()[..], &count.to_le_bytes(), numbers].concat()
        }
        (16 | 17 | 20 | 23, _) => [&size(6)[..], &[0xff; 2], items, &[0xff]].concat(),
        _ => return,
    };
    let len = (container.len() as u32).to_be_bytes();
    dump(&[&[type_byte, 0x80][..], &len, &container, &[12, 0]].concat());
}

pub fn aof(data: &[u8]) {
    let Ok(mut reader) = AofReader::new(data, &Encodings::default()) else { return };
    while let Ok(Some(unit)) = reader.next_unit() {
        assert_eq!(unit.commands().byte_len(), unit.bytes.len());
    }
    assert!(reader.offset() <= data.len() as u64);
}

/// No name may lead out of the manifest's folder.
pub fn manifest(data: &[u8]) {
    for name in Manifest::parse(data).iter().flat_map(Manifest::files) {
        assert_eq!(Path::new(name).file_name(), Some(name.as_ref()));
    }
}

pub fn jsonl(data: &[u8]) {
    let mut sink = |item: Item| {
        if let Item::Key(key) = item {
            assert_sound(key.value);
        }
        Ok(())
    };
    let _ = crate::transfer::jsonl::read(data, Path::new(""), &mut sink, Some(&mut Vec::new()));
}
