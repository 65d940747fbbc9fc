use super::{fixture, load_from};
use crate::config::Encodings;
use crate::interop::{AofReader, Manifest, ReadError, TornTail};

const SET: &str = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\n#\r\n";
const MULTI: &str = "*1\r\n$5\r\nmulti\r\n";
const EXEC: &str = "*1\r\n$4\r\nEXEC\r\n";

fn units(aof: &str) -> Result<(Vec<String>, Option<TornTail>), ReadError> {
    let (mut reader, mut units) = (AofReader::new(aof.as_bytes(), &Encodings::default())?, vec![]);
    while let Some(unit) = reader.next_unit()? {
        units.push(String::from_utf8(unit.bytes.into()).unwrap());
    }
    Ok((units, reader.torn_tail()))
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_units_and_says_what_is_left() {
    let aof = format!("{SET}{MULTI}{SET}#TS:7\r\n{SET}{EXEC}");
    let whole = [SET.to_owned(), format!("{MULTI}{SET}{SET}{EXEC}")];
    for len in 0..=aof.len() {
        let ends = [0, SET.len(), aof.len()];
        let count = ends.iter().rposition(|&end| end <= len).unwrap();
        let (offset, bytes) = (ends[count] as u64, (len - ends[count]) as u64);
        let is_transaction = len >= SET.len() + MULTI.len();
        let tail = (bytes > 0).then_some(TornTail { offset, bytes, is_transaction });
        assert_eq!(units(&aof[..len]).unwrap(), (whole[..count].to_vec(), tail), "{len}");
    }
}

#[test]
fn commands_follow_an_rdb_part_and_know_their_time() {
    let aof = [&fixture("redis-6.2.6/dump.rdb"), &b"#TS:7\r\n"[..], SET.as_bytes()].concat();
    let mut reader = AofReader::new(&*aof, &Encodings::default()).unwrap();
    assert!(load_from(reader.rdb().unwrap()).unwrap().keys.len() > 10);
    let unit = reader.next_unit().unwrap().unwrap();
    assert_eq!((unit.offset as usize, unit.time_seconds), (aof.len() - SET.len(), Some(7)));
    assert_eq!(unit.commands().iter().next().unwrap().args[1], b"k");
    assert!(reader.next_unit().unwrap().is_none() && reader.torn_tail().is_none());
}

#[test]
fn damage_is_an_error_with_its_offset() {
    for damage in ["\0\0\0", "*0\r\n", "*1\r\n$-1\r\n", "*1\r\n$1\r\nabc", "SET k v\r\n", EXEC] {
        let error = units(&format!("{SET}{damage}{SET}")).unwrap_err();
        assert_eq!(error.offset, SET.len() as u64, "{damage:?}");
    }
}

#[test]
fn a_manifest_gives_its_files_in_the_order_of_replay() {
    let text = "# note\nfile old seq 1 type h\nseq 2 type i file \"a b\" startoffset 9\n\
                file base seq 2 type b\nfile last seq 3 type i\n";
    let manifest = Manifest::parse(text.as_bytes()).unwrap();
    assert_eq!(manifest.files().collect::<Vec<_>>(), ["base", "a b", "last"]);
    for line in [
        "file x seq 4 type i",
        "file ../x seq 4 type i\n",
        "file x seq 3 type i\n",
        "file x seq 4 type b\n",
        "file x seq 4\n",
    ] {
        assert_eq!(
            Manifest::parse(format!("{text}{line}").as_bytes()).unwrap_err().line,
            6,
            "{line}"
        );
    }
}
