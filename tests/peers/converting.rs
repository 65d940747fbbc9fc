//! What `perdure convert` writes for a server gives it the data that the same commands would have.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use crate::support::tool::{FIELD_DEADLINE, LIBRARY, tool, write_sample};
use crate::support::{Content, Launch, Program, Server};

#[test]
fn redis_6_2_loads_our_files() {
    loads_our_files(Program::Redis62, "redis-6.2");
}

#[test]
fn redis_7_2_loads_our_files() {
    loads_our_files(Program::Redis72, "redis-7.2");
}

#[test]
fn redis_8_8_loads_our_files() {
    loads_our_files(Program::Redis, "redis-8");
}

#[test]
fn valkey_9_1_loads_our_files() {
    loads_our_files(Program::Valkey, "valkey-9");
}

fn loads_our_files(peer: Program, dialect: &str) {
    let (ours, reference) = (Launch::perdure().start(), Launch::new(peer).start());
    for mut client in [ours.client(), reference.client()] {
        write_sample(&mut client);
        if peer != Program::Redis62 {
            assert!(!client.call(&["FUNCTION", "LOAD", LIBRARY]).is_error());
        }
        if !is_old(peer) {
            client.ok(FIELD_DEADLINE);
        }
    }
    let (home, expected) = (ours.home(), content_of(&reference));
    let assert_same = |server: &Server, way: &str| {
        assert_eq!(content_of(server).difference(&expected, 0), None, "{way}");
        let answer = server.client().run("FCALL one 0");
        assert!(peer == Program::Redis62 || answer.integer() == 1);
    };
    for (name, appendonly) in [("dump.rdb", "no"), ("appendonly.aof", "yes")] {
        tool(&home, &format!("convert data {name} --for {dialect}")).exits(0);
        assert_same(
            &started_on(Launch::new(peer).set("appendonly", appendonly), &home.join(name)),
            name,
        );
    }

    let piped = Launch::new(peer).start();
    let mut pipe = Command::new(Program::Redis.binary("cli"));
    pipe.args(["-h", "127.0.0.1", "-p", &piped.port().to_string(), "--pipe"]);
    let output = pipe.stdin(File::open(home.join("appendonly.aof")).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_same(&piped, "--pipe");
}

fn is_old(peer: Program) -> bool {
    [Program::Redis62, Program::Redis72].contains(&peer)
}

fn started_on(launch: Launch, file: &Path) -> Server {
    let mut server = launch.set("sanitize-dump-payload", "yes").prepare();
    fs::copy(file, server.dir().join(file.file_name().unwrap())).unwrap();
    server.start();
    server
}

/// Old servers lack the commands that read deadlines exactly, so a new one reads their dump.
fn content_of(server: &Server) -> Content {
    if !is_old(server.program()) {
        return Content::read(server.client());
    }
    server.client().ok("SAVE");
    let reader = started_on(Launch::new(Program::Redis), &server.dir().join("dump.rdb"));
    Content::read(reader.client())
}
