use std::fs;
use std::path::Path;

use super::*;

fn run(connection: &mut Connection, line: &str) -> Result<Reply, Error> {
    connection.run(&line.split(' ').collect::<Vec<_>>())
}

fn names_in(source: &Path) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    read_keys(source, |key| {
        names.push(key.name.escape_ascii().to_string());
        Ok::<_, Error>(())
    })?;
    Ok(names)
}

#[test]
fn a_write_is_synced_and_in_the_files_by_the_time_of_its_reply() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder).unwrap();
    let mut connection = store.connect().unwrap();
    for count in 1..=10 {
        run(&mut connection, &format!("SET key:{count} value")).unwrap();
        let Ok(Reply::Bulk(info)) = run(&mut connection, "INFO persistence") else { panic!() };
        assert!(String::from_utf8_lossy(&info).contains("log_unsynced_bytes:0\r\n"));
        assert_eq!(names_in(folder.path()).unwrap().len(), count);
    }
}

#[test]
fn a_folder_has_one_store_at_a_time_and_dropping_it_saves_and_ends_its_connections() {
    let folder = tempfile::tempdir().unwrap();
    for round in 1..=3 {
        let store = Store::open_with(&folder, "appendonly no").unwrap();
        assert!(Store::open(&folder).unwrap_err().to_string().contains("is using this folder"));
        let (mut connection, mut blocked) = (store.connect().unwrap(), store.connect().unwrap());
        assert_eq!(run(&mut connection, "INCR rounds").unwrap(), Reply::Integer(round));
        let blocked = std::thread::spawn(move || run(&mut blocked, "BLPOP nothing 0"));
        drop(store);
        assert!(blocked.join().unwrap().is_err());
        assert!(matches!(run(&mut connection, "PING"), Err(Error::Closed)));
    }
}

#[test]
fn closing_tells_of_writes_that_could_not_be_saved() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open_with(home.path().join("data"), "appendonly no").unwrap();
    run(&mut store.connect().unwrap(), "SET key value").unwrap();
    fs::remove_dir_all(home.path().join("data")).unwrap();
    assert!(
        store.close().unwrap_err().to_string().contains("lost the writes that were not on disk")
    );
}

#[test]
fn connections_wake_and_hear_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder).unwrap();
    let (mut worker, mut boss) = (store.connect().unwrap(), store.connect().unwrap());
    let bulks =
        |words: &str| Reply::Array(words.split(' ').map(|it| Reply::Bulk(it.into())).collect());
    boss.send(&["SUBSCRIBE", "done", "other"]).unwrap();
    (0..2).for_each(|_| drop(boss.receive().unwrap()));
    assert!(run(&mut boss, "PING").is_err());
    let worker = std::thread::spawn(move || {
        worker.run_all([["BLPOP", "jobs", "0"], ["PUBLISH", "done", "yes"]]).unwrap()
    });
    run(&mut store.connect().unwrap(), "LPUSH jobs one").unwrap();
    assert_eq!(boss.receive().unwrap(), bulks("message done yes"));
    assert_eq!(worker.join().unwrap(), [bulks("jobs one"), Reply::Integer(1)]);
}

#[test]
fn bad_input_is_an_error_and_never_a_hang_or_another_commands_reply() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = Store::open_with(&folder, "\nappendfsync often").unwrap_err().to_string();
    assert!(refusal.contains("line 2"), "{refusal}");
    let store = Store::open(&folder).unwrap();
    let mut connection = store.connect().unwrap();
    assert!(connection.run_all([&["SET", "a", "1"][..], &[]]).is_err());
    for line in ["SUBSCRIBE a b", "punsubscribe", "client Reply off", "MONITOR", "REPLCONF ACK 0"] {
        assert!(matches!(run(&mut connection, line), Err(Error::Other(_))), "{line}");
    }
    assert_eq!(run(&mut connection, "GET a").unwrap(), Reply::Null);
    run(&mut connection, "SET a 1").unwrap();
    assert!(matches!(run(&mut connection, "HELLO 3"), Err(Error::Other(_))));
    assert!(matches!(run(&mut connection, "PING"), Err(Error::Closed)));
    store.close().unwrap();

    fs::write(folder.path().join(crate::log::segment_name(1)), "damage").unwrap();
    for error in [Store::open(&folder).unwrap_err(), names_in(folder.path()).unwrap_err()] {
        assert!(error.to_string().contains("log-"), "{error}");
    }
}

#[test]
fn every_type_reads_the_same_from_a_snapshot_and_an_rdb() {
    const DEADLINE_MS: Option<u64> = Some(4_102_444_800_000);
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open_with(&folder, "dbfilename dump.rdb").unwrap();
    let mut connection = store.connect().unwrap();
    let writes = "SELECT 3,SET string a PXAT 4102444800000,RPUSH list b a,SADD set 5,ZADD zset 2 a 1 b,\
                  HSETEX hash PXAT 4102444800000 FIELDS 1 a b,XADD stream 1-2 a b,SAVE";
    writes.split(',').for_each(|line| drop(run(&mut connection, line).unwrap()));
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let snapshot = files.filter(|it| it.to_string_lossy().contains("/snapshot-")).max().unwrap();
    for source in [snapshot, folder.path().join("dump.rdb")] {
        let mut count = 0;
        let warnings = read_keys(&source, |key| {
            let expected = match key.name {
                b"string" => Value::String(b"a".into()),
                b"list" => Value::List(vec![b"b", b"a"]),
                b"set" => Value::Set(vec!["5".into()]),
                b"zset" => Value::SortedSet(vec![(b"b", 1.0), (b"a", 2.0)]),
                b"hash" => {
                    Value::Hash(vec![Field { name: b"a", value: b"b", deadline_ms: DEADLINE_MS }])
                }
                _ => Value::Stream(vec![StreamEntry { id: (1, 2), fields: vec![(b"a", b"b")] }]),
            };
            let deadline_ms = DEADLINE_MS.filter(|_| key.name == b"string");
            assert_eq!((key.db, key.deadline_ms, key.value()), (3, deadline_ms, expected));
            count += 1;
            Ok::<_, Error>(())
        });
        assert_eq!((warnings.unwrap(), count), (vec![], 6));
        assert!(matches!(read_keys(&source, |_| Err(Error::Closed)), Err(Error::Closed)));
    }
}
