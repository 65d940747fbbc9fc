//! Moving from a real server by its files, and back by `dump.rdb` or MIGRATE.

use std::fs;

use crate::agreement::CLOCK_TOLERANCE_MS;
use crate::support::{Client, Content, Launch, Program, Server, now_ms};
use crate::workload::{Deadlines, Dialect, Workload, family_names};

const PEERS: [Program; 2] = [Program::Redis, Program::Valkey];
const LIBRARY: &str = "#!lua name=kept\nredis.register_function('seven', function() return 7 end)";

/// Writes of every type, and then what the two families store differently.
fn fill(client: &mut Client, peer: Program, seed: u64) {
    let dialect = if peer == Program::Valkey { Dialect::Valkey } else { Dialect::Redis };
    let mut workload = Workload::of(&family_names(), dialect, seed, Deadlines::Far);
    workload.filling(1000, now_ms()).iter().for_each(|command| drop(client.call(&command.args)));
    for line in [
        "DEL timed feed",
        "HSET timed a 1 b 2",
        "HEXPIRE timed 100000 FIELDS 1 a",
        "XADD feed 1-1 f v",
        "XGROUP CREATE feed group 0",
        "XREADGROUP GROUP group reader STREAMS feed >",
    ] {
        client.ok(line);
    }
    assert!(!client.call(&["FUNCTION", "LOAD", "REPLACE", LIBRARY]).is_error());
}

/// As much of a server's data as `peer` can show.
fn content(server: &Server, peer: Program) -> Content {
    let content = Content::read(server.client());
    assert!(content.key_count() > 5, "too few keys are left to compare");
    if peer == Program::Valkey { content.shared_with_valkey() } else { content }
}

#[test]
fn a_peers_folder_is_imported_as_the_peer_itself_loads_it() {
    let modes = [("no", "yes"), ("yes", "yes"), ("yes", "no")];
    let cases = PEERS.into_iter().flat_map(|peer| modes.map(|mode| (peer, mode)));
    for (seed, (peer, (appendonly, preamble))) in (0..).zip(cases) {
        let context = format!("{peer:?}, appendonly {appendonly}, preamble {preamble}");
        let launch = Launch::new(peer).set("appendonly", appendonly).set("appendfsync", "no");
        let mut theirs = launch.set("aof-use-rdb-preamble", preamble).start();
        let mut client = theirs.client();
        fill(&mut client, peer, seed);
        if appendonly == "yes" {
            client.ok("SAVE");
            client.ok("BGREWRITEAOF");
            client.wait_for_saves();
            fill(&mut client, peer, seed + 100);
        }
        theirs.restart();
        let expected = content(&theirs, peer);
        theirs.stop();

        let mut ours = Launch::perdure().set("appendonly", "yes").prepare();
        fs::rename(theirs.dir(), ours.dir()).unwrap();
        ours.start();
        assert_eq!(
            expected.difference(&content(&ours, peer), CLOCK_TOLERANCE_MS),
            None,
            "{context}"
        );
        ours.restart();
        assert_eq!(
            expected.difference(&content(&ours, peer), CLOCK_TOLERANCE_MS),
            None,
            "{context}"
        );
        assert_eq!(ours.client().ok("FUNCTION LIST").items().len(), 1, "{context}");
    }
}

#[test]
fn the_refreshed_rdb_loads_in_a_peer() {
    for peer in PEERS {
        let launch = Launch::perdure().set("appendfsync", "no").set("dbfilename", "dump.rdb");
        let ours = launch.set("dialect", peer.name()).start();
        fill(&mut ours.client(), peer, 1);
        ours.client().ok("SAVE");
        let mut theirs = Launch::new(peer).set("sanitize-dump-payload", "yes").prepare();
        fs::copy(ours.dir().join("dump.rdb"), theirs.dir().join("dump.rdb")).unwrap();
        theirs.start();
        assert_eq!(content(&ours, peer).difference(&content(&theirs, peer), 0), None, "{peer:?}");
        assert_eq!(theirs.client().ok("FCALL seven 0").integer(), 7);
    }
}

#[test]
fn every_key_and_library_migrates_to_either_family() {
    for peer in PEERS {
        let (ours, theirs) =
            (Launch::perdure().set("appendfsync", "no").start(), Launch::new(peer).start());
        let mut client = ours.client();
        fill(&mut client, peer, 2);
        let expected = content(&ours, peer);
        for db in 0..16 {
            client.ok(&format!("SELECT {db}"));
            let (keys, words) = (
                client.ok("KEYS *"),
                format!("MIGRATE 127.0.0.1 {}  {db} 60000 KEYS", theirs.port()),
            );
            let keys = keys.items().iter().map(|key| key.bytes());
            let reply =
                client.call(&words.split(' ').map(str::as_bytes).chain(keys).collect::<Vec<_>>());
            assert!(!reply.is_error() && client.ok("DBSIZE").integer() == 0, "{peer:?}: {reply:?}");
        }
        assert_eq!(
            expected.difference(&content(&theirs, peer), CLOCK_TOLERANCE_MS),
            None,
            "{peer:?}"
        );

        for (from, to) in [(&ours, &theirs), (&theirs, &ours)] {
            let payload = from.client().ok("FUNCTION DUMP");
            from.client().ok("FUNCTION FLUSH");
            to.client().call(&[b"FUNCTION", &b"RESTORE"[..], payload.bytes()]);
            let listed = to.client().ok("FUNCTION LIST WITHCODE");
            assert_eq!(listed.items()[0].field("library_code").text(), LIBRARY);
        }
    }
}
