//! What a released version stored still opens, whole. `tests/golden/README.md` describes the data.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::support::tool::{FIELD_DEADLINE, LIBRARY, tool, write_sample};
use crate::support::{Client, Content, Launch, Reply, Server, now_ms};
use crate::workload::{Deadlines, Workload};

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
const REPOSITORIES: [&str; 2] = ["plain", "encrypted --key-file key.txt"];
const YEAR_2100_MS: u64 = 4_102_444_800_000;

struct State {
    content: Content,
    libraries: Reply,
}

impl State {
    fn of(server: &Server) -> Self {
        let libraries = server.client().ok("FUNCTION LIST WITHCODE");
        Self { content: Content::read(server.client()), libraries }
    }

    /// What a server finds in the folder that `command` makes. `NEW` stands for that folder.
    fn made_by(folder: &Path, command: &str) -> Self {
        let mut server = Launch::perdure().prepare();
        tool(folder, &command.replace("NEW", &server.dir().display().to_string())).exits(0);
        server.start();
        Self::of(&server)
    }

    #[track_caller]
    fn assert_is(&self, expected: &Self, context: &str) {
        assert_eq!(self.content.difference(&expected.content, 0), None, "{context}");
        assert_eq!(self.libraries, expected.libraries, "{context}");
    }
}

fn tar(folder: &Path, args: &[&str]) {
    assert!(Command::new("tar").args(args).current_dir(folder).status().unwrap().success());
}

fn check_archive(archive: &str) {
    let mut server = Launch::perdure().prepare();
    let home = &server.home();
    tar(home, &["-xzf", archive]);
    let past_ms = fs::read_to_string(home.join("past-time.txt")).unwrap();
    let [past, latest] =
        ["past", "latest"].map(|name| State::made_by(home, &format!("convert {name}.jsonl NEW")));
    assert!(past.content.key_count() > 30 && past.content.difference(&latest.content, 0).is_some());
    for source in REPOSITORIES.into_iter().chain(["data"]) {
        tool(home, &format!("check {source}")).exits(0);
        for (moment, expected) in [(String::new(), &latest), (format!("--at {past_ms}"), &past)] {
            let restore = format!("restore {source} NEW {moment}");
            State::made_by(home, &restore).assert_is(expected, &format!("{archive}: {restore}"));
        }
    }

    server.start();
    State::of(&server).assert_is(&latest, archive);
    server.client().ok("RPUSH large:list written-by-this-version");
    let continued = State::of(&server);
    server.kill_and_restart();
    State::of(&server).assert_is(&continued, &format!("{archive}, written to"));
    back_up(&server);
    for repository in REPOSITORIES {
        let restore = format!("restore {repository} NEW");
        State::made_by(home, &restore).assert_is(&continued, &format!("{archive}, continued"));
    }
}

#[test]
fn every_released_format_opens_restores_to_a_past_moment_and_takes_new_writes() {
    let files = fs::read_dir(ARCHIVES).unwrap().map(|file| file.unwrap().path());
    let archives: Vec<_> = files.filter(|path| path.extension() == Some("gz".as_ref())).collect();
    assert!(!archives.is_empty());
    archives.iter().for_each(|archive| check_archive(archive.to_str().unwrap()));
}

#[test]
#[ignore = "writes tests/golden/new.tar.gz"]
fn write_an_archive_of_the_present_format() {
    let mut server = Launch::perdure().start();
    let (home, mut workload) = (&server.home(), Workload::new(1, Deadlines::Far));
    let mut client = server.client();
    write_sample(&mut client);
    assert!(!client.call(&["FUNCTION", "LOAD", LIBRARY]).is_error());
    write_round(&mut client, &mut workload, 1);
    let create_key =
        format!("redis://127.0.0.1:{} {} --create-key", server.port(), REPOSITORIES[1]);
    tool(home, &format!("backup {create_key}")).exits(0);
    back_up(&server);

    write_round(&mut client, &mut workload, 2);
    record(&server, "past");
    fs::write(home.join("past-time.txt"), now_ms().to_string()).unwrap();
    std::thread::sleep(Duration::from_millis(10));

    server.restart();
    let mut client = server.client();
    let library = LIBRARY.replace("sample", "later").replace("one", "two");
    assert!(!client.call(&["FUNCTION", "LOAD", &library]).is_error());
    write_round(&mut client, &mut workload, 3);
    record(&server, "latest");
    back_up(&server);
    server.kill();

    let archive = format!("{ARCHIVES}/new.tar.gz");
    let options = ["--owner=0", "--group=0", "--numeric-owner", "--exclude=output"];
    tar(home, &[&options[..], &["-czf", &archive, "."]].concat());
    check_archive(&archive);
}

fn back_up(server: &Server) {
    for repository in REPOSITORIES {
        let backup = format!("backup redis://127.0.0.1:{} {repository}", server.port());
        tool(&server.home(), &backup).exits(0);
    }
}

/// Keeps what the server holds as JSON lines, which must say all of it.
fn record(server: &Server, name: &str) {
    tool(&server.home(), &format!("convert data {name}.jsonl")).exits(0);
    State::made_by(&server.home(), &format!("convert {name}.jsonl NEW"))
        .assert_is(&State::of(server), name);
}

/// Changes the sample's small and large values, and then runs random commands of every type.
fn write_round(client: &mut Client, workload: &mut Workload, round: u64) {
    let commands = [
        FIELD_DEADLINE.into(),
        format!("HPEXPIREAT large:hash {YEAR_2100_MS} FIELDS 1 field-{round}"),
        format!("LINSERT large:list BEFORE item-350 round-{round}"),
        format!("SREM large:set member-{round}"),
        format!("ZINCRBY large:zset 0.1 member-{round}"),
        format!("XGROUP CREATE large:stream group-{round} 0"),
        format!("XREADGROUP GROUP group-{round} reader COUNT 20 STREAMS large:stream >"),
        format!("XADD large:stream IDMP producer message-{round} * round {round}"),
        format!(
            "SADD large:numbers {}",
            (0..200).map(|n| format!("{} ", n * round)).collect::<String>()
        ),
        format!(
            "EVAL return(redis.call('INCRBYFLOAT',KEYS[1],redis.call('INCR',KEYS[2]))) 2 sum {round}"
        ),
        // The log compresses a group this large, if the disk is slow.
        format!("SET compressed {}", format!("round-{round}").repeat(100_000)),
    ];
    assert_eq!(client.pipeline(&commands).iter().find(|reply| reply.is_error()), None);
    let payload = client.ok("DUMP small:zset");
    assert!(
        !client.call(&[b"RESTORE", &b"restored"[..], b"0", payload.bytes(), b"REPLACE"]).is_error()
    );
    let mut commands = workload.filling(800, YEAR_2100_MS);
    // The sample must stay where it is, and the archive small.
    commands.retain(|command| !command.template.contains("SWAPDB") && command.args.len() < 50);
    for command in commands {
        client.call(&command.args);
    }
    postpone_deadlines(client);
}

/// Moves to the year 2100 whatever would expire before, since the archive is read for years.
fn postpone_deadlines(client: &mut Client) {
    let is_early = |deadline: &Reply| (0..YEAR_2100_MS as i64).contains(&deadline.integer());
    let later = YEAR_2100_MS.to_string();
    for database in (0..16).rev() {
        client.ok(&format!("SELECT {database}"));
        for key in client.ok("KEYS *").items().iter().map(Reply::bytes) {
            if is_early(&client.call(&[b"PEXPIRETIME", key])) {
                client.call(&[b"PEXPIREAT", key, later.as_bytes()]);
            }
            let fields = client.call(&[b"HKEYS", key]);
            for field in fields.as_items().unwrap_or_default().iter().map(Reply::bytes) {
                let deadlines = client.call(&[b"HPEXPIRETIME", key, b"FIELDS", b"1", field]);
                if is_early(&deadlines.items()[0]) {
                    client.call(&[b"HPEXPIREAT", key, later.as_bytes(), b"FIELDS", b"1", field]);
                }
            }
        }
    }
}
