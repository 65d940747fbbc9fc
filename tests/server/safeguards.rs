//! What is off, hidden or private unless the operator says otherwise.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use crate::support::tool::tool;
use crate::support::{Launch, Reply};
use crate::{connected, quick};

#[test]
fn a_renamed_command_has_only_its_new_name_and_is_logged_under_the_real_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let renames = "rename-command SET put\nrename-command config knobs\n\
                   rename-command FLUSHALL \"\"\nrename-command MODULE \"\"\n";
    fs::write(&file, renames).unwrap();
    let mut server = quick().config_file(file.path()).start();
    let mut client = server.client();
    for line in ["SET a 1", "FLUSHALL", "CONFIG", "CONFIG GET port"] {
        assert!(client.run(line).error().starts_with("ERR unknown command"), "{line}");
    }
    assert!(client.call(&["EVAL", "redis.call('FLUSHALL')", "0"]).is_error());
    client.ok("KNOBS GET port");
    client.pipeline(&["PUT a 1", "MULTI", "put b 2", "EXEC"]);
    client.call(&["EVAL", "redis.call('put', 'c', 3)", "0"]);
    fs::write(&file, "").unwrap();
    server.kill_and_restart();
    assert_eq!(server.client().ok("MGET a b c"), Reply::bulks(&["1", "2", "3"]));
}

#[test]
fn debug_is_off_and_the_folder_is_fixed() {
    let (_server, mut client) = connected();
    assert!(client.run("DEBUG SLEEP 0").error().contains("not allowed"));
    for line in
        ["CONFIG SET enable-debug-command yes", "CONFIG SET dir .", "CONFIG SET dbfilename x"]
    {
        assert!(client.run(line).is_error(), "{line}");
    }
    let server = quick().set("enable-debug-command", "local").start();
    let mut client = server.client();
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    client.ok("SET a 1 PX 1");
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(client.info_number("expired_keys"), 0);
    client.ok("DEBUG SET-ACTIVE-EXPIRE 1");
    client.wait_for_info("expired_keys", "1");
    assert!(client.run("DEBUG SLEEP -1").is_error() && client.run("DEBUG SLEEP inf").is_error());
}

#[test]
fn passwords_reach_neither_the_log_nor_error_texts() {
    let primary = quick().set("requirepass", "right").start();
    let launch = quick().set("loglevel", "debug").set("masterauth", "hunter2");
    let server = launch.start();
    let mut client = server.client();
    client.ok("SET key 1");
    let refusals = client.pipeline(&[
        "AUTH nobody hunter2",
        "HELLO 3 AUTH nobody hunter2",
        "ACL SETUSER a <hunter2",
        "ACL SETUSER a #hunter2",
        "ACL SETUSER a (+get >hunter2)",
        "CONFIG SET requirepass hunter2 port 1",
        &format!("MIGRATE 127.0.0.1 {} key 0 60000 AUTH hunter2", primary.port()),
    ]);
    assert!(refusals.iter().all(Reply::is_error), "{refusals:?}");
    client.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    crate::support::wait_until("the refusal is logged", || server.output().contains("WRONGPASS"));
    let mut seen = format!("{refusals:?} {:?} {}", client.ok("ACL LOG"), server.output());
    for (directive, value) in [("user a on", "hunter2"), ("tls-key-file-pass", "hunter2")] {
        seen += &quick().set(directive, value).prepare().start_refused();
    }
    assert!(!seen.contains("hunter2"), "{seen}");
}

fn assert_private(path: &Path) {
    let mode = path.metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "{} has mode {mode:o}", path.display());
    path.read_dir().into_iter().flatten().for_each(|entry| assert_private(&entry.unwrap().path()));
}

#[test]
fn the_files_of_the_server_and_the_tools_are_private() {
    let mut server = Launch::perdure().set("dbfilename", "dump.rdb").prepare();
    fs::remove_dir(server.dir()).unwrap();
    server.start();
    server.client().pipeline(&["SET a 1", "SAVE", "SET b 2"]);
    let home = server.home();
    for output in ["a.rdb", "a.aof", "a.jsonl", "copy --to folder"] {
        tool(&home, &format!("convert data {output}")).exits(0);
    }
    tool(&home, "inspect data --html a.html").exits(0);
    for name in ["data", "data/dump.rdb", "a.rdb", "a.aof", "a.jsonl", "copy", "a.html"] {
        assert_private(&home.join(name));
    }
}
