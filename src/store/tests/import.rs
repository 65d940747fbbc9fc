//! Importing Redis's files, and keeping an RDB, when the power may fail at any step.

use super::rig::{Clock, Content, Files, Node, Reply, assert_same, content_of, recover, with_node};
use crate::config::{Config, RdbName};
use crate::disk::sim::SimDisk;
use crate::interop::RdbReader;
use crate::resp::encode;
use crate::store::create::write_keyspace;
use crate::store::folder::Folder;
use crate::store::{Loader, StoreError, publish_first_snapshot};

const WRITES: [&str; 4] = ["SET a 1", "RPUSH list x y", "SELECT 3", "HSET hash field value"];

fn start<R>(disk: &SimDisk, work: impl FnOnce(&mut Node) -> R) -> Result<R, StoreError> {
    with_node(disk, &super::rig::config("appendonly yes"), &Clock::default(), work)
}

fn aof(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    lines.iter().for_each(|line| encode::command(&mut bytes, &line.split(' ').collect::<Vec<_>>()));
    bytes
}

fn files<const N: usize>(files: [(&str, Vec<u8>); N]) -> Files {
    files.into_iter().map(|(name, bytes)| (name.into(), bytes)).collect()
}

/// The data after these commands, and an RDB of it.
fn outcome_of(lines: &[&str]) -> (Content, Vec<u8>) {
    let disk = SimDisk::default();
    let config = Config::from_args(&["--dbfilename".into(), "dump.rdb".into()]).unwrap();
    let content = with_node(&disk, &config, &Clock::default(), |node| {
        lines.iter().for_each(|line| drop(node.run(line)));
        node.save().unwrap();
        node.content()
    });
    (content.unwrap(), disk.files().remove("dump.rdb").unwrap())
}

/// Folders that all hold the outcome of `WRITES`.
fn redis_folders() -> [Files; 3] {
    let manifest = "file appendonly.aof.1.base.rdb seq 1 type b\nfile appendonly.aof.1.incr.aof seq 1 type i\n";
    [
        files([("dump.rdb", outcome_of(&WRITES).1)]),
        files([("appendonly.aof", [outcome_of(&WRITES[..1]).1, aof(&WRITES[1..])].concat())]),
        files([
            ("dump.rdb", outcome_of(&["SET old data"]).1),
            ("appendonlydir/appendonly.aof.manifest", manifest.into()),
            ("appendonlydir/appendonly.aof.1.base.rdb", outcome_of(&WRITES[..2]).1),
            ("appendonlydir/appendonly.aof.1.incr.aof", aof(&WRITES[2..])),
        ]),
    ]
}

/// Returns whether the write was acknowledged.
fn import_write_and_save(disk: &SimDisk) -> bool {
    let work = |node: &mut Node| {
        assert!(node.run("SET early write").is_error() && node.store.is_congested());
        let _ = node.save();
        let is_accepted = node.run("SET late write") == Reply::ok();
        let is_acknowledged = is_accepted && node.write_log().is_ok() && node.is_acknowledged();
        let _ = node.save();
        is_acknowledged
    };
    start(disk, work).unwrap_or(false)
}

#[test]
fn a_power_cut_or_a_kill_at_any_step_keeps_the_data_and_the_originals() {
    let expected = outcome_of(&WRITES).0;
    for (kind, originals) in redis_folders().into_iter().enumerate() {
        let whole = SimDisk::with_files(originals.clone());
        assert!(import_write_and_save(&whole));
        for (step, seed) in
            (0..=whole.steps()).flat_map(|step| (0..4).map(move |seed| (step, seed)))
        {
            let context = format!("folder {kind}, step {step}, seed {seed}");
            let disk = SimDisk::with_files(originals.clone());
            disk.lose_power_after(step);
            let is_acknowledged = import_write_and_save(&disk);
            let disk = match seed {
                0 => disk.after_kill(),
                _ => disk.after_power_cut(&mut fastrand::Rng::with_seed(step << 8 | seed)),
            };
            let checked = start(&disk, |node| {
                node.save().unwrap();
                let was_there = node.run("DEL late") == Reply::Integer(1);
                assert!(was_there || !is_acknowledged, "{context}: a write was lost");
                assert_same(&expected, &node.content(), &context);
            });
            checked.unwrap_or_else(|error| panic!("{context}: {error}"));
            let left = disk.files();
            for (name, bytes) in &originals {
                let (top, rest) = name.split_at(name.find('/').unwrap_or(name.len()));
                assert_eq!(
                    left.get(&format!("{top}.imported{rest}")),
                    Some(bytes),
                    "{context}: {name}"
                );
            }
        }
    }
}

#[test]
fn on_a_full_disk_reads_are_served_and_writes_refused_until_the_import_is_saved() {
    let disk = SimDisk::with_files(redis_folders()[0].clone());
    let work = |node: &mut Node| {
        disk.set_free_bytes(Some(64));
        assert!(node.save().is_err() && !node.store.is_congested());
        assert_eq!(node.run("GET a"), Reply::bulk("1"));
        assert!(node.run("SET a 2").error().starts_with("MISCONF"));
        assert!(!disk.files().contains_key("dump.rdb.imported"));
        disk.set_free_bytes(None);
        node.save().unwrap();
        assert_eq!(node.run("SET a 2"), Reply::ok());
    };
    start(&disk, work).unwrap();
}

#[test]
fn no_part_of_an_rdb_passes_for_the_whole() {
    let rdb = outcome_of(&WRITES).1;
    for len in 0..rdb.len() {
        let disk = SimDisk::with_files(files([("dump.rdb", rdb[..len].to_vec())]));
        for _ in 0..2 {
            let refusal = recover(&disk).err().expect("a refusal").to_string();
            assert!(refusal.contains("dump.rdb"), "{len} bytes: {refusal}");
        }
        assert_eq!(disk.files()["dump.rdb"], rdb[..len]);
    }
}

#[test]
fn an_aof_replays_as_in_redis() {
    let lines =
        ["SET k v PXAT 1", "PERSIST k", "LPUSH k wrong", "INCR k", "RENAME no key", "SET b 2"];
    let torn = [aof(&lines), aof(&["MULTI", "SET c 3"]), b"*3\r\n$3\r\nSE".to_vec()].concat();
    let found = recover(&SimDisk::with_files(files([("appendonly.aof", torn)]))).unwrap();
    assert_same(&outcome_of(&["SET k v", "SET b 2"]).0, &found, "after replay");
}

#[test]
fn a_refusal_names_the_byte_of_its_own_unit_among_many_that_fail_harmlessly() {
    for count in 0..20 {
        let before = aof(&["SET a x", "INCR a"].repeat(count));
        let bytes = [&before[..], &aof(&["MULTI", "SET b 1", "SET k v NOVEL", "EXEC"])].concat();
        let refusal = recover(&SimDisk::with_files(files([("appendonly.aof", bytes)])));
        let refusal = refusal.err().expect("a refusal").to_string();
        assert!(refusal.contains(&format!("at byte {},", before.len())), "{count}: {refusal}");
    }
}

#[test]
fn a_tool_lists_each_key_of_a_lacking_type_once_and_replays_the_rest() {
    let lines = ["ARSET k 0 v", "SET a 1", "ARSET k 1 v", "SELECT 3", "VADD k x", "SET b 2"];
    let (config, bytes) = (Config::default(), aof(&lines));
    let mut loader = Loader { skipped: Some(Vec::new()), ..Loader::new(&config) };
    let keyspace = loader.load_aof(vec![("file".into(), &bytes[..])], 1).unwrap();
    let expected = outcome_of(&["SET a 1", "SELECT 3", "SET b 2"]).0;
    assert_same(&expected, &content_of(keyspace), "after replay");
    let skipped: Vec<_> = loader.skipped.unwrap().into_iter().map(|it| (it.db, it.key)).collect();
    assert_eq!(skipped, [(0, b"k".to_vec()), (3, b"k".to_vec())]);
}

#[test]
fn an_aof_that_needs_what_perdure_lacks_is_refused() {
    for line in
        ["ARSET k 0 v", "SET k v NOVEL", "GET", "SELECT 16", "MOVE a 99", "RESTORE k 0 junk"]
    {
        let bytes = aof(&["SET a 1", line, "SET b 2"]);
        let refusal = recover(&SimDisk::with_files(files([("appendonly.aof", bytes)])));
        let refusal = refusal.err().expect(line).to_string();
        assert!(refusal.contains("appendonly.aof: at byte"), "{line}: {refusal}");
    }
}

#[test]
fn an_aof_folder_that_lacks_a_file_is_refused() {
    let [.., folder] = redis_folders();
    for missing in folder.keys().filter(|name| name.contains('/')) {
        let mut rest = folder.clone();
        rest.remove(missing);
        let refusal = recover(&SimDisk::with_files(rest)).err().expect(missing).to_string();
        assert!(refusal.contains(missing), "{refusal}");
    }
}

#[test]
fn with_appendonly_no_the_rdb_wins_but_a_lone_aof_is_not_ignored() {
    let [_, lone_aof, both] = redis_folders();
    let config = Config { dbfilename: RdbName::Never, ..super::rig::config("appendonly no") };
    for (folder, writes) in [(lone_aof, &WRITES[..]), (both, &["SET old data"])] {
        let found = with_node(&SimDisk::with_files(folder), &config, &Clock::default(), |node| {
            node.content()
        });
        assert_same(&outcome_of(writes).0, &found.unwrap(), writes[0]);
    }
}

#[test]
fn a_created_folder_holds_the_data_and_never_falls_back_on_nothing() {
    let (disk, (expected, rdb)) = (SimDisk::default(), outcome_of(&WRITES));
    let config = Config::default();
    let mut reader = RdbReader::new(&rdb[..], &config.encodings).unwrap();
    let mut keyspace = Loader::new(&config).load_rdb(&mut reader, 0).unwrap();
    let folder = Folder::open(disk.disk()).unwrap();
    let writer = write_keyspace(&folder.disk, &mut keyspace).unwrap();
    publish_first_snapshot(&folder, writer, keyspace.hasher(), keyspace.libraries().clone(), 0)
        .unwrap();
    let mut files = disk.after_power_cut(&mut fastrand::Rng::with_seed(0)).files();
    assert_same(&expected, &recover(&SimDisk::with_files(files.clone())).unwrap(), "when intact");
    files.retain(|name, _| !name.starts_with("snapshot-"));
    assert!(recover(&SimDisk::with_files(files)).is_err());
}

#[test]
fn both_kinds_of_file_are_refused_unless_appendonly_says_which_counts() {
    let [_, _, both] = redis_folders();
    let refusal =
        with_node(&SimDisk::with_files(both), &Config::default(), &Clock::default(), |_| ());
    assert!(refusal.unwrap_err().to_string().contains("--appendonly yes"));
}

#[test]
fn a_damaged_length_does_not_pass_for_a_torn_tail() {
    let mut bytes = aof(&[&format!("SET a {}", "v".repeat(100)), "SET b 2"]);
    let at = memchr::memmem::find(&bytes, b"$100").unwrap();
    bytes[at + 1] = b'9';
    let refusal = recover(&SimDisk::with_files(files([("appendonly.aof", bytes)])));
    assert!(refusal.err().unwrap().to_string().contains("whole commands follow"));
}
