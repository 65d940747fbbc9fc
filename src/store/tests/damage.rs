//! Damaged files give the right data or a refusal, never wrong data.

use super::rig::{Clock, Content, Files, Node, assert_same, config, recover, with_node};
use crate::config::Config;
use crate::disk::envelope::checksum;
use crate::disk::sim::SimDisk;

/// Two snapshots and several segments, as a clean stop leaves them.
fn stopped_folder() -> (Files, Content) {
    let disk = SimDisk::default();
    let fill = |node: &mut Node| {
        for number in 0..30 {
            node.run(&format!("APPEND key{} {}", number % 9, number.to_string().repeat(500)));
            node.write_log().unwrap();
            if number == 5 || number == 15 {
                node.save().unwrap();
            }
        }
        node.writer.seal().unwrap();
        node.content()
    };
    let content = with_node(&disk, &Config::default(), &Clock::default(), fill).unwrap();
    (disk.files(), content)
}

fn newest<'a>(files: &'a Files, prefix: &str) -> &'a str {
    files.keys().rfind(|name| name.starts_with(prefix)).unwrap()
}

fn changed(files: &Files, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Files {
    let mut files = files.clone();
    change(files.get_mut(name).unwrap());
    files
}

/// Returns whether the start was refused.
fn is_right_or_refused(files: Files, name: &str, expected: &Content, context: &str) -> bool {
    let disk = SimDisk::with_files(files.clone());
    match recover(&disk) {
        Ok(found) => assert_same(expected, &found, context),
        Err(error) => {
            assert!(error.to_string().contains(name), "{context}: {error}");
            assert!(disk.files() == files, "{context}: a refusal changed the folder");
            return true;
        }
    }
    false
}

#[test]
fn a_flipped_bit_anywhere_never_gives_wrong_data() {
    let ((files, expected), mut random) = (stopped_folder(), fastrand::Rng::with_seed(1));
    let mut refusals = 0;
    for (name, bytes) in &files {
        let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0 || at % 64 == 0).collect();
        for _ in 0..80 {
            let (at, bit) = (used[random.usize(..used.len())], random.u32(..8));
            let flipped = changed(&files, name, |bytes| bytes[at] ^= 1 << bit);
            refusals += usize::from(is_right_or_refused(
                flipped,
                name,
                &expected,
                &format!("{name}, byte {at}"),
            ));
        }
    }
    assert!(refusals > 50);
}

#[test]
fn a_removed_or_shortened_file_never_gives_wrong_data() {
    let (files, expected) = stopped_folder();
    for (name, bytes) in &files {
        let mut without = files.clone();
        without.remove(name);
        let refused = is_right_or_refused(without, name, &expected, &format!("without {name}"));
        assert!(refused || ![newest(&files, "log-"), "perdure.control"].contains(&name.as_str()));
        for len in [0, 10, 4096, bytes.len() / 2, bytes.len() - 1] {
            let shortened = changed(&files, name, |bytes| bytes.truncate(len));
            is_right_or_refused(shortened, name, &expected, &format!("{name} cut to {len}"));
        }
    }
}

#[test]
fn a_damaged_snapshot_is_set_aside_and_the_one_before_it_is_used() {
    let (files, expected) = stopped_folder();
    let name = newest(&files, "snapshot-");
    let disk = SimDisk::with_files(changed(&files, name, |bytes| bytes[60] ^= 1));
    for start in ["first start", "second start"] {
        assert_same(&expected, &recover(&disk).unwrap(), start);
    }
    assert!(disk.files().contains_key(&format!("{name}.damaged")));
}

#[test]
fn a_damaged_snapshot_is_refused_when_no_log_leads_past_it() {
    let disk = SimDisk::default();
    let save_twice = |node: &mut Node| {
        for _ in 0..2 {
            node.run("INCR count");
            node.save().unwrap();
        }
        node.content()
    };
    let expected =
        with_node(&disk, &config("appendonly no"), &Clock::default(), save_twice).unwrap();
    let files = disk.files();
    let name = newest(&files, "snapshot-");
    assert!(is_right_or_refused(
        changed(&files, name, |bytes| bytes[60] ^= 1),
        name,
        &expected,
        name
    ));
}

#[test]
fn a_snapshot_that_a_crash_left_unrecorded_is_missed_once_it_has_been_served() {
    let (disk, config, clock) = (SimDisk::default(), config("appendonly no"), Clock::default());
    let save = |node: &mut Node| {
        let control = disk.files().remove("perdure.control").unwrap();
        node.run("SET key value");
        node.save().unwrap();
        changed(&disk.files(), "perdure.control", |bytes| *bytes = control)
    };
    let disk = SimDisk::with_files(with_node(&disk, &config, &clock, save).unwrap());
    let served = with_node(&disk, &config, &clock, |node| node.content()).unwrap();
    let mut files = disk.files();
    let name = newest(&files, "snapshot-").to_owned();
    files.remove(&name);
    assert!(is_right_or_refused(files, &name, &served, &name));
}

#[test]
fn a_torn_tail_is_kept_aside() {
    let disk = SimDisk::default();
    let write = |node: &mut Node| {
        node.run("SET kept 1");
        node.write_log().unwrap();
        let before = node.content();
        node.run("SET torn half-written");
        node.write_log().unwrap();
        before
    };
    let expected = with_node(&disk, &Config::default(), &Clock::default(), write).unwrap();
    let files = disk.files();
    let tear = |bytes: &mut Vec<u8>| {
        let at = memchr::memmem::find(bytes, b"-written").unwrap();
        bytes[at..].fill(0);
    };
    let disk = SimDisk::with_files(changed(&files, newest(&files, "log-"), tear));
    assert_same(&expected, &recover(&disk).unwrap(), "after the tear");
    assert!(
        disk.files().iter().any(|(name, bytes)| name.contains(".torn") && bytes.ends_with(b"half"))
    );
}

#[test]
fn a_newer_format_is_refused() {
    let (files, _) = stopped_folder();
    for name in [newest(&files, "log-"), newest(&files, "snapshot-"), "perdure.control"] {
        let raise_version = |bytes: &mut Vec<u8>| {
            bytes[8] += 1;
            let end = 16 + u32::from_le_bytes(bytes[12..16].try_into().unwrap()) as usize;
            let checksum = checksum(&[&bytes[..end]]);
            bytes[end..end + 8].copy_from_slice(&checksum.to_le_bytes());
        };
        let error =
            recover(&SimDisk::with_files(changed(&files, name, raise_version))).err().unwrap();
        assert!(error.to_string().contains("only a newer Perdure"), "{name}: {error}");
    }
}

#[test]
fn a_file_from_another_folder_is_refused() {
    let ((files, expected), (others, _)) = (stopped_folder(), stopped_folder());
    let name = newest(&files, "log-");
    assert!(is_right_or_refused(
        changed(&files, name, |bytes| bytes.clone_from(&others[name])),
        name,
        &expected,
        name
    ));
}

#[test]
fn too_few_databases_are_refused_with_the_number_needed() {
    for saves in [false, true] {
        let disk = SimDisk::default();
        let write = |node: &mut Node| {
            node.run("SELECT 9");
            node.run("SET key value");
            if saves { node.save().unwrap() } else { node.write_log().unwrap() }
        };
        with_node(&disk, &Config::default(), &Clock::default(), write).unwrap();
        let fewer = Config { databases: 4, ..Config::default() };
        let error = with_node(&disk, &fewer, &Clock::default(), |_| ()).unwrap_err();
        assert!(error.to_string().contains("`databases` to 10"), "{error}");
    }
}
